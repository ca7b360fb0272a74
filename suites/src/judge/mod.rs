//! Turns a journal into a verdict.

mod doubts;
mod inventory;
#[cfg(test)]
pub(crate) mod tests;
mod timeline;

use std::collections::BTreeSet;

use crate::evidence::Evidence;
use crate::journal::{Journal, Step};
use crate::outcome::{CaseResult, Finding, Severity, Verdict};
use crate::rules::{self, Hit, Rule, Weight};
use timeline::Narrator;

/// The rules whose findings need a fair wait on a working cluster.
const NEEDS_FAIR_WAIT: [&str; 5] = ["orphaned", "residue", "stuck", "external-leak", "unmet"];

pub(crate) fn judge(journal: &Journal) -> CaseResult {
    let evidence = Evidence::of(journal);
    let mut hits: Vec<_> =
        rules::ALL.iter().flat_map(|rule| (rule.check)(&evidence).into_iter().map(move |hit| (rule, hit))).collect();
    let mut doubts = doubts::find(&evidence, hits.iter().any(|(rule, _)| rule.id == "stuck"));
    doubts.extend(doubts::late_finish(&evidence, hits.iter().any(|(rule, _)| NEEDS_FAIR_WAIT.contains(&rule.id))));
    let undermined = doubts.iter().any(|doubt| doubt.undermines);
    for (rule, hit) in &mut hits {
        let excuse = excuse(&evidence, rule, hit)
            .or((undermined && NEEDS_FAIR_WAIT.contains(&rule.id)).then_some("The evidence is short."));
        if let Some(excuse) = excuse.filter(|_| hit.weight != Weight::Always(Severity::Warning)) {
            hit.weight = Weight::Always(Severity::Warning);
            hit.message = format!("{}. Only a warning: {excuse}", hit.message.trim_end_matches('.'));
        }
    }
    let bad_outcome = hits.iter().any(|(_, hit)| hit.weight == Weight::Always(Severity::Error));
    let mut narrator = Narrator::new(&evidence);
    let mut findings: Vec<_> =
        hits.into_iter().map(|(rule, hit)| finding(&evidence, &mut narrator, rule, hit, bad_outcome)).collect();
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
    let mut seen = BTreeSet::new();
    findings.retain(|finding| seen.insert((finding.rule.clone(), finding.object.clone())));

    let skipped = evidence.steps.iter().find_map(|(_, step)| match step {
        Step::Skipped { reason } => Some(reason.clone()),
        _ => None,
    });
    let doubted = Some(doubts.iter().map(|doubt| doubt.cause.as_str()).collect::<Vec<_>>().join("; "))
        .filter(|causes| !causes.is_empty());
    let (verdict, reason) = match (doubted, skipped) {
        (doubted, _) if bad_outcome => (Verdict::Fail, doubted),
        (Some(causes), _) => (Verdict::Inconclusive, Some(causes)),
        (None, Some(reason)) => (Verdict::Skipped, Some(reason)),
        (None, None) => match doubts::emptiness(&evidence) {
            Some(cause) => (Verdict::Inconclusive, Some(cause.to_owned())),
            None => (Verdict::Pass, None),
        },
    };
    let header = &journal.header;
    CaseResult {
        id: header.case.clone(),
        scenario: header.scenario.clone(),
        verdict,
        reason,
        findings,
        notes: inventory::notes(&evidence),
        footprint: inventory::footprint(&evidence),
        versions: header.versions.clone(),
        fault_fired: header
            .at_fault_point
            .then(|| evidence.has_step(0..evidence.end(), |step| matches!(step, Step::Fault { .. }))),
        duration_ms: journal.entries.last().map_or(0, |entry| entry.at_ms),
        journal: None,
    }
}

/// Why a scenario has asked that this hit not fail the operator.
fn excuse<'a>(evidence: &Evidence<'a>, rule: &Rule, hit: &Hit) -> Option<&'a str> {
    evidence.steps.iter().find_map(|(at, step)| match step {
        Step::Lenient { reason, everything } if *at < hit.at && (*everything || rule.id == "stuck") => {
            Some(reason.as_str())
        }
        _ => None,
    })
}

fn finding(evidence: &Evidence, narrator: &mut Narrator, rule: &Rule, hit: Hit, bad_outcome: bool) -> Finding {
    let object = &hit.object;
    let namespace = object.namespace.as_ref().map(|namespace| evidence.steady(namespace) + "/").unwrap_or_default();
    let is_sample =
        evidence.owners().next().is_some_and(|owner| owner.name.same_kind(object) && owner.name.name == object.name);
    let name = if is_sample { object.name.clone() } else { evidence.steady(&object.name) };
    Finding {
        rule: rule.id.to_owned(),
        severity: match hit.weight {
            Weight::Always(severity) => severity,
            Weight::Circumstantial if bad_outcome => Severity::Error,
            Weight::Circumstantial => Severity::Warning,
        },
        fingerprint: hit
            .entries
            .iter()
            .fold(format!("{}:{}:{namespace}{name}", rule.id, object.kind), |start, entry| start + " " + entry),
        timeline: narrator.timeline(&hit),
        remedy: hit.remedy.unwrap_or(rule.remedy).to_owned(),
        message: hit.message,
        object: hit.object,
        related: hit.related,
        retain: hit.retain,
    }
}
