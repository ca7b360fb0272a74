//! Restores the cluster after a case, so that one case's leak is never blamed on the next.

use std::time::{Duration, Instant};

use orphanproof_harness::api::Propagation;
use orphanproof_harness::clean::clean;
use orphanproof_harness::force;
use orphanproof_harness::object::Object;
use orphanproof_harness::record::Party;
use orphanproof_harness::{Context, Result};

use super::Session;
use crate::evidence::Evidence;
use crate::evidence::footprint::is_startup;
use crate::evidence::history::Life;
use crate::evidence::leaves::{EMPTY, is_below, leaves};
use crate::journal::{Journal, Role};

/// Namespaces take several seconds to go, however short the operator's deadline is.
const CLEAN_PATIENCE: Duration = Duration::from_secs(90);

/// What a case has left, by UID.
#[derive(Default)]
struct Mess {
    /// What the harness made, apart from owners and namespaces.
    props: Vec<String>,
    /// Owners, their footprint, and other new objects.
    leftovers: Vec<String>,
    /// Objects from before the case that are changed or gone.
    damaged: Vec<String>,
}

impl Mess {
    fn of(evidence: &Evidence) -> Self {
        let at = evidence.end();
        let mut mess = Self::default();
        for life in &evidence.lives {
            let is_left = life.at(at).is_some();
            let is_own_namespace = life.role == Some(Role::Scaffold) && life.is("", "Namespace");
            let pile = match life.role {
                _ if life.creation().is_none() || is_own_namespace => {
                    is_damaged(evidence, life).then_some(&mut mess.damaged)
                }
                _ if life.is_owner() || evidence.footprint.parts.contains_key(&life.id) => {
                    is_left.then_some(&mut mess.leftovers)
                }
                Some(_) => is_left.then_some(&mut mess.props),
                None => None,
            };
            pile.into_iter().for_each(|pile| pile.push(life.uid().to_owned()));
        }
        let strays = evidence.strays(at).filter(|_| evidence.header().exclusive);
        mess.leftovers.extend(strays.map(|life| life.uid().to_owned()));
        mess
    }

    fn needs_force(&self) -> bool {
        !self.leftovers.is_empty() || !self.damaged.is_empty()
    }
}

fn is_damaged(evidence: &Evidence, life: &Life) -> bool {
    if evidence.header().made_for_earlier_needs.contains(life.uid()) {
        return false;
    }
    let at = evidence.end();
    let is_controller = evidence.header().controllers.contains(&life.name)
        || life.is("", "Pod")
        || life.is("coordination.k8s.io", "Lease");
    let Some(now) = life.at(at) else {
        let lost = life.is_doomed(at)
            || life
                .deletion()
                .is_some_and(|deletion| matches!(deletion.party(), Some(Party::Operator | Party::Collector)));
        return lost
            && life.creation().is_none()
            && !is_controller
            && (life.is_doomed(at) || !is_startup(evidence, life));
    };
    // Counters and the like may stay changed; only entries can mislead a later case.
    let paths = |object| {
        leaves(object)
            .into_iter()
            .filter(|(path, value)| !is_below(path, "status") && value != EMPTY)
            .map(|(path, _)| path)
            .collect::<Vec<_>>()
    };
    let entries = || evidence.entries_at(at, |addition| addition.object == life.id && addition.owner.is_some());
    let for_an_owner =
        life.versions.iter().any(|version| version.by_operator() && evidence.current_owner(version.at).is_some());
    !is_controller
        && for_an_owner
        && (entries().values().flatten().any(|(_, value)| value.is_some())
            || (evidence.header().exclusive && life.creation().is_none() && paths(life.first().object) != paths(now)))
}

impl Session {
    /// Undoes what the journal shows, and checks that it is undone.
    pub async fn reset(&mut self, journal: &Journal) -> Result<()> {
        self.armed().inspect(|injector| injector.disarm());
        self.reset_at = Some(Instant::now());
        let evidence = Evidence::of(journal);
        self.remember(&evidence);
        let mut mess = Mess::of(&evidence);
        if self.finalize_owners(&evidence).await {
            mess = Mess::of(&Evidence::of(&self.complete_journal().await?));
        }
        if !mess.needs_force() && !self.controllers.is_stopped() && self.remove_gently(&mess.props).await? {
            return Ok(());
        }
        self.finalize_needs(&evidence).await;
        self.controllers.stop().await?;
        self.force_back().await?;
        if self.switched {
            return Ok(());
        }
        self.controllers.start().await?;
        self.rest(self.pace.short()).await;
        Ok(())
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
    async fn force_back(&mut self) -> Result<()> {
        let namespaces: Vec<_> =
            self.header.controllers.iter().filter_map(|workload| workload.namespace.as_deref()).collect();
        let webhooks = force::open_webhooks(&self.api, &namespaces).await?;
        let restored = self.remove_and_revert().await;
        for webhook in webhooks.iter().filter(|webhook| self.recorder.exists(webhook.uid())) {
            force::put_back(&self.api, webhook).await?;
        }
        restored.context("cannot restore the cluster after a case")
    }

    async fn remove_and_revert(&self) -> Result<()> {
        let journal = self.complete_journal().await?;
        let evidence = Evidence::of(&journal);
        let Mess { props, mut leftovers, damaged } = Mess::of(&evidence);
        leftovers.extend(props);
        for uid in &damaged {
            let first = evidence.life(uid).map(|life| life.first().object.clone());
            // A lifecycle case's install is about to be wiped, and its namespaces may be gone.
            if let Some(initial) =
                self.recorder.initial(uid).or(first).filter(|_| !self.switched || self.recorder.exists(uid))
            {
                force::put_back(&self.api, &initial).await?;
            }
        }
        // Removing a workload can make its controller create one last Pod.
        while !leftovers.is_empty() {
            force::remove(&self.api, &self.recorder, &leftovers).await?;
            leftovers = Mess::of(&Evidence::of(&self.complete_journal().await?)).leftovers;
        }
        Ok(())
    }

    /// Leaves a cluster that is not ours as it was found. `unfinished` is a case that was cut off.
    pub async fn close(&mut self, unfinished: bool) -> Result<()> {
        if self.cluster.is_exclusive() {
            return Ok(());
        }
        self.setup.progress.step("restoring the cluster");
        let mut outcome = Ok(());
        if unfinished {
            outcome = async { self.reset(&self.complete_journal().await?).await }.await;
        }
        let patience = CLEAN_PATIENCE.max(self.setup.config.timeouts.cleanup);
        outcome = outcome.and(clean(&self.api, Some(&self.id), patience).await.map(drop));
        outcome = outcome.and(self.wipe().await);
        outcome = outcome.and(self.installer.remove_prerequisites().await);
        outcome?;
        self.installer.await_removal().await
    }
}
