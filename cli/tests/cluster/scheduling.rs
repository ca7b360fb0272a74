//! How a run uses the machine and its time.

use std::process::Command;

use orphanproof_fixtures::{Project, Switch};
use serde_json::Value;

use crate::{Desk, PROGRAM, Ran, of_scenarios, with_timeouts};

fn starts(progress: &str) -> usize {
    progress.matches("starting the control plane").count()
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "live run; ci/nightly runs it"]
fn only_an_entrypoint_gets_further_clusters_unasked() {
    let project = || Project { timeouts: Some("{lateWork: 0s}".into()), ..Project::default() };
    let line = "run --scenario delete";
    let (isolated, on_the_host) = (Desk::isolated(project()), Desk::with(project()));
    assert_eq!(starts(&isolated.run(line).exits(0).err), 2);
    assert_eq!(starts(&isolated.run(&format!("{line} --jobs 1")).exits(0).err), 1);
    assert_eq!(starts(&on_the_host.run(line).exits(0).err), 1);
    assert_eq!(starts(&on_the_host.run(&format!("{line} --jobs auto")).exits(0).err), 2);
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn what_does_not_fit_the_time_limit_is_reported_as_not_run() {
    let desk = with_timeouts(&[], "{cleanup: 20s, lateWork: 2s}");
    let ran = desk.run("run --scenario delete,crash,api-errors --time-limit 100s").exits(0);
    assert!(ran.err.contains("cases left, about"), "{}", ran.err);
    ran.says("not run within --time-limit");
    let report = desk.json("orphanproof-out/report.json");
    for scenario in &report["scenarios"].as_array().unwrap()[1..] {
        let has = |verdict| scenario["cases"].as_array().unwrap().iter().any(|case| case["verdict"] == verdict);
        assert!(has("pass") && has("skipped"), "{scenario}");
    }
    assert!(desk.read("orphanproof-out/report.json").contains("cut short by --time-limit: crash, api-errors"));
    desk.run("judge orphanproof-out").exits(0).says("not run within --time-limit");
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn a_cleanup_that_the_time_limit_cuts_off_does_not_pass() {
    let desk = with_timeouts(&[Switch::LeaksClusterRbac], "{cleanup: 10m, lateWork: 1s}");
    desk.run("run --scenario delete --time-limit 60s").exits(3).says("--time-limit was reached");
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn a_hang_is_waited_for_once_and_the_later_case_says_so() {
    let desk = with_timeouts(&[Switch::CleanupNeedsSecret], "{cleanup: 15s, lateWork: 1s}");
    desk.run("run --scenario delete,dependency-first").exits(1).says("after 15 s");
    let report = desk.json("orphanproof-out/report.json");
    let is_steady = |finding: &&Value| finding["attempts"]["failed"] == 2 && finding["attempts"]["of"] == 2;
    assert!(of_scenarios(&report, "findings").iter().any(is_steady), "{report}");
    let again = desk.read("orphanproof-out/journals/dependency-first_widget_secret-credentials_again-2.jsonl");
    assert!(again.contains("A wait ended early"));
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn a_low_limit_on_open_files_is_raised() {
    let desk = with_timeouts(&[], "{cleanup: 20s, lateWork: 1s}");
    let mut command = Command::new("sh");
    command.args(["-c", r#"ulimit -Sn 48 && exec "$0" run --scenario delete"#, PROGRAM]);
    Ran::of(command.current_dir(desk.0.path())).exits(0);
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn a_slow_sibling_is_waited_for() {
    let desk =
        with_timeouts(&[Switch::ProgressPercentage, Switch::DeletesSharedAccount], "{cleanup: 20s, lateWork: 5s}");
    desk.run("run --scenario delete,siblings --jobs 2").exits(1).says("widget-runner");
    assert!(!desk.read("orphanproof-out/journals/siblings_widget.jsonl").contains(r#""type":"ignored""#));
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn a_status_write_that_waits_behind_a_long_reconcile_gets_its_fault() {
    let desk = with_timeouts(&[Switch::LongReconcile], "{cleanup: 20s, lateWork: 2s}");
    desk.run("run --case crash/widget/cleanup-status-owner-deleting").exits(0);
    assert_eq!(of_scenarios(&desk.json("orphanproof-out/report.json"), "cases")[0]["faultFired"], true);
}
