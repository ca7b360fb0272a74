//! Takes fault points and targets from the operator's own plain lifecycles.

mod changes;
mod naming;
#[cfg(test)]
mod tests;
mod used_names;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use naming::Action;
pub(super) use naming::{Namer, describe};
use orphanproof_harness::fault::{Answer, GroupResource};
use orphanproof_harness::kube::api::Propagation;
use orphanproof_harness::kube::object::Object;
use parking_lot::Mutex;

use super::{Case, Flow};
use crate::model::Model;
use crate::model::classify::own_finalizers;
use crate::model::history::ObjectHistory;
use crate::plan::{DerivedChange, Injection, Phase, Point, Target, Trace, UsedName, slug};

/// The objects that the operator has made for the owner, and the shared ones that it has changed.
pub(super) fn targets(model: &Model) -> Vec<Target> {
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
    let objects: Vec<_> = model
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
    let mut objects = objects;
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

/// One plain lifecycle.
#[derive(Clone, Default)]
pub(super) struct Cycle {
    creation: Vec<Action>,
    cleanup: Vec<Action>,
    targets: Vec<Target>,
    names: Vec<UsedName>,
    changes: Vec<DerivedChange>,
    serves_a_need: bool,
    watched: BTreeSet<GroupResource>,
    /// Whether its owner was the sample's first since the install. Some requests come only for that one.
    is_first: bool,
}

impl Case<'_> {
    /// Takes the sample through its life, and lists the operator's requests where they can be seen.
    ///
    /// A leak leaves the requests as they are. A hang cuts them short, and so may a deletion before the work is
    /// known to be complete. Such a lifecycle is not recorded.
    pub(super) async fn record_cycle(&mut self) -> Flow {
        let manifest = self.stage().await?;
        let actions = Arc::new(Mutex::new(Vec::new()));
        if let Some(injector) = self.session.injector() {
            let (actions, owner, recorder) =
                (Arc::clone(&actions), manifest.reference(), self.session.recorder.clone());
            injector.set_trap(move |attempt| {
                actions.lock().extend(describe(attempt, &owner, &recorder));
                Answer::Admit
            });
        }
        let owner = self.create(manifest).await?;
        self.await_ready(&owner).await?;
        let targets = self.targets().await?;
        let (changes, serves_a_need) = (self.derive_changes(&owner).await?, !self.served_needs().await?.is_empty());
        let creation = std::mem::take(&mut *actions.lock());
        self.delete(&owner, Propagation::Background).await?;
        self.await_cleanup().await?;
        let cleanup = std::mem::take(&mut *actions.lock());
        let watched = self.session.injector().map(|injector| injector.views().watched()).unwrap_or_default();
        let home = self.sample_namespace().await?;
        let mut names = self.ask(|model| used_names::of(model, &home)).await?;
        // The journal leaves out an object that was there all along and never changed.
        names.retain(|used| used.made.is_some() || self.named(&used.name).is_none());
        if self.current(&owner.uid).is_none() && self.session.provisional_work.is_none() {
            let is_first = !self.session.served.contains(&self.sample.name);
            let cycle = Cycle { creation, cleanup, targets, names, changes, serves_a_need, watched, is_first };
            self.session.learned(|learned| learned.cycles.push(cycle));
            self.session.has_recorded_cycle = true;
        }
        Ok(())
    }
}

/// Whether two cycles show every write that a later owner gets. The first owner since the install may get others, such
/// as the create of a shared object that is only updated from then on.
pub(super) fn can_compare([one, other]: [&Cycle; 2]) -> bool {
    let size = |cycles| {
        let trace = compare(cycles, Injection::WritesAndReads);
        (trace.points.iter().filter(|point| !point.optional).count(), trace.names.len())
    };
    !other.is_first && (!one.is_first || size([one, other]) == size([other, other]))
}

/// Two cycles tell the requests that the operator always makes from those that timing decides.
pub(super) fn compare([one, other]: [&Cycle; 2], injection: Injection) -> Trace {
    let creation = points(Phase::Creation, &one.creation, &other.creation).filter(|point| !point.is_read);
    let points = creation.chain(points(Phase::Cleanup, &one.cleanup, &other.cleanup)).collect();
    let mut names = other.names.clone();
    names.retain(|used| one.names.iter().any(|earlier| earlier.label == used.label));
    let (changes, serves_a_need) = (other.changes.clone(), other.serves_a_need);
    Trace {
        points,
        targets: other.targets.clone(),
        names,
        changes,
        serves_a_need,
        watched: other.watched.clone(),
        injection,
    }
}

fn points(phase: Phase, one: &[Action], other: &[Action]) -> impl Iterator<Item = Point> {
    let by_name = naming::kinds_with_stable_names(one, other);
    let named = |actions: &[Action]| -> Vec<_> {
        let mut namer = Namer::new(by_name.clone());
        actions.iter().filter_map(|action| Some((namer.name(action)?, action.clone()))).collect()
    };
    let (one, other) = (BTreeMap::from_iter(named(one)), named(other));
    // A point that only one cycle has is left out, so that every shard plans the same cases.
    let common: Vec<_> = other.into_iter().filter(|(name, _)| one.contains_key(name)).collect();
    common.into_iter().map(move |(name, action)| Point {
        phase,
        name,
        is_read: action.is_read(),
        optional: action.is_read() || action.is_status(),
        written: action.written().cloned(),
        by_name: by_name.clone(),
    })
}
