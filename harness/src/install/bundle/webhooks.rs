//! A bundle's admission and conversion webhooks, with their Services and certificates.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::render::Placement;
use super::{Bundle, merged};
use crate::Result;
use crate::config::Manifest;
use crate::kube::object::{Object, ObjectRef};
use crate::kube::pki::Authority;

/// All releases share it, since a rollback may leave the newer CRD, with its `caBundle`, in front of the older Pod.
static AUTHORITY: LazyLock<Result<Authority>> = LazyLock::new(Authority::new);

/// The volumes in which OLM gives a server its certificate: their names, folders, and the stems of their files.
const VOLUMES: [(&str, &str, &str); 2] = [
    ("webhook-cert", "/tmp/k8s-webhook-server/serving-certs", "tls"),
    ("apiservice-cert", "/apiserver.local.config/certificates", "apiserver"),
];

/// What a webhook's definition has in common with the webhook of a configuration.
const COPIED: [&str; 7] = [
    "admissionReviewVersions",
    "failurePolicy",
    "matchPolicy",
    "objectSelector",
    "rules",
    "sideEffects",
    "timeoutSeconds",
];

impl Bundle {
    /// Adds the webhooks' objects to `made`, and changes its Deployments and the CRDs of `shipped` to suit them.
    ///
    /// Returns the CRDs that have got a conversion webhook.
    pub(super) fn add_webhooks(
        &self,
        made: &mut Vec<Value>,
        shipped: &mut [Manifest],
        at: Placement,
    ) -> Result<Vec<ObjectRef>> {
        let mut ports = BTreeMap::<&str, BTreeMap<u64, Value>>::new();
        let (mut names, mut converted) = (BTreeSet::new(), Vec::new());
        for definition in self.csv.object.items("/spec/webhookdefinitions") {
            let (name, deployment) = (name_of(definition), definition.text("/deploymentName"));
            let refuse = |cause: &str| self.refusal(format_args!("the webhook `{name}` {cause}"));
            if !self.deployments().iter().any(|known| known["name"] == deployment) {
                return Err(refuse(&format!("names the Deployment `{deployment}`, which the bundle does not have")));
            }
            let port = definition["containerPort"].as_u64().filter(|port| *port > 0).unwrap_or(443);
            let target_port = Some(definition["targetPort"].clone()).filter(|port| !port.is_null());
            let service_port =
                json!({"name": port.to_string(), "port": port, "targetPort": target_port.unwrap_or(port.into())});
            ports.entry(deployment).or_default().entry(port).or_insert(service_port);
            let client = json!({
                "caBundle": BASE64_STANDARD.encode(authority()?.pem()),
                "service": {
                    "namespace": at.namespace, "name": service_name(deployment), "port": port,
                    "path": definition["webhookPath"].as_str().unwrap_or("/"),
                },
            });
            match definition.text("/type") {
                "ConversionWebhook" => {
                    converted.extend(self.convert(definition, &client, shipped).map_err(|cause| refuse(&cause))?)
                }
                sort @ ("ValidatingAdmissionWebhook" | "MutatingAdmissionWebhook") => {
                    if name.is_empty() || !names.insert((sort, name)) {
                        return Err(refuse("needs a `generateName` that no other webhook of its type has"));
                    } else if definition.items("/rules").iter().any(could_lock_the_cluster) {
                        return Err(refuse("covers every API group, OLM's own or that of webhooks, which OLM forbids"));
                    }
                    made.push(configuration(definition, client, at.target));
                }
                other => return Err(refuse(&format!("has the unknown `type` `{other}`"))),
            }
        }
        for (name, ports) in ports {
            let is_server = |object: &&mut Value| object.kind() == "Deployment" && object.name() == name;
            let deployment = made.iter_mut().find(is_server).expect("each webhook's Deployment was looked for");
            let service = json!({
                "apiVersion": "v1", "kind": "Service",
                "metadata": {"name": service_name(name), "namespace": at.namespace},
                "spec": {
                    "selector": deployment["spec"]["selector"]["matchLabels"],
                    "ports": Vec::from_iter(ports.into_values()),
                },
            });
            let secret = certificate(service.name(), at.namespace)?;
            mount(&mut deployment["spec"]["template"]["spec"], secret.name());
            made.extend([service, secret]);
        }
        Ok(converted)
    }

