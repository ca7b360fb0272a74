mod others;
mod outside;
mod owners;
mod startup;
mod survivor;

use std::collections::HashMap;

use super::{Cause, Rule, Violation};
use crate::model::Model;
use crate::model::history::{Id, ObjectHistory, Position};

pub(super) const RULE: Rule = Rule {
    id: "collateral",
    summary: "Something that must survive is gone or changed.",
    remedy: "Delete only what carries this owner's UID, with a UID precondition. Take one owner out of a shared \
             object instead of deleting it, and never put an owner reference on a user's object.",
    check,
};

fn check(model: &Model) -> Vec<Violation> {
    let at_checkpoint = |(at, checkpoint)| {
        let mut violations = others::check(model, at, checkpoint);
        violations.extend(owners::check(model, at, checkpoint));
        violations.extend(outside::check(model, at));
        violations.extend(startup::check(model, at));
        fold_into_namespaces(model, violations, at)
    };
    model.checkpoints().flat_map(at_checkpoint).collect()
}

/// What went with a namespace that was wrongly deleted has no cause of its own.
fn fold_into_namespaces(model: &Model, violations: Vec<Violation>, at: Position) -> Vec<Violation> {
    let is_lost_namespace = |id: &Id| model.objects[*id].is("", "Namespace") && !model.objects[*id].is_live(at);
    let (mut namespaces, mut others): (Vec<_>, Vec<_>) =
        violations.into_iter().partition(|violation| violation.objects.first().is_some_and(is_lost_namespace));
    let index: HashMap<_, _> =
        namespaces.iter().enumerate().map(|(index, violation)| (violation.object.name.clone(), index)).collect();
    others.retain(|violation| {
        let around =
            violation.object.namespace.as_ref().and_then(|name| index.get(name)).map(|index| &mut namespaces[*index]);
        let Some(around) = around.filter(|around| around.cause == violation.cause) else { return true };
        around.related.push(violation.object.clone());
        false
    });
    namespaces.extend(others);
    namespaces
}

/// A violation if an object's deletion began between `since` and `at`, and the harness did not cause it.
///
/// `what` says why it had to stay: "is the user's".
fn destroyed(model: &Model, history: &ObjectHistory, since: Position, at: Position, what: &str) -> Option<Violation> {
    let deletion = history.deletion().filter(|deletion| deletion.op.is_some() && (since..at).contains(&deletion.at))?;
    let mut chain = std::iter::once(history.id)
        .chain(model.attribution.ancestors(history.id).filter(|id| !model.objects[*id].is_owner()));
    if chain.any(|id| model.removed_by_harness(&model.objects[id], deletion.at)) {
        return None;
    }
    let by = deletion.by.map_or(String::new(), |_| format!(" by {}", deletion.author()));
    let deleted = model.current_owner(deletion.at).filter(|owner| owner.is_delete_requested(deletion.at));
    let when = deleted.map_or(String::new(), |owner| format!(" That followed the deletion of {}.", owner.name));
    let adoption = history.adoption(deletion.at).filter(|_| !deletion.by_operator());
    let why = adoption.map_or("", |_| " The operator had given it an owner reference.");
    Some(Violation {
        happened: deletion.at,
        decisive: adoption,
        ..Violation::on(Cause::Damage, history, at, format_args!("{what}, and was deleted{by}.{why}{when}"))
    })
}
