use std::collections::HashSet;

use orphanproof_harness::kube::object::ObjectRef;
use orphanproof_harness::record::Request;

use super::{Cause, Rule, Violation};
use crate::journal::Step;
use crate::model::history::{Position, key_of};
use crate::model::requests::{is_denial, is_read};
use crate::model::{LONGEST_QUOTE, Model, shorten};

pub(super) const RULE: Rule = Rule {
    id: "denied",
    summary: "RBAC or admission refused a request of cleanup, and the harness did not cause it.",
    remedy: "Grant the verb in the operator's role. If your own webhook refuses, let it admit changes to a terminating object.",
    check,
};

fn check(model: &Model) -> Vec<Violation> {
    let denials = model.requests().filter(|(_, request)| is_denial(request));
    let (in_cleanup, outside): (Vec<_>, Vec<_>) =
        denials.partition(|(at, _)| model.in_cleanup(*at) && !serves_successor(model, *at));
    // Frameworks probe for rights that they can do without, whatever they are working on.
    let habits = outside.iter().filter(|(_, request)| is_read(request));
    let mut known: HashSet<_> = habits.map(|(_, request)| (&request.verb, &request.resource)).collect();
    let mut violations: Vec<Violation> = Vec::new();
    for (at, request) in &in_cleanup {
        // An uninstall takes the role away from under a controller that is still shutting down.
        let uninstalling = model.has_step(0..*at, |step| matches!(step, Step::Uninstalling))
            && model.current_owner(*at).is_none_or(|owner| !owner.is_delete_requested(*at));
        if uninstalling || !is_for_cleanup(model, *at, request) || !known.insert((&request.verb, &request.resource)) {
            continue;
        }
        let kind = if request.kind.is_empty() { &request.resource } else { &request.kind };
        let object = ObjectRef::new(
            &request.api_version,
            kind,
            request.namespace.as_deref(),
            request.name.as_deref().unwrap_or("*"),
        );
        let message = format!(
            "The operator was not allowed to {} {object}: {}",
            request.verb,
            shorten(&request.message, LONGEST_QUOTE)
        );
        let mut violation = Violation::about(Cause::RequestDenied, object, *at, message);
        violation.mechanism.insert(format!("{} {}", request.verb, request.resource));
        violation.objects.extend(model.with_key(key_of(&violation.object)).next_back().map(|history| history.id));
        violations.push(violation);
    }
    violations
}

/// Whether a successor has taken the deleted owner's name, so that the operator is creating again.
fn serves_successor(model: &Model, at: Position) -> bool {
    let earlier = model.steps.iter().filter(|(when, _)| *when < at).map(|(_, step)| step);
    let last = earlier.rev().find(|step| matches!(step, Step::Deleting { .. } | Step::Expecting { .. }));
    matches!(last, Some(Step::Expecting { .. }))
}

/// A reconcile that races with the garbage collector is refused when it creates something whose owner, ServiceAccount
/// or Role has just gone. A create belongs to the cleanup only if it is of a new kind and the owner then stays.
fn is_for_cleanup(model: &Model, at: Position, request: &Request) -> bool {
    let was_made =
        || model.footprint().any(|(history, _)| history.name.kind == request.kind && history.first().at < at);
    let judged = model.checkpoints().find(|(when, checkpoint)| *when > at && checkpoint.ends_deletion());
    let stays = |(when, _)| model.current_owner(at).is_some_and(|owner| owner.at(when).is_some());
    request.verb != "create" || (!was_made() && judged.is_some_and(stays))
}

/// A sentence on the last request of cleanup that failed, for another rule's message.
pub(super) fn last_refusal(model: &Model, before: Position, kind: Option<&str>) -> Option<String> {
    let (_, request) = model.refusals.last(kind, before)?;
    Some(format!(
        " The last refused request was {} {} ({}): {}.",
        request.verb,
        request.resource,
        request.code,
        shorten(request.message.trim_end_matches('.'), LONGEST_QUOTE)
    ))
}
