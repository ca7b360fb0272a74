//! The gate on findings with causes, and the checks of a stored report.

use orphanproof_harness::config::Waiver;
use orphanproof_suites::outcome::Severity::{Error, Warning};
use orphanproof_suites::outcome::Verdict::{Fail, Pass, Skipped, Waived};
use orphanproof_suites::outcome::{Attempts, CaseResult, Diagnosis, Fate, Finding, FootprintItem, Verdict};
use rstest::rstest;

use super::consistency::contradiction;
use super::testing::*;
use super::*;

/// A finding with the cause `id`, which may end in `:` and its circumstances.
fn found(rule: &str, name: &str, id: &str) -> Finding {
    let mut diagnosis = Diagnosis::default();
    diagnosis.id = id.to_owned();
    diagnosis.circumstances = id.split([':', '+']).skip(1).map(str::to_owned).collect();
    diagnosis.racy = id.starts_with("recreated/") || id.starts_with("resurrected/");
    let mut finding = leak(name);
    finding.fingerprint = format!("{rule}:ClusterRole:{name}");
    (finding.rule, finding.diagnosis) = (rule.to_owned(), Some(diagnosis));
    finding
}

fn recreated(name: &str) -> Finding {
    found("recreated", name, "recreated/widget")
}

fn hang(without: &str) -> Finding {
    found("stuck", "owner", &format!("stuck/cleanup:without-{without}"))
}

/// One case, whose footprint has the ClusterRoles `a` and `b`.
fn failing(findings: impl IntoIterator<Item = Finding>) -> Run {
    let mut case = case("crash/w", Fail, findings);
    let item = |name| FootprintItem {
        object: object("ClusterRole", name),
        parent: None,
        entries: vec![],
        fate: Fate::Removed,
    };
    case.footprint = vec![item("a"), item("b")];
    run([case])
}

fn as_released(mut finding: Finding) -> Finding {
    finding.diagnosis = None;
    finding
}

fn following(mut finding: Finding, id: &str) -> Finding {
    let diagnosis = finding.diagnosis.as_mut().unwrap();
    (diagnosis.id, diagnosis.consequence) = (id.to_owned(), true);
    finding
}

fn outside(items: &[&str]) -> Finding {
    let mut finding = found("external-leak", "owner", "external-leak/w");
    finding.diagnosis.as_mut().unwrap().mechanism = items.iter().map(|item| (*item).to_owned()).collect();
    finding
}

fn warning(mut finding: Finding) -> Finding {
    finding.severity = Warning;
    finding
}

#[rstest]
#[case::the_race_picks_another_object(recreated("a"), recreated("b"), Waived)]
#[case::the_race_shows_by_another_rule(recreated("a"), found("collateral", "b", "recreated/widget"), Waived)]
#[case::another_controller_has_it(recreated("a"), found("recreated", "b", "recreated/gadget"), Fail)]
#[case::it_was_only_a_warning(warning(recreated("a")), recreated("a"), Fail)]
#[case::a_released_report(as_released(recreated("a")), recreated("b"), Waived)]
#[case::a_released_report_with_no_race(as_released(hang("x")), recreated("b"), Fail)]
#[case::a_further_leak(found("orphaned", "a", "orphaned/w/role"), found("orphaned", "b", "orphaned/w/role"), Fail)]
#[case::the_same_hang(hang("secret"), hang("secret"), Waived)]
#[case::another_hang_of_the_same_object(hang("secret"), hang("binding"), Fail)]
#[case::a_hang_that_only_followed(following(hang("secret"), "denied/delete"), hang("secret"), Fail)]
#[case::a_further_leak_outside(outside(&["bucket"]), outside(&["bucket", "volume"]), Fail)]
#[case::fewer_leaks_outside(outside(&["bucket", "volume"]), outside(&["bucket"]), Waived)]
#[case::it_takes_more(hang("secret"), hang("secret+controller-down"), Waived)]
#[case::it_takes_less(hang("secret+controller-down"), hang("secret"), Fail)]
fn a_baseline_excuses_the_same_bug_and_no_other(#[case] old: Finding, #[case] new: Finding, #[case] verdict: Verdict) {
    assert_eq!(against(&failing([old]), &failing([new])).verdict, verdict);
}

