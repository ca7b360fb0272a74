//! The node's end of the link to an agent.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use serde_json::Value;
use tokio::process::Command;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use super::pod::Pod;
use super::{Node, network};
use crate::cluster::local::sandbox::link::{Call, NODE_SOCKET, Orders, SOCKETS_IN_POD, Sockets, Stream};
use crate::cluster::local::sandbox::mounts::Mounts;
use crate::cluster::local::sandbox::{NAMESPACE_FLAGS, join};
use crate::os::open_files::next_connection;
use crate::os::write::make_dir;
use crate::tools::Tool;
use crate::{Context, Result};

/// It answers the agent until it is dropped.
pub(super) struct AgentLink {
    node: Arc<Node>,
    dir: PathBuf,
    pub sockets: Arc<Sockets>,
    pub orders: watch::Sender<Orders>,
    /// The process id of an agent that holds a network, once that network works.
    pub holder: watch::Sender<Option<u32>>,
    _server: AbortOnDropHandle<()>,
}

impl AgentLink {
    /// `dir` is a private folder of the Pod or of a container.
    pub fn new(pod: &Pod, dir: &Path) -> Result<Self> {
        let (dir, step) = (dir.join("sockets"), format!("cannot make a socket in {}", dir.display()));
        make_dir(&dir)?;
        let sockets = Arc::new(Sockets::open(&dir).context(&step)?);
        let listener = sockets.listen(NODE_SOCKET).context(&step)?;
        let (orders, holder) = (watch::Sender::<Orders>::default(), watch::Sender::default());
        let known = (pod.node.clone(), pod.first.clone(), orders.subscribe(), holder.clone());
        let server = tokio::spawn(async move {
            let mut calls = JoinSet::new();
            loop {
                let (agent, (node, pod, orders, holder)) = (next_connection(|| listener.accept()).await, known.clone());
                calls.spawn(answer(node, pod, agent, orders, holder));
                while calls.try_join_next().is_some() {}
            }
        });
        Ok(Self { node: pod.node.clone(), dir, sockets, orders, holder, _server: AbortOnDropHandle::new(server) })
    }

    /// The command that starts the agent among `mounts`. `flags` are bubblewrap's, and `holder` has the network to join.
    pub async fn command(&self, mut mounts: Mounts, flags: &[String], holder: Option<u32>) -> Result<Command> {
        let (agent, bubblewrap) = (self.node.agent().await?, self.node.tools.path(Tool::Bubblewrap).await?);
        let mut command = Command::new(if holder.is_some() { &agent.program } else { &bubblewrap });
        if let Some(holder) = holder {
            command.args([join::SUBCOMMAND, &holder.to_string(), "--"]).arg(bubblewrap);
        }
        mounts.add(SOCKETS_IN_POD, &self.dir);
        let start = agent.mount(&mut mounts);
        command.env_clear().args(NAMESPACE_FLAGS).args(mounts.arguments()).args(flags).args(start);
        Ok(command)
    }
}

/// A connection that breaks is the program's to report.
async fn answer(
    node: Arc<Node>,
    pod: Arc<Value>,
    mut agent: Stream,
    mut orders: watch::Receiver<Orders>,
    holder: watch::Sender<Option<u32>>,
) -> Result<()> {
    let step = "the link to a Pod broke";
    match agent.receive().await.context(step)? {
        Call::Connect(address) => {
            let mut peer = network::connect(&node, address).await?;
            tokio::io::copy_bidirectional(&mut agent.0, &mut peer).await.context(step)?;
        }
        Call::Missed(miss) => {
            let dial = network::target_of(&node, &pod, miss);
            node.dials.lock().extend(dial.map(|dial| (Instant::now(), dial)));
        }
        // The agent knows only the id that it has in its own PID namespace.
        Call::Listening => {
            _ = holder.send_replace(agent.0.get_ref().peer_cred().context(step)?.pid().map(i32::cast_unsigned))
        }
        Call::Orders => loop {
            let latest = orders.borrow_and_update().clone();
            agent.send(&latest).await.context(step)?;
            orders.changed().await.context(step)?;
        },
    }
    Ok(())
}