    fn convert(&self, definition: &Value, client: &Value, shipped: &mut [Manifest]) -> Result<Vec<ObjectRef>, String> {
        if self.install_modes() != BTreeSet::from(["AllNamespaces"]) {
            return Err("converts a CRD, which OLM allows only if AllNamespaces is the one install mode".to_owned());
        }
        let mut converted = Vec::new();
        for name in definition.items("/conversionCRDs").iter().map(|name| name.text("")) {
            let crd = shipped.iter_mut().map(|it| &mut it.object).rfind(|it| it.is_crd() && it.name() == name);
            let crd = crd.filter(|_| self.owns(name));
            let crd = crd.ok_or_else(|| format!("converts the CRD {name}, which the bundle does not own"))?;
            let conversion = json!({"strategy": "Webhook", "webhook": {
                "clientConfig": client, "conversionReviewVersions": definition["admissionReviewVersions"],
            }});
            // The CRD's own setting is for the project's other installs, and may have a URL.
            let patches = [Value::Null, conversion].map(|conversion| json!({"spec": {"conversion": conversion}}));
            *crd = patches.into_iter().fold(crd.take(), merged);
            converted.push(crd.reference());
        }
        Ok(converted)
    }
}

fn authority() -> Result<&'static Authority> {
    AUTHORITY.as_ref().map_err(Clone::clone)
}

fn name_of(definition: &Value) -> &str {
    definition.text("/generateName").trim_end_matches('-')
}

fn service_name(deployment: &str) -> String {
    format!("{:.55}-service", deployment.replace('.', "-"))
}

/// Whether a broken webhook with this rule could prevent its own removal.
fn could_lock_the_cluster(rule: &Value) -> bool {
    let is_about_webhooks = |resource: &Value| resource == "*" || resource.text("").contains("webhookconfiguration");
    rule.items("/apiGroups").iter().any(|group| match group.text("") {
        "*" | "olm.operatorframework.io" => true,
        "admissionregistration.k8s.io" => rule.items("/resources").iter().any(is_about_webhooks),
        _ => false,
    })
}

fn configuration(definition: &Value, client: Value, target: Option<&str>) -> Value {
    let mut webhook = json!({"name": name_of(definition), "clientConfig": client});
    let is_mutating = definition["type"] == "MutatingAdmissionWebhook";
    for key in COPIED.into_iter().chain(is_mutating.then_some("reinvocationPolicy")) {
        webhook = merged(webhook, json!({key: definition[key]}));
    }
    if let Some(target) = target {
        webhook["namespaceSelector"] = json!({"matchLabels": {"kubernetes.io/metadata.name": target}});
    }
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": if is_mutating { "MutatingWebhookConfiguration" } else { "ValidatingWebhookConfiguration" },
        "metadata": {"name": name_of(definition)}, "webhooks": [webhook],
    })
}

fn certificate(service: &str, namespace: &str) -> Result<Value> {
    let hosts = ["", ".svc", ".svc.cluster.local"].map(|domain| format!("{service}.{namespace}{domain}"));
    let identity = authority()?.issue_server(&hosts)?;
    let [cert, key] = [identity.cert_pem, identity.key_pem].map(|pem| BASE64_STANDARD.encode(pem));
    Ok(json!({
        "apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/tls",
        "metadata": {"name": format!("{service}-cert"), "namespace": namespace},
        "data": {"tls.crt": cert, "tls.key": key},
    }))
}

/// Gives each container the certificate, in place of any volume that has one of those names or folders.
fn mount(pod: &mut Value, secret: &str) {
    let mounts = pod.items("/containers").iter().flat_map(|container| container.items("/volumeMounts"));
    let in_the_way = mounts.filter(|mount| VOLUMES.iter().any(|(_, folder, _)| mount["mountPath"] == *folder));
    let replaced = Vec::from_iter(in_the_way.map(|mount| mount["name"].clone()).chain(VOLUMES.map(|it| it.0.into())));
    let with = |parent: &Value, key: &str, added: [Value; 2]| {
        let others = parent[key].items("").iter().filter(|item| !replaced.contains(&item["name"])).cloned();
        merged(parent.clone(), json!({key: Vec::from_iter(others.chain(added))}))
    };
    let volumes = VOLUMES.map(|(name, _, stem)| {
        let items = ["crt", "key"].map(|end| json!({"key": format!("tls.{end}"), "path": format!("{stem}.{end}")}));
        json!({"name": name, "secret": {"secretName": secret, "items": items}})
    });
    let mounts = || VOLUMES.map(|(name, folder, _)| json!({"name": name, "mountPath": folder}));
    let containers = Vec::from_iter(pod.items("/containers").iter().map(|it| with(it, "volumeMounts", mounts())));
    *pod = merged(with(pod, "volumes", volumes), json!({"containers": containers}));
}
