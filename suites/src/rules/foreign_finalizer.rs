use orphanproof_harness::object::Object;
use orphanproof_harness::record::Party;

use super::{Hit, Rule, Weight, list};
use crate::evidence::Evidence;
use crate::evidence::history::{Life, is_foreign};
use crate::outcome::Severity;

pub(super) const RULE: Rule = Rule {
    id: "foreign-finalizer",
    summary: "The operator removed a finalizer that it did not add.",
    remedy: "Remove only your own finalizer, and patch objects instead of replacing them with a fresh copy.",
    check,
};

fn check(evidence: &Evidence) -> Vec<Hit> {
    let removals = evidence.lives.iter().filter_map(removal);
    let (warnings, mut hits): (Vec<_>, Vec<_>) =
        removals.partition(|hit| hit.weight == Weight::Always(Severity::Warning));
    // An operator that replaces its objects does so with all of them, which is one cause.
    let mut warnings = warnings.into_iter();
    if let Some(mut first) = warnings.next() {
        first.related.extend(warnings.map(|hit| hit.object));
        if !first.related.is_empty() {
            first.message.push_str(&format!(" So did {}.", list(&first.related)));
        }
        hits.push(first);
    }
    hits
}

fn removal(life: &Life) -> Option<Hit> {
    let is_others = |finalizer: &str| {
        let by_operator = life.finalized_by(finalizer).is_some_and(|by| by.party == Party::Operator);
        (is_foreign(finalizer) && !by_operator) || life.has_from_third_party(finalizer)
    };
    life.writes().filter(|(_, after)| after.by_operator()).find_map(|(before, after)| {
        // Deleting again with another propagation policy drops the collector's finalizers.
        let is_policy = |finalizer: &str| matches!(finalizer, "orphan" | "foregroundDeletion") && !life.is_owner();
        let mut removed = before.finalizers();
        removed.retain(|f| !after.finalizers().contains(f) && !is_policy(f) && is_others(f));
        let hit = Hit::on(
            life,
            after.at,
            format_args!("lost {} in a write of the operator, which had not added it.", list(&removed)),
        );
        (!removed.is_empty()).then(|| hit.warning_if(!life.is_owner() && !before.object.is_terminating()))
    })
}
