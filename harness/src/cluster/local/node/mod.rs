//! The simulated node: it stands in for the scheduler, the kubelet, storage and the network.

mod agent_link;
mod certificates;
mod claims;
mod container;
mod downward;
mod entrypoint;
mod environment;
mod from_image;
mod isolation;
mod jobs;
mod mirror;
mod network;
mod pod;
mod pod_network;
mod pod_status;
mod probe;
mod registration;
mod services;
mod sources;
mod start_order;
mod supervisor;
mod tunnel;
mod volumes;
mod webhooks;
mod workload;

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::thread::JoinHandle;
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::{OnceCell, oneshot};
use tokio::task::JoinSet;

use self::mirror::Mirrors;
use self::workload::Workload;
use super::credentials::{ADMIN_KUBECONFIG, Endpoint};
use super::sandbox::agent_files::AgentFiles;
use crate::cluster::{ControllerProcess, Dial, Simulated, Simulation};
use crate::kube::api::{Api, NODE_AGENT};
use crate::kube::object::ObjectRef;
use crate::kube::pki::Authority;
use crate::tools::Tools;
use crate::{Context, Result};

const NODE_NAME: &str = "orphanproof-node";

/// What the harness and the node's tasks both use.
struct Shared {
    programs: Mutex<Vec<ControllerProcess>>,
    endpoint: Mutex<Endpoint>,
    /// The address of every endpoint so far, since a running process keeps the one that it started with.
    endpoints: Mutex<BTreeSet<SocketAddr>>,
    /// For each workload, an entry for each of its programs.
    workloads: Mutex<BTreeMap<ObjectRef, Vec<Workload>>>,
    simulations: Mutex<Vec<Simulation>>,
    dials: Mutex<Vec<(Instant, Dial)>>,
    /// Whether an `entrypoint` that asks for the machine's network gets one of its own.
    is_cut_off: AtomicBool,
    /// Whether the operator's install has cert-manager itself, so that the node must not stand in for it.
    has_cert_manager: AtomicBool,
    runs_jobs: AtomicBool,
    notes: Mutex<BTreeSet<String>>,
}

impl Shared {
    fn workload(&self, name: &ObjectRef) -> Vec<Workload> {
        let workloads = self.workloads.lock();
        let found = workloads.iter().find(|(known, _)| known.same_place(name));
        found.map(|(_, containers)| containers.clone()).unwrap_or_default()
    }
}

/// What the node's tasks work with.
struct Node {
    shared: Arc<Shared>,
    api: Api,
    dir: PathBuf,
    authority: Authority,
    tools: Tools,
    mirrors: Mirrors,
    routes: tunnel::Routes,
    webhooks: tokio::sync::Mutex<webhooks::Reviewed>,
    addresses_given: AtomicU32,
    agent: OnceCell<AgentFiles>,
    sandbox_check: OnceCell<Result<()>>,
}

impl Node {
    async fn agent(&self) -> Result<&AgentFiles> {
        self.agent.get_or_try_init(async || AgentFiles::of(self.tools.own_program()?).await).await
    }

    fn record(&self, what: Simulated, object: ObjectRef) {
        self.shared.simulations.lock().push(Simulation { what, object });
    }

    /// For what several containers of one Pod may each report.
    fn record_once(&self, what: Simulated, object: ObjectRef) {
        let simulation = Simulation { what, object };
        let mut simulations = self.shared.simulations.lock();
        if !simulations.contains(&simulation) {
            simulations.push(simulation);
        }
    }

    /// An address of 239.192.0.0/14. Endpoints refuse loopback addresses, and a TCP dial to a
    /// multicast address fails at once, with no packet sent.
    fn next_address(&self) -> Ipv4Addr {
        let count = self.addresses_given.fetch_add(1, Ordering::Relaxed);
        Ipv4Addr::from_bits(Ipv4Addr::new(239, 192, 0, 1).to_bits() + count % ((1 << 18) - 2))
    }
}

