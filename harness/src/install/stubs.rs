//! Stub CRDs, for kinds whose own project is not installed.

use serde_json::{Value, json};

use super::step::{self, Step};
use super::{Change, Installer, Site};
use crate::config::{Manifest, Scope, StandInKind};
use crate::kube::api::absent_as_none;
use crate::kube::object::{Object, ObjectRef, defines, group_of};
use crate::{Error, Result};

/// The API server refuses a CRD in or below these groups unless it says whether Kubernetes has approved it.
const PROTECTED_GROUPS: [&str; 2] = [".k8s.io", ".kubernetes.io"];

/// A CRD that takes any content, and has a status subresource.
pub(super) fn stub_crd(group: &str, versions: &[&str], kind: &str, plural: &str, scope: Scope) -> Value {
    let version = |(index, name): (usize, &&str)| {
        json!({
            "name": name, "served": true, "storage": index == 0, "subresources": {"status": {}},
            "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
        })
    };
    let mut crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group, "scope": scope, "names": {"kind": kind, "plural": plural},
            "versions": Vec::from_iter(versions.iter().enumerate().map(version)),
        },
    });
    if PROTECTED_GROUPS.iter().any(|protected| format!(".{group}").ends_with(protected)) {
        crd["metadata"]["annotations"]["api-approved.kubernetes.io"] = "unapproved, a stub for a test".into();
    }
    crd
}

/// One CRD for each kind, with all its versions.
pub(super) fn stubs_of(kinds: &[StandInKind]) -> Vec<Manifest> {
    let mut stubs = Vec::new();
    for (index, first) in kinds.iter().enumerate() {
        let group = group_of(&first.api_version);
        let is_same = |other: &&StandInKind| other.kind == first.kind && group_of(&other.api_version) == group;
        if !kinds[..index].iter().any(|other| is_same(&other)) {
            let versions: Vec<_> =
                kinds.iter().filter(is_same).filter_map(|kind| kind.api_version.rsplit('/').next()).collect();
            let object = stub_crd(group, &versions, &first.kind, &first.plural, first.scope);
            stubs.push(Manifest { origin: first.origin.clone(), object });
        }
    }
    stubs
}

/// The CRD of `steps` that defines the same kind as `stub`.
pub(super) fn real_crd<'a>(stub: &Manifest, steps: &'a [Step]) -> Option<&'a Manifest> {
    let is_same =
        |crd: &Value| ["/spec/group", "/spec/names/kind"].iter().all(|at| crd.text(at) == stub.object.text(at));
    steps.iter().flat_map(Step::objects).find(|manifest| manifest.object.is_crd() && is_same(&manifest.object))
}

/// Whether `steps` have objects of the stub's kind, and do not define it themselves.
pub(super) fn is_needed_by(stub: &Manifest, steps: &[Step]) -> bool {
    let mut objects = steps.iter().flat_map(Step::objects);
    objects.any(|manifest| defines(&stub.object, &manifest.object)) && real_crd(stub, steps).is_none()
}

impl Installer {
    /// The stub CRDs that were installed for `standIns.kinds`. They are removed with the prerequisites.
    pub fn stubs(&self) -> &[ObjectRef] {
        &self.stubs
    }

    /// Installs those of `stubs` whose kind the cluster does not serve.
    pub(super) async fn install_stubs(&mut self, stubs: Vec<Manifest>) -> Result<()> {
        let mut missing = Vec::new();
        for stub in stubs {
            if !self.site.serves(&stub).await? {
                missing.push(stub);
            }
        }
        if missing.is_empty() {
            return Ok(());
        }
        self.site.progress.step("installing stub CRDs");
        self.stubs.extend(missing.iter().map(|stub| stub.object.reference()));
        let (site, ledger, steps) = (&self.site, &mut self.prerequisites, [Step::Objects(missing)]);
        site.claim(ledger, &steps, "leave it out of `standIns.kinds`").await?;
        site.take_step(ledger, &Change::fresh(&steps), 0).await?;
        site.seal_receipt(ledger).await
    }
}

impl Site {
    /// Fails if the stub would replace a real CRD, which would change other people's objects.
    async fn serves(&self, stub: &Manifest) -> Result<bool> {
        let (crd, kind) = (stub.object.reference(), stub.object.text("/spec/names/kind"));
        for version in step::served_versions(&stub.object) {
            if absent_as_none(self.api.resource(&version, kind).await)?.is_some() {
                continue;
            }
            let Some(real) = self.api.get(&crd).await? else { return Ok(false) };
            return Err(Error::Input(format!(
                "{}: the cluster has {crd}, which does not serve {kind} in {version}, and a stub cannot replace it; \
                 it serves {} in [{}]",
                stub.origin,
                real.text("/spec/names/kind"),
                step::served_versions(&real).join(", ")
            )));
        }
        Ok(true)
    }
}
