//! Tells for whom a Job's Pod acts: for the operator or the installer, whichever made the Job.

use std::collections::HashMap;

use serde_json::Value;

use super::audit::Event;
use super::types::Party;
use crate::kube::object::Object;

/// By UID, the CronJobs, the Jobs and the Pods that run once.
#[derive(Default)]
pub(super) struct Jobs(HashMap<String, Party>);

impl Jobs {
    /// The party of the Pod whose token a request bears.
    pub fn party_of(&self, event: &Event) -> Option<Party> {
        self.0.get(event.user.extra.pod_uid.first()?).copied()
    }

    /// Takes in a request of `party`. The audit log has a Pod's creation before any request of that Pod.
    pub fn learn(&mut self, event: &Event, party: Party) {
        let (target, is_new) = (&event.object_ref, event.response_status.code == 201);
        let Some(made) = event.response_object.as_ref().filter(|_| is_new && target.subresource.is_empty()) else {
            return;
        };
        let runs_once = match (target.api_group.as_str(), target.resource.as_str()) {
            ("batch", _) => true,
            ("", "pods") => {
                let spec = made.spec.as_ref().and_then(|spec| serde_json::from_str::<Value>(spec.get()).ok());
                spec.is_some_and(|spec| spec["restartPolicy"] != "Always")
            }
            _ => false,
        };
        let inherited =
            || made.metadata.owner_references.iter().find_map(|owner| self.0.get(owner.text("/uid")).copied());
        let own = matches!(party, Party::Operator | Party::Installer).then_some(party);
        if let Some(party) = own.or_else(inherited).filter(|_| runs_once) {
            self.0.insert(made.metadata.uid.clone(), party);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn event(event: Value) -> Event {
        serde_json::from_str(&event.to_string()).unwrap()
    }

    #[rstest::rstest]
    #[case::a_hook(Party::Installer, "Never", Some(Party::Installer))]
    #[case::a_cleanup_job(Party::Operator, "OnFailure", Some(Party::Operator))]
    #[case::a_users_job(Party::Harness, "Never", None)]
    #[case::a_server(Party::Operator, "Always", None)]
    fn a_pod_acts_for_whoever_made_its_job(#[case] maker: Party, #[case] policy: &str, #[case] party: Option<Party>) {
        let creation = |group: &str, resource: &str, object: Value| {
            let target = json!({"apiGroup": group, "resource": resource});
            event(json!({"objectRef": target, "responseStatus": {"code": 201}, "responseObject": object}))
        };
        let mut jobs = Jobs::default();
        jobs.learn(&creation("batch", "jobs", json!({"metadata": {"uid": "job"}})), maker);
        let pod =
            json!({"metadata": {"uid": "pod", "ownerReferences": [{"uid": "job"}]}, "spec": {"restartPolicy": policy}});
        jobs.learn(&creation("", "pods", pod), Party::Kubernetes);
        let request = event(json!({"user": {"extra": {"authentication.kubernetes.io/pod-uid": ["pod"]}}}));
        assert_eq!(jobs.party_of(&request), party);
    }
}
