use orphanproof_harness::kube::object::Object;
use orphanproof_harness::record::Party;

use super::{Cause, Rule, Violation};
use crate::model::classify::is_foreign;
use crate::model::history::ObjectHistory;
use crate::model::{Model, list};

pub(super) const RULE: Rule = Rule {
    id: "foreign-finalizer",
    summary: "The operator removed a finalizer that it did not add.",
    remedy: "Remove only your own finalizer, and patch objects instead of replacing them with a fresh copy.",
    check,
};

fn check(model: &Model) -> Vec<Violation> {
    let removals = model.judged().filter_map(removal);
    let (overwritten, mut violations): (Vec<_>, Vec<_>) =
        removals.partition(|violation| violation.cause == Cause::FinalizerOverwritten);
    // An operator that replaces its objects does so with all of them, which is one cause.
    let mut overwritten = overwritten.into_iter();
    if let Some(mut first) = overwritten.next() {
        first.related.extend(overwritten.map(|violation| violation.object));
        if !first.related.is_empty() {
            first.message.push_str(&format!(" So did {}.", list(&first.related)));
        }
        violations.push(first);
    }
    violations
}

fn removal(history: &ObjectHistory) -> Option<Violation> {
    let is_others = |finalizer: &str| {
        let by_operator = history.finalized_by(finalizer).is_some_and(|by| by.party == Party::Operator);
        (is_foreign(finalizer) && !by_operator) || history.has_from_third_party(finalizer)
    };
    history.writes().filter(|(_, after)| after.by_operator()).find_map(|(before, after)| {
        // Deleting again with another propagation policy drops the collector's finalizers.
        let is_policy = |finalizer: &str| matches!(finalizer, "orphan" | "foregroundDeletion") && !history.is_owner();
        let mut removed = before.finalizers();
        removed.retain(|f| !after.finalizers().contains(f) && !is_policy(f) && is_others(f));
        let is_overwritten = !history.is_owner() && !before.object.is_terminating();
        let violation = Violation::on(
            if is_overwritten { Cause::FinalizerOverwritten } else { Cause::FinalizerStripped },
            history,
            after.at,
            format_args!("lost {} in a write of the operator, which had not added it.", list(&removed)),
        );
        (!removed.is_empty()).then_some(violation)
    })
}
