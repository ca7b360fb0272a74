//! Every deleted owner is gone with its footprint.

use std::collections::BTreeMap;
use std::time::Duration;

use orphanproof_harness::kube::object::{Object, group_of};
use serde_json::Value;

use super::{Expectation, Moment, of_all};
use crate::journal::Checkpoint;
use crate::model::leftovers::Tree;
use crate::model::{Model, list};
use crate::reference::pace::Silences;

/// Kubernetes itself looks at a terminating namespace, or a CRD with objects, only every 5 to 8 s.
const KUBERNETES_ROUNDS: Duration = Duration::from_secs(20);

/// A grace period may be days long. A Pod that uses more of it than this makes the case inconclusive.
const LONGEST_GRACE: Duration = Duration::from_secs(300);

/// Asking whether the leftovers are known takes a judgement of the whole journal.
const BETWEEN_QUESTIONS: Duration = Duration::from_secs(1);

pub(crate) struct Cleanup<'a> {
    checkpoint: Checkpoint,
    deadline: Duration,
    silences: Silences,
    /// For how long everything must stay gone.
    pub window: Duration,
    /// How long the operator gets to remove something, even if all that is left is known.
    pub patience: Duration,
    /// Whether all that is left has already outlived a whole deadline in this run.
    pub is_known: &'a (dyn Fn(&Model) -> bool + Sync),
    /// The groups that the garbage collector may not know yet.
    pub unknown_groups: Vec<String>,
    /// The time that has passed since `since`, and that was not the operator's.
    allowance: Duration,
    /// When the deadline began to run.
    since: Duration,
    /// By signature, the fewest that have been left. What comes and goes moves the deadline only once.
    fewest: Option<BTreeMap<String, usize>>,
    clean_at: Option<Duration>,
    has_returned: bool,
    next_question: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum CleanupEnd {
    Clean,
    /// Everything is gone, and the writes do not stop.
    NeverQuiet,
    KnownLeftovers,
    Overdue,
    /// The garbage collector has work to do in a group that it does not know.
    CollectorUnaware,
}

impl Cleanup<'_> {
    pub fn new(checkpoint: Checkpoint, deadline: Duration, silences: Silences) -> Self {
        Self {
            checkpoint,
            deadline,
            silences,
            window: Duration::ZERO,
            patience: Duration::ZERO,
            is_known: &|_| false,
            unknown_groups: Vec::new(),
            allowance: Duration::ZERO,
            since: Duration::ZERO,
            fewest: None,
            clean_at: None,
            has_returned: false,
            next_question: Duration::ZERO,
        }
    }

    /// The deadline starts again when something goes, and when something first comes back after all had gone.
    fn move_deadline(&mut self, left: &BTreeMap<String, usize>, waited: Duration) {
        let mut restarts = self.clean_at.is_some() && !std::mem::replace(&mut self.has_returned, true);
        for (signature, fewest) in self.fewest.get_or_insert_with(|| left.clone()) {
            let count = left.get(signature).copied().unwrap_or_default();
            restarts |= count < std::mem::replace(fewest, count.min(*fewest));
        }
        if restarts {
            (self.since, self.allowance) = (waited, Duration::ZERO);
        }
    }
}

impl Expectation for Cleanup<'_> {
    type Outcome = CleanupEnd;

    const NEEDS_EVERY_CHANGE: bool = true;

    fn shortest_silence(&self) -> Duration {
        self.silences.brief
    }

    fn evaluate(&mut self, model: &Model, Moment { waited, silence, .. }: Moment) -> Option<CleanupEnd> {
        let left = model.pending(model.end(), self.checkpoint);
        if left.is_empty() {
            let end = *self.clean_at.get_or_insert(waited) + self.window;
            return match silence >= self.silences.brief {
                true => (waited >= end).then_some(CleanupEnd::Clean),
                false => (waited > end.max(self.since + self.deadline)).then_some(CleanupEnd::NeverQuiet),
            };
        }
        self.move_deadline(&left, waited);
        let delays = Delays::of(model, self.checkpoint);
        if delays.groups.iter().any(|group| self.unknown_groups.contains(group)) {
            return Some(CleanupEnd::CollectorUnaware);
        }
        let unchanged = waited - self.since;
        // A Pod that has come and gone adds only as much of its grace period as it has used.
        self.allowance = self.allowance.max(delays.allowance.min(unchanged));
        let lag = if delays.has_garbage { KUBERNETES_ROUNDS } else { Duration::ZERO };
        let allowance = self.allowance.max(delays.allowance) + lag;
        if waited < self.clean_at.unwrap_or_default() + self.window {
            None
        } else if unchanged > self.deadline + allowance {
            Some(CleanupEnd::Overdue)
        } else if unchanged < self.patience + self.silences.open_ended + allowance || waited < self.next_question {
            None
        } else if (self.is_known)(model) {
            Some(CleanupEnd::KnownLeftovers)
        } else {
            self.next_question = waited + BETWEEN_QUESTIONS;
            None
        }
    }

    fn what_is_left(&self, model: &Model, Moment { waited, .. }: Moment) -> String {
        let at = model.end();
        let trees = model.leftovers(at, self.checkpoint);
        let objects = trees.iter().flat_map(Tree::all).map(|id| model.objects[id].name.to_string());
        let holders = model.residues(at, self.checkpoint == Checkpoint::Uninstall).into_keys();
        let entries = holders.map(|id| format!("an entry in {}", model.objects[id].name));
        let outside = if model.all_gone(at) { model.external(at) } else { Vec::new() };
        match list(objects.chain(entries).chain(outside.into_iter().map(str::to_owned))) {
            left if left.is_empty() || self.clean_at.is_some() && !self.has_returned => {
                format!("all has stayed gone for {}", of_all(waited - self.clean_at.unwrap_or(waited), self.window))
            }
            left => format!("still there after {}: {left}", of_all(waited - self.since, self.deadline)),
        }
    }
}

/// What Kubernetes, and not the operator, still has to do in a cleanup.
#[derive(Default)]
pub(super) struct Delays {
    /// Pods' grace periods and Kubernetes' own rounds.
    allowance: Duration,
    /// Whether the garbage collector is behind, as it is on a starved machine.
    pub has_garbage: bool,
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
