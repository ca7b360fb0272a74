//! Turns a journal into a verdict. Nothing else sets a severity.

mod circumstances;
mod consequences;
mod diagnosis;
mod experiments;
mod inventory;
mod limitations;
mod reason;
mod severity;
mod signatures;
mod simulated;
#[cfg(test)]
pub(crate) mod tests;
mod timeline;

use std::collections::{BTreeMap, BTreeSet};

pub(crate) use circumstances::AGAIN;
pub(crate) use experiments::writes_in_doubt;
use timeline::Narrator;

use crate::journal::{Journal, Step};
use crate::model::Model;
use crate::outcome::{CaseResult, Finding, Severity, Verdict};
use crate::rules::{self, Rule, Violation};

pub(crate) fn judge(journal: &Journal) -> CaseResult {
    let model = Model::of(journal);
    let violations = rules::check(&model);
    let limitations = limitations::find(&model, &violations);
    let mut narrator = Narrator::new(&model);
    let mut weighed = severity::weigh(&model, violations, &limitations);
    weighed.sort_by_key(|(.., severity)| std::cmp::Reverse(*severity));
    // Later checkpoints see the same survivors again.
    let mut seen = BTreeSet::new();
    weighed.retain(|(rule, violation, _)| {
        let entries =
            if violation.entries.is_empty() { vec![None] } else { violation.entries.iter().map(Some).collect() };
        let keys = entries.into_iter().map(|entry| (rule.id, violation.object.clone(), entry.cloned()));
        keys.filter(|key| seen.insert(key.clone())).count() > 0
    });
    let diagnoses = diagnosis::of(&model, &weighed);
    let findings: Vec<_> = (weighed.into_iter().zip(diagnoses))
        .map(|((rule, violation, severity), (diagnosis, remedy))| Finding {
            severity,
            remedy: remedy.to_owned(),
            diagnosis,
            ..finding(&model, &mut narrator, rule, violation)
        })
        .collect();

    let skipped = model.steps.iter().find_map(|(_, step)| match step {
        Step::Skipped { reason } => Some(reason.clone()),
        _ => None,
    });
    let limited = reason::of(&model, &limitations, &findings);
    let (verdict, reason) = match (limited, skipped) {
        (limited, _) if findings.iter().any(|finding| finding.severity == Severity::Error) => (Verdict::Fail, limited),
        (Some(causes), _) => (Verdict::Inconclusive, Some(causes)),
        (None, Some(reason)) => (Verdict::Skipped, Some(reason)),
        (None, None) => match limitations::emptiness(&model) {
            Some(cause) => (Verdict::Inconclusive, Some(cause.to_owned())),
            None => (Verdict::Pass, None),
        },
    };
    let (footprint, notes) = inventory::of(&model, verdict);
    let header = &journal.header;
    let is_plain_and_finished =
        header.scenario == "delete" && reason.is_none() && findings.iter().all(|finding| finding.rule != "stuck");
    CaseResult {
        id: header.case.clone(),
        scenario: header.scenario.clone(),
        verdict,
        reason,
        inapplicable: verdict == Verdict::Skipped && header.inapplicable,
        findings,
        notes,
        signatures: if is_plain_and_finished { signatures::of_footprint(&model) } else { BTreeMap::new() },
        footprint,
        versions: header.versions.clone(),
        fault_fired: header
            .at_fault_point
            .then(|| model.has_step(0..model.end(), |step| matches!(step, Step::Fault { .. }))),
        duration_ms: model.millis_at(model.end()),
        journal: None,
    }
}

/// Why a case could not pass, whatever became of its owner.
pub(crate) fn doubt(model: &Model) -> Option<String> {
    reason::of(model, &limitations::find(model, &[]), &[])
}

fn finding(model: &Model, narrator: &mut Narrator, rule: &Rule, violation: Violation) -> Finding {
    let (timeline, decisive) = narrator.timeline(&violation);
    Finding {
        rule: rule.id.to_owned(),
        fingerprint: fingerprint(model, rule.id, &violation),
        timeline,
        decisive,
        behind: signatures::behind(model, &violation),
        message: violation.message,
        object: violation.object,
        related: violation.related,
        retain: violation.retain,
        ..Finding::default()
    }
}

fn fingerprint(model: &Model, rule: &str, violation: &Violation) -> String {
    let (object, normalize) = (&violation.object, |text: &str| model.normalize_name(text));
    let namespace = object.namespace.as_ref().map(|namespace| normalize(namespace) + "/").unwrap_or_default();
    let is_sample =
        model.owners().next().is_some_and(|owner| owner.name.same_kind(object) && owner.name.name == object.name);
    let name = if is_sample { object.name.clone() } else { normalize(&object.name) };
    let entries: BTreeSet<_> = violation.entries.iter().map(|path| model.header().names.mask(path)).collect();
    entries.iter().fold(format!("{rule}:{}:{namespace}{name}", object.kind), |start, entry| start + " " + entry)
}
