//! Which objects an update may touch.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::config::StandInUpdate;
use crate::kube::api::{Api, ApiResult};
use crate::kube::object::{Object, ObjectRef, RUN_LABEL};
use crate::record::Recorder;

/// Owner references can form a circle, so no more than this many owners are read for one object.
const MOST_OWNERS: usize = 32;

/// On a shared cluster an update touches only what goes when the run is cleaned up, so that no update outlives it:
/// objects of a stub's kind, those that the harness made, those in a namespace that it made, and new objects that only
/// these own.
pub struct Reach {
    id: String,
    /// The names of its stub CRDs.
    stubs: BTreeSet<String>,
    /// The UIDs of what was there before. The operator may adopt such an object, and it still outlives the run.
    earlier: BTreeSet<String>,
}

impl Reach {
    /// `id` is that of the run.
    pub fn own_objects(id: &str, stubs: &[ObjectRef], updates: &[StandInUpdate], recorder: &Recorder) -> Self {
        let earlier = updates.iter().flat_map(|update| recorder.versions(&update.objects.kind));
        Self {
            id: id.to_owned(),
            stubs: stubs.iter().map(|crd| crd.name.clone()).collect(),
            earlier: earlier.map(|(uid, _)| uid).collect(),
        }
    }

    pub(super) async fn covers(&self, api: &Api, recorder: &Recorder, object: &Value) -> ApiResult<bool> {
        let mut open = vec![object.clone()];
        for _ in 0..MOST_OWNERS {
            let Some(object) = open.pop() else { return Ok(true) };
            if self.has_made(api, recorder, &object).await? {
                continue;
            }
            if object.owner_references().is_empty() || self.earlier.contains(object.uid()) {
                return Ok(false);
            }
            for owner in object.owner_references() {
                let name =
                    ObjectRef::new(owner.text("/apiVersion"), owner.kind(), object.namespace(), owner.text("/name"));
                match find(api, recorder, &name).await?.filter(|found| found.uid() == owner.text("/uid")) {
                    Some(owner) => open.push(owner),
                    None => return Ok(false),
                }
            }
        }
        Ok(false)
    }

    async fn has_made(&self, api: &Api, recorder: &Recorder, object: &Value) -> ApiResult<bool> {
        let is_labelled = |object: &Value| object["metadata"]["labels"][RUN_LABEL] == self.id;
        let resource = api.resource(object.text("/apiVersion"), object.kind()).await?;
        if self.stubs.contains(&format!("{}.{}", resource.plural, resource.group())) {
            return Ok(true);
        }
        // An operator may copy its owner's labels to an object that was there before.
        if is_labelled(object) && !self.earlier.contains(object.uid()) {
            return Ok(true);
        }
        let Some(namespace) = object.namespace() else { return Ok(false) };
        let namespace = find(api, recorder, &ObjectRef::new("v1", "Namespace", None, namespace)).await?;
        Ok(namespace.is_some_and(|namespace| is_labelled(&namespace)))
    }
}

/// The watches of two kinds race each other, so the recorder may know an object before it knows its owner.
async fn find(api: &Api, recorder: &Recorder, name: &ObjectRef) -> ApiResult<Option<Value>> {
    match recorder.named(name) {
        Some(object) => Ok(Some(object)),
        None => api.get(name).await,
    }
}
