//! Which API groups are Kubernetes' own.

pub const CERT_MANAGER: &str = "cert-manager.io";

/// The groups with a dot that kube-apiserver serves itself. The ending says nothing: the Gateway API and volume
/// snapshots are in `k8s.io` too, and come as CRDs with controllers of their own.
const BUILT_IN: [&str; 18] = [
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "authentication.k8s.io",
    "authorization.k8s.io",
    "certificates.k8s.io",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "events.k8s.io",
    "flowcontrol.apiserver.k8s.io",
    "internal.apiserver.k8s.io",
    "networking.k8s.io",
    "node.k8s.io",
    "rbac.authorization.k8s.io",
    "resource.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
    "storagemigration.k8s.io",
];

/// Whether the group is one of Kubernetes' own, and not that of a CRD or an aggregated API.
pub fn is_built_in(group: &str) -> bool {
    // The group of a CRD must have a dot.
    !group.contains('.') || BUILT_IN.contains(&group)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_add_on_in_kubernetes_domain_is_not_built_in() {
        assert!(["", "apps", "networking.k8s.io"].into_iter().all(is_built_in));
        assert!(!["gateway.networking.k8s.io", "snapshot.storage.k8s.io", "example.com"].into_iter().any(is_built_in));
    }
}
