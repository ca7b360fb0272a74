//! Damage to an owner that was not deleted, or to what an owner was promised to keep.

use orphanproof_harness::api::Propagation;
use orphanproof_harness::object::Object;
use orphanproof_harness::record::Party;

use super::destroyed;
use crate::evidence::Evidence;
use crate::evidence::entries::{Addition, Form};
use crate::evidence::footprint::Part;
use crate::evidence::history::{Life, Position, own_finalizers, place_of};
use crate::evidence::leaves::outermost;
use crate::evidence::names::steady;
use crate::journal::{Look, Step};
use crate::rules::{Hit, list};

pub(super) fn check(evidence: &Evidence, at: Position, look: Look) -> Vec<Hit> {
    let mut hits = Vec::new();
    for owner in evidence.live_owners(at).filter(|owner| !owner.ignored) {
        match destroyed(evidence, owner, 0, at, "was not deleted by its user") {
            Some(hit) => hits.push(taken_with_its_kind(evidence, owner, at, hit)),
            None => hits.extend(of_live_owner(evidence, owner, at)),
        }
    }
    for owner in evidence.owners() {
        match owner.doomed.filter(|(when, _)| *when < at) {
            Some((when, Propagation::Orphan)) => hits.extend(not_orphaned(evidence, owner, when, at)),
            Some((when, _)) if look == Look::Outage => hits.extend(lost_in_outage(evidence, owner, when, at)),
            _ => {}
        }
    }
    hits
}

fn taken_with_its_kind(evidence: &Evidence, owner: &Life, at: Position, hit: Hit) -> Hit {
    let Some(deletion) = owner.deletion() else { return hit };
    let is_its_crd = |life: &&Life| {
        let crd = life.first().object;
        crd.is_crd() && crd.text("/spec/names/kind") == owner.name.kind && crd.text("/spec/group") == owner.name.group()
    };
    let verb = if owner.at(at).is_some() { "is being deleted" } else { "was destroyed" };
    match evidence.lives.iter().filter(is_its_crd).find(|crd| crd.deletion().is_some_and(|crd| crd.at < deletion.at)) {
        Some(crd) => Hit { message: format!("{} {verb} with its CRD, {}.", owner.name, crd.name.name), ..hit }
            .with([crd])
            .remedy("Keep CRDs out of the uninstall: in Helm, in crds/ or with helm.sh/resource-policy: keep."),
        // An uninstall that deletes owners one by one does so on purpose.
        None => hit.warning_if(evidence.has_step(0..deletion.at, |step| matches!(step, Step::Uninstalling))),
    }
}

/// The parts that a live owner needs, and the entries that were added for it.
fn of_live_owner(evidence: &Evidence, owner: &Life, at: Position) -> Vec<Hit> {
    let deletions = evidence.owners().filter_map(|other| other.doomed).map(|(when, _)| when);
    let switches =
        evidence.steps.iter().filter(|(_, step)| matches!(step, Step::Switching { .. } | Step::Uninstalling));
    let other_deleted = deletions.filter(|when| *when < at).min();
    let switched = switches.map(|(when, _)| *when).find(|when| (owner.first().at..at).contains(when));
    let mut hits = Vec::new();
    for (id, part) in evidence.footprint.parts.iter() {
        let life = &evidence.lives[*id];
        let holds_data = life.is("", "PersistentVolumeClaim") || life.is("", "Secret");
        if let Some(since) = switched.filter(|_| holds_data && part.owner == owner.id) {
            let hit = destroyed(evidence, life, since, at, &format!("holds data of the live {}", owner.name));
            hits.extend(
                hit.map(|hit| hit.remedy("Adopt the data under its old name, or copy it before the old object goes.")),
            );
        } else if let Some(since) = other_deleted {
            hits.extend(taken_with_sibling(evidence, owner, life, part, since, at));
        }
    }
    hits.extend(other_deleted.into_iter().flat_map(|since| lost_entries(evidence, owner, since, at)));
    hits
}

fn taken_with_sibling(
    evidence: &Evidence,
    owner: &Life,
    life: &Life,
    part: &Part,
    since: Position,
    at: Position,
) -> Option<Hit> {
    // Jobs and Pods come and go while an owner lives.
    if !part.direct || life.is("batch", "Job") || life.is("", "Pod") || is_superseded(evidence, owner, life, since, at)
    {
        return None;
    }
    let in_its_place =
        || evidence.in_place(place_of(&life.name)).filter(|other| evidence.footprint.parts.contains_key(&other.id));
    if part.owner == owner.id {
        // What a predecessor had when it was ready, its successor is not meant to lose either.
        let lasting = in_its_place()
            .any(|other| evidence.owners().filter_map(|owner| owner.ready).any(|ready| other.at(ready).is_some()));
        return destroyed(evidence, life, since, at, &format!("belongs to the live {}", owner.name))
            .filter(|_| lasting);
    }
    let sharer = part.sharers.iter().find(|sharer| sharer.owner == owner.id)?;
    // A successor under the same name starts afresh.
    if evidence.collides(life, owner) || evidence.lives[part.owner].is_doomed(owner.first().at) {
        return None;
    }
    let needed = sharer.seen || in_its_place().any(|other| other.id > life.id);
    let verb = if needed { "is" } else { "may be" };
    Some(
        destroyed(evidence, life, since, at, &format!("{verb} shared with the live {}", owner.name))?
            .warning_if(!needed),
    )
}

