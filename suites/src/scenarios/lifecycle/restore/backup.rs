//! Losing an owner with its footprint, and bringing them back as Velero does.
//!
//! Velero keeps labels, annotations, finalizers and managed fields. It drops the UID, the owner references and the
//! status, and what the old cluster had assigned.

use std::collections::BTreeSet;

use orphanproof_harness::kube::api::{ApiError, ApiResult, Propagation};
use orphanproof_harness::kube::object::Object;
use orphanproof_harness::teardown::webhooks;
use serde_json::{Value, json};

use crate::case::{Case, Flow, Owner, Stop, answered};
use crate::journal::{Role, Step};
use crate::model::Model;
use crate::model::history::ObjectHistory;

/// The labels by which a Job finds its Pods hold its UID.
const JOB_LABELS: [&str; 2] = ["controller-uid", "batch.kubernetes.io/controller-uid"];

/// An owner that has come back.
pub(super) struct Restored {
    pub owner: Owner,
    /// The UIDs of the objects that had an owner reference, and now have none.
    unowned: Vec<String>,
}

/// The UIDs of a footprint, by what a restore does with each object.
#[derive(Default)]
struct Inventory {
    /// The operator's objects, which are removed and made again.
    replaced: Vec<String>,
    /// What other controllers made from those, and will make again.
    derived: Vec<String>,
    /// These hold other objects or data, so they stay, and only lose their owner references.
    in_place: Vec<String>,
}

impl Inventory {
    fn of(model: &Model) -> Self {
        let holds_more = |history: &ObjectHistory| {
            history.first().object.is_crd()
                || ["Namespace", "PersistentVolumeClaim", "PersistentVolume"].iter().any(|kind| history.is("", kind))
        };
        let mut inventory = Self::default();
        for (history, part) in model.footprint().filter(|(history, _)| history.is_live(model.end())) {
            let list = match part.direct {
                _ if holds_more(history) => &mut inventory.in_place,
                true => &mut inventory.replaced,
                false if history.at(model.end()).is_some_and(|it| it.owner_references().is_empty()) => continue,
                false => &mut inventory.derived,
            };
            list.push(history.uid().to_owned());
        }
        inventory
    }
}

impl Case<'_> {
    /// The controllers must be down. The entries in shared objects, and what lies outside the cluster, stay as they are.
    pub(super) async fn restore(&mut self, owner: &Owner) -> Flow<Restored> {
        let inventory = Inventory::of(&Model::of(&self.session.complete_journal().await?));
        let saved = self.current(&owner.uid).ok_or_else(|| Stop::Doubt(format!("{} went by itself", owner.name)))?;
        let mut objects: Vec<_> = inventory.replaced.iter().filter_map(|uid| self.current(uid)).collect();
        objects.retain(|object| !has_run(object));
        // A webhook whose server is down would refuse what comes after it.
        objects.sort_by_key(|object| object["webhooks"].is_array());

        let controllers = &self.session.header.controllers;
        let opened = webhooks::open(&self.session.api, &self.session.recorder, controllers).await?;
        let restored = match self.lose(owner, &inventory).await {
            Ok(unowned) => self.bring_back(owner, &saved, &objects, unowned).await,
            Err(stop) => Err(stop),
        };
        webhooks::close(&self.session.api, &opened).await?;
        restored
    }

    /// Returns the UIDs of the objects that stay, and that have lost an owner reference.
    async fn lose(&self, owner: &Owner, inventory: &Inventory) -> Flow<Vec<String>> {
        let mut unowned = Vec::new();
        let in_place = inventory.in_place.iter().filter_map(|uid| self.current(uid));
        for object in in_place.filter(|object| !object.owner_references().is_empty()) {
            let (name, patch) = (object.reference(), json!({"metadata": {"ownerReferences": null}}));
            self.session.past_webhooks(|| self.session.api.merge(&name, "", &patch)).await?;
            unowned.push(object.uid().to_owned());
        }
        let (uid, propagation) = (owner.uid.clone(), Propagation::Background);
        self.step(Step::Deleting { uid: uid.clone(), propagation, owners: vec![uid.clone()] });
        let objects = inventory.replaced.iter().chain(&inventory.derived).cloned().collect();
        self.step(Step::Clearing { objects, entries: BTreeSet::new(), outside: BTreeSet::new() });
        self.session.force_remove(inventory.replaced.iter().cloned().chain([uid])).await?;
        self.session.force_remove(inventory.derived.clone()).await?;
        Ok(unowned)
    }

    async fn bring_back(
        &mut self,
        lost: &Owner,
        saved: &Value,
        objects: &[Value],
        mut unowned: Vec<String>,
    ) -> Flow<Restored> {
        let refused =
            |refusal: ApiError| Stop::Skip(format!("the API server refuses an object of the backup: {refusal}"));
        let manifest = as_restored(saved);
        answered(self.session.past_webhooks(|| self.session.api.create_dry(&manifest)).await)?.map_err(refused)?;
        let owner = self.make(manifest, Role::Owner).await??;
        let mut made = BTreeSet::new();
        let outcome = async {
            self.restore_managed_fields(saved).await?;
            for object in objects {
                let manifest = as_restored(object);
                let uid = self.session.past_webhooks(|| self.session.api.create(&manifest)).await?.uid().to_owned();
                unowned.extend((!object.owner_references().is_empty()).then(|| uid.clone()));
                made.insert(uid);
                self.restore_managed_fields(object).await?;
            }
            ApiResult::Ok(())
        }
        .await;
        // Also after a refusal, since the reset removes only what the journal explains.
        self.step(Step::Restored { owner: owner.uid.clone(), objects: made });
        answered(outcome)?.map_err(refused)?;
        self.session.recorder.sync_watches().await?;
        // The owner is as the scenario knew it, whatever version it is stored at.
        Ok(Restored { owner: Owner { name: lost.name.clone(), ..owner }, unowned })
    }

    /// A create makes its sender the manager of every field, which server-side apply would then take for a conflict.
    async fn restore_managed_fields(&self, saved: &Value) -> ApiResult<()> {
        let (name, patch) =
            (saved.reference(), json!({"metadata": {"managedFields": saved["metadata"]["managedFields"]}}));
        self.session.past_webhooks(|| self.session.api.merge(&name, "", &patch)).await.map(drop)
    }

    /// Waits until the operator has taken a restored owner up. Returns why it has not, if so.
    pub(super) async fn await_adoption(&self, restored: &Restored) -> Flow<Option<String>> {
        let Restored { owner, unowned } = restored;
        let limit = self.timeouts().ready.min(self.usual_time() + self.timeouts().cleanup.max(self.settling_time()));
        let signs = self.await_work(owner, limit).await?.progress.signs;
        // An operator that deletes by name or label never adopts, so this may rightly run out.
        let are_adopted = |model: &Model| {
            let mut objects = unowned.iter().filter_map(|uid| model.by_uid(uid)?.at(model.end()));
            objects.all(|object| !object.owner_references().is_empty())
        };
        self.wait_until("the restored objects have owners again", self.settling_time(), are_adopted).await?;
        let uid = owner.uid.clone();
        self.step(if signs.is_empty() { Step::Ready { owner: uid } } else { Step::Ignored { owner: uid } });
        Ok((!signs.is_empty()).then(|| format!("{} {}", owner.name, signs.join(", and "))))
    }
}

