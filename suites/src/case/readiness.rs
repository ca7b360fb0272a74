//! Waiting until the operator has done its work for a live owner.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use orphanproof_harness::controllers::diagnosis;

use super::expectations::{Created, Creation, Least, wait_for};
use super::{Case, Flow, Owner, Quiet, Stop};
use crate::journal::{Checkpoint, Step};
use crate::model::Model;
use crate::model::progress::Progress;
use crate::plan::samples_of;

impl Case<'_> {
    /// Waits until the operator has finished its work for an owner. If it never does, the case goes on and cannot pass.
    pub(crate) async fn await_ready(&mut self, owner: &Owner) -> Flow {
        let Created { progress, timing } = self.await_and_record(owner).await?;
        if let Some(mut cause) = self.unfinished(owner, &progress).filter(|_| progress.untouched) {
            // A controller that lacks a kind or a file may run on, and log that only when it starts.
            let mut said = self.ask(|model| model.complaint_before(model.end()).to_vec()).await?;
            if said.is_empty() {
                said.extend(self.session.controllers.logs().await.into_iter().map(|(_, log)| log));
            }
            let advice = said.iter().find_map(|text| diagnosis::advice(text));
            cause.extend(advice.map(|advice| format!("\nIts log suggests a cause. {advice}")));
            return Err(Stop::NoWork(cause));
        }
        self.observed.creation.get_or_insert(timing);
        self.check_probe().await
    }

    /// Waits for what the reference has, and for whatever else the cluster shows to be unfinished.
    pub(crate) async fn await_work(&self, owner: &Owner, limit: Duration) -> Flow<Created> {
        let creation = Creation::new(&self.sample, &owner.uid, self.silences(), limit, self.settling_time());
        wait_for(self, &mut creation.like(self.reference())).await
    }

    /// The same for an owner that need not be like the reference, which must get no new work for `window`.
    pub(super) async fn await_own_work(&self, owner: &Owner, limit: Duration, window: Duration) -> Flow<Progress> {
        // Each release has its own way to say that an owner is ready, and a changed owner need not have the sample's objects.
        let samples = samples_of(self.config(), self.session.release);
        let mut sample = samples.iter().find(|own| own.name == self.sample.name).unwrap_or(&self.sample).clone();
        sample.produces.clear();
        let mut creation = Creation::new(&sample, &owner.uid, self.silences(), limit, window);
        creation.least = Least::Nothing;
        Ok(wait_for(self, &mut creation).await?.progress)
    }

    /// Gives the operator all of `timeouts.ready`, and writes down whether it has finished.
    async fn await_and_record(&mut self, owner: &Owner) -> Flow<Created> {
        let created = self.await_work(owner, self.timeouts().ready).await?;
        match self.unfinished(owner, &created.progress) {
            Some(cause) => {
                self.record_complaint().await?;
                self.step(Step::Unfinished { owner: owner.uid.clone(), cause });
            }
            None => self.step(Step::Ready { owner: owner.uid.clone() }),
        }
        Ok(created)
    }

    /// Why an owner cannot pass. `None` if the operator has finished.
    pub(crate) fn unfinished(&self, owner: &Owner, progress: &Progress) -> Option<String> {
        let (limit, signs) = (self.timeouts().ready, progress.signs.join(", and "));
        let cause =
            format!("the operator did not finish its work within {limit:?} (timeouts.ready): {} {signs}", owner.name);
        (!signs.is_empty()).then_some(cause)
    }

    /// After a fault in creation: gives the operator its time to finish. The owner is deleted either way.
    pub(crate) async fn await_recovery(&mut self, owner: &Owner) -> Flow {
        let halts = self.sample.after_crash.is_some();
        let limit = if halts { self.length_of(Quiet::OpenEnded) } else { self.timeouts().ready };
        let (signs, uid) = (self.await_work(owner, limit).await?.progress.signs, owner.uid.clone());
        let state = format!("{} {}", owner.name, signs.join(", and "));
        if signs.is_empty() {
            self.step(Step::Ready { owner: uid });
        } else if halts {
            self.note(format!("After the fault, {state}."));
        } else {
            let cause = format!(
                "the operator did not finish its work after the fault: {state}. If it halts on purpose, give the sample \
                 `afterCrash`."
            );
            self.step(Step::Unfinished { owner: uid, cause });
        }
        Ok(())
    }

    /// Waits for the work that follows an edit of a live owner. It may rightly leave the owner unready, as a pause does.
    ///
    /// Returns whether the operator has finished.
    pub(crate) async fn await_change(&self, owner: &Owner) -> Flow<bool> {
        let window = self.usual_time().min(self.settling_time());
        Ok(self.await_own_work(owner, self.patience_for_work(), window).await?.signs.is_empty())
    }

    /// Waits until new processes of the controllers have finished their work on a live owner.
    ///
    /// `after` says where they come from: "the rollout".
    pub(crate) async fn await_takeover(&self, owner: &Owner, after: &str) -> Flow {
        let was_unfinished = self.session.has_step(|step| matches!(step, Step::Unfinished { .. }));
        let limit = if was_unfinished { self.settling_time() } else { self.timeouts().ready };
        let progress = self.await_own_work(owner, limit, self.settling_time()).await?;
        if let Some(cause) = self.unfinished(owner, &progress).filter(|_| !was_unfinished) {
            self.limit(format!("after {after}, {cause}"));
        }
        Ok(())
    }

    /// Waits until the operator has finished its work for an owner that has its predecessor's name. It may get nothing,
    /// since what was retained is there already.
    pub(crate) async fn await_second_owner(&mut self, owner: &Owner) -> Flow {
        self.await_and_record(owner).await?;
        self.probe().await
    }

    /// The same for a successor that must have as many objects of each kind as `kinds`. The rules then judge it.
    pub(crate) async fn await_successor(&mut self, successor: &Owner, kinds: BTreeMap<String, usize>) -> Flow {
        self.step(Step::Expecting { owner: successor.uid.clone(), kinds: kinds.clone() });
        let began = Instant::now();
        self.await_second_owner(successor).await?;
        let limit = self.timeouts().ready.saturating_sub(self.session.recorder.working_time(began));
        let is_complete = |model: &Model| model.missing_kinds(&kinds, model.end()).is_empty();
        self.wait_until("the successor has what its predecessor had", limit, is_complete).await?;
        self.let_pass(self.settling_time(), began, "the predecessor's delayed cleanup").await;
        self.settle().await;
        self.probe().await?;
        self.checkpoint(Checkpoint::Survival).await
    }

    /// How long the operator took to finish the owners of the reference.
    pub(crate) fn usual_time(&self) -> Duration {
        self.reference().map_or(Duration::ZERO, |reference| reference.finished_after)
    }

    /// How long to wait for an owner that may rightly never finish.
    pub(crate) fn patience_for_work(&self) -> Duration {
        self.timeouts().ready.min((3 * self.usual_time()).max(self.usual_time() + self.time_to_reconcile()))
    }
}
