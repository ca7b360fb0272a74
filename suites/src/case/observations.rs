//! What a scenario may know of the cluster in order to choose its next step.

use orphanproof_harness::kube::object::ObjectRef;
use orphanproof_harness::record::Party;
use serde_json::Value;

use super::{Case, Flow, Owner};
use crate::model::classify::own_finalizers;
use crate::model::status::says_ready;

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

    /// The needs that the operator reconciles too, as they are now, in the order in which they were made.
    pub(crate) async fn served_needs(&self) -> Flow<Vec<Value>> {
        self.ask(|model| {
            let served = model.created_needs().filter_map(|need| {
                let object = need.at(model.end())?;
                let is_guarded = own_finalizers(object)
                    .iter()
                    .any(|finalizer| need.finalized_by(finalizer).is_some_and(|by| by.party == Party::Operator));
                let has_work = need.is_written_after(0) || model.made_for_needs().any(|it| model.is_made_for(it, need));
                (is_guarded || (has_work && self.session.is_of_the_operators_kinds(&need.name))).then(|| object.clone())
            });
            served.collect()
        })
        .await
    }
}
