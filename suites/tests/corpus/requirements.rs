//! What must hold of a run, stored or live: a defect is caught, a correct style passes, and neither draws anything else.

use std::fmt::Write;

use orphanproof_fixtures::{self as fixtures, CORRECT_STYLES, Caught, EXPECTATIONS, Expectation, Switch};
use orphanproof_suites::outcome::{CaseResult, Finding, Outcome, Severity, Verdict};
use wildmatch::WildMatch;

/// No correct style gives these a reason to be skipped.
const ALWAYS_APPLY: [&str; 7] =
    ["delete", "controller-down", "foreground", "siblings", "uninstall", "crash", "api-errors"];

pub fn passes(style: &str, outcome: &Outcome) {
    let setup = CORRECT_STYLES.iter().find(|setup| setup.name == style).expect("no correct style has this name");
    assert!(outcome.findings().all(|found| found.severity != Severity::Error), "{}", explain(outcome));
    assert_eq!(outcome.verdict(), Verdict::Pass, "{}", explain(outcome));
    let cases = outcome.cases.iter().filter(|case| !case.id.ends_with("/live-owners"));
    let unexpected = cases.flat_map(|case| &case.findings).find(|found| !setup.also.contains(&found.rule.as_str()));
    assert!(unexpected.is_none(), "an unexpected warning:\n{}", explain(outcome));
    // Such a style serves no second owner, so its siblings can only be judged for the harm that they do.
    let has_no_siblings = setup.switches.contains(&Switch::OnlyOne);
    for id in outcome.info.scenarios.iter().map(String::as_str) {
        if id == "siblings" && has_no_siblings {
            assert_eq!(verdict_of(outcome, id), Some(Verdict::Skipped), "{}", explain(outcome));
        } else if ALWAYS_APPLY.contains(&id) || (["upgrade", "downgrade"].contains(&id) && !setup.previous.is_empty()) {
            assert_eq!(verdict_of(outcome, id), Some(Verdict::Pass), "{id}\n{}", explain(outcome));
        }
    }
}

pub fn is_caught(defect: &str, outcome: &Outcome) {
    let expected = EXPECTATIONS.iter().filter(|expectation| expectation.setup.name == defect);
    for error in outcome.findings().filter(|found| found.severity == Severity::Error) {
        let allows = |expectation: &Expectation| {
            matches!(expectation.caught, Caught::Finding { rule, .. } if rule == error.rule)
                || expectation.setup.also.contains(&error.rule.as_str())
        };
        assert!(expected.clone().any(allows), "an unexpected error:\n{}", explain(outcome));
    }
    let verdicts = expected.map(|expectation| {
        let (shown, verdict) = shows(outcome, expectation.caught);
        assert!(shown, "not shown: {:?}\n{}", expectation.caught, explain(outcome));
        verdict
    });
    assert_eq!(outcome.verdict(), verdicts.max().expect("no defect has this name"), "{}", explain(outcome));
}

/// Whether the outcome shows it, and the verdict that the run must then have.
fn shows(outcome: &Outcome, caught: Caught) -> (bool, Verdict) {
    match caught {
        Caught::Finding { scenario, rule, severity, kind, name } => {
            let (severity, verdict) = match severity {
                fixtures::Severity::Error => (Severity::Error, Verdict::Fail),
                fixtures::Severity::Warning => (Severity::Warning, Verdict::Pass),
            };
            let is_it = |found: &Finding| {
                found.rule == rule
                    && found.severity == severity
                    && WildMatch::new(kind).matches(&found.object.kind)
                    && WildMatch::new(name).matches(&found.object.name)
            };
            (cases_of(outcome, scenario).flat_map(|case| &case.findings).any(is_it), verdict)
        }
        Caught::Inconclusive { scenario } => {
            (verdict_of(outcome, scenario) == Some(Verdict::Inconclusive), Verdict::Inconclusive)
        }
        Caught::CannotStart => {
            let has_log = outcome.info.broke.as_ref().is_some_and(|cause| cause.contains("The end of its log"));
            (has_log, Verdict::Inconclusive)
        }
    }
}

/// `id` names a scenario or one of its cases.
fn cases_of<'o>(outcome: &'o Outcome, id: &str) -> impl Iterator<Item = &'o CaseResult> {
    outcome.cases.iter().filter(move |case| case.scenario == id || case.id == id)
}

fn verdict_of(outcome: &Outcome, id: &str) -> Option<Verdict> {
    cases_of(outcome, id).map(|case| case.verdict).max()
}

/// The cases that did not simply pass, with their reasons and messages.
fn explain(outcome: &Outcome) -> String {
    let mut text = outcome.info.broke.as_ref().map(|cause| format!("the run broke: {cause}\n")).unwrap_or_default();
    for case in outcome.cases.iter().filter(|case| case.verdict != Verdict::Pass || !case.findings.is_empty()) {
        writeln!(text, "{}: {:?} {}", case.id, case.verdict, case.reason.as_deref().unwrap_or_default()).unwrap();
        for found in &case.findings {
            writeln!(text, "  {:?} {}: {}", found.severity, found.rule, found.message).unwrap();
        }
    }
    text
}
