//! Removes what a case has left, with as much force as the cluster can bear.
//!
//! Behind the simulated node there is nothing real, so every finalizer is stripped. On any other cluster a
//! finalizer may be all that releases a disk or a load balancer, so only the operator's and the harness's are.

use std::collections::BTreeSet;

use orphanproof_harness::Result;
use orphanproof_harness::kube::groups::is_built_in;
use orphanproof_harness::kube::object::Object;
use orphanproof_harness::record::{Evidence, Op, Party};
use orphanproof_harness::teardown::force::{self, HOLD};
use orphanproof_harness::teardown::{infrastructure, revert};
use serde_json::Value;

use super::Session;
use crate::model::Model;
use crate::model::classify::is_foreign;
use crate::model::history::ObjectHistory;

/// Whose each finalizer is, as far as the run has seen.
#[derive(Clone, Default)]
pub(super) struct Finalizers {
    /// The audit log shows the operator adding these to objects that existed, or a sample promises them.
    operators: BTreeSet<String>,
    /// The operator's field manager added these. Other controllers may share it, as with kubebuilder's `manager`.
    presumed: BTreeSet<String>,
    /// Another controller added these.
    others: BTreeSet<String>,
    /// These were on objects of Kubernetes' own kinds when the operator created them.
    created_with: BTreeSet<String>,
    /// The API groups of the owners, apart from Kubernetes' own.
    groups: BTreeSet<String>,
    /// The kinds that the operator's install defines, as `Kind.group`.
    kinds: BTreeSet<String>,
}

impl Finalizers {
    pub fn learn(&mut self, model: &Model) {
        let groups = model.owners().map(|owner| owner.name.group().to_owned());
        self.groups.extend(groups.filter(|group| !is_built_in(group)));
        for history in &model.objects {
            // On another operator's kind it may be that operator's, as with an Argo CD Application.
            let creation = history.creation().filter(|it| it.by_operator() && is_built_in(history.name.group()));
            self.created_with.extend(creation.iter().flat_map(|it| it.finalizers()).map(str::to_owned));
            for (before, write) in history.writes().filter(|(_, write)| write.op == Some(Op::Modified)) {
                let is_guess = write.by.is_some_and(|by| by.evidence == Evidence::ManagedFields);
                let known = match write.party() {
                    Some(Party::Operator) if is_guess => &mut self.presumed,
                    Some(Party::Operator) => &mut self.operators,
                    Some(Party::Other | Party::Background | Party::Kubernetes) => &mut self.others,
                    _ => continue,
                };
                let added = write.finalizers().into_iter().filter(|it| !before.finalizers().contains(it));
                known.extend(added.map(str::to_owned));
            }
        }
    }

    /// Whether a finalizer on a live object is the harness's or the operator's. In doubt, it is not.
    fn may_strip(&self, object: &Value, finalizer: &str) -> bool {
        if is_foreign(finalizer) || self.others.contains(finalizer) {
            return finalizer == HOLD;
        }
        // What a mutating webhook adds to a request is in nobody's managed fields.
        let was_requested = (object.items("/metadata/managedFields").iter())
            .any(|entry| entry["fieldsV1"]["f:metadata"]["f:finalizers"][format!("v:\"{finalizer}\"")].is_object());
        let is_named_after =
            |group: &String| finalizer.split('/').any(|part| part == group || part.ends_with(&format!(".{group}")));
        self.operators.contains(finalizer)
            || (self.presumed.contains(finalizer) && !self.may_be_billed(object))
            || (self.created_with.contains(finalizer) && was_requested)
            || self.groups.iter().any(|group| object.group() == group || is_named_after(group))
    }

    /// Whether another controller may keep something outside the cluster for this object.
    fn may_be_billed(&self, object: &Value) -> bool {
        match (object.group(), object.kind()) {
            ("", "PersistentVolumeClaim" | "PersistentVolume" | "Service")
            | ("networking.k8s.io", "Ingress")
            | ("storage.k8s.io" | "snapshot.storage.k8s.io" | "gateway.networking.k8s.io", _) => true,
            (group, kind) => !is_built_in(group) && !self.kinds.contains(&format!("{kind}.{group}")),
        }
    }
}

