//! The objects that stories are made of.

use serde_json::{Value, json};

/// The operator's own finalizer.
pub(crate) const FINALIZER: &str = "example.com/cleanup";

/// `name` is `namespace/name`, or a name alone for a cluster-scoped object.
pub(crate) fn object(kind: &str, name: &str) -> Value {
    let api_version = match kind {
        "Widget" | "Sprocket" | "Certificate" => "example.com/v1",
        "Deployment" | "ReplicaSet" | "StatefulSet" => "apps/v1",
        "ClusterRole" | "ClusterRoleBinding" => "rbac.authorization.k8s.io/v1",
        "CustomResourceDefinition" => "apiextensions.k8s.io/v1",
        "Job" => "batch/v1",
        "Lease" => "coordination.k8s.io/v1",
        _ => "v1",
    };
    let metadata = match name.split_once('/') {
        Some((namespace, name)) => json!({"namespace": namespace, "name": name}),
        None => json!({"name": name}),
    };
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata})
}

/// An [`object`] with a merge patch applied.
pub(crate) fn object_with(kind: &str, name: &str, patch: Value) -> Value {
    let mut object = object(kind, name);
    json_patch::merge(&mut object, &patch);
    object
}

/// An [`object`] with a finalizer.
pub(crate) fn held_by(finalizer: &str, kind: &str, name: &str) -> Value {
    object_with(kind, name, json!({"metadata": {"finalizers": [finalizer]}}))
}
