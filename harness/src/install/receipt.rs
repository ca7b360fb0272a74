//! A list of what a run installs on a shared cluster, kept in that cluster so that it outlives a kill.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::ledger::Ledger;
use super::step::{ReleaseId, Step};
use super::{Installer, Site, apply, helm};
use crate::config::Manifest;
use crate::kube::api::Api;
use crate::kube::deletion::delete;
use crate::kube::groups::is_built_in;
use crate::kube::object::{Object, ObjectRef};
use crate::{Context, Result};

/// A receipt is this annotation on a ClusterRole that has no rules, and this label.
///
/// `clean` deletes what a receipt lists, so only administrators may be able to write one. Tenants can often create
/// a namespace of any name, and GKE Autopilot lets nobody write to `kube-system`.
const KEY: &str = "orphanproof.dev/receipt";
const RBAC: &str = "rbac.authorization.k8s.io/v1";

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Receipt {
    /// The object that holds it.
    #[serde(skip)]
    pub stored_in: Option<ObjectRef>,
    /// The places that were empty before the run.
    objects: BTreeSet<ObjectRef>,
    releases: BTreeSet<ReleaseId>,
    /// The programs of install commands, whose work cannot be listed.
    pub commands: BTreeSet<String>,
    /// Once an install is complete, what it made. What somebody puts there later is not the run's.
    uids: Option<BTreeSet<String>>,
}

impl Receipt {
    /// Every run's receipts, newest first.
    pub async fn all(api: &Api) -> Result<Vec<Self>> {
        let list = api.get_path(&format!("/apis/{RBAC}/clusterroles?labelSelector={KEY}")).await;
        let list = list.context("cannot list what runs have installed")?;
        let read = |stored: &Value| {
            let stored_in = ObjectRef::new(RBAC, "ClusterRole", None, stored.name());
            let receipt = serde_json::from_str(stored["metadata"]["annotations"][KEY].text(""));
            let receipt = receipt.context(format_args!("cannot read {stored_in}"))?;
            Ok(Self { stored_in: Some(stored_in), ..receipt })
        };
        // Names end in the time at which they were given.
        list.items("/items").iter().rev().map(read).collect()
    }

    /// What is left of the install, in the order of an uninstall.
    pub async fn remains(&self, api: &Api) -> Result<Vec<Value>> {
        let mut left = self.occupants(api).await?;
        left.retain(|object| self.uids.as_ref().is_none_or(|uids| uids.contains(object.uid())));
        let manifests: Vec<_> = left.into_iter().map(|object| Manifest { origin: String::new(), object }).collect();
        let phases = apply::phases(&Vec::from_iter(&manifests));
        Ok(phases.into_values().flatten().rev().map(|manifest| manifest.object.clone()).collect())
    }

    async fn occupants(&self, api: &Api) -> Result<Vec<Value>> {
        let mut found = Vec::new();
        for object in &self.objects {
            found.extend(api.get(object).await?);
        }
        for release in &self.releases {
            found.extend(helm::release_records(api, release).await?);
        }
        Ok(found)
    }

    async fn store(&mut self, api: &Api) -> Result<()> {
        let step = "cannot note the install in a ClusterRole";
        let text = serde_json::to_string(self).context(step)?;
        let is_new = self.stored_in.is_none();
        // Named before it is made, so that an interrupt cannot lose it.
        let stored_in = self.stored_in.get_or_insert_with(|| {
            let name = format!("orphanproof-install-{}", jiff::Timestamp::now().as_microsecond());
            ObjectRef::new(RBAC, "ClusterRole", None, &name)
        });
        let stored = json!({"apiVersion": RBAC, "kind": "ClusterRole",
            "metadata": {"name": stored_in.name, "labels": {KEY: ""}, "annotations": {KEY: text}}});
        let written = if is_new { api.create(&stored).await } else { api.merge(stored_in, "", &stored).await };
        written.map(drop).context(step)
    }

    /// Removes what is left of an install, and then its receipt.
    pub(crate) async fn redeem(&self, api: &Api, patience: Duration, done: &mut Vec<String>) -> Result<()> {
        let remains = self.remains(api).await?;
        // The operator must still be there to finalize the resources that came with it.
        let (resources, rest): (Vec<_>, Vec<_>) = remains.iter().partition(|object| !is_built_in(object.group()));
        for objects in [resources, rest] {
            delete(api, objects, patience, done).await?;
        }
        let undo =
            |program| format!("left alone what the install command `{program}` made: run its `uninstall` yourself");
        done.extend(self.commands.iter().map(undo));
        let Some(stored_in) = &self.stored_in else { return Ok(()) };
        delete(api, Vec::from_iter(&api.get(stored_in).await?), patience, done).await
    }
}

impl Site {
    /// Notes that `steps` are about to be taken, and that `objects` are still free.
    pub(super) async fn open_receipt(
        &self,
        ledger: &mut Ledger,
        steps: &[Step],
        objects: Vec<ObjectRef>,
    ) -> Result<()> {
        if self.cluster.is_exclusive() || steps.is_empty() {
            return Ok(());
        }
        let receipt = &mut ledger.receipt;
        receipt.objects.extend(objects);
        receipt.releases.extend(steps.iter().filter_map(Step::helm).map(|release| release.id()));
        receipt.commands.extend(steps.iter().filter_map(|step| match step {
            Step::Command { install, .. } => install.first().cloned(),
            _ => None,
        }));
        receipt.uids = None;
        receipt.store(&self.harness).await
    }

    /// Notes what the steps have made.
    pub(super) async fn seal_receipt(&self, ledger: &mut Ledger) -> Result<()> {
        let receipt = &mut ledger.receipt;
        if receipt.stored_in.is_none() {
            return Ok(());
        }
        let made = receipt.occupants(&self.harness).await?;
        receipt.uids = Some(made.iter().map(|object| object.uid().to_owned()).collect());
        receipt.store(&self.harness).await
    }
}

impl Installer {
    /// After a purge of a shared cluster, waits until all that was installed is really gone.
    pub async fn await_removal(&mut self) -> Result<()> {
        for ledger in [&mut self.operator, &mut self.prerequisites] {
            let receipt = std::mem::take(&mut ledger.receipt);
            receipt.redeem(&self.site.harness, self.site.shell.limit, &mut Vec::new()).await?;
        }
        Ok(())
    }
}
