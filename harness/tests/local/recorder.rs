use std::collections::BTreeSet;

use orphanproof_harness::kube::api::Api;
use orphanproof_harness::kube::object::Object;
use orphanproof_harness::record::{Record, Recorder};
use serde_json::{Value, json};

use crate::support::*;

/// Otherwise a case would start from a state that the reset before it had already undone.
#[tokio::test]
#[ignore = "live run; ci/nightly runs it"]
async fn a_tape_holds_no_change_from_before_it_began() {
    let cluster = start(None).await;
    let recorder = Recorder::start(&cluster).await.unwrap();
    let large = json!({"metadata": {"namespace": "default"}, "data": {"a": "a".repeat(500_000)}});
    let writes = async {
        let api = connect(&cluster).await;
        for number in 0..40 {
            api.create(&core("ConfigMap", &format!("large-{number}"), large.clone())).await.unwrap();
        }
    };
    // This thread also runs the watches, so they fall far behind while it waits.
    std::thread::scope(|scope| _ = scope.spawn(|| tokio::runtime::Runtime::new().unwrap().block_on(writes)));

    recorder.turn().await.unwrap();
    recorder.sync_watches().await.unwrap();
    let late = recorder.tape().await.unwrap().into_iter().filter_map(|(_, record)| match record {
        Record::Change(change) if change.object.kind() == "ConfigMap" => Some(change.object.name().to_owned()),
        _ => None,
    });
    assert_eq!(late.filter(|name| name.starts_with("large")).collect::<Vec<_>>(), Vec::<String>::new());
}

fn pools(group: &str) -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("pools.{group}")},
        "spec": {
            "group": group, "scope": "Cluster", "names": {"kind": "Pool", "plural": "pools"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    })
}

async fn add_pool(api: &Api, group: &str, number: usize) {
    let pool = json!({"apiVersion": format!("{group}/v1"), "kind": "Pool", "metadata": {"name": format!("p{number}")}});
    eventually("a Pool is accepted", async || api.apply(&pool).await.ok()).await;
}

/// The API server fills the watch cache of a new kind at the first request, and may then find the first list too old.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "live run; ci/nightly runs it"]
async fn objects_that_follow_their_crd_at_once_leave_no_gap() {
    let cluster = start(None).await;
    let (recorder, api) = (Recorder::start(&cluster).await.unwrap(), connect(&cluster).await);
    recorder.turn().await.unwrap();
    let define_and_use = async |number: usize| {
        let group = format!("g{number}.example.com");
        api.create(&pools(&group)).await.unwrap();
        for name in 0..5 {
            add_pool(&api, &group, name).await;
        }
    };
    for round in 0..12 {
        futures::future::join_all((5 * round..5 * round + 5).map(&define_and_use)).await;
    }
    assert_eq!(gaps(&recorder).await, BTreeSet::new());
    let is_pool = |(_, record): &(_, Record)| matches!(record, Record::Change(it) if it.object.kind() == "Pool");
    assert_eq!(recorder.tape().await.unwrap().into_iter().filter(is_pool).count(), 300);
}

/// A change of a CRD ends its watches, and the new watch cache does not reach back to where they were.
#[tokio::test]
#[ignore = "live run; ci/nightly runs it"]
async fn a_watch_that_expires_and_misses_a_change_is_a_gap() {
    let (cluster, group) = (start(None).await, "example.com");
    let (recorder, api) = (Recorder::start(&cluster).await.unwrap(), connect(&cluster).await);
    recorder.turn().await.unwrap();
    api.create(&pools(group)).await.unwrap();
    for number in 0..2 {
        add_pool(&api, group, number).await;
        assert_eq!(gaps(&recorder).await, BTreeSet::new());
    }
    let writes = async || {
        let api = connect(&cluster).await;
        let request = http::Request::get("/apis/example.com/v1/pools?watch=1").body(Vec::new()).unwrap();
        let watch = api.client().request_stream(request).await.unwrap();
        api.merge(&pools(group).reference(), "", &json!({"spec": {"names": {"shortNames": ["po1"]}}})).await.unwrap();
        futures::io::copy(watch, &mut futures::io::sink()).await.unwrap();
        add_pool(&api, group, 2).await;
    };
    // This thread also runs the watches, so none can resume while it waits.
    std::thread::scope(|scope| _ = scope.spawn(|| tokio::runtime::Runtime::new().unwrap().block_on(writes())));

    assert_eq!(gaps(&recorder).await, ["the watch on Pool expired and missed changes".to_owned()].into());
}
