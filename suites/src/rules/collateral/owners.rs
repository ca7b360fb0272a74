//! Damage to an owner that was not deleted, or to what an owner was promised to keep.

use orphanproof_harness::api::Propagation;
use orphanproof_harness::object::Object;
use orphanproof_harness::record::Party;

use super::destroyed;
use crate::journal::{Checkpoint, Step};
use crate::model::attribution::{Addition, Form, Part};
use crate::model::classify::{Class, own_finalizers};
use crate::model::history::{ObjectHistory, Position, Version, key_of};
use crate::model::leaves::{is_below, outermost};
use crate::model::names::normalize_name;
use crate::model::{Model, list};
use crate::rules::{Cause, Violation};

pub(super) fn check(model: &Model, at: Position, checkpoint: Checkpoint) -> Vec<Violation> {
    let mut violations = Vec::new();
    for owner in model.live_owners(at) {
        // An operator may remove a copy that it refuses.
        match destroyed(model, owner, 0, at, "was not deleted by its user").filter(|_| !owner.ignored) {
            Some(violation) => violations.push(taken_with_its_kind(model, owner, at, violation)),
            None => violations.extend(of_live_owner(model, owner, at)),
        }
    }
    for owner in model.owners() {
        match owner.delete_requested.filter(|(when, _)| *when < at) {
            Some((when, Propagation::Orphan)) => violations.extend(not_orphaned(model, owner, when, at)),
            Some((when, _)) if checkpoint == Checkpoint::Outage => {
                violations.extend(lost_in_outage(model, owner, when, at))
            }
            _ => {}
        }
    }
    violations
}

fn taken_with_its_kind(model: &Model, owner: &ObjectHistory, at: Position, violation: Violation) -> Violation {
    let Some(deletion) = owner.deletion() else { return violation };
    let is_its_crd = |history: &&ObjectHistory| {
        let crd = history.first().object;
        crd.is_crd() && crd.text("/spec/names/kind") == owner.name.kind && crd.text("/spec/group") == owner.name.group()
    };
    let verb = if owner.at(at).is_some() { "is being deleted" } else { "was destroyed" };
    match model.judged().filter(is_its_crd).find(|crd| crd.deletion().is_some_and(|crd| crd.at < deletion.at)) {
        Some(crd) => {
            Violation { message: format!("{} {verb} with its CRD, {}.", owner.name, crd.name.name), ..violation }
                .with([crd])
                .because(Cause::RemovedWithCrd)
        }
        // An uninstall that deletes owners one by one does so on purpose.
        None if model.has_step(0..deletion.at, |step| matches!(step, Step::Uninstalling)) => {
            violation.because(Cause::RemovedByUninstall)
        }
        None => violation,
    }
}

/// The parts that a live owner needs, and the entries that were added for it.
fn of_live_owner(model: &Model, owner: &ObjectHistory, at: Position) -> Vec<Violation> {
    let deletions = model.owners().filter_map(|other| other.delete_requested).map(|(when, _)| when);
    let switches = model.steps.iter().filter(|(_, step)| matches!(step, Step::Switching { .. } | Step::Uninstalling));
    let other_deleted = deletions.filter(|when| *when < at).min();
    let switched = switches.map(|(when, _)| *when).find(|when| (owner.first().at..at).contains(when));
    let mut violations = Vec::new();
    for (id, part) in model.attribution.parts.iter() {
        let history = &model.objects[*id];
        let holds_data = history.is("", "PersistentVolumeClaim") || history.is("", "Secret");
        if let Some(since) = switched.filter(|_| holds_data && part.owner == owner.id) {
            let violation = destroyed(model, history, since, at, &format!("holds data of the live {}", owner.name));
            violations.extend(violation.map(|violation| violation.because(Cause::DataLostInSwitch)));
        } else if let Some(since) = other_deleted {
            violations.extend(taken_with_sibling(model, owner, history, part, since, at));
        }
    }
    violations.extend(other_deleted.into_iter().flat_map(|since| lost_entries(model, owner, since, at)));
    violations
}

fn taken_with_sibling(
    model: &Model,
    owner: &ObjectHistory,
    history: &ObjectHistory,
    part: &Part,
    since: Position,
    at: Position,
) -> Option<Violation> {
    // Jobs and Pods come and go while an owner lives.
    if !part.direct || history.class.is_transient() || is_superseded(model, owner, history, since, at) {
        return None;
    }
    let with_same_key =
        || model.with_key(key_of(&history.name)).filter(|other| model.attribution.parts.contains_key(&other.id));
    if part.owner == owner.id {
        // What a predecessor had when it was ready, its successor is not meant to lose either.
        let lasting = with_same_key()
            .any(|other| model.owners().filter_map(|owner| owner.settled).any(|ready| other.at(ready).is_some()));
        return destroyed(model, history, since, at, &format!("belongs to the live {}", owner.name))
            .filter(|_| lasting);
    }
    let sharer = part.sharers.iter().find(|sharer| sharer.owner == owner.id)?;
    // A successor under the same name starts afresh.
    if model.objects[part.owner].is_delete_requested(owner.first().at) {
        return None;
    }
    let needed = sharer.seen || with_same_key().any(|other| other.id > history.id);
    let (cause, verb) = match needed {
        true => (Cause::Damage, "is"),
        // Nothing shows that the operator works for this copy at all.
        false if owner.ignored => return None,
        false => (Cause::PossibleDamage, "may be"),
    };
    Some(destroyed(model, history, since, at, &format!("{verb} shared with the live {}", owner.name))?.because(cause))
}

