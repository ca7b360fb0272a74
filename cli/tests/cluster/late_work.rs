//! Whole runs on operators that work late, never finish, or leak already.

use std::collections::BTreeSet;

use orphanproof_fixtures::{Project, Switch};
use rstest::rstest;
use serde_json::{Value, json};

use crate::small::{causes, project};
use crate::{Desk, of_scenarios, operator};

const REPORT: &str = "orphanproof-out/report.json";

fn append(desk: &Desk, lines: &str) {
    desk.write("orphanproof.yaml", desk.read("orphanproof.yaml") + lines);
}

/// Of the cases other than those of the reference.
fn verdicts(report: &Value) -> Vec<(&str, &str)> {
    let is_reference = |case: &Value| case["id"] == "delete/widget" || case["id"] == "delete/widget/second";
    let cases = of_scenarios(report, "cases").into_iter().filter(|case| !is_reference(case));
    cases.map(|case| (case["id"].as_str().unwrap(), case["verdict"].as_str().unwrap())).collect()
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn what_comes_back_fails_the_deletion_that_is_watched_and_no_later_case() {
    let desk = operator(&[Switch::TimerOutlives]);
    desk.run("run --scenario delete --scenario controller-down").exits(1);
    let report = desk.json(REPORT);
    let failed = verdicts(&report).into_iter().filter(|(_, verdict)| *verdict != "pass");
    assert_eq!(Vec::from_iter(failed), [("delete/widget/stays-gone", "fail")]);
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn a_case_on_another_cluster_waits_for_the_late_work_of_the_reference() {
    let desk = operator(&[Switch::LateRole, Switch::LeaksLateRole]);
    desk.run("run --jobs 2 --scenario foreground").exits(1);
    assert_eq!(verdicts(&desk.json(REPORT)), [("foreground/widget", "fail")]);
}

#[rstest]
#[case::careless("careless", &["warning recreated/shop"])]
#[case::careful("careful", &[])]
#[ignore = "live run; ci/nightly runs it"]
fn a_foreground_deletion_lasts_until_a_busy_operator_has_had_its_turn(#[case] option: &str, #[case] found: &[&str]) {
    let desk = project(&format!("Busy {option}"), json!({"timeouts": {"lateWork": "10s", "ready": "30s"}}));
    desk.run("run --scenario foreground").exits(0);
    assert_eq!(causes(&desk), found);
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn a_waived_leak_hides_nothing_that_comes_after_it() {
    let desk = operator(&[Switch::LeaksNamedRoles, Switch::LeavesStartupObject]);
    append(
        &desk,
        "waivers: [{rule: orphaned, kind: ClusterRole, name: '*-sample-*', reason: Known., expires: '2999-01-01'}]\n",
    );
    desk.run("run --case uninstall/widget/clean").exits(1).says("widget-bootstrap");
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn a_known_leak_does_not_block_the_fault_points() {
    let desk = operator(&[Switch::LeaksNamedRoles]);
    append(&desk, "resilience: {maxPoints: 2}\n");
    desk.run("run --scenario crash").exits(1);
    let report = desk.json(REPORT);
    assert_eq!(verdicts(&report).len(), 2);
    assert_eq!(report["coverage"]["faultPoints"][0]["run"], 2, "{:#}", report["coverage"]);
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn leaks_whose_names_only_look_random_have_fingerprints_of_their_own() {
    let desk = operator(&[Switch::LeaksNamedRoles]);
    desk.run("run --scenario delete").exits(1);
    let report = desk.json(REPORT);
    let endings =
        of_scenarios(&report, "findings").into_iter().map(|it| it["fingerprint"].as_str().unwrap().rsplit('-').next());
    assert_eq!(endings.flatten().collect::<BTreeSet<_>>(), ["*", "https", "oauth2", "route53"].into());
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn an_operator_that_writes_to_every_namespace_has_the_same_footprint_in_every_case() {
    let desk = operator(&[Switch::ClusterOwner, Switch::EveryNamespace]);
    desk.run("run --scenario delete --scenario foreground --scenario controller-down").exits(0);
    let report = desk.json(REPORT);
    let is_copy = |item: &&Value| {
        item["object"]["kind"] == "ConfigMap"
            && item["entries"].is_null()
            && item["object"]["name"] != "orphanproof-blocker"
    };
    let copies = |case: &&Value| case["footprint"].as_array().unwrap().iter().filter(is_copy).count();
    let cases = of_scenarios(&report, "cases");
    let of_cluster_widget = cases.iter().filter(|case| case["id"].as_str().unwrap().ends_with("/cluster-widget"));
    let counts: Vec<_> = of_cluster_widget.map(copies).collect();
    assert!(counts[0] > 4 && counts == [counts[0]; 3], "{counts:?}");
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn an_owner_that_never_finishes_is_named_with_its_condition_and_its_request() {
    let desk = operator(&[Switch::NeedsExec]);
    crate::edit(&desk, "orphanproof.yaml", "cleanup: 4s", "cleanup: 4s, ready: 20s");
    let ran = desk.run("run --scenario delete --scenario foreground").exits(3);
    ran.says("ReconcileSuccess=False").says("pods/exec").says("use --cluster kind");
    let report = desk.json(REPORT);
    assert!(report["runs"][0]["simulated"].as_array().unwrap().iter().any(|it| it["what"] == "exec-failed"));
    let later = of_scenarios(&report, "cases").pop().unwrap();
    assert!(later["durationMs"].as_u64().unwrap() < 20_000, "a later case waited out the timeout: {later}");
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn a_release_that_never_finishes_its_takeover_cannot_pass() {
    let timeouts = Some("{cleanup: 4s, ready: 15s, lateWork: 2s}".into());
    let desk = Desk::with(Project { previous: vec![Vec::new()], timeouts, ..Project::default() });
    let config = desk.read("orphanproof.yaml");
    let (releases, rest) = config.split_once("\nsamples:\n").unwrap();
    let sample: String =
        rest.lines().take_while(|line| line.starts_with(' ')).map(|line| format!("{line}\n")).collect();
    let (own, timeouts) = (sample.replace("  - ", "      - ").replace("\n    ", "\n        "), &rest[sample.len()..]);
    let never = sample.replace("ready: {condition: Ready}", "ready: {condition: Migrated}");
    desk.write("orphanproof.yaml", format!("{releases}\n    samples:\n{own}samples:\n{never}{timeouts}"));
    desk.run("run --case upgrade/widget/0-1-0-live").exits(3).says("after the change of version");
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn a_read_that_follows_a_pause_in_cleanup_gets_its_fault() {
    let desk = Desk::with(Project { switches: vec![Switch::SlowCleanup], ..Project::default() });
    let case = "api-errors/widget/cleanup-get-clusterroles-error";
    desk.run(&format!("run --case {case}")).exits(0);
    assert_eq!(verdicts(&desk.json(REPORT)), [(case, "pass")]);
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn what_the_operator_keeps_for_a_users_object_may_go_with_that_before_the_uninstall() {
    let desk = Desk::with(Project { switches: vec![Switch::IndexesSecrets], ..Project::default() });
    desk.run("run --case uninstall/widget/clean").exits(0);
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn an_uninstall_waits_for_the_work_of_its_own_needs_and_gets_none_for_an_earlier_cases() {
    let desk = Desk::with(Project { switches: vec![Switch::IndexesSecrets], ..Project::default() });
    desk.run("run --jobs 1 --case delete/widget --case controller-down/widget --case uninstall/widget/clean").exits(0);
    let journal = desk.read("orphanproof-out/journals/uninstall_widget_clean.jsonl");
    let entries = journal.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let installed = entries.take_while(|entry| entry["step"]["type"] != "uninstalling");
    let of_index = installed.filter(|entry| entry["change"]["object"]["metadata"]["name"] == "login-methods");
    assert_eq!(Vec::from_iter(of_index.map(|entry| entry["change"]["op"].clone())), ["added", "deleted"]);
}
