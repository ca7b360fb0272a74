//! Notes that a run keeps in a shared cluster, so that they outlive a kill.
//!
//! A note is an annotation on a ClusterRole that has no rules, and a label with the same key. `clean` deletes what a
//! note lists, so only administrators may be able to write one. Tenants can often create a namespace of any name, and
//! GKE Autopilot lets nobody write to `kube-system`.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::api::{Api, ApiResult, Query};
use super::object::{Object, ObjectRef};
use crate::{Context, Result};

const RBAC: &str = "rbac.authorization.k8s.io/v1";

pub(crate) fn holder(name: &str) -> ObjectRef {
    ObjectRef::new(RBAC, "ClusterRole", None, name)
}

pub(crate) async fn write(api: &Api, name: &str, key: &str, label: &str, note: &impl Serialize) -> ApiResult<()> {
    let metadata = json!({"name": name, "labels": {key: label}, "annotations": {key: json!(note).to_string()}});
    api.send_apply(&json!({"apiVersion": RBAC, "kind": "ClusterRole", "metadata": metadata})).await.map(drop)
}

/// The notes with this key and label, or with any label, each with its ClusterRole, in order of name.
pub(crate) async fn read<T: DeserializeOwned>(api: &Api, key: &str, label: Option<&str>) -> Result<Vec<(T, Value)>> {
    let labels = &label.map_or_else(|| key.to_owned(), |label| format!("{key}={label}"));
    let holders = api.select(RBAC, "ClusterRole", Query { labels, ..Query::default() }).await;
    let read = |holder: Value| {
        let note = serde_json::from_str(holder["metadata"]["annotations"][key].text(""));
        Ok((note.context(format_args!("cannot read {}", holder.reference()))?, holder))
    };
    holders.context("cannot list what runs have made")?.into_iter().map(read).collect()
}
