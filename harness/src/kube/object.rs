//! Naming and reading Kubernetes objects held as JSON.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The label on everything that the harness makes for itself. Its value is the id of the run.
pub const RUN_LABEL: &str = "orphanproof.dev/run";

/// The namespaces that every cluster has.
pub const BUILT_IN_NAMESPACES: [&str; 4] = ["default", "kube-node-lease", "kube-public", "kube-system"];

/// The name of an object.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ObjectRef {
    pub api_version: String,
    pub kind: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
}

impl ObjectRef {
    pub fn new(api_version: &str, kind: &str, namespace: Option<&str>, name: &str) -> Self {
        Self {
            api_version: api_version.to_owned(),
            kind: kind.to_owned(),
            namespace: namespace.map(str::to_owned),
            name: name.to_owned(),
        }
    }

    /// The API group; empty for the core group.
    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }

    /// Whether both have the same group, kind, namespace and name, at whichever version.
    pub fn same_place(&self, other: &Self) -> bool {
        self.name == other.name && self.namespace == other.namespace && self.same_kind(other)
    }

    /// Whether both are of one kind, at whichever version.
    pub fn same_kind(&self, other: &Self) -> bool {
        self.kind == other.kind && self.group() == other.group()
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.kind, self.name),
            None => write!(f, "{} {}", self.kind, self.name),
        }
    }
}

/// The group of an `apiVersion`.
pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// Accessors for an object held as JSON. What is absent reads as empty.
pub trait Object {
    /// The string at a JSON pointer.
    fn text(&self, pointer: &str) -> &str;
    /// The list at a JSON pointer.
    fn items(&self, pointer: &str) -> &[Value];

    fn kind(&self) -> &str {
        self.text("/kind")
    }
    fn group(&self) -> &str {
        group_of(self.text("/apiVersion"))
    }
    /// Whether the object is of this group and kind.
    fn is(&self, group: &str, kind: &str) -> bool {
        self.kind() == kind && self.group() == group
    }
    fn is_crd(&self) -> bool {
        self.is("apiextensions.k8s.io", "CustomResourceDefinition")
    }
    fn name(&self) -> &str {
        self.text("/metadata/name")
    }
    fn namespace(&self) -> Option<&str> {
        Some(self.text("/metadata/namespace")).filter(|name| !name.is_empty())
    }
    fn uid(&self) -> &str {
        self.text("/metadata/uid")
    }
    fn resource_version(&self) -> &str {
        self.text("/metadata/resourceVersion")
    }
    fn is_terminating(&self) -> bool {
        !self.text("/metadata/deletionTimestamp").is_empty()
    }
    fn finalizers(&self) -> Vec<&str> {
        let finalizers = self.items("/metadata/finalizers");
        finalizers.iter().filter_map(Value::as_str).collect()
    }
    fn owner_references(&self) -> &[Value] {
        self.items("/metadata/ownerReferences")
    }
    /// The status of the condition of this type, if the object shows one.
    fn condition(&self, condition_type: &str) -> Option<&Value> {
        let conditions = self.items("/status/conditions");
        conditions.iter().find(|c| c["type"] == condition_type)
    }
    fn reference(&self) -> ObjectRef {
        ObjectRef::new(self.text("/apiVersion"), self.kind(), self.namespace(), self.name())
    }
}

impl Object for Value {
    fn text(&self, pointer: &str) -> &str {
        walk(self, pointer).as_str().unwrap_or_default()
    }
    fn items(&self, pointer: &str) -> &[Value] {
        walk(self, pointer).as_array().map_or(&[], Vec::as_slice)
    }
}

/// Unlike `Value::pointer`, this does not allocate for each key; keys cannot be escaped.
fn walk<'a>(value: &'a Value, pointer: &str) -> &'a Value {
    pointer.split('/').skip(1).fold(value, |value, key| match (value, key.parse::<usize>()) {
        (Value::Array(_), Ok(index)) => &value[index],
        _ => &value[key],
    })
}

/// Whether `text` is a date with a time, in RFC 3339 or close to it.
pub fn is_timestamp(text: &str) -> bool {
    let shape = text.bytes().zip(b"0000-00-00T00:00:00");
    (19..48).contains(&text.len())
        && shape.into_iter().all(|(byte, wanted)| match wanted {
            b'0' => byte.is_ascii_digit(),
            b'T' => matches!(byte, b'T' | b' '),
            _ => byte == *wanted,
        })
}

/// The JSON merge patch that turns `old` into `new`.
pub fn merge_patch(old: &Value, new: &Value) -> Value {
    let (Some(before), Some(after)) = (old.as_object(), new.as_object()) else { return new.clone() };
    let keys = before.keys().chain(after.keys().filter(|key| !before.contains_key(*key)));
    keys.filter(|key| old[key] != new[key]).map(|key| (key.clone(), merge_patch(&old[key], &new[key]))).collect()
}

pub fn defines(crd: &Value, object: &Value) -> bool {
    object.is(crd.text("/spec/group"), crd.text("/spec/names/kind"))
}

/// Whether the Service selects a Pod of this namespace with these labels.
pub fn selects(service: &Value, namespace: Option<&str>, labels: &Value) -> bool {
    let selector = service["spec"]["selector"].as_object().filter(|s| !s.is_empty());
    service.namespace() == namespace
        && selector.is_some_and(|wanted| wanted.iter().all(|(key, value)| labels[key] == *value))
}

/// The container of a Pod or of its template that a controller runs in, unless the configuration names another.
pub(crate) fn default_container(pod: &Value) -> Option<&Value> {
    let containers = pod.items("/spec/containers");
    let named = |name: &str| containers.iter().find(|container| container["name"] == name);
    let default = &pod["metadata"]["annotations"]["kubectl.kubernetes.io/default-container"];
    default.as_str().and_then(named).or_else(|| named("manager")).or(containers.first())
}

/// The init containers of a Pod or of its template, and then its others.
pub(crate) fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    pod.items("/spec/initContainers").iter().chain(pod.items("/spec/containers"))
}

/// Whether a Pod has a token. Admission adds its volume, unless the Pod or its ServiceAccount declines it.
pub fn has_token(pod: &Value) -> bool {
    let mut sources = pod.items("/spec/volumes").iter().flat_map(|volume| volume.items("/projected/sources"));
    sources.any(|source| source["serviceAccountToken"].is_object())
}

/// The Deployment or StatefulSet that a Pod belongs to.
pub fn workload_of(pod: &Value) -> Option<ObjectRef> {
    let owner = pod.owner_references().first()?;
    let (kind, name) = match owner.kind() {
        "StatefulSet" => ("StatefulSet", owner.text("/name")),
        // A Deployment names its ReplicaSets after itself and the template's hash.
        "ReplicaSet" => ("Deployment", owner.text("/name").rsplit_once('-')?.0),
        _ => return None,
    };
    Some(ObjectRef::new("apps/v1", kind, pod.namespace(), name))
}

/// The Job that a Pod belongs to or, if it has none, the Pod.
pub fn job_of(pod: &Value) -> ObjectRef {
    let job = pod.owner_references().iter().find(|owner| owner.is("batch", "Job"));
    job.map_or_else(|| pod.reference(), |job| ObjectRef::new("batch/v1", "Job", pod.namespace(), job.text("/name")))
}
