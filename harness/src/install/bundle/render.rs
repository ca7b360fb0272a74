//! From a bundle to the objects that OLM would create.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Bundle, RenderedBundle, merged};
use crate::config::{Manifest, Scope, Uninstall};
use crate::install::step::set_scope;
use crate::kube::groups::is_built_in;
use crate::kube::object::{Object, defines};
use crate::{Error, Result};

/// Whether OLM v0 makes the ClusterServiceVersion the owner of such a manifest, and so removes it.
#[derive(Clone, Copy, PartialEq)]
enum InV0 {
    Removed,
    Kept,
}

/// The kinds that OLM takes in `manifests/`.
const KINDS: [(&str, Scope, InV0); 21] = [
    ("ClusterRole", Scope::Cluster, InV0::Kept),
    ("ClusterRoleBinding", Scope::Cluster, InV0::Kept),
    ("ConfigMap", Scope::Namespaced, InV0::Removed),
    ("ConsoleCLIDownload", Scope::Cluster, InV0::Kept),
    ("ConsoleLink", Scope::Cluster, InV0::Kept),
    ("ConsolePlugin", Scope::Cluster, InV0::Kept),
    ("ConsoleQuickStart", Scope::Cluster, InV0::Kept),
    ("ConsoleYAMLSample", Scope::Cluster, InV0::Kept),
    ("CustomResourceDefinition", Scope::Cluster, InV0::Kept),
    ("NetworkPolicy", Scope::Namespaced, InV0::Removed),
    ("PodDisruptionBudget", Scope::Namespaced, InV0::Removed),
    ("PodMonitor", Scope::Namespaced, InV0::Removed),
    ("PriorityClass", Scope::Cluster, InV0::Kept),
    ("PrometheusRule", Scope::Namespaced, InV0::Removed),
    ("Role", Scope::Namespaced, InV0::Kept),
    ("RoleBinding", Scope::Namespaced, InV0::Kept),
    ("Secret", Scope::Namespaced, InV0::Removed),
    ("Service", Scope::Namespaced, InV0::Removed),
    ("ServiceAccount", Scope::Namespaced, InV0::Kept),
    ("ServiceMonitor", Scope::Namespaced, InV0::Removed),
    ("VerticalPodAutoscaler", Scope::Namespaced, InV0::Removed),
];

fn treatment(object: &Value) -> Option<(Scope, InV0)> {
    KINDS.iter().find(|(kind, ..)| *kind == object.kind()).map(|&(_, scope, in_v0)| (scope, in_v0))
}

/// Where an operator is installed, and what it serves.
#[derive(Clone, Copy)]
pub(super) struct Placement<'a> {
    pub namespace: &'a str,
    /// `None` means all namespaces.
    pub target: Option<&'a str>,
}

impl Bundle {
    /// Fails with [`Error::Input`] on what OLM would refuse, and on what cannot be installed without OLM.
    pub(in crate::install) fn render(&self, namespace: &str, uninstall: Uninstall) -> Result<RenderedBundle> {
        self.check()?;
        let target = self.target(namespace)?;
        let placement = Placement { namespace, target: target.as_deref() };
        let (mut objects, mut kept) = (Vec::new(), BTreeSet::new());
        for mut manifest in self.manifests.iter().cloned() {
            let Some((scope, in_v0)) = treatment(&manifest.object) else {
                let (origin, kind) = (&manifest.origin, manifest.object.kind());
                return Err(Error::Input(format!("{origin}: OLM does not install a {kind} from a bundle's manifests")));
            };
            set_scope(&mut manifest.object, false, "");
            set_scope(&mut manifest.object, scope == Scope::Namespaced, namespace);
            if in_v0 == InV0::Kept && uninstall == Uninstall::V0 {
                kept.insert(manifest.object.reference());
            }
            objects.push(manifest);
        }
        let mut made = self.rbac(placement);
        made.extend(self.deployments().iter().map(|deployment| self.deployment(deployment, placement)));
        let mut converted = self.add_webhooks(&mut made, &mut objects, placement)?;
        converted.retain(|crd| kept.contains(crd));
        for object in made {
            let reference = object.reference();
            kept.remove(&reference);
            // A ServiceAccount among the manifests may have pull secrets or annotations.
            let is_shipped = |manifest: &Manifest| manifest.object.reference() == reference;
            if object.kind() != "ServiceAccount" || !objects.iter().any(is_shipped) {
                objects.retain(|manifest| !is_shipped(manifest));
                objects.push(Manifest { origin: self.csv.origin.clone(), object });
            }
        }
        let (origin, namespace) = (self.csv.origin.clone(), namespace.to_owned());
        Ok(RenderedBundle { origin, objects, namespace, target, kept, converted, dependencies: self.dependencies() })
    }

