//! Removes the harness's traces from a cluster that it does not own.
//!
//! It works from what the cluster itself holds, so it also works after the harness was killed.

use std::time::Duration;

use serde_json::{Value, json};

use crate::controllers::REPLICAS_ANNOTATION;
use crate::install::Receipt;
use crate::kube::api::{Api, Query, absent_as_none};
use crate::kube::deletion::{delete, when_admitted};
use crate::kube::groups::is_built_in;
use crate::kube::inventory::{self, Page};
use crate::kube::note;
use crate::kube::object::Object;
use crate::record::kinds::discover;
use crate::teardown::force::{HOLD, edit_finalizers};
use crate::teardown::webhooks;
use crate::{Context, Result};

/// Restores replica counts and webhooks, and removes the harness's finalizers and objects. With a
/// `run`, other runs' objects stay; with none, what runs have installed goes too.
/// The operator gets `patience` to finalize owners, and is never forced.
///
/// Returns a line for each thing that it did.
pub async fn clean(api: &Api, run: Option<&str>, patience: Duration) -> Result<Vec<String>> {
    let inventory = note::read::<Page>(api, inventory::KEY, run).await?;
    let is_ours = |object: &Value| inventory.iter().any(|(page, _)| page.lists(object));
    let replicas =
        |object: &Value| object["metadata"]["annotations"][REPLICAS_ANNOTATION].as_str()?.parse::<u64>().ok();
    let is_opened = |object: &Value| object["metadata"]["annotations"][webhooks::ANNOTATION].is_string();
    let (mut found, mut done) = (Vec::new(), Vec::new());
    for resource in discover(api).await?.kinds.values().filter(|resource| resource.kind != "Event") {
        let listed = api.for_each(resource, Query { metadata_only: true, ..Query::default() }, |object| {
            if is_ours(&object)
                || replicas(&object).is_some()
                || is_opened(&object)
                || object.finalizers().contains(&HOLD)
            {
                found.push(object);
            }
        });
        match listed.await {
            // An aggregated API that is down must not keep the rest of the cluster from being restored.
            Err(error) if error.code == Some(503) => {
                done.push(format!("could not look at {} in {}: {error}", resource.plural, resource.api_version));
            }
            other => _ = absent_as_none(other).context(format_args!("cannot list {}", resource.plural))?,
        }
    }
    let ours = |stage: u8| found.iter().filter(move |object| is_ours(object) && stage_of(object) == stage).collect();
    delete(api, ours(0), patience, &mut done).await?;
    for configuration in found.iter().filter(|object| is_opened(object)).map(Object::reference) {
        webhooks::close(api, std::slice::from_ref(&configuration)).await?;
        done.push(format!("restored the failure policy of {configuration}"));
    }
    // A Deployment copies its annotations to its ReplicaSets.
    for workload in found.iter().filter(|object| object.kind() != "ReplicaSet" && object.group() == "apps") {
        let Some(count) = replicas(workload) else { continue };
        let patch = json!({"metadata": {"annotations": {REPLICAS_ANNOTATION: null}}, "spec": {"replicas": count}});
        api.merge(&workload.reference(), "", &patch)
            .await
            .context(format_args!("cannot scale {}", workload.reference()))?;
        done.push(format!("scaled {} back to {count}", workload.reference()));
    }
    for object in found.iter().filter(|object| object.finalizers().contains(&HOLD)).map(Object::reference) {
        let release = || edit_finalizers(api, &object, |finalizers| finalizers.retain(|finalizer| finalizer != HOLD));
        when_admitted(patience, release).await.context(format_args!("cannot release {object}"))?;
        done.push(format!("released {object}"));
    }
    for stage in 1..=3 {
        delete(api, ours(stage), patience, &mut done).await?;
    }
    delete(api, inventory.iter().map(|(_, stored)| stored).collect(), patience, &mut done).await?;
    if run.is_none() {
        Receipt::redeem_all(api, patience, &mut done).await?;
    }
    Ok(done)
}

/// The fault injector goes first, then owners, then what they needed, and last what held them.
fn stage_of(object: &Value) -> u8 {
    match object.kind() {
        "ValidatingWebhookConfiguration" => 0,
        "Namespace" | "CustomResourceDefinition" => 3,
        _ if !is_built_in(object.group()) => 1,
        _ => 2,
    }
}
