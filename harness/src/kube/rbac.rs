//! What RBAC lets a ServiceAccount do.

use serde_json::Value;

use super::object::Object;

pub(crate) const GROUP: &str = "rbac.authorization.k8s.io";
pub(crate) const KINDS: [&str; 4] = ["ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"];

const WRITE_VERBS: [&str; 5] = ["create", "update", "patch", "delete", "deletecollection"];
/// Every client may ask who it is, and what it may do.
const REVIEW_GROUPS: [&str; 2] = ["authentication.k8s.io", "authorization.k8s.io"];
/// No deletion depends on these.
const BOOKKEEPING: [&str; 2] = ["events", "leases"];

/// The rules that are bound to some users, each with the namespace to which a RoleBinding confines it.
#[derive(Default)]
pub struct Rights(Vec<(Option<String>, Value)>);

/// The user that a ServiceAccount is.
pub fn account_user(namespace: &str, name: &str) -> String {
    format!("system:serviceaccount:{namespace}:{name}")
}

impl Rights {
    /// `objects` are the roles and bindings of a cluster.
    pub(crate) fn of(users: &[String], objects: &[Value]) -> Self {
        let mut rules = Vec::new();
        for binding in objects {
            let is_bound = |subject: &Value| users.iter().any(|user| stands_for(subject, binding, user));
            if binding.items("/subjects").iter().any(is_bound) {
                let is_its_role = |role: &&Value| {
                    role.kind() == binding.text("/roleRef/kind")
                        && role.name() == binding.text("/roleRef/name")
                        && role.namespace().is_none_or(|namespace| Some(namespace) == binding.namespace())
                };
                let own = objects.iter().filter(is_its_role).flat_map(|role| role.items("/rules"));
                rules.extend(own.map(|rule| (binding.namespace().map(str::to_owned), rule.clone())));
            }
        }
        Self(rules)
    }

    /// Whether any object may be written, apart from Events and Leases.
    pub fn may_write(&self) -> bool {
        let has_other = |rule: &Value, field, known: &[&str]| words(rule, field).any(|word| !known.contains(&word));
        self.0.iter().any(|(_, rule)| {
            WRITE_VERBS.iter().any(|verb| lists(rule, "/verbs", verb))
                && has_other(rule, "/apiGroups", &REVIEW_GROUPS)
                && has_other(rule, "/resources", &BOOKKEEPING)
        })
    }

    /// Where a verb is allowed on objects of any name. `None` stands for the whole cluster.
    pub fn scopes(&self, verb: &str, group: &str, plural: &str) -> Vec<Option<&str>> {
        let rules = self.with_verb(verb);
        let rules = rules.filter(|(_, rule)| lists(rule, "/apiGroups", group) && lists(rule, "/resources", plural));
        rules.map(|(namespace, _)| namespace.as_deref()).collect()
    }

    /// The group and plural of each resource that a rule with this verb spells out.
    pub fn named_resources(&self, verb: &str) -> Vec<(&str, &str)> {
        let mut named = Vec::new();
        for (_, rule) in self.with_verb(verb) {
            for group in words(rule, "/apiGroups").filter(|group| *group != "*" && !REVIEW_GROUPS.contains(group)) {
                let plurals =
                    words(rule, "/resources").filter(|it| !it.contains(['*', '/']) && !BOOKKEEPING.contains(it));
                named.extend(plurals.map(|plural| (group, plural)));
            }
        }
        named
    }

    fn with_verb(&self, verb: &str) -> impl Iterator<Item = &(Option<String>, Value)> {
        self.0.iter().filter(move |(_, rule)| lists(rule, "/verbs", verb) && rule.items("/resourceNames").is_empty())
    }
}

fn stands_for(subject: &Value, binding: &Value, user: &str) -> bool {
    let name = subject.text("/name");
    match subject.kind() {
        "ServiceAccount" => {
            let namespace = subject["namespace"].as_str().or(binding.namespace());
            user == account_user(namespace.unwrap_or_default(), name)
        }
        "Group" => {
            let namespace = name.strip_prefix("system:serviceaccounts:");
            ["system:authenticated", "system:serviceaccounts"].contains(&name)
                || namespace.is_some_and(|namespace| user.starts_with(&account_user(namespace, "")))
        }
        _ => name == user,
    }
}

fn words<'r>(rule: &'r Value, field: &str) -> impl Iterator<Item = &'r str> + use<'r> {
    rule.items(field).iter().filter_map(Value::as_str)
}

fn lists(rule: &Value, field: &str, wanted: &str) -> bool {
    words(rule, field).any(|word| word == wanted || word == "*")
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    fn rights(subject: Value, rule: Value) -> Rights {
        let role = json!({"kind": "ClusterRole", "metadata": {"name": "r"}, "rules": [rule]});
        let binding = json!({"kind": "RoleBinding", "metadata": {"name": "b", "namespace": "shop"},
            "roleRef": {"kind": "ClusterRole", "name": "r"}, "subjects": [subject]});
        Rights::of(&[account_user("shop", "job")], &[role, binding])
    }

    #[rstest]
    #[case(json!({"kind": "ServiceAccount", "name": "job"}), true)]
    #[case(json!({"kind": "ServiceAccount", "name": "job", "namespace": "other"}), false)]
    #[case(json!({"kind": "Group", "name": "system:serviceaccounts:shop"}), true)]
    #[case(json!({"kind": "Group", "name": "system:serviceaccounts:sho"}), false)]
    #[case(json!({"kind": "User", "name": "system:serviceaccount:shop:job"}), true)]
    fn a_binding_reaches_an_account_by_its_name_or_its_group(#[case] subject: Value, #[case] is_bound: bool) {
        let rights = rights(subject, json!({"apiGroups": ["*"], "resources": ["secrets"], "verbs": ["*"]}));
        assert_eq!(rights.scopes("delete", "", "secrets"), Vec::from_iter(is_bound.then_some(Some("shop"))));
        assert!(rights.scopes("delete", "", "pods").is_empty());
    }

    #[rstest]
    #[case("", "pods", "patch", true)]
    #[case("", "pods", "list", false)]
    #[case("", "events", "create", false)]
    #[case("authorization.k8s.io", "selfsubjectaccessreviews", "create", false)]
    fn reads_events_and_reviews_are_no_writes(
        #[case] group: &str,
        #[case] resource: &str,
        #[case] verb: &str,
        #[case] may_write: bool,
    ) {
        let rule = json!({"apiGroups": [group], "resources": [resource], "verbs": [verb]});
        assert_eq!(rights(json!({"kind": "Group", "name": "system:authenticated"}), rule).may_write(), may_write);
    }
}
