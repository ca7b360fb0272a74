//! A list of what a run installs on a shared cluster, kept in that cluster so that it outlives a kill.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::ledger::Ledger;
use super::step::{ReleaseId, Step};
use super::{Installer, Site, apply, helm};
use crate::config::Manifest;
use crate::kube::api::Api;
use crate::kube::deletion::delete;
use crate::kube::groups::is_built_in;
use crate::kube::note;
use crate::kube::object::{Object, ObjectRef};
use crate::{Context, Result};

/// The key of the [`note`]s that hold receipts.
const KEY: &str = "orphanproof.dev/receipt";

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Receipt {
    /// The name of its note.
    #[serde(skip)]
    name: Option<String>,
    /// The places that were empty before the run.
    objects: BTreeSet<ObjectRef>,
    releases: BTreeSet<ReleaseId>,
    /// The programs of install commands, whose work cannot be listed.
    commands: BTreeSet<String>,
    /// Once an install is complete, what it made. What somebody puts there later is not the run's.
    uids: Option<BTreeSet<String>>,
}

impl Receipt {
    /// Redeems every run's receipts.
    pub async fn redeem_all(api: &Api, patience: Duration, done: &mut Vec<String>) -> Result<()> {
        // The newest goes first, and names end in the time at which they were given.
        for (receipt, holder) in note::read(api, KEY, None).await?.into_iter().rev() {
            Self { name: Some(holder.name().to_owned()), ..receipt }.redeem(api, patience, done).await?;
        }
        Ok(())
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
        // Named before it is made, so that an interrupt cannot lose it.
        let new_name = || format!("orphanproof-install-{}", jiff::Timestamp::now().as_microsecond());
        let name = self.name.get_or_insert_with(new_name).clone();
        note::write(api, &name, KEY, "", self).await.context("cannot note the install in a ClusterRole")
    }

    /// Removes what is left of an install, in the order of an uninstall, and then its receipt.
    async fn redeem(&self, api: &Api, patience: Duration, done: &mut Vec<String>) -> Result<()> {
        let mut left = self.occupants(api).await?;
        left.retain(|object| self.uids.as_ref().is_none_or(|uids| uids.contains(object.uid())));
        let left = Vec::from_iter(left.into_iter().map(|object| Manifest { origin: String::new(), object }));
        let in_order = apply::phases(&Vec::from_iter(&left)).into_values().flatten().rev().map(|it| &it.object);
        // The operator must still be there to finalize the resources that came with it.
        let (resources, rest): (Vec<_>, Vec<_>) = in_order.partition(|object| !is_built_in(object.group()));
        for objects in [resources, rest] {
            delete(api, objects, patience, done).await?;
        }
        let undo =
            |program| format!("left alone what the install command `{program}` made: run its `uninstall` yourself");
        done.extend(self.commands.iter().map(undo));
        let Some(name) = &self.name else { return Ok(()) };
        delete(api, Vec::from_iter(&api.get(&note::holder(name)).await?), patience, done).await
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
        if receipt.name.is_none() {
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
