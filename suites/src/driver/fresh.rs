//! Comparing an owner that has been through a change with one that is created in the same final state.

use std::time::Instant;

use orphanproof_harness::object::Object;
use serde_json::Value;

use super::expectations::Creation;
use super::{Case, Flow, Owner};
use crate::journal::{Role, Step};
use crate::model::Model;

impl Case<'_> {
    /// Writes down that an owner is about to be changed. `what` reads after "after": "the change `shrink`".
    pub(crate) fn begin_change(&self, owner: &Owner, what: String) {
        self.step(Step::Changing { owner: owner.uid.clone(), what, has_deadline: self.is_confirming_surplus() });
    }

    fn is_confirming_surplus(&self) -> bool {
        self.session.setup.knowledge.lock().has_shown_surplus(&self.session.header.case)
    }

    /// The manifest of an owner that is as the changed one is now. `patch` gives its labels and annotations.
    ///
    /// A case that has shown surplus runs again, and then gives the operator a whole deadline here to remove it.
    pub(crate) async fn final_state(&self, owner: &Owner, patch: &Value) -> Flow<Option<Value>> {
        if self.is_confirming_surplus() {
            self.within(self.timeouts().cleanup, || false).await;
        }
        // What is stored holds the defaults of the time of its creation, which another release may not have.
        let Some(Value::Object(mut fields)) = self.get(&owner.name).await.ok().flatten() else { return Ok(None) };
        let mut metadata = self.sample.owner.object["metadata"].clone();
        if let Some(patch) = patch.get("metadata") {
            json_patch::merge(&mut metadata, patch);
        }
        (metadata["name"], metadata["namespace"]) =
            (owner.name.name.clone().into(), owner.name.namespace.clone().into());
        fields.remove("status");
        fields.insert("metadata".to_owned(), metadata);
        Ok(Some(fields.into()))
    }

    /// Once `changed` has gone, creates an owner of the same name, so that their objects have the same names too.
    pub(crate) async fn create_fresh(&mut self, manifest: Option<Value>, changed: &Owner) -> Flow<Option<Owner>> {
        let Some(manifest) = manifest.filter(|_| self.current(&changed.uid).is_none()) else { return Ok(None) };
        self.clear_findings().await?;
        let name = manifest.reference();
        let fresh = match self.make(manifest, Role::Owner).await {
            Err(refusal) if refusal.code.is_some() => {
                self.note(format!("`surplus` was not judged, since a fresh {name} was refused: {refusal}"));
                return Ok(None);
            }
            other => other?,
        };
        match self.await_fresh(&fresh, changed).await?.join(", and ") {
            signs if signs.is_empty() => self.step(Step::Fresh { owner: fresh.uid.clone(), like: changed.uid.clone() }),
            signs => self.note(format!("`surplus` was not judged, since a fresh {name} in the same state {signs}.")),
        }
        Ok(Some(fresh))
    }

    /// Returns the signs of unfinished work. Nothing is learned here, since this owner is not the sample.
    async fn await_fresh(&self, fresh: &Owner, changed: &Owner) -> Flow<Vec<String>> {
        let (usual, late_work) = (self.usual_work(), self.timeouts().late_work);
        let usually = usual.as_ref().map(|usual| usual.finished_after.max(usual.work.took));
        let limit = usually.map_or(self.timeouts().ready, |usually| self.timeouts().ready.min(usually + late_work));
        let sample = self.sample_after_a_change();
        let mut creation = Creation::new(&sample, &fresh.uid, self.session.silences(), limit);
        let mut signs = self.wait_for(&mut creation, Instant::now()).await?.progress.signs;
        if signs.is_empty() {
            // The changed owner is older, so it may have had delayed work that is yet to come for this one.
            let has_it_all = |model: &Model| model.surplus(&changed.uid, &fresh.uid).is_empty();
            let limit = usually.unwrap_or_default() + late_work;
            self.wait_until("the fresh owner has what the changed one had", limit, has_it_all).await?;
            if self.dependents(fresh).await?.is_empty() {
                signs.push("got no object".to_owned());
            }
        }
        Ok(signs)
    }

    /// Whether a change has added an object to an owner's footprint, or taken one out, or should have.
    pub(crate) async fn has_altered_footprint(&self, owner: &Owner) -> Flow<bool> {
        self.ask(|model| model.has_altered_footprint(&owner.uid)).await
    }
}
