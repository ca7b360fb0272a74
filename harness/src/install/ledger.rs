//! What an installer has put on the cluster.

use std::collections::{BTreeMap, BTreeSet};

use super::Receipt;
use super::step::{self, HelmRelease, ReleaseId, Step};
use crate::config::Manifest;
use crate::kube::object::{Object, ObjectRef};

#[derive(Default)]
pub(super) struct Ledger {
    /// The steps that are installed, or were begun, in order.
    pub steps: Vec<Step>,
    /// Objects of an uninstall that the cluster refused in part, for a purge to try again.
    pub undeleted: Vec<Manifest>,
    /// The objects that did not exist before this run wrote them.
    pub claimed: BTreeSet<ObjectRef>,
    /// Namespaces of the install that were there before it. They are never deleted.
    pub shared_namespaces: BTreeSet<String>,
    /// Every Helm release that was begun, whatever became of it.
    pub releases: BTreeSet<ReleaseId>,
    /// The revisions that a rollback can return to, by [`revision_key`].
    pub revisions: BTreeMap<(ReleaseId, String), u64>,
    pub kept: BTreeMap<ObjectRef, &'static str>,
    pub receipt: Receipt,
}

pub(super) fn revision_key(release: &HelmRelease) -> (ReleaseId, String) {
    (release.id(), format!("{:?}", release.chart))
}

impl Ledger {
    /// Notes a step that is about to be taken, and what its uninstall would keep.
    pub fn note(&mut self, step: &Step) {
        self.steps.push(step.clone());
        for manifest in step.applied() {
            self.kept.remove(&manifest.object.reference());
        }
        if let Some(bundle) = step.bundle() {
            bundle.kept.iter().for_each(|object| self.keep(object.clone(), "OLM v0 does not remove it"));
            bundle.namespaces().for_each(|name| self.keep_namespace(name, "OLM never removes a namespace"));
        }
        let Some(release) = step.helm() else { return };
        self.releases.insert(release.id());
        self.keep_namespace(&release.chart.namespace, "Helm never removes the namespace of a release");
        for crd in release.crds.iter().filter(|manifest| manifest.object.is_crd()) {
            let why = "Helm never removes the CRDs in a chart's crds/";
            self.keep(crd.object.reference(), why);
        }
        self.review_templates(release.templates());
    }

    /// Keeps a namespace, unless a step has it among its own objects.
    fn keep_namespace(&mut self, name: &str, why: &'static str) {
        let namespace = step::namespace(name);
        if !self.steps.iter().flat_map(Step::applied).any(|manifest| manifest.object.reference() == namespace) {
            self.keep(namespace, why);
        }
    }

    pub fn review_templates(&mut self, templates: &[Manifest]) {
        for Manifest { object, .. } in templates {
            let policy = object["metadata"]["annotations"]["helm.sh/resource-policy"].as_str();
            if step::is_hook(object) {
                self.keep(object.reference(), "Helm does not remove a hook's object");
            } else if policy.is_some_and(|policy| policy.trim().eq_ignore_ascii_case("keep")) {
                let why = "it is marked helm.sh/resource-policy: keep";
                self.keep(object.reference(), why);
            } else {
                self.kept.remove(&object.reference());
            }
        }
    }

    pub fn keep(&mut self, object: ObjectRef, why: &'static str) {
        if !self.is_shared(&object) {
            self.kept.insert(object, why);
        }
    }

    pub fn is_shared(&self, object: &ObjectRef) -> bool {
        object.same_kind(&step::namespace("")) && self.shared_namespaces.contains(&object.name)
    }
}