#[rstest]
#[case::the_race_picks_another_object("recreated", Some("a"), vec![recreated("b")], Waived)]
#[case::an_object_that_it_cannot_pick("recreated", Some("z"), vec![recreated("b")], Fail)]
#[case::what_the_same_race_also_does("collateral", Some("a"), vec![found("collateral", "a", "recreated/w"), found("recreated", "b", "recreated/w")], Waived)]
#[case::a_waiver_for_another_bug("collateral", Some("a"), vec![found("collateral", "b", "recreated/w")], Fail)]
#[case::a_further_leak("orphaned", Some("a"), vec![found("orphaned", "b", "orphaned/w/role")], Fail)]
#[case::a_released_waiver("orphaned", Some("z"), vec![found("resurrected", "z", "resurrected/w")], Waived)]
#[case::its_cause("stuck/cleanup:without-secret", None, vec![hang("secret"), hang("secret+controller-down")], Waived)]
#[case::what_follows("denied", Some("a"), vec![found("denied", "a", "denied/delete"), following(hang("x"), "denied/delete")], Waived)]
#[case::what_does_not_follow("denied", Some("a"), vec![found("denied", "a", "denied/delete"), hang("x")], Fail)]
#[case::another_cause("stuck/cleanup:without-secret", None, vec![hang("binding")], Fail)]
fn a_waiver_excuses_the_same_bug_and_no_other(
    #[case] rule: &str,
    #[case] name: Option<&str>,
    #[case] findings: Vec<Finding>,
    #[case] verdict: Verdict,
) {
    let mut run = failing(findings);
    let waiver = Waiver { rule: rule.into(), name: name.map(str::to_owned), ..waiver("", "2031-01-31") };
    run.outcome.info.waivers = vec![waiver];
    assert_eq!(report(&[run]).verdict, verdict);
}

#[test]
fn a_hang_for_want_of_another_object_is_new_in_a_scenario_that_the_baseline_did_not_judge() {
    let old = run([case("delete/w", Fail, [hang("secret")])]);
    assert_eq!(against(&old, &failing([hang("binding")])).verdict, Fail);
}

#[test]
fn a_cause_that_is_partly_in_the_baseline_shows_what_is_new() {
    let leaks = |names: &[&str]| failing(names.iter().map(|name| found("orphaned", name, "orphaned/w/role")));
    let report = against(&leaks(&["a"]), &leaks(&["a", "b"]));
    let [cause] = &report.causes[..] else { panic!("{:?}", report.causes) };
    assert_eq!((&cause.objects[..], cause.excused_objects), (&[object("ClusterRole", "b")][..], 1));
    assert!(report.fails(&cause.simplest));
}

#[rstest]
#[case(2, 2, "crash/w, failed 2 of 2", "--case crash/w")]
#[case(1, 4, "crash/w, a race: failed 1 of 4", "--case crash/w --repeat 8")]
fn a_race_is_named_and_stays_an_error(#[case] failed: usize, #[case] of: usize, #[case] said: &str, #[case] end: &str) {
    let mut finding = recreated("a");
    finding.attempts = Some(Attempts { failed, of });
    let report = report(&[failing([finding])]);
    assert!(report.causes[0].facts(&report, 3).contains(&("case", said.to_owned())));
    assert!(report.causes[0].simplest.reproduce.ends_with(end) && report.verdict == Fail);
}

#[rstest]
#[case(Error, false, Pass)]
#[case(Warning, false, Fail)]
#[case(Warning, true, Waived)]
fn warnings_fail_on_request(
    #[case] fail_on: orphanproof_suites::outcome::Severity,
    #[case] known: bool,
    #[case] verdict: Verdict,
) {
    let runs = [run([case("delete/w", Pass, [warning(hang("secret"))])])];
    let gate = Gate { baseline: known.then(|| Baseline::of(&report(&runs))), fail_on };
    let report = Report::new(&runs, gate, &catalog()).unwrap();
    assert_eq!((report.verdict, contradiction(&report)), (verdict, None));
}

#[rstest]
#[case::cannot_apply(Pass, true, Conformance::Success)]
#[case::could_have_run(Pass, false, Conformance::Partial)]
#[case::nothing_applies(Skipped, true, Conformance::Partial)]
fn only_a_scenario_that_could_have_run_holds_its_profile(
    #[case] first: Verdict,
    #[case] inapplicable: bool,
    #[case] result: Conformance,
) {
    let mark = |mut case: CaseResult| {
        case.inapplicable = inapplicable && case.verdict == Skipped;
        case
    };
    let cases = [case("delete/w", first, []), case("controller-down/w", Skipped, [])];
    assert_eq!(report(&[run(cases.map(mark))]).profiles[0].result, result);
}

#[rstest]
#[case::the_verdict(|report: &mut Report| report.verdict = Pass, "its verdict is pass")]
#[case::a_scenario(|report: &mut Report| report.scenarios[0].verdict = Pass, "one of its cases is fail")]
#[case::a_case(|report: &mut Report| report.scenarios[0].cases[0].verdict = Pass, "with no excuse")]
#[case::a_profile(|report: &mut Report| report.profiles[0].result = Conformance::Success, "is a success")]
#[case::a_finding(|report: &mut Report| report.scenarios[0].findings.clear(), "has no finding that fails")]
#[case::an_excuse(|report: &mut Report| report.scenarios[0].findings[0].waived = Some(Excuse::Baseline), "by nothing")]
fn an_edited_report_contradicts_itself(#[case] edit: fn(&mut Report), #[case] says: &str) {
    let mut report = report(&[failing([hang("secret")])]);
    assert_eq!(contradiction(&report), None);
    edit(&mut report);
    assert!(contradiction(&report).unwrap().contains(says), "{:?}", contradiction(&report));
}
