//! Joins the changes that the watches saw with the requests in the audit log.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use super::audit::Event;
use super::jobs::Jobs;
use super::managers::Managers;
use super::state::{Seen, State};
use super::types::{Actor, Evidence, Party, Request};
use super::writes::Writes;
use crate::kube::api::{HARNESS_AGENT, NODE_AGENT};
use crate::kube::object::Object;

/// How many refusals of one request are all kept. After that, one a second is.
const REPEATS_KEPT: u32 = 20;

/// What the operator has asked of the API server since a controller last started.
#[derive(Clone, Debug, Default)]
pub(crate) struct Activity {
    pub first_request: Option<Instant>,
    /// Its last try at changing more than a status or a Lease, whatever came of it.
    pub last_write: Option<Instant>,
    /// The groups and kinds that it has read.
    pub read: BTreeSet<(String, String)>,
    /// Those of its users that have written a Lease.
    pub lease_writers: BTreeSet<String>,
}

#[derive(Default)]
pub(super) struct Attribution {
    /// The user that the harness and its installers act as.
    pub administrator: String,
    pub operator_users: BTreeSet<String>,
    pub impersonated: BTreeSet<String>,
    /// The namespace and name of each Lease that the operator has written.
    pub leases: BTreeSet<(String, String)>,
    pub activity: Activity,
    pub managers: Managers,
    jobs: Jobs,
    writes: Writes,
    repeats: HashMap<(String, String, u16), (u32, Instant)>,
}

impl Attribution {
    pub fn forget_writes(&mut self) {
        self.writes = Writes::default();
        self.repeats.clear();
    }

    fn actor(&self, event: &Event) -> Actor {
        let (user, agent) = (event.user.username.as_str(), event.user_agent.as_str());
        let system = [
            "system:kube-",
            "system:node:",
            "system:apiserver",
            "system:k3s-",
            "k3s-",
            "system:serviceaccount:kube-system:local-path-",
            "system:serviceaccount:local-path-storage:local-path-provisioner-",
        ];
        let built_in = user.strip_prefix("system:serviceaccount:kube-system:").is_some()
            && (agent.starts_with("kube-") || agent.starts_with("k3s") || agent.contains("system:serviceaccount:"));
        let party = if let Some(party) = self.jobs.party_of(event) {
            party
        } else if self.operator_users.contains(user) {
            Party::Operator
        } else if agent == HARNESS_AGENT {
            Party::Harness
        } else if agent.ends_with("generic-garbage-collector") {
            Party::Collector
        } else if agent == NODE_AGENT || built_in || system.iter().any(|prefix| user.starts_with(prefix)) {
            Party::Kubernetes
        } else if user == self.administrator {
            Party::Installer
        } else {
            Party::Other
        };
        let impersonated = event.impersonated_user.as_ref().map(|user| user.username.clone());
        Actor { party, name: user.to_owned(), impersonated, evidence: Evidence::Audit }
    }

    /// Whether a refusal is worth a record, given how often it was seen.
    fn is_news(&mut self, event: &Event, at: Instant) -> bool {
        let path = event.uri.split('?').next().unwrap_or_default().to_owned();
        let key = (event.verb.clone(), path, event.response_status.code);
        let (count, last) = self.repeats.entry(key).or_insert((0, at));
        *count += 1;
        let news = *count <= REPEATS_KEPT || at > *last + Duration::from_secs(1);
        if news {
            *last = at;
        }
        news
    }
}

impl State {
    /// Takes in one audit event, which the server received at `at`.
    pub(super) fn audit(&mut self, event: Event, at: Instant) {
        let actor = self.attribution.actor(&event);
        self.attribution.jobs.learn(&event, actor.party);
        let is_read = matches!(event.verb.as_str(), "get" | "list" | "watch");
        // The end of a watch may come long after the process that began it has gone.
        if event.verb == "watch" && event.stage == "ResponseComplete" && event.response_status.code < 400 {
            return;
        }
        if !is_read {
            let target = &event.object_ref;
            self.written.insert(format!("{}.{}", target.resource, target.api_group));
            // Deleting a CRD removes its objects straight from storage.
            self.written.extend(target.name.clone().filter(|_| target.resource == "customresourcedefinitions"));
        }
        if actor.party == Party::Operator {
            self.audit_operator(&event, at, &actor, is_read);
        }
        let is_renewal =
            event.object_ref.resource == "leases" && actor.party == Party::Kubernetes && event.verb == "update";
        if !is_read && !is_renewal {
            self.attribution.writes.add(event, at, actor);
        }
    }

