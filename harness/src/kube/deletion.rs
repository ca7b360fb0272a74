//! Deletes objects in the ordinary way and waits for them to go, on a cluster where nothing may be forced.

use std::time::{Duration, Instant};

use serde_json::Value;

use crate::kube::api::{Api, ApiResult, Propagation};
use crate::kube::object::{Object, ObjectRef};
use crate::{Context, Error, Result};

/// Whether the object is a custom resource, which an operator may have to finalize.
pub(crate) fn is_custom(object: &Value) -> bool {
    object.group().contains('.') && !object.group().ends_with(".k8s.io")
}

/// The operator's webhook refuses everything until the controller that was just scaled up is back.
pub(crate) async fn when_admitted<F>(patience: Duration, request: impl Fn() -> F) -> ApiResult<bool>
where
    F: Future<Output = ApiResult<bool>>,
{
    let deadline = Instant::now() + patience;
    loop {
        match request().await {
            Err(error) if error.is_webhook_outage() && Instant::now() < deadline => {
                tokio::time::sleep(Duration::from_millis(250)).await
            }
            other => return other,
        }
    }
}

/// Adds a line to `done` for each object, and fails if one is still there after `patience`.
pub(crate) async fn delete(
    api: &Api,
    objects: Vec<ObjectRef>,
    patience: Duration,
    done: &mut Vec<String>,
) -> Result<()> {
    for object in &objects {
        match when_admitted(patience, || api.delete(object, Propagation::Background)).await {
            // A namespace that is already terminating answers with a conflict.
            Err(error) if error.code == Some(409) => {}
            other => _ = other.context(format_args!("cannot delete {object}"))?,
        }
    }
    let deadline = Instant::now() + patience;
    for object in objects {
        while let Some(left) = api.get(&object).await? {
            if Instant::now() > deadline {
                return Err(Error::Environment(format!("{object} is still terminating, {}", holders(&left))));
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        done.push(format!("deleted {object}"));
    }
    Ok(())
}

/// A namespace is held by what is in it, and names those finalizers in a condition.
fn holders(object: &Value) -> String {
    match object.condition("NamespaceFinalizersRemaining").filter(|condition| condition["status"] == "True") {
        Some(condition) => format!("and says: {}", condition.text("/message")),
        None => format!("held by [{}]; is the operator running?", object.finalizers().join(", ")),
    }
}
