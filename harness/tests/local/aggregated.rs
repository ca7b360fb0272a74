//! An aggregated API behind the real API server. It serves Parts, and Signatures that cannot be watched.

use std::io::{BufRead, BufReader, Read, Write};
use std::sync::Arc;
use std::time::Duration;

use orphanproof_harness::cluster::Cluster;
use orphanproof_harness::cluster::local::LocalCluster;
use orphanproof_harness::controllers::Controllers;
use orphanproof_harness::kube::api::Propagation;
use orphanproof_harness::kube::object::Object;
use orphanproof_harness::record::{Op, Party, Record, Recorder};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::*;
use crate::webhooks::serve_if_in_a_pod_with;

const API: &str = "parts.example.com/v1";

/// The watch events so far. An object's resource version is their number once it is written.
static EVENTS: Mutex<Vec<Value>> = Mutex::new(Vec::new());

fn store(event: &str, mut part: Value) -> Value {
    let mut events = EVENTS.lock();
    part["metadata"]["resourceVersion"] = (events.len() + 1).to_string().into();
    events.push(json!({"type": event, "object": part}));
    part
}

fn parts() -> Vec<Value> {
    EVENTS.lock().iter().fold(Vec::new(), |mut parts, event| {
        parts.retain(|part: &Value| part.name() != event["object"].name());
        parts.extend((event["type"] == "ADDED").then(|| event["object"].clone()));
        parts
    })
}

fn answer(stream: &mut BufReader<impl Read + Write>) -> std::io::Result<()> {
    let head: Vec<_> = stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok());
    let mut body: Value = serde_json::from_reader(stream.by_ref().take(length.unwrap_or(0))).unwrap_or_default();
    let words: Vec<_> = head.first().into_iter().flat_map(|line| line.split([' ', '?'])).collect();
    let [method, path, query, ..] = words[..] else { return Ok(()) };
    let stream = stream.get_mut();
    let mut reply = |status: u16, body: &str| {
        write!(stream, "HTTP/1.1 {status} -\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n{body}")?;
        stream.flush()
    };
    match (method, path.strip_prefix(&format!("/apis/{API}"))) {
        ("GET", Some("")) => {
            let resources = json!([
                {"name": "parts", "kind": "Part", "namespaced": false, "verbs": ["create", "delete", "list", "watch"]},
                {"name": "signatures", "kind": "Signature", "namespaced": true, "verbs": ["create", "delete"]},
            ]);
            let list =
                json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": API, "resources": resources});
            reply(200, &list.to_string())
        }
        ("GET", Some("/parts")) if query.contains("watch=") => {
            let version = query.split('&').find_map(|pair| pair.strip_prefix("resourceVersion=")?.parse().ok());
            reply(200, "")?;
            for index in version.unwrap_or(0).. {
                while EVENTS.lock().len() <= index {
                    std::thread::sleep(Duration::from_millis(10));
                }
                let event = EVENTS.lock()[index].clone();
                writeln!(stream, "{event}").and_then(|()| stream.flush())?;
            }
            Ok(())
        }
        ("GET", Some("/parts")) => {
            let metadata = json!({"resourceVersion": EVENTS.lock().len().to_string()});
            reply(
                200,
                &json!({"apiVersion": API, "kind": "PartList", "metadata": metadata, "items": parts()}).to_string(),
            )
        }
        ("POST", Some("/parts")) => {
            body["metadata"]["uid"] = format!("uid-of-{}", body.name()).into();
            reply(201, &store("ADDED", body).to_string())
        }
        ("DELETE", Some(_)) => reply(200, &store("DELETED", parts().remove(0)).to_string()),
        _ => reply(404, "{}"),
    }
}

