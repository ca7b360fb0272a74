//! Deleting, and waiting fairly for the cleanup.

use std::sync::Arc;
use std::time::{Duration, Instant};

use orphanproof_harness::kube::api::{ApiError, Propagation};
use orphanproof_harness::kube::object::{Object, ObjectRef};
use orphanproof_harness::os::process::last_lines;
use serde_json::Value;

use super::expectations::{Cleanup, CleanupEnd};
use super::overdue::KnownCauses;
use super::{Case, Flow, Owner, Stop};
use crate::journal::{Checkpoint, Role, Step};
use crate::model::Model;
use crate::plan::Phase;

/// A garbage collector that is awake needs milliseconds.
const COLLECTOR_PATIENCE: Duration = Duration::from_secs(5);

fn disturbs(step: &Step) -> bool {
    matches!(step, Step::ControllersDown { .. } | Step::Switching { .. } | Step::Fault { .. })
}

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

    /// Writes down that these needs go with the owner, and so must what the operator made for them.
    pub(crate) fn begin_pruning(&self, needs: &[Value]) {
        self.step(Step::Pruning { needs: needs.iter().map(|need| need.uid().to_owned()).collect() });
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
        if self.session.cluster.node().is_some() {
            self.log_before = self.session.controllers.log().await;
        }
        self.session.recorder.mention(uid);
        self.step(Step::Deleting { uid: uid.to_owned(), propagation, owners });
        match self.session.admitted(|| self.session.api.delete(name, propagation)).await {
            Ok(_) => {
                self.until(uid, |object| object.is_none_or(Object::is_terminating)).await;
                Ok(None)
            }
            Err(error) if error.code.is_none() => Err(error.into()),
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
        self.await_checkpoint(Checkpoint::Cleanup).await
    }

    /// Gives the cleanup its time while the harness still holds objects, and judges nothing yet.
    pub(crate) async fn await_cleanup_behind_holds(&mut self) -> Flow {
        if self.held.is_empty() {
            return Ok(());
        }
        self.await_clean(Checkpoint::Cleanup, false).await.map(drop)
    }

    pub(crate) async fn await_checkpoint(&mut self, checkpoint: Checkpoint) -> Flow {
        self.clear_findings().await?;
        let end = self.await_clean(checkpoint, checkpoint == Checkpoint::Cleanup).await?;
        match end {
            CleanupEnd::Overdue => self.record_missed_deadline().await?,
            CleanupEnd::OnlyKnownLeaks => {
                self.note(
                    "The wait ended early: all that was left had outlived a whole deadline in a plain lifecycle.",
                );
            }
            CleanupEnd::KnownState => {
                self.note("The wait ended early: exactly what was left had outlived a whole deadline in another case.");
                self.step(Step::KnownCause);
                self.record_missed_deadline().await?;
            }
            _ => {}
        }
        self.missed_deadline = matches!(end, CleanupEnd::Overdue | CleanupEnd::KnownState);
        self.uncleared = (self.missed_deadline || end == CleanupEnd::OnlyKnownLeaks).then_some(checkpoint);
        self.checkpoint(checkpoint).await
    }

    /// Whether the last cleanup ran out of time.
    pub(crate) fn has_missed_deadline(&self) -> bool {
        self.missed_deadline
    }

    async fn await_clean(&mut self, checkpoint: Checkpoint, mut may_watch: bool) -> Flow<CleanupEnd> {
        let is_first = self.session.learned(|learned| !learned.deletion.knows_pace);
        let mut silences = self.session.silences();
        if is_first {
            silences.brief = silences.reaction;
        }
        let mut cleanup = Cleanup::new(checkpoint, self.timeouts().cleanup, silences);
        cleanup.known_causes = Box::new(self.known_causes());
        let (mut since, mut woken) = (Instant::now(), false);
        loop {
            cleanup.unknown_groups = if woken { Vec::new() } else { self.session.collector.unknown_groups() };
            let end = self.wait_for(&mut cleanup, since).await?;
            let is_collector_behind = end == CleanupEnd::CollectorUnaware
                || (end == CleanupEnd::Overdue && !self.session.collector.collects_within(COLLECTOR_PATIENCE).await?);
            // The clock starts again if the garbage collector, and not the operator, was behind.
            if is_collector_behind && !woken {
                self.session.wake_collector().await?;
                (since, woken) = (Instant::now(), true);
                cleanup.restart();
                continue;
            }
            if is_first && end == CleanupEnd::Clean && cleanup.window.is_zero() {
                self.learn_pauses().await?;
            }
            if let Some(took) = cleanup.took() {
                self.session.learned(|learned| learned.overdue.note_finished(took));
            }
            if std::mem::take(&mut may_watch)
                && (self.must_watch_now(end).await? || self.must_watch_survivors().await?)
            {
                cleanup.window = self.timeouts().late_work;
                continue;
            }
            if is_collector_behind {
                self.step(Step::Limitation {
                    cause: "the garbage collector was not working".to_owned(),
                    undermines: true,
                });
            }
            if end == CleanupEnd::Overdue && cleanup.saw_late_work() {
                self.session.learned(|learned| learned.deletion.has_late_work = true);
            }
            // With the footprint gone, only the operator can make more of it.
            if end == CleanupEnd::NeverQuiet && !self.has_operator_stopped(silences.brief).await? {
                self.limit("all was gone, but the writes never stopped, so more may yet be made");
            }
            return Ok(end);
        }
    }

    fn known_causes(&self) -> impl Fn() -> KnownCauses + Send + use<> {
        let session = &self.session;
        let is_undisturbed = !session.steps.lock().iter().any(|(_, step)| disturbs(step));
        let (setup, key) = (Arc::clone(&session.setup), session.key());
        let (case, setting) = (session.header.case.clone(), session.setting.clone());
        move || setup.knowledge.lock().known_causes(&key, &case, &setting, is_undisturbed)
    }

    async fn has_operator_stopped(&self, quiet: Duration) -> Flow<bool> {
        let recorder = &self.session.recorder;
        Ok(recorder.is_audited() && recorder.wait_for_no_requests(quiet, Instant::now() + quiet).await?)
    }

    async fn learn_pauses(&self) -> Flow {
        let pauses = |model: &Model| match model
            .steps
            .iter()
            .rfind(|(_, step)| matches!(step, Step::Deleting { .. } | Step::ControllersUp))
        {
            Some((at, Step::Deleting { .. })) => Some((model.longest_pause(*at), model.reaction_to(*at))),
            _ => None,
        };
        if let Some((pause, reaction)) = self.ask(pauses).await? {
            self.session.setup.knowledge.lock().pace.observe(Phase::Cleanup, pause, reaction);
            self.session.learned(|learned| learned.deletion.knows_pace = true);
        }
        Ok(())
    }

    /// Whether this case must stay to watch for delayed work. If later cases cannot hide any, they go on meanwhile.
    async fn must_watch_now(&mut self, end: CleanupEnd) -> Flow<bool> {
        let journal = self.session.journal().await?;
        let model = Model::of(&journal);
        let Some(owner) = model.owners().next_back().filter(|_| model.live_owners(model.end()).next().is_none()) else {
            return Ok(false);
        };
        let undisturbed = owner.settled.is_some()
            && model.must_be_clean(owner, model.end())
            && !model.has_step(owner.first().at..model.end(), disturbs);
        let (is_due, may_overlap) = self.session.learned(|learned| {
            let watch = &mut learned.deletion;
            (watch.claim(undisturbed), !watch.has_late_work && !watch.must_not_overlap)
        });
        // Only an owner that has lived through the window has started the timers that the operator starts late.
        let is_due = std::mem::take(&mut self.session.owes_deletion_watch) || is_due;
        let may_overlap = may_overlap && end == CleanupEnd::Clean && self.sample.probe.is_none();
        Ok(is_due && !(may_overlap && self.session.watch_beside_later_cases(&model)))
    }

    /// Whether delayed cleanup could harm a live owner or a bystander. A case watches for that once after a copy that
    /// the operator does not serve, and once after an owner that it does.
    async fn must_watch_survivors(&mut self) -> Flow<bool> {
        let was_served = |model: &Model| {
            let has_survivors = model.live_owners(model.end()).next().is_some()
                || model.objects.iter().any(|history| history.role == Some(Role::Bystander));
            let deleted = model.owners().filter_map(|owner| Some((owner.delete_requested?.0, !owner.ignored)));
            deleted.max().filter(|_| has_survivors).map(|(_, was_served)| was_served)
        };
        Ok(self.ask(was_served).await?.is_some_and(|was_served| self.survivors_watched.insert(was_served)))
    }

    /// Keeps what the operator has said since the deletion, which may show why it hangs.
    async fn record_missed_deadline(&mut self) -> Flow {
        let log = self.session.controllers.log().await;
        let mut text = log.strip_prefix(&self.log_before).unwrap_or(&log).to_owned();
        if let Some(namespace) = &self.namespace {
            let events = self.session.api.list("v1", "Event", Some(namespace)).await?;
            let is_about_terminating =
                |event: &&Value| self.current(event.text("/involvedObject/uid")).is_some_and(|it| it.is_terminating());
            events.iter().filter(is_about_terminating).for_each(|event| text.extend(["\n", event.text("/message")]));
        }
        // Redacted before it is cut, or half a value could slip through.
        let text = last_lines(&self.session.recorder.redactor()?.text(&text), 40);
        let logs = text.lines().map(|line| line.chars().take(1000).collect::<String>() + "\n").collect();
        self.step(Step::DeadlineExceeded { logs });
        Ok(())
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
