//! Which causes are new, known or fixed since the previous release.

use std::collections::BTreeMap;

use orphanproof_suites::identity::sample_of;

use super::baseline::Lookup;
use super::diff::{Diff, judged_again};
use crate::report::{Baseline, Report, ReportedFinding, Since, conclusive};
use crate::words;

/// These take two releases, so the previous one cannot run them alone. Its plain deletion stands in.
const ACROSS_RELEASES: [&str; 2] = ["upgrade", "downgrade"];
const PLAIN: &str = "delete";

impl Report {
    /// The scenarios in which to judge the previous release: those with findings, and the plain one to show fixes.
    pub fn scenarios_to_compare(&self) -> Vec<String> {
        let with_findings = self.scenarios.iter().filter(|it| !it.findings.is_empty()).map(|it| it.id.as_str());
        let alone = with_findings.filter(|id| !ACROSS_RELEASES.contains(id));
        words::distinct([PLAIN].into_iter().chain(alone).map(str::to_owned))
    }

    /// Marks the causes of both reports, and keeps `previous` in this one. No verdict changes.
    pub fn compare_with(&mut self, previous: Option<Self>) {
        let Some(mut previous) = previous else { return };
        let baseline = Baseline::of(&previous);
        let known = Lookup::new(&baseline);
        let mut marks = BTreeMap::new();
        for scenario in &self.scenarios {
            for found in scenario.findings.iter().filter(|found| !self.is_of_previous(&scenario.id, found)) {
                let since = match known.has(&scenario.id, found) {
                    true => Since::Known,
                    false if previous.would_have_shown(&scenario.id, &found.case) => Since::New,
                    false => Since::NotCompared,
                };
                let mark = marks.entry((found.cause.clone(), found.finding.severity)).or_insert(since);
                *mark = since.min(*mark);
            }
        }
        // One more warning does not make a known error new.
        self.causes.iter_mut().for_each(|cause| cause.since = marks.get(&(cause.id.clone(), cause.severity)).copied());

        let remaining = Diff::between(&previous, self).remaining;
        for cause in &mut previous.causes {
            let is_gone = !remaining.contains(&cause.id) && self.has_judged(sample_of(&cause.simplest.case));
            cause.since = is_gone.then_some(Since::Fixed);
        }
        self.previous = Some(Box::new(previous));
    }

    /// The references of `upgrade` run on a previous release alone.
    fn is_of_previous(&self, scenario: &str, found: &ReportedFinding) -> bool {
        ACROSS_RELEASES.contains(&scenario) && self.runs[found.run].info.references.contains(&found.case)
    }

    fn would_have_shown(&self, scenario: &str, case: &str) -> bool {
        self.has_judged(sample_of(case)) && (ACROSS_RELEASES.contains(&scenario) || judged_again(self, scenario, case))
    }

    fn has_judged(&self, sample: &str) -> bool {
        self.cases().any(|(_, case)| sample_of(&case.id) == sample && conclusive(case.judged))
    }
}
