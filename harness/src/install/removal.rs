//! Takes an install away: as shipped, or to the last object.

use super::ledger::Ledger;
use super::step::Step;
use super::{Installer, Site, apply};
use crate::config::Manifest;
use crate::kube::api::Propagation;
use crate::kube::object::ObjectRef;
use crate::{Context, Error, Result};

impl Installer {
    /// Runs the shipped uninstall, last step first. It does not wait for objects to be gone.
    ///
    /// After a step that fails the others are still taken, and [`Installer::install`] works again.
    pub async fn uninstall(&mut self) -> Result<()> {
        self.site.progress.step("uninstalling the operator");
        let outcome = self.site.remove_steps(&mut self.operator).await;
        outcome.and(self.stop_standalone().await)
    }

    /// Uninstalls what is still installed, and deletes what is kept by design too.
    pub async fn purge(&mut self) -> Result<()> {
        let outcome = self.site.purge(&mut self.operator).await;
        outcome.and(self.stop_standalone().await)
    }

    async fn stop_standalone(&self) -> Result<()> {
        for controller in self.controllers.iter().filter(|c| c.standalone) {
            self.site.delete(&controller.workload).await?;
        }
        Ok(())
    }
}

impl Site {
    pub(super) async fn purge(&self, ledger: &mut Ledger) -> Result<()> {
        // Whatever a failed hook kept Helm from deleting goes with the release, just below.
        let mut outcome = Ok(());
        for step in ledger.steps.iter().rev() {
            match self.remove_step(ledger, step).await {
                Err(error) if step.helm().is_some() => tracing::debug!("{error}"),
                removed => outcome = outcome.and(removed),
            }
        }
        ledger.steps.clear();
        ledger.has_removed = true;
        outcome = outcome.and(self.forget_releases(ledger).await);
        let undeleted: Vec<_> = ledger.undeleted.iter().collect();
        outcome = outcome.and(self.delete_all(ledger, &undeleted).await);
        ledger.undeleted.clear();
        for object in ledger.kept.keys() {
            outcome = outcome.and(self.delete(object).await);
        }
        outcome
    }

    async fn remove_steps(&self, ledger: &mut Ledger) -> Result<()> {
        ledger.has_removed = true;
        ledger.revisions.clear();
        let mut outcome = Ok(());
        while let Some(step) = ledger.steps.last() {
            let removed = self.remove_step(ledger, step).await;
            if removed.is_err() {
                ledger.undeleted.extend_from_slice(step.applied());
            }
            outcome = outcome.and(removed);
            ledger.steps.pop();
        }
        outcome
    }

    pub(super) async fn remove_step(&self, ledger: &Ledger, step: &Step) -> Result<()> {
        match step {
            Step::Objects(objects) => {
                let objects: Vec<_> = objects.iter().collect();
                self.delete_all(ledger, &objects).await
            }
            Step::Bundle(bundle) => self.uninstall_bundle(ledger, bundle).await,
            Step::Helm(release) => {
                self.before_hooks(release).await?;
                self.helm_uninstall(&release.id(), true).await
            }
            Step::Command { uninstall: Some(command), dir, .. } => {
                let outcome = self.shell.command(command, dir).await;
                outcome.context("the uninstall command failed")
            }
            Step::Command { install, .. } => Err(Error::Environment(format!(
                "what `{}` installed is still there, since its step has no `uninstall` command",
                install.first().map_or("", String::as_str)
            ))),
        }
    }

    pub(super) async fn delete_all(&self, ledger: &Ledger, all: &[&Manifest]) -> Result<()> {
        let mut outcome = Ok(());
        let in_order: Vec<_> = apply::phases(all).into_values().flatten().collect();
        for manifest in in_order.into_iter().rev() {
            let deleted = match self.locate(&manifest.object).await {
                Ok(object) if ledger.is_shared(&object) => Ok(()),
                Ok(object) => self.delete(&object).await,
                Err(error) => Err(error),
            };
            outcome = outcome.and(deleted);
        }
        outcome
    }

    async fn delete(&self, object: &ObjectRef) -> Result<()> {
        match self.api.delete(object, Propagation::Background).await {
            // An older server's answer for a namespace that is being emptied already.
            Err(error) if error.code == Some(409) && object.kind == "Namespace" => Ok(()),
            deleted => deleted.map(drop).context(format_args!("cannot delete {object}")),
        }
    }
}
