//! A step of an install, rendered.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::bundle::RenderedBundle;
use crate::config::{HelmChart, Manifest};
use crate::kube::groups::is_built_in;
use crate::kube::object::{Object, ObjectRef, defines};

#[derive(Clone)]
pub(super) enum Step {
    /// From manifests or from kustomize.
    Objects(Vec<Manifest>),
    Helm(Box<HelmRelease>),
    Bundle(Box<RenderedBundle>),
    Command {
        install: Vec<String>,
        uninstall: Option<Vec<String>>,
        dir: PathBuf,
    },
}

#[derive(Clone)]
pub(super) struct HelmRelease {
    pub chart: HelmChart,
    /// From the `crds/` of the chart and its subcharts.
    pub crds: Vec<Manifest>,
    /// Hooks included. `None` if only the cluster can tell.
    pub templates: Option<Vec<Manifest>>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct ReleaseId {
    pub namespace: String,
    pub name: String,
}

impl fmt::Display for ReleaseId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

impl HelmRelease {
    pub fn id(&self) -> ReleaseId {
        ReleaseId { namespace: self.chart.namespace.clone(), name: self.chart.release.clone() }
    }

    pub fn templates(&self) -> &[Manifest] {
        self.templates.as_deref().unwrap_or_default()
    }
}

impl Step {
    pub fn helm(&self) -> Option<&HelmRelease> {
        match self {
            Self::Helm(release) => Some(release),
            _ => None,
        }
    }

    pub fn bundle(&self) -> Option<&RenderedBundle> {
        match self {
            Self::Bundle(bundle) => Some(bundle),
            _ => None,
        }
    }

    /// The objects that the installer applies by itself.
    pub fn applied(&self) -> &[Manifest] {
        match self {
            Self::Objects(objects) => objects,
            Self::Bundle(bundle) => &bundle.objects,
            _ => &[],
        }
    }

    pub fn objects(&self) -> impl Iterator<Item = &Manifest> {
        let (crds, templates) =
            (self.helm()).map_or((&[][..], &[][..]), |release| (&release.crds, release.templates()));
        self.applied().iter().chain(crds).chain(templates)
    }

    /// Whether the step may make objects beyond [`Step::objects`].
    pub fn is_opaque(&self) -> bool {
        match self {
            Self::Objects(_) | Self::Bundle(_) => false,
            Self::Helm(release) => release.templates.is_none(),
            Self::Command { .. } => true,
        }
    }

    /// The namespaces that the step makes if they are absent.
    pub fn namespaces(&self) -> Vec<ObjectRef> {
        let objects = self.objects().map(|manifest| &manifest.object);
        let names = objects.filter(|o| o.is("", "Namespace")).map(Object::name);
        let of_release = self.helm().map(|release| &*release.chart.namespace);
        names
            .chain(of_release)
            .chain(self.bundle().into_iter().flat_map(RenderedBundle::namespaces))
            .map(namespace)
            .collect()
    }
}

pub(super) fn namespace(name: &str) -> ObjectRef {
    ObjectRef { api_version: "v1".into(), kind: "Namespace".into(), namespace: None, name: name.into() }
}

/// An object's name without its version, as a key.
pub(super) fn key_of(object: &ObjectRef) -> ObjectRef {
    ObjectRef { api_version: object.group().into(), ..object.clone() }
}

/// The events on which Helm makes this object; none unless it is a hook.
fn hook_events(object: &Value) -> impl Iterator<Item = &str> {
    let events = object["metadata"]["annotations"]["helm.sh/hook"].as_str();
    events.into_iter().flat_map(|e| e.split(',')).map(str::trim)
}

pub(super) fn is_hook(object: &Value) -> bool {
    hook_events(object).next().is_some()
}

pub(super) fn is_install_hook(object: &Value) -> bool {
    hook_events(object).any(|event| event.ends_with("-install"))
}

pub(super) fn is_workload(object: &Value) -> bool {
    object.is("apps", "Deployment") || object.is("apps", "StatefulSet")
}

pub(super) fn is_webhook_configuration(object: &Value) -> bool {
    object.group() == "admissionregistration.k8s.io" && object.kind().ends_with("WebhookConfiguration")
}

const CLUSTER_SCOPED: [&str; 29] = [
    "APIService",
    "CSIDriver",
    "CSINode",
    "CertificateSigningRequest",
    "ClusterRole",
    "ClusterRoleBinding",
    "ClusterTrustBundle",
    "CustomResourceDefinition",
    "DeviceClass",
    "FlowSchema",
    "IPAddress",
    "IngressClass",
    "MutatingAdmissionPolicy",
    "MutatingAdmissionPolicyBinding",
    "MutatingWebhookConfiguration",
    "Namespace",
    "Node",
    "PersistentVolume",
    "PriorityClass",
    "PriorityLevelConfiguration",
    "ResourceSlice",
    "RuntimeClass",
    "ServiceCIDR",
    "StorageClass",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
    "ValidatingWebhookConfiguration",
    "VolumeAttachment",
    "VolumeAttributesClass",
];

/// Whether the object's kind is namespaced, if that can be told with no cluster.
pub(super) fn is_namespaced(object: &Value, crds: &[Value]) -> Option<bool> {
    if is_built_in(object.group()) {
        return Some(!CLUSTER_SCOPED.contains(&object.kind()));
    }
    let crd = crds.iter().find(|crd| defines(crd, object))?;
    Some(crd.text("/spec/scope") != "Cluster")
}

/// The `apiVersion`s that a CRD serves.
pub(super) fn served_versions(crd: &Value) -> Vec<String> {
    let versions = crd.items("/spec/versions").iter();
    versions
        .filter(|version| version["served"] == true)
        .map(|version| format!("{}/{}", crd.text("/spec/group"), version.text("/name")))
        .collect()
}

/// Gives a namespaced object that has none the namespace `default`, and takes it from others.
pub(super) fn set_scope(object: &mut Value, namespaced: bool, default: &str) {
    if !namespaced {
        if let Some(metadata) = object["metadata"].as_object_mut() {
            metadata.remove("namespace");
        }
    } else if object.namespace().is_none() {
        object["metadata"]["namespace"] = default.into();
    }
}
