//! Mends webhook configurations that could never work without containers.
//!
//! A webhook with no Service, or no Pod behind it, is left to fail as it would anywhere.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::Node;
use super::mirror::insist;
use super::services::{selects, selects_pod};
use super::workload::Workload;
use crate::api::ApiResult;
use crate::cluster::{Program, Simulated};
use crate::object::Object;

/// What has been done to configurations, by their UID.
#[derive(Default)]
pub(super) struct Reviewed {
    /// The version that the node has patched, which the mirror may still show.
    superseded: BTreeMap<String, String>,
    bypassed: BTreeSet<String>,
}

pub(super) async fn keep_callable(node: Arc<Node>) {
    let all = &node.mirrors;
    let mut inputs = [&all.mutating_webhooks, &all.validating_webhooks, &all.services, &all.pods].map(Clone::clone);
    loop {
        insist(|| review(&node)).await;
        futures::future::select_all(inputs.iter_mut().map(|input| Box::pin(input.changed()))).await;
    }
}

/// Looks once at every admission webhook.
pub(super) async fn review(node: &Node) -> ApiResult<()> {
    let mut reviewed = node.webhooks.lock().await;
    let mirrors = [&node.mirrors.mutating_webhooks, &node.mirrors.validating_webhooks];
    let mut outcome = Ok(());
    for configuration in mirrors.map(|mirror| mirror.all()).concat() {
        outcome = outcome.and(review_one(node, &configuration, &mut reviewed).await);
    }
    outcome
}

async fn review_one(node: &Node, configuration: &Value, reviewed: &mut Reviewed) -> ApiResult<()> {
    let (uid, version) = (configuration.uid(), configuration.resource_version());
    if reviewed.superseded.get(uid).is_some_and(|patched| patched == version) {
        return Ok(());
    }
    let mut webhooks = configuration.items("/webhooks").to_vec();
    for webhook in &mut webhooks {
        if has_placeholder(&webhook["clientConfig"]) {
            webhook["clientConfig"]["caBundle"].take();
        }
        let is_settled = webhook["failurePolicy"] == "Ignore" && reviewed.bypassed.contains(uid);
        if !is_settled && is_only_simulated(node, &webhook["clientConfig"]["service"]).await? {
            webhook["failurePolicy"] = "Ignore".into();
            if reviewed.bypassed.insert(uid.to_owned()) {
                node.record(Simulated::WebhookBypassed, configuration.reference());
            }
        }
    }
    if webhooks != configuration.items("/webhooks") {
        let patch = json!({"metadata": {"resourceVersion": version}, "webhooks": webhooks});
        node.api.merge(&configuration.reference(), "", &patch).await?;
        reviewed.superseded.insert(uid.to_owned(), version.to_owned());
    }
    Ok(())
}

async fn is_only_simulated(node: &Node, reference: &Value) -> ApiResult<bool> {
    let key = (reference.text("/namespace").to_owned(), reference.text("/name").to_owned());
    let Some(service) = node.mirrors.services.get(&key) else {
        return Ok(false);
    };
    let has_pod = node.mirrors.pods.all().iter().any(|pod| selects_pod(&service, pod));
    let had_process = node.shared.workloads.lock().iter().any(|(name, containers)| {
        let namespace = name.namespace.as_deref();
        containers.iter().flat_map(Workload::labels).any(|labels| selects(&service, namespace, &labels))
    });
    if !has_pod || had_process {
        return Ok(false);
    }
    let programs = node.shared.programs.lock().clone();
    for Program { process, .. } in programs {
        if process.workload.namespace.as_deref() == service.namespace()
            && let Some(workload) = node.api.get(&process.workload).await?
            && selects(&service, workload.namespace(), &workload["spec"]["template"]["metadata"]["labels"])
        {
            return Ok(false);
        }
    }
    Ok(true)
}

/// A CRD with a placeholder is not even established, since Kubernetes 1.31.
pub(super) async fn keep_conversion_callable(node: Arc<Node>) {
    let api = &node.api;
    let act = |crd: Arc<Value>| async move {
        if has_placeholder(&crd["spec"]["conversion"]["webhook"]["clientConfig"]) {
            let patch = json!({
                "metadata": {"resourceVersion": crd.resource_version()},
                "spec": {"conversion": {"webhook": {"clientConfig": {"caBundle": null}}}},
            });
            api.merge(&crd.reference(), "", &patch).await?;
        }
        Ok(())
    };
    node.mirrors.crds.clone().reconcile(act).await;
}

/// Whether `caBundle` holds a filler such as `Cg==`, which an injector is meant to replace.
fn has_placeholder(client: &Value) -> bool {
    let bundle = BASE64_STANDARD.decode(client.text("/caBundle")).unwrap_or_default();
    client.get("service").is_some()
        && !bundle.is_empty()
        && !String::from_utf8_lossy(&bundle).contains("-----BEGIN CERTIFICATE-----")
}
