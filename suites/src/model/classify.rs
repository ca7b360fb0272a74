//! The objects and finalizers that Kubernetes gives a meaning of their own.

use orphanproof_harness::kube::object::Object;
use orphanproof_harness::teardown::force::HOLD;
use serde_json::Value;

/// What an object is, whoever made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    /// A Lease, which its holder renews and nobody removes.
    Lease,
    /// Kubernetes puts it into every namespace.
    NamespaceDefault,
    /// The API server or its controllers derive it from a Service or a CRD.
    Derived,
    /// A Job, or a Pod that is not restarted.
    RunsOnce,
    /// A Pod that runs until it is deleted.
    LongRunningPod,
    Ordinary,
}

impl Class {
    pub fn of(object: &Value) -> Self {
        match (object.group(), object.kind(), object.name()) {
            ("coordination.k8s.io", "Lease", _) => Self::Lease,
            ("", "ServiceAccount", "default") | ("", "ConfigMap", "kube-root-ca.crt") => Self::NamespaceDefault,
            ("", "Endpoints", _)
            | ("networking.k8s.io", "IPAddress", _)
            | ("apiregistration.k8s.io", "APIService", _) => Self::Derived,
            ("batch", "Job", _) => Self::RunsOnce,
            ("", "Pod", _) if matches!(object.text("/spec/restartPolicy"), "Never" | "OnFailure") => Self::RunsOnce,
            ("", "Pod", _) => Self::LongRunningPod,
            _ => Self::Ordinary,
        }
    }
}

/// The name of the Certificate for which cert-manager has made a Secret.
pub(crate) fn certificate_of(object: &Value) -> Option<&str> {
    object["metadata"]["annotations"]["cert-manager.io/certificate-name"].as_str().filter(|_| object.is("", "Secret"))
}

/// Whether a finalizer belongs to Kubernetes or to the harness, and so not to the operator.
pub(crate) fn is_foreign(finalizer: &str) -> bool {
    [HOLD, "orphan", "foregroundDeletion", "customresourcecleanup.apiextensions.k8s.io"].contains(&finalizer)
        || ["kubernetes.io/", "batch.kubernetes.io/", "service.kubernetes.io/"].iter().any(|p| finalizer.starts_with(p))
}

/// The finalizers of an object that may be the operator's.
pub(crate) fn own_finalizers(object: &Value) -> Vec<&str> {
    object.finalizers().into_iter().filter(|finalizer| !is_foreign(finalizer)).collect()
}
