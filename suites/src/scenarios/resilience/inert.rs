//! Objects that a user might have, and that set as little in motion as their kind allows.

use orphanproof_harness::kube::object::Object;
use serde_json::{Map, Value, json};

/// An object of the same kind as `model`, with no metadata. `None` for a custom kind, which may have a controller.
pub(super) fn copy(model: &Value) -> Option<Value> {
    let mut copy = json!({"apiVersion": model["apiVersion"], "kind": model["kind"]});
    match (model.group(), model.kind()) {
        ("", "ConfigMap" | "Secret" | "ServiceAccount" | "Namespace")
        | ("rbac.authorization.k8s.io", "Role" | "ClusterRole") => {}
        ("admissionregistration.k8s.io", "ValidatingWebhookConfiguration" | "MutatingWebhookConfiguration") => {}
        ("rbac.authorization.k8s.io", _) => {
            let any = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "bystander"});
            copy["roleRef"] = model.get("roleRef").cloned().unwrap_or(any)
        }
        ("", "Service") => copy["spec"] = json!({"clusterIP": "None"}),
        ("", "PersistentVolumeClaim") => {
            copy["spec"] = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": "", "resources": {"requests": {"storage": "1Mi"}}});
        }
        ("networking.k8s.io", "Ingress") => {
            copy["spec"] = json!({"ingressClassName": "bystander", "rules": [{"host": "bystander.invalid"}]})
        }
        ("networking.k8s.io", "NetworkPolicy") => copy["spec"] = json!({"podSelector": selector()}),
        ("apps", "Deployment" | "ReplicaSet" | "StatefulSet") => {
            copy["spec"] = json!({"replicas": 0, "selector": selector(), "template": template("Always")});
        }
        _ => return None,
    }
    Some(copy)
}

/// Like [`copy`], for more kinds. `schema` is that of a custom kind.
pub(super) fn of_kind(kind: &Value, schema: Option<&Value>) -> Option<Value> {
    let job = || json!({"suspend": true, "template": template("Never")});
    let content = match (kind.group(), kind.kind()) {
        _ if let Some(copy) = copy(kind) => return Some(copy),
        ("", "Pod") => json!({"spec": template("Always")["spec"]}),
        ("", "LimitRange" | "ResourceQuota") | ("scheduling.k8s.io", "PriorityClass") => json!({}),
        ("apps", "DaemonSet") => json!({"spec": {"selector": selector(), "template": template("Always")}}),
        ("apps", "ControllerRevision") => json!({"data": {}, "revision": 1}),
        ("batch", "Job") => json!({"spec": job()}),
        ("batch", "CronJob") => {
            json!({"spec": {"schedule": "@yearly", "suspend": true, "jobTemplate": {"spec": job()}}})
        }
        ("policy", "PodDisruptionBudget") => json!({"spec": {"selector": selector()}}),
        ("autoscaling", "HorizontalPodAutoscaler") => {
            json!({"spec": {"maxReplicas": 1, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "bystander"}}})
        }
        ("discovery.k8s.io", "EndpointSlice") => json!({"addressType": "IPv4", "endpoints": []}),
        ("networking.k8s.io", "IngressClass") => json!({"spec": {"controller": "bystander.invalid/none"}}),
        ("storage.k8s.io", "StorageClass") => json!({"provisioner": "bystander.invalid/none"}),
        ("apiextensions.k8s.io", "CustomResourceDefinition") => {
            // The journal keeps no schemas.
            let any = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
            let own = json!({"group": "bystander.invalid", "scope": "Namespaced", "names": {"kind": "Bystander", "plural": "bystanders"},
                "versions": [{"name": "v1", "served": true, "storage": true}]});
            let mut spec = kind.get("spec").cloned().unwrap_or(own);
            spec["versions"].as_array_mut().into_iter().flatten().for_each(|version| version["schema"] = any.clone());
            json!({"spec": spec})
        }
        _ => least(schema?),
    };
    Some(with_content(kind, &content))
}

/// Like [`of_kind`]. The last resort is the content of `model`, which the API server has accepted once.
pub(super) fn of_any_kind(model: &Value, schema: Option<&Value>) -> Value {
    of_kind(model, schema.filter(|_| model.get("metadata").is_none())).unwrap_or_else(|| with_content(model, model))
}

fn with_content(kind: &Value, content: &Value) -> Value {
    let mut fields = content.as_object().cloned().unwrap_or_default();
    fields.retain(|key, _| !["metadata", "status"].contains(&key.as_str()));
    fields.extend(["apiVersion", "kind"].map(|key| (key.to_owned(), kind[key].clone())));
    fields.into()
}

fn selector() -> Value {
    json!({"matchLabels": {"bystander": "none"}})
}

/// Its Pods fit on no Node.
fn template(restart_policy: &str) -> Value {
    let labels = &selector()["matchLabels"];
    json!({"metadata": {"labels": labels},
        "spec": {"restartPolicy": restart_policy, "nodeSelector": labels, "containers": [{"name": "none", "image": "none"}]}})
}

/// The smallest value that has all that an OpenAPI schema requires. Patterns and CEL rules may still refuse it.
fn least(schema: &Value) -> Value {
    if let Some(given) = schema.get("default").or(schema["enum"].get(0)) {
        return given.clone();
    }
    match schema.text("/type") {
        "array" => vec![least(&schema["items"]); schema["minItems"].as_u64().unwrap_or(0) as usize].into(),
        "string" => "bystander".into(),
        "boolean" => false.into(),
        "integer" | "number" => schema.get("minimum").cloned().unwrap_or(1.into()),
        _ if schema["x-kubernetes-int-or-string"] == true => 1.into(),
        _ => {
            let required = schema.items("/required").iter().filter_map(Value::as_str);
            Map::from_iter(required.map(|key| (key.to_owned(), least(&schema["properties"][key])))).into()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_custom_kind_gets_the_operators_content_or_else_what_its_schema_requires() {
        let schema = json!({"type": "object", "required": ["spec"], "properties": {"spec": {
            "type": "object", "required": ["endpoints", "selector", "scheme"], "properties": {
                "endpoints": {"type": "array", "minItems": 1, "items": {"type": "integer", "minimum": 80}},
                "selector": {"type": "object"},
                "scheme": {"type": "string", "enum": ["http", "https"]},
                "optional": {"type": "string"}}}}});
        let kind = json!({"apiVersion": "example.com/v1", "kind": "Monitor"});
        let spec = json!({"endpoints": [80], "selector": {}, "scheme": "http"});
        assert_eq!(of_any_kind(&kind, Some(&schema))["spec"], spec);

        let mut made = kind.clone();
        json_patch::merge(&mut made, &json!({"metadata": {"name": "a"}, "spec": {"b": 1}, "status": {"c": 2}}));
        let expected = json!({"apiVersion": "example.com/v1", "kind": "Monitor", "spec": {"b": 1}});
        assert_eq!(of_any_kind(&made, Some(&schema)), expected);
    }
}
