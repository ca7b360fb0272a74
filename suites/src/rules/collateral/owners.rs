//! Damage to an owner that was not deleted, or to what an owner was promised to keep.

use orphanproof_harness::kube::api::Propagation;
use orphanproof_harness::kube::object::Object;
use orphanproof_harness::record::Party;

use super::destroyed;
use super::survivor::Survivor;
use crate::journal::{Checkpoint, Step};
use crate::model::classify::{Class, own_finalizers};
use crate::model::history::{ObjectHistory, Position};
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
    let since = deletions.chain(model.replacement()).filter(|when| *when < at).min();
    let survivor = since.map(|since| Survivor { model, owner, since, at });
    let switched = switches.map(|(when, _)| *when).find(|when| (owner.first().at..at).contains(when));
    let mut violations = Vec::new();
    for (history, part) in model.footprint() {
        let holds_data = history.is("", "PersistentVolumeClaim") || history.is("", "Secret");
        if let Some(since) = switched.filter(|_| holds_data && part.owner == owner.id) {
            let violation = destroyed(model, history, since, at, &format!("holds data of the live {}", owner.name));
            violations.extend(violation.map(|violation| violation.because(Cause::DataLostInSwitch)));
        } else if let Some(survivor) = &survivor {
            violations.extend(survivor.lost_object(history, part).or_else(|| survivor.lost_content(history, part)));
        }
    }
    violations.extend(survivor.iter().flat_map(Survivor::lost_entries));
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
