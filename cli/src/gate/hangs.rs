//! What an excused hang may hide. No rule judges what an owner leaves until that owner is gone.

use std::collections::HashMap;

use orphanproof_suites::identity::sample_of;

use crate::report::{Excuse, ReportedFinding, ScenarioReport};

impl ScenarioReport {
    /// A finding for each object and entry that is left behind one of its hangs.
    pub(super) fn hidden_leaks(&self) -> Vec<ReportedFinding> {
        let mut leaks = Vec::new();
        for (index, hang) in self.findings.iter().enumerate() {
            leaks.extend(hang.finding.hidden_leaks().map(|finding| ReportedFinding {
                finding,
                cause: String::new(),
                case: hang.case.clone(),
                run: hang.run,
                reproduce: hang.reproduce.clone(),
                waived: None,
                hidden_by: Some(index),
            }));
        }
        leaks
    }
}

/// Adds the hidden leaks to the findings, so that waivers and the baseline can excuse them like any other.
pub(super) fn expose(scenarios: &mut [ScenarioReport]) {
    for scenario in scenarios {
        let leaks = scenario.hidden_leaks();
        scenario.findings.extend(leaks);
    }
}

/// Takes the hidden leaks out again, but for those that are new behind a hang of the baseline.
///
/// A waiver does not say what its hang left, and a race leaves something else each time. What is behind those makes
/// the case inconclusive, unless a plain deletion of the sample has judged the same.
pub(super) fn settle(scenarios: &mut [ScenarioReport]) {
    let mut judged = HashMap::new();
    for case in scenarios.iter().flat_map(|scenario| &scenario.cases) {
        for (signature, count) in &case.signatures {
            let most = judged.entry((case.run, sample_of(&case.id).to_owned(), signature.clone())).or_insert(0);
            *most = *count.max(most);
        }
    }
    let was_judged = |leak: &ReportedFinding| {
        let most = |sample, signature| judged.get(&(leak.run, sample, signature)).copied().unwrap_or(0);
        leak.finding.identities(&leak.case).into_iter().all(|it| most(it.sample, it.signature) >= it.count)
    };
    for ScenarioReport { findings, cases, .. } in scenarios {
        let leaks: Vec<_> = findings.extract_if(.., |found| found.hidden_by.is_some()).collect();
        for leak in leaks.into_iter().filter(|leak| leak.waived.is_none()) {
            let Some(hang) = leak.hidden_by.map(|index| &findings[index]) else { continue };
            if hang.waived == Some(Excuse::Baseline) && !hang.finding.diagnosis.racy {
                findings.push(leak);
            } else if hang.waived.is_some() && !was_judged(&leak) {
                let case = cases.iter_mut().find(|case| (case.run, &case.id) == (leak.run, &leak.case));
                case.into_iter().for_each(|case| case.unproven.push(leak.finding.object.clone()));
            }
        }
    }
}
