//! Arming a fault at a point of the operator's trace, and proving that it fired.

use std::sync::Arc;
use std::time::{Duration, Instant};

use orphanproof_harness::fault::{Answer, Attempt, Injector, Write};
use orphanproof_harness::kube::object::{Object, ObjectRef};
use orphanproof_harness::record::Request;
use parking_lot::Mutex;
use serde_json::json;

use super::{Case, Flow, Owner, Propagation, Quiet, Stop};
use crate::journal::Step;
use crate::model::Model;
use crate::model::classify::{Class, own_finalizers};
use crate::model::history::ObjectHistory;
use crate::plan::{Phase, Point};
use crate::reference::trace::{Namer, describe};

/// A trap that is set for one point.
pub(crate) struct Trap {
    pub point: Point,
    answer: Answer,
    progress: Arc<Mutex<Progress>>,
}

#[derive(Default)]
struct Progress {
    fired: Option<(Instant, Attempt)>,
    /// Whether the operator has sent the same request again.
    retried: bool,
}

fn is_repeat(first: &Attempt, second: &Attempt) -> bool {
    match (first, second) {
        (Attempt::Write(a), Attempt::Write(b)) => {
            (&a.verb, &a.resource, &a.subresource) == (&b.verb, &b.resource, &b.subresource)
        }
        (Attempt::Read { resource: a, .. }, Attempt::Read { resource: b, .. }) => a == b,
        _ => false,
    }
}

