use orphanproof_harness::object::Object;

use super::{Hit, Rule};
use crate::evidence::Evidence;
use crate::evidence::history::Life;

pub(super) const RULE: Rule = Rule {
    id: "invalid-owner",
    summary: "The owner is namespaced, and the dependent is cluster-scoped or in another namespace.",
    remedy: "Drop the owner reference, mark the object with the owner's UID, and delete it in a finalizer.",
    check,
};

fn check(evidence: &Evidence) -> Vec<Hit> {
    evidence.lives.iter().filter_map(|life| first_invalid(evidence, life)).collect()
}

fn first_invalid(evidence: &Evidence, life: &Life) -> Option<Hit> {
    let is_part = evidence.footprint.parts.contains_key(&life.id);
    // A reference that was there before the case is not this case's doing.
    let found =
        Some(life.first()).filter(|first| first.op.is_none()).map_or(&[][..], |first| first.object.owner_references());
    life.versions.iter().filter(|version| version.by_operator() || is_part).find_map(|version| {
        let references = version.object.owner_references().iter().filter(|reference| !found.contains(reference));
        let mut owners = references.filter_map(|reference| evidence.life(reference.text("/uid")));
        let owner =
            owners.find(|owner| owner.name.namespace.is_some() && owner.name.namespace != life.name.namespace)?;
        let effect = match life.name.namespace {
            None => "is cluster-scoped, so the garbage collector never removes it for its namespaced owner",
            Some(_) => {
                "is in another namespace, so the garbage collector may remove it at any time, though it has the owner"
            }
        };
        Some(Hit::on(life, version.at, format_args!("{effect} {}.", owner.name)).with([owner]))
    })
}
