//! A user's project in a temporary folder, and the objects that the tests put in it.

use std::path::PathBuf;

use orphanproof_harness::cluster::{ClusterOptions, Provider};
use orphanproof_harness::config::Config;
use orphanproof_harness::install::{Prepared, prepare};
use orphanproof_harness::progress::Progress;
use orphanproof_harness::tools::Tools;
use orphanproof_harness::{Error, Result};
use serde_json::{Value, json};

pub struct Project(tempfile::TempDir);

impl Project {
    /// It has `widget.yaml`, and a space and a comma in its path.
    pub fn new() -> Self {
        let project = Self(tempfile::TempDir::with_prefix("my project, ").unwrap());
        project.objects("widget.yaml", [widget("one")]);
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    pub fn objects(&self, name: &str, objects: impl IntoIterator<Item = Value>) {
        let documents = objects.into_iter().map(|o| format!("---\n{o:#}\n"));
        self.write(name, documents.collect::<String>());
    }

    pub fn chart(&self, folder: &str, templates: impl IntoIterator<Item = Value>) {
        let chart = "apiVersion: v2\nname: widgets\nversion: 1.0.0\n";
        self.write(&format!("{folder}/Chart.yaml"), chart);
        self.objects(&format!("{folder}/templates/all.yaml"), templates);
    }

    pub fn load(&self, text: &str) -> Result<Config> {
        Config::load(&self.write("orphanproof.yaml", text))
    }

    /// A configuration with these keys under `operator`, and `rest` at the top level.
    pub fn config(&self, operator: &str, rest: &str) -> Config {
        let samples = "samples: [{owner: widget.yaml}]";
        let text = format!("operator: {{name: w, {operator}}}\n{samples}\n{rest}");
        self.load(&text).unwrap()
    }

    /// The message of an input error, with paths relative to the project.
    pub fn refusal<T: std::fmt::Debug>(&self, outcome: Result<T>) -> String {
        match outcome {
            Err(Error::Input(message)) => message.replace(self.path("").to_str().unwrap(), ""),
            other => panic!("expected an input error, got {other:?}"),
        }
    }
}

pub fn tools() -> Tools {
    Tools::new(&ClusterOptions::default(), Progress::default()).unwrap()
}

pub async fn prepared(config: &Config, provider: Provider) -> Result<Prepared> {
    prepare(&config.operator, config, &tools(), provider).await
}

pub fn object(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}})
}

pub fn with(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

pub fn widget(name: &str) -> Value {
    object("example.com/v1", "Widget", name)
}

pub fn config_map(name: &str, value: &str) -> Value {
    let data = json!({"data": {"value": value}});
    with(object("v1", "ConfigMap", name), data)
}

pub fn crd(kind: &str) -> Value {
    let plural = kind.to_lowercase() + "s";
    let name = format!("{plural}.example.com");
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    with(
        object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &name),
        json!({"spec": {
            "group": "example.com", "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{
                "name": "v1", "served": true, "storage": true,
                "schema": {"openAPIV3Schema": schema},
            }],
        }}),
    )
}

pub fn deployment(name: &str) -> Value {
    with(
        object("apps/v1", "Deployment", name),
        json!({"spec": {
            "selector": {"matchLabels": {"app": name}},
            "template": {
                "metadata": {"labels": {"app": name}},
                "spec": {"containers": [{"name": "manager", "image": "example.invalid/manager"}]},
            },
        }}),
    )
}

pub fn annotated(object: Value, key: &str, value: &str) -> Value {
    with(object, json!({"metadata": {"annotations": {key: value}}}))
}
