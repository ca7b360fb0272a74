//! The conditions that an install waits for.

use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::Site;
use super::ledger::Ledger;
use super::step::{self, Step};
use crate::kube::api::{ApiError, absent_as_none, version_path};
use crate::kube::object::Object;
use crate::{Error, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// Paces the looks at a condition. Discovery and webhooks cannot be watched.
pub(super) struct Patience {
    limit: Duration,
    start: Instant,
    pause: Duration,
}

impl Patience {
    /// Pauses before the next look, or fails with `obstacle` if the time is up.
    pub async fn bear(&mut self, obstacle: impl AsRef<str>) -> Result<()> {
        if self.start.elapsed() > self.limit {
            return Err(Error::Environment(format!(
                "{}, after {} (`timeouts.startup`)",
                obstacle.as_ref(),
                humantime::format_duration(self.limit)
            )));
        }
        tokio::time::sleep(self.pause).await;
        self.pause = (self.pause * 3 / 2).min(LONGEST_PAUSE);
        Ok(())
    }
}

impl Site {
    pub(super) fn patience(&self) -> Patience {
        Patience { limit: self.shell.limit, start: Instant::now(), pause: FIRST_PAUSE }
    }

    /// Waits until the CRDs among `objects` are established and in discovery.
    pub(super) async fn await_crds(&self, objects: Vec<&Value>) -> Result<()> {
        let mut patience = self.patience();
        for crd in objects.into_iter().filter(|object| object.is_crd()) {
            while let Some(obstacle) = self.crd_obstacle(crd).await? {
                patience.bear(obstacle).await?;
            }
        }
        Ok(())
    }

    async fn crd_obstacle(&self, crd: &Value) -> Result<Option<String>> {
        let reference = crd.reference();
        // A hook's CRD may have come and gone.
        let Some(live) = self.api.get(&reference).await? else {
            return Ok(None);
        };
        if let Some(names) = (live.condition("NamesAccepted")).filter(|c| c["status"] == "False") {
            let cause = names.text("/message");
            return Err(Error::Input(format!("{reference} is not served: {cause}")));
        }
        if !(live.condition("Established")).is_some_and(|c| c["status"] == "True") {
            return Ok(Some(format!("{reference} is not established")));
        }
        for version in step::served_versions(&live) {
            let listed = absent_as_none(self.api.get_path(&version_path(&version)).await)?;
            let listed = listed.unwrap_or_default();
            let mut resources = listed.items("/resources").iter();
            if !resources.any(|resource| resource["name"] == live["spec"]["names"]["plural"]) {
                return Ok(Some(format!("{reference} is not in discovery")));
            }
        }
        crate::cluster::crd_age::backdate(&*self.cluster, &self.harness, &live).await?;
        Ok(None)
    }

    /// Waits for what an earlier uninstall deleted: to apply it now would not bring it back.
    pub(super) async fn await_departures(&self, ledger: &Ledger, steps: &[Step]) -> Result<()> {
        let mut objects: Vec<_> = steps.iter().flat_map(Step::namespaces).collect();
        for step in steps {
            for manifest in step.objects() {
                objects.push(self.locate(&manifest.object).await?);
            }
        }
        objects.extend(ledger.kept.keys().cloned());
        let mut patience = self.patience();
        for object in objects {
            // A read fails while a conversion webhook is down. The write that follows knows how to wait for that.
            while let Some(live) = self.api.get(&object).await.unwrap_or_default().filter(Object::is_terminating) {
                self.need_controllers().await?;
                let held = live.finalizers().join(", ");
                let obstacle = format!("cannot install: {object} is still terminating [{held}]");
                patience.bear(obstacle).await?;
            }
        }
        Ok(())
    }

    /// Waits until the webhooks that would see the creation of `object` give any answer.
    pub(super) async fn await_admission(&self, object: &Value) -> Result<()> {
        let Ok(object) = self.placed(object, "default").await else { return Ok(()) };
        let mut patience = self.patience();
        while let Some(error) = self.api.create_dry(&object).await.err().filter(ApiError::is_webhook_outage) {
            self.need_controllers().await?;
            patience.bear(error.message).await?;
        }
        Ok(())
    }
}