    /// The `apiVersion`, kind and scope of those manifests whose CRDs belong to other projects.
    pub fn foreign_kinds(&self) -> Vec<(&str, &str, Scope)> {
        let objects = self.manifests.iter().map(|manifest| &manifest.object);
        let mut foreign = Vec::from_iter(objects.filter(|object| !is_built_in(object.group())));
        foreign.retain(|object| !self.crds().any(|crd| defines(crd, object)));
        let mut kinds = Vec::from_iter(
            foreign.into_iter().filter_map(|it| Some((it.text("/apiVersion"), it.kind(), treatment(it)?.0))),
        );
        kinds.sort_by_key(|&(api_version, kind, _)| (api_version, kind));
        kinds.dedup();
        kinds
    }

    pub(super) fn deployments(&self) -> &[Value] {
        self.csv.object.items("/spec/install/spec/deployments")
    }

    pub(super) fn owns(&self, crd: &str) -> bool {
        self.csv.object.items("/spec/customresourcedefinitions/owned").iter().any(|owned| owned["name"] == crd)
    }

    fn check(&self) -> Result<()> {
        let csv = &self.csv.object;
        if let Some(owned) = csv.items("/spec/apiservicedefinitions/owned").first() {
            return Err(self.refusal(format_args!(
                "it owns the APIService {}.{}, which only OLM v0 itself can set up; install it with a `command` step",
                owned.text("/version"),
                owned.text("/group")
            )));
        }
        if self.deployments().is_empty() {
            return Err(self.refusal("it has no Deployment under `spec.install.spec.deployments`"));
        }
        let mut names = BTreeSet::new();
        for deployment in self.deployments() {
            let name = deployment.text("/name");
            if name.is_empty() || deployment.items("/spec/template/spec/containers").is_empty() {
                return Err(self.refusal("each Deployment needs a `name`, and a `spec` with containers"));
            } else if !names.insert(name) {
                return Err(self.refusal(format_args!("it has two Deployments named {name}")));
            }
        }
        let mut owned = csv.items("/spec/customresourcedefinitions/owned").iter().map(|owned| owned.text("/name"));
        match owned.find(|name| !self.crds().any(|crd| crd.name() == *name)) {
            Some(name) => Err(self.refusal(format_args!("it owns the CRD {name}, which is not in manifests/"))),
            None => Ok(()),
        }
    }

    /// An operator learns from its Pod's annotations which namespaces it serves.
    fn deployment(&self, written: &Value, Placement { namespace, target }: Placement) -> Value {
        let holders = [&self.csv.object, &written["spec"]["template"]].into_iter();
        let inherited = holders.filter_map(|holder| holder["metadata"]["annotations"].as_object()).flatten();
        let mut annotations = Value::from_iter(inherited.map(|(key, value)| (key, value.clone())));
        annotations["olm.targetNamespaces"] = target.unwrap_or_default().into();
        annotations["olm.operatorNamespace"] = namespace.into();
        let of_olm = json!({"revisionHistoryLimit": 1, "template": {"metadata": {"annotations": annotations}}});
        json!({
            "apiVersion": "apps/v1", "kind": "Deployment",
            "metadata": {"name": written["name"], "namespace": namespace, "labels": written["label"]},
            "spec": merged(written["spec"].clone(), of_olm),
        })
    }
}
