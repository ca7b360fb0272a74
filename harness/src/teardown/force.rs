//! Puts objects back as they were, whatever holds them.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::kube::api::{Api, ApiResult};
use crate::kube::object::{Object, ObjectRef};
use crate::record::Recorder;
use crate::{Context, Error, Result};

/// The finalizer with which the harness holds an object.
pub const HOLD: &str = "orphanproof.dev/hold";

/// A Pod's usual grace period, and then a minute for a cloud to delete its disk, or for a namespace to be emptied.
const PATIENCE: Duration = Duration::from_secs(90);

/// Rewrites the finalizers of an object. `edit` is called again after a concurrent write.
///
/// Returns whether the object exists.
pub async fn edit_finalizers(api: &Api, object: &ObjectRef, edit: impl Fn(&mut Vec<String>)) -> ApiResult<bool> {
    api.update(object, |live| edit_finalizers_of(live, &edit)).await
}

fn edit_finalizers_of(object: &mut Value, edit: impl Fn(&mut Vec<String>)) {
    let mut finalizers: Vec<_> = object.finalizers().into_iter().map(str::to_owned).collect();
    edit(&mut finalizers);
    if finalizers != object.finalizers() {
        object["metadata"]["finalizers"] = finalizers.into();
    }
}

/// Deletes the objects with these UIDs, strips their finalizers, and waits until they are gone.
///
/// It is for the simulated node alone. Elsewhere, use [`crate::teardown::infrastructure::remove`].
pub async fn remove(api: &Api, recorder: &Recorder, uids: &[String]) -> Result<()> {
    // This one removes a CRD's objects from storage; without it they would come back.
    let may_strip = |_: &Value, finalizer: &str| !finalizer.starts_with("customresourcecleanup.");
    match remove_with(api, recorder, uids, Some(0), |_| false, may_strip).await?.first() {
        Some(left) => Err(Error::Environment(format!(
            "{} cannot be removed within {PATIENCE:?}, even by force",
            left.reference()
        ))),
        None => Ok(()),
    }
}

/// Deletes the objects that are not spared, strips finalizers, and waits. Returns the objects that are still there.
pub(super) async fn remove_with(
    api: &Api,
    recorder: &Recorder,
    uids: &[String],
    grace_seconds: Option<u32>,
    is_spared: fn(&Value) -> bool,
    may_strip: impl Fn(&Value, &str) -> bool,
) -> Result<Vec<Value>> {
    let deadline = Instant::now() + PATIENCE;
    let left = || uids.iter().filter_map(|uid| recorder.object(uid));
    // A spared volume goes only if its provisioner deletes it.
    let may_go = |object: Value| {
        let policies = [object.text("/spec/persistentVolumeReclaimPolicy"), object.text("/spec/deletionPolicy")];
        !is_spared(&object) || object.is_terminating() || policies.contains(&"Delete")
    };
    // A CRD can have megabytes, so needless requests would slow the API server's own work on it.
    let mut deleted = BTreeSet::new();
    loop {
        for object in left() {
            let strip = |live: &mut Value| {
                if live.uid() == object.uid() {
                    edit_finalizers_of(live, |all| all.retain(|finalizer| !may_strip(&object, finalizer)));
                }
            };
            let removal = async {
                if !is_spared(&object) && !deleted.contains(object.uid()) {
                    api.delete_exactly(&object, grace_seconds).await?;
                    deleted.insert(object.uid().to_owned());
                }
                if object.finalizers().iter().any(|finalizer| may_strip(&object, finalizer)) {
                    api.update(&object.reference(), strip).await?;
                }
                ApiResult::Ok(())
            };
            match removal.await {
                // The API server needs a moment to notice that a webhook was opened.
                Err(error) if error.is_webhook_outage() && Instant::now() < deadline => {}
                other => other.context(format_args!("cannot remove {}", object.reference()))?,
            }
        }
        if recorder.until(Duration::from_secs(1), || !left().any(may_go)).await || Instant::now() > deadline {
            return Ok(left().collect());
        }
    }
}

/// Makes an object again from a copy, or overwrites what has its name.
pub async fn put_back(api: &Api, copy: &Value) -> Result<()> {
    let mut object = copy.clone();
    api.drop_copied_label(&mut object).await;
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.retain(|key, _| {
            ["name", "namespace", "labels", "annotations", "finalizers", "ownerReferences", "managedFields"]
                .contains(&key.as_str())
        });
    }
    api.put(&object).await.context(format_args!("cannot restore {}", copy.reference()))
}
