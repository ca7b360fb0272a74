//! How long a silence must be to mean that the operator has finished.
//!
//! The first life cycle of a sample waits long, and shows what the operator makes and how slowly.
//! Later ones wait for that same work, and then only for twice the longest pause seen in it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use orphanproof_harness::config::Timeouts;

use crate::evidence::Evidence;

/// Longer than the commonest requeue delay, which is a second.
const LEARNING: Duration = Duration::from_secs(2);
const WATCHING: Duration = Duration::from_secs(1);
const SHORTEST: Duration = Duration::from_millis(200);

/// By kind, how many objects the operator writes to for a new owner.
pub(crate) type Shape = BTreeMap<String, usize>;

/// What the operator does for a sample's needs before there is an owner.
#[derive(Clone)]
pub(crate) struct Staging {
    /// The needs that it writes to, each copy of them too.
    answered: BTreeSet<String>,
    work: Shape,
}

impl Staging {
    /// The work never grows beyond what is `known`, so what does not come again is waited for only once.
    pub fn of(evidence: &Evidence, known: Option<&Self>) -> Self {
        let mut work = evidence.work_for_needs();
        if let Some(known) = known {
            work.iter_mut()
                .for_each(|(kind, count)| *count = known.work.get(kind).map_or(0, |known| *known.min(count)));
        }
        Self { answered: evidence.needs(true), work }
    }

    pub fn is_done(&self, evidence: &Evidence) -> bool {
        let work = evidence.work_for_needs();
        evidence.needs(false).is_disjoint(&self.answered)
            && self.work.iter().all(|(kind, count)| work.get(kind).unwrap_or(&0) >= count)
    }
}

pub(crate) struct Pace {
    timeouts: Timeouts,
    longest_pause: Duration,
    /// By release and sample.
    pub shapes: BTreeMap<(usize, String), Shape>,
    /// The releases and samples whose deletion has been seen.
    pub deleted: BTreeSet<(usize, String)>,
    /// By release and sample.
    pub staging: BTreeMap<(usize, String), Staging>,
    /// Whether a cleanup has been given its whole deadline to try a failed write again.
    pub has_awaited_retry: bool,
}

impl Pace {
    pub fn new(timeouts: Timeouts) -> Self {
        Self {
            timeouts,
            longest_pause: Duration::ZERO,
            shapes: BTreeMap::new(),
            deleted: BTreeSet::new(),
            staging: BTreeMap::new(),
            has_awaited_retry: false,
        }
    }

    pub fn observe_pause(&mut self, pause: Duration) {
        self.longest_pause = self.longest_pause.max(pause);
    }

    /// For work whose end is not known.
    pub fn learning(&self) -> Duration {
        self.timeouts.quiet.unwrap_or(LEARNING.max(self.short()))
    }

    /// For seeing that the operator does not do something.
    pub fn watching(&self) -> Duration {
        self.timeouts.quiet.unwrap_or(WATCHING).max(self.learned())
    }

    /// For work that is known to be complete.
    pub fn short(&self) -> Duration {
        self.timeouts.quiet.unwrap_or(SHORTEST.max(self.learned().min(LEARNING)))
    }

    fn learned(&self) -> Duration {
        (2 * self.longest_pause).min(self.timeouts.cleanup / 2)
    }
}

#[cfg(test)]
mod tests {
    use orphanproof_harness::record::Party::Operator;
    use serde_json::json;

    use super::*;
    use crate::journal::Role;
    use crate::judge::tests::{Story, object};

    /// A need that the operator has answered, and made these ClusterRoles for.
    fn staged(roles: &[&str]) -> Story {
        let mut story = Story::new();
        let site = story.make(Role::Need, object("Sprocket", "ns/site"));
        story.edit(Operator, site, json!({"status": {"seen": true}}));
        roles.iter().for_each(|name| _ = story.create(Operator, object("ClusterRole", name)));
        story
    }

    #[test]
    fn known_work_is_waited_for_under_any_name_and_missing_work_only_once() {
        let [full, renamed, less] = [&["a", "b"][..], &["c", "d"], &["e"]].map(staged);
        let [full, renamed, less] = [&full, &renamed, &less].map(|story| Evidence::of(&story.journal));
        let known = Staging::of(&full, None);
        assert!(known.is_done(&renamed) && !known.is_done(&less));
        let lowered = Staging::of(&less, Some(&known));
        assert!(Staging::of(&full, Some(&lowered)).is_done(&less));
    }

    #[test]
    fn each_copy_of_a_need_is_waited_for() {
        let mut story = staged(&[]);
        let known = Staging::of(&Evidence::of(&story.journal), None);
        let copy = story.make(Role::Need, object("Sprocket", "second/site"));
        assert!(!known.is_done(&Evidence::of(&story.journal)));
        story.edit(Operator, copy, json!({"status": {"seen": true}}));
        assert!(known.is_done(&Evidence::of(&story.journal)));
    }
}
