//! What the operator made for itself, and lost when its processes were replaced.
//!
//! A process may take its objects along when it exits, provided that the next one makes them again. One that has
//! started beside it does not.

use std::time::Duration;

use orphanproof_harness::kube::object::{Object, workload_of};
use serde_json::Value;

use super::destroyed;
use crate::model::attribution::Subject;
use crate::model::classify::Class;
use crate::model::history::{ObjectHistory, Position, key_of};
use crate::model::leaves::{EMPTY, covers, is_below, leaves, outermost};
use crate::model::{Model, list};
use crate::rules::{Cause, Violation};

/// A process may delete its object in order to create it anew. One that is absent for longer was lost meanwhile.
const LONGEST_REPLACEMENT: Duration = Duration::from_secs(2);

pub(super) fn check(model: &Model, at: Position) -> Vec<Violation> {
    let Some(since) = model.replacement().filter(|since| *since < at) else { return Vec::new() };
    let judge = |history| lost_object(model, history, since, at).or_else(|| lost_entries(model, history, since, at));
    model.judged().filter(|history| history.is_live(since) && history.class != Class::Lease).filter_map(judge).collect()
}

fn is_for_no_owner(model: &Model, history: &ObjectHistory) -> bool {
    model.is_startup(history)
        || model.header().made_for_no_owner.contains(history.uid())
        || (history.first().by_operator()
            && matches!(model.attribution.subject(history.id), Some(Subject::Install | Subject::Needs)))
}

fn lost_object(model: &Model, history: &ObjectHistory, since: Position, at: Position) -> Option<Violation> {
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
    if !is_for_no_owner(model, history) || goes_with_its_pod || history.class == Class::RunsOnce {
        return None;
    }
    let violation = destroyed(model, history, since, at, "is the operator's own")?;
    let Some(successor) = model.objects.iter().find(|other| takes_its_place(other)) else {
        let message = format!("{} The new Pod did not make it again.", violation.message);
        return Some(Violation { message, ..violation }.because(Cause::LostInRollout));
    };
    let absence = model.time_between(violation.happened, successor.first().at);
    (absence > LONGEST_REPLACEMENT && has_new_pod(model, since, violation.happened)).then(|| {
        let message = format!("{} The new Pod was running, and made it again only later.", violation.message);
        Violation { message, ..violation }.because(Cause::PossibleDamage)
    })
}

fn has_new_pod(model: &Model, since: Position, at: Position) -> bool {
    let is_controllers = |pod: &Value| workload_of(pod).is_some_and(|it| model.header().controllers.contains(&it));
    let new = model.objects.iter().filter(|history| history.is("", "Pod") && history.first().at > since);
    new.filter_map(|pod| pod.at(at)).any(is_controllers)
}

fn lost_entries(model: &Model, history: &ObjectHistory, since: Position, at: Position) -> Option<Violation> {
    let write = history.versions.iter().rfind(|write| (since..at).contains(&write.at) && write.by_operator())?;
    let (before, now) = (leaves(history.at(since)?), leaves(history.at(at)?));
    let entries = model.header().startup.entries.iter().filter(|(object, _)| *object == history.name);
    // All the content of its own object is the operator's.
    let is_content =
        |path: &&String| !is_below(path, "metadata") && !is_below(path, "status") && before[*path] != EMPTY;
    let content = before.keys().filter(|_| is_for_no_owner(model, history)).filter(is_content);
    let paths = entries.map(|(_, path)| path).chain(content).map(String::as_str);
    let lost = outermost(paths.filter(|path| covers(&before, path) && !covers(&now, path)));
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