impl Case<'_> {
    pub(crate) fn injector(&self) -> Flow<&Injector> {
        self.session.injector()
    }

    /// Creates the owner and, if this case's point is in cleanup, deletes it.
    ///
    /// The request at the point gets `answer`, once. `before_answer` is called while that request is in admission.
    pub(crate) async fn head_for_point(
        &mut self,
        answer: Answer,
        before_answer: impl Fn(&Attempt) + Send + 'static,
    ) -> Flow<(Owner, Trap)> {
        if self.variant.is_in(Phase::Creation) {
            let manifest = self.set_up_sample().await?;
            let trap = self.arm(&manifest.reference(), answer, before_answer)?;
            return Ok((self.create(manifest).await?, trap));
        }
        let owner = self.create_owner().await?;
        let trap = self.arm(&owner.name, answer, before_answer)?;
        self.delete(&owner, Propagation::Background).await?;
        Ok((owner, trap))
    }

    fn arm(&self, owner: &ObjectRef, answer: Answer, before_answer: impl Fn(&Attempt) + Send + 'static) -> Flow<Trap> {
        let point = self.variant.point.clone().ok_or_else(|| Stop::Skip("this case has no fault point".to_owned()))?;
        let progress = Arc::new(Mutex::new(Progress::default()));
        let (state, wanted, owner, recorder) =
            (Arc::clone(&progress), point.name.clone(), owner.clone(), self.session.recorder.clone());
        let mut namer = Namer::new(point.by_name.clone());
        self.injector()?.set_trap(move |attempt| {
            let mut state = state.lock();
            if let Some((_, first)) = &state.fired {
                state.retried |= is_repeat(first, attempt);
            } else if describe(attempt, &owner, &recorder)
                .and_then(|action| namer.name(&action))
                .is_some_and(|name| name == wanted)
            {
                state.fired = Some((Instant::now(), attempt.clone()));
                before_answer(attempt);
                return answer;
            }
            Answer::Admit
        });
        Ok(Trap { point, answer, progress })
    }

    /// Waits until the fault has fired and, if it admits a write, until that write is stored.
    ///
    /// `what` says what the fault is: "refused with a conflict".
    pub(crate) async fn await_fault(&mut self, trap: &Trap, what: &str) -> Flow {
        let at = self.await_point(trap).await?;
        self.record_fault(at, format!("{}: {what}", trap.point.name));
        Ok(())
    }

    /// Writes down a fault, once it is known to have taken effect.
    pub(crate) fn record_fault(&self, at: Instant, what: String) {
        self.session.steps.lock().push((at, Step::Fault { what }));
    }

    /// Waits until the request at the point has had its answer, and returns when it came.
    pub(crate) async fn await_point(&mut self, trap: &Trap) -> Flow<Instant> {
        let began = Instant::now();
        let limit = self.timeouts().cleanup;
        // An optional point is given up once the operator has gone quiet without reaching it.
        let delay = self.reference().filter(|_| trap.point.phase == Phase::Creation).map(|it| it.work.took);
        // Only the second of these covers the pauses that the operator is known to make.
        let quiet = self.length_of(Quiet::OpenEnded).max(self.length_of(Quiet::Reaction));
        let deleted = self.deleted_owners();
        loop {
            // An operator that still holds a deleted owner has more to do, however long it is silent.
            let may_be_done = trap.point.is_optional() && !deleted.iter().any(|uid| self.session.recorder.exists(uid));
            let patience = delay.unwrap_or_default() + if may_be_done { quiet } else { limit };
            let fired = trap.progress.lock().fired.clone();
            if let Some((at, _)) = fired.filter(|(_, attempt)| self.took_effect(trap.answer, attempt)) {
                return Ok(at);
            }
            let recorder = &self.session.recorder;
            if recorder.working_time(began.max(recorder.last_work())) > patience
                || recorder.working_time(began) > limit + self.timeouts().ready
            {
                let cause = format!(
                    "the operator did not reach the point {} this time, so the fault did not fire",
                    trap.point.name
                );
                if trap.point.phase == Phase::Cleanup {
                    // The owner has been deleted, and what is left of it counts with or without the fault.
                    self.injector()?.disarm();
                    self.await_cleanup().await?;
                }
                return Err(if trap.point.is_optional() { Stop::Skip(cause) } else { Stop::Doubt(cause) });
            }
            // The trap is in another task, and not every request that springs it makes a change.
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    fn deleted_owners(&self) -> Vec<String> {
        let owners = |(_, step): &(Instant, Step)| match step {
            Step::Deleting { owners, .. } => owners.clone(),
            _ => Vec::new(),
        };
        self.session.steps.lock().iter().flat_map(owners).collect()
    }

    fn took_effect(&self, answer: Answer, attempt: &Attempt) -> bool {
        match (answer, attempt) {
            (Answer::LoseReply, _) => self.session.injector().is_ok_and(Injector::has_lost_reply),
            (Answer::AdmitLast, Attempt::Write(Write { new, old, .. })) if old.is_null() => {
                self.session.recorder.has_seen(new.uid())
            }
            (Answer::AdmitLast, Attempt::Write(Write { old, .. })) => {
                self.current(old.uid()).is_none_or(|now| now.resource_version() != old.resource_version())
            }
            _ => true,
        }
    }

    /// Touches an owner, since a correct operator may back off for minutes after an error.
    pub(crate) async fn nudge(&mut self, owner: &Owner) -> Flow {
        let stamp = jiff::Timestamp::now().as_millisecond().to_string();
        self.change(owner, &json!({"metadata": {"annotations": {"orphanproof.dev/nudge": stamp}}})).await
    }

    /// Nudges an owner unless the operator tries again by itself.
    pub(crate) async fn await_retry(&mut self, trap: &Trap, owner: &Owner) -> Flow {
        self.rest(Quiet::Brief).await;
        if self.variant.awaits_own_retry {
            self.await_own_retry(trap, owner).await;
        }
        if !trap.progress.lock().retried {
            self.nudge(owner).await?;
        }
        Ok(())
    }

    /// A nudge would hide an operator that drops its work after an error, so one case goes a deadline without.
    async fn await_own_retry(&mut self, trap: &Trap, owner: &Owner) {
        let is_stalled =
            || !trap.progress.lock().retried && self.current(&owner.uid).is_some_and(|owner| owner.is_terminating());
        let limit = self.timeouts().cleanup;
        // A second try that changes nothing is no news to the recorder.
        let has_gone_on = self.session.recorder.until(limit, || !is_stalled()).await || !is_stalled();
        if !has_gone_on {
            self.session.notes.insert(format!(
                "After a server error in cleanup, the operator did not try again within {limit:?} (timeouts.cleanup), \
                 so `api-errors` nudged it. It backs off for longer than that, or never tries again by itself."
            ));
        }
    }

    /// After an overdue cleanup: an operator that has neither tried again nor let the owner go
    /// may only be backing off.
    pub(crate) async fn excuse_backoff(&mut self, trap: &Trap, owner: &Owner) -> Flow {
        let is_released = |model: &Model, history: &ObjectHistory| {
            history.at(model.end()).is_none() && history.versions.iter().any(|v| !own_finalizers(v.object).is_empty())
        };
        let (went_on, released) = self
            .ask(|model| {
                let history = model.by_uid(&owner.uid);
                history.map_or((false, false), |history| (has_gone_on(model, history), is_released(model, history)))
            })
            .await?;
        // A write that succeeded needs no second try, only a next step.
        let retried = trap.progress.lock().retried || (trap.answer == Answer::LoseReply && went_on);
        if !retried && !released {
            let cause = "the operator did not try again by the deadline, even when nudged; raise timeouts.cleanup above its back-off";
            self.step(Step::unfair_wait(cause));
        }
        Ok(())
    }
}

/// Whether the operator has got past a write whose reply was lost. Its writes to the owner do not
/// show that: some frameworks note there when they will try again.
fn has_gone_on(model: &Model, owner: &ObjectHistory) -> bool {
    let fault = model.steps.iter().find(|(_, step)| matches!(step, Step::Fault { .. })).map_or(0, |(at, _)| *at);
    if !owner.is_delete_requested(fault) {
        return owner.ready.is_some();
    }
    let first_write =
        |history: &ObjectHistory| history.versions.iter().find(|v| v.at > fault && v.by_operator()).map(|v| v.at);
    let mut written: Vec<_> = model
        .objects
        .iter()
        .filter(|history| history.class != Class::Lease && first_write(history).is_some())
        .collect();
    written.sort_by_key(|history| first_write(history));
    // The write whose reply was lost is itself stored after the fault.
    let Some((lost, later)) = written.split_first() else { return false };
    let asks_again = |(at, request): (_, &Request)| {
        at > fault && request.kind == lost.name.kind && request.name.as_ref() == Some(&lost.name.name)
    };
    later.iter().any(|history| history.id != owner.id) || model.requests().any(asks_again)
}

#[cfg(test)]
mod tests {
    use orphanproof_harness::record::Party::Operator;

    use super::*;
    use crate::verdict::tests::{Story, object};

    fn went_on(story: &Story) -> bool {
        let model = Model::of(&story.journal);
        has_gone_on(&model, model.owners().next().unwrap())
    }

    fn retry_later() -> serde_json::Value {
        json!({"metadata": {"annotations": {"progress": "delayed"}}})
    }

    #[test]
    fn a_creation_has_gone_on_once_the_owner_is_ready() {
        let mut story = Story::new();
        let web = story.finalized_owner("ns/web");
        story.step(Step::Fault { what: String::new() });
        story.create(Operator, object("Secret", "ns/key"));
        story.edit(Operator, web, retry_later());
        assert!(!went_on(&story));
        story.ready(web);
        assert!(went_on(&story));
    }

    #[test]
    fn a_cleanup_has_gone_on_with_another_object_or_another_try() {
        let mut story = Story::new();
        let web = story.finalized_owner("ns/web");
        let [first, second] = ["a", "b"].map(|name| story.create(Operator, object("ClusterRole", name)));
        story.ready(web);
        story.request_delete(web);
        story.step(Step::Fault { what: String::new() });
        story.delete(Operator, first);
        story.edit(Operator, web, retry_later());
        assert!(!went_on(&story));
        let mut retrying = story.clone();
        retrying.refuse("delete", first, 404, "not found");
        assert!(went_on(&retrying));
        story.delete(Operator, second);
        assert!(went_on(&story));
    }
}
