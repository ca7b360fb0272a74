//! Reads a control run, and finds what it accounts for in a case.

use std::collections::{BTreeMap, BTreeSet};

use orphanproof_harness::record::Op;

use super::history::{Histories, Position};
use super::leaves::{covers, leaves};
use crate::journal::{ControlRun, Repeats, Step};

/// An object or an entry that only its timing or a name ties to an owner.
pub(super) struct Candidate<T> {
    /// `Kind namespace/name`, and for an entry its path.
    pub description: String,
    pub at: Position,
    pub survives: bool,
    pub value: T,
}

/// The candidates that the operator makes with no owner too.
///
/// Where names are random, an owner's object may look like one of the control run. So the run accounts for no more
/// objects of one form than it had itself, and the rest stay the owner's.
pub(super) fn accounted_for<T: Ord>(
    histories: &Histories,
    candidates: impl Iterator<Item = Candidate<T>>,
) -> BTreeSet<T> {
    let Some(control) = &histories.header().control else { return BTreeSet::new() };
    let is_start = |(_, step): &&(Position, &Step)| step.starts_controllers();
    let occasions = histories.namespaces().count().max(histories.steps.iter().filter(is_start).count()).max(1);
    let mut allowed: BTreeMap<String, usize> = BTreeMap::new();
    for (description, repeats) in &control.made {
        let form = histories.mask_random(description);
        let is_bounded = form.contains('*') && *repeats == Repeats::Once;
        let count = allowed.entry(form).or_default();
        *count = count.saturating_add(if is_bounded { occasions } else { usize::MAX });
    }
    // What was made with no owner around is the control run's for certain. After that, what an owner's cleanup has
    // removed was the owner's.
    let mut candidates: Vec<_> = candidates.collect();
    candidates.sort_by_key(|it| (histories.current_owner(it.at).is_some(), !it.survives, std::cmp::Reverse(it.at)));
    let mut taken = BTreeSet::new();
    let mut take = |description: &String| {
        let count = allowed.get_mut(&histories.mask_random(&histories.mask_namespaces(description)));
        taken.contains(description)
            || count.filter(|count| **count > 0).is_some_and(|count| {
                *count -= 1;
                taken.insert(description.clone())
            })
    };
    candidates.into_iter().filter(|candidate| take(&candidate.description)).map(|candidate| candidate.value).collect()
}

impl Histories<'_> {
    /// Whether the operator makes an object of this form, given as `Kind namespace/name`, with no owner too.
    pub fn is_made_in_control_run(&self, description: &str) -> bool {
        let Some(control) = &self.header().control else { return false };
        let form = self.mask_random(&self.mask_namespaces(description));
        control.made.keys().any(|other| self.mask_random(other) == form)
    }

    /// Whether the operator removes this object or entry with no owner too.
    pub fn is_removed_in_control_run(&self, description: &str) -> bool {
        let form = self.mask_random(&self.mask_namespaces(description));
        self.header().control.iter().flat_map(|control| &control.removed).any(|other| self.mask_random(other) == form)
    }

    /// What the operator did in this journal, which has no owner.
    pub fn as_control_run(&self, window_ms: u64) -> ControlRun {
        let mut control = ControlRun { window_ms, ..ControlRun::default() };
        let mut made = BTreeMap::new();
        for history in &self.objects {
            let name = self.mask_namespaces(&history.name.to_string());
            if let Some(creation) = history.creation().filter(|creation| creation.by_operator()) {
                made.entry(name.clone()).or_insert(self.millis_at(creation.at));
            }
            if history.deletion().is_some_and(|deletion| deletion.by_operator()) {
                control.removed.insert(name.clone());
            }
            for (old, new) in history.writes().filter(|(_, new)| new.by_operator() && new.op == Some(Op::Modified)) {
                let (before, after) = (leaves(old.object), leaves(new.object));
                let describe = |path: &String| format!("{name} {}", self.mask_namespaces(path));
                for (path, _) in after.iter().filter(|(path, value)| before.get(*path) != Some(value)) {
                    made.entry(describe(path)).or_insert(self.millis_at(new.at));
                }
                control.removed.extend(before.keys().filter(|path| !covers(&after, path)).map(describe));
            }
        }
        let mut spans: BTreeMap<String, (u64, u64)> = BTreeMap::new();
        for (description, at) in &made {
            let (first, last) = spans.entry(self.mask_random(description)).or_insert((*at, *at));
            (*first, *last) = (*at.min(first), *at.max(last));
        }
        for description in made.into_keys() {
            let (first, last) = spans[&self.mask_random(&description)];
            let repeats = if 2 * (last - first) > window_ms { Repeats::Periodically } else { Repeats::Once };
            control.made.insert(description, repeats);
        }
        control
    }
}
