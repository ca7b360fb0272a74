//! The proxy through which controllers talk while faults are injected, in every encoding and on every transport.

use std::path::Path;
use std::pin::Pin;
use std::time::Duration;

use futures::TryStreamExt;
use http_body_util::BodyExt;
use hyper_util::rt::TokioIo;
use orphanproof_harness::cluster::Cluster;
use orphanproof_harness::cluster::local::LocalCluster;
use orphanproof_harness::fault::{GroupResource, Injector, Staleness};
use orphanproof_harness::kube::api::{Api, HARNESS_AGENT};
use orphanproof_harness::kube::object::Object;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio_util::io::StreamReader;

use crate::support::*;

const CONFIG_MAPS: &str = "/api/v1/namespaces/proxied/configmaps";
const ENCODINGS: [&str; 4] = [
    "application/json",
    "application/vnd.kubernetes.protobuf",
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1",
    "application/vnd.kubernetes.protobuf;as=PartialObjectMetadata;g=meta.k8s.io;v=v1",
];

/// Each encoding, over HTTP and over a WebSocket.
fn forms() -> impl Iterator<Item = (&'static str, bool)> {
    ENCODINGS.into_iter().flat_map(|accept| [(accept, false), (accept, true)])
}

fn config_maps() -> GroupResource {
    GroupResource::new("", "configmaps")
}

