//! What can be told of a rendered install before a cluster starts.

use std::collections::BTreeSet;

use serde_json::Value;

use super::step::{self, Step};
use super::{Prepared, ResolvedController, stubs};
use crate::cluster::Provider;
use crate::config::{Manifest, Sample};
use crate::kube::object::{BUILT_IN_NAMESPACES, Object, ObjectRef, defines};
use crate::{Error, Result};

const KIND_NAMESPACE: &str = "local-path-storage";

/// Refuses a CRD that no supported cluster takes. Of one that is given twice, only the last is applied.
pub(super) fn check_crd_versions<'a>(manifests: impl Iterator<Item = &'a Manifest>) -> Result<()> {
    let crds: Vec<_> = manifests.filter(|manifest| manifest.object.is_crd()).collect();
    for (index, Manifest { origin, object }) in crds.iter().enumerate() {
        let is_replaced = crds[index + 1..].iter().any(|later| later.object.name() == object.name());
        if object.text("/apiVersion") == "apiextensions.k8s.io/v1beta1" && !is_replaced {
            return Err(Error::Input(format!(
                "{origin}: {} is written in apiextensions.k8s.io/v1beta1, which Kubernetes 1.22 removed; \
                 convert it to apiextensions.k8s.io/v1, or leave it out and list its kind under `standIns.kinds`",
                object.reference()
            )));
        }
    }
    Ok(())
}

/// Refuses a stub for a kind of the operator's own, since an uninstall would take the stub away.
pub(super) fn check_stubs(stubs: &[Manifest], install: &[Step]) -> Result<()> {
    match stubs.iter().find_map(|stub| Some((stub, stubs::real_crd(stub, install)?))) {
        Some((stub, real)) => Err(Error::Input(format!(
            "{}: the install defines {} itself, at {}; leave it out of `standIns.kinds`",
            stub.origin,
            stub.object.text("/spec/names/kind"),
            real.origin
        ))),
        None => Ok(()),
    }
}

/// Refuses an owner that would get a namespace of its own, which the bundle's operator does not serve.
pub(super) fn check_targets(samples: &[Sample], install: &[Step]) -> Result<()> {
    for bundle in install.iter().filter_map(Step::bundle) {
        let is_unserved = |Manifest { object, .. }: &&Manifest| {
            let mut crds = bundle.objects.iter().map(|crd| &crd.object).filter(|crd| defines(crd, object));
            object.namespace().is_none() && crds.any(|crd| crd.text("/spec/scope") != "Cluster")
        };
        if let Some((target, owner)) = bundle.target.as_ref().zip(samples.iter().map(|it| &it.owner).find(is_unserved))
        {
            return Err(Error::Input(format!(
                "{}: the bundle does not support AllNamespaces, so its operator serves only the namespace {target}; \
                 give the sample `namespace: {target}`",
                owner.origin
            )));
        }
    }
    Ok(())
}

/// The first object whose namespace is sure not to exist when its step is taken.
pub(super) fn without_namespace<'a>(
    steps: impl Iterator<Item = &'a Step>,
    crds: &[Value],
    provider: Provider,
) -> Option<&'a Manifest> {
    let mut existing = BTreeSet::from(BUILT_IN_NAMESPACES.map(str::to_owned));
    match provider {
        Provider::Existing => return None,
        Provider::Kind => _ = existing.insert(KIND_NAMESPACE.to_owned()),
        _ => {}
    }
    // Helm waits for a hook's Job, which may create namespaces.
    let runs_a_hook = |step: &Step| {
        let is_job = |object: &Value| object.is("batch", "Job") || object.is("", "Pod");
        step.objects().any(|it| step::is_install_hook(&it.object) && is_job(&it.object))
    };
    for step in steps.take_while(|step| !step.is_opaque() && !runs_a_hook(step)) {
        existing.extend(step.namespaces().into_iter().map(|namespace| namespace.name));
        let is_missing = |Manifest { object, .. }: &&Manifest| {
            let is_installed = step.helm().is_none() || !step::is_hook(object) || step::is_install_hook(object);
            is_installed
                && step::is_namespaced(object, crds) == Some(true)
                && object.namespace().is_some_and(|namespace| !existing.contains(namespace))
        };
        if let Some(manifest) = step.objects().find(is_missing) {
            return Some(manifest);
        }
    }
    None
}

impl Prepared {
    /// Fails with [`Error::Input`] if the install or a prerequisite needs a Namespace that nothing creates before it.
    ///
    /// It says nothing of an existing cluster, nor of the steps after a command.
    pub fn check_namespaces(&self) -> Result<()> {
        let Some(Manifest { origin, object }) = &self.without_namespace else { return Ok(()) };
        let namespace = object.namespace().unwrap_or_default();
        Err(Error::Input(format!(
            "{origin}: {} needs the Namespace {namespace}, and nothing creates that before it; \
             add `- namespace: {namespace}` at the top of `prerequisites`",
            object.reference()
        )))
    }

    /// A warning for each controller that would run as `cluster-admin`, which hides gaps in its RBAC.
    pub fn cluster_admin_warnings(&self) -> Vec<String> {
        let warn = |controller: &ResolvedController| {
            let workload = &controller.workload;
            let cause = if controller.standalone {
                "the install has no workload for it; add its Deployment and roles to `install`".to_owned()
            } else {
                format!("{} gives that role to its ServiceAccount", self.cluster_admin_binding(workload)?)
            };
            Some(format!("{workload} would run as cluster-admin, so its RBAC is not tested: {cause}"))
        };
        let warnings: BTreeSet<_> = self.controllers.iter().filter_map(warn).collect();
        warnings.into_iter().collect()
    }

    fn cluster_admin_binding(&self, workload: &ObjectRef) -> Option<ObjectRef> {
        let pod = &self.objects.iter().find(|object| object.reference() == *workload)?["spec"]["template"]["spec"];
        let names = [pod.text("/serviceAccountName"), pod.text("/serviceAccount")];
        let account = names.into_iter().find(|name| !name.is_empty()).unwrap_or("default");
        let is_account = |subject: &Value| {
            subject.kind() == "ServiceAccount"
                && subject.text("/name") == account
                && Some(subject.text("/namespace")) == workload.namespace.as_deref()
        };
        let grants_it = |binding: &&Value| {
            binding.is("rbac.authorization.k8s.io", "ClusterRoleBinding")
                && binding.text("/roleRef/name") == "cluster-admin"
                && binding.items("/subjects").iter().any(is_account)
        };
        self.objects.iter().find(grants_it).map(Object::reference)
    }
}
