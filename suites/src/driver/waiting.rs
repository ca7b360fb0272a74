//! The one loop in which the harness waits for the operator. No wait counts time in which the control plane stalls.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::expectations::{Expectation, Moment, Until};
use super::{Case, Flow, Quiet};
use crate::journal::{Step, millis};
use crate::model::Model;

/// The journal is read this often while nothing is written, since deadlines and gauges move without a write.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// And this often while the writes do not stop.
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(1);

impl Case<'_> {
    /// Waits until an expectation has an outcome, and journals that. Its clock runs from `since`.
    pub(super) async fn wait_for<E: Expectation>(&self, expectation: &mut E, since: Instant) -> Flow<E::Outcome> {
        let recorder = &self.session.recorder;
        let quiet = expectation.shortest_silence();
        let mut waited = Duration::ZERO;
        loop {
            recorder.silence(quiet, since, recorder.working_time(since) + quiet.max(MAX_POLL_INTERVAL)).await;
            let last_work = recorder.last_work();
            // A slow read is taken off the clock only once it has become a stall, which must not turn the clock back.
            waited = waited.max(recorder.working_time(since));
            let moment = Moment {
                waited,
                silence: recorder.working_time(last_work.max(since)),
                idle: self.idle_since().map(|idle| recorder.working_time(idle.max(since))).unwrap_or_default(),
                now_ms: self.session.millis_now(),
            };
            self.probe().await?;
            let mut outcome = self.ask(|model| expectation.evaluate(model, moment)).await?;
            if outcome.is_some() && E::NEEDS_EVERY_CHANGE {
                let journal = self.session.complete_journal().await?;
                outcome = expectation.evaluate(&Model::of(&journal), moment);
            }
            // A write that came meanwhile has ended the silence.
            let is_current = |outcome: &E::Outcome| !E::is_met(outcome) || recorder.last_work() == last_work;
            if let Some(outcome) = outcome.filter(is_current) {
                self.record_wait(expectation.describe(), E::is_met(&outcome), moment.waited, quiet);
                return Ok(outcome);
            }
            recorder.until(POLL_INTERVAL, || recorder.last_work() > last_work).await;
        }
    }

    fn idle_since(&self) -> Option<Instant> {
        self.session.injector().filter(|injector| injector.is_proxy_used())?.views().idle_since()
    }

    /// Waits until the journal shows something and the writes have paused. Returns whether that was within `limit`.
    pub(super) async fn wait_until(
        &self,
        what: &'static str,
        limit: Duration,
        shows: impl FnMut(&Model) -> bool + Send,
    ) -> Flow<bool> {
        self.wait_for(&mut Until { what, quiet: self.length_of(Quiet::Brief), limit, shows }, Instant::now()).await
    }

    fn record_wait(&self, expectation: &str, met: bool, waited: Duration, quiet: Duration) {
        let expectation = expectation.to_owned();
        self.step(Step::Settled { expectation, met, waited_ms: millis(waited), quiet_ms: millis(quiet) });
    }

    /// Waits until the operator has had time to react, and has stopped writing.
    pub async fn settle(&self) {
        self.rest(Quiet::Reaction).await;
    }

    /// Waits for a silence, but not beyond the cleanup deadline: some operators never stop.
    pub(crate) async fn rest(&self, quiet: Quiet) {
        let (quiet, since) = (self.length_of(quiet), Instant::now());
        let met = self.session.recorder.silence(quiet, since, quiet + self.timeouts().cleanup).await;
        self.record_wait("the writes have stopped", met, self.session.recorder.working_time(since), quiet);
    }

    pub(crate) fn length_of(&self, quiet: Quiet) -> Duration {
        self.session.length_of(quiet)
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
        let (recorder, began) = (&self.session.recorder, Instant::now());
        let has_paused = self.await_no_requests().await?;
        let lasted = began.elapsed().saturating_sub(self.length_of(Quiet::Reaction)).min(self.timeouts().late_work);
        let deadline = Instant::now() + lasted + self.timeouts().cleanup;
        if !has_paused || !recorder.wait_for_no_requests(lasted, deadline).await? {
            self.step(Step::StillReconciling);
        }
        Ok(())
    }

    /// Waits until the operator sends no more writes, not even such as change nothing. Returns whether it stopped.
    pub(crate) async fn await_no_requests(&self) -> Flow<bool> {
        let deadline = Instant::now() + self.timeouts().cleanup;
        Ok(self.session.recorder.wait_for_no_requests(self.length_of(Quiet::Reaction), deadline).await?)
    }
}
