//! The proxy through which controllers talk while faults are injected.

use std::path::Path;

use hyper_util::rt::TokioIo;
use orphanproof_harness::api::{Api, HARNESS_AGENT};
use orphanproof_harness::cluster::Cluster;
use orphanproof_harness::fault::Injector;
use serde_json::json;
use tokio::io::AsyncReadExt;

use crate::support::*;

#[tokio::test]
#[ignore = "live run; ci/nightly runs it"]
async fn a_watch_over_a_websocket_gets_its_events() {
    let cluster = start(None).await;
    cluster.wake_collector().await.unwrap();
    let lab = Lab::on(&cluster, "proxied").await;
    let _injector = Injector::start(lab.api.clone(), &cluster, "test").await.unwrap().unwrap();
    let group = "rbac.authorization.k8s.io";
    lab.create(json!({"apiVersion": format!("{group}/v1"), "kind": "RoleBinding", "metadata": {"name": "all"},
        "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "name": "default"}]}))
        .await;
    let app = lab.run(plain_deployment(), shell("echo config $KUBECONFIG; exec sleep 1000")).await;
    let controller = Api::connect(Path::new(&lab.line(&app, "config ").await), HARNESS_AGENT).await.unwrap();

    let request = http::Request::get("/api/v1/namespaces/proxied/configmaps?watch=true")
        .header("Connection", "Upgrade")
        .header("Upgrade", "websocket")
        .header("Origin", "https://localhost")
        .header("Sec-WebSocket-Version", "13")
        .header("Sec-WebSocket-Key", "AAAAAAAAAAAAAAAAAAAAAA==");
    let reply = controller.client().send(request.body(kube::client::Body::empty()).unwrap()).await.unwrap();
    assert_eq!(reply.status(), 101);
    let mut socket = TokioIo::new(hyper::upgrade::on(reply).await.unwrap());
    lab.create(core("ConfigMap", "made-later", json!({}))).await;
    let mut frames = Vec::new();
    while !String::from_utf8_lossy(&frames).contains("made-later") {
        assert_ne!(socket.read_buf(&mut frames).await.unwrap(), 0, "the watch was closed");
    }
}
