//! Stands between a local controller and the API server, to fail reads and lose replies.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use kube::client::Body;

use super::server::{Reply, failure, json_reply};
use super::{Answer, Attempt, INJECTED, Shared};
use crate::{Context, Error, Result};

/// A client with no credentials of its own, so that each request keeps its caller's.
pub(super) async fn upstream(kubeconfig: &Path) -> Result<kube::Client> {
    let mut config = crate::api::read_config(kubeconfig).await?;
    config.auth_info = kube::config::AuthInfo::default();
    config.default_retry = false;
    crate::connection::client(config).context("cannot set up the proxy")
}

/// The plural name in a path, and whether the path goes on to name one object.
fn target(path: &str) -> Option<(&str, bool)> {
    let segments: Vec<_> = path.split('/').filter(|segment| !segment.is_empty()).collect();
    match segments.as_slice() {
        ["api", _, rest @ ..] | ["apis", _, _, rest @ ..] => match rest {
            ["namespaces", _, "status" | "finalize"] => Some(("namespaces", true)),
            ["namespaces", _, resource, name @ ..] | [resource, name @ ..] => Some((resource, !name.is_empty())),
            [] => None,
        },
        _ => None,
    }
}

pub(super) async fn serve(shared: Arc<Shared>, upstream: kube::Client, request: http::Request<Incoming>) -> Reply {
    let (mut head, body) = request.into_parts();
    let target = target(head.uri.path()).map(|(resource, named)| (resource.to_owned(), named));
    let is_watch = head.uri.query().is_some_and(|query| query.split('&').any(|pair| pair.starts_with("watch=")));
    let is_read = head.method == http::Method::GET;
    if let Some((resource, named)) = target.clone().filter(|(resource, _)| is_read && !is_watch && resource != "leases")
        && let Answer::Refuse(code) = shared.ask(&Attempt::Read { verb: if named { "get" } else { "list" }, resource })
    {
        return json_reply(code, &failure(code));
    }
    head.headers.remove(http::header::HOST);
    let caller = head.extensions.remove::<OnUpgrade>();
    let body = body.collect().await.context("cannot read a request")?.to_bytes();
    let mut reply =
        upstream.send(http::Request::from_parts(head, Body::from(body))).await.context("cannot forward a request")?;
    if let Some(caller) = caller.filter(|_| reply.status() == http::StatusCode::SWITCHING_PROTOCOLS) {
        tokio::spawn(splice(caller, hyper::upgrade::on(&mut reply)));
    }
    let is_doomed = |doomed: &mut String| {
        !is_read && reply.status().is_success() && target.is_some_and(|(resource, _)| resource == *doomed)
    };
    if shared.reply_to_lose.lock().take_if(is_doomed).is_some() {
        shared.reply_lost.store(true, Ordering::SeqCst);
        return Err(Error::Environment(INJECTED.to_owned()));
    }
    Ok(reply)
}

/// Joins two connections that have left HTTP. Java's client watches over WebSockets.
async fn splice(caller: OnUpgrade, server: OnUpgrade) {
    if let Ok((caller, server)) = tokio::try_join!(caller, server) {
        // A connection that breaks is its client's to report.
        let _ = tokio::io::copy_bidirectional(&mut TokioIo::new(caller), &mut TokioIo::new(server)).await;
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    #[rstest]
    #[case("/api/v1/namespaces/a/secrets/b", Some(("secrets", true)))]
    #[case("/api/v1/namespaces/a", Some(("namespaces", true)))]
    #[case("/apis/apps/v1/namespaces/a/deployments", Some(("deployments", false)))]
    #[case("/apis/a.b/v1/routes/c/status", Some(("routes", true)))]
    #[case("/apis/apps/v1", None)]
    #[case("/version", None)]
    fn a_path_names_its_resource(#[case] path: &str, #[case] target: Option<(&str, bool)>) {
        assert_eq!(super::target(path), target);
    }
}
