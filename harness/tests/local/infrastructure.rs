use std::time::Duration;

use orphanproof_harness::cluster::Cluster;
use orphanproof_harness::kube::api::Api;
use orphanproof_harness::kube::object::{Object, RUN_LABEL};
use orphanproof_harness::record::{Record, Recorder};
use orphanproof_harness::teardown::clean::clean;
use orphanproof_harness::teardown::force::edit_finalizers;
use orphanproof_harness::teardown::infrastructure;
use serde_json::{Value, json};

use crate::support::*;

const LOAD_BALANCER: &str = "service.k8s.aws/resources";

fn volume(name: &str) -> Value {
    let spec = json!({"capacity": {"storage": "1Mi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/a"}});
    core("PersistentVolume", name, json!({"spec": spec}))
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live run; ci/nightly runs it"]
async fn a_pod_keeps_its_grace_period_a_service_its_finalizer_and_a_volume_stays() {
    let cluster = start(None).await;
    cluster.wake_collector().await.unwrap();
    let lab = Lab::on(&cluster, "cloud").await;
    let held = |kind: &str, spec: Value| {
        core(kind, "a", json!({"metadata": {"finalizers": [LOAD_BALANCER, "example.com/ours"]}, "spec": spec}))
    };
    let pod = held("Pod", json!({"nodeName": "any", "containers": [{"name": "a", "image": "a"}]}));
    let pod = lab.create(pod).await;
    let service = lab.create(held("Service", json!({"ports": [{"port": 80}]}))).await;
    let provisioner = Api::connect(cluster.kubeconfig(), "provisioner").await.unwrap();
    let volume = provisioner.create(&volume("a")).await.unwrap();
    let recorder = Recorder::start(&cluster).await.unwrap();
    recorder.turn().await.unwrap();

    let uids = [&pod, &service, &volume].map(|object| object.uid().to_owned());
    let removal = infrastructure::remove(&lab.api, &recorder, &uids, |_, finalizer| finalizer == "example.com/ours");
    let cloud = async {
        for object in [&pod, &service] {
            lab.until(object, |it| it.is_terminating() && it.finalizers() == [LOAD_BALANCER]).await;
            edit_finalizers(&lab.api, &object.reference(), Vec::clear).await.unwrap();
            lab.api.delete_with(&object.reference(), json!({"gracePeriodSeconds": 0})).await.unwrap();
        }
    };
    assert_eq!(tokio::join!(removal, cloud).0.unwrap(), [volume.uid()]);
    assert!(!lab.until(&volume, |_| true).await.is_terminating());
    // The node ends the grace period at once, so only the first deletion shows what was asked for.
    let grace = recorder.tape().await.unwrap().into_iter().find_map(|(_, record)| match record {
        Record::Change(change) if change.object.uid() == pod.uid() => {
            change.object["metadata"]["deletionGracePeriodSeconds"].as_u64()
        }
        _ => None,
    });
    assert_eq!(grace, Some(30));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live run; ci/nightly runs it"]
async fn a_volume_is_deleted_only_if_the_harness_created_it_whatever_its_labels() {
    let cluster = start(None).await;
    cluster.wake_collector().await.unwrap();
    let api = connect(&cluster).await;
    // On kind and k3s a need has no label of the run. Left there, it would be too old for the next case's claim.
    let need = api.create(&volume("need")).await.unwrap();
    // An operator may copy its owner's labels.
    let mut theirs = volume("theirs");
    theirs["metadata"]["labels"][RUN_LABEL] = "a".into();
    let theirs = Api::connect(cluster.kubeconfig(), "operator").await.unwrap().create(&theirs).await.unwrap();
    api.merge(&theirs.reference(), "", &json!({"metadata": {"labels": {"put": "back"}}})).await.unwrap();
    let recorder = Recorder::start(&cluster).await.unwrap();

    let uids = [&need, &theirs].map(|object| object.uid().to_owned());
    assert_eq!(infrastructure::remove(&api, &recorder, &uids, |_, _| false).await.unwrap(), [theirs.uid()]);
    assert_eq!(clean(&api, Some("a"), Duration::from_secs(60)).await.unwrap(), [""; 0]);
}
