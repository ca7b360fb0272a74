//! Judges the stored runs of every reference defect and correct style, with no cluster.
//!
//! `ci/record-corpus` records `format-N/NAME.tar.zst`. Beside each, `NAME.snap` lists the exact verdicts and findings
//! that it must give. After a deliberate change of the rules, run `INSTA_UPDATE=always cargo test --test corpus` and
//! read the diff. That cannot hide a missed defect or a false alarm, since `requirements` does not read those lists.

mod requirements;
mod stored;

use std::collections::BTreeSet;
use std::fmt::Write;

use libtest_mimic::{Arguments, Trial};
use orphanproof_fixtures::{CORRECT_STYLES, EXPECTATIONS};
use orphanproof_suites::outcome::{Outcome, Verdict};
use orphanproof_suites::{causes, scenarios};
use serde::Serialize;
use stored::{Kind, RUNS, StoredRun};

fn main() {
    let mut trials = vec![
        trial("format-1::holds_every_released_setup".into(), format_1_holds_every_released_setup),
        trial("format-1::has_a_pass_in_every_released_scenario".into(), format_1_passes_every_released_scenario),
        trial("holds_every_setup".into(), holds_every_setup),
    ];
    for run in RUNS.iter() {
        let name = format!("{}::{}", run.format, run.name);
        trials.push(trial(format!("{name}::meets_its_requirement"), move || meets_its_requirement(run)));
        trials.push(trial(format!("{name}::has_the_listed_findings"), move || has_the_listed_findings(run)));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

fn trial(name: String, body: impl FnOnce() + Send + 'static) -> Trial {
    Trial::test(name, || {
        body();
        Ok(())
    })
}

fn format_1(kind: Kind) -> impl Iterator<Item = &'static StoredRun> {
    RUNS.iter().filter(move |run| run.format == "format-1" && run.kind == kind)
}

/// Setups that came after the last release of format 1 cannot be recorded in it, so these counts are final.
fn format_1_holds_every_released_setup() {
    let counts = [Kind::Defect, Kind::Correct, Kind::AllScenarios].map(|kind| format_1(kind).count());
    assert_eq!(counts, [57, 17, 3]);
}

fn holds_every_setup() {
    for setup in CORRECT_STYLES.iter().chain(EXPECTATIONS.iter().map(|expectation| &expectation.setup)) {
        assert!(RUNS.iter().any(|run| run.setup == setup.name), "record {} with ci/record-corpus", setup.name);
    }
}

fn format_1_passes_every_released_scenario() {
    let mut passed = BTreeSet::new();
    for run in format_1(Kind::AllScenarios).chain(format_1(Kind::Correct)) {
        let cases = run.outcome().cases.iter().filter(|case| case.verdict == Verdict::Pass);
        passed.extend(cases.map(|case| case.scenario.clone()));
    }
    let without: Vec<_> = scenarios::ALL.iter().map(|one| one.id).filter(|id| !passed.contains(*id)).collect();
    assert_eq!(passed.len(), 20, "no stored case passes in {without:?}");
}

fn meets_its_requirement(run: &StoredRun) {
    match run.kind {
        Kind::Defect => requirements::is_caught(&run.setup, run.outcome()),
        Kind::Correct | Kind::AllScenarios => requirements::passes(&run.setup, run.outcome()),
    }
}

fn has_the_listed_findings(run: &StoredRun) {
    insta::with_settings!({snapshot_path => &run.format, prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!(run.name.as_str(), listing(run.outcome()));
    });
}

/// A line for each case, each finding and each cause. It has no messages, so that better wording changes no list.
fn listing(outcome: &Outcome) -> String {
    let mut text = format!("run: {}\n", word(outcome.verdict()));
    for case in &outcome.cases {
        writeln!(text, "{}: {}", case.id, word(case.verdict)).unwrap();
        let mut lines = Vec::from_iter(case.findings.iter().map(|found| {
            format!("{}: {} {} {} {}\n", case.id, found.rule, word(found.severity), found.object, found.fingerprint)
        }));
        lines.sort();
        text.extend(lines);
    }
    let findings = outcome.cases.iter().flat_map(|case| case.findings.iter().map(|found| (&*case.id, found)));
    for cause in causes::group(&Vec::from_iter(findings)) {
        writeln!(text, "cause {}: {}", cause.id, cause.findings.len()).unwrap();
    }
    text
}

/// A verdict or a severity, as reports spell it.
fn word(value: impl Serialize) -> String {
    serde_json::to_value(value).unwrap().as_str().unwrap().to_owned()
}
