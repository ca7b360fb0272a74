//! Waiting until the operator has done its work for a live owner.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::expectations::{Created, Creation};
use super::knowledge::{CreationWatch, UsualWork};
use super::{Case, Flow, Owner, Quiet, Stop};
use crate::journal::Step;
use crate::model::Model;
use crate::model::progress::Progress;

impl Case<'_> {
    /// Waits until the operator has finished its work for an owner. If it never does, the case goes on and cannot pass.
    ///
    /// The first owner of each sample and release is watched for delayed work. Later ones wait for what it got.
    pub(crate) async fn await_ready(&mut self, owner: &Owner) -> Flow {
        let watch = self.session.learned(|learned| {
            let watch = learned.creation.clone();
            if matches!(watch, CreationWatch::Due) {
                learned.creation = CreationWatch::UnderWay;
            }
            watch
        });
        let is_first = !matches!(watch, CreationWatch::Done(_));
        let created = match watch {
            CreationWatch::UnderWay if self.session.mode.may_be_provisional => {
                let created = self.await_work(owner, self.timeouts().ready).await?;
                self.session.provisional_work.get_or_insert(created.work.clone());
                created
            }
            CreationWatch::Due | CreationWatch::UnderWay => self.watch_creation(owner).await?,
            CreationWatch::Done(_) => self.await_usual_work(owner).await?,
        };
        match self.unfinished(owner, &created.progress).await? {
            Some(cause) if created.progress.untouched => {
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
                self.session.setup.knowledge.lock().pace.observe(created.pause, created.reaction);
                CreationWatch::Done(UsualWork {
                    work: created.work.clone(),
                    finished_after: created.finished_after,
                    counters: created.progress.counting.clone(),
                    unfinished: unfinished.clone(),
                })
            }
            _ => CreationWatch::Due,
        };
        self.session.learned(|learned| learned.creation = watch);
        watched.map(|(created, _)| created)
    }

    /// What does not come again, such as an object that all owners share, is waited for only once.
    async fn await_usual_work(&self, owner: &Owner) -> Flow<Created> {
        let created = self.await_work(owner, self.timeouts().ready).await?;
        if created.progress.signs.is_empty() && self.ask(|model| model.live_owners(model.end()).count() == 1).await? {
            self.session.learned(|learned| {
                if let CreationWatch::Done(usual) = &mut learned.creation {
                    usual.work.lower_to(&created.work);
                }
            });
        }
        Ok(created)
    }

    /// Waits for the work that the watched owner got, and for whatever else the cluster shows to be unfinished.
    pub(super) async fn await_work(&self, owner: &Owner, limit: Duration) -> Flow<Created> {
        let usual = self.usual_work();
        let mut creation = Creation::new(&self.sample, &owner.uid, self.session.silences(), limit);
        if let Some(usual) = &usual {
            creation = creation.expecting(usual, self.timeouts().late_work);
        }
        let created = self.wait_for(&mut creation, Instant::now()).await?;
        Ok(created)
    }

    pub(super) fn usual_work(&self) -> Option<UsualWork> {
        self.session.learned(|learned| learned.usual_work().cloned())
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

    /// After a fault in creation: gives the operator its time to finish. Whether it does is no
    /// matter of cleanup, so the owner is deleted either way.
    pub(crate) async fn await_recovery(&mut self, owner: &Owner) -> Flow {
        let usually = self.usual_work().map(|usual| usual.finished_after).unwrap_or_default();
        let limit = match self.sample.after_crash {
            Some(_) => self.length_of(Quiet::OpenEnded),
            None => self.timeouts().ready.min(usually + self.timeouts().cleanup),
        };
        let signs = self.await_work(owner, limit).await?.progress.signs;
        if signs.is_empty() {
            self.step(Step::Ready { owner: owner.uid.clone() });
        } else {
            self.note(format!("After the fault, {} {}.", owner.name, signs.join(", and ")));
        }
        Ok(())
    }

    /// Waits for the work that follows an edit of a live owner. It may rightly leave the owner unready, as a pause does.
    pub(crate) async fn await_change(&self, owner: &Owner) -> Flow {
        let delay = self.usual_work().map(|usual| usual.work.took).unwrap_or_default();
        self.await_more_work(owner, delay.min(self.timeouts().late_work)).await.map(drop)
    }

    /// Watches a live owner for at least `window`. Returns when the last work came.
    pub(super) async fn await_more_work(&self, owner: &Owner, window: Duration) -> Flow<Duration> {
        let usual = self.usual_work().unwrap_or_default();
        let limit = self.timeouts().ready.min(usual.finished_after + self.timeouts().late_work);
        let creation = Creation::new(&self.sample, &owner.uid, self.session.silences(), limit);
        Ok(self.wait_for(&mut creation.watching_for(window), Instant::now()).await?.finished_after)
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
        self.settle().await;
        self.probe().await
    }
}
