//! The ServiceAccounts, roles and bindings for a bundle's `permissions` and `clusterPermissions`.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::Bundle;
use super::render::Placement;
use crate::kube::object::Object;

const RBAC: &str = "rbac.authorization.k8s.io";

impl Bundle {
    pub(super) fn rbac(&self, Placement { namespace, target }: Placement) -> Vec<Value> {
        // By ServiceAccount, and by the namespace in which they hold.
        let mut rules = BTreeMap::<(&str, Option<&str>), Vec<Value>>::new();
        let places = match target {
            Some(target) => BTreeSet::from([Some(namespace), Some(target)]),
            None => BTreeSet::from([None]),
        };
        for (key, places) in [("permissions", places), ("clusterPermissions", BTreeSet::from([None]))] {
            for permission in self.csv.object["spec"]["install"]["spec"][key].items("") {
                let account = Some(permission.text("/serviceAccountName")).filter(|name| !name.is_empty());
                for &place in &places {
                    let rules = rules.entry((account.unwrap_or("default"), place)).or_default();
                    rules.extend_from_slice(permission.items("/rules"));
                    // OLM lets an operator whose Roles it has widened see the namespaces too.
                    if key == "permissions" && place.is_none() {
                        let verbs = ["get", "list", "watch"];
                        rules.push(json!({"apiGroups": [""], "resources": ["namespaces"], "verbs": verbs}));
                    }
                }
            }
        }
        let accounts = BTreeSet::from_iter(rules.keys().map(|(account, _)| *account).filter(|it| *it != "default"));
        let mut objects = Vec::from_iter(accounts.into_iter().map(|name| {
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "namespace": namespace}})
        }));
        for ((account, place), rules) in rules {
            // As in OLM each version has its own roles, so an upgrade takes no right from a Pod before it replaces it.
            let name = format!("{}-{account}", self.csv.object.name());
            let (kind, metadata) = match place {
                Some(place) => ("Role", json!({"name": name, "namespace": place})),
                None => ("ClusterRole", json!({"name": name})),
            };
            let api_version = format!("{RBAC}/v1");
            objects.push(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "rules": rules}));
            objects.push(json!({
                "apiVersion": api_version, "kind": format!("{kind}Binding"), "metadata": metadata,
                "roleRef": {"apiGroup": RBAC, "kind": kind, "name": name},
                "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": namespace}],
            }));
        }
        objects
    }
}
