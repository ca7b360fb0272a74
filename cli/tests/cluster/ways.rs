//! Other ways to run than one installed operator on one cluster.

use std::process::Command;

use nix::sys::signal::Signal;
use orphanproof_fixtures::Switch;
use orphanproof_harness::tools::Tool;
use rstest::rstest;

use crate::running::{Running, eventually, program};
use crate::{Ran, edit, of_scenarios, operator};

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn keep_leaves_the_leak_to_be_looked_at() {
    let desk = operator(&[Switch::LeaksClusterRbac]);
    let mut run = Running::start(&desk, "run --keep");
    run.reaches("fail delete/widget");
    let kubeconfig = run.private("kubeconfig");
    eventually("the kubeconfig's path", || desk.read("stdout").contains(kubeconfig.to_str().unwrap()));
    let mut kubectl = Command::new(program(Tool::Kubectl));
    kubectl.env("HOME", desk.path("home")).arg("--kubeconfig").arg(kubeconfig).args(["get", "clusterroles"]);
    let report = desk.json("orphanproof-out/report.json");
    let notes = report["runs"][0]["notes"].to_string();
    let (_, left) = notes.split_once("which left ClusterRole ").expect(&notes);
    Ran::of(&mut kubectl).exits(0).says(left.split(',').next().unwrap());
    run.signal(Signal::SIGINT);
    run.finish().exits(1);
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn a_controller_with_no_workload_is_judged_and_its_rbac_is_not() {
    let desk = operator(&[Switch::LiveEventsOnly]);
    std::fs::remove_file(desk.path("deploy/3-controller.yaml")).unwrap();
    edit(&desk, "orphanproof.yaml", "deployment: widget-system/widget-controller\n      ", "");
    desk.run("run --scenario controller-down").exits(1).says("orphaned").says("RBAC was not tested");
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn a_promise_to_keep_what_never_existed_is_said_to_be_untested() {
    let desk = operator(&[Switch::RetainsClaim]);
    edit(&desk, "orphanproof.yaml", "retain:\n", "retain:\n  - {kind: Secrets, reason: Misspelt.}\n");
    let ran = desk.run("run --scenario delete").exits(0).says("No case made or changed a Secrets *");
    assert_eq!(ran.out.matches("No case made").count(), 1, "{}", ran.out);
}

#[test]
fn jobs_share_the_cases_among_clusters() {
    let desk = operator(&[Switch::LeaksClusterRbac]);
    let ran = desk.run("run --jobs 2 --scenario delete --scenario foreground").exits(1);
    assert!(
        ran.err.find("running delete/widget/second").unwrap() < ran.err.find("fail delete").unwrap(),
        "{}",
        ran.err
    );
    let report = desk.json("orphanproof-out/report.json");
    assert!(of_scenarios(&report, "cases").iter().all(|case| case["verdict"] == "fail"));
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "live run; ci/nightly runs it"]
fn jobs_cope_with_a_controller_that_cannot_run_twice() {
    let desk = operator(&[]);
    // A lock does what a fixed port would, and cannot clash with anything else on the machine.
    edit(&desk, "orphanproof.yaml", "run: [", r#"run: ["flock", "--nonblock", "--no-fork", "port", "#);
    desk.run("run --jobs 2 --scenario delete --scenario controller-down").exits(0).says("1 of 2 clusters");
}

#[test]
#[ignore = "downloads every pinned Kubernetes version; ci/nightly runs it"]
fn one_report_covers_every_pinned_kubernetes_version() {
    let desk = operator(&[]);
    let versions = orphanproof_harness::tools::Tools::pinned_versions();
    desk.run(&format!("run --kubernetes-version {}", versions.join(","))).exits(0);
    let report = desk.json("orphanproof-out/report.json");
    let ran: Vec<_> = report["runs"].as_array().unwrap().iter().map(|run| &run["kubernetesVersion"]).collect();
    assert_eq!(ran, versions);
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn an_owner_that_was_meant_never_to_be_ready_and_is_proves_nothing() {
    let desk = operator(&[Switch::HangsIfNeverReady]);
    edit(&desk, "orphanproof.yaml", "{secretName: missing}", "{zone: west}");
    desk.run("run --case early-delete/widget/never-ready").exits(3).says("in spite of `neverReady`");
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn an_owner_that_cannot_say_whether_it_is_ready_is_not_taken_for_one_that_never_was() {
    let desk = operator(&[]);
    edit(&desk, "orphanproof.yaml", "ready: {condition: Ready}", "ready: quiet");
    desk.run("run --case delete/widget --case early-delete/widget/never-ready")
        .exits(0)
        .says("give the sample a `ready`");
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn a_controller_that_starts_before_its_install_ends_counts_as_started() {
    let desk = operator(&[]);
    let wait = "kubectl rollout status --namespace widget-system deployment/widget-controller && sleep 1";
    let step = format!("- manifests: deploy/\n    - command: {{install: [sh, -c, {wait:?}]}}");
    edit(&desk, "orphanproof.yaml", "- manifests: deploy/", &step);
    desk.run("run --scenario delete").exits(0);
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn a_case_that_the_cap_would_leave_out_runs_when_it_is_named() {
    let desk = operator(&[]);
    desk.write("orphanproof.yaml", desk.read("orphanproof.yaml") + "resilience: {maxPoints: 1}\n");
    let case = "crash/widget/cleanup-delete-clusterrolebinding-widget";
    desk.run(&format!("run --case {case}")).exits(0).says(&format!("pass {case}"));
}

#[rstest]
#[ignore = "live run; ci/nightly runs it"]
fn an_operator_that_tries_again_only_when_it_is_nudged_is_named(#[values(true, false)] backs_off: bool) {
    let desk = operator(if backs_off { &[Switch::BacksOff] } else { &[] });
    // The first write of the cleanup.
    let ran = desk.run("run --case api-errors/widget/cleanup-delete-customresourcedefinition-error").exits(0);
    assert_eq!(ran.out.contains("did not try again"), backs_off, "{}", ran.out);
}
