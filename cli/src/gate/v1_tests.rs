//! Baselines of format 1 go on excusing the same bugs, and no others.

use orphanproof_suites::outcome::Finding;
use orphanproof_suites::outcome::Verdict::{self, Fail, Pass, Waived};
use rstest::rstest;
use serde_json::{Value, json};

use super::diff::Diff;
use super::testing::*;
use super::*;
use crate::report::*;

/// The programs that wrote format 1.
#[derive(Clone, Copy, PartialEq)]
enum Program {
    WithoutCauses,
    WithCauses,
}
use Program::*;

/// A report in which `delete` has run, and in which one scenario has these findings.
fn with(scenario: &str, findings: Vec<Finding>) -> Run {
    let plain = (scenario != "delete").then(|| case("delete/w", Pass, []));
    run(plain.into_iter().chain([case(&format!("{scenario}/w"), Fail, findings)]))
}

/// The report that an earlier program would have written, as it is read today.
fn written_by(program: Program, run: Run) -> Report {
    let mut json = json!(report(&[run]));
    json["runs"][0]["comparedNames"] = (program == WithCauses).into();
    for scenario in json["scenarios"].as_array_mut().unwrap() {
        for finding in scenario["findings"].as_array_mut().unwrap().iter_mut().filter_map(Value::as_object_mut) {
            finding["diagnosis"].as_object_mut().unwrap().remove("signatures");
            finding.retain(|key, _| key != "behind" && (program == WithCauses || key != "diagnosis"));
        }
    }
    v1::migrate(&mut json).unwrap();
    serde_json::from_value(json).unwrap()
}

fn role(name: &str) -> Finding {
    found("orphaned", name, "orphaned/w/role")
}

fn recreated(name: &str) -> Finding {
    found("recreated", name, "recreated/widget")
}

fn in_outage(name: &str) -> Finding {
    found("orphaned", name, "orphaned/w:controller-down")
}

#[rstest]
#[case::the_same(with("delete", vec![role("a")]), vec![role("a")], [Waived, Waived])]
#[case::another_object(with("delete", vec![role("a")]), vec![role("b")], [Fail, Fail])]
#[case::a_word_that_looked_random(with("delete", vec![role("r-*")]), vec![role("r-oauth2")], [Waived, Fail])]
#[case::as_many_hashed_leaks(with("delete", vec![hashed(1), hashed(2)]), vec![hashed(1), hashed(2)], [Waived, Waived])]
#[case::a_second_hashed_leak(with("delete", vec![hashed(1)]), vec![hashed(1), hashed(2)], [Fail, Fail])]
#[case::it_took_an_outage(with("controller-down", vec![in_outage("a")]), vec![role("a")], [Fail, Fail])]
#[case::the_race_picks_another(with("delete", vec![recreated("a")]), vec![recreated("b")], [Waived, Waived])]
#[case::no_race(with("delete", vec![hang_before(&[])]), vec![recreated("b")], [Fail, Fail])]
#[case::an_orphan_owned_again(with("orphan", vec![found("collateral", "a", "recreated/widget")]), vec![recreated("b")], [Waived, Waived])]
#[case::a_resurrection_was_a_leak(with("delete", vec![role("w")]), vec![found("resurrected", "w", "resurrected/w")], [Waived, Fail])]
#[case::as_much_behind_a_hang(with("delete", vec![hang_before(&["a"])]), vec![hang_before(&["a"])], [Waived, Waived])]
#[case::more_behind_a_hang(with("delete", vec![hang_before(&["a"])]), vec![hang_before(&["a", "b"])], [Fail, Fail])]
fn an_earlier_report_is_a_baseline(#[case] old: Run, #[case] new: Vec<Finding>, #[case] verdicts: [Verdict; 2]) {
    let new = [with("delete", new)];
    for (program, verdict) in [WithoutCauses, WithCauses].into_iter().zip(verdicts) {
        let old = written_by(program, old.clone());
        let gate = Gate { baseline: Some(Baseline::of(&old)), ..Gate::default() };
        assert_eq!(Report::new(&new, gate, &catalog()).unwrap().verdict, verdict);
        assert_eq!(Diff::between(&old, &report(&new)).verdict == Fail, verdict == Fail);
    }
}

#[rstest]
fn a_diff_from_an_earlier_report_shows_what_is_fixed(#[values(WithoutCauses, WithCauses)] program: Program) {
    let old = written_by(program, with("delete", vec![role("a"), role("b")]));
    let diff = Diff::between(&old, &report(&[with("delete", vec![role("b")])]));
    assert_eq!(Vec::from_iter(diff.fixed.iter().map(|it| &it.first.finding.object.name)), ["a"]);
}

#[rstest]
#[case::the_same("delete", role("a"), Waived)]
#[case::another_object("delete", role("b"), Fail)]
#[case::it_has_spread("controller-down", in_outage("a"), Fail)]
#[case::a_scenario_that_it_did_not_judge("crash", role("a"), Waived)]
#[case::it_does_not_say_what_was_behind_a_hang("delete", hang_before(&["b"]), Waived)]
fn the_baseline_that_the_first_program_kept_still_holds(
    #[case] scenario: &str,
    #[case] finding: Finding,
    #[case] verdict: Verdict,
) {
    let errors = json!({"orphaned:ClusterRole:a": ["delete"], "stuck:ClusterRole:owner": ["delete"]});
    let mut index = json!({"baseline": {"operator": "op", "errors": errors, "judged": ["delete", "controller-down"]}});
    v1::migrate(&mut index).unwrap();
    let gate = Gate { baseline: serde_json::from_value(index["baseline"].take()).unwrap(), ..Gate::default() };
    assert_eq!(Report::new(&[with(scenario, vec![finding])], gate, &catalog()).unwrap().verdict, verdict);
}
