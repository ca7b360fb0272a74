//! A real control plane as child processes on loopback, with a simulated node.

mod components;
mod credentials;
mod log;
mod node;
mod ports;
pub mod sandbox;
mod space;

use std::net::{IpAddr, Ipv4Addr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::net::TcpStream;

use self::components::Component;
pub use self::node::SimulatedNode;
use self::ports::Port;
use super::Cluster;
use crate::kube::api::{Api, NODE_AGENT};
use crate::kube::object::Object;
use crate::os::process::PrivateDir;
use crate::progress::Progress;
use crate::tools::{Tool, Tools, etcd_streams_lists};
use crate::{Error, Result};

const START_LIMIT: Duration = Duration::from_secs(180);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// The local cluster. Dropping it ends its processes and removes its folder.
pub struct LocalCluster {
    // Fields drop in this order: clients before their servers, and the folder last.
    node: SimulatedNode,
    /// The one that started last comes first.
    components: Mutex<Vec<Component>>,
    _ports: [Port; 3],
    dir: PrivateDir,
    controller_manager_program: PathBuf,
    kubeconfig: PathBuf,
    audit_log: PathBuf,
    lacks_streaming_lists: bool,
}

/// Starts etcd, the API server and the node, and returns once they are ready.
///
/// The controller manager starts with the first [`Cluster::wake_collector`], so that the caller
/// can install CRDs before its garbage collector reads discovery.
pub async fn start(tools: &Tools, progress: &Progress) -> Result<LocalCluster> {
    let (etcd_program, api_server_program) = tokio::try_join!(tools.path(Tool::Etcd), tools.path(Tool::ApiServer))?;
    let controller_manager_program = tools.path(Tool::ControllerManager).await?;

    progress.step("starting the control plane");
    let dir = PrivateDir::new()?;
    let ports = [Port::reserve()?, Port::reserve()?, Port::reserve()?];
    let [api_port, etcd_port, peer_port] = &ports;
    let (authority, endpoint) = credentials::write_all(dir.path(), api_port.address())
        .map_err(|error| space::lack(dir.path(), "").map_or(error, Error::Environment))?;
    let kubeconfig = dir.path().join(credentials::ADMIN_KUBECONFIG);

    let mut components = vec![Component::etcd(&etcd_program, dir.path(), etcd_port, peer_port)?];
    let streaming_lists = etcd_streams_lists(&etcd_program);
    // An API server that finds the port closed backs off for a second.
    wait_until_up(&mut components, listens(etcd_port)).await?;

    components.insert(0, Component::api_server(&api_server_program, dir.path(), api_port, etcd_port, streaming_lists)?);
    let api = Api::connect(&kubeconfig, NODE_AGENT).await?;
    wait_until_up(&mut components, is_ready(&api)).await?;

    // The other releases have streaming lists switched off, whatever their etcd.
    let minor = api.get_path("/version").await?.text("/minor").parse();
    Ok(LocalCluster {
        lacks_streaming_lists: !streaming_lists && matches!(minor, Ok(32 | 34u32..)),
        node: SimulatedNode::start(dir.path(), authority, endpoint, tools.clone()).await?,
        components: Mutex::new(components),
        _ports: ports,
        controller_manager_program,
        kubeconfig,
        audit_log: dir.path().join(components::AUDIT_LOG),
        dir,
    })
}

async fn listens(port: &Port) {
    while TcpStream::connect(port.address()).await.is_err() {
        tokio::time::sleep(POLL_INTERVAL / 4).await;
    }
}

async fn is_ready(api: &Api) {
    // The server calls itself ready before it has made the objects that every cluster has.
    for path in [
        "/readyz",
        "/api/v1/namespaces/kube-system",
        "/api/v1/namespaces/kube-public",
        "/api/v1/namespaces/kube-node-lease",
        "/api/v1/namespaces/default/services/kubernetes",
    ] {
        while api.request_text(http::Request::get(path), Vec::new()).await.is_err() {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}

/// A component's death is the cause of that of any that started later.
fn first_death(components: &mut [Component]) -> Option<String> {
    components.iter_mut().rev().find_map(Component::death)
}

async fn wait_until_up(components: &mut [Component], up: impl Future<Output = ()>) -> Result<()> {
    let death = async {
        loop {
            if let Some(death) = first_death(components) {
                return death;
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    };
    let trouble = tokio::select! {
        () = up => return Ok(()),
        death = tokio::time::timeout(START_LIMIT, death) => death,
    };
    let late = |_| components[0].describe(&format!("was not ready within {START_LIMIT:?}"));
    Err(Error::Environment(trouble.unwrap_or_else(late)))
}

#[async_trait]
impl Cluster for LocalCluster {
    fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    fn audit_log(&self) -> Option<&Path> {
        Some(&self.audit_log)
    }

    fn harness_address(&self) -> Option<IpAddr> {
        Some(Ipv4Addr::LOCALHOST.into())
    }

    async fn wake_collector(&self) -> Result<bool> {
        let running = self.components.lock().extract_if(.., |it| it.tool == Tool::ControllerManager).next();
        if let Some(running) = running {
            running.kill().await;
        }
        let fresh = Component::controller_manager(&self.controller_manager_program, self.dir.path())?;
        self.components.lock().insert(0, fresh);
        Ok(true)
    }

    fn node(&self) -> Option<&SimulatedNode> {
        Some(&self.node)
    }

    fn lacks_streaming_lists(&self) -> bool {
        self.lacks_streaming_lists
    }

    fn breakdown(&self) -> Option<String> {
        let death = first_death(&mut self.components.lock());
        death.or_else(|| space::lack(self.dir.path(), "")).or_else(|| self.node.breakdown())
    }
}
