//! The fields with which one object points at another, recognised by Kubernetes' naming conventions.

use orphanproof_harness::kube::groups::is_built_in;
use orphanproof_harness::kube::object::Object;
use serde_json::{Map, Value};

use crate::commands::init::paths;

/// Selectors of things that no sample file provides.
const OTHER_SELECTORS: [&str; 4] = ["label", "namespace", "node", "pod"];

pub struct Reference<'a> {
    /// The key that says what is meant, such as `secretRef`.
    pub field: &'a str,
    pub target: Target<'a>,
    /// Whether it says that its target need not exist, or is generated.
    pub is_optional: bool,
    /// Whether it is one of the object's own labels.
    is_label: bool,
    kind: Option<&'a str>,
    pub namespace: Option<&'a str>,
}

pub enum Target<'a> {
    Name(&'a str),
    Labels(&'a Map<String, Value>),
}

/// How sure it is that a reference means an object.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    KindAndName,
    NameOnly,
}

impl Reference<'_> {
    /// The field's name in lower case, less the endings that only mark it as a reference.
    fn stem(&self) -> String {
        let letters: String = paths::words(self.field).collect();
        let endings = ["s", "selector", "reference", "ref", "name", "key"];
        endings.iter().fold(letters.as_str(), |rest, end| rest.strip_suffix(end).unwrap_or(rest)).to_owned()
    }

    pub fn is_explicit(&self) -> bool {
        self.kind.is_some() || ["Ref", "Refs", "Reference"].iter().any(|end| self.field.ends_with(end))
    }

    pub fn names_kind(&self, kind: &str) -> bool {
        let (stem, lower) = (self.stem(), kind.to_lowercase());
        self.kind
            .map_or_else(|| stem.ends_with(&lower) || (stem.len() > 3 && lower.ends_with(&stem)), |own| own == kind)
    }

    /// Whether labels make it, which do not say what kind is meant.
    pub fn is_by_label(&self) -> bool {
        self.is_label || matches!(self.target, Target::Labels(_))
    }

    /// Whether a file may hold its target, by the kinds in the file.
    pub fn may_be_in(&self, kinds: &[String]) -> bool {
        self.is_by_label() || kinds.iter().any(|kind| self.names_kind(kind))
    }

    pub fn fit(&self, object: &Value) -> Option<Fit> {
        let is_target = match self.target {
            Target::Name(name) => object.name() == name,
            Target::Labels(labels) => {
                !is_built_in(object.group())
                    && labels.iter().all(|(key, value)| object["metadata"]["labels"][key] == *value)
            }
        };
        let is_data = object.is("", "Secret") || object.is("", "ConfigMap");
        let is_pointer = self.is_explicit()
            || self.is_label
            || self.field.to_lowercase().ends_with("name")
            || self.field.ends_with("Selector");
        let may_be_meant = self.kind.is_none() && (is_data || (is_pointer && !is_built_in(object.group())));
        match is_target {
            true if self.names_kind(object.kind()) => Some(Fit::KindAndName),
            true if may_be_meant => Some(Fit::NameOnly),
            _ => None,
        }
    }
}

pub fn of(object: &Value) -> Vec<Reference<'_>> {
    let mut found = Vec::new();
    let is_content = |key: &str| !["apiVersion", "kind", "metadata", "data", "stringData"].contains(&key);
    for (key, value) in object.as_object().into_iter().flatten().filter(|(key, _)| is_content(key)) {
        collect(key, value, &mut found);
    }
    // Some operators tie an object to its parent with a label in their own domain, such as `example.com/cluster`.
    for (key, value) in object["metadata"]["labels"].as_object().into_iter().flatten() {
        if let Some(((domain, field), name)) = key.split_once('/').zip(value.as_str())
            && object.group().ends_with(domain)
        {
            let target = Target::Name(name);
            found.push(Reference { field, target, is_optional: true, is_label: true, kind: None, namespace: None });
        }
    }
    found
}

fn collect<'a>(field: &'a str, value: &'a Value, found: &mut Vec<Reference<'a>>) {
    let to = |target| Reference {
        field,
        target,
        is_optional: value["optional"] == true || value["generate"] == true,
        is_label: false,
        kind: value["kind"].as_str(),
        namespace: value["namespace"].as_str(),
    };
    match value {
        Value::String(name) if !name.is_empty() => found.push(to(Target::Name(name))),
        Value::Array(items) => items.iter().for_each(|item| collect(field, item, found)),
        Value::Object(fields) if field != "metadata" => {
            found.extend(value["name"].as_str().map(|name| to(Target::Name(name))));
            let selected = field.strip_suffix("Selector").map(str::to_lowercase);
            if selected.is_some_and(|stem| !OTHER_SELECTORS.iter().any(|other| stem.ends_with(other))) {
                let labels = value["matchLabels"].as_object().filter(|labels| !labels.is_empty());
                found.extend(labels.map(|labels| to(Target::Labels(labels))));
                return;
            }
            fields.iter().filter(|(key, _)| *key != "name").for_each(|(key, inner)| collect(key, inner, found));
        }
        _ => {}
    }
}
