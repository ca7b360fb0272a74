//! Mends webhook configurations that could never work without containers.
//!
//! A webhook with no Service, or no Pod behind it, is left to fail as it would anywhere.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::Node;
use super::mirror::{Mirror, insist};
use super::services::selects_pod;
use super::workload::Workload;
use crate::cluster::Simulated;
use crate::kube::api::ApiResult;
use crate::kube::object::{Object, selects};

/// What has been done to configurations, by their UID.
#[derive(Default)]
pub(super) struct Reviewed {
    /// The version that the node has patched, which the mirror may still show.
    superseded: BTreeMap<String, String>,
    bypassed: BTreeSet<String>,
    /// The namespace and labels of the Pods whose certificate the node has issued.
    certified: Vec<(Option<String>, Value)>,
}

impl Reviewed {
    fn is_superseded(&self, object: &Value) -> bool {
        self.superseded.get(object.uid()).is_some_and(|patched| patched == object.resource_version())
    }

    /// Does what a CA injector would for `client`, which names a Service and has a `caBundle`.
    ///
    /// An empty bundle means the system's roots. On macOS those are the keychain's, whatever `SSL_CERT_FILE` says.
    fn mend_bundle(&self, node: &Node, client: &mut Value) {
        if has_placeholder(client) {
            client["caBundle"].take();
        }
        let is_certified = |service: Arc<Value>| {
            self.certified.iter().any(|(namespace, labels)| selects(&service, namespace.as_deref(), labels))
        };
        if client.text("/caBundle").is_empty() && service_of(node, client).is_some_and(is_certified) {
            client["caBundle"] = BASE64_STANDARD.encode(node.authority.pem()).into();
        }
    }
}

fn service_of(node: &Node, client: &Value) -> Option<Arc<Value>> {
    node.mirrors.services.get(&(client.text("/service/namespace").to_owned(), client.text("/service/name").to_owned()))
}

/// Whether a webhook, a conversion or an aggregated API names a Service that selects a Pod.
pub(super) fn is_called(node: &Node, pod: &Value) -> bool {
    let all = &node.mirrors;
    let objects =
        [&all.mutating_webhooks, &all.validating_webhooks, &all.crds, &all.api_services].map(Mirror::all).concat();
    let mut clients = objects.iter().flat_map(|object| {
        let webhooks = object.items("/webhooks").iter().chain([&object["spec"]["conversion"]["webhook"]]);
        webhooks.map(|webhook| &webhook["clientConfig"]).chain([&object["spec"]])
    });
    clients.any(|client| service_of(node, client).is_some_and(|service| selects_pod(&service, pod)))
}

/// Makes the API server trust the certificate that the node has issued to a Pod.
pub(super) async fn trust(node: &Node, pod: &Value) {
    let pods = (pod.namespace().map(str::to_owned), pod["metadata"]["labels"].clone());
    {
        let certified = &mut node.webhooks.lock().await.certified;
        certified.retain(|known| *known != pods);
        certified.push(pods);
    }
    // What fails now is tried again when the Pod's status changes.
    let _ = review(node).await;
    let _ = review_other_clients(node).await;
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
    if reviewed.is_superseded(configuration) {
        return Ok(());
    }
    let mut webhooks = configuration.items("/webhooks").to_vec();
    for webhook in &mut webhooks {
        reviewed.mend_bundle(node, &mut webhook["clientConfig"]);
        let is_settled = webhook["failurePolicy"] == "Ignore" && reviewed.bypassed.contains(uid);
        if !is_settled && is_only_simulated(node, &webhook["clientConfig"]).await? {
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

async fn is_only_simulated(node: &Node, client: &Value) -> ApiResult<bool> {
    let Some(service) = service_of(node, client) else {
        return Ok(false);
    };
    let has_pod = node.mirrors.pods.all().iter().any(|pod| selects_pod(&service, pod));
    let had_process = node.shared.workloads.lock().iter().any(|(name, containers)| {
        let namespace = name.namespace.as_deref();
        // A Job often has all the labels of its chart, and serves nothing.
        name.group() == "apps"
            && containers.iter().flat_map(Workload::labels).any(|labels| selects(&service, namespace, &labels))
    });
    if !has_pod || had_process {
        return Ok(false);
    }
    let programs = node.shared.programs.lock().clone();
    for process in programs {
        if process.workload.namespace.as_deref() == service.namespace()
            && let Some(workload) = node.api.get(&process.workload).await?
            && selects(&service, workload.namespace(), &workload["spec"]["template"]["metadata"]["labels"])
        {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Follows conversion webhooks and aggregated APIs. A CRD with a placeholder is not even established, since Kubernetes 1.31.
pub(super) async fn keep_conversion_callable(node: Arc<Node>) {
    let all = &node.mirrors;
    let mut inputs = [&all.crds, &all.api_services, &all.services, &all.pods].map(Clone::clone);
    loop {
        insist(|| review_other_clients(&node)).await;
        futures::future::select_all(inputs.iter_mut().map(|input| Box::pin(input.changed()))).await;
    }
}

async fn review_other_clients(node: &Node) -> ApiResult<()> {
    let mut reviewed = node.webhooks.lock().await;
    let mut outcome = Ok(());
    let places = [(&node.mirrors.crds, "/spec/conversion/webhook/clientConfig"), (&node.mirrors.api_services, "/spec")];
    for (mirror, path) in places {
        for object in mirror.all() {
            // An APIService that skips verification may have no bundle.
            let client =
                object.pointer(path).filter(|it| it["service"].is_object() && it["insecureSkipTLSVerify"] != true);
            let Some(client) = client.filter(|_| !reviewed.is_superseded(&object)) else { continue };
            let mut mended = client.clone();
            reviewed.mend_bundle(node, &mut mended);
            if mended != *client {
                let bundle = json!({"caBundle": mended["caBundle"]});
                let mut patch =
                    path.rsplit('/').filter(|key| !key.is_empty()).fold(bundle, |inner, key| json!({key: inner}));
                patch["metadata"]["resourceVersion"] = object.resource_version().into();
                match node.api.merge(&object.reference(), "", &patch).await {
                    Ok(_) => {
                        _ = reviewed.superseded.insert(object.uid().to_owned(), object.resource_version().to_owned())
                    }
                    Err(error) => outcome = Err(error),
                }
            }
        }
    }
    outcome
}

/// Whether `caBundle` holds a filler such as `Cg==`, which an injector is meant to replace.
fn has_placeholder(client: &Value) -> bool {
    let bundle = BASE64_STANDARD.decode(client.text("/caBundle")).unwrap_or_default();
    client.get("service").is_some()
        && !bundle.is_empty()
        && !String::from_utf8_lossy(&bundle).contains("-----BEGIN CERTIFICATE-----")
}
