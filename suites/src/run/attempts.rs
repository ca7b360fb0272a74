//! Decides which cases run again to show whether a cause is a race, and what those attempts add to a result.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use crate::causes;
use crate::identity::KnownFindings;
use crate::outcome::{Attempts, CaseResult, Finding, Severity, Verdict};
use crate::verdict::AGAIN;

/// How often a case runs in all once its attempts have disagreed.
const ATTEMPTS_OF_A_RACE: usize = 4;

/// The id under which an attempt is journaled. The first has the number 1, and the id of its case.
pub(super) fn id_of(case: &str, number: usize) -> String {
    if number == 1 { case.to_owned() } else { format!("{case}{AGAIN}{number}") }
}

/// The id of an attempt's case.
pub(super) fn case_of(attempt: &str) -> &str {
    attempt.split(AGAIN).next().unwrap_or(attempt)
}

/// For each cause, the id of the simplest case that shows it at its gravest.
pub(super) fn simplest_cases<'c>(cases: &[&'c CaseResult]) -> BTreeSet<&'c str> {
    let all: Vec<_> = cases.iter().flat_map(|case| case.findings.iter().map(move |finding| (*case, finding))).collect();
    let groups = causes::group(&Vec::from_iter(all.iter().map(|(case, finding)| (case.id.as_str(), *finding))));
    let simplest = |group: &causes::Group| group.findings.iter().copied().min_by_key(|at| Reverse(all[*at].1.severity));
    groups.iter().filter_map(simplest).map(|at| all[at].0.id.as_str()).collect()
}

/// One attempt at a case, with its findings ready for comparison.
struct Attempt<'c> {
    result: &'c CaseResult,
    findings: KnownFindings,
}

impl<'c> Attempt<'c> {
    fn of(result: &'c CaseResult) -> Self {
        let mut findings = KnownFindings::default();
        findings.add(&result.id, &result.findings);
        Self { result, findings }
    }

    fn shows(&self, finding: &Finding) -> bool {
        finding.identities(&self.result.id).iter().all(|identity| self.findings.knows(identity))
    }
}

/// An attempt that was not judged in full says nothing by lacking a finding.
fn count(finding: &Finding, attempts: &[Attempt]) -> Attempts {
    let (failed, others): (Vec<_>, Vec<_>) = attempts.iter().partition(|attempt| attempt.shows(finding));
    let missed = others.iter().filter(|attempt| attempt.result.reason.is_none()).count();
    Attempts { failed: failed.len(), of: failed.len() + missed }
}

/// Whether a case that is worth repeating needs another attempt: its second, or one more to tell how often a race shows.
pub(super) fn needs_another(results: &[&CaseResult]) -> bool {
    let attempts = Vec::from_iter(results.iter().map(|result| Attempt::of(result)));
    let is_race = |finding: &Finding| {
        let Attempts { failed, of } = count(finding, &attempts);
        failed < of
    };
    let mut judged_in_full = results.iter().filter(|attempt| attempt.reason.is_none());
    results.len() < 2
        || (results.len() < ATTEMPTS_OF_A_RACE && judged_in_full.any(|it| it.findings.iter().any(is_race)))
}

