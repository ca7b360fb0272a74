//! Restores the cluster after a case, so that one case's leak is never blamed on the next.

use std::time::{Duration, Instant};

use orphanproof_harness::kube::api::Propagation;
use orphanproof_harness::kube::object::Object;
use orphanproof_harness::record::Party;
use orphanproof_harness::teardown::clean::clean;
use orphanproof_harness::teardown::{force, webhooks};
use orphanproof_harness::{Context, Error, Result};

use super::Session;
use crate::identity::sample_of;
use crate::journal::Role;
use crate::model::Model;
use crate::model::classify::Class;
use crate::model::history::ObjectHistory;
use crate::model::leaves::{EMPTY, is_below, leaves};

/// Namespaces take several seconds to go, however short the operator's deadline is.
const CLEAN_PATIENCE: Duration = Duration::from_secs(90);

/// Removing a workload can make its controller create one last Pod. Something that outlasts this many rounds never ends.
const REMOVAL_ROUNDS: usize = 10;

/// What a case has left, by UID.
#[derive(Default)]
struct ResetPlan {
    /// What the harness made, apart from owners and namespaces.
    harness_objects: Vec<String>,
    /// Owners, their footprint, and other new objects.
    leftovers: Vec<String>,
    /// Objects from before the case that are changed or gone.
    damaged: Vec<String>,
    /// What the operator made for the needs. On a shared cluster that may be for somebody else's, so it stays.
    for_needs: Vec<String>,
}

impl ResetPlan {
    fn of(model: &Model) -> Self {
        let at = model.end();
        let mut plan = Self::default();
        for history in model.judged() {
            let is_left = history.at(at).is_some();
            let is_own_namespace = history.role == Some(Role::Scaffold) && history.is("", "Namespace");
            let list = match history.role {
                _ if history.creation().is_none() || is_own_namespace => {
                    is_damaged(model, history).then_some(&mut plan.damaged)
                }
                _ if history.is_owner() || model.attribution.parts.contains_key(&history.id) => {
                    is_left.then_some(&mut plan.leftovers)
                }
                Some(_) => is_left.then_some(&mut plan.harness_objects),
                None => None,
            };
            list.into_iter().for_each(|list| list.push(history.uid().to_owned()));
        }
        let strays = model.strays(at).filter(|_| model.header().exclusive);
        plan.leftovers.extend(strays.map(|history| history.uid().to_owned()));
        let for_needs = model.made_for_needs().filter(|history| model.header().exclusive && history.at(at).is_some());
        plan.for_needs.extend(for_needs.map(|history| history.uid().to_owned()));
        plan
    }

    fn needs_force(&self) -> bool {
        !self.leftovers.is_empty() || !self.damaged.is_empty()
    }
}

fn is_damaged(model: &Model, history: &ObjectHistory) -> bool {
    if model.header().made_for_no_owner.contains(history.uid()) {
        return false;
    }
    let at = model.end();
    let is_controller =
        model.header().controllers.contains(&history.name) || history.is("", "Pod") || history.class == Class::Lease;
    let Some(now) = history.at(at) else {
        let lost = history.is_delete_requested(at)
            || history
                .deletion()
                .is_some_and(|deletion| matches!(deletion.party(), Some(Party::Operator | Party::Collector)));
        // A workload's controller makes its ReplicaSets and the like again.
        let is_of_a_workload = history.first().object.owner_references().iter().any(|it| it["apiVersion"] == "apps/v1");
        return lost
            && !is_of_a_workload
            && history.creation().is_none()
            && !is_controller
            && (history.is_delete_requested(at) || !model.is_startup(history));
    };
    // Counters and the like may stay changed; only entries can mislead a later case.
    let paths = |object| {
        leaves(object)
            .into_iter()
            .filter(|(path, value)| !is_below(path, "status") && value != EMPTY)
            .map(|(path, _)| path)
            .collect::<Vec<_>>()
    };
    let entries = || model.entries_at(at, |addition| addition.object == history.id && addition.owner.is_some());
    let for_an_owner =
        history.versions.iter().any(|version| version.by_operator() && model.current_owner(version.at).is_some());
    !is_controller
        && for_an_owner
        && (entries().values().flatten().any(|(_, value)| value.is_some())
            || (model.header().exclusive
                && history.creation().is_none()
                && paths(history.first().object) != paths(now)))
}

