//! Whole runs on controllers and Jobs that run from their images.

use std::collections::BTreeSet;

use orphanproof_fixtures::{IMAGE, Project, Switch};
use serde_json::{Value, json};

use crate::{Desk, edit};

const CONTROLLER: &str = "deploy/3-controller.yaml";

fn with_a_cleanup_job(deadline: &str) -> Project {
    let timeouts = Some(format!("{{cleanup: {deadline}, lateWork: 0s}}"));
    Project { switches: vec![Switch::CleanupJob], timeouts, ..Project::default() }
}

fn script(name: &str, script: &str, rest: Value) -> Value {
    let mut container = json!({"name": name, "image": IMAGE, "command": ["bash", "-ec", script]});
    container.as_object_mut().unwrap().extend(rest.as_object().unwrap().clone());
    container
}

/// A Job that may write to the API.
fn job(name: &str, mut pod: Value) -> Value {
    pod["serviceAccountName"] = "widget-controller".into();
    pod["volumes"] = json!([{"name": "shared", "emptyDir": {}}]);
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name, "namespace": "widget-system"},
        "spec": {"backoffLimit": 2, "template": {"spec": pod}}})
}

fn seen(desk: &Desk, log: &str) -> Vec<String> {
    let log = desk.read(&format!("orphanproof-out/logs/widget-system_{log}.log"));
    log.lines().filter_map(|line| line.strip_prefix("saw ")).map(str::to_owned).collect()
}

#[test]
fn pods_and_jobs_run_from_their_images_with_their_init_containers_and_sidecars() {
    let desk = Desk::with_image(with_a_cleanup_job("30s"));
    let mounts = json!({"volumeMounts": [{"name": "shared", "mountPath": "/var/run/shared"}]});
    let first = "echo saw $UID $PWD $FROM; [ ! -e mark ]; : >mark; sleep 0.3; echo KEY=written >/run/shared/env";
    let from_file = json!({"fileKeyRef": {"volumeName": "shared", "path": "env", "key": "KEY"}});
    let sidecar = "[ ! -e mark ]; [ -L /run/secrets/kubernetes.io/serviceaccount/..data ]
        echo saw $KEY $KUBERNETES_PORT_443_TCP_PORT $(</proc/sys/net/ipv4/ip_unprivileged_port_start)
        sleep 1000";
    let pod = format!(
        "      volumes: [{{name: shared, emptyDir: {{}}}}]\n      initContainers: [{}]\n      containers:\n        - {}",
        script("first", first, mounts.clone()),
        script("sidecar", sidecar, json!({"env": [{"name": "KEY", "valueFrom": from_file}]})),
    );
    edit(&desk, CONTROLLER, "      containers:", &pod);
    let second_try = "echo saw $HOSTNAME; [ -e /run/shared/tried ] || { : >/run/shared/tried; exit 3; }";
    let retries = json!({"restartPolicy": "OnFailure", "containers": [script("main", second_try, mounts)],
        "initContainers": [script("sidecar", "sleep 1000", json!({"restartPolicy": "Always"}))]});
    let fails = json!({"restartPolicy": "Never", "containers": [script("main", "echo saw too much", json!({}))],
        "initContainers": [script("first", "echo saw $HOSTNAME; exit 7", json!({}))]});
    desk.write("deploy/4-retries.yaml", job("retries", retries));
    desk.write("deploy/5-fails.yaml", job("fails", fails));

    // The operator's cleanup is a Job, so the run passes only if that runs too.
    desk.run("run --scenario delete --jobs 1").exits(0);
    assert_eq!(seen(&desk, "widget-controller")[..2], ["1234 /srv image", "written 443 0"]);
    let pods = |job| (seen(&desk, job).len(), BTreeSet::from_iter(seen(&desk, job)).len());
    assert_eq!(pods("retries"), (2, 1));
    // The Job controller replaces a Pod only once it has failed.
    assert!(matches!(pods("fails"), (2.., 2..)) && !seen(&desk, "fails").contains(&"too much".to_owned()));
    assert!(desk.read("orphanproof-out/logs/widget-system_retries.log").contains("was stopped, with status 143"));
    let run = &desk.json("orphanproof-out/report.json")["runs"][0];
    assert!(run["images"][IMAGE].as_str().unwrap().starts_with("sha256:"));
    let simulated = run["simulated"].to_string();
    let pretended = ["process-for-image", "job-completed", "replica-not-run", "init-container-skipped"];
    assert!(!pretended.iter().any(|what| simulated.contains(what)), "{simulated}");
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn a_job_whose_image_cannot_be_had_is_inconclusive() {
    let desk = Desk::with(with_a_cleanup_job("4s"));
    desk.run("run --scenario delete").exits(3);
    let run = &desk.json("orphanproof-out/report.json")["runs"][0];
    assert!(run["simulated"].to_string().contains("job-completed"));
    assert!(run["notes"].to_string().contains(&format!("only simulated: cannot get the image {IMAGE}")));
}
