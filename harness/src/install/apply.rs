//! Applies plain objects in an order that works.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use serde_json::{Value, json};

use super::Site;
use super::ledger::Ledger;
use super::step::{self, Step};
use crate::config::Manifest;
use crate::kube::api::{ApiError, ApiResult, absent_as_none};
use crate::kube::groups::is_built_in;
use crate::kube::object::{Object, ObjectRef};
use crate::{Context, Error, Result};

const CONCURRENT_REQUESTS: usize = 8;

/// The order of an install. An uninstall goes backwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    Definitions,
    Namespaces,
    /// Accounts, roles, settings, Services: all that a Pod may need.
    Support,
    Bindings,
    /// Other people's kinds, such as the Certificate that a webhook cannot start without.
    ForeignResources,
    Workloads,
    /// Once these exist, requests depend on a Pod that is only starting.
    Interceptors,
    OwnResources,
}

/// Groups objects by phase. Of an object that is given twice, the last counts.
pub(super) fn phases<'a>(manifests: &[&'a Manifest]) -> BTreeMap<Phase, Vec<&'a Manifest>> {
    let mut own_groups = BTreeSet::new();
    for Manifest { object, .. } in manifests {
        if object.is_crd() {
            own_groups.insert(object.text("/spec/group"));
        }
        let rules = (object.items("/webhooks").iter()).flat_map(|hook| hook.items("/rules"));
        let groups = rules.flat_map(|rule| rule.items("/apiGroups"));
        own_groups.extend(groups.filter_map(Value::as_str));
    }
    let phase = |object: &Value| match (object.group(), object.kind()) {
        (group, _) if !is_built_in(group) && own_groups.contains(group) => Phase::OwnResources,
        (group, _) if !is_built_in(group) => Phase::ForeignResources,
        (_, "CustomResourceDefinition") => Phase::Definitions,
        (_, "Namespace") => Phase::Namespaces,
        // The server drops a token whose account is not there.
        (_, "Secret") if object["type"] == "kubernetes.io/service-account-token" => Phase::Bindings,
        (_, "RoleBinding" | "ClusterRoleBinding") => Phase::Bindings,
        ("apps" | "batch", _) | (_, "Pod" | "ReplicationController") => Phase::Workloads,
        ("admissionregistration.k8s.io" | "apiregistration.k8s.io", _) => Phase::Interceptors,
        _ => Phase::Support,
    };
    let mut seen = BTreeSet::new();
    let mut phases = BTreeMap::<_, Vec<_>>::new();
    for &manifest in manifests.iter().rev() {
        if seen.insert(step::key_of(&manifest.object.reference())) {
            let phase = phase(&manifest.object);
            phases.entry(phase).or_default().push(manifest);
        }
    }
    phases.values_mut().for_each(|list| list.reverse());
    phases
}

impl Site {
    pub(super) async fn apply_all(&self, ledger: &Ledger, mut all: Vec<&Manifest>) -> Result<()> {
        if !self.cluster.is_exclusive() {
            all.retain(|manifest| !ledger.is_shared(&manifest.object.reference()));
        }
        let intercepted = (all.iter()).any(|m| step::is_webhook_configuration(&m.object));
        let bundled = ledger.steps.iter().filter_map(Step::bundle).flat_map(|bundle| &bundle.objects);
        let bundled = BTreeSet::from_iter(bundled.map(|manifest| &manifest.origin));
        for (phase, manifests) in phases(&all) {
            let has_pod = manifests.iter().any(|m| m.object.is("", "Pod"));
            if has_pod || (phase == Phase::OwnResources && intercepted) {
                self.need_controllers().await?;
            }
            for batch in manifests.chunks(CONCURRENT_REQUESTS) {
                let requests: Vec<_> = batch.iter().map(|m| self.apply(m, bundled.contains(&m.origin))).collect();
                try_join_all(requests).await?;
            }
            self.await_crds(manifests.iter().map(|m| &m.object).collect()).await?;
        }
        Ok(())
    }

    /// The object with a namespace if its kind has one, by the cluster's word. An unknown kind is left as it is.
    pub(super) async fn placed(&self, object: &Value, default: &str) -> Result<Value> {
        let mut object = object.clone();
        let resource = absent_as_none(self.api.resource(object.text("/apiVersion"), object.kind()).await)?;
        if let Some(resource) = resource {
            step::set_scope(&mut object, resource.namespaced, default);
        }
        Ok(object)
    }

    /// Where the object goes.
    pub(super) async fn locate(&self, object: &Value) -> Result<ObjectRef> {
        Ok(self.placed(object, "default").await?.reference())
    }

    /// A Namespace that exists is left as it is, since it may have labels for Pod security.
    pub(super) async fn make_namespace(&self, name: &str) -> Result<()> {
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        if self.api.get(&namespace.reference()).await?.is_none() {
            self.api.create(&namespace).await.context(format_args!("cannot create the Namespace {name}"))?;
        }
        Ok(())
    }

    async fn apply(&self, manifest: &Manifest, is_bundled: bool) -> Result<()> {
        let object = self.placed(&manifest.object, "default").await?;
        let mut patience = self.patience();
        loop {
            // Published bundles have stray fields, which OLM v0's way of writing drops and server-side apply refuses.
            let written = if is_bundled { self.api.put(&object).await } else { self.write(&object).await.map(drop) };
            let Err(error) = written else {
                return Ok(());
            };
            let message =
                self.shell.redact(&format!("{}: cannot apply {}: {error}", manifest.origin, object.reference()));
            if error.is_webhook_outage() {
                self.need_controllers().await?;
                self.resume_webhook_server().await?;
            } else if !error.message.contains("error looking up service account") {
                return Err(classify(&error, message));
            }
            patience.bear(message).await?;
        }
    }

    async fn write(&self, object: &Value) -> ApiResult<Value> {
        match self.api.apply(object).await {
            // `kubectl apply` takes a variable or a port that is listed twice; the server's does not.
            Err(error) if error.message.contains("duplicate entries for key") => match self.api.create(object).await {
                Err(error) if error.code == Some(409) => self.api.merge(&object.reference(), "", object).await,
                created => created,
            },
            applied => applied,
        }
    }

    /// A switch that began with the controllers scaled to zero cannot wait for their webhook.
    async fn resume_webhook_server(&self) -> Result<()> {
        let stopped = std::mem::take(&mut *self.stopped.lock());
        for workload in stopped {
            let live = self.api.get(&workload).await?;
            if live.is_some_and(|live| live["spec"]["replicas"] == 0) {
                let one = json!({"spec": {"replicas": 1}});
                self.api.merge(&workload, "/scale", &one).await?;
            }
        }
        Ok(())
    }
}

fn classify(error: &ApiError, message: String) -> Error {
    // The server calls an unknown field, or one of the wrong type, an internal error.
    let malformed = error.message.contains("failed to create typed patch object");
    match error.code {
        Some(404) if error.message.contains("does not serve") => {
            Error::Input(format!("{message}; if another project defines that kind, install it under `prerequisites`"))
        }
        Some(400 | 404 | 413 | 422) => Error::Input(message),
        _ if malformed => Error::Input(message),
        _ => Error::Environment(message),
    }
}
