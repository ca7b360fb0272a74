//! What has outlived a whole deadline in a run, so that a later case which is left with only that need not wait again.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::journal::Step;
use crate::model::Model;
use crate::plan::{Phase, Way};

/// By signature, how many objects and entries are left.
pub(super) type Left = BTreeMap<String, usize>;

/// What a case does to the operator. Cases that differ in this may differ in how long the operator backs off.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Setting {
    pub scenario: &'static str,
    pub way: Way,
    /// Which change, need or target the case is about.
    pub subject: String,
    pub phase: Option<Phase>,
    pub is_plain: bool,
}

/// The cleanups of one sample on one release.
#[derive(Default)]
pub(super) struct Overdue {
    sightings: Vec<Sighting>,
    /// Of those that finished.
    longest_cleanup: Option<Duration>,
    /// The ids of the causes that a case has shown with no early end.
    awaited_causes: BTreeSet<String>,
    /// The cases that ended early and then showed some other cause.
    must_wait: BTreeSet<String>,
}

struct Sighting {
    case: String,
    setting: Setting,
    left: Left,
    is_error: bool,
}

/// What a cleanup need not wait the whole deadline for.
#[derive(Clone, Default)]
pub(super) struct KnownCauses {
    /// What a plain lifecycle that finished has left. Any part of it counts.
    pub leaks: Left,
    /// Each counts only as a whole: with less left, the operator has got further, and may be about to finish.
    pub states: Vec<Left>,
    /// How long the operator gets all the same.
    pub patience: Duration,
}

impl Overdue {
    pub fn note_finished(&mut self, took: Duration) {
        self.longest_cleanup = self.longest_cleanup.max(Some(took));
    }

    /// Learns from a case whose wait was judged to be fair.
    pub fn learn(&mut self, model: &Model, case: &str, setting: &Setting, is_error: bool) {
        let mut since = 0;
        for (at, checkpoint) in model.checkpoints() {
            let had_deadline = model.has_step(since..at, |step| matches!(step, Step::DeadlineExceeded { .. }))
                && !model.has_step(since..at, |step| matches!(step, Step::KnownCause));
            let left = model.pending(at, checkpoint);
            if had_deadline && !left.is_empty() {
                self.sightings.push(Sighting { case: case.to_owned(), setting: setting.clone(), left, is_error });
            }
            since = at;
        }
    }

    pub fn note_awaited(&mut self, causes: impl Iterator<Item = String>) {
        self.awaited_causes.extend(causes);
    }

    /// For a case that has ended early: whether it must run again, since one of its causes has not had a deadline.
    pub fn must_wait_after_all(&mut self, case: &str, mut causes: impl Iterator<Item = String>) -> bool {
        causes.any(|cause| !self.awaited_causes.contains(&cause)) && self.must_wait.insert(case.to_owned())
    }

    /// `is_undisturbed` says that the case has had no restart and no fault, either of which may cure a plain hang.
    pub fn known_causes(&self, case: &str, setting: &Setting, is_undisturbed: bool) -> KnownCauses {
        // A warning says nothing of another case, where the same may be an error.
        let bears_on_case = |seen: &&Sighting| {
            let is_alike = seen.setting == *setting || (seen.setting.is_plain && is_undisturbed);
            seen.case == case || (seen.is_error && is_alike && !self.must_wait.contains(case))
        };
        // Until a cleanup has finished, a slow one cannot be told from one that lost a race.
        let is_sure = |seen: &&Sighting| {
            self.longest_cleanup.is_some() || self.sightings.iter().filter(|other| other.left == seen.left).count() > 1
        };
        let states = self.sightings.iter().filter(bears_on_case).filter(is_sure).map(|seen| seen.left.clone());
        let patience = 2 * self.longest_cleanup.unwrap_or_default();
        KnownCauses { states: states.collect(), patience, ..KnownCauses::default() }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::journal::Checkpoint;
    use crate::verdict::tests::Story;

    fn setting(scenario: &'static str) -> Setting {
        Setting { scenario, is_plain: scenario == "delete", ..Setting::default() }
    }

    fn see_hang(overdue: &mut Overdue, scenario: &'static str, is_error: bool, ended_early: bool) {
        let mut story = Story::new();
        let web = story.finalized_owner("ns/web");
        story.request_delete(web);
        if ended_early {
            story.step(Step::KnownCause);
        }
        story.step(Step::DeadlineExceeded { logs: String::new() });
        story.step(Step::Checkpoint { at: Checkpoint::Cleanup });
        overdue.learn(&Model::of(&story.journal), &format!("{scenario}/a"), &setting(scenario), is_error);
    }

    #[rstest]
    #[case::the_same_setting("crash", true, "crash/b", false, true)]
    #[case::another_scenario("crash", true, "api-errors/b", false, false)]
    #[case::a_warning_of_another_case("crash", false, "crash/b", false, false)]
    #[case::a_warning_of_the_same_case("crash", false, "crash/a", false, true)]
    #[case::a_plain_hang("delete", true, "siblings/b", true, true)]
    #[case::a_plain_hang_after_a_restart("delete", true, "controller-down/b", false, false)]
    fn a_hang_is_known_only_to_cases_like_the_one_that_waited(
        #[case] seen_in: &'static str,
        #[case] is_error: bool,
        #[case] case: &'static str,
        #[case] is_undisturbed: bool,
        #[case] is_known: bool,
    ) {
        let mut overdue = Overdue::default();
        overdue.note_finished(Duration::from_secs(3));
        see_hang(&mut overdue, seen_in, is_error, false);
        let known = overdue.known_causes(case, &setting(case.split_once('/').unwrap().0), is_undisturbed);
        assert_eq!((!known.states.is_empty(), known.patience.as_secs()), (is_known, 6));
    }

    #[test]
    fn a_case_waits_for_itself_if_it_is_about_something_else_or_shows_another_cause() {
        let mut overdue = Overdue::default();
        overdue.note_finished(Duration::from_secs(3));
        see_hang(&mut overdue, "crash", true, false);
        overdue.note_awaited(["stuck/widget".to_owned()].into_iter());
        let may_end_early =
            |overdue: &Overdue, setting| !overdue.known_causes("crash/b", &setting, false).states.is_empty();
        assert!(!may_end_early(&overdue, Setting { subject: "secret".to_owned(), ..setting("crash") }));
        for (cause, is_new) in [("stuck/widget", false), ("stuck/sprocket", true)] {
            assert_eq!(overdue.must_wait_after_all("crash/b", [cause.to_owned()].into_iter()), is_new);
            assert_eq!(may_end_early(&overdue, setting("crash")), !is_new);
        }
    }

    #[test]
    fn with_no_finished_cleanup_a_hang_needs_two_whole_deadlines() {
        let mut overdue = Overdue::default();
        let mut is_known_after = |scenario, ended_early| {
            see_hang(&mut overdue, scenario, true, ended_early);
            !overdue.known_causes("siblings/b", &setting("siblings"), true).states.is_empty()
        };
        assert!(!is_known_after("delete", false));
        assert!(!is_known_after("foreground", true));
        assert!(is_known_after("foreground", false));
    }
}
