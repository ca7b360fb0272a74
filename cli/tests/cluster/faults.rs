//! When the machine or the cluster fails, the verdict is true or the exit status is 3.

use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use orphanproof_fixtures::Switch;
use orphanproof_harness::tools::Tool;
use rstest::rstest;

use crate::running::{Running, eventually, wrap};
use crate::{Desk, edit, of_scenarios, operator};

const REPORT: &str = "orphanproof-out/report.json";

fn signal_wrapped(desk: &Desk, tool: Tool, signal: Signal) {
    let pid = desk.read(&format!("bin/{}.pid", tool.program())).trim().parse().unwrap();
    kill(Pid::from_raw(pid), signal).unwrap();
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn an_interrupted_run_reports_what_it_has_judged() {
    let desk = operator(&[]);
    let mut run = Running::start(&desk, "run");
    run.reaches("running foreground");
    run.signal(Signal::SIGINT);
    run.finish().exits(3).says("interrupted");
    let report = desk.json(REPORT);
    let verdicts: Vec<_> = of_scenarios(&report, "cases").iter().map(|case| &case["verdict"]).collect();
    assert_eq!(verdicts, [&["pass"; 3][..], &["inconclusive"; 4]].concat());
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn an_interrupted_run_counts_the_fault_points_that_it_did_not_reach() {
    let desk = operator(&[]);
    let mut run = Running::start(&desk, "run --scenario crash");
    run.reaches("running crash/widget/");
    run.signal(Signal::SIGINT);
    run.finish().exits(3);
    let report = desk.json(REPORT);
    let points = &report["coverage"]["faultPoints"][0];
    assert_eq!(
        points["existing"],
        of_scenarios(&report, "cases").iter().filter(|case| !case["faultFired"].is_null()).count()
    );
    assert!(points["unreached"].as_u64() > Some(10), "{points}");
    desk.run("judge orphanproof-out").exits(3);
    assert_eq!(desk.json(REPORT)["coverage"], report["coverage"]);
}

#[test]
fn a_killed_run_leaves_no_process_and_no_verdict() {
    let desk = operator(&[]);
    let mut run = Running::start(&desk, "run");
    run.reaches("running delete");
    run.signal(Signal::SIGKILL);
    assert_eq!(run.finish().code, None);
    assert!(!desk.path(REPORT).exists());
}

#[rstest]
#[ignore = "live run; ci/nightly runs it"]
fn a_dead_part_of_the_control_plane_is_named(
    #[values(Tool::Etcd, Tool::ApiServer, Tool::ControllerManager)] tool: Tool,
) {
    let desk = operator(&[]);
    wrap(&desk, tool, r#"echo $$ > "$0.pid"; exec "$real" "$@""#);
    let mut run = Running::start(&desk, "run --bin-dir bin");
    run.reaches("running delete");
    signal_wrapped(&desk, tool, Signal::SIGKILL);
    run.finish().exits(3).says(&format!("{} has stopped", tool.program()));
    assert_eq!(of_scenarios(&desk.json(REPORT), "findings").len(), 0);
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn time_in_which_etcd_stands_still_is_not_the_operators() {
    let desk = operator(&[Switch::Slow]);
    edit(&desk, "orphanproof.yaml", "cleanup: 4s", "cleanup: 8s");
    wrap(&desk, Tool::Etcd, r#"echo $$ > "$0.pid"; exec "$real" "$@""#);
    let mut run = Running::start(&desk, "run --bin-dir bin --scenario delete");
    run.reaches("running delete");
    let audit_log = run.private("audit.log");
    let is_deletion = |line: &str| line.contains(r#""verb":"delete""#) && line.contains(r#""resource":"widgets""#);
    eventually("the owner's deletion", || std::fs::read_to_string(&audit_log).unwrap().lines().any(is_deletion));
    signal_wrapped(&desk, Tool::Etcd, Signal::SIGSTOP);
    std::thread::sleep(Duration::from_secs(12));
    signal_wrapped(&desk, Tool::Etcd, Signal::SIGCONT);
    let ran = run.finish();
    assert!(matches!(ran.code, Some(0 | 3)), "{}", ran.out);
    assert!(desk.read("orphanproof-out/journals/delete_widget.jsonl").contains(r#""type":"stalled""#));
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn a_fault_injector_that_is_never_called_is_no_skip() {
    let desk = operator(&[]);
    let flag = "--disable-admission-plugins=MutatingAdmissionWebhook,ValidatingAdmissionWebhook";
    wrap(&desk, Tool::ApiServer, &format!(r#"exec "$real" "$@" {flag}"#));
    desk.run("run --bin-dir bin --scenario delete --scenario crash").exits(3).says("did not call the fault injector");
}

/// A restart also expires every watch, since the new server has no history.
#[rstest]
#[case::correct(&[], "pass")]
#[case::leaky(&[Switch::LeaksClusterRbac], "fail")]
#[ignore = "live run; ci/nightly runs it"]
fn a_restarted_api_server_causes_no_wrong_verdict(#[case] switches: &[Switch], #[case] truth: &str) {
    let desk = operator(switches);
    wrap(&desk, Tool::ApiServer, r#"while :; do "$real" "$@" & echo $! > "$0.pid"; wait; done"#);
    let mut run = Running::start(&desk, "run --bin-dir bin --scenario delete");
    run.reaches("running delete");
    signal_wrapped(&desk, Tool::ApiServer, Signal::SIGKILL);
    let ran = run.finish();
    let verdict = desk.json(REPORT)["verdict"].clone();
    assert!(verdict == truth || (verdict == "inconclusive" && ran.code == Some(3)), "{}", ran.out);
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn a_leak_is_found_across_rotations_of_the_audit_log() {
    let desk = operator(&[Switch::LeaksClusterRbac]);
    wrap(&desk, Tool::ApiServer, r#"exec "$real" "$@" --audit-log-maxsize=1"#);
    let mut run = Running::start(&desk, "run --bin-dir bin");
    run.reaches("running siblings");
    let files = std::fs::read_dir(run.private("audit.log").parent().unwrap()).unwrap();
    assert!(files.flatten().any(|file| file.file_name().to_string_lossy().starts_with("audit-2")), "no rotation");
    run.finish().exits(1);
    for case in of_scenarios(&desk.json(REPORT), "cases") {
        assert!(case["verdict"] == "fail" && case["reason"].is_null(), "{case:#}");
    }
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn a_dead_aggregated_api_may_hide_a_leak() {
    let desk = operator(&[]);
    let service = "{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.dead.example.com},
        spec: {group: dead.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 10,
        insecureSkipTLSVerify: true, service: {namespace: default, name: absent}}}";
    desk.write("deploy/4-dead.yaml", service);
    desk.run("run --scenario delete").exits(3).says("dead.example.com/v1 does not answer");
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "live run; ci/nightly runs it"]
fn a_full_disk_is_no_pass() {
    let desk = operator(&[]);
    let mut run = Running::start(&desk, "run --scenario delete");
    run.reaches("starting the control plane");
    std::os::unix::fs::symlink("/dev/full", desk.path("orphanproof-out/journals/delete_widget.jsonl")).unwrap();
    run.finish().exits(3).says("No space left");
    assert_eq!(desk.json(REPORT)["verdict"], "inconclusive");
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn two_runs_at_once_keep_apart() {
    let (correct, leaky) = (operator(&[]), operator(&[Switch::LeaksClusterRbac]));
    let mut runs = [&correct, &leaky].map(|desk| Running::start(desk, "run --scenario delete"));
    runs[0].reaches("starting the control plane");
    correct.run("run").exits(2).says("another orphanproof");
    let [first, second] = runs;
    first.finish().exits(0);
    second.finish().exits(1);
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn a_flooded_log_is_cut_and_changes_no_verdict() {
    let desk = operator(&[]);
    let flood = r#"run: ["/bin/sh", "-c", "yes flood | head -c 200000000; exec \"$0\" \"$@\"", "#;
    edit(&desk, "orphanproof.yaml", "run: [", flood);
    desk.run("run --scenario delete").exits(0);
    let log = desk.read("orphanproof-out/logs/widget-system_widget-controller.log");
    assert!(log.contains("flood") && log.len() < 5 << 20, "{} bytes", log.len());
}

/// With 16 MB, etcd cannot reserve its log. With 8 kB, not even the credentials fit.
#[rstest]
fn a_full_temporary_folder_is_named(#[values(8 << 10, 16 << 20)] bytes: usize) {
    let desk = operator(&[]);
    std::fs::create_dir(desk.path("small")).unwrap();
    let mut run = std::process::Command::new(crate::running::program(Tool::Bubblewrap));
    run.args(["--dev-bind", "/", "/", "--size", &bytes.to_string(), "--tmpfs"]).arg(desk.path("small"));
    run.args([crate::PROGRAM, "run", "--scenario", "delete"])
        .current_dir(desk.path(""))
        .env("TMPDIR", desk.path("small"));
    let ran = crate::Ran::of(&mut run).exits(3).says("small has no space left").says("set TMPDIR");
    assert!(!format!("{}{}", ran.out, ran.err).contains("go.etcd.io"), "{ran:?}");
}
