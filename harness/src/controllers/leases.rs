//! The Leases through which controllers elect a leader.

use serde_json::{Value, json};

use super::Controllers;
use crate::Result;
use crate::kube::api::absent_as_none;
use crate::kube::object::{Object, ObjectRef};

impl Controllers {
    /// Each Lease that a controller holds as a leader, and its holder.
    pub(super) fn leaders(&self) -> Vec<(ObjectRef, String)> {
        let written = self.recorder.operator_leases();
        let is_ours = |lease: &&Value| {
            let place = (lease.namespace().unwrap_or_default().to_owned(), lease.name().to_owned());
            lease.owner_references().is_empty() && (written.contains(&place) || self.is_holder(lease))
        };
        let leases = self.recorder.objects("coordination.k8s.io", "Lease", None);
        let held = leases.iter().filter(is_ours).map(|it| (it.reference(), it.text("/spec/holderIdentity").to_owned()));
        held.filter(|(_, holder)| !holder.is_empty()).collect()
    }

    /// Whether a controller's Pod holds this Lease.
    pub fn is_holder(&self, lease: &Value) -> bool {
        self.pods().iter().any(|pod| lease.text("/spec/holderIdentity").starts_with(pod.name()))
    }

    pub(super) fn holder(&self, lease: &ObjectRef) -> String {
        self.recorder.named(lease).map(|lease| lease.text("/spec/holderIdentity").to_owned()).unwrap_or_default()
    }

    /// The workloads that elect a leader through a Lease.
    pub async fn electing(&self) -> Result<Vec<ObjectRef>> {
        self.recorder.read_audit().await?;
        let (leaders, writers) = (self.leaders(), self.recorder.activity().lease_writers);
        let leads = |workload: &&ObjectRef| self.pods_of(workload).iter().any(|pod| holds_one_of(pod, &leaders));
        let by_name: Vec<_> = self.workloads().filter(leads).cloned().collect();
        if leaders.is_empty() || !by_name.is_empty() {
            return Ok(by_name);
        }
        // A `run:` process does not have its Pod's name as its host name.
        let by_user = self.workloads.iter().filter(|workload| writers.contains(&workload.user));
        Ok(by_user.map(|workload| workload.object.clone()).collect())
    }

    /// Does what a leader does when it steps down, so that nobody waits for its Lease to run out.
    pub(super) async fn vacate_leases(&self) -> Result<()> {
        let patch = json!({"spec": {"holderIdentity": "", "leaseDurationSeconds": 1}});
        for lease in &self.vacated {
            absent_as_none(self.api.merge(lease, "", &patch).await)?;
        }
        Ok(())
    }
}

/// Leaders go by their Pod's name, which may be followed by a separator and something random.
pub(super) fn is_identity_of(holder: &str, pod: &Value) -> bool {
    holder.strip_prefix(pod.name()).is_some_and(|rest| !rest.starts_with(|c: char| c.is_ascii_alphanumeric()))
}

pub(super) fn holds_one_of(pod: &Value, leaders: &[(ObjectRef, String)]) -> bool {
    leaders.iter().any(|(_, holder)| is_identity_of(holder, pod))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("manager-1", true)]
    #[case("manager-1_0b9e", true)]
    #[case("manager-10_0b9e", false)]
    fn a_holder_names_one_pod(#[case] holder: &str, #[case] is_it: bool) {
        assert_eq!(is_identity_of(holder, &json!({"metadata": {"name": "manager-1"}})), is_it);
    }
}
