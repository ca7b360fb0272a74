//! From the outcomes of runs to a report, and what their verdicts mean for the exit status.
//!
//! Nothing here touches a file or a clock.

mod baseline;
mod build;
pub mod causes;
mod conformance;
pub mod diff;
#[cfg(test)]
mod excuse_tests;
mod hangs;
pub mod merge;
mod previous;
#[cfg(test)]
mod previous_tests;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod v1_tests;
pub mod waivers;

use jiff::Timestamp;
use orphanproof_suites::outcome::{Severity, Verdict};
use serde::{Deserialize, Serialize};

use crate::report::{Baseline, Case, Excuse, ReportedFinding, ScenarioReport, WaiverStatus, WaiverUse, conclusive};
use crate::words;
use baseline::Lookup;
pub use build::Run;
use waivers::{Cover, has_expired};

/// What a command adds to the waivers of the configuration.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Gate {
    pub baseline: Option<Baseline>,
    /// The least severity that fails.
    pub fail_on: Severity,
}

impl Gate {
    /// Gives each finding its cause, excuses findings, and gives each case its verdict. Returns what each waiver did.
    fn apply(&self, scenarios: &mut [ScenarioReport], runs: &[Run]) -> Vec<WaiverUse> {
        let infos = || runs.iter().map(|run| &run.outcome.info);
        // The day of the run, not today, so that judging it again gives the same verdict.
        let began = infos().filter_map(|info| info.started.parse::<Timestamp>().ok()).min().unwrap_or(Timestamp::MAX);
        hangs::expose(scenarios);
        causes::assign(scenarios);
        let mut uses = Vec::new();
        for waiver in words::distinct(infos().flat_map(|info| &info.waivers)) {
            let cover = Cover::new(waiver, scenarios);
            let excuse = Excuse::Waiver { reason: waiver.reason.clone(), expires: waiver.expires.clone() };
            let mut in_scope = scenarios.iter().filter(|scenario| cover.is_for(&scenario.id));
            let is_cut_short = |scenario: &ScenarioReport| infos().any(|info| info.has_left_out(&scenario.id));
            let was_tried = runs.iter().all(Run::is_whole)
                && !in_scope.clone().any(is_cut_short)
                && in_scope.any(|scenario| scenario.cases.iter().any(|case| conclusive(case.judged)));
            let status = if has_expired(waiver, began) {
                WaiverStatus::Expired
            } else if self.excuse(scenarios, &excuse, |scenario, found| cover.covers(scenario, found)) {
                WaiverStatus::Used
            } else if was_tried {
                WaiverStatus::Unused
            } else {
                WaiverStatus::Untried
            };
            uses.push(WaiverUse { waiver: waiver.clone(), status });
        }
        if let Some(baseline) = &self.baseline {
            let baseline = Lookup::new(baseline);
            self.excuse(scenarios, &Excuse::Baseline, |scenario, found| baseline.has(&scenario.id, found));
        }
        hangs::settle(scenarios);
        for scenario in scenarios {
            let verdicts: Vec<_> = scenario.cases.iter().map(|case| self.verdict(scenario, case)).collect();
            scenario.cases.iter_mut().zip(verdicts).for_each(|(case, verdict)| case.verdict = verdict);
        }
        uses
    }

    /// Gives `excuse` to the findings that would fail, are covered, and have none yet. Returns whether any is covered.
    fn excuse(
        &self,
        scenarios: &mut [ScenarioReport],
        excuse: &Excuse,
        covers: impl Fn(&ScenarioReport, &ReportedFinding) -> bool,
    ) -> bool {
        let mut is_used = false;
        for scenario in scenarios {
            for at in 0..scenario.findings.len() {
                let found = &scenario.findings[at];
                if found.finding.severity >= self.fail_on && covers(scenario, found) {
                    scenario.findings[at].waived.get_or_insert_with(|| excuse.clone());
                    is_used = true;
                }
            }
        }
        is_used
    }

    fn verdict(&self, scenario: &ScenarioReport, case: &Case) -> Verdict {
        let counted: Vec<_> = scenario.findings_of(case).filter(|it| it.finding.severity >= self.fail_on).collect();
        let verdict = match case.judged {
            judged if counted.is_empty() => judged,
            _ if counted.iter().any(|found| found.waived.is_none()) => Verdict::Fail,
            Verdict::Pass => Verdict::Waived,
            Verdict::Fail if case.reason.is_none() => Verdict::Waived,
            // The failure outranked the lack of evidence, which an excuse does not make good.
            Verdict::Fail => Verdict::Inconclusive,
            judged => judged,
        };
        if case.flaky.is_empty() && case.unproven.is_empty() { verdict } else { verdict.max(Verdict::Inconclusive) }
    }
}
