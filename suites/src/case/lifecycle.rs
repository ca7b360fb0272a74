//! The plain lifecycle from which a reference is made.

use std::sync::Arc;

use orphanproof_harness::fault::{Answer, Views};
use orphanproof_harness::kube::object::Object;
use parking_lot::Mutex;

use super::{Case, Flow, Owner, answered};
use crate::model::Model;
use crate::plan::{DerivedChange, Trace};
use crate::reference::trace::{Requests, changes, describe, used_names};

impl Case<'_> {
    /// Creates the sample, deletes it, and waits for the cleanup.
    pub(crate) async fn create_and_delete(&mut self) -> Flow {
        let owner = self.create_owner().await?;
        self.delete_and_await_cleanup(&owner).await
    }

    /// The same, and lists the operator's requests if scenarios of this run take their cases from them.
    pub(crate) async fn record_lifecycle(&mut self) -> Flow {
        if !self.variant.is_traced {
            return self.create_and_delete().await;
        }
        let manifest = self.set_up_sample().await?;
        let actions = Arc::new(Mutex::new(Vec::new()));
        if let Ok(injector) = self.session.injector() {
            let (actions, owner, recorder) =
                (Arc::clone(&actions), manifest.reference(), self.session.recorder.clone());
            injector.set_trap(move |attempt| {
                actions.lock().extend(describe(attempt, &owner, &recorder));
                Answer::Admit
            });
        }
        let owner = self.create_ready(manifest).await?;
        let (changes, serves_a_need) = (self.derive_changes(&owner).await?, !self.served_needs().await?.is_empty());
        let creation = std::mem::take(&mut *actions.lock());
        self.delete_and_await_cleanup(&owner).await?;
        let cleanup = std::mem::take(&mut *actions.lock());
        let watched = self.session.views().map(Views::watched).unwrap_or_default();
        let home = self.sample_namespace().await?;
        let mut names = self.ask(|model| used_names::of(model, &home)).await?;
        // The journal leaves out an object that was there all along and never changed.
        names.retain(|used| used.made.is_some() || self.named(&used.name).is_none());
        let (no_injector, no_proxy) = (self.session.injector().err(), self.session.views().err());
        let trace = Trace { names, changes, serves_a_need, watched, no_injector, no_proxy, ..Trace::default() };
        self.observed.requests = self.current(&owner.uid).is_none().then_some(Requests { creation, cleanup, trace });
        Ok(())
    }

    /// The changes that the live owner would take.
    async fn derive_changes(&self, owner: &Owner) -> Flow<Vec<DerivedChange>> {
        let as_created = |model: &Model| model.by_uid(&owner.uid).map(|history| history.first().object.clone());
        let (Some(created), sample) = (self.ask(as_created).await?, &self.sample.owner.object) else {
            return Ok(Vec::new());
        };
        let Some(live) = self.get(&owner.name).await? else { return Ok(Vec::new()) };
        // The journal has the storage version, whose fields may differ. The live owner has what the operator wrote.
        let stored = if created["apiVersion"] == sample["apiVersion"] { &created } else { &live };
        let mut accepted = Vec::new();
        for change in changes::candidates(sample, &stored["spec"]) {
            let after = answered(self.session.api.merge(&owner.name, "?dryRun=All", &change.patch).await)?;
            // A default or a webhook may put back what was removed.
            if after.is_ok_and(|after| change.patch["spec"].is_null() || after["spec"] != live["spec"]) {
                accepted.push(change);
            }
        }
        Ok(accepted)
    }
}
