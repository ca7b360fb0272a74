//! What an install's roles say about the operator.

use orphanproof_harness::kube::object::Object;
use serde_json::Value;

fn lists(rule: &Value, field: &str, wanted: &str) -> bool {
    rule.items(field).iter().any(|own| own == wanted)
}

fn rules(objects: &[Value]) -> impl Iterator<Item = &Value> {
    objects.iter().filter(|object| object.kind().ends_with("Role")).flat_map(|role| role.items("/rules"))
}

/// Whether a role among `objects` names the API group.
pub fn grants(objects: &[Value], group: &str) -> bool {
    rules(objects).any(|rule| lists(rule, "/apiGroups", group))
}

/// A namespace of the operator, if only RoleBindings give it access to its own kinds.
pub fn confined_to(objects: &[Value]) -> Option<&str> {
    let groups: Vec<&str> =
        objects.iter().filter(|object| object.is_crd()).map(|crd| crd.text("/spec/group")).collect();
    let gives_access = |binding: &&Value| {
        let (kind, name) = (binding.text("/roleRef/kind"), binding.text("/roleRef/name"));
        let is_own = |rule: &Value| groups.iter().chain(&["*"]).any(|group| lists(rule, "/apiGroups", group));
        let mut roles = objects.iter().filter(|role| role.kind() == kind && role.name() == name);
        name == "cluster-admin"
            || roles.any(|role| role.get("aggregationRule").is_some() || role.items("/rules").iter().any(is_own))
    };
    let bindings = |kind: &'static str| objects.iter().filter(move |object| object.kind() == kind).filter(gives_access);
    bindings("RoleBinding").next().filter(|_| bindings("ClusterRoleBinding").next().is_none())?.namespace()
}
