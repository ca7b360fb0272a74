//! Kinds that hold objects and cannot be watched, as OpenShift has. One can hide a leak only if the operator may create it.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::Recorder;
use crate::kube::api::Resource;
use crate::kube::object::Object;

impl Recorder {
    /// A gap for each of `kinds` that the operator may create.
    pub(super) async fn unwatchable_gaps(&self, kinds: &[Resource]) -> Vec<String> {
        let mut gaps = Vec::new();
        for kind in kinds {
            for user in self.operator_users() {
                if self.may_create(&user, kind).await {
                    let Resource { kind, api_version, .. } = kind;
                    gaps.push(format!("{kind} in {api_version} cannot be watched, and {user} may create it"));
                }
            }
        }
        gaps
    }

    /// Asks the API server. With no answer, the user may.
    async fn may_create(&self, user: &str, kind: &Resource) -> bool {
        let mut groups = vec!["system:authenticated".to_owned()];
        if let Some((namespace, _)) = user.strip_prefix("system:serviceaccount:").and_then(|it| it.split_once(':')) {
            groups.extend(["system:serviceaccounts".to_owned(), format!("system:serviceaccounts:{namespace}")]);
        }
        // The empty name asks about every namespace. A right in only some comes from a RoleBinding there.
        let mut namespaces = BTreeSet::from([String::new()]);
        if kind.namespaced {
            let is_meant = |subject: &Value| match subject.text("/name") {
                name if subject.kind() == "Group" => groups.iter().any(|group| group == name),
                name => user == name || user.ends_with(&format!(":{name}")),
            };
            let bindings = self.objects("rbac.authorization.k8s.io", "RoleBinding", None);
            let bindings = bindings.iter().filter(|binding| binding.items("/subjects").iter().any(is_meant));
            namespaces.extend(bindings.filter_map(Object::namespace).map(str::to_owned));
        }
        for namespace in namespaces {
            let request =
                json!({"verb": "create", "group": kind.group(), "resource": kind.plural, "namespace": namespace});
            let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview",
                "spec": {"user": user, "groups": groups, "resourceAttributes": request}});
            if !self.shared.api.create(&review).await.is_ok_and(|review| review["status"]["allowed"] == false) {
                return true;
            }
        }
        false
    }
}