impl Session {
    pub fn may_have_infrastructure(&self) -> bool {
        self.cluster.node().is_none()
    }

    fn known_finalizers(&self) -> Finalizers {
        let journal = self.journal_as_is();
        let mut finalizers = self.finalizers.lock();
        finalizers.learn(&Model::of(&journal));
        finalizers.operators.extend(self.setup.config.samples.iter().flat_map(|sample| sample.finalizers.clone()));
        finalizers.kinds.clone_from(&self.kinds_installed);
        finalizers.clone()
    }

    /// A webhook or an APIService whose server is gone stands in the way of other requests.
    pub(super) fn blocks_removals(&self, uid: &str) -> bool {
        self.recorder.object(uid).is_some_and(|object| object["webhooks"].is_array() || object["kind"] == "APIService")
    }

    /// Deletes the objects with these UIDs, without waiting for the operator to finalize them.
    pub async fn force_remove(&self, uids: impl IntoIterator<Item = String>) -> Result<()> {
        let uids = uids.into_iter().filter(|uid| !self.is_left_alone(uid));
        let (first, rest): (Vec<_>, Vec<_>) = uids.partition(|uid| self.blocks_removals(uid));
        for uids in [first, rest].iter().filter(|uids| !uids.is_empty()) {
            if self.may_have_infrastructure() {
                let known = self.known_finalizers();
                let may_strip = |object: &Value, finalizer: &str| known.may_strip(object, finalizer);
                let left = infrastructure::remove(&self.api, &self.recorder, uids, may_strip).await?;
                self.left_alone.lock().extend(left);
            } else {
                force::remove(&self.api, &self.recorder, uids).await?;
            }
        }
        Ok(())
    }

    /// Puts an object back as it was, apart from the finalizers that other controllers have added since.
    /// On a shared cluster, only the operator's own edits are taken back.
    pub(super) async fn put_back(&self, mut initial: Value) -> Result<()> {
        if !self.cluster.is_exclusive() {
            return revert::revert(&self.api, &self.recorder, &initial).await;
        }
        if let Some(now) = self.recorder.object(initial.uid()).filter(|_| self.may_have_infrastructure()) {
            let (known, before) = (self.known_finalizers(), initial.finalizers());
            let added = now.finalizers().into_iter().filter(|it| !before.contains(it) && !known.may_strip(&now, it));
            initial["metadata"]["finalizers"] = before.iter().copied().chain(added).collect();
        }
        force::put_back(&self.api, &initial).await
    }

    /// Marks the retained volumes of a need's claim or of the install's. They are no leftovers, but they stay too.
    pub(super) fn leave_retained_volumes(&self, model: &Model) {
        let is_ours = |claim: &ObjectHistory| {
            claim.creation().is_some_and(|it| matches!(it.party(), Some(Party::Harness | Party::Installer)))
        };
        let created = model.objects.iter().filter(|it| it.is("", "PersistentVolume") && it.creation().is_some());
        let volumes = created.filter_map(|history| self.recorder.object(history.uid())).filter(|volume| {
            self.may_have_infrastructure()
                && infrastructure::is_volume(volume)
                && volume["spec"]["persistentVolumeReclaimPolicy"] == "Retain"
                && model.by_uid(volume.text("/spec/claimRef/uid")).is_some_and(is_ours)
        });
        self.left_alone.lock().extend(Vec::from_iter(volumes.map(|volume| volume.uid().to_owned())));
    }

    /// Whether an earlier removal has given up on this object.
    pub(super) fn is_left_alone(&self, uid: &str) -> bool {
        self.left_alone.lock().contains(uid)
    }

