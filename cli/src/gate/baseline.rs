//! Which findings an earlier report already has.

use orphanproof_harness::{Error, Result};
use orphanproof_suites::identity::{Identity, KnownFindings};

use crate::report::{Baseline, KnownFinding, Report, ReportedFinding, conclusive, v1};

impl KnownFinding {
    /// One for each identity of a finding.
    pub(super) fn of(scenario: &str, found: &ReportedFinding) -> Vec<Self> {
        let known = |identity| Self {
            scenario: scenario.to_owned(),
            fingerprint: found.finding.fingerprint.clone(),
            identity,
            migrated: v1::Migrated::of(&found.finding),
        };
        found.finding.identities(&found.case).into_iter().map(known).collect()
    }
}

impl Baseline {
    pub fn of(report: &Report) -> Self {
        let mut baseline = Self { operator: report.operator().to_owned(), ..Self::default() };
        for scenario in &report.scenarios {
            if scenario.cases.iter().any(|case| conclusive(case.judged)) {
                baseline.judged.insert(scenario.id.clone());
            }
            for found in scenario.findings.iter().chain(&scenario.hidden_leaks()) {
                baseline.findings.extend(KnownFinding::of(&scenario.id, found));
            }
        }
        baseline
    }

    /// Refuses the report of another operator.
    pub fn check_operator(&self, operator: &str) -> Result<()> {
        if self.operator == operator {
            return Ok(());
        }
        Err(Error::Input(format!("the earlier report is about `{}`, not `{operator}`", self.operator)))
    }
}

/// A baseline, ready to be asked about many findings.
pub(super) struct Lookup<'b> {
    baseline: &'b Baseline,
    known: KnownFindings,
    earlier: v1::Lookup<'b>,
}

impl<'b> Lookup<'b> {
    pub fn new(baseline: &'b Baseline) -> Self {
        let mut known = KnownFindings::default();
        baseline.findings.iter().filter(|it| it.migrated.is_none()).for_each(|it| known.insert(it.identity.clone()));
        Self { baseline, known, earlier: v1::Lookup::new(baseline) }
    }

    /// Whether the baseline has the same bug, at least as grave. What is behind a hang is asked about by itself.
    pub fn has(&self, scenario: &str, found: &ReportedFinding) -> bool {
        let is_untried = !self.baseline.judged.contains(scenario);
        KnownFinding::of(scenario, found).iter().all(|new| {
            self.known.knows(&new.identity)
                || (is_untried && self.has_under_more_circumstances(&new.identity))
                || self.earlier.has(new)
        })
    }

    /// A leak that took a crash and now takes only a deletion is a regression, but only if a deletion was tried before.
    fn has_under_more_circumstances(&self, new: &Identity) -> bool {
        self.known.candidates(new).any(|old| {
            let mut harder = new.clone();
            harder.circumstances.clone_from(&old.circumstances);
            new.circumstances.is_subset(&old.circumstances) && self.known.knows(&harder)
        })
    }
}
