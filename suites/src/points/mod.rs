//! Fault points, taken from the operator's own clean life cycle.

mod naming;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use orphanproof_harness::api::Propagation;
use orphanproof_harness::fault::Answer;
use orphanproof_harness::object::{Object, ObjectRef};
use parking_lot::Mutex;

use crate::case::{Case, Flow};
use crate::evidence::Evidence;
use crate::evidence::history::{Life, own_finalizers};
use crate::evidence::names::slug;
use naming::Action;
pub(crate) use naming::{Namer, describe};

pub(crate) const UNREACHABLE: &str = "the API server cannot reach this machine, so no fault can be injected";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Creation,
    Cleanup,
}

/// A request of the operator at which a fault can be injected.
#[derive(Clone, Debug)]
pub(crate) struct Point {
    pub phase: Phase,
    /// What the request does: `delete-clusterrole`.
    pub name: String,
    pub is_read: bool,
    /// Whether a clean life cycle may do without it.
    pub optional: bool,
    /// The kinds whose objects are told apart by name.
    pub by_name: BTreeSet<String>,
}

impl Point {
    /// The start of a case's variant name.
    pub fn id(&self) -> String {
        format!("{}-{}", if self.phase == Phase::Creation { "creation" } else { "cleanup" }, self.name)
    }
}

/// An object that a scenario can remove ahead of the operator.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Target {
    /// The same in every life cycle.
    pub label: String,
    pub name: ObjectRef,
    pub uid: String,
    /// Whether it was there before the owner, and only has an entry for it.
    pub shared: bool,
    pub has_finalizer: bool,
}

/// The objects that the operator has made for the owner, and the shared ones that it has changed.
pub(crate) fn targets(evidence: &Evidence) -> Vec<Target> {
    let at = evidence.end();
    let is_part = |life: &Life| {
        evidence.footprint.parts.get(&life.id).is_some_and(|part| part.direct) && !evidence.stays(life.id)
    };
    let is_shared = |life: &Life| {
        life.creation().is_none()
            && !life.is("", "Node")
            && !life.is("", "Namespace")
            && !life.first().object.is_crd()
            && !evidence.header().controllers.contains(&life.name)
            && evidence.additions_to(life.id).iter().any(|addition| addition.owner.is_some())
    };
    let lives: Vec<_> =
        evidence.lives.iter().filter(|life| life.is_whole(at) && (is_part(life) || is_shared(life))).collect();
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    let target = |life: &&Life| {
        let shared = life.creation().is_none();
        let stem =
            if shared { format!("shared {} {}", life.name.kind, life.name.name) } else { life.name.kind.clone() };
        let count = counts.entry(stem.clone()).and_modify(|count| *count += 1).or_insert(1);
        Target {
            label: slug(&if *count > 1 { format!("{stem} {count}") } else { stem }),
            name: life.name.clone(),
            uid: life.uid().to_owned(),
            shared,
            has_finalizer: life.at(at).is_some_and(|object| !own_finalizers(object).is_empty()),
        }
    };
    // Sorted, so that the numbers in labels do not depend on the order of creation.
    let mut lives = lives;
    lives.sort_by_cached_key(|life| evidence.steady(&life.name.name));
    lives.iter().map(target).collect()
}

/// One clean life cycle.
#[derive(Clone, Default)]
pub(crate) struct Cycle {
    creation: Vec<Action>,
    cleanup: Vec<Action>,
    targets: Vec<Target>,
}

/// Takes the sample through its life, and lists the operator's requests where they can be seen.
pub(crate) async fn record_cycle(case: &mut Case<'_>) -> Flow<Cycle> {
    let manifest = case.stage().await?;
    let actions = Arc::new(Mutex::new(Vec::new()));
    if let Some(injector) = case.session.armed() {
        let (actions, owner, recorder) = (Arc::clone(&actions), manifest.reference(), case.session.recorder.clone());
        injector.set_trap(move |attempt| {
            actions.lock().extend(describe(attempt, &owner, &recorder));
            Answer::Admit
        });
    }
    let owner = case.create(manifest).await?;
    case.await_ready(&owner).await?;
    let targets = case.ask(targets).await?;
    let creation = std::mem::take(&mut *actions.lock());
    case.delete(&owner, Propagation::Background).await?;
    case.await_cleanup().await?;
    let cleanup = std::mem::take(&mut *actions.lock());
    Ok(Cycle { creation, cleanup, targets })
}

/// What the resilience scenarios make their cases from.
#[derive(Clone, Default)]
pub(crate) struct Trace {
    pub points: Vec<Point>,
    pub targets: Vec<Target>,
    pub can_inject: bool,
    /// Whether reads can be failed and replies lost.
    pub has_proxy: bool,
}

impl Trace {
    /// The points that are writes, or the reason for which none can be used.
    pub fn writes(&self) -> Result<impl Iterator<Item = &Point>, String> {
        self.can_inject.then(|| self.points.iter().filter(|point| !point.is_read)).ok_or_else(|| UNREACHABLE.to_owned())
    }

    /// Two cycles tell the requests that the operator always makes from those that timing decides.
    pub fn of([one, other]: &[Cycle; 2], can_inject: bool, has_proxy: bool) -> Self {
        let creation = points(Phase::Creation, &one.creation, &other.creation).filter(|point| !point.is_read);
        let points = creation.chain(points(Phase::Cleanup, &one.cleanup, &other.cleanup)).collect();
        Self { points, targets: other.targets.clone(), can_inject, has_proxy }
    }
}

fn points(phase: Phase, one: &[Action], other: &[Action]) -> impl Iterator<Item = Point> {
    let by_name = naming::kinds_with_steady_names(one, other);
    let names = |actions: &[Action]| -> Vec<_> {
        let mut namer = Namer::new(by_name.clone());
        actions.iter().filter_map(|action| Some((namer.name(action)?, action.is_read(), action.is_status()))).collect()
    };
    let (one, other) = (BTreeSet::from_iter(names(one)), names(other));
    // A point that only one cycle has is left out, so that every shard plans the same cases.
    let steady: Vec<_> = other.into_iter().filter(|point| one.contains(point)).collect();
    steady.into_iter().map(move |(name, is_read, is_status)| Point {
        phase,
        name,
        is_read,
        optional: is_read || is_status,
        by_name: by_name.clone(),
    })
}
