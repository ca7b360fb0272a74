//! Damage to what belongs to no owner: users' objects, retained ones, and what was already there.

use std::collections::BTreeSet;

use orphanproof_harness::kube::object::{Object, is_timestamp};
use orphanproof_harness::record::Party;

use super::destroyed;
use crate::journal::{Checkpoint, Role, Step};
use crate::model::classify::Class;
use crate::model::history::{ObjectHistory, Position, Version};
use crate::model::leaves::{EMPTY, Leaves, covers, is_below, leaves, outermost};
use crate::model::names::{BY_NAME, BY_NAMESPACE};
use crate::model::residues::is_stamp;
use crate::model::{Model, list};
use crate::rules::retain::retain_lines;
use crate::rules::{Cause, Violation};

pub(super) fn check(model: &Model, at: Position, checkpoint: Checkpoint) -> Vec<Violation> {
    let settled = checkpoint.ends_deletion() && model.all_gone(at);
    let judge = |history: &ObjectHistory| match history.role {
        Some(Role::Bystander) if went_with_a_dependent(model, history) => None,
        Some(Role::Need | Role::Bystander) => {
            let what =
                if history.role == Some(Role::Need) { "is the user's" } else { "has nothing to do with the owner" };
            let violation = destroyed(model, history, 0, at, what).map(|violation| {
                violation.because(if went_with_install(model, history) {
                    Cause::RemovedByUninstall
                } else {
                    Cause::Damage
                })
            });
            violation.or_else(|| altered(model, history, at, what).filter(|_| settled))
        }
        Some(role @ (Role::AtOwnName | Role::AtUnmadeName)) => namesake(model, history, role, at, settled),
        Some(_) => None,
        None if let Some(violation) = lost_in_a_cleanup(model, history, at) => Some(violation),
        None if model.header().made_for_no_owner.contains(history.uid()) => None,
        None if let Some(since) = retained_since(model, history, at) => {
            // What the install made goes with the uninstall, retained or not.
            let is_uninstall = |it: &Version| it.party() == Some(Party::Installer) && model.is_uninstalled(it.at);
            let uninstalled = history.deletion().is_some_and(is_uninstall);
            destroyed(model, history, since, at, "is declared to stay").filter(|_| !uninstalled)
        }
        None if history.creation().is_some_and(|creation| creation.party() != Some(Party::Installer)) => None,
        None if history.deletion().is_none() && !history.versions.iter().any(Version::by_operator) => None,
        None if model.is_startup(history) || history.class == Class::Lease => None,
        None if model.is_removed_in_control_run(&history.name.to_string()) => None,
        None if is_operators_doing(model, history) => {
            let violation = destroyed(model, history, 0, at, "was there before any owner")?;
            Some(Violation { by_timing: history.deletion().filter(|it| it.by_operator()).map(|it| it.at), ..violation })
        }
        None => lost_entries(model, history, at).filter(|_| settled),
    };
    model.judged().filter_map(judge).collect()
}

/// Whether an object is in a Namespace that was made for an owner, and has been deleted.
fn went_with_a_dependent(model: &Model, history: &ObjectHistory) -> bool {
    let mut namespaces = model.footprint().map(|(it, _)| it).filter(|it| it.is("", "Namespace"));
    namespaces.any(|it| history.name.namespace.as_ref() == Some(&it.name.name) && it.deletion().is_some())
}

/// What was made for the install or for a need must outlast an owner's cleanup, since its subject lives on.
fn lost_in_a_cleanup(model: &Model, history: &ObjectHistory, at: Position) -> Option<Violation> {
    let deletion = history.deletion().filter(|deletion| model.in_cleanup(deletion.at))?;
    let is_before_any_owner = model.owners().all(|owner| owner.first().at > history.first().at);
    let what = if model.is_startup(history) && is_before_any_owner {
        "is the operator's own, for all owners"
    } else {
        // An owner may claim a spare that a need has kept ready.
        let is_claimed = model.names_an_owner(&deletion.object.to_string());
        // A namespace is emptied in any order, so a need in it may outlast what was made for it.
        let needs_stay = model.created_needs().next().is_some()
            && !model.created_needs().any(|need| model.removed_by_harness(need, deletion.at));
        history.creation().filter(|_| is_before_any_owner && needs_stay && !is_claimed)?;
        "was made before any owner, for a need that lives"
    };
    // A process that ends or starts may make its objects anew.
    let changes_processes =
        |step: &Step| step.starts_controllers() || matches!(step, Step::ControllersDown { .. } | Step::Uninstalling);
    let has_another_reason = model.has_step(0..deletion.at, changes_processes)
        || model.created_needs().any(|need| !need.is_live(deletion.at))
        || matches!(history.class, Class::Lease | Class::RunsOnce)
        || model.is_removed_in_control_run(&history.name.to_string());
    if has_another_reason || !is_operators_doing(model, history) {
        return None;
    }
    let by_timing = Some(deletion.at).filter(|_| deletion.by_operator());
    Some(Violation { by_timing, ..destroyed(model, history, 0, at, what)? })
}

