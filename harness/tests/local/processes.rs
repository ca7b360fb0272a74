//! Starting, restarting and stopping `run:` processes. In a command, `$$$$` is the shell's `$$`.

use std::os::unix::fs::symlink;
use std::path::Path;

use orphanproof_harness::cluster::Simulated;
use orphanproof_harness::kube::api::{Api, HARNESS_AGENT};
use orphanproof_harness::kube::object::Object;
use serde_json::{Value, json};

use crate::support::*;

const IDLE: &str = "echo pid $$$$; exec sleep 1000";

/// Reports its start and its end. After SIGTERM it stays until the file `release` exists.
fn lingering(name: &str) -> Vec<String> {
    shell(&format!(
        "trap 'echo term; until [ -e release ]; do sleep 0.05; done; echo event end {name}; exit' TERM
         echo event start {name}; echo host $HOSTNAME; while :; do sleep 0.05; done"
    ))
}

fn release(lab: &Lab) {
    std::fs::write(lab.dir.path().join("release"), "").unwrap();
}

#[tokio::test]
async fn a_process_has_its_pods_identity_and_environment() {
    let lab = Lab::new("identity").await;
    lab.create(core("ServiceAccount", "operator", json!({}))).await;
    lab.create(core("ConfigMap", "settings", json!({"data": {"LEVEL": "debug"}}))).await;
    lab.create(core("Secret", "keys", json!({"stringData": {"key": "hush"}}))).await;
    let container = json!({
        "resources": {"limits": {"memory": "64Mi"}},
        "envFrom": [{"prefix": "LOG_", "configMapRef": {"name": "settings"}}],
        "env": [
            {"name": "NS", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}},
            {"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
            {"name": "MEM", "valueFrom": {"resourceFieldRef": {"resource": "limits.memory"}}},
            {"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "key"}}},
            {"name": "NONE", "valueFrom": {"secretKeyRef": {"name": "no", "key": "k", "optional": true}}},
            {"name": "BOTH", "value": "$(NS)/$(LOG_LEVEL)"},
        ],
    });
    symlink("/bin/sh", lab.dir.path().join("sh")).unwrap();
    let script = "echo env $(BOTH) $IP $MEM $KEY ${NONE-unset} $CONFIGURED; echo config $KUBECONFIG
                  echo ports $ORPHANPROOF_WEBHOOK_PORT $ORPHANPROOF_PORT_1 $ORPHANPROOF_PORT_4; sleep 1000";
    let command = ["./sh", "-c", script].map(str::to_owned).into();
    let app = lab.run(deployment(json!({"serviceAccountName": "operator"}), container), command).await;

    let pod = lab.pod_where(is_ready).await;
    let expected = format!("identity/debug 127.0.0.1 67108864 hush unset for {}", pod.name());
    assert_eq!(lab.line(&app, "env ").await, expected);
    let ports = lab.line(&app, "ports ").await;
    let ports: std::collections::BTreeSet<u16> = ports.split(' ').map(|p| p.parse().unwrap()).collect();
    assert_eq!(ports.len(), 3);

    let kubeconfig = lab.line(&app, "config ").await;
    let api = Api::connect(Path::new(&kubeconfig), HARNESS_AGENT).await.unwrap();
    assert_eq!(api.client().default_namespace(), "identity");
    let refusal = api.list("v1", "Secret", None).await.unwrap_err();
    assert_eq!(refusal.code, Some(403));
    assert!(refusal.message.contains("system:serviceaccount:identity:operator"));
    assert_eq!(lab.simulated(Simulated::ProcessForImage), [app.reference()]);
    assert_eq!(lab.simulated(Simulated::PodReady), []);
}

#[tokio::test]
async fn a_pod_stays_until_its_process_has_ended() {
    let lab = Lab::new("graceful").await;
    let mut set = deployment(json!({"terminationGracePeriodSeconds": 1000}), json!({}));
    set["kind"] = "StatefulSet".into();
    let set = lab.run(set, lingering("a")).await;
    lab.line(&set, "event start").await;
    let pod = lab.pod_where(is_ready).await;
    lab.scale(&set, 0).await;
    lab.line(&set, "term").await;
    assert_eq!(lab.pods().await[0]["metadata"]["deletionGracePeriodSeconds"], 1000);
    release(&lab);
    lab.until_gone(&pod).await;
    assert!(lab.node.log(&set.reference()).contains("event end a"));
}

#[rstest::rstest]
#[case::after_the_grace_period("stubborn", 1)]
#[case::when_the_pod_is_deleted_by_force("forced", 0)]
#[tokio::test]
async fn a_process_that_ignores_sigterm_is_killed(#[case] namespace: &'static str, #[case] grace: u32) {
    let lab = Lab::new(namespace).await;
    let patient = deployment(json!({"terminationGracePeriodSeconds": 1000}), json!({}));
    let app = lab.run(patient, shell("trap '' TERM; sleep 1000 & echo pid $!; wait")).await;
    let grandchild = lab.line(&app, "pid ").await;
    let pod = lab.pod_where(is_ready).await;
    lab.api.delete_with(&pod.reference(), json!({"gracePeriodSeconds": grace})).await.unwrap();
    lab.lines(&app, "pid ", 2).await;
    eventually("its end", async || (!is_alive(&grandchild)).then_some(())).await;
    assert!(lab.node.log(&app.reference()).contains("stopped, with status 137"));
    lab.until_gone(&pod).await;
}

#[tokio::test]
async fn a_rollout_ends_the_old_process_before_the_new_one_starts() {
    let lab = Lab::new("rollout").await;
    let patient = deployment(json!({"terminationGracePeriodSeconds": 1000}), json!({}));
    let app = lab.run(patient, lingering("old")).await;
    lab.line(&app, "event start").await;
    let old = lab.pod_where(is_ready).await;
    lab.set_command(&app, lingering("new"));
    lab.patch(&app, json!({"spec": {"template": {"metadata": {"labels": {"v": "2"}}}}})).await;
    lab.line(&app, "term").await;
    assert!(!is_ready(&lab.pod_where(|pod| pod.uid() != old.uid()).await));
    release(&lab);
    assert_eq!(lab.lines(&app, "event ", 3).await, ["start old", "end old", "start new"]);
    lab.until_gone(&old).await;
}

#[tokio::test]
async fn another_replica_takes_over() {
    let lab = Lab::new("replicas").await;
    release(&lab);
    let app = lab.run(plain_deployment(), lingering("a")).await;
    let leader = lab.line(&app, "host ").await;
    lab.scale(&app, 2).await;
    let standby = lab.pod_where(|pod| is_ready(pod) && pod.name() != leader).await;
    lab.delete(&lab.pod_where(|pod| pod.name() == leader).await).await;
    assert_eq!(lab.lines(&app, "host ", 2).await, [&leader, standby.name()]);
    assert_eq!(lab.lines(&app, "event ", 3).await, ["start a", "end a", "start a"]);
}

#[tokio::test]
async fn an_exit_is_counted_and_the_process_restarted() {
    let lab = Lab::new("restart").await;
    let script = format!("[ -e ran ] || {{ touch ran; echo first run >&2; exit 7; }}; {IDLE}");
    let app = lab.run(plain_deployment(), shell(&script)).await;
    let pod = lab.pod_where(|pod| is_ready(pod) && main_status(pod)["restartCount"] == 1).await;
    assert_eq!(main_status(&pod)["lastState"]["terminated"]["exitCode"], 7);
    lab.line(&app, "pid ").await;
    assert!(lab.node.log(&app.reference()).starts_with("first run\n"));
}

#[tokio::test]
async fn a_kill_lasts_until_a_new_pod_and_is_no_crash() {
    let lab = Lab::new("kill").await;
    assert!(lab.node.kill(&lab.place(plain_deployment()).reference()).await.is_err());
    let app = lab.run(plain_deployment(), shell(IDLE)).await;
    let pid = lab.line(&app, "pid ").await;
    lab.pod_where(is_ready).await;
    lab.node.kill(&app.reference()).await.unwrap();
    assert!(!is_alive(&pid));
    let pod = lab.pod_where(|pod| !is_ready(pod)).await;
    assert_eq!(main_status(&pod)["restartCount"], 0);
    lab.scale(&app, 0).await;
    lab.until_gone(&pod).await;
    assert_eq!(lab.lines(&app, "pid ", 1).await.len(), 1);
    lab.scale(&app, 1).await;
    assert!(is_alive(&lab.lines(&app, "pid ", 2).await[1]));
}

#[tokio::test]
async fn each_container_of_a_pod_has_a_process_of_its_own() {
    let lab = Lab::new("containers").await;
    let names = ["first", "second"];
    let containers = names.map(|name| json!({"name": name, "image": "none", "env": [{"name": "WHO", "value": name}]}));
    let app = deployment(json!({"containers": containers}), json!({}));
    lab.set_commands(&app, names.map(|name| (Some(name), shell("echo $WHO $$$$; exec sleep 1000"))));
    let app = lab.create(app).await;
    let (first, second) = (lab.line(&app, "first ").await, lab.line(&app, "second ").await);
    lab.pod_where(is_ready).await;

    nix::sys::signal::kill(nix::unistd::Pid::from_raw(second.parse().unwrap()), nix::sys::signal::SIGKILL).unwrap();
    let second = lab.lines(&app, "second ", 2).await.remove(1);
    let pod = lab.pod_where(|pod| is_ready(pod) && pod["status"]["containerStatuses"][1]["restartCount"] == 1).await;
    assert_eq!(main_status(&pod)["restartCount"], 0);
    assert!(is_alive(&first) && is_alive(&second));

    lab.node.kill(&app.reference()).await.unwrap();
    assert!(!is_alive(&first) && !is_alive(&second));
    lab.scale(&app, 0).await;
    lab.until_gone(&pod).await;
}

async fn waiting_message(lab: &Lab<'_>, app: &Value, reason: &str) -> String {
    let pod = lab.pod_where(|pod| main_status(pod).text("/state/waiting/reason") == reason).await;
    assert!(!is_ready(&pod));
    let message = main_status(&pod).text("/state/waiting/message");
    assert!(lab.node.log(&app.reference()).contains(message));
    message.to_owned()
}

#[tokio::test]
async fn a_command_that_cannot_start_is_reported() {
    let lab = Lab::new("unstartable").await;
    let app = lab.run(plain_deployment(), vec!["./bin/manager".to_owned()]).await;
    let message = waiting_message(&lab, &app, "RunContainerError").await;
    assert!(message.contains("/bin/manager: No such file"), "{message}");
}

#[tokio::test]
async fn a_missing_key_is_reported_until_it_comes() {
    let lab = Lab::new("keyless").await;
    let secret = lab.create(core("Secret", "keys", json!({}))).await;
    let env = json!([{"name": "K", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "k"}}}]);
    let app = lab.run(deployment(json!({}), json!({"env": env})), shell(IDLE)).await;
    let message = waiting_message(&lab, &app, "CreateContainerConfigError").await;
    assert_eq!(message, r#"Secret "keys" has no key "k""#);
    lab.patch(&secret, json!({"stringData": {"k": "v"}})).await;
    assert_eq!(main_status(&lab.pod_where(is_ready).await)["restartCount"], 0);
}
