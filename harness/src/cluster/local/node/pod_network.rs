//! The network that a Pod's containers share. An agent with no program holds it, as a pause container does.

use std::path::Path;
use std::sync::Arc;

use serde_json::Value;
use tempfile::TempDir;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::agent_link::AgentLink;
use super::pod::Pod;
use super::{Node, network};
use crate::cluster::local::log::{Log, Logged};
use crate::cluster::local::sandbox::OWN_NETWORK_FLAGS;
use crate::cluster::local::sandbox::link::Orders;
use crate::cluster::local::sandbox::misses::NAME_SERVER;
use crate::cluster::local::sandbox::mounts::Mounts;
use crate::os::write::write_private;
use crate::{Context, Error, Result};

pub(super) struct PodNetwork {
    /// The process id of the agent.
    pub holder: u32,
    _follower: AbortOnDropHandle<()>,
    _agent: Logged,
    link: AgentLink,
    dir: TempDir,
}

impl PodNetwork {
    /// Returns once a program in it would reach the API server.
    pub async fn start(pod: &Pod, log: &Log) -> Result<Self> {
        let step = "cannot make the Pod's network";
        let dir = TempDir::with_prefix_in("network-", &pod.node.dir).context(step)?;
        write_private(&dir.path().join("resolv.conf"), format!("nameserver {NAME_SERVER}\n"))?;
        let link = AgentLink::new(pod, dir.path())?;
        let (node, first, place, orders) =
            (pod.node.clone(), pod.first.clone(), dir.path().to_owned(), link.orders.clone());
        publish(&node, &first, &place, &orders)?;
        let follower = AbortOnDropHandle::new(tokio::spawn(follow(node, first, place, orders)));

        let command = link.command(Mounts::empty(), &OWN_NETWORK_FLAGS.map(String::from), None).await?;
        let (mut agent, mut holder) = (Logged::spawn(command, log)?, link.holder.subscribe());
        let holder = tokio::select! {
            holder = async { holder.wait_for(Option::is_some).await.ok().and_then(|id| *id) } => holder.context(step)?,
            status = agent.process.wait() => return Err(Error::Environment(format!("{step}: {}", status?))),
        };
        Ok(Self { holder, _follower: follower, _agent: agent, link, dir })
    }

    /// Gives a container that is about to start the Pod's names, and the address that the API server has now.
    pub fn admit(&self, pod: &Pod, mounts: &mut Mounts) -> Result<()> {
        ["hosts", "resolv.conf"].iter().for_each(|file| mounts.add(format!("/etc/{file}"), self.dir.path().join(file)));
        publish(&pod.node, &pod.first, self.dir.path(), &self.link.orders)
    }
}

async fn follow(node: Arc<Node>, pod: Arc<Value>, dir: std::path::PathBuf, orders: watch::Sender<Orders>) {
    let (mut services, mut pods) = (node.mirrors.services.clone(), node.mirrors.pods.clone());
    loop {
        tokio::select! {
            () = services.changed() => {}
            () = pods.changed() => {}
        }
        if let Err(error) = publish(&node, &pod, &dir, &orders) {
            tracing::warn!(%error, "cannot serve a Pod's network");
        }
    }
}

/// Tells the agent what the Pod can reach, and gives those addresses their names.
fn publish(node: &Node, pod: &Value, dir: &Path, orders: &watch::Sender<Orders>) -> Result<()> {
    let mut view = network::View::of(node, pod);
    view.addresses.extend(node.endpoints.lock().iter().map(|endpoint| endpoint.address));
    let hosts = dir.join("hosts");
    // In place, since a mount of a file does not follow a rename.
    if !std::fs::read_to_string(&hosts).is_ok_and(|text| text == view.hosts) {
        std::fs::write(&hosts, view.hosts).context(format_args!("cannot write {}", hosts.display()))?;
    }
    orders.send_if_modified(|orders| std::mem::replace(&mut orders.addresses, view.addresses) != orders.addresses);
    Ok(())
}
