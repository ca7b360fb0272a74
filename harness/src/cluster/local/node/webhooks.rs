//! Mends webhooks, conversions and aggregated APIs that could never work without containers.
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

/// What has been done to callers, by their UID.
#[derive(Default)]
pub(super) struct Reviewed {
    /// The version that the node has patched, which the mirror may still show.
    superseded: BTreeMap<String, String>,
    bypassed: BTreeSet<String>,
    /// The namespace and labels of the Pods whose certificate the node has issued.
    certified: Vec<(Option<String>, Value)>,
}

impl Reviewed {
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

/// Every object that can make the API server call a Service.
fn callers(node: &Node) -> Vec<Arc<Value>> {
    node.mirrors.callers.iter().flat_map(Mirror::all).collect()
}

/// The JSON pointer of each place at which a caller names a Service.
fn clients(caller: &Value) -> impl Iterator<Item = String> {
    let webhooks = (0..caller.items("/webhooks").len()).map(|index| format!("/webhooks/{index}/clientConfig"));
    let places = webhooks.chain(["/spec/conversion/webhook/clientConfig", "/spec"].map(String::from));
    places.filter(|place| caller.pointer(place).is_some_and(|client| client["service"].is_object()))
}

/// Whether a webhook, a conversion or an aggregated API names a Service that selects a Pod.
pub(super) fn is_called(node: &Node, pod: &Value) -> bool {
    callers(node).iter().any(|caller| {
        let mut services = clients(caller).filter_map(|place| service_of(node, caller.pointer(&place)?));
        services.any(|service| selects_pod(&service, pod))
    })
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
}

pub(super) async fn keep_callable(node: Arc<Node>) {
    let all = &node.mirrors;
    let mut inputs = Vec::from_iter(all.callers.iter().chain([&all.services, &all.pods]).cloned());
    loop {
        insist(|| review(&node)).await;
        futures::future::select_all(inputs.iter_mut().map(|input| Box::pin(input.changed()))).await;
    }
}

/// Looks once at every caller. A CRD with a placeholder is not even established, since Kubernetes 1.31.
pub(super) async fn review(node: &Node) -> ApiResult<()> {
    let mut reviewed = node.webhooks.lock().await;
    let mut outcome = Ok(());
    for caller in callers(node) {
        outcome = outcome.and(review_one(node, &caller, &mut reviewed).await);
    }
    outcome
}

async fn review_one(node: &Node, caller: &Value, reviewed: &mut Reviewed) -> ApiResult<()> {
    let (uid, version) = (caller.uid(), caller.resource_version());
    // An APIService that skips verification may have no bundle.
    if reviewed.superseded.get(uid).is_some_and(|it| it == version) || caller["spec"]["insecureSkipTLSVerify"] == true {
        return Ok(());
    }
    let field = if caller.get("webhooks").is_some() { "webhooks" } else { "spec" };
    let mut patch = json!({"metadata": {"resourceVersion": version}, field: caller[field]});
    for place in clients(caller) {
        patch.pointer_mut(&place).into_iter().for_each(|client| reviewed.mend_bundle(node, client));
    }
    for webhook in patch[field].as_array_mut().into_iter().flatten() {
        let is_settled = webhook["failurePolicy"] == "Ignore" && reviewed.bypassed.contains(uid);
        if !is_settled && is_only_simulated(node, &webhook["clientConfig"]).await? {
            webhook["failurePolicy"] = "Ignore".into();
            reviewed.bypassed.insert(uid.to_owned());
            node.record(Simulated::WebhookBypassed, caller.reference());
        }
    }
    if patch[field] != caller[field] {
        node.api.merge(&caller.reference(), "", &patch).await?;
        reviewed.superseded.insert(uid.to_owned(), version.to_owned());
    }
    Ok(())
}

async fn is_only_simulated(node: &Node, client: &Value) -> ApiResult<bool> {
    let Some(service) = service_of(node, client) else {
        return Ok(false);
    };
    let has_pod = node.mirrors.pods.all().iter().any(|pod| selects_pod(&service, pod));
    let had_process = node.workloads.lock().iter().any(|(name, containers)| {
        let namespace = name.namespace.as_deref();
        // A Job often has all the labels of its chart, and serves nothing.
        name.group() == "apps"
            && containers.iter().flat_map(Workload::labels).any(|labels| selects(&service, namespace, &labels))
    });
    if !has_pod || had_process {
        return Ok(false);
    }
    let programs = node.programs.lock().clone();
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

/// Whether `caBundle` holds a filler such as `Cg==`, which an injector is meant to replace.
fn has_placeholder(client: &Value) -> bool {
    let bundle = BASE64_STANDARD.decode(client.text("/caBundle")).unwrap_or_default();
    !bundle.is_empty() && !String::from_utf8_lossy(&bundle).contains("-----BEGIN CERTIFICATE-----")
}