/// A namespace, the injector, and a client with a controller's own kubeconfig.
async fn proxied(cluster: &LocalCluster) -> (Lab<'_>, Injector, Api) {
    cluster.wake_collector().await.unwrap();
    let lab = Lab::on(cluster, "proxied").await;
    let injector = Injector::start(lab.api.clone(), cluster, "test").await.unwrap().unwrap();
    let group = "rbac.authorization.k8s.io";
    lab.create(json!({"apiVersion": format!("{group}/v1"), "kind": "RoleBinding", "metadata": {"name": "all"},
        "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "name": "default"}]}))
        .await;
    let app = lab.run(plain_deployment(), shell("echo config $KUBECONFIG; exec sleep 1000")).await;
    let controller = Api::connect(Path::new(&lab.line(&app, "config ").await), HARNESS_AGENT).await.unwrap();
    (lab, injector, controller)
}

/// The bytes of a watch, as they come over the wire.
struct Watch(Pin<Box<dyn AsyncRead>>);

impl Watch {
    async fn open(api: &Api, path_and_query: &str, (accept, is_websocket): (&str, bool)) -> Self {
        let mut request = http::Request::get(format!("{path_and_query}&watch=true")).header("Accept", accept);
        if is_websocket {
            request = request
                .header("Connection", "Upgrade")
                .header("Upgrade", "websocket")
                .header("Origin", "https://localhost")
                .header("Sec-WebSocket-Version", "13")
                .header("Sec-WebSocket-Key", "AAAAAAAAAAAAAAAAAAAAAA==");
        }
        let reply = api.client().send(request.body(kube::client::Body::empty()).unwrap()).await.unwrap();
        assert_eq!(reply.status(), if is_websocket { 101 } else { 200 }, "{accept}");
        Self(match is_websocket {
            true => Box::pin(TokioIo::new(hyper::upgrade::on(reply).await.unwrap())),
            false => Box::pin(StreamReader::new(reply.into_data_stream().map_err(std::io::Error::other))),
        })
    }

    /// Reads until `text` has come, and on to the next pause.
    async fn until(&mut self, text: &str) -> Vec<u8> {
        let mut bytes = Vec::new();
        while !has(&bytes, text) {
            let read = tokio::time::timeout(Duration::from_secs(60), self.0.read_buf(&mut bytes)).await;
            assert_ne!(read.expect(text).unwrap(), 0, "the watch was closed");
        }
        bytes.extend(self.until_a_pause().await);
        bytes
    }

    async fn until_a_pause(&mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        while let Ok(Ok(1..)) = tokio::time::timeout(Duration::from_millis(200), self.0.read_buf(&mut bytes)).await {}
        bytes
    }
}

fn has(bytes: &[u8], text: &str) -> bool {
    String::from_utf8_lossy(bytes).contains(text)
}

#[tokio::test]
#[ignore = "live run; ci/nightly runs it"]
async fn a_lag_holds_the_events_of_one_kind_and_then_delivers_them() {
    let cluster = start(None).await;
    let (lab, injector, controller) = proxied(&cluster).await;
    let views = injector.views();
    for (number, form) in forms().enumerate() {
        let name = format!("lagging-{number}");
        let made = lab.create(core("ConfigMap", &name, json!({}))).await;
        let query = format!("fieldSelector=metadata.name={name}");
        let mut held = Watch::open(&controller, &format!("{CONFIG_MAPS}?{query}"), form).await;
        let mut other = Watch::open(&controller, &format!("/api/v1/namespaces/proxied/secrets?{query}"), form).await;
        held.until(made.uid()).await;

        views.make_stale(Staleness::Lag, config_maps(), made.uid());
        lab.patch(&made, json!({"metadata": {"labels": {"step": "second"}}})).await;
        other.until(lab.create(core("Secret", &name, json!({}))).await.uid()).await;
        eventually("a held event", async || views.is_proven().then_some(())).await;
        assert_eq!(held.until_a_pause().await, b"", "{form:?}");
        views.catch_up();
        held.until("second").await;
    }
}

/// One event, less its framing. JSON is parsed, since the order of its fields is free.
fn comparable(event: &[u8], (accept, _): (&str, bool)) -> (Vec<u8>, Value) {
    match event.windows(2).position(|start| start == b"{\"").filter(|_| accept.starts_with("application/json")) {
        Some(start) => (event[..start].to_vec(), serde_json::from_slice(&event[start..]).unwrap()),
        None => (event.to_vec(), Value::Null),
    }
}

#[tokio::test]
#[ignore = "live run; ci/nightly runs it"]
async fn the_past_is_what_the_api_server_sent_then_and_only_for_those_who_accept_it() {
    let cluster = start(None).await;
    let (lab, injector, controller) = proxied(&cluster).await;
    let views = injector.views();
    for (number, form) in forms().enumerate() {
        let name = format!("reused-{number}");
        let path = format!("{CONFIG_MAPS}?fieldSelector=metadata.name={name}");
        let any = format!("{path}&resourceVersion=0");
        let first = lab.create(core("ConfigMap", &name, json!({"data": {"key": "value"}}))).await;
        let then = Watch::open(&controller, &any, form).await.until(first.uid()).await;
        lab.delete(&first).await;
        let second = lab.create(core("ConfigMap", &name, json!({}))).await;

        views.make_stale(Staleness::Past(first.resource_version().parse().unwrap()), config_maps(), first.uid());
        Watch::open(&controller, &path, form).await.until(second.uid()).await;
        assert_eq!(controller.get_path(&path).await.unwrap()["items"][0].uid(), second.uid());
        assert!(!views.is_proven());

        let mut watch = Watch::open(&controller, &any, form).await;
        assert_eq!(comparable(&watch.until(first.uid()).await, form), comparable(&then, form), "{form:?}");
        assert!(views.is_proven());
        let streaming = "sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true";
        let mut stream = Watch::open(&controller, &format!("{any}&{streaming}"), form).await;
        let initial = stream.until("k8s.io/initial-events-end").await;
        assert!(has(&initial, first.uid()) && !has(&initial, "DELETED"), "{form:?}");
        let list = controller.get_path(&format!("{any}&limit=500")).await.unwrap();
        assert_eq!((list["items"][0].uid(), list.resource_version()), (first.uid(), first.resource_version()));

        views.catch_up();
        for watch in [&mut watch, &mut stream] {
            assert!(has(&watch.until(second.uid()).await, "DELETED"), "{form:?}");
        }
    }
}
