//! Injects faults into the requests of an unmodified operator.
//!
//! Writes are met in an admission webhook that matches the operator's users, which works for a
//! process and for a Pod alike. Reads, replies and watches pass no admission, so on a cluster of the
//! harness's own the operator also talks through a proxy.

mod admission;
mod held_write;
mod pods;
mod proxy;
mod server;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::cluster::Cluster;
use crate::kube::api::{Api, Propagation};
use crate::kube::object::{Object, ObjectRef};
use crate::record::Recorder;
use crate::{Context, Result};
pub use held_write::HeldWrite;
use held_write::WriteToHold;
use pods::{ROOT_CA, Redirection};
pub use proxy::{GroupResource, Staleness, Views};
use server::Server;

/// In the message of every refusal that the harness causes.
pub const INJECTED: &str = "fault injected by orphanproof";

const REACH_LIMIT: Duration = Duration::from_secs(20);

/// A request of the operator, before it takes effect.
#[derive(Clone, Debug)]
pub enum Attempt {
    Write(Write),
    /// A get or a list, of this plural name.
    Read {
        verb: &'static str,
        resource: String,
    },
}

/// A write in admission.
#[derive(Clone, Debug)]
pub struct Write {
    /// `create`, `update` or `delete`.
    pub verb: String,
    pub resource: String,
    pub subresource: String,
    /// Null for a delete.
    pub new: Value,
    /// Null for a create.
    pub old: Value,
}

/// What to do with an [`Attempt`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Admit,
    /// Admit this write, and hold every later one until [`Injector::open`] or [`Injector::drop_held`].
    AdmitLast,
    Refuse(u16),
    /// Admit this write, and cut the connection in place of its reply.
    LoseReply,
}

#[derive(Clone, Copy, Default)]
enum Gate {
    #[default]
    Open,
    Holding,
    Refusing,
}

type Trap = Box<dyn FnMut(&Attempt) -> Answer + Send>;

#[derive(Default)]
struct Shared {
    trap: Mutex<Option<Trap>>,
    gate: watch::Sender<Gate>,
    held: watch::Sender<usize>,
    /// The plural name of the write whose reply is to be lost.
    reply_to_lose: Mutex<Option<String>>,
    reply_lost: AtomicBool,
    /// The name of the last dry-run ConfigMap with which the harness tested the route.
    last_probe: Mutex<String>,
    write_to_hold: Mutex<Option<WriteToHold>>,
    views: Views,
    redirection: Mutex<Option<Redirection>>,
    is_proxy_used: AtomicBool,
}

impl Shared {
    fn ask(&self, attempt: &Attempt) -> Answer {
        self.trap.lock().as_mut().map_or(Answer::Admit, |trap| trap(attempt))
    }
}

/// The webhook and, on a cluster of the harness's own, the proxy.
pub struct Injector {
    api: Api,
    run: String,
    shared: Arc<Shared>,
    webhook: Server,
    proxy: Option<Server>,
    users: Vec<String>,
    probes: u32,
    refusal: Option<String>,
}

impl Injector {
    /// Starts listening. `None` means that the API server has no way to reach this machine.
    ///
    /// Processes of the simulated node use the proxy from their next start. Real Pods need [`Injector::redirect`].
    pub async fn start(api: Api, cluster: &dyn Cluster, run: &str) -> Result<Option<Self>> {
        let Some(address) = cluster.harness_address() else { return Ok(None) };
        let shared = Arc::new(Shared::default());
        let (state, path) = (Arc::clone(&shared), format!("/{run}"));
        let webhook =
            Server::start(address, move |request| admission::serve(Arc::clone(&state), path.clone(), request)).await?;
        let mut proxy = None;
        if cluster.is_exclusive() {
            let (state, upstream) = (Arc::clone(&shared), proxy::upstream(cluster.kubeconfig()).await?);
            let serve = move |request| proxy::serve(Arc::clone(&state), upstream.clone(), request);
            let proxy = proxy.insert(Server::start(address, serve).await?);
            cluster.node().inspect(|node| node.set_api_server(proxy.address, proxy.ca_pem.clone()));
        }
        Ok(Some(Self { api, run: run.to_owned(), shared, webhook, proxy, users: Vec::new(), probes: 0, refusal: None }))
    }

    /// Whether there is a proxy for controllers to talk through.
    pub fn has_proxy(&self) -> bool {
        self.proxy.is_some()
    }

    /// Whether a controller has talked through the proxy, so that reads can be failed, replies lost and views stale.
    pub fn is_proxy_used(&self) -> bool {
        self.shared.is_proxy_used.load(Ordering::SeqCst)
    }

