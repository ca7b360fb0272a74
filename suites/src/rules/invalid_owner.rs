use orphanproof_harness::kube::object::Object;

use super::{Cause, Rule, Violation};
use crate::model::Model;
use crate::model::history::ObjectHistory;

pub(super) const RULE: Rule = Rule {
    id: "invalid-owner",
    summary: "The owner is namespaced, and the dependent is cluster-scoped or in another namespace.",
    remedy: "Drop the owner reference, mark the object with the owner's UID, and delete it in a finalizer.",
    check,
};

fn check(model: &Model) -> Vec<Violation> {
    model.judged().filter_map(|history| first_invalid(model, history)).collect()
}

fn first_invalid(model: &Model, history: &ObjectHistory) -> Option<Violation> {
    let is_part = model.attribution.parts.contains_key(&history.id);
    // A reference that was there before the case is not this case's doing.
    let found = Some(history.first())
        .filter(|first| first.op.is_none())
        .map_or(&[][..], |first| first.object.owner_references());
    history.versions.iter().filter(|version| version.by_operator() || is_part).find_map(|version| {
        let references = version.object.owner_references().iter().filter(|reference| !found.contains(reference));
        let mut owners = references
            .filter_map(|reference| model.by_uid(reference.text("/uid")))
            .filter(|owner| model.attribution.is_judged(owner.id));
        let owner =
            owners.find(|owner| owner.name.namespace.is_some() && owner.name.namespace != history.name.namespace)?;
        let effect = match history.name.namespace {
            None => "is cluster-scoped, so the garbage collector never removes it for its namespaced owner",
            Some(_) => {
                "is in another namespace, so the garbage collector may remove it at any time, though it has the owner"
            }
        };
        Some(
            Violation::on(Cause::InvalidOwnerReference, history, version.at, format_args!("{effect} {}.", owner.name))
                .with([owner]),
        )
    })
}