/// Whether settings that are named by a hash of their content went only once their next edition was there.
fn is_superseded(model: &Model, owner: &ObjectHistory, history: &ObjectHistory, since: Position, at: Position) -> bool {
    let holds_settings =
        history.is("", "ConfigMap") || history.is("", "Secret") || history.is("apps", "ControllerRevision");
    let Some(deletion) = history.deletion().filter(|_| holds_settings) else { return false };
    // Another owner's object may have a name of the same form, and replaces nothing.
    let mention = |of: &ObjectHistory, when| of.at(when).map_or(0, |object| model.mention(&object.to_string(), owner));
    let is_next_edition = |other: &ObjectHistory| {
        (since..deletion.at).contains(&other.first().at)
            && other.name.same_kind(&history.name)
            && other.name.namespace == history.name.namespace
            && other.first().by_operator()
            && other.is_live(at)
            && normalize_name(&other.name.name, []) == normalize_name(&history.name.name, [])
            && mention(history, deletion.at - 1) & !mention(other, at) == 0
    };
    model.objects[history.id + 1..].iter().any(is_next_edition)
}

/// The entries of a live owner that went after another owner's deletion, alone or with the object that held them.
fn lost_entries(model: &Model, owner: &ObjectHistory, since: Position, at: Position) -> Vec<Violation> {
    let Some(ready) = owner.settled.map(|settled| settled.max(since)) else { return Vec::new() };
    let is_owners = |addition: &Addition| addition.owner == Some(owner.id) && addition.at < ready;
    let mut violations = Vec::new();
    for (id, had) in model.entries_at(ready, is_owners) {
        let holder = &model.objects[id];
        let is_there = |addition: &Addition, when| {
            let entries = model.entries_at(when, |other| std::ptr::eq(other, addition));
            entries.values().flatten().any(|(_, value)| value.is_some())
        };
        // A part that goes as a whole is reported as a whole.
        let is_part = model.attribution.parts.contains_key(&id);
        let may_remove = |write: &&Version| {
            matches!(write.party(), Some(Party::Operator | Party::Collector) | None)
                && (holder.at(write.at).is_some() || !is_part)
                && !model.removed_by_harness(holder, write.at)
        };
        let removals = || holder.versions.iter().filter(|write| (ready..at).contains(&write.at)).filter(may_remove);
        let is_lost = |addition: &Addition| {
            let is_changed_value = matches!(addition.form, Form::Changed(_));
            // Putting an entry back does not undo its removal, unless it has always come and gone.
            let mut earlier = holder.versions.iter().filter(|write| (addition.at..ready).contains(&write.at));
            let is_steady = !is_changed_value
                && !is_below(&addition.path, "status")
                && earlier.all(|write| is_there(addition, write.at));
            // Outside a Secret, an entry that was added to a value would show.
            let is_missing = holder.at(at).is_some() && !is_there(addition, at);
            (is_missing && (!is_changed_value || holder.is("", "Secret")))
                || (is_steady && removals().any(|write| !is_there(addition, write.at)))
        };
        let lost = had.iter().filter(|(addition, value)| value.is_some() && is_lost(addition));
        let lost = outermost(lost.map(|(addition, _)| addition.path.as_str()));
        if !lost.is_empty() {
            let story = format!("has lost {}, which was added for the live {}.", list(lost), owner.name);
            violations.push(Violation::on(Cause::Damage, holder, at, story).with([owner]));
        }
    }
    violations
}

/// With orphan propagation, what the owner owned must stay.
fn not_orphaned(model: &Model, owner: &ObjectHistory, when: Position, at: Position) -> Vec<Violation> {
    let is_owned = |history: &&ObjectHistory| {
        history.is_live(when)
            && history.at(when).is_some_and(|object| object.owner_references().iter().any(|r| r["uid"] == owner.uid()))
    };
    let judge = |history: &ObjectHistory| {
        let deletion = history.deletion()?;
        let violation = destroyed(model, history, when, at, "was to be orphaned")?;
        let references = deletion.object.owner_references();
        let collected = deletion
            .party()
            .map_or(!references.is_empty() && owner.at(deletion.at).is_none(), |party| party == Party::Collector);
        Some(violation.because(if collected { Cause::OrphanOwnedAgain } else { Cause::OrphanDeletedOnPurpose }))
    };
    model.judged().filter(is_owned).filter_map(judge).collect()
}

/// An owner with a finalizer keeps its footprint until its controller is back.
fn lost_in_outage(model: &Model, owner: &ObjectHistory, when: Position, at: Position) -> Vec<Violation> {
    let mut finalizers = owner.at(when).map(own_finalizers).unwrap_or_default();
    finalizers.retain(|finalizer| !owner.has_from_third_party(finalizer));
    if finalizers.is_empty() {
        return Vec::new();
    }
    let kept = owner.at(at).map(Object::finalizers).unwrap_or_default();
    if !finalizers.iter().any(|finalizer| kept.contains(finalizer)) {
        let story = format!("lost {} while the controller was down.", list(finalizers));
        return vec![Violation::on(Cause::FinalizerLostInOutage, owner, at, story)];
    }
    let parts = model.attribution.parts.iter().filter(|(_, part)| part.owner == owner.id && part.direct);
    let lasting = parts.map(|(id, _)| &model.objects[*id]).filter(|history| history.class != Class::RunsOnce);
    lasting.filter_map(|history| destroyed(model, history, when, at, "had to wait for the controller")).collect()
}
