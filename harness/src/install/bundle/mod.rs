//! Installs an OLM bundle of the format registry+v1 as OLM would, and with no OLM.
//!
//! [`Bundle`] is what the files say. [`RenderedBundle`] is the plain objects that OLM would make of them.

mod dependencies;
mod examples;
mod rbac;
mod read;
mod render;
#[cfg(test)]
mod tests;
mod webhooks;

use std::collections::BTreeSet;

pub(super) use dependencies::check_dependencies;
pub use examples::drop_refused_samples;
use serde_json::Value;

use crate::config::{Manifest, is_label, slug};
use crate::kube::object::{Object, ObjectRef};
use crate::{Error, Result};

/// The content of a bundle's folder or image.
pub struct Bundle {
    /// The package of which it is one version.
    pub package: String,
    /// Its ClusterServiceVersion.
    csv: Manifest,
    /// Its other manifests.
    manifests: Vec<Manifest>,
    /// What its metadata asks OLM for, each with a `type` and a `value`.
    required: Vec<Value>,
}

/// A bundle as the objects of one install.
#[derive(Clone)]
pub(super) struct RenderedBundle {
    /// Where its ClusterServiceVersion is, for messages.
    pub origin: String,
    pub objects: Vec<Manifest>,
    /// The operator's namespace. OLM's user makes it, so no uninstall removes it.
    pub namespace: String,
    /// The only namespace that the operator serves, unless it serves them all.
    pub target: Option<String>,
    /// Those of the objects that neither an uninstall nor an upgrade removes.
    pub kept: BTreeSet<ObjectRef>,
    /// The CRDs that stay, and whose conversion webhook an uninstall takes away.
    pub converted: Vec<ObjectRef>,
    dependencies: Vec<dependencies::Dependency>,
}

impl RenderedBundle {
    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        let other = self.target.as_deref().filter(|target| *target != self.namespace);
        [&*self.namespace].into_iter().chain(other)
    }

    pub fn keeps(&self, manifest: &Manifest) -> bool {
        self.kept.contains(&manifest.object.reference())
    }
}

impl Bundle {
    pub fn version(&self) -> Option<&str> {
        self.csv.object["spec"]["version"].as_str()
    }

    /// The namespace that the bundle suggests, or else one that is named after its package.
    pub fn default_namespace(&self) -> String {
        let suggested = self.annotation("operatorframework.io/suggested-namespace");
        if is_label(suggested) { suggested.to_owned() } else { slug(&self.package, "operators") }
    }

    /// The only namespace that the operator serves when it is in `namespace`. `None` means all namespaces.
    pub fn target(&self, namespace: &str) -> Result<Option<String>> {
        let modes = self.install_modes();
        if modes.contains("AllNamespaces") {
            Ok(None)
        } else if modes.contains("OwnNamespace") {
            Ok(Some(namespace.to_owned()))
        } else if modes.contains("SingleNamespace") || modes.contains("MultiNamespace") {
            Ok(Some(slug(namespace, "operators") + "-target"))
        } else {
            Err(self.refusal("it supports no install mode; set `supported: true` on one of `spec.installModes`"))
        }
    }

    pub(super) fn all_manifests(&self) -> Vec<Manifest> {
        self.manifests.iter().chain([&self.csv]).cloned().collect()
    }

    fn install_modes(&self) -> BTreeSet<&str> {
        let modes = self.csv.object.items("/spec/installModes").iter();
        modes.filter(|mode| mode["supported"] == true).map(|mode| mode.text("/type")).collect()
    }

    fn annotation(&self, key: &str) -> &str {
        self.csv.object["metadata"]["annotations"][key].text("")
    }

    fn crds(&self) -> impl Iterator<Item = &Value> {
        self.manifests.iter().map(|manifest| &manifest.object).filter(|object| object.is_crd())
    }

    fn refusal(&self, cause: impl std::fmt::Display) -> Error {
        Error::Input(format!("{}: cannot install the bundle: {cause}", self.csv.origin))
    }
}

/// `base` with `patch` merged into it. Unlike an assignment to a key, this takes a `base` of any shape.
fn merged(mut base: Value, patch: Value) -> Value {
    json_patch::merge(&mut base, &patch);
    base
}
