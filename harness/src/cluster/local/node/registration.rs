//! The Node object.

use serde_json::{Value, json};

use super::NODE_NAME;
use crate::Result;
use crate::kube::api::Api;

/// What the node claims to have. A container with no limits is told these.
pub(super) fn capacity() -> Value {
    json!({"cpu": "8", "memory": "32Gi", "ephemeral-storage": "100Gi", "pods": "1000"})
}

/// The present, as the API writes it.
pub(super) fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

pub(super) async fn register(api: &Api) -> Result<()> {
    let version = api.get_path("/version").await?;
    let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    let node = json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": NODE_NAME,
            "labels": {
                "kubernetes.io/hostname": NODE_NAME,
                "kubernetes.io/os": "linux",
                "kubernetes.io/arch": architecture,
            },
        },
        "status": {
            "capacity": capacity(),
            "addresses": [
                {"type": "InternalIP", "address": "127.0.0.1"},
                {"type": "Hostname", "address": NODE_NAME},
            ],
            "conditions": [{
                "type": "Ready",
                "status": "True",
                "reason": "Simulated",
                "lastHeartbeatTime": now(),
                "lastTransitionTime": now(),
            }],
            "nodeInfo": {
                "kubeletVersion": version["gitVersion"],
                "operatingSystem": "linux",
                "architecture": architecture,
            },
        },
    });
    api.create(&node).await?;
    Ok(())
}