/// A user's object at a name that the operator uses may be read and reported, but not changed or deleted.
fn namesake(model: &Model, history: &ObjectHistory, role: Role, at: Position, settled: bool) -> Option<Violation> {
    // The operator makes an object its own by writing to it. A name with an owner's name and namespace is nobody else's.
    let is_adopted = history.versions.iter().any(|it| it.by_operator() && history.is_live(it.at))
        || model.owners().any(|owner| model.mention(&history.name.name, owner) == BY_NAME | BY_NAMESPACE);
    let (what, cause) = match role {
        Role::AtOwnName if is_adopted => ("was the user's before the owner existed", Cause::TakenOverByName),
        Role::AtOwnName => ("is the user's, was never adopted by the operator", Cause::DamageWithoutAdoption),
        _ => ("is the user's, at a name that the operator does not create for this sample", Cause::DamageAtUnmadeName),
    };
    let changed = || altered(model, history, at, what).filter(|_| settled).map(|it| it.because(Cause::TakenOverByName));
    destroyed(model, history, 0, at, what).map(|violation| violation.because(cause)).or_else(changed)
}

/// From when an object is held to its `retain` line: the first deletion or change of release
/// after it was made. On a shared cluster the line may also match strangers' objects.
fn retained_since(model: &Model, history: &ObjectHistory, at: Position) -> Option<Position> {
    let is_ours = model.header().exclusive || model.attribution.parts.contains_key(&history.id);
    let mut binding = model.header().retain.iter().filter(|retain| retain.entry.is_none() && !retain.may_go);
    (is_ours && history.class != Class::NamespaceDefault && binding.any(|retain| model.is_about(retain, &history.name)))
        .then(|| {
            let mut later = model.steps.iter().filter(|(when, _)| *when > history.first().at);
            later
                .find(|(_, step)| matches!(step, Step::Deleting { .. } | Step::Switching { .. }))
                .map_or(at, |(when, _)| *when)
        })
}

/// Whether an uninstall took the namespace or the kind of an object, and so the object.
fn went_with_install(model: &Model, history: &ObjectHistory) -> bool {
    history.deletion().is_some_and(|deletion| {
        matches!(deletion.party(), Some(Party::Kubernetes) | None)
            && model.has_step(0..deletion.at, |step| matches!(step, Step::Uninstalling))
    })
}

/// Whether the operator deleted an object, or gave it an owner that then went.
fn is_operators_doing(model: &Model, history: &ObjectHistory) -> bool {
    let Some(deletion) = history.deletion() else { return false };
    let is_ours = |owner: &ObjectHistory| owner.is_owner() || model.attribution.parts.contains_key(&owner.id);
    let adopted =
        deletion.object.owner_references().iter().any(|owner| model.by_uid(owner.text("/uid")).is_some_and(is_ours));
    // Restarting a Pod that its controller replaces destroys nothing.
    let replaceable = history.is("", "Pod") && !history.first().object.owner_references().is_empty();
    adopted || (deletion.by_operator() && !replaceable && model.current_owner(deletion.at).is_some())
}

