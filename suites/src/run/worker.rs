//! Runs cases on one session, and judges each.

use std::collections::BTreeMap;

use orphanproof_harness::Result;

use super::planning::Planned;
use crate::case::{Case, Flow, Stop};
use crate::journal::{Journal, Step};
use crate::points::{Cycle, record_cycle};
use crate::scenarios::{Profile, Start, Variant};
use crate::session::{CURRENT, Session};

pub(super) struct Worker {
    pub session: Session,
    /// Whether a case has begun and the cluster has not been reset since.
    pub unfinished: bool,
    /// By release and sample, why it did not come to life.
    lifeless: BTreeMap<(usize, String), String>,
}

impl Worker {
    pub fn new(session: Session) -> Self {
        Self { session, unfinished: false, lifeless: BTreeMap::new() }
    }

    /// Runs a case's script. Whatever happens, the journal tells.
    pub async fn play(&mut self, planned: &Planned) -> Result<()> {
        let Some(variant) = self.begin(planned).await? else { return Ok(()) };
        let flow = (planned.scenario.script)(&mut Case::new(&mut self.session, planned.sample.clone(), variant)).await;
        self.conclude(planned, flow).map(drop)
    }

    /// Runs a clean life cycle in place of a case's script.
    pub async fn trace(&mut self, planned: &Planned) -> Result<Option<Cycle>> {
        let Some(variant) = self.begin(planned).await? else { return Ok(None) };
        let flow = record_cycle(&mut Case::new(&mut self.session, planned.sample.clone(), variant)).await;
        self.conclude(planned, flow)
    }

    /// Brings the cluster to where the case starts, and returns its variant if it is to run.
    async fn begin(&mut self, planned: &Planned) -> Result<Option<Variant>> {
        let start = planned.variant.as_ref().ok().map(|variant| variant.start);
        let release = if let Some(Start::Previous(release)) = start { release } else { CURRENT };
        let lifeless = self.lifeless.get(&(release, planned.sample.name.clone())).cloned();
        let session = &mut self.session;
        match start.filter(|_| lifeless.is_none()) {
            Some(Start::Installed) if session.switched => session.install_afresh(CURRENT).await?,
            Some(Start::Previous(release)) => session.install_afresh(release).await?,
            Some(Start::Bare) => session.wipe().await?,
            Some(Start::Installed) | None => {}
        }
        if planned.scenario.profile == Profile::Resilience && start.is_some() && lifeless.is_none() {
            session.injector().await?;
        }
        session.begin().await?;
        self.unfinished = true;
        let header = &mut session.header;
        header.case.clone_from(&planned.id);
        planned.scenario.id.clone_into(&mut header.scenario);
        header.versions.clone_from(&planned.versions);
        header.at_fault_point = planned.is_at_fault_point();
        // A sample's promises are about the release under test.
        let promises = Some(&planned.sample).filter(|_| release == CURRENT);
        header.finalizers = promises.map(|sample| sample.finalizers.clone()).unwrap_or_default();
        header.terminating = promises.and_then(|sample| sample.terminating.clone());
        match (&planned.variant, lifeless) {
            (Err(reason), _) => session.step(Step::Skipped { reason: reason.clone() }),
            (Ok(_), Some(cause)) => session.step(Step::Doubt { cause, undermines: false }),
            (Ok(variant), None) => return Ok(Some(variant.clone())),
        }
        Ok(None)
    }

    fn conclude<T>(&mut self, planned: &Planned, flow: Flow<T>) -> Result<Option<T>> {
        let step = match flow {
            Ok(value) => return Ok(Some(value)),
            Err(Stop::Overdue) => return Ok(None),
            Err(Stop::Broke(error)) => return Err(error),
            Err(Stop::Skip(reason)) => Step::Skipped { reason },
            Err(Stop::Doubt(cause)) => Step::Doubt { cause, undermines: false },
            Err(Stop::Lifeless(cause)) => {
                let key = (self.session.release, planned.sample.name.clone());
                if !self.session.pace.shapes.contains_key(&key) {
                    self.lifeless.insert(key, cause.clone());
                }
                Step::Doubt { cause, undermines: false }
            }
        };
        self.session.step(step);
        Ok(None)
    }

    /// The journal of the case that has just run, fit to be judged and stored.
    pub fn journal(&mut self) -> Result<Journal> {
        if let Some(manager) = self.session.recorder.ambiguous_managers().first() {
            let cause = format!(
                "the field manager {manager:?} acts for the operator, and also made objects while no owner was there; \
                 list it under `fieldManagers` if only the operator uses it, or use a cluster with an audit log"
            );
            self.session.step(Step::Doubt { cause, undermines: false });
        }
        let mut journal = self.session.journal_as_is();
        journal.redact(&self.session.recorder.redactor()?);
        Ok(journal)
    }

    pub async fn reset(&mut self) -> Result<()> {
        let journal = self.session.journal().await?;
        self.session.reset(&journal).await?;
        self.unfinished = false;
        Ok(())
    }
}
