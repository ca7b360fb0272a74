//! Lets the operator remove what a case has left it. Force would strip its finalizers, and so
//! leak whatever it has made outside the cluster.

use orphanproof_harness::Result;
use orphanproof_harness::api::Propagation;
use orphanproof_harness::force::{HOLD, edit_finalizers};
use orphanproof_harness::object::Object;

use super::Session;
use crate::evidence::Evidence;
use crate::evidence::history::{Life, own_finalizers};
use crate::journal::Step;

impl Session {
    /// Deletes the owners of a case that ended early. Returns whether there were any to try.
    pub(super) async fn finalize_owners(&mut self, evidence: &Evidence<'_>) -> bool {
        // An owner that has missed its deadline has had its chance, but its siblings have not.
        let is_overdue = evidence.has_step(0..evidence.end(), |step| matches!(step, Step::Said { .. }));
        let owners = evidence.owners().filter(|owner| !(is_overdue && owner.is_doomed(evidence.end())));
        self.finalize(evidence, owners.rev().collect()).await
    }

    /// Deletes the needs of the operator's own kinds, unless an owner is there to block that.
    pub(super) async fn finalize_needs(&mut self, evidence: &Evidence<'_>) {
        let is_untried = |need: &&Life| {
            self.kinds_installed.contains(&format!("{}.{}", need.name.kind, need.name.group()))
                && (self.recorder.object(need.uid()))
                    .is_some_and(|need| !need.is_terminating() && !own_finalizers(&need).is_empty())
        };
        if !evidence.owners().any(|owner| self.recorder.exists(owner.uid())) {
            let needs = evidence.all_needs().filter(is_untried).collect();
            self.finalize(evidence, needs).await;
        }
    }

    /// For the last case of a run: a cluster of our own gets no reset after it.
    pub async fn finalize_last_case(&mut self) {
        self.armed().inspect(|injector| injector.disarm());
        let journal = self.journal_as_is();
        let evidence = Evidence::of(&journal);
        self.finalize_owners(&evidence).await;
        self.finalize_needs(&evidence).await;
    }

    async fn finalize(&mut self, evidence: &Evidence<'_>, mut lives: Vec<&Life<'_>>) -> bool {
        lives.retain(|life| self.recorder.exists(life.uid()));
        if lives.is_empty() || !self.installed || evidence.is_uninstalled(evidence.end()) {
            return false;
        }
        // What the operator does not finish is forced next.
        if let Err(error) = self.delete_and_wait(evidence, &lives).await {
            tracing::debug!(%error, "the operator did not finalize");
        }
        true
    }

    async fn delete_and_wait(&mut self, evidence: &Evidence<'_>, lives: &[&Life<'_>]) -> Result<()> {
        if self.controllers.is_stopped() {
            self.controllers.start().await?;
        }
        let is_held = |life: &&Life| life.at(evidence.end()).is_some_and(|object| object.finalizers().contains(&HOLD));
        for held in evidence.lives.iter().filter(is_held) {
            let release = |finalizers: &mut Vec<String>| finalizers.retain(|name| name != HOLD);
            self.admitted(|| edit_finalizers(&self.api, &held.name, release)).await?;
        }
        for life in lives {
            self.admitted(|| self.api.delete(&life.name, Propagation::Background)).await?;
        }
        let gone = || !lives.iter().any(|life| self.recorder.exists(life.uid()));
        self.recorder.until(self.setup.config.timeouts.cleanup, gone).await;
        // An operator with no finalizer only begins now.
        self.rest(self.pace.short()).await;
        Ok(())
    }
}
