//! Small repositories of an imaginary operator, for `init` to read.

use serde_json::{Value, json};

use crate::Desk;

pub fn crd(kind: &str) -> Value {
    let plural = kind.to_lowercase() + "s";
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.toys.example.com")},
        "spec": {
            "group": "toys.example.com", "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {
                "type": "object",
                "properties": {"spec": {
                    "type": "object", "x-kubernetes-preserve-unknown-fields": true,
                    "properties": {"size": {"type": "integer"}},
                }},
            }}}],
        },
    })
}

pub fn role() -> Value {
    json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "toys"},
        "rules": [{"apiGroups": ["toys.example.com"], "resources": ["*"], "verbs": ["*"]}],
    })
}

pub fn deployment(name: &str, containers: Value) -> Value {
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name, "namespace": "toys"},
        "spec": {"template": {"spec": {"containers": containers}}},
    })
}

pub fn operator() -> Value {
    deployment("toy-operator", json!([{"name": "manager", "image": "toy-operator:1"}]))
}

pub fn toy(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "toys.example.com/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub fn core(kind: &str, name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}})
}

/// With the kind at the start of a line, as in files that people write.
pub fn documents(objects: &[Value]) -> String {
    let fields =
        |object: &Value| Vec::from_iter(object.as_object().unwrap().iter().map(|(k, v)| format!("{k}: {v}\n")));
    Vec::from_iter(objects.iter().map(|object| fields(object).concat())).join("---\n")
}

impl Desk {
    /// With plain manifests for the kinds Kite and Spool, and neither a program nor a sample.
    pub fn with_install() -> Self {
        let desk = Self::new();
        desk.objects("deploy/crds.yaml", &[crd("Kite"), crd("Spool")]);
        desk.objects("deploy/operator.yaml", &[role(), operator()]);
        desk
    }

    pub fn objects(&self, name: &str, objects: &[Value]) {
        self.write(name, documents(objects));
    }

    pub fn go_main(&self, dir: &str) {
        self.write("go.mod", "module example.com/toys\n");
        self.write(&format!("{dir}/main.go"), "package main\n\nfunc main() {\n\trun()\n}\n");
    }

    pub fn chart(&self, dir: &str, name: &str, objects: &[Value]) {
        self.write(&format!("{dir}/Chart.yaml"), format!("apiVersion: v2\nname: {name}\nversion: 1.10.0\n"));
        self.objects(&format!("{dir}/templates/all.yaml"), objects);
    }

    #[track_caller]
    pub fn init(&self, flags: &str) -> Written {
        self.run(&format!("init {flags}")).exits(0);
        Written(self.read("orphanproof.yaml"))
    }
}

/// A configuration that `init` wrote.
pub struct Written(String);

impl Written {
    /// The value at a JSON pointer.
    pub fn at(&self, pointer: &str) -> Value {
        let config = orphanproof_harness::yaml::parse_embedded(&self.0).unwrap_or_else(|| panic!("{}", self.0));
        config.pointer(pointer).cloned().unwrap_or_default()
    }

    /// Looks in the comments, however they are wrapped.
    #[track_caller]
    pub fn remarks(&self, text: &str) {
        let comments = self.0.lines().filter_map(|line| line.trim_start().strip_prefix('#'));
        assert!(comments.collect::<String>().contains(text), "no comment {text:?} in:\n{}", self.0);
    }
}
