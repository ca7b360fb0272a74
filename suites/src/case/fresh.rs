//! Comparing an owner that has been through a change with one that is created in the same final state.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use json_patch::{AddOperation, PatchOperation, RemoveOperation};
use orphanproof_harness::kube::object::Object;
use serde_json::Value;

use super::{Case, Flow, Owner, Quiet};
use crate::journal::{Role, Step};
use crate::model::history::ObjectHistory;
use crate::model::{Model, list};

impl Case<'_> {
    /// Writes down that an owner is about to be changed. `what` reads after "after": "the change `shrink`".
    pub(crate) fn begin_change(&self, owner: &Owner, what: String) {
        self.step(Step::Changing { owner: owner.uid.clone(), what, has_deadline: self.briefing.awaits_surplus });
    }

    /// The manifest of an owner that is as the changed one is now. `patch` gives its labels and annotations.
    ///
    /// A case that has shown surplus runs again, and then gives the operator a whole deadline here to remove it.
    pub(crate) async fn final_state(&self, owner: &Owner, patch: &Value) -> Flow<Option<Value>> {
        if self.briefing.awaits_surplus {
            self.let_pass(self.timeouts().cleanup, Instant::now(), "the removal of what the owner no longer needs")
                .await;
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
        let mut manifest = fields.into();
        self.ask(|model| model.by_uid(&owner.uid).map(|it| drop_operators_fields(&mut manifest, it))).await?;
        Ok(Some(manifest))
    }

    /// Once `changed` has gone, creates an owner of the same name, so that their objects have the same names too.
    ///
    /// Unless the operator `has_finished` with the changed owner, what that kept may have been about to go.
    pub(crate) async fn create_fresh(
        &mut self,
        manifest: Option<Value>,
        changed: &Owner,
        has_finished: bool,
    ) -> Flow<Option<Owner>> {
        let Some(manifest) = manifest.filter(|_| self.current(&changed.uid).is_none()) else { return Ok(None) };
        self.clear_findings().await?;
        self.clear_retained().await?;
        let name = manifest.reference();
        let fresh = match self.make(manifest, Role::Owner).await? {
            Ok(fresh) => fresh,
            Err(refusal) => {
                self.leave_unjudged(format!("a fresh {} was refused: {refusal}", name.kind));
                return Ok(None);
            }
        };
        let mut signs = self.await_fresh(&fresh, changed).await?;
        // A sample's own `ready` overrules refused requests, but it was not written for this state.
        let invalid = |model: &Model| model.invalid_kind(&fresh.uid).map(|kind| format!("asks for an invalid {kind}"));
        signs.extend(self.ask(invalid).await?);
        let signs = signs.join(", and ");
        let kept = self.ask(|model| list(model.surplus(&changed.uid, &fresh.uid).iter().map(|it| &it.name))).await?;
        if !signs.is_empty() {
            self.leave_unjudged(format!("a fresh {} in the same state {signs}", name.kind));
        } else if has_finished || kept.is_empty() {
            self.step(Step::Fresh { owner: fresh.uid.clone(), like: changed.uid.clone() });
        } else {
            let cause = format!("the operator did not finish its work after the change, and still had {kept}");
            match self.variant.derived {
                Some(_) => self.leave_unjudged(cause),
                None => self.limit(format!("{cause}, which a fresh owner does not get; see the owner's status")),
            }
        }
        Ok(Some(fresh))
    }

    /// A change may rightly lead to a state that never becomes ready. If the user asked for it, the summary says so.
    fn leave_unjudged(&mut self, cause: String) {
        self.note(format!("`surplus` was not judged, since {cause}."));
        if self.variant.derived.is_none() {
            let note = format!("`surplus` was not judged in {}; its note says why.", self.session.header.case);
            self.session.notes.insert(note);
        }
    }

    /// An owner that finds its predecessor's data is not fresh: it may skip what only a first start makes.
    async fn clear_retained(&mut self) -> Flow {
        let retained = |model: &Model| -> BTreeSet<String> {
            let left = model.footprint().filter(|(history, _)| history.is_live(model.end()) && model.stays(history.id));
            left.map(|(history, _)| history.uid().to_owned()).collect()
        };
        let objects = self.ask(retained).await?;
        if !objects.is_empty() {
            self.step(Step::Clearing { objects: objects.clone(), entries: BTreeSet::new(), outside: BTreeSet::new() });
            self.session.force_remove(objects).await?;
            self.rest(Quiet::Brief).await;
        }
        Ok(())
    }

    /// Returns the signs of unfinished work.
    async fn await_fresh(&mut self, fresh: &Owner, changed: &Owner) -> Flow<Vec<String>> {
        let signs = self.await_own_work(fresh, self.patience_for_work(), Duration::ZERO).await?.signs;
        // The changed owner is older, so it may have had delayed work that is yet to come for this one.
        let has_it_all = |model: &Model| model.surplus(&changed.uid, &fresh.uid).is_empty();
        let (what, limit) = ("the fresh owner has what the changed one had", self.usual_time() + self.settling_time());
        if !signs.is_empty() || self.wait_until(what, limit, has_it_all).await? {
            return Ok(signs);
        }
        // With its only feature off, an owner gets nothing. So does one that the operator takes for its predecessor.
        if self.dependents(fresh).await?.is_empty() && self.shows_ready(fresh) != Some(true) {
            self.restart_controllers().await?;
            self.wait_until(what, limit, has_it_all).await?;
        }
        Ok(self.await_own_work(fresh, self.patience_for_work(), Duration::ZERO).await?.signs)
    }
}

/// Takes out what the operator has filled in, such as the name of a Secret that it generated. On a fresh owner that
/// would pass for the user's own.
fn drop_operators_fields(manifest: &mut Value, owner: &ObjectHistory) {
    let writes = owner.versions.windows(2).filter(|pair| pair[1].by_operator());
    let edits = writes.flat_map(|pair| json_patch::diff(&pair[0].object["spec"], &pair[1].object["spec"]).0);
    let Some(spec) = manifest.get_mut("spec") else { return };
    for edit in edits.rev() {
        if let PatchOperation::Add(AddOperation { path, value }) = edit
            && spec.pointer(path.as_str()) == Some(&value)
        {
            // The path is there, so this cannot fail.
            let _ = json_patch::patch(spec, &[PatchOperation::Remove(RemoveOperation { path })]);
        }
    }
}

#[cfg(test)]
mod tests {
    use orphanproof_harness::record::Party::{Harness, Operator};
    use serde_json::json;

    use super::*;
    use crate::verdict::tests::Story;

    #[test]
    fn a_fresh_owner_has_the_users_fields_and_not_the_operators() {
        let mut story = Story::new();
        let web = story.owner("ns/web");
        story.edit(Harness, web, json!({"spec": {"replicas": 2}}));
        story.edit(Operator, web, json!({"spec": {"authSecret": "web-auth", "zone": "east"}}));
        story.edit(Harness, web, json!({"spec": {"replicas": 1, "zone": "west"}}));
        let mut manifest = story[web].clone();
        drop_operators_fields(&mut manifest, Model::of(&story.journal).owners().next().unwrap());
        assert_eq!(manifest["spec"], json!({"replicas": 1, "zone": "west"}));
    }
}
