//! The process inside the namespaces that starts a container's program, or holds a Pod's network.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::process::Command;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio_util::task::AbortOnDropHandle;

use super::link::{AGENT_SOCKET, Call, Listener, Miss, NODE_SOCKET, Orders, SOCKETS_IN_POD, Sockets, Stream};
use super::misses;
use crate::os::open_files::next_connection;
use crate::{Context, Result};

/// The argument on which the `orphanproof` program calls [`run`].
pub const SUBCOMMAND: &str = "pod-agent";

const BETWEEN_REPEATS: Duration = Duration::from_millis(500);

/// Runs the program that the node names, and returns its exit status.
pub async fn run() -> Result<i32> {
    let step = "cannot reach the simulated node";
    let sockets = Arc::new(Sockets::open(Path::new(SOCKETS_IN_POD)).context(step)?);
    let mut node = sockets.connect(NODE_SOCKET, &Call::Orders).await.context(step)?;
    let orders: Orders = node.receive().await.context(step)?;
    let Some((program, arguments)) = orders.command.split_first() else {
        return hold_network(sockets, node, orders).await.context("cannot hold the Pod's network");
    };
    let inbound = accept_from_node(sockets.listen(AGENT_SOCKET).context(step)?);
    let child = Command::new(program).args(arguments).env_clear().envs(&orders.variables).process_group(0).spawn();
    let mut child = child.context(format_args!("cannot start {program}"))?;
    let is_terminating = AtomicBool::new(false);
    let group = Pid::from_raw(child.id().context("the program has no process id")?.cast_signed());
    let obey = async {
        let mut must_end = orders.terminate;
        while !must_end {
            must_end = node.receive::<Orders>().await?.terminate;
        }
        is_terminating.store(true, Ordering::Relaxed);
        killpg(group, Signal::SIGTERM)?;
        std::future::pending::<io::Result<()>>().await
    };
    let end = async {
        let status = child.wait().await;
        // A wrapper script may end at once, while the program that it started still shuts down.
        while is_terminating.load(Ordering::Relaxed) && killpg(group, None).is_ok() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        status
    };
    tokio::select! {
        status = end => {
            let status = status.context("cannot wait for the program")?;
            Ok(status.code().unwrap_or(128 + status.signal().unwrap_or_default()))
        }
        Err(cause) = obey => Err(cause).context(step),
        Err(cause) = inbound => Err(cause).context(step),
    }
}

/// Stands in for the API server and for Services, until the node hangs up.
async fn hold_network(sockets: Arc<Sockets>, mut node: Stream, orders: Orders) -> io::Result<i32> {
    let (found, missed) = unbounded_channel();
    tokio::spawn(misses::watch(found).await?);
    tokio::spawn(report(missed, sockets.clone()));
    let mut forwarders = Forwarders { sockets: sockets.clone(), by_address: BTreeMap::new() };
    forwarders.listen_on(&orders.addresses).await;
    sockets.connect(NODE_SOCKET, &Call::Listening).await?;
    loop {
        forwarders.listen_on(&node.receive::<Orders>().await?.addresses).await;
    }
}

/// Tells the node of each miss, unless it has just done so.
async fn report(mut misses: UnboundedReceiver<Miss>, sockets: Arc<Sockets>) -> io::Result<()> {
    let mut told: HashMap<Miss, Instant> = HashMap::new();
    while let Some(miss) = misses.recv().await {
        if told.get(&miss).is_none_or(|at| at.elapsed() > BETWEEN_REPEATS) {
            told.insert(miss.clone(), Instant::now());
            sockets.connect(NODE_SOCKET, &Call::Missed(miss)).await?;
        }
    }
    Ok(())
}

/// Carries webhook calls, probes and other Pods' connections to the program's ports.
async fn accept_from_node(listener: Listener) -> io::Result<()> {
    async fn carry(mut node: Stream) -> io::Result<()> {
        let port: u16 = node.receive().await?;
        let program = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await;
        node.send(&program.as_ref().map(drop).map_err(io::Error::to_string)).await?;
        splice(program?, node).await
    }
    loop {
        tokio::spawn(carry(next_connection(|| listener.accept()).await));
    }
}

/// The listeners that stand in for the API server and for Services.
struct Forwarders {
    sockets: Arc<Sockets>,
    by_address: BTreeMap<SocketAddr, Option<AbortOnDropHandle<io::Result<()>>>>,
}

impl Forwarders {
    async fn listen_on(&mut self, addresses: &BTreeSet<SocketAddr>) {
        self.by_address.retain(|address, _| addresses.contains(address));
        for &address in addresses {
            if !self.by_address.contains_key(&address) {
                let listener = TcpListener::bind(address).await;
                let listener =
                    listener.inspect_err(|cause| eprintln!("[orphanproof] {address} is out of reach: {cause}"));
                let task = listener.ok().map(|listener| tokio::spawn(forward(listener, self.sockets.clone())));
                self.by_address.insert(address, task.map(AbortOnDropHandle::new));
            }
        }
    }
}

async fn forward(listener: TcpListener, sockets: Arc<Sockets>) -> io::Result<()> {
    let call = listener.local_addr()?;
    loop {
        let (program, sockets) = (next_connection(|| listener.accept()).await.0, sockets.clone());
        tokio::spawn(async move { splice(program, sockets.connect(NODE_SOCKET, &Call::Connect(call)).await?).await });
    }
}

async fn splice(mut program: TcpStream, mut node: Stream) -> io::Result<()> {
    // Without this, each small request waits for a delayed acknowledgement.
    program.set_nodelay(true)?;
    copy_bidirectional(&mut program, &mut node.0).await.map(drop)
}
