//! Every deleted owner is gone with its footprint.

use std::time::Duration;

use orphanproof_harness::kube::object::{Object, group_of};
use serde_json::Value;

use super::{Expectation, Moment};
use crate::driver::overdue::{KnownCauses, Left};
use crate::driver::pace::Silences;
use crate::journal::Checkpoint;
use crate::model::Model;
use crate::model::leftovers::Tree;

/// Kubernetes itself looks at a terminating namespace, or a CRD with objects, only every 5 to 8 s.
const KUBERNETES_ROUNDS: Duration = Duration::from_secs(20);

/// A grace period may be days long. A Pod that uses more of it than this makes the case inconclusive.
const LONGEST_GRACE: Duration = Duration::from_secs(300);

pub(in crate::driver) struct Cleanup {
    checkpoint: Checkpoint,
    deadline: Duration,
    silences: Silences,
    /// How long to watch for delayed work, once everything has gone.
    pub window: Duration,
    /// It is asked again and again, since another worker's case may end meanwhile.
    pub known_causes: Box<dyn Fn() -> KnownCauses + Send>,
    /// The groups that the garbage collector may not know yet.
    pub unknown_groups: Vec<String>,
    /// The time that has passed, and that was not the operator's.
    allowance: Duration,
    clean_at: Option<Duration>,
    /// When something was pending again after that. It gets a deadline of its own.
    returned_at: Option<Duration>,
    /// What was left at the last evaluation, and since when.
    left: (Left, Duration),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::driver) enum CleanupEnd {
    Clean,
    /// Everything is gone, and the writes do not stop.
    NeverQuiet,
    OnlyKnownLeaks,
    /// Exactly what is left has outlived the deadline of an earlier case like this one.
    KnownState,
    Overdue,
    /// The garbage collector has work to do in a group that it does not know.
    CollectorUnaware,
}

impl Cleanup {
    pub fn new(checkpoint: Checkpoint, deadline: Duration, silences: Silences) -> Self {
        Self {
            checkpoint,
            deadline,
            silences,
            window: Duration::ZERO,
            known_causes: Box::new(KnownCauses::default),
            unknown_groups: Vec::new(),
            allowance: Duration::ZERO,
            clean_at: None,
            returned_at: None,
            left: Default::default(),
        }
    }

    /// For a clock that starts again.
    pub fn restart(&mut self) {
        (self.clean_at, self.returned_at, self.left) = Default::default();
    }

    /// How long the cleanup took, if it has finished.
    pub fn took(&self) -> Option<Duration> {
        self.clean_at.filter(|_| self.returned_at.is_none())
    }

    /// How the wait may end before its deadline, if it may.
    fn known_cause(&self, model: &Model, delays: &Delays, moment: Moment) -> Option<CleanupEnd> {
        let (known, (left, since)) = ((self.known_causes)(), &self.left);
        let is_leak = |(signature, count): (&String, &usize)| {
            known.leaks.get(signature).is_some_and(|known| *count <= known * model.owners().count())
        };
        let has_stopped = moment.silence >= self.silences.open_ended && !delays.is_moving;
        // An operator that hangs often goes on writing, so this asks only that it gets no further.
        let is_stuck = moment.waited.saturating_sub(*since)
            >= known.patience + self.silences.open_ended + delays.allowance
            && !delays.has_garbage;
        if has_stopped && moment.waited >= known.patience && left.iter().all(is_leak) {
            Some(CleanupEnd::OnlyKnownLeaks)
        } else {
            (is_stuck && known.states.contains(left)).then_some(CleanupEnd::KnownState)
        }
    }

    /// Whether something appeared so long after everything had gone that only the window caught it.
    pub fn saw_late_work(&self) -> bool {
        self.returned_at.zip(self.clean_at).is_some_and(|(returned, clean)| returned - clean > self.silences.brief)
    }
}

impl Expectation for Cleanup {
    type Outcome = CleanupEnd;

    const NEEDS_EVERY_CHANGE: bool = true;

