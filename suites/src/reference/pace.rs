//! How long a silence must be to mean that the operator has paused.

use std::time::Duration;

use orphanproof_harness::config::Timeouts;

use crate::plan::Phase;

/// Longer than the commonest requeue delay, which is a second.
const OPEN_ENDED: Duration = Duration::from_secs(2);
const REACTION: Duration = Duration::from_secs(1);
const BRIEF: Duration = Duration::from_millis(200);
/// Two in three of the constant requeues in public operators come within this time.
const SETTLING: Duration = Duration::from_secs(10);
/// An operator gets an event, reads and writes. On a busy machine each of those takes as long as a read of ours.
const ROUND_TRIPS: u32 = 4;

/// For how long an owner gets no new work before it has settled. Longer delays are for the cases of late work.
pub(crate) fn settling_time(timeouts: Timeouts) -> Duration {
    SETTLING.min(timeouts.late_work)
}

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
pub(crate) struct Silences {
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

/// The longest pauses that the operator has made.
#[derive(Clone, Copy, Default)]
pub(crate) struct Pace {
    pub(super) pause_in_creation: Duration,
    pub(super) pause_in_cleanup: Duration,
    /// The longest time that it took to notice an owner or its deletion, as one that polls does.
    pub(super) reaction: Duration,
}

impl Pace {
    /// For an operator that has no reference yet. A cleanup ends with a whole second of silence.
    pub const UNKNOWN: Self = Self {
        pause_in_creation: Duration::ZERO,
        pause_in_cleanup: Duration::from_millis(500),
        reaction: Duration::ZERO,
    };

    /// A slow cleanup lengthens no wait before a deletion. A slow creation may still be under way after one.
    ///
    /// `lag` is how long the control plane takes to answer.
    pub fn silences(self, phase: Phase, lag: Duration, timeouts: Timeouts) -> Silences {
        let in_cleanup = if phase == Phase::Cleanup { self.pause_in_cleanup } else { Duration::ZERO };
        let least = (ROUND_TRIPS * lag).clamp(BRIEF, OPEN_ENDED);
        let with_margin = |seen: Duration| (2 * seen).min(timeouts.cleanup / 2);
        let (quiet, pause) = (timeouts.quiet, with_margin(self.pause_in_creation.max(in_cleanup)));
        Silences {
            brief: quiet.unwrap_or(pause.clamp(least, OPEN_ENDED)),
            reaction: quiet.unwrap_or(REACTION.max(least)).max(pause),
            open_ended: quiet.unwrap_or(OPEN_ENDED.max(with_margin(self.reaction))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[rstest::rstest]
    #[case::a_slow_cleanup_delays_no_creation([0, 700], Phase::Creation, 0, 200)]
    #[case::but_each_cleanup([0, 700], Phase::Cleanup, 0, 1400)]
    #[case::a_slow_creation_delays_cleanup_too([700, 0], Phase::Cleanup, 0, 1400)]
    #[case::lag_delays_all([0, 700], Phase::Creation, 100, 400)]
    fn a_silence_follows_the_pauses_that_could_end_it(
        #[case] pauses_ms: [u64; 2],
        #[case] now: Phase,
        #[case] lag_ms: u64,
        #[case] brief_ms: u128,
    ) {
        let [pause_in_creation, pause_in_cleanup] = pauses_ms.map(Duration::from_millis);
        let pace = Pace { pause_in_creation, pause_in_cleanup, reaction: Duration::ZERO };
        assert_eq!(pace.silences(now, Duration::from_millis(lag_ms), Timeouts::default()).brief.as_millis(), brief_ms);
    }
}
