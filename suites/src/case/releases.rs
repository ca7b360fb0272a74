//! Switching versions and uninstalling, as steps of a case.

use std::time::Duration;

use super::{Case, Flow, Owner};
use crate::journal::{Checkpoint, Step};
use crate::model::Model;
use crate::plan::{CURRENT, version_of};

impl Case<'_> {
    /// Writes down which release the case starts on, and returns it.
    pub(crate) fn announce_release(&self) -> usize {
        self.announce(self.session.release);
        self.session.release
    }

    fn announce(&self, release: usize) {
        self.step(Step::Switching { version: self.version(release) });
    }

    /// What reports call a release.
    pub(crate) fn version(&self, release: usize) -> String {
        version_of(self.config(), release)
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

    /// Gives a new install the time for its late start-up work, which an uninstall must remove too.
    pub(crate) async fn await_startup_work(&self) {
        self.let_pass(self.timeouts().late_work, self.session.controllers_started, "late start-up work").await;
    }

    /// Gives the needs the time for delayed work. Returns whether the operator has made anything for them.
    pub(crate) async fn await_work_for_needs(&self) -> Flow<bool> {
        let made_at = |model: &Model| model.created_needs().last().map(|need| model.millis_at(need.first().at));
        let Some(made_at) = self.ask(made_at).await? else { return Ok(false) };
        let age = Duration::from_millis(self.session.millis_now().saturating_sub(made_at));
        let has_work = |model: &Model| model.made_for_needs().next().is_some();
        self.wait_until("the needs get delayed work", self.settling_time().saturating_sub(age), has_work).await?;
        self.ask(has_work).await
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
