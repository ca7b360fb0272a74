//! Switching versions and uninstalling, as steps of a case.

use super::{Case, Flow};
use crate::journal::{Look, Step};
use crate::session::CURRENT;

impl Case<'_> {
    /// Writes down which release is installed.
    pub(crate) fn announce(&mut self, release: usize) {
        let version = self.session.setup.version(release);
        self.step(Step::Switching { version });
    }

    /// Installs another release in place of the running one.
    pub(crate) async fn switch_to(&mut self, release: usize) -> Flow {
        self.announce(release);
        Ok(self.session.switch(release).await?)
    }

    /// Like [`Case::switch_to`], and then checks that live owners have come through.
    pub(crate) async fn carry_over_to(&mut self, release: usize) -> Flow {
        self.switch_to(release).await?;
        self.look(Look::Survival).await
    }

    pub(crate) async fn install(&mut self) -> Flow {
        self.announce(CURRENT);
        self.session.switched = true;
        self.namespace = None;
        Ok(self.session.install(CURRENT).await?)
    }

    /// Runs the shipped uninstall, and waits until the controllers' Pods are gone.
    pub(crate) async fn uninstall(&mut self) -> Flow {
        self.session.controllers.collect_logs().await;
        self.step(Step::Uninstalling);
        if let Err(error) = self.session.installer.uninstall().await {
            let object = self.session.controllers.workloads().next().cloned().unwrap_or_default();
            self.step(Step::Unhealthy { object, cause: format!("the installer reported a failure: {error}") });
        }
        for (object, reason) in self.session.installer.kept_by_design() {
            self.step(Step::Kept { object, reason });
        }
        self.session.controllers.await_departure().await;
        Ok(())
    }
}
