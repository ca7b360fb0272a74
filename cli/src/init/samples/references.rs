//! The values with which one object may point at another, by Kubernetes' naming conventions.

use orphanproof_harness::kube::groups::is_built_in;
use orphanproof_harness::kube::object::Object;
use serde_json::Value;

/// Selectors of things that no sample file provides.
const OTHER_SELECTORS: [&str; 4] = ["labelselector", "namespaceselector", "nodeselector", "podselector"];

pub struct Reference<'a> {
    /// The key that says what is meant, such as `secretRef`, or else the kind.
    field: String,
    /// A name, or the labels of a selector.
    target: &'a Value,
}

impl Reference<'_> {
    /// The field in lower case, less the endings that only mark it as a reference.
    fn stem(&self) -> String {
        let (field, endings) = (self.field.to_lowercase(), ["s", "selector", "reference", "ref", "name", "key"]);
        endings.iter().fold(field.as_str(), |rest, end| rest.strip_suffix(end).unwrap_or(rest)).to_owned()
    }

    /// Whether the field says that this kind is meant.
    pub fn is_for(&self, kind: &str) -> bool {
        let (stem, lower) = (self.stem(), kind.to_lowercase());
        self.field == kind || stem.ends_with(&lower) || (stem.len() > 3 && lower.ends_with(&stem))
    }

    pub fn is_selector(&self) -> bool {
        self.target.is_object()
    }

    pub fn may_mean(&self, object: &Value) -> bool {
        let is_custom = !is_built_in(object.group());
        if let Value::Object(labels) = self.target {
            return is_custom && labels.iter().all(|(key, value)| object["metadata"]["labels"][key] == *value);
        }
        let is_data = object.is("", "Secret") || object.is("", "ConfigMap");
        let is_pointer = ["Ref", "Refs", "Reference", "Name"].iter().any(|end| self.field.ends_with(end));
        self.target == object.name() && (self.is_for(object.kind()) || is_data || (is_custom && is_pointer))
    }
}

pub fn of(object: &Value) -> Vec<Reference<'_>> {
    let is_content = |key: &str| !["apiVersion", "kind", "data", "stringData"].contains(&key);
    let content = object.as_object().into_iter().flatten().filter(|(key, _)| is_content(key));
    // Some operators tie an object to its parent with a label in their own domain, such as `example.com/cluster`.
    let labels = object["metadata"]["labels"].as_object().into_iter().flatten().filter_map(|(key, target)| {
        let (_, field) = key.split_once('/').filter(|(domain, _)| object.group().ends_with(domain))?;
        Some(Reference { field: format!("{field}Name"), target })
    });
    content.flat_map(|(key, value)| within(key, value)).chain(labels).collect()
}

fn within<'a>(field: &str, value: &'a Value) -> Vec<Reference<'a>> {
    let to = |target| vec![Reference { field: field.to_owned(), target }];
    let has_labels = value["matchLabels"].as_object().is_some_and(|labels| !labels.is_empty());
    match value {
        _ if field == "metadata" || OTHER_SELECTORS.iter().any(|end| field.to_lowercase().ends_with(end)) => Vec::new(),
        _ if field.ends_with("Selector") && has_labels => to(&value["matchLabels"]),
        Value::String(_) => to(value),
        Value::Array(items) => items.iter().flat_map(|item| within(field, item)).collect(),
        Value::Object(fields) => {
            let of_name = value["kind"].as_str().unwrap_or(field);
            fields.iter().flat_map(|(key, inner)| within(if key == "name" { of_name } else { key }, inner)).collect()
        }
        _ => Vec::new(),
    }
}
