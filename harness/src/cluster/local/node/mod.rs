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
mod projection;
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

/// What the node's tasks work with, and what the harness tells them.
struct Node {
    api: Api,
    dir: PathBuf,
    authority: Authority,
    tools: Tools,
    mirrors: Mirrors,
    programs: Mutex<Vec<ControllerProcess>>,
    /// A process that starts gets the last. The others stay, since a running process keeps the one that it started with.
    endpoints: Mutex<Vec<Endpoint>>,
    /// For each workload, an entry for each of its programs.
    workloads: Mutex<BTreeMap<ObjectRef, Vec<Workload>>>,
    simulations: Mutex<BTreeSet<Simulation>>,
    dials: Mutex<Vec<(Instant, Dial)>>,
    /// Whether an `entrypoint` that asks for the machine's network gets one of its own.
    is_cut_off: AtomicBool,
    /// Whether the operator's install has cert-manager itself, so that the node must not stand in for it.
    has_cert_manager: AtomicBool,
    runs_jobs: AtomicBool,
    notes: Mutex<BTreeSet<String>>,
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

    fn endpoint(&self) -> Endpoint {
        self.endpoints.lock().last().cloned().expect("the node starts with one")
    }

    fn workload(&self, name: &ObjectRef) -> Vec<Workload> {
        self.workloads.lock().get(name).cloned().unwrap_or_default()
    }

    fn record(&self, what: Simulated, object: ObjectRef) {
        self.simulations.lock().insert(Simulation { what, object });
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
    node: Arc<Node>,
    thread: NodeThread,
}

struct NodeThread(Option<(oneshot::Sender<()>, JoinHandle<()>)>);

impl SimulatedNode {
    /// `dir` is the cluster's private folder.
    pub(super) async fn start(dir: &Path, authority: Authority, endpoint: Endpoint, tools: Tools) -> Result<Self> {
        let step = "cannot start the simulated node";
        let (stop, stopped) = oneshot::channel();
        let (report, outcome) = oneshot::channel();
        let tasks = spawn_tasks(dir.to_owned(), authority, endpoint, tools);
        let work = async {
            match tasks.await {
                Ok((node, mut tasks)) => {
                    let _ = report.send(Ok(node));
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
        let thread = NodeThread(Some((stop, thread.context(step)?)));
        Ok(Self { node: outcome.await.context(step)?.context(step)?, thread })
    }

    pub(super) fn breakdown(&self) -> Option<String> {
        let (_, thread) = self.thread.0.as_ref()?;
        thread.is_finished().then(|| "the simulated node has stopped".to_owned())
    }

    /// Sets the programs for Pods that appear from now on. Running Pods keep theirs.
    pub fn set_programs(&self, programs: Vec<ControllerProcess>) {
        *self.node.programs.lock() = programs;
    }

    /// Sends processes that start from now on to `address` in place of the API server. They trust `ca_pem` there.
    pub(crate) fn set_api_server(&self, address: SocketAddr, ca_pem: String) {
        self.node.endpoints.lock().push(Endpoint { address, ca_pem });
    }

    /// Whether every Pod of a workload runs its process, although these share this machine's ports. By default, only
    /// one does at a time.
    pub fn set_overlap(&self, workload: &ObjectRef, may_overlap: bool) {
        self.node.workload(workload).iter().for_each(|container| container.set_overlap(may_overlap));
    }

    /// While this is set, new Pods of an `entrypoint` with `network: host` reach only the cluster.
    pub fn set_cut_off(&self, is_cut_off: bool) {
        self.node.is_cut_off.store(is_cut_off, Ordering::Relaxed);
    }

    /// From now on, Jobs and hooks that may write to the API run. Until then they are those of prerequisites, and would
    /// wait for Pods that are only simulated.
    pub(crate) fn run_jobs(&self) {
        self.node.runs_jobs.store(true, Ordering::Relaxed);
    }

    /// Each Job that has really run, and each such Pod that has no Job.
    pub fn jobs(&self) -> Vec<ObjectRef> {
        self.node.workloads.lock().keys().filter(|workload| workload.group() != "apps").cloned().collect()
    }

    /// Why Jobs that should have run did not.
    pub fn notes(&self) -> BTreeSet<String> {
        self.node.notes.lock().clone()
    }

    /// While this is set, the node leaves Certificates alone.
    pub(crate) fn set_has_cert_manager(&self, has_it: bool) {
        self.node.has_cert_manager.store(has_it, Ordering::Relaxed);
    }

    /// What each `entrypoint` has failed to reach since a moment, in order.
    pub fn dials_since(&self, since: Instant) -> Vec<(Instant, Dial)> {
        let dials = self.node.dials.lock();
        dials[dials.partition_point(|(at, _)| *at < since)..].to_vec()
    }

    /// Kills the workload's process with SIGKILL and waits for its end.
    ///
    /// It is not started again until the workload has a new Pod, and no restart is counted.
    pub async fn kill(&self, workload: &ObjectRef) -> Result<()> {
        let killed = futures::future::join_all(self.node.workload(workload).iter().map(Workload::kill)).await;
        killed.into_iter().flatten().next().context(format_args!("{workload} has no process to kill"))
    }

    /// The end of all that the workload's processes have printed, up to a few megabytes.
    pub fn log(&self, workload: &ObjectRef) -> String {
        let known = self.node.workload(workload);
        known.first().map(|known| known.log.text()).unwrap_or_default()
    }

    /// Everything that was simulated so far.
    pub fn simulations(&self) -> BTreeSet<Simulation> {
        self.node.simulations.lock().clone()
    }
}

async fn spawn_tasks(
    dir: PathBuf,
    authority: Authority,
    endpoint: Endpoint,
    tools: Tools,
) -> Result<(Arc<Node>, JoinSet<()>)> {
    let api = Api::connect(&dir.join(ADMIN_KUBECONFIG), NODE_AGENT).await?;
    registration::register(&api).await?;
    let listener = tunnel::listen(&dir)?;
    let mut tasks = JoinSet::new();
    let node = Arc::new(Node {
        mirrors: Mirrors::start(&api, &mut tasks),
        api,
        dir,
        authority,
        tools,
        programs: Mutex::default(),
        endpoints: Mutex::new(vec![endpoint]),
        workloads: Mutex::default(),
        simulations: Mutex::default(),
        dials: Mutex::default(),
        is_cut_off: AtomicBool::default(),
        has_cert_manager: AtomicBool::default(),
        runs_jobs: AtomicBool::default(),
        notes: Mutex::default(),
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
    tasks.spawn(tunnel::serve(node.clone(), listener));
    Ok((node, tasks))
}

impl Drop for NodeThread {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
