//! What the installer adds on the local cluster, so that an install works there.

use serde_json::{Value, json};

use super::ledger::Ledger;
use super::step::{self, Step};
use super::stubs::stub_crd;
use super::{ResolvedController, Site};
use crate::Result;
use crate::config::{Manifest, Scope};
use crate::kube::groups::CERT_MANAGER;
use crate::kube::object::{Object, RUN_LABEL};

fn scaffold(mut object: Value) -> Manifest {
    // A local cluster has one run, so the label's value need not tell runs apart.
    object["metadata"]["labels"][RUN_LABEL] = "local".into();
    Manifest { origin: "orphanproof".into(), object }
}

impl Site {
    /// The simulated node issues certificates itself, so cert-manager's kinds need only exist.
    pub(super) async fn stand_in_for_cert_manager(&self, ledger: &mut Ledger, steps: &[Step]) -> Result<()> {
        let is_used = steps.iter().flat_map(Step::objects).any(|manifest| manifest.object.group() == CERT_MANAGER);
        if self.cluster.node().is_none() || !is_used || has_cert_manager(steps) {
            return Ok(());
        }
        let mut crds = Vec::new();
        for kind in ["Certificate", "ClusterIssuer", "Issuer"] {
            let crd = scaffold(stand_in_crd(kind));
            if self.api.get(&crd.object.reference()).await?.is_none() {
                ledger.keep(crd.object.reference(), "it stands in for cert-manager");
                crds.push(crd);
            }
        }
        self.apply_all(ledger, crds.iter().collect()).await
    }

    /// Gives a controller that has no workload one of ours.
    pub(super) async fn host(&self, ledger: &mut Ledger, controller: &ResolvedController) -> Result<()> {
        let workload = &controller.workload;
        let namespace = workload.namespace.as_deref().unwrap_or("default");
        let account = format!("orphanproof-{}", workload.name);
        let mut support = vec![
            json!({
                "apiVersion": "v1", "kind": "ServiceAccount",
                "metadata": {"name": account, "namespace": namespace},
            }),
            json!({
                "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding",
                "metadata": {"name": format!("orphanproof:{namespace}:{}", workload.name)},
                "roleRef": {
                    "apiGroup": "rbac.authorization.k8s.io",
                    "kind": "ClusterRole", "name": "cluster-admin",
                },
                "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": namespace}],
            }),
        ];
        if self.api.get(&step::namespace(namespace)).await?.is_none() {
            let metadata = json!({"name": namespace});
            support.push(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
        }
        for object in &support {
            let why = "orphanproof made it for a controller that has no workload";
            ledger.keep(object.reference(), why);
        }
        let process = controller.process.as_ref();
        let container = process.and_then(|process| process.container.as_deref());
        let short_name: String = workload.name.chars().take(60).collect();
        let labels = json!({"orphanproof.dev/controller": short_name + "-0"});
        let mut hosted = json!({
            "apiVersion": "apps/v1", "kind": workload.kind,
            "metadata": {"name": workload.name, "namespace": namespace},
            "spec": {
                "replicas": 1,
                "selector": {"matchLabels": labels},
                "template": {"metadata": {"labels": labels}, "spec": {
                    "serviceAccountName": account,
                    "containers": [{
                        "name": container.unwrap_or("manager"),
                        "image": "orphanproof.invalid/process",
                        "env": [
                            {"name": "POD_NAME",
                             "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
                            {"name": "POD_NAMESPACE", "value": namespace},
                        ],
                    }],
                }},
            },
        });
        if workload.kind == "StatefulSet" {
            hosted["spec"]["serviceName"] = workload.name.clone().into();
        }
        let manifests: Vec<_> = support.into_iter().chain([hosted]).map(scaffold).collect();
        self.apply_all(ledger, manifests.iter().collect()).await
    }
}

pub(super) fn has_cert_manager(steps: &[Step]) -> bool {
    steps.iter().flat_map(Step::objects).any(|it| it.object.is_crd() && it.object.text("/spec/group") == CERT_MANAGER)
}

fn stand_in_crd(kind: &str) -> Value {
    let scope = if kind == "ClusterIssuer" { Scope::Cluster } else { Scope::Namespaced };
    stub_crd(CERT_MANAGER, &["v1"], kind, &(kind.to_lowercase() + "s"), scope)
}
