//! Stands between a controller and the API server, to fail reads, lose replies and serve stale views.

mod initial_events;
mod past;
mod request;
mod views;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use kube::client::Body;
use tokio::io::AsyncWriteExt;
use tokio_util::io::ReaderStream;

pub use request::GroupResource;
use request::{Query, Target};
use views::Watch;
pub use views::{Staleness, Views};

use super::server::{failure, json_reply};
use super::{Answer, Attempt, INJECTED, Shared};
use crate::{Context, Error, Result};

type ProxiedBody = UnsyncBoxBody<Bytes, kube::Error>;
type Reply = Result<http::Response<ProxiedBody>>;

/// A client with no credentials of its own, so that each request keeps its caller's.
pub(super) async fn upstream(kubeconfig: &Path) -> Result<kube::Client> {
    let mut config = crate::kube::api::read_config(kubeconfig).await?;
    config.auth_info = kube::config::AuthInfo::default();
    config.default_retry = false;
    crate::kube::connection::client(config).context("cannot set up the proxy")
}

pub(super) async fn serve(shared: Arc<Shared>, upstream: kube::Client, request: http::Request<Incoming>) -> Reply {
    let (mut head, body) = request.into_parts();
    head.headers.remove(http::header::HOST);
    let call = Call {
        caller: head.extensions.remove(),
        body: body.collect().await.context("cannot read a request")?.to_bytes(),
        head,
        upstream,
    };
    let Some(target) = Target::of(call.head.uri.path()) else { return call.forward().await };
    shared.is_proxy_used.store(true, Ordering::SeqCst);
    // A leader that cannot see its Lease loses the lead, which is a fault of another kind.
    if target.resource.plural == "leases" {
        return call.forward().await;
    }
    let is_read = call.head.method == http::Method::GET;
    let query = Query::of(&call.head.uri);
    if is_read && !target.is_named && query.resource_version() == Some(0) && query.has_initial_events() {
        shared.views.note_accepts_old(&target.resource);
    }
    if is_read && query.is_on("watch") {
        return watch(&shared.views, call, target.resource).await;
    }
    if target.resource.plural != "events" {
        shared.views.admit_request().await;
    }
    if is_read { read(&shared, call, target).await } else { write(&shared, call, target).await }
}

/// A request on its way to the API server.
struct Call {
    upstream: kube::Client,
    head: http::request::Parts,
    body: Bytes,
    /// The caller's connection, if it asks to leave HTTP.
    caller: Option<OnUpgrade>,
}

impl Call {
    async fn send(&self) -> Result<http::Response<Body>> {
        let request = http::Request::from_parts(self.head.clone(), Body::from(self.body.clone()));
        self.upstream.send(request).await.context("cannot forward a request")
    }

    async fn forward(self) -> Reply {
        let mut reply = self.send().await?;
        if let Some(caller) = self.caller.filter(|_| reply.status() == http::StatusCode::SWITCHING_PROTOCOLS) {
            tokio::spawn(splice(caller, hyper::upgrade::on(&mut reply), |bytes| bytes));
        }
        Ok(reply.map(BodyExt::boxed_unsync))
    }
}

async fn read(shared: &Shared, call: Call, Target { resource, is_named }: Target) -> Reply {
    let attempt = Attempt::Read { verb: if is_named { "get" } else { "list" }, resource: resource.plural.clone() };
    if let Answer::Refuse(code) = shared.ask(&attempt) {
        return Ok(json_reply(code, &failure(code))?.map(BodyExt::boxed_unsync));
    }
    if let Some(version) = shared.views.past_version().filter(|_| !is_named)
        && let Some(list) = past::list(&call, version).await?
    {
        shared.views.note_proof(&resource, list.body());
        return Ok(list.map(|bytes| Body::from(bytes).boxed_unsync()));
    }
    call.forward().await
}

async fn write(shared: &Shared, call: Call, target: Target) -> Reply {
    let reply = call.forward().await?;
    let is_to_be_lost = |plural: &mut String| reply.status().is_success() && target.resource.plural == *plural;
    if shared.reply_to_lose.lock().take_if(is_to_be_lost).is_some() {
        shared.reply_lost.store(true, Ordering::SeqCst);
        return Err(Error::Environment(INJECTED.to_owned()));
    }
    Ok(reply)
}

/// Relays a watch as bytes, so that its events can be held in any encoding and on any transport.
async fn watch(views: &Views, mut call: Call, resource: GroupResource) -> Reply {
    // The proof that an event was held is its object's UID, which compression would hide.
    call.head.headers.remove(http::header::ACCEPT_ENCODING);
    let mut initial_events = None;
    if let Some(version) = views.past_version() {
        initial_events = past::rewind_watch(&mut call, version).await?;
    }
    let watch = Watch::new(resource, &Query::of(&call.head.uri));
    let mut reply = call.send().await?;
    let caller = call.caller.filter(|_| reply.status() == http::StatusCode::SWITCHING_PROTOCOLS);
    if caller.is_none() && !reply.status().is_success() {
        return Ok(reply.map(BodyExt::boxed_unsync));
    }
    initial_events.iter().for_each(|events| views.note_proof(&watch.resource, events));
    views.note_watched(&watch.resource);
    let views = views.clone();
    let relay = move |bytes| stream::iter(initial_events).chain(views.relay(watch, bytes)).boxed();
    if let Some(caller) = caller {
        tokio::spawn(splice(caller, hyper::upgrade::on(&mut reply), relay));
        return Ok(reply.map(BodyExt::boxed_unsync));
    }
    Ok(reply.map(|body| {
        let frames = relay(until_error(body.into_data_stream())).map(|bytes| Ok(Frame::data(bytes)));
        StreamBody::new(frames).boxed_unsync()
    }))
}

type ByteStream = BoxStream<'static, Bytes>;

/// A connection that breaks is its client's to report, and the client sees it end.
fn until_error<E: 'static>(chunks: impl futures::Stream<Item = Result<Bytes, E>> + Send + 'static) -> ByteStream {
    chunks.map(Result::ok).scan((), |(), chunk| std::future::ready(chunk)).boxed()
}

/// Joins two connections that have left HTTP, as for an exec or for the WebSocket watches of Java's client.
///
/// What the server sends goes through `relay`.
async fn splice(caller: OnUpgrade, server: OnUpgrade, relay: impl FnOnce(ByteStream) -> ByteStream) {
    let Ok((caller, server)) = tokio::try_join!(caller, server) else { return };
    let (mut from_caller, mut to_caller) = tokio::io::split(TokioIo::new(caller));
    let (from_server, mut to_server) = tokio::io::split(TokioIo::new(server));
    let requests = async {
        let _ = tokio::io::copy(&mut from_caller, &mut to_server).await;
        to_server.shutdown().await
    };
    let replies = async {
        let mut chunks = relay(until_error(ReaderStream::new(from_server)));
        while let Some(chunk) = chunks.next().await {
            to_caller.write_all(&chunk).await?;
            to_caller.flush().await?;
        }
        to_caller.shutdown().await
    };
    let _ = tokio::join!(requests, replies);
}