/// The node has a thread and a runtime of its own, so that dropping it ends its processes before
/// the drop returns, whatever the caller's runtime is doing.
pub struct SimulatedNode {
    shared: Arc<Shared>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl SimulatedNode {
    /// `dir` is the cluster's private folder.
    pub(super) async fn start(dir: &Path, authority: Authority, endpoint: Endpoint, tools: Tools) -> Result<Self> {
        let step = "cannot start the simulated node";
        let shared = Arc::new(Shared {
            programs: Mutex::default(),
            endpoints: Mutex::new([endpoint.address()?].into()),
            endpoint: Mutex::new(endpoint),
            workloads: Mutex::default(),
            simulations: Mutex::default(),
            dials: Mutex::default(),
            is_cut_off: AtomicBool::default(),
            has_cert_manager: AtomicBool::default(),
            runs_jobs: AtomicBool::default(),
            notes: Mutex::default(),
        });
        let (stop, stopped) = oneshot::channel();
        let (report, outcome) = oneshot::channel();
        let tasks = spawn_tasks(shared.clone(), dir.to_owned(), authority, tools);
        let work = async {
            match tasks.await {
                Ok(mut tasks) => {
                    let _ = report.send(Ok(()));
                    // None of them ends, short of a panic.
                    tasks.join_next().await;
                }
                Err(error) => drop(report.send(Err(error))),
            }
        };
        let thread = std::thread::Builder::new().name(NODE_NAME.into()).spawn(move || {
            if let Ok(runtime) = tokio::runtime::Builder::new_current_thread().enable_all().build() {
                runtime.block_on(futures::future::select(Box::pin(work), stopped));
            }
        });
        let node = Self { shared, running: Some((stop, thread.context(step)?)) };
        outcome.await.context(step)?.context(step)?;
        Ok(node)
    }

    pub(super) fn breakdown(&self) -> Option<String> {
        let (_, thread) = self.running.as_ref()?;
        thread.is_finished().then(|| "the simulated node has stopped".to_owned())
    }

    /// Sets the programs for Pods that appear from now on. Running Pods keep theirs.
    pub fn set_programs(&self, programs: Vec<ControllerProcess>) {
        *self.shared.programs.lock() = programs;
    }

    /// Sends processes that start from now on to this URL in place of the API server.
    ///
    /// `ca_pem` is what they should trust there.
    pub fn set_api_server(&self, url: String, ca_pem: String) {
        let endpoint = Endpoint { url, ca_pem };
        self.shared.endpoints.lock().extend(endpoint.address());
        *self.shared.endpoint.lock() = endpoint;
    }

    /// Whether every Pod of a workload runs its process, although these share this machine's ports. By default, only
    /// one does at a time.
    pub fn set_overlap(&self, workload: &ObjectRef, may_overlap: bool) {
        self.shared.workload(workload).iter().for_each(|container| container.set_overlap(may_overlap));
    }

    /// While this is set, new Pods of an `entrypoint` with `network: host` reach only the cluster.
    pub fn set_cut_off(&self, is_cut_off: bool) {
        self.shared.is_cut_off.store(is_cut_off, Ordering::Relaxed);
    }

    /// From now on, Jobs and hooks that may write to the API run. Until then they are those of prerequisites, and would
    /// wait for Pods that are only simulated.
    pub(crate) fn run_jobs(&self) {
        self.shared.runs_jobs.store(true, Ordering::Relaxed);
    }

    /// Each Job that has really run, and each such Pod that has no Job.
    pub fn jobs(&self) -> Vec<ObjectRef> {
        self.shared.workloads.lock().keys().filter(|workload| workload.group() != "apps").cloned().collect()
    }

    /// Why Jobs that should have run did not.
    pub fn notes(&self) -> BTreeSet<String> {
        self.shared.notes.lock().clone()
    }

    /// While this is set, the node leaves Certificates alone.
    pub(crate) fn set_has_cert_manager(&self, has_it: bool) {
        self.shared.has_cert_manager.store(has_it, Ordering::Relaxed);
    }

    /// What each `entrypoint` has failed to reach since a moment, in order.
    pub fn dials_since(&self, since: Instant) -> Vec<(Instant, Dial)> {
        let dials = self.shared.dials.lock();
        dials[dials.partition_point(|(at, _)| *at < since)..].to_vec()
    }

    /// Kills the workload's process with SIGKILL and waits for its end.
    ///
    /// It is not started again until the workload has a new Pod, and no restart is counted.
    pub async fn kill(&self, workload: &ObjectRef) -> Result<()> {
        let killed = futures::future::join_all(self.shared.workload(workload).iter().map(Workload::kill)).await;
        killed.into_iter().flatten().next().context(format_args!("{workload} has no process to kill"))
    }

    /// The end of all that the workload's processes have printed, up to a few megabytes.
    pub fn log(&self, workload: &ObjectRef) -> String {
        let known = self.shared.workload(workload);
        known.first().map(|known| known.log.text()).unwrap_or_default()
    }

    /// Everything that was simulated so far, in order. Entries are only ever appended.
    pub fn simulations(&self) -> Vec<Simulation> {
        self.shared.simulations.lock().clone()
    }
}

async fn spawn_tasks(shared: Arc<Shared>, dir: PathBuf, authority: Authority, tools: Tools) -> Result<JoinSet<()>> {
    let api = Api::connect(&dir.join(ADMIN_KUBECONFIG), NODE_AGENT).await?;
    registration::register(&api).await?;
    let listener = tunnel::listen(&dir)?;
    let mut tasks = JoinSet::new();
    let node = Arc::new(Node {
        shared,
        mirrors: Mirrors::start(&api, &mut tasks),
        api,
        dir,
        authority,
        tools,
        routes: tunnel::Routes::default(),
        webhooks: tokio::sync::Mutex::default(),
        addresses_given: AtomicU32::new(0),
        agent: OnceCell::new(),
        sandbox_check: OnceCell::new(),
    });
    tasks.spawn(pod::run_all(node.clone()));
    tasks.spawn(certificates::stand_in(node.clone()));
    tasks.spawn(claims::provision(node.clone()));
    tasks.spawn(claims::reclaim(node.clone()));
    tasks.spawn(services::give_addresses(node.clone()));
    tasks.spawn(webhooks::keep_callable(node.clone()));
    tasks.spawn(webhooks::keep_conversion_callable(node.clone()));
    tasks.spawn(tunnel::serve(node, listener));
    Ok(tasks)
}

impl Drop for SimulatedNode {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
