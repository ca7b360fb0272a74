//! Lets the operator remove what a case has left it. Force would strip its finalizers, and so
//! leak whatever it has made outside the cluster.

use orphanproof_harness::Result;
use orphanproof_harness::kube::api::{ApiResult, Propagation};
use orphanproof_harness::kube::object::{Object, ObjectRef};
use orphanproof_harness::teardown::force::{HOLD, edit_finalizers};

use super::Session;
use crate::journal::Step;
use crate::model::Model;
use crate::model::classify::own_finalizers;
use crate::model::history::ObjectHistory;
use crate::reference::pace::Quiet;

impl Session {
    /// Deletes the owners of a case that ended early. Returns whether there were any to try.
    pub(super) async fn finalize_owners(&mut self, model: &Model<'_>) -> bool {
        // An owner that has missed its deadline has had its chance, but its siblings have not.
        let is_overdue = model.has_step(0..model.end(), |step| matches!(step, Step::DeadlineExceeded));
        let owners = model.owners().filter(|owner| !(is_overdue && owner.is_delete_requested(model.end())));
        self.finalize(model, owners.rev().collect()).await
    }

    /// Deletes the needs of the operator's own kinds, unless an owner is there to block that.
    pub(super) async fn finalize_needs(&mut self, model: &Model<'_>) {
        let is_untried = |need: &&ObjectHistory| {
            self.is_of_the_operators_kinds(&need.name)
                && (self.recorder.object(need.uid()))
                    .is_some_and(|need| !need.is_terminating() && !own_finalizers(&need).is_empty())
        };
        if !model.owners().any(|owner| self.recorder.exists(owner.uid())) {
            let needs = model.created_needs().filter(is_untried).collect();
            self.finalize(model, needs).await;
        }
    }

    /// For the last case of a run: a cluster of our own gets no reset after it.
    pub async fn finalize_last_case(&mut self) {
        if !self.is_used {
            return;
        }
        self.injector().iter().for_each(|injector| injector.disarm());
        let journal = self.journal_as_is();
        let model = Model::of(&journal);
        self.finalize_owners(&model).await;
        self.finalize_needs(&model).await;
    }

    /// Takes the harness's finalizer off an object.
    pub async fn release_hold(&self, object: &ObjectRef) -> ApiResult<bool> {
        self.admitted(|| edit_finalizers(&self.api, object, |finalizers| finalizers.retain(|name| name != HOLD))).await
    }

    async fn finalize(&mut self, model: &Model<'_>, mut objects: Vec<&ObjectHistory<'_>>) -> bool {
        objects.retain(|history| self.recorder.exists(history.uid()));
        if objects.is_empty() || !self.installed || model.is_uninstalled(model.end()) {
            return false;
        }
        // What the operator does not finish is forced next.
        if let Err(error) = self.delete_and_wait(model, &objects).await {
            tracing::debug!(%error, "the operator did not finalize");
        }
        true
    }

    async fn delete_and_wait(&mut self, model: &Model<'_>, objects: &[&ObjectHistory<'_>]) -> Result<()> {
        if self.controllers.is_stopped() {
            self.start_controllers().await?;
        }
        let is_held = |history: &&ObjectHistory| {
            history.at(model.end()).is_some_and(|object| object.finalizers().contains(&HOLD))
        };
        for held in model.objects.iter().filter(is_held) {
            self.release_hold(&held.name).await?;
        }
        for history in objects {
            self.admitted(|| self.api.delete(&history.name, Propagation::Background)).await?;
        }
        let gone = || !objects.iter().any(|history| self.recorder.exists(history.uid()));
        self.recorder.until(self.setup.config.timeouts.cleanup, gone).await;
        // An operator with no finalizer only begins now.
        self.rest(Quiet::Reaction).await;
        Ok(())
    }
}
