//! What a scenario may know of the cluster in order to choose its next step.

use std::collections::BTreeMap;

use orphanproof_harness::kube::api::ApiResult;
use orphanproof_harness::kube::object::{Object, ObjectRef};
use orphanproof_harness::record::Party;
use serde_json::Value;

use super::{Case, Flow, Owner};
use crate::model::Model;
use crate::model::classify::{Class, own_finalizers};
use crate::model::status::says_ready;
use crate::plan::Target;
use crate::reference::trace;

impl Case<'_> {
    /// The object with this UID, as last seen.
    pub(crate) fn current(&self, uid: &str) -> Option<Value> {
        self.session.recorder.object(uid)
    }

    /// The object of this name, as last seen.
    pub(crate) fn named(&self, object: &ObjectRef) -> Option<Value> {
        self.session.recorder.named(object)
    }

    /// Whether an object is gone, or has no finalizer that could be the operator's.
    pub(crate) fn is_released(&self, uid: &str) -> bool {
        self.current(uid).is_none_or(|object| own_finalizers(&object).is_empty())
    }

    /// Whether an owner says that it is ready, if it has a way to say.
    pub(crate) fn shows_ready(&self, owner: &Owner) -> Option<bool> {
        says_ready(&self.sample.ready, &self.current(&owner.uid)?)
    }

    /// The UID and name of each live object that the operator has made for an owner, and that is not meant to stay.
    pub(crate) async fn dependents(&self, owner: &Owner) -> Flow<Vec<(String, ObjectRef)>> {
        self.ask(|model| {
            let own = model.footprint().filter(|(_, part)| part.direct && model.objects[part.owner].uid() == owner.uid);
            let live = own.filter(|(history, _)| history.is_live(model.end()) && !model.stays(history.id));
            live.map(|(history, _)| (history.uid().to_owned(), history.name.clone())).collect()
        })
        .await
    }

    /// The objects that could be removed ahead of the operator.
    pub(crate) async fn targets(&self) -> Flow<Vec<Target>> {
        self.ask(trace::targets).await
    }

    /// By kind, how many objects and other traces the live owners have.
    pub(crate) async fn footprint_kinds(&self) -> Flow<BTreeMap<String, usize>> {
        self.ask(|model| model.kinds_at(model.end())).await
    }

    /// The UIDs of what the operator has made for the needs.
    pub(crate) async fn made_for_needs(&self) -> Flow<Vec<String>> {
        self.ask(|model| model.made_for_needs().map(|history| history.uid().to_owned()).collect()).await
    }

    /// The needs that the operator reconciles too, as they are now, in the order in which they were made.
    pub(crate) async fn served_needs(&self) -> Flow<Vec<Value>> {
        self.ask(|model| {
            let served = model.created_needs().filter_map(|need| {
                let object = need.at(model.end())?;
                let is_guarded = own_finalizers(object)
                    .iter()
                    .any(|finalizer| need.finalized_by(finalizer).is_some_and(|by| by.party == Party::Operator));
                let has_work = need.is_written_after(0) || model.made_for_needs().any(|it| model.is_made_for(it, need));
                (is_guarded || (has_work && self.is_of_the_operators_kinds(object))).then(|| object.clone())
            });
            served.collect()
        })
        .await
    }

    /// The objects of a kind that were created in this case, and are still there.
    pub(crate) async fn created_of_kind(&self, group: &str, kind: &str) -> Flow<Vec<Value>> {
        self.ask(|model| {
            let created =
                model.objects.iter().filter(|history| history.is(group, kind) && history.creation().is_some());
            created.filter_map(|history| history.at(model.end()).cloned()).collect()
        })
        .await
    }

    /// Whether the operator has written anything for an owner.
    pub(crate) async fn has_operator_worked(&self) -> Flow<bool> {
        self.ask(has_worked_for_an_owner).await
    }

    /// Whether the API server serves an object's kind.
    pub(crate) async fn is_served(&self, object: &Value) -> bool {
        self.session.api.resource(object.text("/apiVersion"), object.kind()).await.is_ok()
    }

    /// Whether the operator's install defines an object's kind.
    pub(crate) fn is_of_the_operators_kinds(&self, object: &Value) -> bool {
        self.session.kinds_installed.contains(&format!("{}.{}", object.kind(), object.group()))
    }

    /// Takes an object through admission, and stores nothing.
    pub(crate) async fn create_dry(&self, object: &Value) -> ApiResult<()> {
        self.session.api.create_dry(object).await.map(drop)
    }

    /// Whether nobody else uses the cluster.
    pub(crate) fn is_exclusive(&self) -> bool {
        self.session.cluster.is_exclusive()
    }

    /// Whether a volume may stand for a real disk.
    pub(crate) fn may_have_infrastructure(&self) -> bool {
        self.session.may_have_infrastructure()
    }

    /// Whether the harness made the namespace with this UID.
    pub(crate) fn has_made_namespace(&self, uid: &str) -> bool {
        self.session.own_namespaces.contains(uid)
    }

    /// Tells this run's objects from those of others.
    pub(crate) fn run_id(&self) -> &str {
        &self.session.id
    }
}

fn has_worked_for_an_owner(model: &Model) -> bool {
    model.owners().any(|owner| owner.is_written_after(owner.first().at))
        || model.footprint().any(|(history, part)| part.direct && history.class != Class::Lease)
        || model.attribution.additions.iter().any(|addition| addition.owner.is_some())
}

#[cfg(test)]
mod tests {
    use orphanproof_harness::record::Party::Operator;
    use rstest::rstest;
    use serde_json::json;

    use super::*;
    use crate::verdict::tests::{Story, object};

    #[rstest]
    #[case("status")]
    #[case("object")]
    #[case("entry")]
    fn housekeeping_is_no_work_for_an_owner(#[case] work: &str) {
        let mut story = Story::new();
        let ports = story.create(Operator, object("ConfigMap", "system/ports"));
        story.edit(Operator, ports, json!({"data": {"syncs": "1"}}));
        let web = story.owner("ns/web");
        story.create(Operator, object("Lease", "system/leader"));
        story.edit(Operator, ports, json!({"data": {"syncs": "2"}}));
        assert!(!has_worked_for_an_owner(&Model::of(&story.journal)));
        match work {
            "status" => story.edit(Operator, web, json!({"status": {"phase": "Waiting"}})),
            "entry" => story.edit(Operator, ports, json!({"data": {"web": "8080"}})),
            _ => _ = story.create(Operator, object("ConfigMap", "ns/web")),
        }
        assert!(has_worked_for_an_owner(&Model::of(&story.journal)));
    }
}
