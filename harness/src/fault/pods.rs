//! Points the controllers' real Pods at the proxy, in a mutating webhook. Their workloads stay as they were installed.

use serde_json::{Value, json};

use crate::kube::object::{Object, ObjectRef, workload_of};

/// Holds the authorities that the Pod is to trust, so that it needs no further object.
const TRUST_ANNOTATION: &str = "orphanproof.dev/ca";
/// The ConfigMap from which a Pod gets the API server's authority.
pub(super) const ROOT_CA: &str = "kube-root-ca.crt";

/// Which Pods go to the proxy, and how they find it.
pub(super) struct Redirection {
    pub workloads: Vec<ObjectRef>,
    pub proxy: std::net::SocketAddr,
    /// The proxy's authority and the cluster's, which a client that dials the API server by name still needs.
    pub trusted_pem: String,
}

impl Redirection {
    /// The webhook's own fields, beside those that all of the injector's have.
    pub fn webhook(&self) -> Value {
        let namespaces: Vec<_> = self.workloads.iter().map(|workload| &workload.namespace).collect();
        json!({
            "name": "proxy.orphanproof.dev",
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
            "namespaceSelector": {"matchExpressions": [
                {"key": "kubernetes.io/metadata.name", "operator": "In", "values": namespaces},
            ]},
        })
    }

    /// A Pod as it must be to talk through the proxy. Any other than a controller's stays as it is.
    pub fn apply(&self, pod: &Value) -> Value {
        let mut changed = pod.clone();
        let is_controller = workload_of(pod).is_some_and(|workload| self.workloads.contains(&workload));
        if is_controller && trust_annotation(&mut changed) {
            changed["metadata"]["annotations"][TRUST_ANNOTATION] = self.trusted_pem.as_str().into();
            for field in ["initContainers", "containers"] {
                list_at(&mut changed, &format!("/spec/{field}")).for_each(|container| self.set_address(container));
            }
        }
        changed
    }

    fn set_address(&self, container: &mut Value) {
        let (host, port) = (self.proxy.ip().to_string(), self.proxy.port().to_string());
        let address = [("HOST", &host), ("PORT", &port), ("PORT_HTTPS", &port)]
            .map(|(name, value)| json!({"name": format!("KUBERNETES_SERVICE_{name}"), "value": value}));
        let others = container.items("/env").iter().filter(|own| address.iter().all(|it| it["name"] != own["name"]));
        container["env"] = address.iter().chain(others).cloned().collect();
    }
}

/// Fills the Pod's `ca.crt` from its annotation. Returns whether it has such a file.
fn trust_annotation(pod: &mut Value) -> bool {
    let sources = list_at(pod, "/spec/volumes").flat_map(|volume| list_at(volume, "/projected/sources"));
    let mut has_file = false;
    for source in sources.filter(|source| source.text("/configMap/name") == ROOT_CA) {
        let path = source["configMap"]["items"][0]["path"].as_str().unwrap_or("ca.crt");
        let field = json!({"apiVersion": "v1", "fieldPath": format!("metadata.annotations['{TRUST_ANNOTATION}']")});
        *source = json!({"downwardAPI": {"items": [{"path": path, "fieldRef": field}]}});
        has_file = true;
    }
    has_file
}

fn list_at<'v>(value: &'v mut Value, pointer: &str) -> impl Iterator<Item = &'v mut Value> + use<'v> {
    value.pointer_mut(pointer).and_then(Value::as_array_mut).into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pod(replica_set: &str, volumes: Value) -> Value {
        let env = json!([{"name": "KUBERNETES_SERVICE_HOST", "value": "10.0.0.1"}, {"name": "LEVEL", "value": "1"}]);
        json!({
            "metadata": {"namespace": "system", "ownerReferences": [{"kind": "ReplicaSet", "name": replica_set}]},
            "spec": {"containers": [{"name": "manager", "env": env}], "volumes": volumes},
        })
    }

    #[test]
    fn only_a_controller_that_can_be_made_to_trust_the_proxy_goes_there() {
        let redirection = Redirection {
            workloads: vec![ObjectRef::new("apps/v1", "Deployment", Some("system"), "manager")],
            proxy: "172.18.0.1:4443".parse().unwrap(),
            trusted_pem: "both".to_owned(),
        };
        let token =
            json!([{"projected": {"sources": [{"serviceAccountToken": {}}, {"configMap": {"name": ROOT_CA}}]}}]);
        for untouched in [pod("operand-5d8f", token.clone()), pod("manager-5d8f", json!([]))] {
            assert_eq!(redirection.apply(&untouched), untouched);
        }
        let changed = redirection.apply(&pod("manager-5d8f", token));
        let values = changed.items("/spec/containers/0/env").iter().map(|variable| variable.text("/value"));
        assert_eq!(Vec::from_iter(values), ["172.18.0.1", "4443", "4443", "1"]);
        assert_eq!(changed["metadata"]["annotations"][TRUST_ANNOTATION], "both");
        assert_eq!(changed.text("/spec/volumes/0/projected/sources/1/downwardAPI/items/0/path"), "ca.crt");
    }
}
