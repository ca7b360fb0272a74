//! Puts objects back as they were, whatever holds them.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::kube::api::{Api, ApiResult, Propagation, absent_as_none};
use crate::kube::object::{Object, ObjectRef};
use crate::record::Recorder;
use crate::{Context, Error, Result};

/// The finalizer with which the harness holds an object.
pub const HOLD: &str = "orphanproof.dev/hold";

/// A namespace takes several rounds of its controller to go.
const REMOVAL_LIMIT: Duration = Duration::from_secs(90);

/// Rewrites the finalizers of an object. `edit` is called again after a concurrent write.
///
/// Returns whether the object exists.
pub async fn edit_finalizers(api: &Api, object: &ObjectRef, edit: impl Fn(&mut Vec<String>)) -> ApiResult<bool> {
    let mut conflicts = 0;
    loop {
        let Some(current) = api.get(object).await? else { return Ok(false) };
        let mut finalizers: Vec<_> = current.finalizers().into_iter().map(str::to_owned).collect();
        edit(&mut finalizers);
        if finalizers == current.finalizers() {
            return Ok(true);
        }
        let patch = json!({"metadata": {"resourceVersion": current.resource_version(), "finalizers": finalizers}});
        match absent_as_none(api.merge(object, "", &patch).await) {
            Err(error) if error.code == Some(409) && conflicts < 100 => conflicts += 1,
            other => return other.map(|object| object.is_some()),
        }
    }
}

/// Rewrites an object, unless `edit` leaves it as it is. `edit` is called again after a concurrent write.
///
/// Returns whether the object exists.
pub(super) async fn update(api: &Api, name: &ObjectRef, edit: impl Fn(&mut Value)) -> ApiResult<bool> {
    let mut conflicts = 0;
    loop {
        let Some(current) = api.get(name).await? else { return Ok(false) };
        let mut edited = current.clone();
        edit(&mut edited);
        if edited == current {
            return Ok(true);
        }
        match absent_as_none(api.replace(&edited).await) {
            Err(error) if error.code == Some(409) && conflicts < 100 => conflicts += 1,
            other => return other.map(|object| object.is_some()),
        }
    }
}

/// Deletes the objects with these UIDs, strips their finalizers, and waits until they are gone.
///
/// It is for the simulated node alone. Elsewhere, use [`crate::teardown::infrastructure::remove`].
pub async fn remove(api: &Api, recorder: &Recorder, uids: &[String]) -> Result<()> {
    let deadline = Instant::now() + REMOVAL_LIMIT;
    let left = || uids.iter().filter_map(|uid| recorder.object(uid));
    loop {
        for object in left() {
            let name = object.reference();
            let options = json!({"propagationPolicy": Propagation::Background, "gracePeriodSeconds": 0,
                "preconditions": {"uid": object.uid()}});
            // This one removes a CRD's objects from storage; without it they would come back.
            let strip = |finalizers: &mut Vec<String>| finalizers.retain(|f| f.starts_with("customresourcecleanup."));
            let removal = async {
                if api.delete_with(&name, options).await? {
                    edit_finalizers(api, &name, strip).await?;
                }
                ApiResult::Ok(())
            };
            match removal.await {
                // Its namespace is already going, or another object has its name by now.
                Err(error) if error.code == Some(409) => {}
                // The API server needs a moment to notice that a webhook was opened.
                Err(error) if error.is_webhook_outage() && Instant::now() < deadline => {}
                other => other.context(format_args!("cannot remove {name}"))?,
            }
        }
        if recorder.until(Duration::from_secs(1), || !uids.iter().any(|uid| recorder.exists(uid))).await {
            return Ok(());
        }
        if let Some(object) = left().next().filter(|_| Instant::now() > deadline) {
            return Err(Error::Environment(format!("{} cannot be removed, even by force", object.reference())));
        }
    }
}

/// Makes an object again from a copy, or overwrites what has its name.
pub async fn put_back(api: &Api, copy: &Value) -> Result<()> {
    let name = copy.reference();
    let mut object = copy.clone();
    api.drop_copied_label(&mut object).await;
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.retain(|key, _| {
            ["name", "namespace", "labels", "annotations", "finalizers", "ownerReferences", "managedFields"]
                .contains(&key.as_str())
        });
    }
    let mut conflicts = 0;
    loop {
        let written = match api.get(&name).await? {
            Some(current) => {
                object["metadata"]["resourceVersion"] = current.resource_version().into();
                api.replace(&object).await
            }
            None => api.create(&object).await,
        };
        match written {
            Err(error) if error.code == Some(409) && conflicts < 20 => conflicts += 1,
            other => return other.map(drop).context(format_args!("cannot restore {name}")),
        }
    }
}
