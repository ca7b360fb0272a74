//! Whole runs in which the sample does not work, or something simulated could have changed the outcome.

use rstest::rstest;
use serde_json::json;

use crate::small::{causes, project};
use crate::{Ran, edit};

const DELETE: &str = "run --jobs 1 --case delete/shop";

#[rstest]
#[case::nothing_declared(json!([]), 3, "got a finalizer from the operator, and nothing to clean up")]
#[case::a_finalizer_is_all(json!(["example.com/cleanup"]), 0, "`shop` made no object")]
#[ignore = "live run; ci/nightly runs it"]
fn a_pass_needs_something_to_clean_up(#[case] finalizers: serde_json::Value, #[case] code: i32, #[case] said: &str) {
    project("Empty", json!({"samples": [{"owner": "shop.yaml", "finalizers": finalizers}]}))
        .run(DELETE)
        .exits(code)
        .says(said);
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn an_error_state_is_inconclusive_and_the_complaint_is_quoted_once() {
    let ran = project("Complains", json!({})).run("run --scenario delete --scenario foreground").exits(3);
    for said in
        ["shows status.step: error", "): error: the size 3x is no number", "Mend what the operator complains of"]
    {
        assert_eq!(ran.out.matches(said).count(), 1, "{said}: {}", ran.out);
    }
    assert!(!ran.out.contains("ready:"), "{}", ran.out);
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn a_controller_that_dies_halfway_does_not_pass() {
    let ran = project("Dies", json!({})).run(DELETE).exits(3);
    ran.says("has got nothing new since its controller exited").says("panic: the size is nil");
}

#[test]
fn a_hang_on_a_dial_to_a_simulated_pod_is_no_error() {
    project("Dials name", json!({})).run(DELETE).exits(3).says("the operator dialled Service op-");
}

#[rstest]
#[case("service", 3, "the operator dialled Service op-")]
#[case("pod", 3, "dialled an address that may be that of Pod op-")]
#[case("db.invalid", 3, "dialled db.invalid, and it reaches only the cluster")]
#[case("absent.small.svc", 1, "The operator's log says")]
#[case("127.0.0.1", 1, "Connection refused")]
#[ignore = "live run; ci/nightly runs it"]
fn what_was_dialled_decides_about_a_hang_and_the_log_does_not(
    #[case] target: &str,
    #[case] code: i32,
    #[case] said: &str,
) {
    project(&format!("Dials {target}"), json!({})).run(DELETE).exits(code).says(said);
}

#[rstest]
#[case("manager", 3, "-shop-setup may write to the API")]
#[case("default", 0, "completed without running")]
#[ignore = "live run; ci/nightly runs it"]
fn a_job_that_did_not_run_counts_only_if_it_may_write(#[case] account: &str, #[case] code: i32, #[case] said: &str) {
    project(&format!("RunsJob {account}"), json!({})).run(DELETE).exits(code).says(said);
}

#[rstest]
#[case("careless", 1, &["error orphaned/shop/certificate"])]
#[case("careful", 0, &[])]
#[ignore = "live run; ci/nightly runs it"]
fn the_secret_of_a_certificate_stays_unless_it_is_deleted(
    #[case] option: &str,
    #[case] code: i32,
    #[case] found: &[&str],
) {
    let desk = project(&format!("Certifies {option}"), json!({"prerequisites": [{"manifests": "issuer.yaml"}]}));
    desk.write(
        "issuer.yaml",
        "{apiVersion: cert-manager.io/v1, kind: ClusterIssuer, metadata: {name: own}, spec: {selfSigned: {}}}",
    );
    desk.run(DELETE).exits(code).says("certificate issued by the harness");
    assert_eq!(causes(&desk), found);
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn a_secret_that_nothing_explains_keeps_its_pod_waiting() {
    let desk = project("Operator", json!({"timeouts": {"startup": "10s"}}));
    let mount = r#"manager", volumeMounts: [{name: tls, mountPath: /tls}]}]
      volumes: [{name: tls, secret: {secretName: cloud-tls}}]"#;
    edit(&desk, "install.yaml", "manager\"}]", mount);
    desk.run(DELETE).exits(3).says("Secret \"cloud-tls\" does not exist");
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn a_run_says_what_it_has_tested_and_what_not() {
    let desk = project("Operator", json!({}));
    let ran = desk.run(DELETE).exits(0);
    for text in [ran.out, desk.read("orphanproof-out/report.md")] {
        for said in
            ["made 1 ConfigMap.", "may create ClusterRole, Namespace,", "Nothing outside the cluster was checked"]
        {
            assert!(text.contains(said), "{said}: {text}");
        }
    }
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn streaming_lists_ask_for_a_newer_etcd_and_the_run_says_why_it_has_none() {
    let (desk, old) = (project("Streams", json!({})), tempfile::tempdir().unwrap());
    // A newer etcd may be cached, so `--bin-dir` has one that says that it is old.
    let listed = desk.run("doctor --download").exits(0).out;
    let etcd = listed.split_whitespace().find(|word| word.ends_with("/etcd")).unwrap();
    let wrapper = old.path().join("etcd");
    std::fs::write(&wrapper, format!("#!/bin/sh\n[ \"$1\" = --version ] && exec echo 3.4.16\nexec {etcd} \"$@\"\n"))
        .unwrap();
    std::fs::set_permissions(&wrapper, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let mut command = desk.command("run --case stale-cache/shop/back-in-time --bin-dir");
    Ran::of(command.arg(old.path())).exits(3).says("is older than 3.5.13").says("asks for streaming lists");
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn an_owners_namespace_has_the_labels_that_its_need_gives_it() {
    let sample = json!({"owner": "shop.yaml", "namespace": "tenant", "needs": ["tenant.yaml"]});
    let desk = project("FixedName", json!({"samples": [sample]}));
    let metadata = json!({"name": "tenant", "labels": {"example.com/type": "root"}});
    desk.write("tenant.yaml", json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
    desk.run(DELETE).exits(0);
    assert!(desk.read("orphanproof-out/journals/delete_shop.jsonl").contains(r#""example.com/type":"root""#));
}
