//! Damage to what belongs to no owner: users' objects, retained ones, and what was already there.

use orphanproof_harness::object::{Object, is_timestamp};
use orphanproof_harness::record::{Op, Party};

use super::destroyed;
use crate::evidence::Evidence;
use crate::evidence::footprint::is_startup;
use crate::evidence::history::{Life, Position, Version};
use crate::evidence::leaves::{EMPTY, covers, is_below, leaves, outermost};
use crate::journal::{Look, Role, Step};
use crate::rules::{Hit, list};

pub(super) fn check(evidence: &Evidence, at: Position, look: Look) -> Vec<Hit> {
    let first_deletion =
        evidence.steps.iter().find(|(_, step)| matches!(step, Step::Deleting { .. })).map_or(at, |(at, _)| *at);
    let settled = look.ends_deletion() && evidence.all_gone(at);
    let judge = |life: &Life| match life.role {
        Some(Role::Need | Role::Bystander) => {
            let what = if life.role == Some(Role::Need) { "is the user's" } else { "has nothing to do with the owner" };
            destroyed(evidence, life, 0, at, what).or_else(|| altered(life, at, what).filter(|_| settled))
        }
        Some(_) => None,
        None if evidence.is_retained(life) && life.first().at < first_deletion => {
            // What the install made goes with the uninstall, retained or not.
            let uninstalled = life.deletion().is_some_and(|deletion| deletion.party() == Some(Party::Installer));
            destroyed(evidence, life, first_deletion, at, "is declared to stay").filter(|_| !uninstalled)
        }
        None if life.creation().is_some_and(|creation| creation.party() != Some(Party::Installer)) => None,
        None if life.deletion().is_none() && !life.versions.iter().any(Version::by_operator) => None,
        None if is_startup(evidence, life) || life.is("coordination.k8s.io", "Lease") => None,
        None if is_operators_doing(evidence, life) => destroyed(evidence, life, 0, at, "was there before any owner"),
        None => lost_entries(evidence, life, at).filter(|_| settled),
    };
    evidence.lives.iter().filter_map(judge).collect()
}

/// Whether the operator deleted an object, or gave it an owner that then went.
fn is_operators_doing(evidence: &Evidence, life: &Life) -> bool {
    let Some(deletion) = life.deletion() else { return false };
    let is_ours = |owner: &Life| owner.is_owner() || evidence.footprint.parts.contains_key(&owner.id);
    let adopted =
        deletion.object.owner_references().iter().any(|owner| evidence.life(owner.text("/uid")).is_some_and(is_ours));
    // Restarting a Pod that its controller replaces destroys nothing.
    let replaceable = life.is("", "Pod") && !life.first().object.owner_references().is_empty();
    adopted || (deletion.by_operator() && !replaceable && evidence.current_owner(deletion.at).is_some())
}

/// A hit if the fields that the user supplied have changed.
pub(super) fn altered(life: &Life, at: Position, what: &str) -> Option<Hit> {
    let (before, now) = (leaves(life.first().object), leaves(life.at(at)?));
    let is_changed = |path: &&String| match before.get(*path).map(String::as_str) {
        None => false,
        // An empty table is there to be filled.
        Some("" | EMPTY) => !covers(&now, path),
        Some(value) => now.get(*path).is_none_or(|now| now != value),
    };
    let changed = outermost(life.supplied?.iter().filter(is_changed).map(String::as_str));
    let writer = life.versions.iter().rfind(|version| {
        version.at < at && version.op == Some(Op::Modified) && version.party() != Some(Party::Harness)
    })?;
    (!changed.is_empty()).then(|| {
        Hit::on(life, at, format_args!("{what}, and {} changed; {} wrote to it last.", list(changed), writer.author()))
    })
}

/// A hit if the operator took out of a shared object what was there before any owner.
fn lost_entries(evidence: &Evidence, life: &Life, at: Position) -> Option<Hit> {
    let for_an_owner =
        |write: &Version| write.at < at && write.by_operator() && evidence.current_owner(write.at).is_some();
    let writes = life.writes().filter(|(_, after)| for_an_owner(after));
    let writes: Vec<_> = writes.map(|(before, after)| (leaves(before.object), leaves(after.object))).collect();
    let (original, now) = (&writes.first()?.0, leaves(life.at(at)?));
    let removed_by_operator =
        |path: &str| writes.iter().any(|(before, after)| covers(before, path) && !covers(after, path));
    let counts = |path: &str, value: &str| !is_below(path, "status") && !is_timestamp(value) && value != EMPTY;
    let lost =
        original.iter().filter(|(path, value)| counts(path, value) && !covers(&now, path) && removed_by_operator(path));
    let lost = outermost(lost.map(|(path, _)| path.as_str()));
    (!lost.is_empty())
        .then(|| Hit::on(life, at, format_args!("has lost {}, which it had before any owner.", list(lost))))
}
