//! Switching versions and uninstalling, as steps of a case.

use super::{Case, Flow, Owner};
use crate::journal::{Checkpoint, Step};
use crate::plan::{CURRENT, version_of};

impl Case<'_> {
    /// Writes down which release runs from here on.
    pub(crate) fn announce(&self, release: usize) {
        self.step(Step::Switching { version: version_of(self.config(), release) });
    }

    /// Installs another release in place of the running one.
    pub(crate) async fn switch_to(&mut self, release: usize) -> Flow {
        self.clear_findings().await?;
        self.announce(release);
        self.enter_release(release);
        Ok(self.session.switch(release).await?)
    }

    /// Like [`Case::switch_to`], and then checks that a live owner has come through.
    pub(crate) async fn carry_over_to(&mut self, release: usize, owner: &Owner) -> Flow {
        self.switch_to(release).await?;
        if self.current(&owner.uid).is_some_and(|owner| owner["metadata"]["deletionTimestamp"].is_null()) {
            self.await_takeover(owner, "the change of version").await?;
        }
        self.checkpoint(Checkpoint::Survival).await
    }

    pub(crate) async fn install(&mut self) -> Flow {
        self.clear_findings().await?;
        self.announce(CURRENT);
        self.session.switched = true;
        self.namespace = None;
        Ok(self.session.install(CURRENT).await?)
    }

    /// Runs the shipped uninstall, and waits until the controllers' Pods are gone.
    pub(crate) async fn uninstall(&mut self) -> Flow {
        self.clear_findings().await?;
        self.session.controllers.collect_logs().await;
        self.step(Step::Uninstalling);
        if let Err(error) = self.session.installer.uninstall().await {
            let object = self.session.controllers.workloads().next().cloned().unwrap_or_default();
            self.record_failure(object, format!("the installer reported a failure: {error}"));
        }
        for (object, reason) in self.session.installer.kept_by_design() {
            self.step(Step::Kept { object, reason });
        }
        self.session.controllers.await_departure().await;
        Ok(())
    }
}
