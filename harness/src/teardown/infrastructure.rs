//! Removes objects from a cluster where they may stand for real disks and load balancers.
//!
//! A provisioner's finalizer is all that makes a cloud release such a thing. So, unlike [`crate::teardown::force::remove`],
//! this keeps every grace period, leaves volumes to their provisioner, and strips only the finalizers that it is told to.

use serde_json::Value;

use crate::Result;
use crate::kube::api::{Api, HARNESS_AGENT};
use crate::kube::object::Object;
use crate::record::Recorder;
use crate::teardown::force::remove_with;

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
    let left = remove_with(api, recorder, uids, None, is_volume, may_strip).await?;
    Ok(left.iter().map(|object| object.uid().to_owned()).collect())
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