    /// Points the real Pods that these workloads get from now on at the proxy.
    pub async fn redirect(&self, workloads: Vec<ObjectRef>) -> Result<()> {
        let (Some(proxy), step) = (&self.proxy, "cannot point the controllers at the proxy") else { return Ok(()) };
        let root = self.api.get(&ObjectRef::new("v1", "ConfigMap", Some("default"), ROOT_CA)).await?.context(step)?;
        let trusted_pem = format!("{}{}", proxy.ca_pem, root.text("/data/ca.crt"));
        let redirection = Redirection { workloads, proxy: proxy.address, trusted_pem };
        let configuration = admission::redirecting_configuration(&self.webhook, &self.run, &redirection);
        *self.shared.redirection.lock() = Some(redirection);
        self.api.apply(&configuration).await.map(drop).context(step)
    }

    /// Lets new Pods talk to the API server itself again.
    pub fn stop_redirecting(&self) {
        *self.shared.redirection.lock() = None;
        self.shared.is_proxy_used.store(false, Ordering::SeqCst);
    }

    /// What the operator sees through the proxy.
    pub fn views(&self) -> &Views {
        &self.shared.views
    }

    /// Routes the writes of the operator's users here. Returns whether the API server gets through.
    pub async fn register(&mut self, recorder: &Recorder) -> Result<bool> {
        let users: Vec<_> = recorder.operator_users().into_iter().collect();
        if users == self.users {
            return Ok(true);
        }
        self.probes += 1;
        let probe = format!("orphanproof-probe-{}-{}", self.run, self.probes);
        let configuration = admission::configuration(&self.webhook, &self.run, &users, &probe);
        match self.api.apply(&configuration).await {
            // GKE Autopilot, for one, allows no webhook that matches every resource.
            Err(error) if error.is_denial() => {
                self.refusal = Some(error.message);
                return Ok(false);
            }
            other => _ = other.context("cannot register the fault injector")?,
        }
        let object =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": probe, "namespace": "default"}});
        let deadline = Instant::now() + REACH_LIMIT;
        // The API server takes a moment to load a configuration.
        while *self.shared.last_probe.lock() != probe {
            if Instant::now() > deadline {
                self.api.delete(&configuration.reference(), Propagation::Background).await?;
                return Ok(false);
            }
            match self.api.create_dry(&object).await {
                Err(error) if error.code.is_none() => return Err(error.into()),
                _ => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
        self.users = users;
        Ok(true)
    }

    /// What the cluster said, if [`Injector::register`] failed because a policy forbids the webhook.
    pub fn refusal(&self) -> Option<&str> {
        self.refusal.as_deref()
    }

    /// Lets `trap` answer each request of the operator from now on.
    pub fn set_trap(&self, trap: impl FnMut(&Attempt) -> Answer + Send + 'static) {
        *self.shared.reply_to_lose.lock() = None;
        self.shared.reply_lost.store(false, Ordering::SeqCst);
        *self.shared.trap.lock() = Some(Box::new(trap));
    }

    /// Holds the first write that `matches`, and no other.
    pub fn hold_write(&self, matches: impl FnMut(&Attempt) -> bool + Send + 'static) -> HeldWrite {
        let (write, held) = WriteToHold::new(matches);
        *self.shared.write_to_hold.lock() = Some(write);
        held
    }

    /// Removes the trap, opens the gate and releases held events.
    pub fn disarm(&self) {
        self.shared.views.catch_up();
        self.set_trap(|_| Answer::Admit);
        self.open();
    }

    /// Holds every write from now on.
    pub fn hold(&self) {
        self.shared.gate.send_replace(Gate::Holding);
    }

    /// Lets held writes, and later ones, go on.
    pub fn open(&self) {
        self.shared.gate.send_replace(Gate::Open);
    }

    /// Refuses the held writes, whose controller is dead, and then opens the gate.
    pub async fn drop_held(&self) {
        self.shared.gate.send_replace(Gate::Refusing);
        // The sender lives as long as `self`.
        let _ = self.shared.held.subscribe().wait_for(|held| *held == 0).await;
        self.open();
    }

    /// Waits until a write is held at the gate. Returns whether one came within `limit`.
    pub async fn await_held(&self, limit: Duration) -> bool {
        let mut held = self.shared.held.subscribe();
        tokio::time::timeout(limit, held.wait_for(|held| *held > 0)).await.is_ok()
    }

    /// Whether a reply was lost since the trap was set.
    pub fn has_lost_reply(&self) -> bool {
        self.shared.reply_lost.load(Ordering::SeqCst)
    }
}
