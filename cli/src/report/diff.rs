//! What changed between two reports.

use orphanproof_suites::outcome::{Severity, Verdict};

use super::gate::conclusive;
use super::views::same;
use super::{Baseline, Distinct, Report};

/// The findings of two reports, sorted by what became of them.
pub struct Diff<'a> {
    pub new: Vec<Distinct<'a>>,
    pub fixed: Vec<Distinct<'a>>,
    pub unchanged: Vec<Distinct<'a>>,
    /// Old findings that are absent, but from cases that were not judged again.
    pub unchecked: Vec<Distinct<'a>>,
    /// `fail` for a new error, `inconclusive` if the new report has gaps, or else `pass`.
    pub verdict: Verdict,
}

impl<'a> Diff<'a> {
    pub fn between(old: &'a Report, new: &'a Report) -> Self {
        let baseline = Baseline::of(old);
        let has = |report: &Report, group: &Distinct| {
            let is_racy = group.first.finding.diagnosis.as_ref().is_some_and(|diagnosis| diagnosis.racy);
            let mut findings = report.findings();
            findings.any(|it| same(&it.finding, &group.first.finding) || (is_racy && it.cause == group.first.cause))
        };
        let was_known = |group: &Distinct| match group.first.finding.severity {
            Severity::Warning => has(old, group),
            Severity::Error => {
                let mut all = group.all.iter();
                all.all(|(scenario, found)| baseline.knows(scenario, &found.finding))
            }
        };
        let judged_again = |group: &Distinct| {
            group.all.iter().all(|(scenario, found)| {
                let again = new.cases().filter(|(_, case)| case.id == found.case);
                let again: Vec<_> = again.map(|(_, case)| case).collect();
                if again.is_empty() {
                    // A fix may do away with the write that a fault point was named after.
                    return ran_in_full(new, scenario);
                }
                let mut again = again.into_iter();
                again.all(|case| conclusive(case.judged) && case.reason.is_none())
            })
        };
        let (unchanged, added): (_, Vec<_>) = new.distinct_findings().into_iter().partition(was_known);
        let absent = old.distinct_findings().into_iter();
        let (fixed, unchecked) = absent.filter(|old| !has(new, old)).partition(judged_again);

        let is_error = |group: &Distinct| group.first.finding.severity >= new.fail_on;
        let mut verdicts = new.concerns.iter().map(|concern| concern.verdict);
        let has_gaps = verdicts.any(|verdict| verdict == Verdict::Inconclusive)
            || new.cases().any(|(_, case)| {
                case.verdict == Verdict::Inconclusive || (case.verdict == Verdict::Fail && case.reason.is_some())
            });
        let verdict = if added.iter().any(is_error) {
            Verdict::Fail
        } else if has_gaps {
            Verdict::Inconclusive
        } else {
            Verdict::Pass
        };
        Self { new: added, fixed, unchanged, unchecked, verdict }
    }
}

fn ran_in_full(report: &Report, id: &str) -> bool {
    let whole = report.runs.iter().map(|run| &run.info).all(|info| {
        let capped = info.points_over_cap.get(id).is_some_and(|left| *left > 0);
        info.broke.is_none() && info.shard.is_none() && !info.filtered && !capped && !info.has_left_out(id)
    });
    let mut scenarios = report.scenarios.iter();
    whole && scenarios.any(|scenario| scenario.id == id && conclusive(scenario.verdict))
}
