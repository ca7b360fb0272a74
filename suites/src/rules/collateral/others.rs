//! Damage to what belongs to no owner: users' objects, retained ones, and what was already there.

use orphanproof_harness::object::{Object, is_timestamp};
use orphanproof_harness::record::Party;

use super::destroyed;
use crate::evidence::Evidence;
use crate::evidence::footprint::is_startup;
use crate::evidence::history::{Life, Position, Version};
use crate::evidence::leaves::{EMPTY, Leaves, covers, is_below, leaves, outermost};
use crate::journal::{Look, Role, Step};
use crate::rules::{Hit, list};

pub(super) fn check(evidence: &Evidence, at: Position, look: Look) -> Vec<Hit> {
    let settled = look.ends_deletion() && evidence.all_gone(at);
    let judge = |life: &Life| match life.role {
        Some(Role::Need | Role::Bystander) => {
            let what = if life.role == Some(Role::Need) { "is the user's" } else { "has nothing to do with the owner" };
            let hit =
                destroyed(evidence, life, 0, at, what).map(|hit| hit.warning_if(went_with_install(evidence, life)));
            hit.or_else(|| altered(evidence, life, at, what).filter(|_| settled))
        }
        Some(_) => None,
        None if evidence.header().made_for_earlier_needs.contains(life.uid()) => None,
        None if let Some(since) = retained_since(evidence, life, at) => {
            // What the install made goes with the uninstall, retained or not.
            let uninstalled = life.deletion().is_some_and(|deletion| deletion.party() == Some(Party::Installer));
            destroyed(evidence, life, since, at, "is declared to stay").filter(|_| !uninstalled)
        }
        None if life.creation().is_some_and(|creation| creation.party() != Some(Party::Installer)) => None,
        None if life.deletion().is_none() && !life.versions.iter().any(Version::by_operator) => None,
        None if is_startup(evidence, life) || life.is("coordination.k8s.io", "Lease") => None,
        None if is_operators_doing(evidence, life) => destroyed(evidence, life, 0, at, "was there before any owner"),
        None => lost_entries(evidence, life, at).filter(|_| settled),
    };
    evidence.lives.iter().filter_map(judge).collect()
}

/// From when an object is held to its `retain` line: the first deletion that the harness began
/// after it was made. On a shared cluster the line may also match strangers' objects.
fn retained_since(evidence: &Evidence, life: &Life, at: Position) -> Option<Position> {
    let is_ours = evidence.header().exclusive || evidence.footprint.parts.contains_key(&life.id);
    let mut binding = evidence.header().retain.iter().filter(|retain| retain.entry.is_none() && !retain.may_go);
    (is_ours && !life.comes_with_namespace() && binding.any(|retain| retain.objects.matches(&life.name))).then(|| {
        let mut later = evidence.steps.iter().filter(|(when, _)| *when > life.first().at);
        later.find(|(_, step)| matches!(step, Step::Deleting { .. })).map_or(at, |(when, _)| *when)
    })
}

/// Whether an uninstall took the namespace or the kind of an object, and so the object.
fn went_with_install(evidence: &Evidence, life: &Life) -> bool {
    life.deletion().is_some_and(|deletion| {
        matches!(deletion.party(), Some(Party::Kubernetes) | None)
            && evidence.has_step(0..deletion.at, |step| matches!(step, Step::Uninstalling))
    })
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

/// A hit if the fields that the user supplied have changed, and the operator may have done it.
fn altered(evidence: &Evidence, life: &Life, at: Position, what: &str) -> Option<Hit> {
    let is_suspect = |write: &Version| matches!(write.party(), Some(Party::Operator | Party::Other) | None);
    let writes = life.writes().filter(|(_, after)| after.at < at && is_suspect(after));
    let writes: Vec<_> = writes.map(|(before, after)| (leaves(before.object), leaves(after.object), after)).collect();
    writes.first()?;
    let (original, now) = (leaves(life.first().object), leaves(life.at(at)?));
    let differs = |before: &Leaves, after: &Leaves, path: &str| match before.get(path).map(String::as_str) {
        None => false,
        // An empty table is there to be filled.
        Some("" | EMPTY) => !covers(after, path),
        Some(value) => after.get(path).is_none_or(|now| now != value),
    };
    let changer = |path: &str| writes.iter().rfind(|(before, after, _)| differs(before, after, path));
    let changed = life.supplied?.iter().map(String::as_str).filter(|path| differs(&original, &now, path));
    let changed: Vec<_> = changed.filter_map(|path| Some((path, changer(path)?.2))).collect();
    let (_, writer) = changed.iter().max_by_key(|(_, writer)| writer.by_operator())?;
    let paths = list(outermost(changed.iter().map(|(path, _)| *path)));
    let hit = Hit::on(life, at, format_args!("{what}, and {paths} changed in a write of {}.", writer.author()));
    Some(hit.warning_if(!evidence.header().exclusive && writer.party() == Some(Party::Other)))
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
    let story = format!("has lost {}, which it had before any owner.", list(&lost));
    (!lost.is_empty()).then(|| Hit::on(life, at, story).at_entries(evidence, &lost))
}
