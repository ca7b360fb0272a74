//! What changed between two reports.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use orphanproof_suites::identity::sample_of;
use orphanproof_suites::outcome::Verdict;

use super::baseline::Lookup;
use crate::report::{Baseline, Report, ReportedFinding, conclusive};

/// The findings of two reports, sorted by what became of them. One that went from only some cases is in two lists.
pub struct Diff {
    pub new: Vec<Distinct>,
    pub fixed: Vec<Distinct>,
    pub unchanged: Vec<Distinct>,
    /// Old findings that are absent, but from cases that were not judged again.
    pub unchecked: Vec<Distinct>,
    /// The ids of the old causes that have a finding which is not fixed.
    pub remaining: BTreeSet<String>,
    /// `fail` for a new error, `inconclusive` if the new report has gaps, or else `pass`.
    pub verdict: Verdict,
}

/// One finding, however many cases had it.
pub struct Distinct {
    pub first: ReportedFinding,
    pub scenarios: Vec<String>,
}

/// A finding, with its scenario's id.
type Located<'r> = (&'r str, ReportedFinding);

impl Diff {
    pub fn between(old: &Report, new: &Report) -> Self {
        let (unchanged, added) = shared_and_own(new, old);
        let is_error = |(_, found): &Located| found.finding.severity >= new.fail_on;
        let has_gaps = new.concerns.iter().any(|concern| concern.verdict == Verdict::Inconclusive)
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

        let mut hidden = HashSet::new();
        for hang in new.findings() {
            hidden.extend(hang.finding.behind.iter().map(|leftover| (&hang.case, &leftover.object.kind)));
        }
        // A leak that is absent only because its owner now hangs has not been fixed.
        let is_fixed = |(scenario, found): &Located| {
            let is_leak = found.hidden_by.is_none() && ["orphaned", "residue"].contains(&&*found.finding.rule);
            judged_again(new, scenario, &found.case)
                && !(is_leak && hidden.contains(&(&found.case, &found.finding.object.kind)))
        };
        let (stayed, absent) = shared_and_own(old, new);
        let (fixed, unchecked): (Vec<_>, Vec<_>) = absent.into_iter().partition(is_fixed);
        let remaining = stayed.iter().chain(&unchecked).map(|(_, found)| found.cause.clone()).collect();
        let [new, fixed, unchanged, unchecked] = [added, fixed, unchanged, unchecked].map(distinct);
        Self { new, fixed, unchanged, unchecked, remaining, verdict }
    }
}

/// The findings of `report` that `other` has too, and the rest. The rest includes what only `report` has behind a hang
/// that both have.
fn shared_and_own<'r>(report: &'r Report, other: &Report) -> (Vec<Located<'r>>, Vec<Located<'r>>) {
    let baseline = Baseline::of(other);
    let other = Lookup::new(&baseline);
    let (mut shared, mut own) = (Vec::new(), Vec::new());
    for scenario in &report.scenarios {
        let id = scenario.id.as_str();
        let is_shared: Vec<_> = scenario.findings.iter().map(|found| other.has(id, found)).collect();
        for (found, is_shared) in scenario.findings.iter().zip(&is_shared).filter(|(it, _)| it.hidden_by.is_none()) {
            if *is_shared { &mut shared } else { &mut own }.push((id, found.clone()));
        }
        let is_comparable = |hang: usize| is_shared[hang] && !scenario.findings[hang].finding.diagnosis.racy;
        let leaks = scenario.hidden_leaks().into_iter().filter(|leak| leak.hidden_by.is_some_and(is_comparable));
        own.extend(leaks.filter(|leak| !other.has(id, leak)).map(|leak| (id, leak)));
    }
    (shared, own)
}

/// Errors first, then waived errors, then warnings.
fn distinct(findings: Vec<Located>) -> Vec<Distinct> {
    let (mut groups, mut positions) = (Vec::<Distinct>::new(), BTreeMap::new());
    for (scenario, found) in findings {
        let (sample, finding) = (sample_of(&found.case).to_owned(), &found.finding);
        let key = (sample, finding.rule.clone(), finding.diagnosis.signatures.clone(), found.level());
        let position = *positions.entry(key).or_insert_with(|| {
            groups.push(Distinct { first: found, scenarios: Vec::new() });
            groups.len() - 1
        });
        groups[position].scenarios.push(scenario.to_owned());
    }
    groups.sort_by_cached_key(|group| group.first.level());
    groups
}

pub(super) fn judged_again(report: &Report, scenario: &str, id: &str) -> bool {
    let mut again = report.cases().map(|(_, case)| case).filter(|case| case.id == id).peekable();
    if again.peek().is_none() {
        // A fix may do away with the write that a fault point was named after.
        return ran_in_full(report, scenario);
    }
    again.all(|case| conclusive(case.judged) && case.reason.is_none())
}

fn ran_in_full(report: &Report, id: &str) -> bool {
    let whole = report.runs.iter().map(|run| &run.info).all(|info| {
        let capped = info.points_over_cap.get(id).is_some_and(|left| *left > 0);
        info.broke.is_none() && info.shard.is_none() && !info.filtered && !capped && !info.has_left_out(id)
    });
    let mut scenarios = report.scenarios.iter();
    // Of a scenario that was not asked for, only the references run.
    let was_asked = report.runs.iter().any(|run| run.info.scenarios.iter().any(|asked| asked == id));
    whole && was_asked && scenarios.any(|scenario| scenario.id == id && conclusive(scenario.verdict))
}
