//! The readiness probe of a container that runs in its own namespaces.

use std::time::Duration;

use hyper_util::rt::TokioIo;
use kube::client::Body;
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

use super::tunnel::port_number;
use crate::cluster::local::sandbox::link::Sockets;
use crate::kube::object::Object;
use crate::{Context, Error, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
const ANSWER_LIMIT: Duration = Duration::from_secs(10);

/// A container with no readiness probe is ready once its startup probe has passed.
pub(super) fn of(container: &Value) -> &Value {
    container.get("readinessProbe").unwrap_or(&container["startupProbe"])
}

/// The port that the container's probe asks. An `exec` probe has none, and is not run.
pub(super) fn port(pod: &Value, container: &Value) -> Option<u16> {
    let action = ["httpGet", "tcpSocket", "grpc"].into_iter().find_map(|action| of(container).get(action));
    port_number(pod, &action?["port"])
}

/// Asks until the probe succeeds, and tells `failed` of each new cause. Its delay and period would only slow a restart.
pub(super) async fn pass(sockets: &Sockets, port: u16, probe: &Value, failed: impl Fn(&str)) {
    let (mut pause, mut last) = (FIRST_PAUSE, String::new());
    loop {
        let answer = tokio::time::timeout(ANSWER_LIMIT, ask(sockets, port, &probe["httpGet"])).await;
        let Err(cause) = answer.context("no answer").and_then(|answer| answer) else { return };
        // The first attempts come before any program listens.
        if pause == LONGEST_PAUSE && std::mem::replace(&mut last, cause.to_string()) != last {
            failed(&format!("the readiness probe on port {port} fails: {cause}"));
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}

/// For HTTPS and gRPC, it is enough that the port is open.
async fn ask(sockets: &Sockets, port: u16, http_get: &Value) -> Result<()> {
    let stream = sockets.dial(port).await.context("cannot connect")?;
    if http_get["scheme"] != "HTTP" {
        return Ok(());
    }
    let path = format!("/{}", http_get.text("/path").trim_start_matches('/'));
    let step = format!("GET {path}");
    let mut request = http::Request::get(&path);
    for header in http_get.items("/httpHeaders") {
        request = request.header(header.text("/name"), header.text("/value"));
    }
    let mut request = request.body(Body::empty()).context(&step)?;
    request.headers_mut().entry(http::header::HOST).or_insert(http::HeaderValue::from_static("localhost"));
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream.0)).await.context(&step)?;
    let _connection = AbortOnDropHandle::new(tokio::spawn(connection));
    let status = sender.send_request(request).await.context(&step)?.status();
    if (200..400).contains(&status.as_u16()) { Ok(()) } else { Err(Error::Environment(format!("{step}: {status}"))) }
}
