//! Deleting, and waiting fairly for the cleanup.

use std::time::{Duration, Instant};

use orphanproof_harness::kube::api::{ApiError, Propagation};
use orphanproof_harness::kube::object::{Object, ObjectRef};

use super::expectations::{Cleanup, CleanupEnd, wait_for};
use super::{Case, Flow, Owner, Quiet, Stop, answered};
use crate::journal::{Checkpoint, Role, Step};
use crate::model::Model;
use crate::model::history::ObjectHistory;

/// A garbage collector that is awake needs milliseconds.
const COLLECTOR_PATIENCE: Duration = Duration::from_secs(5);

impl Case<'_> {
    /// Deletes an owner, without waiting.
    pub async fn delete(&mut self, owner: &Owner, propagation: Propagation) -> Flow {
        let refusal = self.try_delete(owner, propagation).await?;
        refusal.map_or(Ok(()), |refusal| {
            Err(Stop::Doubt(format!("the deletion of {} was refused: {refusal}", owner.name)))
        })
    }

    /// Like [`Case::delete`], but returns a refusal in place of stopping.
    pub(crate) async fn try_delete(&mut self, owner: &Owner, propagation: Propagation) -> Flow<Option<ApiError>> {
        self.remove(&owner.name, &owner.uid, propagation, vec![owner.uid.clone()]).await
    }

    /// Deletes any object, and waits until the recorder has seen that. `owners` go with it.
    pub(crate) async fn remove(
        &mut self,
        name: &ObjectRef,
        uid: &str,
        propagation: Propagation,
        owners: Vec<String>,
    ) -> Flow<Option<ApiError>> {
        self.clear_findings().await?;
        self.mark_log().await;
        self.session.recorder.mention(uid);
        self.step(Step::Deleting { uid: uid.to_owned(), propagation, owners });
        match answered(self.session.admitted(|| self.session.api.delete(name, propagation)).await)? {
            Ok(_) => {
                self.until(uid, |object| object.is_none_or(Object::is_terminating)).await;
                Ok(None)
            }
            Err(refusal) => {
                self.session.steps.lock().pop();
                Ok(Some(refusal))
            }
        }
    }

    /// Waits until every deleted owner is gone with its footprint, or the deadline has passed.
    ///
    /// The rules judge what is there then. The next verb that creates or deletes something removes it by force first.
    pub async fn await_cleanup(&mut self) -> Flow {
        self.release_all().await?;
        // A delayed cleanup could still harm another owner or a bystander.
        let has_survivors = |model: &Model| {
            let is_bystander = |history: &ObjectHistory| history.role == Some(Role::Bystander);
            model.owners().any(|owner| owner.is_delete_requested(model.end()))
                && (model.live_owners(model.end()).next().is_some() || model.objects.iter().any(is_bystander))
        };
        let window = if self.ask(has_survivors).await? { self.settling_time() } else { Duration::ZERO };
        self.await_checkpoint(Checkpoint::Cleanup, window).await
    }

    /// Deletes an owner with background propagation, and waits for the cleanup.
    pub(crate) async fn delete_and_await_cleanup(&mut self, owner: &Owner) -> Flow {
        self.delete(owner, Propagation::Background).await?;
        self.await_cleanup().await
    }

    /// Gives the cleanup its time while the harness still holds objects, and judges nothing yet.
    pub(crate) async fn await_cleanup_behind_holds(&mut self) -> Flow {
        if self.held.is_empty() {
            return Ok(());
        }
        self.await_clean(Checkpoint::Cleanup, Duration::ZERO).await.map(drop)
    }

    /// Waits until all that must be gone at a checkpoint has stayed gone for `window`, and has the rules judge it.
    pub(crate) async fn await_checkpoint(&mut self, checkpoint: Checkpoint, window: Duration) -> Flow {
        self.clear_findings().await?;
        let end = self.await_clean(checkpoint, window).await?;
        if end == CleanupEnd::KnownLeftovers {
            self.note("A wait ended early: all that was left had already outlived a whole deadline in this run.");
            self.step(Step::KnownCause);
        }
        self.has_missed_deadline = matches!(end, CleanupEnd::Overdue | CleanupEnd::KnownLeftovers);
        if self.has_missed_deadline {
            self.record_complaint().await?;
            self.step(Step::DeadlineExceeded);
            self.uncleared = Some(checkpoint);
        }
        self.checkpoint(checkpoint).await
    }

    async fn await_clean(&mut self, checkpoint: Checkpoint, window: Duration) -> Flow<CleanupEnd> {
        let mut end = self.wait_once(checkpoint, window, self.session.collector.unknown_groups()).await?;
        // The clock starts again if the garbage collector, and not the operator, was behind.
        if self.is_collector_behind(end).await? {
            self.session.wake_collector().await?;
            end = self.wait_once(checkpoint, window, Vec::new()).await?;
            if self.is_collector_behind(end).await? {
                self.step(Step::unfair_wait("the garbage collector was not working"));
            }
        }
        // With the footprint gone, only the operator can make more of it.
        if end == CleanupEnd::NeverQuiet && !self.has_operator_stopped(self.length_of(Quiet::Brief)).await? {
            self.limit("all was gone, but the writes never stopped, so more may yet be made");
        }
        Ok(end)
    }

    async fn wait_once(&self, checkpoint: Checkpoint, window: Duration, unknown: Vec<String>) -> Flow<CleanupEnd> {
        let is_known = |model: &Model| {
            let journal = self.session.fit_to_store(model.journal.clone());
            journal.is_ok_and(|journal| (self.briefing.is_known)(journal, &self.stages, checkpoint))
        };
        let mut cleanup = Cleanup::new(checkpoint, self.timeouts().cleanup, self.silences());
        cleanup.patience = self.reference().map_or(Duration::ZERO, |reference| 2 * reference.cleanup_took);
        (cleanup.window, cleanup.is_known, cleanup.unknown_groups) = (window, &is_known, unknown);
        wait_for(self, &mut cleanup).await
    }

    async fn is_collector_behind(&mut self, end: CleanupEnd) -> Flow<bool> {
        Ok(end == CleanupEnd::CollectorUnaware
            || (end == CleanupEnd::Overdue && !self.session.collector.collects_within(COLLECTOR_PATIENCE).await?))
    }

    async fn has_operator_stopped(&self, quiet: Duration) -> Flow<bool> {
        let recorder = &self.session.recorder;
        Ok(recorder.is_audited() && recorder.wait_for_no_requests(quiet, Instant::now() + quiet).await?)
    }

    /// Makes sure that the garbage collector knows the kinds of the footprint, and has caught up.
    pub(crate) async fn prime_collector(&mut self) -> Flow {
        let unknown = self.session.collector.unknown_groups();
        let is_involved = |model: &Model| {
            model.objects.iter().any(|history| unknown.iter().any(|group| group == history.name.group()))
        };
        if self.ask(is_involved).await? || !self.session.collector.collects_within(COLLECTOR_PATIENCE).await? {
            self.session.wake_collector().await?;
        }
        Ok(())
    }
}
