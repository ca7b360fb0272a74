//! The plain lifecycle from which a reference is made.

use std::sync::Arc;

use orphanproof_harness::fault::Answer;
use orphanproof_harness::kube::api::Propagation;
use orphanproof_harness::kube::object::Object;
use parking_lot::Mutex;

use super::{Case, Flow, Owner};
use crate::model::Model;
use crate::plan::DerivedChange;
use crate::reference::trace::{Requests, changes, describe, used_names};

impl Case<'_> {
    /// Creates the sample, deletes it, and waits for the cleanup.
    pub(crate) async fn create_and_delete(&mut self) -> Flow {
        let owner = self.create_owner().await?;
        self.delete(&owner, Propagation::Background).await?;
        self.await_cleanup().await
    }

    /// The same, and lists the operator's requests if scenarios of this run take their cases from them.
    pub(crate) async fn record_lifecycle(&mut self) -> Flow {
        if !self.variant.is_traced {
            return self.create_and_delete().await;
        }
        let manifest = self.stage().await?;
        let actions = Arc::new(Mutex::new(Vec::new()));
        if let Some(injector) = self.session.injector() {
            let (actions, owner, recorder) =
                (Arc::clone(&actions), manifest.reference(), self.session.recorder.clone());
            injector.set_trap(move |attempt| {
                actions.lock().extend(describe(attempt, &owner, &recorder));
                Answer::Admit
            });
        }
        let owner = self.create(manifest).await?;
        self.await_ready(&owner).await?;
        let ((changes, switches), serves_a_need) =
            (self.derive_changes(&owner).await?, !self.served_needs().await?.is_empty());
        let creation = std::mem::take(&mut *actions.lock());
        self.delete(&owner, Propagation::Background).await?;
        self.await_cleanup().await?;
        let cleanup = std::mem::take(&mut *actions.lock());
        let watched = self.session.injector().map(|injector| injector.views().watched()).unwrap_or_default();
        let home = self.sample_namespace().await?;
        let mut names = self.ask(|model| used_names::of(model, &home)).await?;
        // The journal leaves out an object that was there all along and never changed.
        names.retain(|used| used.made.is_some() || self.named(&used.name).is_none());
        let injection = self.session.injection();
        let requests = Requests { creation, cleanup, names, changes, switches, serves_a_need, watched, injection };
        self.observed.requests = self.current(&owner.uid).is_none().then_some(requests);
        Ok(())
    }

    /// The changes that the live owner would take, less those that the sample declares; and those that flip a switch.
    async fn derive_changes(&self, owner: &Owner) -> Flow<(Vec<DerivedChange>, Vec<DerivedChange>)> {
        let as_created = |model: &Model| model.by_uid(&owner.uid).map(|history| history.first().object.clone());
        let (Some(created), sample) = (self.ask(as_created).await?, &self.sample.owner.object) else {
            return Ok(Default::default());
        };
        let Some(live) = self.get(&owner.name).await? else { return Ok(Default::default()) };
        // The journal has the storage version, whose fields may differ. The live owner has what the operator wrote.
        let stored = if created["apiVersion"] == sample["apiVersion"] { &created } else { &live };
        let mut accepted = Vec::new();
        for change in changes::candidates(sample, &stored["spec"]) {
            match self.session.api.merge(&owner.name, "?dryRun=All", &change.patch).await {
                // A default or a webhook may put back what was removed.
                Ok(after) if change.patch["spec"].is_null() || after["spec"] != live["spec"] => accepted.push(change),
                Err(error) if error.code.is_none() => return Err(error.into()),
                _ => {}
            }
        }
        // Those that set a switch to true come last, and are the likeliest to add an object.
        let switches = accepted.iter().rev().filter(|change| changes::is_flip(change));
        let switches = switches.take(changes::MOST_CHANGES).cloned().collect();
        accepted.retain(|change| self.sample.changes.iter().all(|declared| declared.patch != change.patch));
        if accepted.len() > changes::MOST_CHANGES {
            accepted[0].left_out = accepted.drain(changes::MOST_CHANGES..).map(|change| change.name).collect();
        }
        Ok((accepted, switches))
    }
}
