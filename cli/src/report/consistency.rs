//! Refuses a stored report that contradicts itself, as one does that was edited or pieced together.
//!
//! The gate is not run again, since its rules may have changed since the report was written.

use orphanproof_suites::outcome::{Severity, Verdict};

use super::{Conformance, Excuse, Named, Report, ReportedFinding, ScenarioReport, WaiverStatus, worst};

/// The first contradiction, if there is one.
pub fn contradiction(report: &Report) -> Option<String> {
    let verdicts = report.scenarios.iter().map(|scenario| scenario.verdict);
    let due = verdicts.chain(report.concerns.iter().map(|it| it.verdict)).max().unwrap_or(Verdict::Inconclusive);
    let of_report = || {
        (report.verdict != due)
            .then(|| format!("its verdict is {}, but its scenarios give {}", report.verdict.name(), due.name()))
    };
    let of_profiles = || {
        let successes = report.profiles.iter().filter(|profile| profile.result == Conformance::Success);
        let mut scenarios = successes.flat_map(|profile| report.scenarios.iter().filter(|it| it.profile == profile.id));
        let scenario = scenarios.find(|scenario| scenario.verdict > Verdict::Pass)?;
        Some(format!("{} is a success, but {} is {}", scenario.profile, scenario.id, scenario.verdict.name()))
    };
    let of_causes = || {
        let has = |found: &ReportedFinding| report.findings().any(|other| other.finding == found.finding);
        let cause = report.causes.iter().find(|cause| !has(&cause.simplest))?;
        Some(format!("the cause {} has no finding", cause.id))
    };
    let mut scenarios = report.scenarios.iter();
    scenarios
        .find_map(|scenario| in_scenario(report, scenario))
        .or_else(of_report)
        .or_else(of_profiles)
        .or_else(of_causes)
}

fn in_scenario(report: &Report, scenario: &ScenarioReport) -> Option<String> {
    for found in &scenario.findings {
        let has_its_excuse = match &found.waived {
            Some(Excuse::Baseline) => report.baseline.is_some(),
            Some(Excuse::Waiver { .. }) => report.waivers.iter().any(|entry| entry.status == WaiverStatus::Used),
            None => true,
        };
        let case = scenario.cases.iter().find(|case| (case.run, &case.id) == (found.run, &found.case));
        let (rule, id) = (&found.finding.rule, &found.case);
        match case {
            None => return Some(format!("it has a finding of {id}, but no such case")),
            _ if !has_its_excuse => return Some(format!("a finding of {id} is excused by nothing that it lists")),
            Some(case) if report.fails(found) && case.verdict != Verdict::Fail => {
                return Some(format!("{id} is {}, but has a finding of {rule} with no excuse", case.verdict.name()));
            }
            Some(case) if found.finding.severity == Severity::Error && case.verdict < Verdict::Waived => {
                return Some(format!("{id} is {}, but has an error of {rule}", case.verdict.name()));
            }
            Some(_) => {}
        }
    }
    for case in &scenario.cases {
        let is_excused = scenario.findings_of(case).any(|found| found.waived.is_some());
        if case.verdict == Verdict::Fail && !scenario.findings_of(case).any(|found| report.fails(found)) {
            return Some(format!("{} is fail, but has no finding that fails", case.id));
        } else if case.verdict < case.judged && !(case.judged == Verdict::Fail && is_excused) {
            return Some(format!("{} is {}, but was judged {}", case.id, case.verdict.name(), case.judged.name()));
        }
    }
    let worst = worst(&scenario.cases).filter(|worst| *worst > scenario.verdict)?;
    Some(format!("{} is {}, but one of its cases is {}", scenario.id, scenario.verdict.name(), worst.name()))
}
