//! How long a silence must be to mean that the operator has paused. It grows with the pauses that a run has seen.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use orphanproof_harness::config::Timeouts;

use crate::model::Model;
use crate::plan::Phase;

/// Longer than the commonest requeue delay, which is a second.
const OPEN_ENDED: Duration = Duration::from_secs(2);
const REACTION: Duration = Duration::from_secs(1);
const BRIEF: Duration = Duration::from_millis(200);
/// An operator gets an event, reads and writes. On a busy machine each of those takes as long as a read of ours.
const ROUND_TRIPS: u32 = 4;

/// What a silence is to show.
#[derive(Clone, Copy)]
pub(crate) enum Quiet {
    /// That work which is known to be complete has no straggler.
    Brief,
    /// That the operator does not react to something.
    Reaction,
    /// That work whose end is not known has ended.
    OpenEnded,
}

/// The length of each [`Quiet`].
#[derive(Clone, Copy)]
pub(super) struct Silences {
    /// In place of `brief`, where the proxy shows that the operator has had every event and every reply.
    pub idle: Duration,
    pub brief: Duration,
    pub reaction: Duration,
    pub open_ended: Duration,
}

impl Silences {
    pub fn length_of(self, quiet: Quiet) -> Duration {
        match quiet {
            Quiet::Brief => self.brief,
            Quiet::Reaction => self.reaction,
            Quiet::OpenEnded => self.open_ended,
        }
    }
}

pub(super) struct Pace {
    timeouts: Timeouts,
    pause_in_creation: Duration,
    pause_in_cleanup: Duration,
    /// The longest time that the operator took to notice an owner or its deletion, as one that polls does.
    longest_reaction: Duration,
}

impl Pace {
    pub fn new(timeouts: Timeouts) -> Self {
        Self {
            timeouts,
            pause_in_creation: Duration::ZERO,
            pause_in_cleanup: Duration::ZERO,
            longest_reaction: Duration::ZERO,
        }
    }

    pub fn observe(&mut self, phase: Phase, pause: Duration, reaction: Duration) {
        let longest = if phase == Phase::Creation { &mut self.pause_in_creation } else { &mut self.pause_in_cleanup };
        *longest = pause.max(*longest);
        self.longest_reaction = self.longest_reaction.max(reaction);
    }

    /// A slow cleanup lengthens no wait before a deletion. A slow creation may still be under way after one.
    ///
    /// `lag` is how long the control plane takes to answer.
    pub fn silences(&self, phase: Phase, lag: Duration) -> Silences {
        let in_cleanup = if phase == Phase::Cleanup { self.pause_in_cleanup } else { Duration::ZERO };
        let least = (ROUND_TRIPS * lag).clamp(BRIEF, OPEN_ENDED);
        let with_margin = |seen: Duration| (2 * seen).min(self.timeouts.cleanup / 2);
        let (quiet, pause) = (self.timeouts.quiet, with_margin(self.pause_in_creation.max(in_cleanup)));
        Silences {
            idle: quiet.unwrap_or(least),
            brief: quiet.unwrap_or(pause.clamp(least, OPEN_ENDED)),
            reaction: quiet.unwrap_or(REACTION.max(least)).max(pause),
            open_ended: quiet.unwrap_or(OPEN_ENDED.max(with_margin(self.longest_reaction))),
        }
    }
}

/// What the operator does for a sample's needs before there is an owner.
#[derive(Clone)]
pub(super) struct Staging {
    /// The needs that it writes to, each copy of them too.
    answered: BTreeSet<String>,
    /// By kind, how many objects it writes to.
    work: BTreeMap<String, usize>,
}

impl Staging {
    /// The work never grows beyond what is `known`, so what does not come again is waited for only once.
    pub fn of(model: &Model, known: Option<&Self>) -> Self {
        let mut work = model.work_for_needs();
        if let Some(known) = known {
            work.iter_mut()
                .for_each(|(kind, count)| *count = known.work.get(kind).map_or(0, |known| *known.min(count)));
        }
        Self { answered: model.needs(true), work }
    }

    pub fn is_done(&self, model: &Model) -> bool {
        let work = model.work_for_needs();
        model.needs(false).is_disjoint(&self.answered)
            && self.work.iter().all(|(kind, count)| work.get(kind).unwrap_or(&0) >= count)
    }
}

#[cfg(test)]
mod tests {
    use orphanproof_harness::record::Party::Operator;
    use serde_json::json;

    use super::*;
    use crate::journal::Role;
    use crate::verdict::tests::{Story, object};

    #[rstest::rstest]
    #[case::a_slow_cleanup_delays_no_creation(Phase::Cleanup, Phase::Creation, 0, 200)]
    #[case::but_each_cleanup(Phase::Cleanup, Phase::Cleanup, 0, 1400)]
    #[case::a_slow_creation_delays_cleanup_too(Phase::Creation, Phase::Cleanup, 0, 1400)]
    #[case::lag_delays_all(Phase::Cleanup, Phase::Creation, 100, 400)]
    fn a_silence_follows_the_pauses_that_could_end_it(
        #[case] slow: Phase,
        #[case] now: Phase,
        #[case] lag_ms: u64,
        #[case] brief_ms: u128,
    ) {
        let mut pace = Pace::new(Timeouts::default());
        pace.observe(slow, Duration::from_millis(700), Duration::ZERO);
        assert_eq!(pace.silences(now, Duration::from_millis(lag_ms)).brief.as_millis(), brief_ms);
    }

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
        let [full, renamed, less] = [&full, &renamed, &less].map(|story| Model::of(&story.journal));
        let known = Staging::of(&full, None);
        assert!(known.is_done(&renamed) && !known.is_done(&less));
        let lowered = Staging::of(&less, Some(&known));
        assert!(Staging::of(&full, Some(&lowered)).is_done(&less));
    }

    #[test]
    fn each_copy_of_a_need_is_waited_for() {
        let mut story = staged(&[]);
        let known = Staging::of(&Model::of(&story.journal), None);
        let copy = story.make(Role::Need, object("Sprocket", "second/site"));
        assert!(!known.is_done(&Model::of(&story.journal)));
        story.edit(Operator, copy, json!({"status": {"seen": true}}));
        assert!(known.is_done(&Model::of(&story.journal)));
    }
}
