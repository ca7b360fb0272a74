//! Decides which cases run again to show whether a cause is a race, and what those attempts add to a result.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::causes;
use crate::identity::KnownFindings;
use crate::outcome::{Attempts, CaseResult, Finding, Severity, Verdict};
use crate::verdict::AGAIN;

/// How often a case runs in all once its attempts have disagreed.
const ATTEMPTS_OF_A_RACE: usize = 4;

/// The id under which a further attempt is journaled. The first has the number 1.
pub(super) fn id_of(case: &str, number: usize) -> String {
    format!("{case}{AGAIN}{number}")
}

/// For each cause, the id of the simplest case that shows it at its gravest, with each of its findings there.
pub(super) fn simplest_cases<'c>(cases: &[&'c CaseResult]) -> Vec<(&'c str, &'c Finding)> {
    let all: Vec<_> = cases.iter().flat_map(|case| case.findings.iter().map(move |finding| (*case, finding))).collect();
    let groups = causes::group(&Vec::from_iter(all.iter().map(|(case, finding)| (case.id.as_str(), *finding))));
    let mut chosen = Vec::new();
    for group in groups {
        let members = || group.findings.iter().map(|at| (all[*at].0.id.as_str(), all[*at].1));
        let simplest = members().min_by_key(|(_, finding)| Reverse(finding.severity)).map(|(case, _)| case);
        chosen.extend(members().filter(|(case, _)| Some(*case) == simplest));
    }
    chosen
}

/// The cases that are to run again.
#[derive(Default)]
pub(super) struct Confirmations {
    /// Whether a case has had findings since the last plan.
    pub has_new_findings: bool,
    /// By case, the findings that it is to show.
    waiting: BTreeMap<String, Vec<Finding>>,
    /// Two workers must not run the same case, since their attempts would get the same number.
    taken: BTreeSet<String>,
}

impl Confirmations {
    /// Replaces the cases that wait. It passes over those that a worker has taken.
    pub fn plan(&mut self, simplest: Vec<(&str, &Finding)>) {
        self.has_new_findings = false;
        self.waiting.clear();
        for (id, finding) in simplest.into_iter().filter(|(id, _)| !self.taken.contains(*id)) {
            self.waiting.entry(id.to_owned()).or_default().push(finding.clone());
        }
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn take(&mut self) -> Option<(String, Vec<Finding>)> {
        self.waiting.pop_first().inspect(|(id, _)| _ = self.taken.insert(id.clone()))
    }

    /// For when no worker runs a case. One that was taken may have further findings to show by then.
    pub fn start_over(&mut self) {
        self.taken.clear();
    }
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

/// Whether a case that has had these further attempts needs another, for the sake of `findings`.
pub(super) fn needs_another(findings: &[&Finding], further: &[&CaseResult]) -> bool {
    let attempts = Vec::from_iter(further.iter().map(|result| Attempt::of(result)));
    let is_race = |finding: &&Finding| {
        let Attempts { failed, of } = count(finding, &attempts);
        failed < of
    };
    further.is_empty() || (further.len() + 1 < ATTEMPTS_OF_A_RACE && findings.iter().any(is_race))
}

/// The result of a case with its further attempts. They clear nothing, and an error that only they show stands too.
pub(super) fn combine(first: CaseResult, further: &[CaseResult]) -> CaseResult {
    if further.is_empty() {
        return first;
    }
    let mut combined = first.clone();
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
    #[case::a_later_error_stands("WX--", Verdict::Fail, &[(1, 4), (1, 4)])]
    fn attempts_are_counted(#[case] letters: &str, #[case] verdict: Verdict, #[case] counts: &[(usize, usize)]) {
        let attempts: Vec<_> = letters.chars().map(attempt).collect();
        let combined = combine(attempts[0].clone(), &attempts[1..]);
        let counted = combined.findings.iter().filter_map(|finding| finding.attempts).map(|it| (it.failed, it.of));
        assert_eq!((combined.verdict, Vec::from_iter(counted)), (verdict, counts.to_vec()));
    }

    #[test]
    fn a_later_plan_adds_the_new_causes_and_hands_out_no_case_twice() {
        let finding = &attempt('E').findings[0];
        let mut confirmations = Confirmations::default();
        let plan_and_take = |confirmations: &mut Confirmations, cases: &[&str]| {
            confirmations.plan(cases.iter().map(|case| (*case, finding)).collect());
            Vec::from_iter(std::iter::from_fn(|| confirmations.take()).map(|(case, _)| case))
        };
        assert_eq!(plan_and_take(&mut confirmations, &["delete"]), ["delete"]);
        assert_eq!(plan_and_take(&mut confirmations, &["delete", "uninstall"]), ["uninstall"]);
        confirmations.start_over();
        assert_eq!(plan_and_take(&mut confirmations, &["delete"]), ["delete"]);
    }

    #[rstest]
    #[case("", true)]
    #[case("E", false)]
    #[case("?", false)]
    #[case("-", true)]
    #[case("-E", true)]
    #[case("-E-", false)]
    fn only_a_race_gets_more_than_one_further_attempt(#[case] letters: &str, #[case] needed: bool) {
        let further: Vec<_> = letters.chars().map(attempt).collect();
        assert_eq!(needs_another(&[&attempt('E').findings[0]], &Vec::from_iter(&further)), needed);
    }
}