/// A Job or a Pod that has ended is not restored, since it would run again.
fn has_run(object: &Value) -> bool {
    (object.is("batch", "Job") && object["status"]["completionTime"].is_string())
        || (object.is("", "Pod") && matches!(object.text("/status/phase"), "Succeeded" | "Failed"))
}

fn as_restored(saved: &Value) -> Value {
    let mut object = saved.clone();
    let mut remove = |parent: &str, keys: &[&str]| {
        if let Some(Value::Object(fields)) = object.pointer_mut(parent) {
            fields.retain(|key, _| !keys.contains(&key.as_str()));
        }
    };
    remove("", &["status"]);
    remove("/metadata", &["uid", "resourceVersion", "generation", "generateName", "creationTimestamp"]);
    remove("/metadata", &["ownerReferences", "managedFields"]);
    match (saved.group(), saved.kind()) {
        ("", "Service") if saved["spec"]["clusterIP"] != "None" => remove("/spec", &["clusterIP", "clusterIPs"]),
        ("", "Pod") => remove("/spec", &["nodeName", "priority"]),
        ("batch", "Job") => {
            ["/metadata/labels", "/spec/selector/matchLabels", "/spec/template/metadata/labels"]
                .into_iter()
                .for_each(|labels| remove(labels, &JOB_LABELS));
        }
        _ => {}
    }
    object
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_comes_back_without_what_the_old_cluster_gave_it() {
        let saved = json!({"apiVersion": "v1", "kind": "Service",
            "metadata": {"name": "web", "uid": "1", "resourceVersion": "2", "ownerReferences": [{"uid": "3"}],
                "labels": {"a": "b"}, "finalizers": ["example.com/cleanup"]},
            "spec": {"clusterIP": "10.0.0.9", "clusterIPs": ["10.0.0.9"], "type": "ClusterIP"},
            "status": {"loadBalancer": {}}});
        let restored = json!({"apiVersion": "v1", "kind": "Service",
            "metadata": {"name": "web", "labels": {"a": "b"}, "finalizers": ["example.com/cleanup"]},
            "spec": {"type": "ClusterIP"}});
        assert_eq!(as_restored(&saved), restored);
        let headless = json!({"apiVersion": "v1", "kind": "Service", "spec": {"clusterIP": "None"}});
        assert_eq!(as_restored(&headless), headless);
    }
}
