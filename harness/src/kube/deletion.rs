//! Deletes objects in the ordinary way and waits for them to go, on a cluster where nothing may be forced.

use std::time::{Duration, Instant};

use serde_json::Value;

use crate::kube::api::{Api, ApiResult};
use crate::kube::object::Object;
use crate::{Context, Error, Result};

/// The operator's webhook refuses everything until the controller that was just scaled up is back.
pub(crate) async fn when_admitted<T, F>(patience: Duration, request: impl Fn() -> F) -> ApiResult<T>
where
    F: Future<Output = ApiResult<T>>,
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

/// Deletes these very objects, and none that has taken the name of one.
///
/// Adds a line to `done` for each, and fails if one is still there after `patience`.
pub(crate) async fn delete(api: &Api, objects: Vec<&Value>, patience: Duration, done: &mut Vec<String>) -> Result<()> {
    for object in &objects {
        let deleted = when_admitted(patience, || api.delete_exactly(object, None)).await;
        deleted.context(format_args!("cannot delete {}", object.reference()))?;
    }
    let deadline = Instant::now() + patience;
    for object in objects {
        let (uid, object) = (object.uid(), object.reference());
        while let Some(left) = api.get(&object).await?.filter(|left| left.uid() == uid) {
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
