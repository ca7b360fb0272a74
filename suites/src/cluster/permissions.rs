//! What RBAC lets the operator, and the Pods that did not run, do.

use std::collections::{BTreeMap, BTreeSet};

use orphanproof_harness::cluster::Simulated;
use orphanproof_harness::kube::api::Resource;
use orphanproof_harness::kube::groups::is_built_in;
use orphanproof_harness::kube::object::{Object, has_token, job_of};
use orphanproof_harness::kube::rbac::{Rights, account_user};
use orphanproof_harness::record::Change;

use super::Session;
use crate::journal::{Journal, What};

impl Session {
    /// Each served kind on which the operator may use one of `verbs`, and where. `None` stands for the whole cluster.
    pub fn kinds_allowed(&self, verbs: &[&str]) -> Vec<(Resource, BTreeSet<Option<String>>)> {
        let rights = self.controllers.rights();
        let with_scopes = |resource: Resource| {
            let scopes = verbs.iter().flat_map(|verb| rights.scopes(verb, resource.group(), &resource.plural));
            let scopes = scopes.filter(|scope| resource.namespaced || scope.is_none());
            let scopes = BTreeSet::from_iter(scopes.map(|scope| scope.map(str::to_owned)));
            (!scopes.is_empty() && resource.kind != "Lease").then_some((resource, scopes))
        };
        self.recorder.resources().into_iter().filter_map(with_scopes).collect()
    }

    /// Those that no garbage collector removes with a namespaced owner come first, and those that are not served last.
    pub(super) fn creatable_kinds(&self) -> Vec<String> {
        let mut allowed = Vec::from_iter(self.kinds_allowed(&["create"]).into_iter().map(|(resource, _)| resource));
        // A role with wildcards allows dozens of kinds that no operator makes.
        let is_rare =
            |it: &Resource| is_built_in(it.group()) && !["", "apps", "rbac.authorization.k8s.io"].contains(&it.group());
        allowed.sort_by_cached_key(|it| (it.namespaced, is_rare(it), it.kind.clone()));
        let (rights, served) = (self.controllers.rights(), self.recorder.resources());
        let named = BTreeSet::from_iter(rights.named_resources("create"));
        // Some roles name an API version in place of a group, which grants nothing.
        let named = named.into_iter().filter(|(group, _)| !group.contains('/'));
        let unserved = named.filter(|(group, _)| !is_built_in(group) && served.iter().all(|it| it.group() != *group));
        let kinds =
            allowed.into_iter().map(|it| it.kind).chain(unserved.map(|(group, plural)| format!("{plural}.{group}")));
        kinds.filter(|_| !self.is_rbac_untested).collect()
    }

    /// Writes into a journal's header which of its Pods have run, and which others had a token that lets them write.
    pub(super) fn describe_pods(&self, journal: &mut Journal) {
        let Some(node) = self.cluster.node() else { return };
        let simulated = node
            .simulations()
            .into_iter()
            .filter(|it| matches!(it.what, Simulated::PodReady | Simulated::JobCompleted));
        let (simulated, jobs_run) = (BTreeSet::from_iter(simulated.map(|it| it.object)), node.jobs());
        let mut by_user: BTreeMap<[String; 1], BTreeSet<String>> = BTreeMap::new();
        for entry in &journal.entries {
            if let What::Change(Change { object: pod, .. }) = &entry.what
                && pod.is("", "Pod")
                && has_token(pod)
            {
                let user = account_user(pod.namespace().unwrap_or_default(), pod.text("/spec/serviceAccountName"));
                // A Job whose image is still on its way has not run either.
                let is_waiting = || pod["spec"]["restartPolicy"] != "Always" && self.recorder.exists(pod.uid());
                if jobs_run.contains(&job_of(pod)) {
                    journal.header.pods_run.insert(pod.uid().to_owned());
                } else if simulated.contains(&job_of(pod)) || is_waiting() {
                    by_user.entry([user]).or_default().insert(pod.uid().to_owned());
                }
            }
        }
        let rights = self.recorder.rights(by_user.keys().map(|user| &user[..]));
        let pods = by_user.into_values().zip(rights.iter().map(Rights::may_write));
        journal.header.pods_with_rights = pods.filter(|(_, may_write)| *may_write).flat_map(|(pods, _)| pods).collect();
    }
}
