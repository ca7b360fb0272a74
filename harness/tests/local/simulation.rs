//! What the node does for workloads that have no `run:` command.

use std::net::Ipv4Addr;

use orphanproof_harness::cluster::Simulated;
use orphanproof_harness::kube::object::Object;
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn pods_become_ready_endpoints_and_go_when_deleted() {
    let lab = Lab::new("ready").await;
    let init = json!({"initContainers": [
        {"name": "setup", "image": "none"},
        {"name": "sidecar", "image": "none", "restartPolicy": "Always"},
    ]});
    let app = lab.create(deployment(init, json!({}))).await;
    let spec = json!({"type": "LoadBalancer", "selector": {"app": "app"}, "ports": [{"port": 80}]});
    let service = lab.create(core("Service", "app", json!({"spec": spec}))).await;
    assert!(service.text("/spec/clusterIP").starts_with("127."));
    lab.until(&app, |app| app["status"]["availableReplicas"] == 1).await;

    let pod = lab.pod_where(is_ready).await;
    let address = pod.text("/status/podIP");
    assert!(address.parse::<Ipv4Addr>().unwrap().is_multicast());
    let endpoints = lab.place(core("Endpoints", "app", json!({})));
    lab.until(&endpoints, |e| e.text("/subsets/0/addresses/0/ip") == address).await;
    lab.until(&service, |s| !s.items("/status/loadBalancer/ingress").is_empty()).await;
    assert_eq!(lab.simulated(Simulated::PodReady), [pod.reference()]);

    lab.scale(&app, 0).await;
    lab.until_gone(&pod).await;
    assert_eq!(lab.simulated(Simulated::LoadBalancer), [service.reference()]);
}

#[tokio::test]
async fn daemon_sets_find_a_node() {
    let lab = Lab::new("daemons").await;
    let mut set = plain_deployment();
    set["kind"] = "DaemonSet".into();
    let set = lab.create(set).await;
    let set = lab.until(&set, |set| set["status"]["numberReady"] == 1).await;
    assert_eq!(set["status"]["desiredNumberScheduled"], 1);
}

#[tokio::test]
async fn jobs_complete() {
    let lab = Lab::new("jobs").await;
    let spec = json!({"restartPolicy": "OnFailure", "containers": [{"name": "c", "image": "none"}]});
    let job = json!({
        "apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "hook"},
        "spec": {"template": {"spec": spec}},
    });
    let job = lab.create(job).await;
    lab.until(&job, |job| job.condition("Complete").is_some()).await;
    let pod = lab.create(core("Pod", "bare", json!({"spec": spec}))).await;
    lab.until(&pod, |pod| pod.text("/status/phase") == "Succeeded").await;
    assert_eq!(lab.simulated(Simulated::JobCompleted), [job.reference(), pod.reference()]);
}

#[tokio::test]
async fn a_finalizer_holds_a_pod_that_the_node_has_finished_with() {
    let lab = Lab::new("held").await;
    let pod = json!({
        "metadata": {"finalizers": ["example.com/hold"]},
        "spec": {"containers": [{"name": "c", "image": "none"}]},
    });
    let pod = lab.create(core("Pod", "held", pod)).await;
    lab.until(&pod, is_ready).await;
    lab.delete(&pod).await;
    let held = lab.until(&pod, |pod| pod["metadata"]["deletionGracePeriodSeconds"] == 0).await;
    assert_eq!(held.finalizers(), ["example.com/hold"]);
    assert!(!is_ready(&held));
    lab.patch(&pod, json!({"metadata": {"finalizers": null}})).await;
    lab.until_gone(&pod).await;
}

#[tokio::test]
async fn claims_get_volumes_that_go_with_them() {
    let lab = Lab::new("claims").await;
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claim = lab.create(core("PersistentVolumeClaim", "data", json!({"spec": spec}))).await;
    let claim = lab.until(&claim, |claim| claim.text("/status/phase") == "Bound").await;
    let volume = core("PersistentVolume", claim.text("/spec/volumeName"), json!({}));
    let volume = lab.until(&volume, |_| true).await;
    lab.delete(&claim).await;
    lab.until_gone(&volume).await;
    assert_eq!(lab.simulated(Simulated::ClaimBound), [claim.reference()]);
}
