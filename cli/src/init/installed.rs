//! Reads the objects that an install would put in a cluster.

use std::cmp::Reverse;
use std::path::Path;

use orphanproof_harness::kube::object::Object;
use serde_json::Value;

use super::repository::read_yaml;
use super::{paths, permissions};

pub const OPERATOR_WORDS: [&str; 3] = ["operator", "controller", "manager"];
const HELPER_WORDS: [&str; 9] =
    ["admission", "apiserver", "cainjector", "cert", "dashboard", "metrics", "proxy", "ui", "webhook"];

/// A Deployment or a StatefulSet.
#[derive(Clone, Copy)]
pub struct Workload<'a>(pub &'a Value);

impl<'a> Workload<'a> {
    /// The key that names it under `controllers`.
    pub fn key(self) -> &'static str {
        if self.0.kind() == "StatefulSet" { "statefulSet" } else { "deployment" }
    }

    pub fn namespace(self) -> &'a str {
        self.0.namespace().unwrap_or("default")
    }

    pub fn qualified_name(self) -> String {
        format!("{}/{}", self.namespace(), self.0.name())
    }

    fn containers(self) -> &'a [Value] {
        self.0.items("/spec/template/spec/containers")
    }

    /// The operator's container, as opposed to a sidecar.
    pub fn container(self) -> &'a Value {
        let rank = |container: &&Value| (container["name"] != "manager", Reverse(likeness(container.text("/name"))));
        self.containers().iter().min_by_key(rank).unwrap_or(&Value::Null)
    }

    /// The container's name, if a configuration that names none would mean another.
    pub fn container_to_name(self) -> Option<&'a str> {
        let name = self.container().text("/name");
        (name != "manager" && self.containers().first()?["name"] != name).then_some(name)
    }

    /// An init container that fills an `emptyDir` whose path the operator is given.
    pub fn required_init_container(self) -> Option<&'a str> {
        let container = self.container();
        let settings = format!("{}{}{}", container["command"], container["args"], container["env"]);
        let volumes = self.0.items("/spec/template/spec/volumes");
        let is_read = |name: &Value| {
            let mut mounts = container.items("/volumeMounts").iter();
            volumes.iter().any(|volume| volume["name"] == *name && volume.get("emptyDir").is_some())
                && mounts.any(|mount| mount["name"] == *name && settings.contains(mount.text("/mountPath")))
        };
        let mut all = self.0.items("/spec/template/spec/initContainers").iter();
        let found = all.find(|init| init.items("/volumeMounts").iter().any(|mount| is_read(&mount["name"])));
        found.map(|init| init.text("/name"))
    }

    /// The one namespace that the operator watches, by the Operator SDK's convention.
    fn watched_namespace(self) -> Option<&'a str> {
        let variable = self.container().items("/env").iter().find(|variable| variable["name"] == "WATCH_NAMESPACE")?;
        let is_own = variable.text("/valueFrom/fieldRef/fieldPath") == "metadata.namespace";
        let named = if is_own { self.namespace() } else { variable.text("/value") };
        named.split(',').next().filter(|name| !name.is_empty())
    }
}

/// How much a name sounds like an operator's, and not like that of its helpers.
fn likeness(name: &str) -> i32 {
    i32::from(paths::has_word(name, &OPERATOR_WORDS)) - 2 * i32::from(paths::has_word(name, &HELPER_WORDS))
}

/// The likeliest operator comes first.
pub fn workloads(objects: &[Value]) -> Vec<Workload<'_>> {
    let all = objects.iter().filter(|object| object.is("apps", "Deployment") || object.is("apps", "StatefulSet"));
    let mut all: Vec<_> = all.map(Workload).collect();
    all.sort_by_key(|workload| (Reverse(likeness(workload.0.name())), workload.0.name().len()));
    all
}

/// The namespace to which the operator is limited, if it is.
pub fn watched_namespace(objects: &[Value]) -> Option<&str> {
    workloads(objects).first()?.watched_namespace().or_else(|| permissions::confined_to(objects))
}

/// The text under a key of a YAML file.
pub fn top_level(file: &Path, key: &str) -> Option<String> {
    read_yaml(file)[key].as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

pub fn chart_name(dir: &Path) -> Option<String> {
    top_level(&dir.join("Chart.yaml"), "name")
}
