//! Stands in for a storage provisioner. The controller manager does the binding itself.

use std::sync::Arc;

use serde_json::{Value, json};

use super::Node;
use crate::cluster::Simulated;
use crate::kube::api::{ApiResult, Propagation};
use crate::kube::object::Object;

const PROVISIONER: &str = "simulated.orphanproof.dev";

/// Makes a volume for each claim that a provisioner would serve.
pub(super) async fn provision(node: Arc<Node>) {
    let node = &*node;
    let act = |claim: Arc<Value>| async move { provision_for(node, &claim).await };
    node.mirrors.claims.clone().reconcile(act).await;
}

async fn provision_for(node: &Node, claim: &Value) -> ApiResult<()> {
    let spec = &claim["spec"];
    let wants_static_volume =
        !spec.text("/volumeName").is_empty() || spec.get("selector").is_some() || spec["storageClassName"] == "";
    if claim.is_terminating() || wants_static_volume {
        return Ok(());
    }
    // Not from the mirror, which may lag behind a volume that was made just before its claim.
    let volumes = node.api.list("v1", "PersistentVolume", None).await?;
    if volumes.iter().any(|volume| is_meant_for(volume, claim)) {
        return Ok(());
    }
    let name = format!("pvc-{}", claim.uid());
    let volume = json!({
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": name, "annotations": {"pv.kubernetes.io/provisioned-by": PROVISIONER}},
        "spec": {
            "accessModes": spec["accessModes"],
            "capacity": {"storage": spec["resources"]["requests"]["storage"]},
            "storageClassName": spec["storageClassName"],
            "volumeAttributesClassName": spec["volumeAttributesClassName"],
            "volumeMode": spec["volumeMode"],
            "persistentVolumeReclaimPolicy": "Delete",
            "csi": {"driver": PROVISIONER, "volumeHandle": name},
            "claimRef": {
                "apiVersion": "v1",
                "kind": "PersistentVolumeClaim",
                "namespace": claim.namespace(),
                "name": claim.name(),
                "uid": claim.uid(),
            },
        },
    });
    node.api.create(&volume).await?;
    node.record(Simulated::ClaimBound, claim.reference());
    Ok(())
}

fn is_meant_for(volume: &Value, claim: &Value) -> bool {
    let class = "/spec/storageClassName";
    match volume["spec"].get("claimRef") {
        None => volume.text(class) == claim.text(class),
        Some(reserved) => {
            reserved["name"] == claim.name()
                && reserved["namespace"].as_str() == claim.namespace()
                && reserved.get("uid").is_none_or(|uid| uid == claim.uid())
        }
    }
}

/// Removes the volumes whose claims have gone, unless somebody has asked to retain them.
pub(super) async fn reclaim(node: Arc<Node>) {
    let api = &node.api;
    let act = |volume: Arc<Value>| async move {
        if volume.text("/spec/csi/driver") == PROVISIONER
            && volume.text("/spec/persistentVolumeReclaimPolicy") == "Delete"
            && volume.text("/status/phase") == "Released"
            && !volume.is_terminating()
        {
            api.delete(&volume.reference(), Propagation::Background).await?;
        }
        Ok(())
    };
    node.mirrors.volumes.clone().reconcile(act).await;
}
