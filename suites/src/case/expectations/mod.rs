//! What the harness waits for, and the one loop in which it waits. An expectation reads the journal and the clock.

mod cleanup;
mod creation;
#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

pub(crate) use cleanup::{Cleanup, CleanupEnd};
pub(crate) use creation::{Created, Creation, Least};

use super::Flow;
use crate::journal::Journal;
use crate::model::Model;

/// The journal is read this often while nothing is written, since deadlines and gauges move without a write.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// And this often while the writes do not stop.
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A wait says this often what it is waiting for.
const BETWEEN_NEWS: Duration = Duration::from_secs(2);

/// The clock at one evaluation. Its durations leave out the time in which the control plane stalled.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Moment {
    pub waited: Duration,
    /// Since the last write that was no heartbeat, gauge or counter.
    pub silence: Duration,
    /// On the journal's clock.
    pub now_ms: u64,
}

pub(crate) trait Expectation: Send {
    type Outcome: Send;

    /// Whether an outcome stands only once every watch has caught up. That is so when it says that something is absent.
    const NEEDS_EVERY_CHANGE: bool = false;

    /// No evaluation comes before a silence of this length, unless the writes do not stop.
    fn shortest_silence(&self) -> Duration;

    /// `None` means that the wait goes on.
    fn evaluate(&mut self, model: &Model, moment: Moment) -> Option<Self::Outcome>;

    /// For the user, after an evaluation that had no outcome.
    fn what_is_left(&self, model: &Model, moment: Moment) -> String;
}

/// What a wait sees of a case.
pub(super) trait Observer {
    /// The time since a moment in which the control plane has worked.
    fn working_time(&self, since: Instant) -> Duration;

    fn last_work(&self) -> Instant;

    fn now_ms(&self) -> u64;

    /// With `is_complete`, it has every change that was made before this call.
    async fn journal(&self, is_complete: bool) -> Flow<Journal>;

    /// Returns early if there is work after `last_work`.
    async fn sleep(&self, length: Duration, last_work: Instant);

    fn tell(&self, what_is_left: String, waited: Duration);
}

/// Waits until an expectation has an outcome.
pub(super) async fn wait_for<E: Expectation>(case: &impl Observer, expectation: &mut E) -> Flow<E::Outcome> {
    let (since, quiet) = (tokio::time::Instant::now().into_std(), expectation.shortest_silence());
    let silence = || case.working_time(case.last_work().max(since));
    let (mut waited, mut told) = (Duration::ZERO, Duration::ZERO);
    loop {
        let at_the_latest = case.working_time(since) + quiet.max(MAX_POLL_INTERVAL);
        while silence() < quiet && case.working_time(since) < at_the_latest {
            let left = at_the_latest.saturating_sub(case.working_time(since));
            tokio::time::sleep(quiet.saturating_sub(silence()).min(left)).await;
        }
        let last_work = case.last_work();
        // A slow read is taken off the clock only once it has become a stall, which must not turn the clock back.
        waited = waited.max(case.working_time(since));
        let (silence, now_ms) = (silence(), case.now_ms());
        // A write that came while the journal was read has ended the silence.
        let moment =
            || Moment { waited, silence: if case.last_work() == last_work { silence } else { Duration::ZERO }, now_ms };
        let mut outcome = {
            let journal = case.journal(false).await?;
            let model = Model::of(&journal);
            let outcome = expectation.evaluate(&model, moment());
            if outcome.is_none() && waited >= told + BETWEEN_NEWS {
                case.tell(expectation.what_is_left(&model, moment()), waited);
                told = waited;
            }
            outcome
        };
        if outcome.is_some() && E::NEEDS_EVERY_CHANGE {
            let journal = case.journal(true).await?;
            outcome = expectation.evaluate(&Model::of(&journal), moment());
        }
        if let Some(outcome) = outcome {
            return Ok(outcome);
        }
        case.sleep(POLL_INTERVAL, last_work).await;
    }
}

/// "12 of 90 s".
pub(super) fn of_all(part: Duration, all: Duration) -> String {
    format!("{} of {} s", part.as_secs(), all.as_secs())
}

/// The journal shows something, and the writes have paused.
pub(super) struct Until<F> {
    pub what: &'static str,
    pub quiet: Duration,
    pub limit: Duration,
    pub shows: F,
}

impl<F: FnMut(&Model) -> bool + Send> Expectation for Until<F> {
    type Outcome = bool;

    fn shortest_silence(&self) -> Duration {
        self.quiet
    }

    fn evaluate(&mut self, model: &Model, moment: Moment) -> Option<bool> {
        let is_met = (self.shows)(model) && moment.silence >= self.quiet;
        (is_met || moment.waited > self.limit + self.quiet).then_some(is_met)
    }

    fn what_is_left(&self, _: &Model, moment: Moment) -> String {
        format!("has waited {} until {}", of_all(moment.waited, self.limit), self.what)
    }
}
