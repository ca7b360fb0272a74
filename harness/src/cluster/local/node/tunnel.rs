//! Carries the API server's connections to Services on to the processes behind them.
//!
//! The server's egress selector sends each one here as an HTTP `CONNECT`. TLS passes through, so
//! webhook configurations keep their `clientConfig`, and operators their own certificates.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpStream, UnixListener, UnixStream};

use super::Node;
use super::mirror::RETRY_PAUSE;
use super::services::selects_pod;
use crate::cluster::local::components::TUNNEL_SOCKET;
use crate::object::Object;
use crate::{Context, Result};

/// The longest that the API server waits for a webhook.
const LISTEN_LIMIT: Duration = Duration::from_secs(30);
const HEAD_LIMIT: u64 = 8 << 10;

/// Where a running process may listen.
#[derive(Clone, Copy)]
pub(super) struct Route {
    pub webhook_port: u16,
    /// Then whatever listens on the Service's target port is somebody else.
    pub told_to_use_it: bool,
}

/// The running processes, by their webhook port.
#[derive(Default)]
pub(super) struct Routes(Mutex<BTreeMap<u16, (Arc<Value>, Route)>>);

impl Routes {
    /// The route lasts as long as the result.
    pub fn open(&self, pod: Arc<Value>, route: Route) -> OpenRoute<'_> {
        self.0.lock().insert(route.webhook_port, (pod, route));
        OpenRoute(self, route.webhook_port)
    }
}

pub(super) struct OpenRoute<'a>(&'a Routes, u16);

impl Drop for OpenRoute<'_> {
    fn drop(&mut self) {
        self.0.0.lock().remove(&self.1);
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
        match listener.accept().await {
            Ok((stream, _)) => drop(tokio::spawn(carry(node.clone(), stream))),
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection to a Service");
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        }
    }
}

async fn carry(node: Arc<Node>, stream: UnixStream) -> std::io::Result<()> {
    let mut stream = BufReader::new(stream);
    let mut head = String::new();
    let mut reader = (&mut stream).take(HEAD_LIMIT);
    while !head.ends_with("\r\n\r\n") && reader.read_line(&mut head).await? > 0 {}
    let target = head.split(' ').nth(1).unwrap_or_default();
    match connect(&node, target).await {
        Ok(mut process) => {
            process.set_nodelay(true)?;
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

async fn connect(node: &Node, target: &str) -> Result<TcpStream> {
    let no_service = "the local cluster reaches only Services";
    let target: SocketAddr = target.parse().ok().context(no_service)?;
    let address = target.ip().to_string();
    // Not from the mirror, which may lag behind the API server's own.
    let services = node.api.list("v1", "Service", None).await?;
    let service = services.iter().find(|s| s.text("/spec/clusterIP") == address).context(no_service)?;
    let name = service.reference();
    let port = service.items("/spec/ports").iter().find(|port| port["port"] == target.port());
    let port = port.context(format_args!("{name} has no port {}", target.port()))?;

    // A Pod is ready as soon as its process has started, so the wait that a probe would do is here.
    let dial = async {
        loop {
            let candidates = ports_behind(node, service, &port["targetPort"]);
            candidates.first().context(format_args!("no process is running behind {name}"))?;
            for candidate in candidates {
                if let Ok(stream) = TcpStream::connect((Ipv4Addr::LOCALHOST, candidate)).await {
                    return Ok(stream);
                }
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    let dialled = tokio::time::timeout(LISTEN_LIMIT, dial).await.ok();
    dialled.context(format_args!("the process behind {name} does not listen"))?
}

fn ports_behind(node: &Node, service: &Value, target_port: &Value) -> Vec<u16> {
    let mut ports = Vec::new();
    for (first, route) in node.routes.0.lock().values() {
        let pod = node.mirrors.pods.latest(first).unwrap_or_else(|| first.clone());
        if selects_pod(service, &pod) {
            ports.push(route.webhook_port);
            ports.extend(port_number(&pod, target_port).filter(|_| !route.told_to_use_it));
        }
    }
    ports
}

fn port_number(pod: &Value, target_port: &Value) -> Option<u16> {
    let containers = pod.items("/spec/containers").iter();
    let mut ports = containers.flat_map(|container| container.items("/ports"));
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
