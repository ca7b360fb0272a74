//! What the harness waits for. An expectation reads the journal and the clock, and calls no cluster.

mod cleanup;
mod creation;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub(super) use cleanup::{Cleanup, CleanupEnd};
pub(super) use creation::{Created, Creation};

use crate::model::Model;

/// The clock at one evaluation. Its durations leave out the time in which the control plane stalled.
#[derive(Clone, Copy, Debug)]
pub(super) struct Moment {
    pub waited: Duration,
    /// Since the last write that was no heartbeat, gauge or counter.
    pub silence: Duration,
    /// Since the proxy last had an event or a reply to deliver. Zero if the operator does not talk through one.
    pub idle: Duration,
    /// On the journal's clock.
    pub now_ms: u64,
}

pub(super) trait Expectation: Send {
    type Outcome: Send;

    /// Whether an outcome stands only once every watch has caught up. That is so when it says that something is absent.
    const NEEDS_EVERY_CHANGE: bool = false;

    /// What holds once it is met, for the journal.
    fn describe(&self) -> &'static str;

    /// No evaluation comes before a silence of this length, unless the writes do not stop.
    fn shortest_silence(&self) -> Duration;

    /// `None` means that the wait goes on.
    fn evaluate(&mut self, model: &Model, moment: Moment) -> Option<Self::Outcome>;

    fn is_met(outcome: &Self::Outcome) -> bool;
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

    fn describe(&self) -> &'static str {
        self.what
    }

    fn shortest_silence(&self) -> Duration {
        self.quiet
    }

    fn evaluate(&mut self, model: &Model, moment: Moment) -> Option<bool> {
        let is_met = (self.shows)(model) && moment.silence >= self.quiet;
        (is_met || moment.waited > self.limit + self.quiet).then_some(is_met)
    }

    fn is_met(outcome: &bool) -> bool {
        *outcome
    }
}
