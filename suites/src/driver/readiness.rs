//! Waiting until the operator has done its work for a live owner.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use orphanproof_harness::config::{Sample, Timeouts};
use orphanproof_harness::controllers::diagnosis;

use super::expectations::{Created, Creation};
use super::knowledge::{CreationWatch, Takeover, UsualWork};
use super::{Case, Flow, Owner, Quiet, Stop};
use crate::journal::{Role, Step};
use crate::model::Model;
use crate::model::progress::Progress;
use crate::plan::Phase;

impl Case<'_> {
    /// Waits until the operator has finished its work for an owner. If it never does, the case goes on and cannot pass.
    ///
    /// The first owner of each sample and release is watched for delayed work. Later ones wait for what it got.
    pub(crate) async fn await_ready(&mut self, owner: &Owner) -> Flow {
        let watch = self.session.learned(|learned| {
            let watch = learned.creation.clone();
            learned.creation.claim();
            watch
        });
        let is_first = !matches!(watch, CreationWatch::Done(_));
        let created = match watch {
            CreationWatch::UnderWay if self.session.mode.may_be_provisional => {
                let created = self.await_work(owner, self.timeouts().ready).await?;
                let unfinished = self.unfinished(owner, &created.progress).await?;
                self.session.provisional_work.get_or_insert(created.as_usual(unfinished));
                created
            }
            CreationWatch::Due | CreationWatch::UnderWay => {
                self.session.owes_deletion_watch = true;
                self.watch_creation(owner).await?
            }
            CreationWatch::Done(_) => self.await_usual_work(owner).await?,
        };
        match self.unfinished(owner, &created.progress).await? {
            Some(mut cause) if created.progress.untouched => {
                // A controller that lacks a kind or a file may run on, and only log that.
                let logs = self.session.controllers.logs().await;
                let advice = logs.iter().find_map(|(_, log)| diagnosis::advice(log));
                cause.extend(advice.map(|advice| format!("\nIts log suggests a cause. {advice}")));
                return Err(if is_first { Stop::Lifeless(cause) } else { Stop::Doubt(cause) });
            }
            Some(cause) => self.step(Step::Unfinished { owner: owner.uid.clone(), cause }),
            None => self.step(Step::Ready { owner: owner.uid.clone() }),
        }
        self.check_probe().await
    }

    async fn watch_creation(&self, owner: &Owner) -> Flow<Created> {
        let watched = async {
            let creation = Creation::new(&self.sample, &owner.uid, self.session.silences(), self.timeouts().ready);
            let created = self.wait_for(&mut creation.watching_for(self.timeouts().late_work), Instant::now()).await?;
            let unfinished = self.unfinished(owner, &created.progress).await?;
            Flow::Ok((created, unfinished))
        }
        .await;
        let watch = match &watched {
            Ok((created, unfinished)) if !created.progress.untouched => {
                self.session.setup.knowledge.lock().pace.observe(Phase::Creation, created.pause, created.reaction);
                CreationWatch::Done(created.as_usual(unfinished.clone()))
            }
            _ => CreationWatch::Due,
        };
        self.session.learned(|learned| learned.creation = watch);
        watched.map(|(created, _)| created)
    }

    /// What does not come again, such as an object that all owners share, is waited for only once.
    ///
    /// No later case waits for what is given up here, so it first gets the window that the watched owner had.
    async fn await_usual_work(&self, owner: &Owner) -> Flow<Created> {
        let created = self.await_work(owner, self.timeouts().ready).await?;
        let lacks_work = |usual: &UsualWork| created.progress.signs.is_empty() && !created.work.covers(&usual.work);
        let Some(usual) = self.expected_work().filter(lacks_work) else { return Ok(created) };
        if self.ask(|model| model.live_owners(model.end()).count() != 1).await? {
            return Ok(created);
        }
        let Timeouts { ready, late_work, .. } = self.timeouts();
        let creation = Creation::new(&self.sample, &owner.uid, self.session.silences(), ready);
        let created = self.wait_for(&mut creation.awaiting_the_rest_of(&usual, late_work), Instant::now()).await?;
        if created.progress.signs.is_empty() {
            let is_first = self.has_first_owner_since_install();
            self.session.learned(|learned| {
                if let CreationWatch::Done(usual) = &mut learned.creation {
                    usual.lower_to(&created.work, is_first);
                }
            });
        }
        Ok(created)
    }

    /// Waits for the work that the watched owner got, and for whatever else the cluster shows to be unfinished.
    pub(super) async fn await_work(&self, owner: &Owner, limit: Duration) -> Flow<Created> {
        let usual = self.expected_work();
        let mut creation = Creation::new(&self.sample, &owner.uid, self.session.silences(), limit);
        if let Some(usual) = &usual {
            creation = creation.expecting(usual, self.timeouts().late_work);
        }
        let created = self.wait_for(&mut creation, Instant::now()).await?;
        Ok(created)
    }

    fn expected_work(&self) -> Option<UsualWork> {
        let usual = self.usual_work()?;
        Some(if self.has_first_owner_since_install() { usual.of_first_owner() } else { usual })
    }

    fn has_first_owner_since_install(&self) -> bool {
        let is_owner = |(_, step): &&(Instant, Step)| matches!(step, Step::Created { role: Role::Owner, .. });
        !self.session.served.contains(&self.sample.name)
            && self.session.steps.lock().iter().filter(is_owner).count() == 1
    }

    /// While another worker is still watching, the case's own first owner shows how long the operator takes.
    pub(super) fn usual_work(&self) -> Option<UsualWork> {
        self.session.learned(|learned| learned.usual_work().cloned()).or_else(|| self.session.provisional_work.clone())
    }

    /// Why an owner cannot pass, and what to try. `None` if the operator has finished.
    pub(super) async fn unfinished(&self, owner: &Owner, progress: &Progress) -> Flow<Option<String>> {
        if progress.signs.is_empty() {
            return Ok(None);
        }
        let has_pod = self.ask(|model| model.footprint().any(|(history, _)| history.is("", "Pod"))).await?;
        let hint = if has_pod && self.session.cluster.node().is_some() {
            "If it waits for a Pod that really runs, use --cluster kind."
        } else {
            "If it waits for an object of the user's, list that under `needs`."
        };
        let acceptance =
            progress.accepted_by.as_ref().map(|key| format!(" To accept this state, give the sample `{key}`."));
        Ok(Some(format!(
            "the operator did not finish its work within {:?} (timeouts.ready): {} {}. {hint}{}",
            self.timeouts().ready,
            owner.name,
            progress.signs.join(", and "),
            acceptance.unwrap_or_default()
        )))
    }

    /// After a fault in creation: gives the operator its time to finish. The owner is deleted either way.
    pub(crate) async fn await_recovery(&mut self, owner: &Owner) -> Flow {
        let usually = self.usual_work().map(|usual| usual.finished_after).unwrap_or_default();
        let limit = match self.sample.after_crash {
            Some(_) => self.length_of(Quiet::OpenEnded),
            None if self.session.learned(|learned| learned.failed_to_recover) => {
                self.timeouts().ready.min(usually + self.timeouts().cleanup)
            }
            None => self.timeouts().ready,
        };
        let (signs, uid) = (self.await_work(owner, limit).await?.progress.signs, owner.uid.clone());
        let state = format!("{} {}", owner.name, signs.join(", and "));
        if signs.is_empty() {
            self.step(Step::Ready { owner: uid });
        } else if self.sample.after_crash.is_some() {
            self.note(format!("After the fault, {state}."));
        } else {
            self.session.learned(|learned| learned.failed_to_recover = true);
            let cause = format!(
                "the operator did not finish its work after the fault: {state}. If it halts on purpose, give the sample \
                 `afterCrash`."
            );
            self.step(Step::Unfinished { owner: uid, cause });
        }
        Ok(())
    }

    /// Waits for the work that follows an edit of a live owner. It may rightly leave the owner unready, as a pause does.
    ///
    /// Returns whether the operator has finished.
    pub(crate) async fn await_change(&self, owner: &Owner) -> Flow<bool> {
        let usual = self.usual_work().unwrap_or_default();
        let Timeouts { ready, late_work, .. } = self.timeouts();
        let limit = ready.min(usual.finished_after + late_work);
        let sample = self.sample_after_a_change();
        let creation = Creation::new(&sample, &owner.uid, self.session.silences(), limit);
        let created = self.wait_for(&mut creation.watching_for(usual.work.took.min(late_work)), Instant::now()).await?;
        Ok(created.progress.signs.is_empty())
    }

    /// Each release has its own way to say that an owner is ready, and a changed owner need not have the sample's objects.
    pub(super) fn sample_after_a_change(&self) -> Sample {
        let own = self.session.setup.samples(self.session.release).iter().find(|own| own.name == self.sample.name);
        let mut sample = own.unwrap_or(&self.sample).clone();
        sample.produces.clear();
        sample
    }

    /// Waits until the release that now runs has finished its work on an owner from the release `from`.
    ///
    /// The first such takeover is watched for delayed work, and later ones for as long as that took.
    pub(super) async fn await_takeover(&self, owner: &Owner, from: usize) -> Flow {
        let Timeouts { ready, late_work, .. } = self.timeouts();
        let known = self.session.learned(|learned| learned.takeovers.get(&from).copied());
        let was_unfinished =
            self.ask(|model| model.has_step(0..model.end(), |step| matches!(step, Step::Unfinished { .. }))).await?;
        let limit = if was_unfinished || known.is_some_and(|known| !known.finished) { late_work } else { ready };
        let sample = self.sample_after_a_change();
        let creation = Creation::new(&sample, &owner.uid, self.session.silences(), limit);
        let window = known.map_or(late_work, |known| known.took);
        let created = self.wait_for(&mut creation.watching_for(window), Instant::now()).await?;
        let unfinished = self.unfinished(owner, &created.progress).await?;
        let takeover = Takeover { took: created.finished_after, finished: unfinished.is_none() };
        self.session.learned(|learned| _ = learned.takeovers.entry(from).or_insert(takeover));
        if let Some(cause) = unfinished {
            self.limit(format!("after the change of version, {cause}"));
        }
        Ok(())
    }

    /// Waits until a successor of the same name is finished, and has as many objects of each kind as `kinds`.
    pub(crate) async fn await_successor(&mut self, successor: &Owner, kinds: BTreeMap<String, usize>) -> Flow {
        self.step(Step::Expecting { owner: successor.uid.clone(), kinds: kinds.clone() });
        let began = Instant::now();
        let created = self.await_work(successor, self.timeouts().ready).await?;
        let owner = successor.uid.clone();
        match self.unfinished(successor, &created.progress).await? {
            Some(cause) => self.step(Step::Unfinished { owner, cause }),
            None => self.step(Step::Ready { owner }),
        }
        let limit = self.timeouts().ready.saturating_sub(self.session.recorder.working_time(began));
        let is_complete = |model: &Model| model.missing_kinds(&kinds, model.end()).is_empty();
        self.wait_until("the successor has what its predecessor had", limit, is_complete).await?;
        // The predecessor's delayed cleanup may still take what is now the successor's.
        self.within(self.timeouts().late_work.saturating_sub(self.session.recorder.working_time(began)), || false)
            .await;
        self.settle().await;
        self.probe().await
    }
}
