//! Takes an install away: as shipped, or to the last object.

use serde_json::json;

use super::bundle::RenderedBundle;
use super::ledger::Ledger;
use super::step::Step;
use super::{Installer, Site, apply};
use crate::config::Manifest;
use crate::kube::api::{Propagation, absent_as_none};
use crate::kube::object::ObjectRef;
use crate::{Context, Error, Result};

impl Installer {
    /// Runs the shipped uninstall, last step first. It does not wait for objects to be gone.
    ///
    /// After a step that fails the others are still taken, and [`Installer::install`] works again.
    pub async fn uninstall(&mut self) -> Result<()> {
        self.site.progress.step("uninstalling the operator");
        let outcome = self.site.remove_steps(&mut self.operator, |_| false).await;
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
        let mut outcome = self.remove_steps(ledger, |step| step.helm().is_some()).await;
        outcome = outcome.and(self.forget_releases(ledger).await);
        let undeleted: Vec<_> = ledger.undeleted.iter().collect();
        outcome = outcome.and(self.delete_all(ledger, &undeleted).await);
        ledger.undeleted.clear();
        for object in ledger.kept.keys() {
            outcome = outcome.and(self.delete(object).await);
        }
        outcome
    }

    async fn remove_steps(&self, ledger: &mut Ledger, may_fail: fn(&Step) -> bool) -> Result<()> {
        ledger.revisions.clear();
        let mut outcome = Ok(());
        while let Some(step) = ledger.steps.last() {
            if let Err(error) = self.remove_step(ledger, step).await {
                tracing::debug!("{error}");
                outcome = outcome.and(if may_fail(step) { Ok(()) } else { Err(error) });
                ledger.undeleted.extend_from_slice(step.applied());
            }
            ledger.steps.pop();
        }
        outcome
    }

    pub(super) async fn remove_step(&self, ledger: &Ledger, step: &Step) -> Result<()> {
        match step {
            Step::Objects(objects) => self.delete_all(ledger, &Vec::from_iter(objects)).await,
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

    async fn uninstall_bundle(&self, ledger: &Ledger, bundle: &RenderedBundle) -> Result<()> {
        let mut outcome = Ok(());
        // A CRD that stays would otherwise call a conversion webhook that has gone.
        for crd in &bundle.converted {
            let patch = json!({"spec": {"conversion": {"strategy": "None", "webhook": null}}});
            let patched = absent_as_none(self.api.merge(crd, "", &patch).await);
            outcome = outcome.and(patched.map(drop).context(format_args!("cannot change {crd}")));
        }
        let removed = Vec::from_iter(bundle.objects.iter().filter(|manifest| !bundle.keeps(manifest)));
        outcome.and(self.delete_all(ledger, &removed).await)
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
