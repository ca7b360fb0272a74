//! The waits that scenarios use. No wait counts time in which the control plane stalls.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::expectations::{Observer, Until, of_all, wait_for};
use super::{Case, Flow, Quiet};
use crate::journal::{Journal, Step};
use crate::model::Model;
use crate::outcome::{Event, Waiting};
use crate::plan::Phase;
use crate::reference::pace::{Pace, Silences, settling_time};

impl Observer for Case<'_> {
    fn working_time(&self, since: Instant) -> Duration {
        self.session.recorder.working_time(since)
    }

    fn last_work(&self) -> Instant {
        self.session.recorder.last_work()
    }

    fn now_ms(&self) -> u64 {
        self.session.millis_now()
    }

    async fn journal(&self, is_complete: bool) -> Flow<Journal> {
        if is_complete {
            return Ok(self.session.complete_journal().await?);
        }
        self.probe().await?;
        Ok(self.session.journal().await?)
    }

    async fn sleep(&self, length: Duration, last_work: Instant) {
        self.within(length, || self.last_work() > last_work).await;
    }

    fn tell(&self, what_is_left: String, waited: Duration) {
        let Ok(redactor) = self.session.recorder.redactor() else { return };
        let (case, what_is_left) = (self.session.header.case.clone(), redactor.text(&what_is_left));
        (self.briefing.tell)(Event::Waiting(Waiting { case, what_is_left, waited }));
    }
}

impl Case<'_> {
    /// Does nothing until `length` has passed since a moment, so that `what` has the time to come.
    pub(crate) async fn let_pass(&self, length: Duration, since: Instant, what: &str) {
        while let Some(left) = length.checked_sub(self.working_time(since)).filter(|left| !left.is_zero()) {
            let waited = self.working_time(since);
            self.tell(format!("has waited {} for {what}", of_all(waited, length)), waited);
            self.within(left.min(Duration::from_secs(2)), || false).await;
        }
    }

    /// Waits until the journal shows something and the writes have paused. Returns whether that was within `limit`.
    pub(crate) async fn wait_until(
        &self,
        what: &'static str,
        limit: Duration,
        shows: impl FnMut(&Model) -> bool + Send,
    ) -> Flow<bool> {
        wait_for(self, &mut Until { what, quiet: self.length_of(Quiet::Brief), limit, shows }).await
    }

    /// Waits until the operator has had time to react, and has stopped writing.
    pub async fn settle(&self) {
        self.rest(Quiet::Reaction).await;
    }

    /// Waits for a silence, but not beyond the cleanup deadline: some operators never stop.
    pub(crate) async fn rest(&self, quiet: Quiet) {
        let quiet = self.length_of(quiet);
        self.session.recorder.silence(quiet, Instant::now(), quiet + self.timeouts().cleanup).await;
    }

    pub(crate) fn length_of(&self, quiet: Quiet) -> Duration {
        self.silences().length_of(quiet)
    }

    /// The silences of the phase that the case has reached.
    pub(super) fn silences(&self) -> Silences {
        let begins_cleanup =
            |step: &Step| matches!(step, Step::Deleting { .. } | Step::Uninstalling | Step::Switching { .. });
        let phase = if self.session.has_step(begins_cleanup) { Phase::Cleanup } else { Phase::Creation };
        let pace = self.reference().map_or(Pace::UNKNOWN, |reference| reference.pace);
        pace.silences(phase, self.session.recorder.lag(), self.timeouts())
    }

    /// For how long delayed work is waited for in any case.
    pub(crate) fn settling_time(&self) -> Duration {
        settling_time(self.timeouts())
    }

    /// How long an operator that is busy, or that polls, gets to come to an owner.
    pub(crate) fn time_to_reconcile(&self) -> Duration {
        self.settling_time().max(self.length_of(Quiet::OpenEnded))
    }

    /// Waits, for at most the cleanup deadline, until the object with this UID is as wanted.
    pub(crate) async fn until(&self, uid: &str, wanted: impl Fn(Option<&Value>) -> bool) -> bool {
        self.within(self.timeouts().cleanup, || wanted(self.current(uid).as_ref())).await
    }

    /// Waits until `condition` holds, asking again after each change. Returns whether that was within `limit`.
    pub(crate) async fn within(&self, limit: Duration, condition: impl FnMut() -> bool) -> bool {
        self.session.recorder.until(limit, condition).await
    }

    /// Waits for the reconcile that is under way, and journals it if the operator's writes never stop.
    ///
    /// A reconcile that has gone on for a while may also pause for a while, so the silence must be as long.
    pub(crate) async fn await_end_of_reconcile(&self) -> Flow {
        let (recorder, began, quiet) = (&self.session.recorder, Instant::now(), self.length_of(Quiet::Reaction));
        // Writes that change nothing count too.
        let has_paused = recorder.wait_for_no_requests(quiet, began + self.timeouts().cleanup).await?;
        let lasted = began.elapsed().saturating_sub(quiet).min(self.settling_time());
        let deadline = Instant::now() + lasted + self.timeouts().cleanup;
        if !has_paused || !recorder.wait_for_no_requests(lasted, deadline).await? {
            self.step(Step::StillReconciling);
        }
        Ok(())
    }
}
