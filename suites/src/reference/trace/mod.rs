//! Takes fault points and targets from the operator's own plain lifecycles.

pub(crate) mod changes;
mod naming;
#[cfg(test)]
mod tests;
pub(crate) mod used_names;

use std::collections::BTreeMap;

use naming::Action;
pub(crate) use naming::{Namer, describe};
use orphanproof_harness::kube::object::Object;

use super::Lifecycle;
use crate::model::Model;
use crate::model::classify::own_finalizers;
use crate::model::history::ObjectHistory;
use crate::plan::{Phase, Point, Target, Trace, slug};

/// The objects that the operator has made for the owner, and the shared ones that it has changed.
pub(crate) fn targets(model: &Model) -> Vec<Target> {
    let at = model.end();
    let is_part = |history: &ObjectHistory| {
        model.attribution.parts.get(&history.id).is_some_and(|part| part.direct) && !model.stays(history.id)
    };
    let is_shared = |history: &ObjectHistory| {
        history.creation().is_none()
            && !history.is("", "Node")
            && !history.is("", "Namespace")
            && !history.first().object.is_crd()
            && !model.header().controllers.contains(&history.name)
            && model.attribution.additions_to(history.id).iter().any(|addition| addition.owner.is_some())
    };
    let mut objects: Vec<_> = model
        .objects
        .iter()
        .filter(|history| history.is_live(at) && (is_part(history) || is_shared(history)))
        .collect();
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    let target = |history: &&ObjectHistory| {
        let shared = history.creation().is_none();
        let stem = if shared {
            format!("shared {} {}", history.name.kind, history.name.name)
        } else {
            history.name.kind.clone()
        };
        let count = counts.entry(stem.clone()).and_modify(|count| *count += 1).or_insert(1);
        Target {
            label: slug(&if *count > 1 { format!("{stem} {count}") } else { stem }),
            form: form(model, history),
            name: history.name.clone(),
            uid: history.uid().to_owned(),
            shared,
            has_finalizer: history.at(at).is_some_and(|object| !own_finalizers(object).is_empty()),
        }
    };
    // Sorted, so that the numbers in labels do not depend on the order of creation.
    objects.sort_by_cached_key(|history| model.normalize_name(&history.name.name));
    objects.iter().map(target).collect()
}

/// An object's kind and name, less the random parts and a replica's ordinal, and whether it is beside its owner.
fn form(model: &Model, history: &ObjectHistory) -> String {
    let name = model.normalize_name(&history.name.name);
    let stem = name.rsplit_once('-').filter(|(_, ordinal)| ordinal.parse::<u16>().is_ok()).map_or(&*name, |it| it.0);
    let is_beside_owner = model.owners().any(|owner| owner.name.namespace == history.name.namespace);
    format!("{} {stem} {is_beside_owner} {}", history.name.kind, history.creation().is_some())
}

/// What the operator asked of the API server in one plain lifecycle.
#[derive(Clone)]
pub(crate) struct Requests {
    pub creation: Vec<Action>,
    pub cleanup: Vec<Action>,
    /// Its points and targets are yet to come from the comparison of two lifecycles.
    pub trace: Trace,
}

/// `None` unless there are two lifecycles, and both have their requests.
pub(super) fn of(lifecycles: &[Lifecycle]) -> Option<Trace> {
    let for_the_owner = |lifecycle: &Lifecycle| {
        let (mut requests, model) = (lifecycle.requests.clone()?, Model::of(&lifecycle.journal));
        // Start-up work is not done again for a later owner, so no case could reach it.
        for actions in [&mut requests.creation, &mut requests.cleanup] {
            actions.retain(|action| !model.is_made_in_control_run(&action.object));
        }
        requests.trace.names.retain(|used| !model.is_made_in_control_run(&used.name.to_string()));
        Some(requests)
    };
    let [one, other] = lifecycles else { return None };
    let targets = targets(&Model::of(&other.journal.before_deletion()));
    Some(compare(&for_the_owner(one)?, for_the_owner(other)?, targets))
}

/// Two lifecycles tell the requests that the operator always makes from those that timing decides.
fn compare(one: &Requests, other: Requests, targets: Vec<Target>) -> Trace {
    let mut creation = points(Phase::Creation, &one.creation, &other.creation);
    creation.retain(|point| point.written.is_some());
    let points = [creation, points(Phase::Cleanup, &one.cleanup, &other.cleanup)].concat();
    let mut trace = Trace { points, targets, ..other.trace };
    trace.names.retain(|used| one.trace.names.iter().any(|earlier| earlier.label == used.label));
    trace
}

fn points(phase: Phase, one: &[Action], other: &[Action]) -> Vec<Point> {
    let by_name = naming::kinds_with_stable_names(one, other);
    let named = |actions: &[Action]| -> Vec<_> {
        let mut namer = Namer::new(by_name.clone());
        actions.iter().filter_map(|action| Some((namer.name(action)?, action.clone()))).collect()
    };
    let (one, other) = (BTreeMap::from_iter(named(one)), named(other));
    // A point that only one lifecycle has is left out, so that every shard plans the same cases.
    let common = other.into_iter().filter(|(name, _)| one.contains_key(name));
    common.map(|(name, action)| Point { phase, name, written: action.written, by_name: by_name.clone() }).collect()
}