impl Session {
    /// Undoes what the journal shows, checks that it is undone, and leaves the controllers down.
    ///
    /// A namespace takes seconds to go, so those of earlier cases stay unless they may add to the `next` sample's footprint.
    pub(super) async fn reset(&mut self, next: Option<&str>) -> Result<()> {
        if !self.is_used {
            return Ok(());
        }
        self.injector().iter().for_each(|injector| injector.disarm());
        self.cluster.node().inspect(|node| node.set_cut_off(false));
        self.reset_at = Some(Instant::now());
        let journal = self.journal().await?;
        let model = Model::of(&journal);
        self.remember(&model);
        let known = &mut self.writes_to_every_namespace;
        if model.owners().any(|owner| owner.settled.is_some()) {
            *known.entry(sample_of(&self.header.case).to_owned()).or_default() |= model.writes_to_every_namespace();
        }
        let with_namespaces = next.is_some_and(|sample| known.get(sample) != Some(&false));
        let mut plan = self.reset_plan(&model);
        if self.finalize_owners(&model).await {
            plan = self.reset_plan(&Model::of(&self.complete_journal().await?));
        }
        if plan.needs_force() || self.controllers.is_stopped() || !self.remove_gently(&plan.harness_objects).await? {
            self.finalize_needs(&model).await;
        }
        self.controllers.stop().await?;
        let plan = self.reset_plan(&Model::of(&self.complete_journal().await?));
        if plan.needs_force() || !plan.harness_objects.is_empty() || !plan.for_needs.is_empty() || with_namespaces {
            self.force_back(with_namespaces).await?;
        }
        self.is_used = false;
        Ok(())
    }

    /// What is to be undone, less what an earlier removal has had to leave.
    fn reset_plan(&self, model: &Model) -> ResetPlan {
        let mut plan = ResetPlan::of(model);
        for list in [&mut plan.harness_objects, &mut plan.leftovers, &mut plan.for_needs] {
            list.retain(|uid| !self.is_left_alone(uid));
        }
        plan
    }

    /// A need may have a controller of its own, which gets its chance to clean up.
    async fn remove_gently(&self, uids: &[String]) -> Result<bool> {
        for object in uids.iter().rev().filter_map(|uid| self.recorder.object(uid)) {
            if object.finalizers().contains(&force::HOLD)
                || self.api.delete(&object.reference(), Propagation::Background).await.is_err()
            {
                return Ok(false);
            }
        }
        let gone = || !uids.iter().any(|uid| self.recorder.exists(uid));
        Ok(self.recorder.until(self.setup.config.timeouts.cleanup, gone).await)
    }

    /// With the controllers down: removes and reverts until a fresh look finds nothing new.
    async fn force_back(&mut self, with_namespaces: bool) -> Result<()> {
        let opened = webhooks::open(&self.api, &self.recorder, &self.header.controllers).await?;
        let mut restored = self.remove_and_revert().await;
        if restored.is_ok() && with_namespaces {
            let namespaces = std::mem::take(&mut self.own_namespaces);
            restored = self.force_remove(namespaces).await;
        }
        webhooks::close(&self.api, &opened).await?;
        restored.context("cannot restore the cluster after a case")
    }

    async fn remove_and_revert(&self) -> Result<()> {
        let journal = self.complete_journal().await?;
        let model = Model::of(&journal);
        let ResetPlan { harness_objects, mut leftovers, damaged, for_needs } = self.reset_plan(&model);
        leftovers.extend(harness_objects);
        leftovers.extend(for_needs);
        for uid in &damaged {
            let first = model.by_uid(uid).map(|history| history.first().object.clone());
            // A lifecycle case's install is about to be wiped, and its namespaces may be gone.
            if let Some(initial) =
                self.recorder.initial(uid).or(first).filter(|_| !self.switched || self.recorder.exists(uid))
            {
                self.put_back(initial).await?;
            }
        }
        let mut counts = Vec::new();
        // Each round of a fast writer is longer than the last, so its growth must end the loop early.
        while counts.len() < REMOVAL_ROUNDS && !matches!(counts[..], [.., a, b] if a < b && b < leftovers.len()) {
            counts.push(leftovers.len());
            if leftovers.is_empty() {
                return Ok(());
            }
            self.force_remove(leftovers).await?;
            leftovers = self.reset_plan(&Model::of(&self.complete_journal().await?)).leftovers;
        }
        let Some(object) = leftovers.iter().find_map(|uid| self.recorder.object(uid)) else { return Ok(()) };
        Err(Error::Environment(format!(
            "something keeps creating objects such as {} while the controllers are down; \
             if that is part of the operator, list it under `controllers`",
            object.reference()
        )))
    }

    /// Leaves a cluster that is not ours as it was found, and notes what had to stay.
    pub async fn close(&mut self) -> Result<()> {
        let restored = if self.cluster.is_exclusive() { Ok(()) } else { self.restore().await };
        let notes = self.left_behind().await;
        self.notes.extend(notes);
        restored
    }

    async fn restore(&mut self) -> Result<()> {
        self.setup.progress.step("restoring the cluster");
        let mut outcome = async {
            if self.is_used {
                self.complete_journal().await?;
                self.reset(None).await?;
            }
            if self.controllers.is_stopped() && !self.switched { self.start_controllers().await } else { Ok(()) }
        }
        .await;
        let patience = CLEAN_PATIENCE.max(self.setup.config.timeouts.cleanup);
        outcome = outcome.and(clean(&self.api, Some(&self.id), patience).await.map(drop));
        outcome = outcome.and(self.wipe().await);
        outcome = outcome.and(self.installer.remove_prerequisites().await);
        outcome?;
        self.installer.await_removal().await
    }
}