    fn describe(&self) -> &'static str {
        if self.window.is_zero() { "the footprint is gone" } else { "the footprint stays gone" }
    }

    fn shortest_silence(&self) -> Duration {
        self.silences.brief
    }

    fn evaluate(&mut self, model: &Model, moment: Moment) -> Option<CleanupEnd> {
        let (Moment { waited, silence, .. }, pending) = (moment, model.pending(model.end(), self.checkpoint));
        if pending != self.left.0 {
            self.left = (pending, waited);
        }
        if self.left.0.is_empty() {
            let watched_at = *self.clean_at.get_or_insert(waited) + self.window;
            return match silence >= self.silences.brief {
                true => (waited >= watched_at).then_some(CleanupEnd::Clean),
                false => (waited > watched_at.max(self.deadline)).then_some(CleanupEnd::NeverQuiet),
            };
        }
        if self.clean_at.is_some() {
            self.returned_at.get_or_insert(waited);
        }
        let delays = Delays::of(model, self.checkpoint);
        if delays.groups.iter().any(|group| self.unknown_groups.contains(group)) {
            return Some(CleanupEnd::CollectorUnaware);
        }
        // What has gone adds only as much of its grace period as it has used.
        self.allowance = self.allowance.max(delays.allowance.min(waited));
        let allowance = self.allowance.max(delays.allowance);
        let lag = if delays.has_garbage { KUBERNETES_ROUNDS } else { Duration::ZERO };
        if waited < self.clean_at.unwrap_or_default() + self.window {
            None
        } else if waited > self.returned_at.unwrap_or_default() + self.deadline + allowance + lag {
            Some(CleanupEnd::Overdue)
        } else {
            self.known_cause(model, &delays, moment)
        }
    }

    fn is_met(end: &CleanupEnd) -> bool {
        *end == CleanupEnd::Clean
    }
}

/// What Kubernetes, and not the operator, still has to do in a cleanup.
#[derive(Default)]
pub(super) struct Delays {
    /// Pods' grace periods and Kubernetes' own rounds.
    allowance: Duration,
    /// Whether the garbage collector is behind, as it is on a starved machine.
    pub has_garbage: bool,
    /// Whether anything is garbage or terminating.
    is_moving: bool,
    /// The groups that the garbage collector must know in order to help.
    groups: Vec<String>,
}

impl Delays {
    pub fn of(model: &Model, checkpoint: Checkpoint) -> Self {
        let (at, mut delays) = (model.end(), Self::default());
        let trees = model.leftovers(at, checkpoint);
        for object in trees.iter().flat_map(Tree::all).filter_map(|id| model.objects[id].at(at)) {
            let waits_for_a_round = object.is("", "Namespace")
                || object.finalizers().iter().any(|finalizer| finalizer.starts_with("customresourcecleanup."));
            let grace =
                Duration::from_secs(object["metadata"]["deletionGracePeriodSeconds"].as_u64().unwrap_or_default());
            let rounds = if waits_for_a_round && object.is_terminating() { KUBERNETES_ROUNDS } else { Duration::ZERO };
            delays.has_garbage |= !object.is_terminating() && is_garbage(model, object);
            delays.is_moving |= delays.has_garbage || object.is_terminating();
            delays.allowance = delays.allowance.max(grace.min(LONGEST_GRACE) + rounds);
            let owners = object.owner_references().iter().map(|owner| group_of(owner.text("/apiVersion")));
            if !object.owner_references().is_empty() || object.finalizers().contains(&"foregroundDeletion") {
                delays.groups.extend(owners.chain([object.group()]).map(str::to_owned));
            }
        }
        delays
    }
}

/// Whether the garbage collector has yet to come to an object whose owners are all gone.
fn is_garbage(model: &Model, object: &Value) -> bool {
    let is_gone = |reference: &Value| {
        model.by_uid(reference.text("/uid")).is_some_and(|owner| {
            owner.at(model.end()).is_none() && (owner.name.namespace.is_none() || object.namespace().is_some())
        })
    };
    !object.owner_references().is_empty() && object.owner_references().iter().all(is_gone)
}
