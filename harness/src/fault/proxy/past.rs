//! Answers a list or a streaming list as an API server would whose cache is still at an earlier version.
//!
//! Only a caller that accepts that version gets it. The data is the API server's own, read from etcd's history.

use bytes::Bytes;
use http::HeaderValue;
use http::header::{ACCEPT, ACCEPT_ENCODING, CONNECTION, CONTENT_TYPE, UPGRADE};

use super::Call;
use super::initial_events::{self, Transport};
use super::request::Query;
use crate::{Context, Result};

/// A list at `version`. `None` if the caller asks for newer data, or the API server no longer has that version.
pub(super) async fn list(call: &Call, version: u64) -> Result<Option<http::Response<Bytes>>> {
    let query = Query::of(&call.head.uri);
    let is_paged = query.get("limit").is_some_and(|limit| limit != "0");
    let is_exact = |asked| match query.get("resourceVersionMatch") {
        Some(rule) => rule == "Exact",
        None => asked != 0 && is_paged,
    };
    if query.resource_version().is_none_or(|asked| asked > version || is_exact(asked)) {
        return Ok(None);
    }
    list_at(call, call.head.headers.clone(), version).await
}

/// Makes a watch that accepts an old initial state start at `version`, and returns the events of that state.
pub(super) async fn rewind_watch(call: &mut Call, version: u64) -> Result<Option<Bytes>> {
    let query = Query::of(&call.head.uri);
    if !query.has_initial_events() || query.resource_version().is_none_or(|asked| asked > version) {
        return Ok(None);
    }
    let mut headers = call.head.headers.clone();
    let transport = if headers.remove(UPGRADE).is_some() { Transport::WebSocket } else { Transport::Http };
    headers.remove(CONNECTION);
    if let Some(accept) = headers.get(ACCEPT).and_then(|accept| accept.to_str().ok()) {
        let accept = accept.replace("as=PartialObjectMetadata", "as=PartialObjectMetadataList");
        headers.insert(ACCEPT, HeaderValue::try_from(accept).context("cannot rewrite a request")?);
    }
    let Some(list) = list_at(call, headers, version).await? else { return Ok(None) };
    let content_type = list.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let end_marker = query.is_on("sendInitialEvents").then_some(version);
    let Some(events) = initial_events::of(list.body(), content_type, end_marker, transport) else { return Ok(None) };
    let resumed = query.without(&["sendInitialEvents", "resourceVersionMatch"]).with("resourceVersion", version);
    call.head.uri = resumed.on(&call.head.uri)?;
    Ok(Some(events))
}

async fn list_at(call: &Call, mut headers: http::HeaderMap, version: u64) -> Result<Option<http::Response<Bytes>>> {
    // A list from the API server's cache comes whole, whatever its limit.
    let query = Query::of(&call.head.uri)
        .without(&["watch", "sendInitialEvents", "allowWatchBookmarks", "timeoutSeconds", "limit"])
        .with("resourceVersion", version)
        .with("resourceVersionMatch", "Exact");
    headers.remove(ACCEPT_ENCODING);
    let mut request = http::Request::new(kube::client::Body::empty());
    (*request.uri_mut(), *request.headers_mut()) = (query.on(&call.head.uri)?, headers);
    let (head, body) = call.upstream.send(request).await.context("cannot forward a request")?.into_parts();
    let body = body.collect_bytes().await.context("cannot read a list")?;
    Ok(head.status.is_success().then(|| http::Response::from_parts(head, body)))
}
