//! Removes objects from a cluster where they may stand for real disks and load balancers.
//!
//! A provisioner's finalizer is all that makes a cloud release such a thing. So, unlike [`crate::teardown::force::remove`],
//! this keeps every grace period, leaves volumes to their provisioner, and strips only the finalizers that it is told to.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::kube::api::{Api, ApiResult, HARNESS_AGENT, Propagation};
use crate::kube::object::Object;
use crate::record::Recorder;
use crate::teardown::force::edit_finalizers;
use crate::{Context, Result};

/// A Pod's usual grace period, and then a minute for a cloud to detach and delete its disk.
const PATIENCE: Duration = Duration::from_secs(90);

/// Whether this is a cluster's only record of a disk, a snapshot or an attachment, which the harness never deletes.
///
/// A volume that the harness created from a sample's `needs` is not: the user's file has the record.
pub fn is_volume(object: &Value) -> bool {
    // Each kind has a required field that nobody edits, so its manager is whoever created the object.
    let field = match (object.group(), object.kind()) {
        ("", "PersistentVolume") => "f:accessModes",
        ("storage.k8s.io", "VolumeAttachment") => "f:attacher",
        ("snapshot.storage.k8s.io", "VolumeSnapshotContent") => "f:driver",
        _ => return false,
    };
    let is_the_harnesss =
        |entry: &Value| entry["manager"] == HARNESS_AGENT && entry["fieldsV1"]["f:spec"][field].is_object();
    !object.items("/metadata/managedFields").iter().any(is_the_harnesss)
}

/// Deletes the objects with these UIDs in the ordinary way, strips the finalizers that `may_strip` accepts, and
/// waits for their other controllers. Returns the UIDs of those that are still there.
pub async fn remove(
    api: &Api,
    recorder: &Recorder,
    uids: &[String],
    may_strip: impl Fn(&Value, &str) -> bool,
) -> Result<Vec<String>> {
    let deadline = Instant::now() + PATIENCE;
    let left = || uids.iter().filter_map(|uid| recorder.object(uid));
    let mut deleted = BTreeSet::new();
    loop {
        for object in left() {
            let name = object.reference();
            let removal = async {
                if !is_volume(&object) && !deleted.contains(object.uid()) {
                    let options =
                        json!({"propagationPolicy": Propagation::Background, "preconditions": {"uid": object.uid()}});
                    api.delete_with(&name, options).await?;
                    deleted.insert(object.uid().to_owned());
                }
                let ours: Vec<_> = object.finalizers().into_iter().filter(|it| may_strip(&object, it)).collect();
                if !ours.is_empty() {
                    edit_finalizers(api, &name, |all| all.retain(|it| !ours.contains(&it.as_str()))).await?;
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
        let is_done = || !left().any(|object| is_on_its_way(&object));
        if recorder.until(Duration::from_secs(1), is_done).await || Instant::now() > deadline {
            return Ok(left().map(|object| object.uid().to_owned()).collect());
        }
    }
}

/// Whether waiting may see the object go. A volume goes only if its provisioner deletes it.
fn is_on_its_way(object: &Value) -> bool {
    let policies = [object.text("/spec/persistentVolumeReclaimPolicy"), object.text("/spec/deletionPolicy")];
    !is_volume(object) || object.is_terminating() || policies.contains(&"Delete")
}

/// Why [`remove`] has left an object, as the end of a sentence.
pub fn why_left(object: &Value) -> String {
    match object.finalizers().join(", ") {
        _ if is_volume(object) && !object.is_terminating() => {
            "orphanproof never deletes a volume, and its storage may still be billed".to_owned()
        }
        holders if holders.is_empty() => "it has not finished terminating".to_owned(),
        holders => format!("it is held by {holders}, which is not known to be the operator's"),
    }
}