/// Starts a cluster, in which the test of this name runs again as the aggregated API.
async fn serve<'a>(cluster: &'a LocalCluster, test: &str) -> (Lab<'a>, Value) {
    cluster.wake_collector().await.unwrap();
    let lab = Lab::on(cluster, "parts").await;
    let env = json!({"env": [{"name": "LISTEN_ON", "value": "ORPHANPROOF_WEBHOOK_PORT"}]});
    let app = lab.run(deployment(json!({}), env), this_test(&format!("aggregated::{test}"))).await;
    let spec = json!({"selector": {"app": "app"}, "ports": [{"port": 443}]});
    lab.create(core("Service", "parts", json!({"spec": spec}))).await;
    let service = json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService",
        "metadata": {"name": "v1.parts.example.com"},
        "spec": {"group": "parts.example.com", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1,
            "service": {"namespace": "parts", "name": "parts"}}});
    lab.api.create(&service).await.unwrap();
    let is_available = |service: &Value| service.condition("Available").is_some_and(|it| it["status"] == "True");
    lab.until(&service, |service| is_available(service) && service["spec"]["caBundle"].is_string()).await;
    let listed = async || {
        let accept = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
        let groups = lab.api.request_text(http::Request::get("/apis").header("Accept", accept), Vec::new()).await;
        groups.unwrap().contains("\"Signature\"").then_some(())
    };
    eventually("Parts in discovery", listed).await;
    (lab, app)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live run; ci/nightly runs it"]
async fn its_writes_are_attributed_and_its_outage_is_a_gap() {
    serve_if_in_a_pod_with(answer);
    let cluster = start(None).await;
    let (lab, app) = serve(&cluster, "its_writes_are_attributed_and_its_outage_is_a_gap").await;
    let recorder = Recorder::start(&cluster).await.unwrap();
    recorder.turn().await.unwrap();
    let part = lab.api.create(&json!({"apiVersion": API, "kind": "Part", "metadata": {"name": "a"}})).await.unwrap();
    lab.api.delete(&part.reference(), Propagation::Background).await.unwrap();
    assert!(
        recorder.until(Duration::from_secs(60), || recorder.has_seen(part.uid()) && !recorder.exists(part.uid())).await
    );
    assert_eq!(gaps(&recorder).await, [].into());
    let writers = recorder.tape().await.unwrap().into_iter().filter_map(|(_, record)| match record {
        Record::Change(change) if change.object.kind() == "Part" => Some((change.op, change.by?.party)),
        _ => None,
    });
    assert_eq!(Vec::from_iter(writers), [(Op::Added, Party::Harness), (Op::Deleted, Party::Harness)]);

    lab.scale(&app, 0).await;
    eventually("the outage", async || lab.pods().await.is_empty().then_some(())).await;
    let gaps = gaps(&recorder).await;
    assert!(gaps.iter().any(|gap| gap.starts_with("Part in parts.example.com/v1 cannot be listed")), "{gaps:?}");
    orphanproof_harness::teardown::clean::clean(&lab.api, None, Duration::from_secs(60)).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live run; ci/nightly runs it"]
async fn a_kind_with_no_watch_is_a_gap_only_if_the_operator_may_create_it() {
    serve_if_in_a_pod_with(answer);
    let cluster = Arc::new(start(None).await);
    let (lab, app) = serve(&cluster, "a_kind_with_no_watch_is_a_gap_only_if_the_operator_may_create_it").await;
    let recorder = Arc::new(Recorder::start(&*cluster).await.unwrap());
    let mut controllers =
        Controllers::new(lab.api.clone(), cluster.clone(), recorder.clone(), Default::default(), Default::default());
    controllers.adopt([app.reference()]).await.unwrap();
    recorder.turn().await.unwrap();
    assert_eq!(gaps(&recorder).await, [].into());

    let rbac = |kind: &str, mut rest: Value| {
        let metadata = json!({"name": "signer", "namespace": "default"});
        json_patch::merge(
            &mut rest,
            &json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": metadata}),
        );
        rest
    };
    let rule = json!({"apiGroups": ["parts.example.com"], "resources": ["signatures"], "verbs": ["create"]});
    let binding = json!({"roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "signer"},
        "subjects": [{"kind": "ServiceAccount", "namespace": "parts", "name": "default"}]});
    for object in [rbac("Role", json!({"rules": [rule]})), rbac("RoleBinding", binding)] {
        lab.api.create(&object).await.unwrap();
    }
    let gap = eventually("the gap", async || gaps(&recorder).await.pop_first()).await;
    assert!(gap.ends_with("cannot be watched, and system:serviceaccount:parts:default may create it"), "{gap}");
}
