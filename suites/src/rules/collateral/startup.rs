//! What the operator made for itself, and lost when its processes were replaced.
//!
//! A process may take its objects along when it exits, provided that the next one makes them again. One that has
//! started beside it does not.

use orphanproof_harness::object::Object;

use super::destroyed;
use crate::model::attribution::Subject;
use crate::model::classify::Class;
use crate::model::history::{ObjectHistory, Position, key_of};
use crate::model::leaves::{EMPTY, covers, leaves, outermost};
use crate::model::{Model, list};
use crate::rules::{Cause, Violation};

pub(super) fn check(model: &Model, at: Position) -> Vec<Violation> {
    let Some(since) = model.replacement().filter(|since| *since < at) else { return Vec::new() };
    let judge = |history| lost_object(model, history, since, at).or_else(|| lost_entries(model, history, since, at));
    model.judged().filter(|history| history.is_live(since) && history.class != Class::Lease).filter_map(judge).collect()
}

fn lost_object(model: &Model, history: &ObjectHistory, since: Position, at: Position) -> Option<Violation> {
    let is_for_no_owner = model.is_startup(history)
        || model.header().made_for_no_owner.contains(history.uid())
        || (history.first().by_operator()
            && matches!(model.attribution.subject(history.id), Some(Subject::Install | Subject::Needs)));
    let goes_with_its_pod =
        history.at(since)?.owner_references().iter().any(|it| ["Pod", "ReplicaSet"].contains(&it.kind()));
    // What each process makes for itself may have a new name each time.
    let takes_its_place = |other: &ObjectHistory| {
        let has_new_name = || model.with_key(key_of(&other.name)).all(|namesake| namesake.first().at > since);
        other.creation().is_some_and(|creation| creation.at > since)
            && other.is_live(at)
            && other.name.same_kind(&history.name)
            && other.name.namespace == history.name.namespace
            && (other.name.name == history.name.name || (other.first().by_operator() && has_new_name()))
    };
    if !is_for_no_owner
        || goes_with_its_pod
        || history.class == Class::RunsOnce
        || model.objects.iter().any(takes_its_place)
    {
        return None;
    }
    let violation = destroyed(model, history, since, at, "is the operator's own")?;
    let message = format!("{} The new Pod did not make it again.", violation.message);
    Some(Violation { message, ..violation }.because(Cause::LostInRollout))
}

fn lost_entries(model: &Model, history: &ObjectHistory, since: Position, at: Position) -> Option<Violation> {
    let write = history.versions.iter().rfind(|write| (since..at).contains(&write.at) && write.by_operator())?;
    let (before, now) = (leaves(history.at(since)?), leaves(history.at(at)?));
    let entries = model.header().startup.entries.iter().filter(|(object, _)| *object == history.name);
    let lost =
        outermost(entries.map(|(_, path)| path.as_str()).filter(|path| covers(&before, path) && !covers(&now, path)));
    // An entry that names its process is replaced by the next one's.
    let has_gained = now.iter().any(|(path, value)| value != EMPTY && !covers(&before, path));
    (!lost.is_empty() && !has_gained).then(|| {
        let story =
            format!("has lost {} in the change of Pods, which the operator had added at its start.", list(&lost));
        Violation {
            happened: write.at,
            ..Violation::on(Cause::LostInRollout, history, at, story).at_entries(model, &lost)
        }
    })
}