/// Whether settings that are named by a hash of their content went only once their next edition was there.
fn is_superseded(evidence: &Evidence, owner: &Life, life: &Life, since: Position, at: Position) -> bool {
    let holds_settings = life.is("", "ConfigMap") || life.is("", "Secret") || life.is("apps", "ControllerRevision");
    let Some(deletion) = life.deletion().filter(|_| holds_settings) else { return false };
    // Another owner's object may have a name of the same form, and replaces nothing.
    let mention = |of: &Life, when| of.at(when).map_or(0, |object| evidence.mention(&object.to_string(), owner));
    let is_next_edition = |other: &Life| {
        (since..deletion.at).contains(&other.first().at)
            && other.name.same_kind(&life.name)
            && other.name.namespace == life.name.namespace
            && other.first().by_operator()
            && other.is_whole(at)
            && steady(&other.name.name, []) == steady(&life.name.name, [])
            && mention(life, deletion.at - 1) & !mention(other, at) == 0
    };
    evidence.lives[life.id + 1..].iter().any(is_next_edition)
}

fn lost_entries(evidence: &Evidence, owner: &Life, since: Position, at: Position) -> Vec<Hit> {
    let Some(ready) = owner.ready.map(|ready| ready.max(since)) else { return Vec::new() };
    let is_owners = |addition: &Addition| addition.owner == Some(owner.id) && addition.at < ready;
    let had = evidence.entries_at(ready, is_owners);
    let mut hits = Vec::new();
    for (id, has) in
        evidence.entries_at(at, is_owners).into_iter().filter(|(id, _)| evidence.lives[*id].at(at).is_some())
    {
        let lost = has.iter().zip(&had[&id]).filter(|((addition, now), (_, before))| {
            // Outside a Secret, an entry that was added to a value would show.
            let may_be_entry = !matches!(addition.form, Form::Changed(_)) || evidence.lives[id].is("", "Secret");
            before.is_some() && now.is_none() && may_be_entry
        });
        let lost = outermost(lost.map(|((addition, _), _)| addition.path.as_str()));
        if !lost.is_empty() {
            let story = format!("has lost {}, which was added for the live {}.", list(lost), owner.name);
            hits.push(Hit::on(&evidence.lives[id], at, story).with([owner]));
        }
    }
    hits
}

/// With orphan propagation, what the owner owned must stay.
fn not_orphaned(evidence: &Evidence, owner: &Life, when: Position, at: Position) -> Vec<Hit> {
    let is_owned = |life: &&Life| {
        life.is_whole(when)
            && life.at(when).is_some_and(|object| object.owner_references().iter().any(|r| r["uid"] == owner.uid()))
    };
    let judge = |life: &Life| {
        let deletion = life.deletion()?;
        let hit = destroyed(evidence, life, when, at, "was to be orphaned")?;
        let references = deletion.object.owner_references();
        let collected = deletion
            .party()
            .map_or(!references.is_empty() && owner.at(deletion.at).is_none(), |party| party == Party::Collector);
        Some(if collected {
            hit.remedy("Do not reconcile an owner that has a deletion timestamp: writing the owner reference back undoes the orphaning.")
        } else {
            hit.warning_if(true).remedy(
                "Leave owned dependents alone while the owner carries the `orphan` finalizer, or say that you do not.",
            )
        })
    };
    evidence.lives.iter().filter(is_owned).filter_map(judge).collect()
}

/// An owner with a finalizer keeps its footprint until its controller is back.
fn lost_in_outage(evidence: &Evidence, owner: &Life, when: Position, at: Position) -> Vec<Hit> {
    let mut finalizers = owner.at(when).map(own_finalizers).unwrap_or_default();
    finalizers.retain(|finalizer| !owner.has_from_third_party(finalizer));
    if finalizers.is_empty() {
        return Vec::new();
    }
    let kept = owner.at(at).map(Object::finalizers).unwrap_or_default();
    if !finalizers.iter().any(|finalizer| kept.contains(finalizer)) {
        let hit = Hit::on(owner, at, format_args!("lost {} while the controller was down.", list(finalizers)));
        return vec![
            hit.remedy(
                "Find what removed the finalizer. If that is part of the operator, list it under `controllers`.",
            ),
        ];
    }
    let parts = evidence.footprint.parts.iter().filter(|(_, part)| part.owner == owner.id && part.direct);
    let lasting = parts.map(|(id, _)| &evidence.lives[*id]).filter(|life| !life.is("batch", "Job"));
    lasting.filter_map(|life| destroyed(evidence, life, when, at, "had to wait for the controller")).collect()
}