    /// A note for each object that could not be removed safely, and is still there.
    pub(super) async fn left_behind(&self) -> Vec<String> {
        let objects: Vec<_> = self.left_alone.lock().iter().filter_map(|uid| self.recorder.object(uid)).collect();
        let mut notes = Vec::new();
        for seen in objects {
            // The watch may lag. If the cluster does not answer, what was last seen is the best that is known.
            let now = self.api.get(&seen.reference()).await.unwrap_or(Some(seen));
            notes.extend(
                now.map(|it| format!("{} was left behind: {}.", it.reference(), infrastructure::why_left(&it))),
            );
        }
        notes
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;
    use crate::journal::Role;
    use crate::verdict::tests::{Story, held_by, object, object_with};

    #[rstest]
    #[case::the_harnesss("Service", HOLD, true)]
    #[case::added_by_the_operator("Service", "added", true)]
    #[case::requested_by_the_operator("Service", "requested", true)]
    #[case::named_after_the_owners_group("Service", "example.com/unseen", true)]
    #[case::named_after_a_longer_group("Service", "example.com.cloud.test/unseen", false)]
    #[case::on_the_operators_kind("Widget", "unseen", true)]
    #[case::a_load_balancers("Service", "service.kubernetes.io/load-balancer-cleanup", false)]
    #[case::added_by_a_provisioner("Service", "disks.example.com/release", false)]
    #[case::added_to_the_owner_by_another("Widget", "disks.example.com/release", false)]
    #[case::injected_by_a_webhook("Service", "injected", false)]
    #[case::set_for_another_operator("Service", "resources.cd.test", false)]
    #[case::never_seen("Service", "unseen", false)]
    fn only_the_operators_and_the_harnesss_finalizers_may_be_stripped(
        #[case] kind: &str,
        #[case] finalizer: &str,
        #[case] expected: bool,
    ) {
        let mut story = Story::new();
        story.owner("ns/web");
        for (by, added) in [(Party::Operator, "added"), (Party::Other, "disks.example.com/release")] {
            let secret = story.create(Party::Operator, object("Secret", &format!("ns/{by:?}")));
            story.set_finalizers(by, secret, &[added]);
        }
        ["requested", "injected"].iter().for_each(|it| _ = story.create(Party::Operator, held_by(it, "Pod", it)));
        let mut application = held_by("resources.cd.test", "Application", "ns/app");
        application["apiVersion"] = "cd.test/v1".into();
        story.create(Party::Operator, application);
        let mut known = Finalizers::default();
        known.learn(&Model::of(&story.journal));

        let mut live = object(kind, "ns/any");
        let requested = json!({"v:\"requested\"": {}, "v:\"resources.cd.test\"": {}});
        live["metadata"]["managedFields"] = json!([{"fieldsV1": {"f:metadata": {"f:finalizers": requested}}}]);
        assert_eq!(known.may_strip(&live, finalizer), expected);
    }

    #[rstest]
    #[case::nothing_is_behind_it("v1", "ConfigMap", true)]
    #[case::the_operators_other_group("parts.test/v1", "Part", true)]
    #[case::a_load_balancer("v1", "Service", false)]
    #[case::a_disk("v1", "PersistentVolumeClaim", false)]
    #[case::another_operators_kind("cloud.test/v1", "Database", false)]
    #[case::the_owners_group_is_kubernetes_own("networking.k8s.io/v1", "Ingress", false)]
    fn a_field_manager_is_no_proof_where_a_cloud_may_bill(
        #[case] api_version: &str,
        #[case] kind: &str,
        #[case] expected: bool,
    ) {
        let mut story = Story::on_existing_cluster();
        story.make(Role::Owner, object_with("Ingress", "ns/web", json!({"apiVersion": "networking.k8s.io/v1"})));
        let part = story.create(Party::Operator, object_with(kind, "ns/part", json!({"apiVersion": api_version})));
        // A cloud's controller that has the same field manager looks like this.
        story.set_finalizers(Party::Operator, part, &["cloud.test/release"]);
        let mut known = Finalizers { kinds: ["Part.parts.test".to_owned()].into(), ..Finalizers::default() };
        known.learn(&Model::of(&story.journal));
        assert_eq!(known.may_strip(&story[part], "cloud.test/release"), expected);
    }
}
