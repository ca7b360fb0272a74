//! Installs, switches and wipes releases, and learns what each does when it starts.

use std::time::Instant;

use orphanproof_harness::Result;
use orphanproof_harness::install::{Direction, ResolvedController};
use orphanproof_harness::record::Party;

use super::{Session, asleep};
use crate::model::Model;
use crate::model::attribution::Subject;
use crate::model::classify::Class;
use crate::plan::{CURRENT, Start};
use crate::reference::pace::Quiet;

impl Session {
    /// Undoes the last case, and brings the cluster to where the next one starts.
    ///
    /// The controllers get new processes each time, so that no timer or cache of one case reaches the next.
    pub async fn bring_to(&mut self, start: Start, sample: &str) -> Result<()> {
        self.reset(Some(sample)).await?;
        let stays_installed = start == Start::Installed && !self.switched;
        if self.controllers.is_stopped() && (stays_installed || !self.has_install()) {
            self.start_controllers().await?;
            self.rest(Quiet::Brief).await;
        }
        match start {
            _ if stays_installed => Ok(()),
            Start::Bare => self.wipe().await,
            _ => self.install_afresh(start.release()).await,
        }
    }

    /// Begins a journal that has all that a release does from its start.
    ///
    /// It does not make again what an earlier process has left, so a cluster of our own gets a fresh install.
    pub async fn restart_without_owners(&mut self, release: usize, sample: &str) -> Result<()> {
        if self.switched || release != self.release || (self.cluster.is_exclusive() && self.has_install()) {
            self.bring_to(Start::on(release), sample).await?;
        } else {
            self.reset(Some(sample)).await?;
            self.begin_journal().await?;
            self.start_controllers().await?;
        }
        self.is_used = true;
        Ok(())
    }

    fn has_install(&self) -> bool {
        !self.setup.releases[self.release].release.install.is_empty()
    }

    /// Installs a release on a cluster that bears no trace of the operator.
    pub(super) async fn install_afresh(&mut self, release: usize) -> Result<()> {
        self.wipe().await?;
        self.header.control = None;
        self.release = release;
        self.begin_journal().await?;
        self.install(release).await?;
        self.switched = release != CURRENT;
        self.learn_startup().await
    }

    /// Installs a release, and waits until it works and has gone quiet.
    pub async fn install(&mut self, release: usize) -> Result<()> {
        (self.release, self.installed) = (release, true);
        self.recorder.set_operator_idle(false);
        self.collector.prepare().await?;
        // A controller may start, and do all its reading, before the install has ended.
        self.recorder.sync_watches().await?;
        self.recorder.forget_activity();
        self.controllers_started = Instant::now();
        let controllers = self.installer.install(&self.setup.releases[release]).await?;
        self.adopt(controllers).await?;
        self.setup.progress.step("starting the controllers");
        // A prerequisite's workload is still scaled down from the last install.
        self.controllers.scale_up().await?;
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
        let controllers = self.installer.switch(&self.setup.releases[release], direction, with_crds).await?;
        self.adopt(controllers).await?;
        self.controllers.retire(&old).await?;
        self.start_controllers().await?;
        self.recorder.sync_watches().await?;
        self.wake_for_new_kinds().await?;
        self.rest(Quiet::OpenEnded).await;
        Ok(())
    }

    async fn wake_for_new_kinds(&mut self) -> Result<()> {
        if self.collector.unknown_groups().is_empty() { Ok(()) } else { self.wake_collector().await }
    }

    async fn adopt(&mut self, controllers: Vec<ResolvedController>) -> Result<()> {
        self.is_rbac_untested |= controllers.iter().any(|controller| controller.standalone);
        self.controllers.adopt(controllers.into_iter().map(|controller| controller.workload)).await?;
        self.header.controllers.extend(self.controllers.workloads().cloned());
        Ok(())
    }

    /// Notes all that the operator has done in this journal so far as its start-up work.
    pub async fn learn_startup(&mut self) -> Result<()> {
        self.recorder.wait_for_audit().await?;
        let mut journal = self.journal().await?;
        self.describe_pods(&mut journal);
        let model = Model::of(&journal);
        let jobs = model.simulated_jobs().filter(|(_, pod)| model.has_rights(pod)).map(|(job, _)| job);
        self.header.startup.jobs_not_run.extend(jobs);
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
        self.header.startup.dials.extend(model.dials().map(|(_, dial)| dial.clone()));
        if self.release == CURRENT {
            self.startup = self.header.startup.clone();
        }
        self.remember(&model);
        Ok(())
    }

    /// Keeps what a later wipe must undo.
    pub(super) fn remember(&mut self, model: &Model) {
        self.finalizers.get_mut().learn(model);
        self.leave_retained_volumes(model);
        self.header.made_outside.extend(model.made_outside().map(str::to_owned));
        let for_needs = &mut self.header.made_for_no_owner;
        for_needs.extend(model.made_for_needs().map(|history| history.uid().to_owned()));
        for_needs.retain(|uid| self.recorder.exists(uid));
        for history in model.objects.iter().filter(|history| history.role.is_none()) {
            let is_own_lease = || history.class == Class::Lease && self.controllers.is_holder(history.first().object);
            match history.creation().map(|creation| creation.party()) {
                Some(Some(Party::Operator)) => _ = self.made.insert(history.uid().to_owned()),
                Some(_)
                    if self.cluster.is_exclusive()
                        && model.attribution.subject(history.id) == Some(Subject::Install) =>
                {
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
        if !std::mem::take(&mut self.installed) || !self.has_install() {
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
        self.header.startup = self.startup.clone();
        self.controllers.adopt([]).await
    }
}
