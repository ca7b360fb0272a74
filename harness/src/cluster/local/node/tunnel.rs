//! Carries the API server's connections to Services on to the processes behind them.
//!
//! The server's egress selector sends each one here as an HTTP `CONNECT`. TLS passes through, so
//! webhook configurations keep their `clientConfig`, and operators their own certificates.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpStream, UnixListener, UnixStream};

use super::Node;
use super::services::{address, selects_pod};
use crate::cluster::local::components::TUNNEL_SOCKET;
use crate::cluster::local::sandbox::link::Sockets;
use crate::kube::object::{Object, containers};
use crate::os::open_files::next_connection;
use crate::{Context, Result};

/// The longest that the API server waits for a webhook.
const LISTEN_LIMIT: Duration = Duration::from_secs(30);
const NO_SERVICE: &str = "the local cluster reaches only Services";
const HEAD_LIMIT: u64 = 8 << 10;

/// Where a running process may listen.
pub(super) struct Route {
    pub pod: Arc<Value>,
    pub webhook_port: u16,
    /// Then whatever listens on the Service's target port is somebody else.
    pub told_to_use_it: bool,
    /// The way to the ports of a container, unless its process is a `run`.
    pub agent: Option<Arc<Sockets>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Caller {
    ApiServer,
    /// It must never reach a `run:` process's port, which is one of this machine's.
    Pod,
}

pub(super) trait Connection: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Connection for T {}

/// The running processes.
#[derive(Default)]
pub(super) struct Routes(Mutex<Vec<Weak<Route>>>);

impl Routes {
    /// The route lasts as long as the result.
    pub fn open(&self, route: Route) -> Arc<Route> {
        let (route, mut routes) = (Arc::new(route), self.0.lock());
        routes.retain(|route| route.strong_count() > 0);
        routes.push(Arc::downgrade(&route));
        route
    }
}

pub(super) fn listen(dir: &Path) -> Result<UnixListener> {
    // A socket's path must fit in about 100 bytes. The API server uses a relative one.
    let through_short_link = |_| {
        let short = tempfile::tempdir_in("/tmp")?;
        let link = short.path().join("cluster");
        std::os::unix::fs::symlink(dir, &link)?;
        UnixListener::bind(link.join(TUNNEL_SOCKET))
    };
    UnixListener::bind(dir.join(TUNNEL_SOCKET))
        .or_else(through_short_link)
        .context(format_args!("cannot make a socket in {}", dir.display()))
}

pub(super) async fn serve(node: Arc<Node>, listener: UnixListener) {
    loop {
        let (stream, _) = next_connection(|| listener.accept()).await;
        tokio::spawn(carry(node.clone(), stream));
    }
}

async fn carry(node: Arc<Node>, stream: UnixStream) -> std::io::Result<()> {
    let mut stream = BufReader::new(stream);
    let mut head = String::new();
    let mut reader = (&mut stream).take(HEAD_LIMIT);
    while !head.ends_with("\r\n\r\n") && reader.read_line(&mut head).await? > 0 {}
    let target = head.split(' ').nth(1).unwrap_or_default();
    let connection = async { connect(&node, target.parse().ok().context(NO_SERVICE)?, Caller::ApiServer).await };
    match connection.await {
        Ok(mut process) => {
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
            tokio::io::copy_bidirectional(&mut stream, &mut process).await.map(drop)
        }
        Err(cause) => {
            // The API server quotes the status line in its own error.
            let cause = cause.to_string().replace(char::is_control, " ");
            stream.write_all(format!("HTTP/1.1 503 {cause}\r\n\r\n").as_bytes()).await
        }
    }
}

/// Connects to a port of this machine.
pub(super) async fn dial(address: SocketAddr) -> Result<Box<dyn Connection>> {
    let stream = TcpStream::connect(address).await.and_then(|stream| stream.set_nodelay(true).map(|()| stream));
    Ok(Box::new(stream.context(format_args!("cannot connect to {address}"))?))
}

/// Connects to a process behind a Service.
pub(super) async fn connect(node: &Node, target: SocketAddr, caller: Caller) -> Result<Box<dyn Connection>> {
    // Not from the mirror, which may lag behind the API server's own.
    let services = node.api.list("v1", "Service", None).await?;
    let service = services.iter().find(|service| address(service) == target.ip()).context(NO_SERVICE)?;
    let name = service.reference();
    let port = service.items("/spec/ports").iter().find(|port| port["port"] == target.port());
    let port = port.context(format_args!("{name} has no port {}", target.port()))?;

    // A Pod with no probe is ready as soon as its process has started, so the wait for its port is here.
    let attempts = async {
        loop {
            let mut candidates = ports_behind(node, service, &port["targetPort"]);
            candidates.retain(|(agent, _)| agent.is_some() || caller == Caller::ApiServer);
            candidates.first().context(format_args!("no process is running behind {name}"))?;
            for (agent, port) in candidates {
                let connection = match agent {
                    Some(agent) => agent.dial(port).await.ok().map(|stream| Box::new(stream.0) as Box<dyn Connection>),
                    None => dial((Ipv4Addr::LOCALHOST, port).into()).await.ok(),
                };
                if let Some(connection) = connection {
                    return Ok(connection);
                }
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    let dialled = tokio::time::timeout(LISTEN_LIMIT, attempts).await.ok();
    dialled.context(format_args!("the process behind {name} does not listen"))?
}

/// Those of ready Pods come first, and those of terminating ones last.
fn ports_behind(node: &Node, service: &Value, target_port: &Value) -> Vec<(Option<Arc<Sockets>>, u16)> {
    let routes = node.routes.0.lock();
    let latest = |route: Arc<Route>| (node.mirrors.pods.latest(&route.pod).unwrap_or_else(|| route.pod.clone()), route);
    let mut selected = Vec::from_iter(routes.iter().filter_map(Weak::upgrade).map(latest));
    selected.retain(|(pod, _)| selects_pod(service, pod));
    selected.sort_by_key(|(pod, _)| {
        (pod.is_terminating(), pod.condition("Ready").is_none_or(|ready| ready["status"] != "True"))
    });
    let ports = |(pod, route): (Arc<Value>, Arc<Route>)| {
        let free = Some(route.webhook_port).filter(|_| route.agent.is_none() || route.told_to_use_it);
        let ports = free.into_iter().chain(port_number(&pod, target_port).filter(|_| !route.told_to_use_it));
        ports.map(move |port| (route.agent.clone(), port))
    };
    selected.into_iter().flat_map(ports).collect()
}

pub(super) fn port_number(pod: &Value, target_port: &Value) -> Option<u16> {
    let mut ports = containers(pod).flat_map(|container| container.items("/ports"));
    let named = ports.find(|port| port["name"] == *target_port);
    named.map_or(target_port, |port| &port["containerPort"]).as_u64()?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_socket_can_lie_in_a_deep_folder() {
        let root = tempfile::tempdir().unwrap();
        let dir = root.path().join("deep".repeat(40));
        std::fs::create_dir(&dir).unwrap();
        let _listener = listen(&dir).unwrap();
        assert!(dir.join(TUNNEL_SOCKET).exists());
    }
}
