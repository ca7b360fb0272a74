//! What an install would put in a cluster, learned without one.

use std::path::Path;

use orphanproof_harness::Result;
use orphanproof_harness::cluster::{ClusterOptions, Provider};
use orphanproof_harness::config::{Config, InstallStep};
use orphanproof_harness::install::prepare;
use orphanproof_harness::object::Object;
use orphanproof_harness::progress::Progress;
use orphanproof_harness::tools::Tools;
use orphanproof_suites::outcome::Event;
use serde_json::Value;

use crate::progress::Display;

/// A Deployment or a StatefulSet.
pub struct Workload<'a> {
    /// The key that names it under `controllers`.
    pub key: &'static str,
    /// `namespace/name`.
    pub name: String,
    pub object: &'a Value,
}

impl Workload<'_> {
    /// The container that `run:` stands in for.
    pub fn container(&self) -> &Value {
        let containers = self.object.items("/spec/template/spec/containers");
        let manager = containers.iter().find(|one| one["name"] == "manager");
        manager.or(containers.first()).unwrap_or(&Value::Null)
    }
}

pub fn workloads(objects: &[Value]) -> Vec<Workload<'_>> {
    let workloads = objects.iter().filter_map(|object| {
        let key = match (object.group(), object.kind()) {
            ("apps", "Deployment") => "deployment",
            ("apps", "StatefulSet") => "statefulSet",
            _ => return None,
        };
        let name = format!("{}/{}", object.namespace().unwrap_or("default"), object.name());
        Some(Workload { key, name, object })
    });
    workloads.collect()
}

/// The objects that `step` installs, less Helm's hooks.
pub async fn objects(step: InstallStep, root: &Path) -> Result<Vec<Value>> {
    let display = Display::new();
    let listener = display.listener();
    let progress = Progress::new(move |news| listener(Event::Progress(news)));
    let tools = Tools::new(&ClusterOptions::default(), progress)?;
    // A command could install anything, so with one the step itself need hold no controller.
    // Preparing runs no command.
    let rest = InstallStep::Command { install: vec!["true".to_owned()], uninstall: None };
    let mut config = Config::default();
    config.dir = root.to_owned();
    config.operator.install = vec![step, rest];
    let mut objects = prepare(&config.operator, &config, &tools, Provider::Kind).await?.objects;
    objects.retain(|object| object["metadata"]["annotations"]["helm.sh/hook"].is_null());
    Ok(objects)
}

/// A top-level string of a small YAML file, such as `Chart.yaml` or kubebuilder's `PROJECT`.
pub fn top_level(file: &Path, key: &str) -> Option<String> {
    let text = std::fs::read_to_string(file).ok()?;
    let value = text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'))?;
    let value = value.split(" #").next()?.trim().trim_matches(['"', '\'']);
    (!value.is_empty()).then(|| value.to_owned())
}

pub fn chart_name(dir: &Path) -> Option<String> {
    top_level(&dir.join("Chart.yaml"), "name")
}