/// A violation if the fields that the user supplied have changed, and the operator may have done it.
fn altered(model: &Model, history: &ObjectHistory, at: Position, what: &str) -> Option<Violation> {
    let is_suspect = |write: &Version| matches!(write.party(), Some(Party::Operator | Party::Other) | None);
    let writes = history.writes().filter(|(_, after)| after.at < at && is_suspect(after));
    let writes: Vec<_> = writes.map(|(before, after)| (leaves(before.object), leaves(after.object), after)).collect();
    writes.first()?;
    let (original, now) = (leaves(history.first().object), leaves(history.at(at)?));
    let differs = |before: &Leaves, after: &Leaves, path: &str| match before.get(path).map(String::as_str) {
        None => false,
        // An empty table is there to be filled.
        Some("" | EMPTY) => !covers(after, path),
        Some(value) => after.get(path).is_none_or(|now| now != value),
    };
    let changer = |path: &str| writes.iter().rfind(|(before, after, _)| differs(before, after, path));
    // A user who leaves out `replicas` means the default.
    let supplied = history.supplied?;
    let is_the_users = |path: &&String| supplied.contains(*path) || (is_below(path, "spec") && now.contains_key(*path));
    let is_changed = |path: &&str| differs(&original, &now, path) && !model.is_entry_retained(&history.name, path);
    let changed = original.keys().filter(is_the_users).map(String::as_str).filter(is_changed);
    let changed: Vec<_> = changed.filter_map(|path| Some((path, changer(path)?.2))).collect();
    let (_, writer) = changed.iter().max_by_key(|(_, writer)| writer.by_operator())?;
    let paths = Vec::from_iter(changed.iter().map(|(path, _)| *path));
    let is_for_a_live_owner = history.role == Some(Role::Need) && !model.in_cleanup(writer.at);
    let is_stamped =
        |path: &str| is_below(path, "metadata.annotations") && now.get(path).is_some_and(|value| is_stamp(value));
    let cause = match writer.party() {
        _ if changed.iter().all(|(path, _)| is_stamped(path)) => Cause::Bookkeeping,
        Some(Party::Other) if !model.header().exclusive => Cause::PossibleDamage,
        Some(Party::Operator) if is_for_a_live_owner => Cause::ChangeNotUndone,
        _ => Cause::Damage,
    };
    let story = format!("{what}, and {} changed in a write of {}.", list(outermost(paths.clone())), writer.author());
    let retain = retain_lines(model, &history.name, &paths).filter(|_| cause != Cause::Damage && is_for_a_live_owner);
    Some(Violation { happened: writer.at, retain, ..Violation::on(cause, history, at, story) })
}

/// A violation if the operator took out of a shared object what was there before any owner.
fn lost_entries(model: &Model, history: &ObjectHistory, at: Position) -> Option<Violation> {
    let for_an_owner =
        |write: &Version| write.at < at && write.by_operator() && model.current_owner(write.at).is_some();
    let writes = history.writes().filter(|(_, after)| for_an_owner(after));
    let writes: Vec<_> =
        writes.map(|(before, after)| (leaves(before.object), leaves(after.object), after.at)).collect();
    let (original, now) = (&writes.first()?.0, leaves(history.at(at)?));
    // A text that the operator added to is a list, whose words must stay. Any other is one value, which it may change.
    let keeps_words =
        |state: &Leaves, path: &str| state.get(path).is_some_and(|text| words(&original[path]).is_subset(&words(text)));
    let was_added_to = |path: &str| {
        !is_stamp(&original[path])
            && writes.iter().any(|(_, after, _)| after.get(path) != original.get(path) && keeps_words(after, path))
    };
    let has = |state: &Leaves, path: &str| {
        covers(state, path) && (!state.contains_key(path) || keeps_words(state, path) || !was_added_to(path))
    };
    let removal = |path: &str| {
        let (.., at) = writes.iter().rfind(|(before, after, _)| has(before, path) && !has(after, path))?;
        Some(*at).filter(|_| !model.is_removed_in_control_run(&format!("{} {path}", history.name)))
    };
    let counts = |path: &str, value: &str| !is_below(path, "status") && !is_timestamp(value) && value != EMPTY;
    let lost =
        original.iter().filter(|(path, value)| counts(path, value) && !has(&now, path) && removal(path).is_some());
    let lost = outermost(lost.map(|(path, _)| path.as_str()));
    let story = if lost.iter().all(|path| now.contains_key(*path)) {
        format!("has lost text at {}, which it had before any owner.", list(&lost))
    } else {
        format!("has lost {}, which it had before any owner.", list(&lost))
    };
    let happened = lost.iter().filter_map(|path| removal(path)).max()?;
    let violation = Violation::on(Cause::Damage, history, at, story).at_entries(model, &lost);
    Some(Violation { happened, by_timing: Some(happened), ..violation })
}

fn words(text: &str) -> BTreeSet<&str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect()
}