    fn audit_operator(&mut self, event: &Event, at: Instant, actor: &Actor, is_read: bool) {
        let (target, code) = (&event.object_ref, event.response_status.code);
        let resource = self.store.resource(&target.api_group, &target.resource);
        let attribution = &mut self.attribution;
        attribution.impersonated.extend(actor.impersonated.clone());
        attribution.activity.first_request.get_or_insert(at);
        if is_read && let Some(resource) = resource.filter(|_| code < 400 || code == 404) {
            attribution.activity.read.insert((target.api_group.clone(), resource.kind.clone()));
        }
        if !is_read && target.resource != "leases" && target.subresource != "status" {
            attribution.activity.last_write = attribution.activity.last_write.max(Some(at));
        }
        if !is_read && code < 400 && target.resource == "leases" {
            attribution.leases.extend(target.namespace.clone().zip(target.name.clone()));
            attribution.activity.lease_writers.insert(actor.name.clone());
        }
        let reaches_pod = matches!(target.subresource.as_str(), "exec" | "attach" | "portforward" | "proxy" | "log");
        // An operator that waits for a Pod keeps asking for it.
        let reads_pods = is_read && event.verb != "watch" && target.resource == "pods" && target.namespace.is_some();
        if (code >= 400 || reaches_pod || reads_pods)
            && attribution.is_news(event, at)
            && let Some(tape) = &mut self.tape
        {
            let request = Request {
                verb: event.verb.clone(),
                resource: format!("{}/{}", target.resource, target.subresource).trim_end_matches('/').to_owned(),
                // The audit log puts a Namespace inside itself.
                namespace: target.namespace.clone().filter(|_| resource.is_none_or(|r| r.namespaced)),
                name: target.name.clone(),
                kind: resource.map(|resource| resource.kind.clone()).unwrap_or_default(),
                api_version: resource.map_or_else(
                    || format!("{}/{}", target.api_group, target.api_version).trim_start_matches('/').to_owned(),
                    |resource| resource.api_version.clone(),
                ),
                code,
                message: event.response_status.message.clone(),
            };
            tape.requests.push((at, request));
        }
    }

    /// Gives each change its actor, where the evidence has come in.
    pub(super) fn attribute(&mut self, audited: bool) {
        let Some(tape) = &mut self.tape else { return };
        if !audited {
            return self.attribution.managers.attribute(&mut tape.changes);
        }
        let is_open = |seen: &&mut Seen| seen.change.by.as_ref().is_none_or(|by| by.evidence != Evidence::Audit);
        for seen in tape.changes.iter_mut().filter(is_open) {
            let object = &seen.change.object;
            let cache = self.store.caches.get(&(object.group().to_owned(), object.kind().to_owned()));
            // An aggregated API may be gone by now, and what was known of its writes still holds.
            seen.change.by = self.attribution.writes.writer(seen, cache).or(seen.change.by.take());
        }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::k3s("kube-system:local-path-provisioner-service-account", Party::Kubernetes)]
    #[case::kind("local-path-storage:local-path-provisioner-service-account", Party::Kubernetes)]
    #[case::a_neighbour("local-path-storage:default", Party::Other)]
    fn the_clusters_own_provisioner_is_part_of_kubernetes(#[case] account: &str, #[case] party: Party) {
        let mut event = Event { user_agent: "local-path-provisioner/v0.0.0".to_owned(), ..Event::default() };
        event.user.username = format!("system:serviceaccount:{account}");
        assert_eq!(Attribution::default().actor(&event).party, party);
    }
}
