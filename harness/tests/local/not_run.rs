//! The node lists the hooks, replicas and containers that a kubelet would have run and it did not.

use orphanproof_harness::cluster::Simulated;
use orphanproof_harness::kube::object::Object;
use serde_json::{Value, json};

use crate::support::*;

fn with_hook(hook: &str) -> Value {
    json!({"name": "manager", "image": "none", "lifecycle": {hook: {"exec": {"command": ["true"]}}}})
}

fn sleeper() -> Vec<String> {
    shell("exec sleep 1000")
}

#[tokio::test]
async fn a_pre_stop_hook_is_listed_once_its_pod_is_deleted() {
    let lab = Lab::new("pre-stop").await;
    let pod = |name, hook| core("Pod", name, json!({"spec": {"containers": [with_hook(hook)]}}));
    let drains = lab.create(pod("drains", "preStop")).await;
    let greets = lab.create(pod("greets", "postStart")).await;
    lab.until(&drains, is_ready).await;
    lab.until(&greets, is_ready).await;

    lab.delete(&greets).await;
    lab.until_gone(&greets).await;
    assert_eq!(lab.simulated(Simulated::PreStopSkipped), []);

    lab.delete(&drains).await;
    lab.until_gone(&drains).await;
    assert_eq!(lab.simulated(Simulated::PreStopSkipped), [drains.reference()]);
}

#[tokio::test]
async fn a_controllers_pre_stop_hook_is_listed_too() {
    let lab = Lab::new("controller-pre-stop").await;
    let app = lab.run(deployment(json!({}), with_hook("preStop")), sleeper()).await;
    let pod = lab.pod_where(is_ready).await;
    assert_eq!(lab.simulated(Simulated::PreStopSkipped), []);

    lab.scale(&app, 0).await;
    lab.until_gone(&pod).await;
    assert_eq!(lab.simulated(Simulated::PreStopSkipped), [pod.reference()]);
}

#[tokio::test]
async fn only_the_replica_without_a_process_is_listed() {
    let lab = Lab::new("standby").await;
    let app = lab.run(plain_deployment(), sleeper()).await;
    let stopped = lab.pod_where(is_ready).await;
    lab.scale(&app, 0).await;
    lab.until_gone(&stopped).await;
    lab.scale(&app, 1).await;
    let first = lab.pod_where(is_ready).await;
    assert_eq!(lab.simulated(Simulated::ReplicaNotRun), []);

    lab.scale(&app, 2).await;
    let second = lab.pod_where(|pod| is_ready(pod) && pod.uid() != first.uid()).await;
    assert_eq!(lab.simulated(Simulated::ReplicaNotRun), [second.reference()]);
    assert_eq!(lab.simulated(Simulated::PreStopSkipped), []);
    lab.scale(&app, 0).await;
}

#[tokio::test]
async fn a_controllers_container_without_a_command_is_listed() {
    let lab = Lab::new("sidecar").await;
    let containers = ["manager", "proxy"].map(|name| json!({"name": name, "image": "none"}));
    let app = deployment(json!({"containers": containers}), json!({}));
    lab.set_commands(&app, [(Some("manager"), sleeper()), (Some("proxy"), sleeper())]);
    let app = lab.create(app).await;
    let complete = lab.pod_where(is_ready).await;
    lab.scale(&app, 0).await;
    lab.until_gone(&complete).await;
    assert_eq!(lab.simulated(Simulated::ReplicaNotRun), []);

    lab.set_command(&app, sleeper());
    lab.scale(&app, 1).await;
    let partial = lab.pod_where(is_ready).await;
    assert_eq!(lab.simulated(Simulated::ReplicaNotRun), [partial.reference()]);
    lab.scale(&app, 0).await;
}
