//! Installs, switches and wipes releases, and learns what each does when it starts.

use std::time::Instant;

use orphanproof_harness::Result;
use orphanproof_harness::install::{Direction, ResolvedController};
use orphanproof_harness::record::Party;

use super::{Session, asleep};
use crate::driver::Quiet;
use crate::model::Model;
use crate::model::classify::Class;
use crate::plan::{CURRENT, Phase};

impl Session {
    /// Installs a release on a cluster that bears no trace of the operator.
    pub async fn install_afresh(&mut self, release: usize) -> Result<()> {
        self.wipe().await?;
        self.release = release;
        self.begin().await?;
        self.annotate_header();
        self.install(release).await?;
        self.switched = release != CURRENT;
        self.learn_startup().await
    }

    /// Installs a release, and waits until it works and has gone quiet.
    pub async fn install(&mut self, release: usize) -> Result<()> {
        (self.release, self.installed) = (release, true);
        self.served.clear();
        self.recorder.set_operator_idle(false);
        self.collector.prepare().await?;
        // A controller may start, and do all its reading, before the install has ended.
        self.recorder.sync_watches().await?;
        self.recorder.forget_activity();
        self.controllers_started = Instant::now();
        let controllers = self.installer.install(&self.setup.releases[release]).await?;
        self.adopt(controllers).await?;
        self.setup.progress.step("starting the controllers");
        self.recorder.sync_watches().await?;
        let proof = self.collector.restart().await?;
        let quiet = self.length_of(Quiet::Reaction);
        let started = async {
            self.controllers.await_working().await?;
            self.recorder.silence(quiet, Instant::now(), self.setup.config.timeouts.ready).await;
            Ok(())
        };
        let (awake, ()) = futures::try_join!(self.collector.prove(proof), started)?;
        awake.then_some(()).ok_or_else(asleep)?;
        self.wake_for_new_kinds().await
    }

    /// Replaces the installed release, and waits until only the new one's processes run.
    pub async fn switch(&mut self, release: usize) -> Result<()> {
        let direction = if release == CURRENT { Direction::Upgrade } else { Direction::Rollback };
        let with_crds = release == CURRENT || self.setup.config.lifecycle.rollback_crds;
        let old = self.controllers.pods();
        self.recorder.set_operator_idle(false);
        (self.release, self.switched) = (release, true);
        self.visited.push(release);
        self.annotate_header();
        let controllers = self.installer.switch(&self.setup.releases[release], direction, with_crds).await?;
        self.adopt(controllers).await?;
        self.controllers.retire(&old).await?;
        self.start_controllers().await?;
        self.recorder.sync_watches().await?;
        self.wake_for_new_kinds().await?;
        self.rest(Quiet::OpenEnded, Phase::Cleanup).await;
        Ok(())
    }

    async fn wake_for_new_kinds(&mut self) -> Result<()> {
        if self.collector.unknown_groups().is_empty() { Ok(()) } else { self.wake_collector().await }
    }

    async fn adopt(&mut self, controllers: Vec<ResolvedController>) -> Result<()> {
        if controllers.iter().any(|controller| controller.standalone) {
            self.notes.insert(
                "A controller has no workload in the install and ran as cluster-admin, so its RBAC was not tested."
                    .to_owned(),
            );
        }
        self.controllers.adopt(controllers.into_iter().map(|controller| controller.workload)).await?;
        self.header.controllers.extend(self.controllers.workloads().cloned());
        Ok(())
    }

    /// Notes all that the operator has done in this journal so far as its start-up work.
    pub async fn learn_startup(&mut self) -> Result<()> {
        self.recorder.wait_for_audit().await?;
        let journal = self.journal().await?;
        let model = Model::of(&journal);
        for history in model.objects.iter().filter(|history| history.creation().is_some()) {
            let is_own = if self.recorder.is_audited() {
                history.first().by_operator()
            } else {
                history.class == Class::Lease || history.first().by_operator()
            };
            if is_own {
                self.header.startup.objects.insert(history.name.clone());
            }
        }
        let entries = model
            .attribution
            .additions
            .iter()
            .map(|addition| (model.objects[addition.object].name.clone(), addition.path.clone()));
        self.header.startup.entries.extend(entries);
        let refused =
            model.requests().map(|(_, request)| request).filter(|request| !matches!(request.code, ..400 | 404 | 409));
        self.header.startup.refused.extend(refused.map(|request| (request.verb.clone(), request.resource.clone())));
        self.remember(&model);
        Ok(())
    }

    /// Keeps what a later wipe must undo.
    pub(super) fn remember(&mut self, model: &Model) {
        self.finalizers.get_mut().learn(model);
        self.leave_retained_volumes(model);
        let for_needs = &mut self.header.made_for_no_owner;
        for_needs.extend(model.made_for_needs().map(|history| history.uid().to_owned()));
        for_needs.retain(|uid| self.recorder.exists(uid));
        for history in model.objects.iter().filter(|history| history.role.is_none()) {
            let is_own_lease = || history.class == Class::Lease && self.controllers.is_holder(history.first().object);
            match history.creation().map(|creation| creation.party()) {
                Some(Some(Party::Operator)) => _ = self.made.insert(history.uid().to_owned()),
                Some(Some(Party::Installer)) if self.cluster.is_exclusive() => {
                    _ = self.made.insert(history.uid().to_owned())
                }
                Some(_) if is_own_lease() => _ = self.made.insert(history.uid().to_owned()),
                None if model.attribution.additions_to(history.id).iter().any(|addition| addition.owner.is_none()) => {
                    let initial = self.recorder.initial(history.uid());
                    initial
                        .into_iter()
                        .for_each(|initial| _ = self.changed.entry(history.uid().to_owned()).or_insert(initial));
                }
                _ => {}
            }
        }
    }

    /// Removes the operator and all that it has done, by force.
    pub async fn wipe(&mut self) -> Result<()> {
        if !std::mem::take(&mut self.installed) || self.setup.releases[self.release].release.install.is_empty() {
            return Ok(());
        }
        self.setup.progress.step("removing the operator");
        self.controllers.stop().await?;
        if self.cluster.is_exclusive() {
            // A late write of start-up would otherwise stay, and pass for the cluster's own in the next install.
            self.remember(&Model::of(&self.complete_journal().await?));
        }
        let (first, rest): (Vec<_>, Vec<_>) =
            std::mem::take(&mut self.made).into_iter().partition(|uid| self.blocks_removals(uid));
        self.force_remove(first).await?;
        self.installer.purge().await?;
        self.force_remove(rest).await?;
        for (uid, initial) in std::mem::take(&mut self.changed) {
            if self.recorder.exists(&uid) {
                self.put_back(initial).await?;
            }
        }
        self.controllers.adopt([]).await
    }
}
