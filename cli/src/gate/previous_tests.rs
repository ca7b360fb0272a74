use orphanproof_suites::outcome::Verdict::{Fail, Inconclusive, Pass};
use orphanproof_suites::outcome::{CaseResult, Severity};
use rstest::rstest;

use super::Run;
use super::testing::*;
use crate::report::Report;

fn compared(old: Run, new: Run) -> Report {
    let mut new = report(&[new]);
    new.compare_with(Some(report(&[old])));
    new
}

fn words(report: &Report) -> String {
    crate::words::all_of(report.changes().iter().map(|(since, _)| since.word()))
}

/// `id` passes, `id?` is inconclusive, and `id=a` leaks `a`.
fn cases(text: &str) -> Run {
    let one = |word: &str| -> CaseResult {
        match (word.split_once('='), word.strip_suffix('?')) {
            (Some((id, names)), _) => case(id, Fail, names.split(',').map(leak)),
            (None, Some(id)) => case(id, Inconclusive, []),
            (None, None) => case(word, Pass, []),
        }
    };
    run(text.split(' ').map(one))
}

#[rstest]
#[case::new("delete/w", "delete/w=a", "new")]
#[case::known("delete/w=a", "delete/w=a", "known")]
#[case::fixed("delete/w=a", "delete/w", "fixed")]
#[case::clean("delete/w", "delete/w", "")]
#[case::one_more_object("delete/w=a", "delete/w=a,b", "new")]
#[case::partly_fixed("delete/w=a,b", "delete/w=a", "known")]
#[case::it_took_a_crash("delete/w crash/w=a", "delete/w=a crash/w=a", "new")]
#[case::another_fault_point("delete/w crash/w/x", "delete/w crash/w/y=a", "new")]
#[case::no_verdict_then("delete/w crash/w?", "delete/w crash/w=a", "not compared")]
#[case::no_verdict_now("delete/w=a", "delete/w?", "")]
#[case::a_sample_that_it_lacked("delete/w", "delete/w delete/x=a", "not compared")]
#[case::a_sample_that_is_gone("delete/w delete/x=a", "delete/w", "")]
#[case::only_in_an_upgrade("delete/w", "delete/w upgrade/w/1-live=a", "new")]
#[case::also_without_an_upgrade("delete/w=a", "delete/w=a upgrade/w/1-live=a", "known")]
#[case::an_upgrade_from_what_never_worked("delete/w?", "delete/w upgrade/w/1-live=a", "not compared")]
fn a_cause_is_new_or_fixed_only_with_evidence(#[case] old: &str, #[case] new: &str, #[case] expected: &str) {
    let marked = compared(cases(old), cases(new));
    assert_eq!(words(&marked), expected);
    assert_eq!(marked.verdict, report(&[cases(new)]).verdict);
}

#[test]
fn a_reference_does_not_show_that_the_rest_of_its_scenario_is_fixed() {
    let mut new = cases("delete/w crash/w");
    new.outcome.info.scenarios = vec!["crash".into()];
    assert_eq!(words(&compared(cases("delete/w delete/w/long-lived=a"), new)), "");
}

#[test]
fn what_the_previous_release_does_alone_in_an_upgrade_is_only_its_own() {
    let mut new = cases("delete/w upgrade/w/1-alone=a");
    new.outcome.cases[1].findings[0].severity = Severity::Warning;
    new.outcome.info.references = vec!["upgrade/w/1-alone".into()];
    assert_eq!(words(&compared(cases("delete/w=a"), new)), "fixed");
}

#[rstest]
#[case("crash/w controller-down/w", "delete")]
#[case("crash/w=a controller-down/w upgrade/w/1-live=b", "delete crash")]
fn the_previous_release_is_judged_where_there_were_findings(#[case] new: &str, #[case] expected: &str) {
    assert_eq!(report(&[cases(new)]).scenarios_to_compare().join(" "), expected);
}
