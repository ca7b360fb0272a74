//! Which findings an earlier report already has.

use orphanproof_harness::{Error, Result};
use orphanproof_suites::outcome::{Diagnosis, Finding, Severity};

use super::gate::conclusive;
use super::{Baseline, KnownFinding, Report};

impl Baseline {
    pub fn of(report: &Report) -> Self {
        let compared_names = report.runs.iter().all(|run| run.info.compared_names);
        let mut baseline = Self { operator: report.operator().to_owned(), compared_names, ..Self::default() };
        for scenario in &report.scenarios {
            if scenario.cases.iter().any(|case| conclusive(case.judged)) {
                baseline.judged.insert(scenario.id.clone());
            }
            let findings = scenario.findings.iter().map(|found| &found.finding);
            for Finding { fingerprint, severity, diagnosis, .. } in findings.filter(|it| !it.fingerprint.is_empty()) {
                let known = if *severity == Severity::Error { &mut baseline.errors } else { &mut baseline.warnings };
                known.entry(fingerprint.clone()).or_default().insert(scenario.id.clone());
                let Some(diagnosis) = diagnosis.clone() else { continue };
                let known = KnownFinding { fingerprint: fingerprint.clone(), severity: *severity, diagnosis };
                if !baseline.diagnosed.contains(&known) {
                    baseline.diagnosed.push(known);
                }
            }
        }
        baseline
    }

    /// Whether it has the same bug, at least as grave.
    pub(super) fn knows(&self, scenario: &str, finding: &Finding) -> bool {
        match &finding.diagnosis {
            Some(diagnosis) if !self.diagnosed.is_empty() => self.knows_cause(scenario, finding, diagnosis),
            diagnosis => {
                self.knows_fingerprint(scenario, finding) || diagnosis.as_ref().is_some_and(|it| self.had_race(it))
            }
        }
    }

    /// An old finding is new where it needs less than it did: a leak that took a crash and now takes only a deletion
    /// is a regression. That is unknown for a scenario that the baseline did not judge.
    fn knows_cause(&self, scenario: &str, finding: &Finding, new: &Diagnosis) -> bool {
        let mut known = self.diagnosed.iter().filter(|known| known.severity >= finding.severity);
        known.any(|KnownFinding { fingerprint, diagnosis: old, .. }| {
            // One finalizer can hang for many reasons, so a hang under other circumstances is another bug.
            let is_untried = !self.judged.contains(scenario)
                && old.has_mechanism_of(new)
                && (finding.rule != "stuck" || new.circumstances.is_subset(&old.circumstances));
            (new.racy && old.id == new.id && !old.consequence)
                || (*fingerprint == finding.fingerprint && (old.accounts_for(new) || is_untried))
        })
    }

    /// The same by scenario, for a report that has no causes.
    fn knows_fingerprint(&self, scenario: &str, finding: &Finding) -> bool {
        let former = finding.former_fingerprint.as_ref().filter(|_| !self.compared_names);
        let warnings = Some(&self.warnings).filter(|_| finding.severity == Severity::Warning);
        let mut scenarios = warnings
            .into_iter()
            .chain([&self.errors])
            .filter_map(|known| known.get(&finding.fingerprint).or_else(|| known.get(former?)));
        scenarios.any(|ids| ids.contains(scenario) || !self.judged.contains(scenario))
    }

    /// Whether a report that has no causes has an error of this racy one, on whichever object.
    fn had_race(&self, diagnosis: &Diagnosis) -> bool {
        let Some((rule, kind)) = diagnosis.id.split_once('/').filter(|_| diagnosis.racy) else { return false };
        self.errors.iter().any(|(fingerprint, scenarios)| match rule {
            "resurrected" => fingerprint.to_lowercase().starts_with(&format!("orphaned:{kind}:")),
            _ => {
                let is_owned_again = fingerprint.starts_with("collateral:") && scenarios.iter().eq(["orphan"]);
                fingerprint.starts_with("recreated:") || is_owned_again
            }
        })
    }

    /// Refuses the report of another operator.
    pub fn check_operator(&self, operator: &str) -> Result<()> {
        if self.operator == operator {
            return Ok(());
        }
        Err(Error::Input(format!("the earlier report is about `{}`, not `{operator}`", self.operator)))
    }
}