/// The result of a case with its further attempts. An error of any attempt stands.
///
/// If the first attempt was inconclusive, the first that was judged in full speaks for the case.
pub(super) fn combine(first: CaseResult, further: &[CaseResult]) -> CaseResult {
    if further.is_empty() {
        return first;
    }
    let mut combined = first.clone();
    let in_full = further.iter().find(|attempt| attempt.reason.is_none());
    if let Some(later) = in_full.filter(|_| first.verdict == Verdict::Inconclusive) {
        combined = CaseResult { id: first.id.clone(), ..later.clone() };
        combined
            .notes
            .extend(first.reason.iter().map(|reason| format!("The first attempt was inconclusive: {reason}")));
    }
    for attempt in further {
        let is_known = Attempt::of(&combined).findings.has(&attempt.id, &attempt.findings);
        let new = attempt.findings.iter().zip(is_known).filter(|(_, is_known)| !is_known).map(|(finding, _)| finding);
        let errors: Vec<_> = new.filter(|finding| finding.severity == Severity::Error).cloned().collect();
        if !errors.is_empty() {
            (combined.verdict, combined.inapplicable) = (Verdict::Fail, false);
            let journal = attempt.journal.iter().map(|journal| format!(", in {journal}")).collect::<String>();
            combined.notes.push(format!("Another attempt showed an error that the first did not{journal}."));
            combined.findings.splice(0..0, errors);
        }
    }
    let attempts = Vec::from_iter(std::iter::once(&first).chain(further).map(Attempt::of));
    for finding in &mut combined.findings {
        finding.attempts = Some(count(finding, &attempts));
    }
    combined
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::outcome::Diagnosis;

    /// `E` is an error and `W` a warning of one cause, `F` the same error on a further object, `X` an error of another, `-` a pass and `?` no verdict.
    fn attempt(letter: char) -> CaseResult {
        let finding = |id: &str, severity| Finding {
            severity,
            diagnosis: Diagnosis { signatures: vec![(id.to_owned(), 1)], ..Diagnosis::default() },
            ..Finding::default()
        };
        let (verdict, findings) = match letter {
            'E' => (Verdict::Fail, vec![finding("one", Severity::Error)]),
            'F' => (Verdict::Fail, vec![finding("further", Severity::Error)]),
            'W' => (Verdict::Pass, vec![finding("one", Severity::Warning)]),
            'X' => (Verdict::Fail, vec![finding("other", Severity::Error)]),
            '-' => (Verdict::Pass, Vec::new()),
            _ => (Verdict::Inconclusive, Vec::new()),
        };
        CaseResult { verdict, findings, reason: (letter == '?').then(String::new), ..CaseResult::default() }
    }

    #[rstest]
    #[case::steady("EE", Verdict::Fail, &[(2, 2)])]
    #[case::a_race_clears_nothing("E---", Verdict::Fail, &[(1, 4)])]
    #[case::no_verdict_does_not_count("E?", Verdict::Fail, &[(1, 1)])]
    #[case::a_warning_is_not_the_error("EWEW", Verdict::Fail, &[(2, 4)])]
    #[case::a_warning_stays_one("WW", Verdict::Pass, &[(2, 2)])]
    #[case::a_further_object_stands("EF", Verdict::Fail, &[(1, 2), (1, 2)])]
    #[case::evidence_replaces_a_lack_of_it("?-", Verdict::Pass, &[])]
    #[case::and_so_does_an_error("?E", Verdict::Fail, &[(1, 1)])]
    #[case::a_later_error_stands("WX--", Verdict::Fail, &[(1, 4), (1, 4)])]
    fn attempts_are_counted(#[case] letters: &str, #[case] verdict: Verdict, #[case] counts: &[(usize, usize)]) {
        let attempts: Vec<_> = letters.chars().map(attempt).collect();
        let combined = combine(attempts[0].clone(), &attempts[1..]);
        let counted = combined.findings.iter().filter_map(|finding| finding.attempts).map(|it| (it.failed, it.of));
        assert_eq!((combined.verdict, Vec::from_iter(counted)), (verdict, counts.to_vec()));
    }

    #[rstest]
    #[case("E", true)]
    #[case("EE", false)]
    #[case("E?", false)]
    #[case("?E", false)]
    #[case("E-", true)]
    #[case("E-E", true)]
    #[case("E-E-", false)]
    fn only_a_race_gets_more_than_two_attempts(#[case] letters: &str, #[case] needed: bool) {
        let attempts: Vec<_> = letters.chars().map(attempt).collect();
        assert_eq!(needs_another(&Vec::from_iter(&attempts)), needed);
    }
}
