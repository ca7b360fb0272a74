//! Stands in for cert-manager. Issuers are ready, and a Certificate gets its Secret, which has no owner reference.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::Node;
use super::mirror::{Mirror, RETRY_PAUSE, whole};
use super::registration::now;
use super::sources::Data;
use crate::Result;
use crate::cluster::Simulated;
use crate::kube::groups::CERT_MANAGER;
use crate::kube::object::{Object, ObjectRef};

/// cert-manager takes about this long to replace a Secret, and a Certificate that goes meanwhile gets none.
const TIME_TO_REISSUE: Duration = Duration::from_secs(1);

pub(super) async fn stand_in(node: Arc<Node>) {
    futures::future::join_all(["Certificate", "Issuer", "ClusterIssuer"].map(|kind| serve(&node, kind))).await;
}

async fn serve(node: &Node, kind: &str) {
    let crd = (String::new(), format!("{}s.{CERT_MANAGER}", kind.to_lowercase()));
    node.mirrors.crds.until(|crds| crds.get(&crd)).await;
    let mut watch = JoinSet::new();
    let mut objects = Mirror::start(&node.api, &mut watch, CERT_MANAGER, kind, whole);
    let mut secrets = node.mirrors.secrets.clone();
    loop {
        let mut due = objects.all();
        due.retain(|it| is_due(node, it));
        let outcomes = futures::future::join_all(due.iter().map(|object| make_ready(node, object))).await;
        let failure = outcomes.into_iter().find_map(Result::err);
        failure.iter().for_each(|error| tracing::debug!(%error, "the node will try to issue again"));
        tokio::select! {
            () = objects.changed() => {}
            () = secrets.changed() => {}
            () = tokio::time::sleep(RETRY_PAUSE), if failure.is_some() => {}
        }
    }
}

fn is_ready(object: &Value) -> bool {
    object.condition("Ready").is_some_and(|ready| {
        ready["status"] == "True"
            && ready.get("observedGeneration").is_none_or(|it| *it == object["metadata"]["generation"])
    })
}

fn is_due(node: &Node, object: &Value) -> bool {
    let secret = (object.namespace().unwrap_or_default().to_owned(), object.text("/spec/secretName").to_owned());
    let lacks_secret = !secret.1.is_empty() && node.mirrors.secrets.get(&secret).is_none();
    !node.has_cert_manager.load(Ordering::Relaxed) && !object.is_terminating() && (lacks_secret || !is_ready(object))
}

async fn make_ready(node: &Node, seen: &Value) -> Result<()> {
    if is_ready(seen) {
        tokio::time::sleep(TIME_TO_REISSUE).await;
    }
    // The mirror may still show a Certificate whose Secret a cleanup has just deleted after it.
    let Some(object) = node.api.get(&seen.reference()).await?.filter(|it| is_due(node, it)) else { return Ok(()) };
    if !object.text("/spec/secretName").is_empty() {
        issue(node, &object).await?;
    }
    let ready = json!({"type": "Ready", "status": "True", "reason": "Ready", "lastTransitionTime": now(),
        "observedGeneration": object["metadata"]["generation"]});
    node.api.merge(&object.reference(), "/status", &json!({"status": {"conditions": [ready]}})).await?;
    Ok(())
}

async fn issue(node: &Node, certificate: &Value) -> Result<()> {
    let (namespace, template) = (certificate.namespace(), &certificate["spec"]["secretTemplate"]);
    let name = ObjectRef::new("v1", "Secret", namespace, certificate.text("/spec/secretName"));
    let hosts = ["/spec/dnsNames", "/spec/ipAddresses"].into_iter().flat_map(|field| certificate.items(field));
    let files = files(node, namespace.unwrap_or_default(), hosts.map(|host| host.text("").to_owned()))?;
    let data = Value::from_iter(files.into_iter().map(|(key, content)| (key, BASE64_STANDARD.encode(content))));
    // An operator may make the Secret first in order to own it, and a Secret's type cannot change.
    let existing = node.api.get(&name).await?.unwrap_or_else(|| json!({"type": "kubernetes.io/tls"}));
    let mut secret = json!({"apiVersion": "v1", "kind": "Secret", "type": existing["type"], "data": data, "metadata": {
        "name": name.name, "namespace": namespace, "labels": template["labels"], "annotations": template["annotations"]}});
    secret["metadata"]["labels"]["controller.cert-manager.io/fao"] = "true".into();
    secret["metadata"]["annotations"]["cert-manager.io/certificate-name"] = certificate.name().into();
    node.api.apply(&secret).await?;
    node.record(Simulated::CertificateIssued, name);
    Ok(())
}

/// `tls.crt`, `tls.key` and `ca.crt`. They also serve every Service of the namespace, since that may come later.
pub(super) fn files(node: &Node, namespace: &str, hosts: impl IntoIterator<Item = String>) -> Result<Data> {
    let usual = [format!("*.{namespace}.svc"), format!("*.{namespace}.svc.cluster.local")];
    let identity = node.authority.issue_server(&Vec::from_iter(usual.into_iter().chain(hosts)))?;
    let files = [("tls.crt", identity.cert_pem), ("tls.key", identity.key_pem), ("ca.crt", node.authority.pem())];
    Ok(files.map(|(name, pem)| (name.to_owned(), pem.into_bytes())).into())
}
