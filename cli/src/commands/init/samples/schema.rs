//! Checks an object against its CRD, as far as is needed to pass over a stale or invalid sample.

use orphanproof_harness::kube::object::{Object, defines};
use serde_json::Value;

use crate::commands::init::install::Install;

pub fn crd_of<'a>(install: &'a Install, object: &Value) -> Option<&'a Value> {
    install.definitions().find(|crd| defines(crd, object))
}

fn version_of<'a>(install: &'a Install, object: &Value) -> Option<&'a Value> {
    let name = object.text("/apiVersion").rsplit('/').next()?;
    let mut versions = crd_of(install, object)?.items("/spec/versions").iter();
    versions.find(|version| version["name"] == name && version["served"] != false)
}

pub fn is_storage_version(install: &Install, object: &Value) -> bool {
    version_of(install, object).is_some_and(|version| version["storage"] == true)
}

pub fn is_cluster_scoped(install: &Install, object: &Value) -> bool {
    crd_of(install, object).is_some_and(|crd| crd["spec"]["scope"] == "Cluster")
}

pub fn is_required_in_spec(install: &Install, object: &Value, field: &str) -> bool {
    let required = version_of(install, object).map(|v| v.items("/schema/openAPIV3Schema/properties/spec/required"));
    required.unwrap_or_default().iter().any(|name| name == field)
}

/// The first thing for which the API server would refuse an object of one of the install's kinds.
pub fn violation(install: &Install, object: &Value) -> Option<String> {
    crd_of(install, object)?;
    match version_of(install, object) {
        Some(version) => check(object, &version["schema"]["openAPIV3Schema"], ""),
        None => Some(format!("{} is not served", object.text("/apiVersion"))),
    }
}

fn check(value: &Value, schema: &Value, path: &str) -> Option<String> {
    let has_type = match schema.text("/type") {
        "object" => value.is_object(),
        "array" => value.is_array(),
        "string" => value.is_string(),
        "boolean" => value.is_boolean(),
        "integer" | "number" => value.is_number(),
        _ => true,
    };
    let allowed = schema.items("/enum");
    if !has_type || !(allowed.is_empty() || allowed.contains(value)) {
        return Some(format!("the CRD does not allow the value of {path}"));
    }
    if let Value::Array(items) = value {
        return items.iter().find_map(|item| check(item, &schema["items"], path));
    }
    let (fields, known) = (value.as_object()?, &schema["properties"]);
    let mut required = schema.items("/required").iter().filter_map(Value::as_str);
    if let Some(name) = required.find(|name| value[name].is_null() && known[name].get("default").is_none()) {
        return Some(format!("the CRD requires {path}.{name}"));
    }
    let is_closed = known.is_object() && schema["x-kubernetes-preserve-unknown-fields"] != true;
    let mut own = fields
        .iter()
        .filter(|(key, field)| !field.is_null() && !["apiVersion", "kind", "metadata"].contains(&key.as_str()));
    own.find_map(|(key, field)| match known.get(key) {
        None if is_closed => Some(format!("the CRD has no field {path}.{key}")),
        own => check(field, own.unwrap_or(&schema["additionalProperties"]), &format!("{path}.{key}")),
    })
}
