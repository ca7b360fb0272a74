//! The gate on findings with causes, and the checks of a stored report.

use orphanproof_harness::config::Waiver;
use orphanproof_suites::outcome::Severity::{Error, Warning};
use orphanproof_suites::outcome::Verdict::{Fail, Inconclusive, Pass, Skipped, Waived};
use orphanproof_suites::outcome::{Attempts, CaseResult, Fate, Finding, FootprintItem, Verdict};
use rstest::rstest;

use super::diff::Diff;
use super::testing::*;
use super::*;
use crate::report::consistency::contradiction;
use crate::report::*;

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

fn following(mut finding: Finding, id: &str) -> Finding {
    (finding.diagnosis.id, finding.diagnosis.consequence) = (id.to_owned(), true);
    finding
}

fn outside(items: &[&str]) -> Finding {
    let mut finding = found("external-leak", "owner", "external-leak/w");
    finding.diagnosis.mechanism = items.iter().map(|item| (*item).to_owned()).collect();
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
#[case::a_leak_is_no_resurrection("orphaned", None, vec![found("resurrected", "z", "resurrected/w")], Fail)]
#[case::a_resurrection("resurrected", None, vec![found("resurrected", "z", "resurrected/w")], Waived)]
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

/// The names of the objects whose findings fail the gate.
fn failures(report: &Report) -> Vec<&str> {
    report.findings().filter(|found| report.fails(found)).map(|found| &*found.finding.object.name).collect()
}

#[rstest]
#[case::as_many_hashed_leaks(vec![hashed(1), hashed(2)], vec![hashed(1), hashed(2)], &[])]
#[case::a_second_hashed_leak(vec![hashed(1)], vec![hashed(1), hashed(2)], &["role-1a2b32"])]
#[case::as_much_behind_a_hang(vec![hang_before(&["a"])], vec![hang_before(&["a"])], &[])]
#[case::less_behind_a_hang(vec![hang_before(&["a", "b"])], vec![hang_before(&["a"])], &[])]
#[case::more_behind_a_hang(vec![hang_before(&["a"])], vec![hang_before(&["a", "b"])], &["b"])]
#[case::a_new_hang_speaks_for_what_is_behind_it(vec![], vec![hang_before(&["a"])], &["owner"])]
#[case::a_leak_that_a_hang_hid(vec![hang_before(&["a"])], vec![found("orphaned", "a", "orphaned/w/role")], &["a"])]
fn a_baseline_and_a_diff_name_what_is_more(
    #[case] old: Vec<Finding>,
    #[case] new: Vec<Finding>,
    #[case] names: &[&str],
) {
    let (old, new) = (failing(old), failing(new));
    let gated = against(&old, &new);
    assert_eq!((&failures(&gated)[..], gated.verdict), (names, if names.is_empty() { Waived } else { Fail }));
    assert_eq!((contradiction(&gated), gated.to_runs()), (None, vec![new.clone()]));
    for new in [gated, report(&[new])] {
        let diff = Diff::between(&report(std::slice::from_ref(&old)), &new);
        assert_eq!(Vec::from_iter(diff.new.iter().map(|it| &it.first.finding.object.name)), names);
    }
}

#[rstest]
#[case::nothing(&[], &[], None, Waived)]
#[case::what_no_deletion_has_judged(&["a", "b"], &["a"], None, Inconclusive)]
#[case::what_a_plain_deletion_has_judged(&["a", "b"], &["a", "b"], None, Waived)]
#[case::what_has_a_waiver_too(&["b"], &[], Some("b"), Waived)]
#[case::what_has_none(&["a", "b"], &[], Some("a"), Inconclusive)]
fn a_waived_hang_proves_nothing_of_what_is_behind_it(
    #[case] behind: &[&str],
    #[case] judged: &[&str],
    #[case] waived: Option<&str>,
    #[case] verdict: Verdict,
) {
    let mut plain = case("delete/w", Pass, []);
    plain.signatures = judged.iter().map(|name| (format!("ClusterRole {name}"), 1)).collect();
    let mut run = run([plain, case("crash/w", Fail, [hang_before(behind)])]);
    run.outcome.info.waivers = vec![Waiver { rule: "stuck".into(), ..waiver("*", "2031-01-31") }];
    run.outcome.info.waivers.extend(waived.map(|name| waiver(name, "2031-01-31")));
    let report = report(std::slice::from_ref(&run));
    assert_eq!((report.verdict, contradiction(&report), report.to_runs()), (verdict, None, vec![run]));
    let reason = report.scenarios[1].reason.clone().unwrap_or_default();
    assert_eq!(reason.contains("a leak of or in ClusterRole b;"), verdict == Inconclusive, "{reason}");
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
