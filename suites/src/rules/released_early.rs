use orphanproof_harness::force::HOLD;
use orphanproof_harness::object::Object;
use orphanproof_harness::record::Party;

use super::{Hit, Rule};
use crate::evidence::Evidence;
use crate::evidence::history::{Life, Position, own_finalizers};

pub(super) const RULE: Rule = Rule {
    id: "released-early",
    summary: "The operator removed its finalizer while the harness held a dependent that it had deleted.",
    remedy: "Keep the finalizer until a read of the dependent returns NotFound. An accepted delete is not yet a removal.",
    check,
};

fn check(evidence: &Evidence) -> Vec<Hit> {
    let mut hits = Vec::new();
    for owner in evidence.owners() {
        let Some(at) = release(owner) else { continue };
        for (id, _) in evidence.footprint.parts.iter().filter(|(_, part)| part.owner == owner.id) {
            let life = &evidence.lives[*id];
            let (Some(object), Some(deletion)) = (life.at(at), life.deletion()) else { continue };
            // With no audit log the deleter is unknown, but the collector waits for the owner.
            let by_operator = matches!(deletion.party(), Some(Party::Operator) | None);
            // Deleting a CRD only after the release leaves it served for longer still.
            let was_its_task = if deletion.at < at { by_operator } else { object.is_crd() && deletion.by_operator() };
            if was_its_task && object.finalizers().contains(&HOLD) {
                let state = if object.is_crd() { "was still served" } else { "was still terminating" };
                let story = format!("{state} when the operator released {}.", owner.name);
                hits.push(Hit::on(life, at, story).with([owner]).warning_if(!object.is_crd()));
            }
        }
    }
    hits
}

/// When the last of the operator's finalizers came off a terminating owner.
fn release(owner: &Life) -> Option<Position> {
    let (_, after) = owner.writes().find(|(before, after)| {
        let had = own_finalizers(before.object);
        before.object.is_terminating() && !had.is_empty() && had.iter().all(|own| !after.finalizers().contains(own))
    })?;
    (after.party() != Some(Party::Harness)).then_some(after.at)
}
