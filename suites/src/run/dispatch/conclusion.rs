//! The end of a run: compares names, and runs the simplest case of each cause again to tell a race.

use std::collections::{BTreeMap, VecDeque};

use futures::future::{join_all, try_join_all};
use orphanproof_harness::Result;
use parking_lot::Mutex;

use super::{Dispatcher, MOST_ATTEMPTS, State};
use crate::driver::{Planned, Worker};
use crate::outcome::Finding;
use crate::run::{attempts, experiments};

impl Dispatcher<'_> {
    /// What is left to do once every case has run.
    pub async fn conclude(&self, workers: &mut [(usize, &mut Worker)]) -> Result<()> {
        let kept = self.kept();
        if let Some((_, worker)) = workers.first_mut().filter(|_| kept.is_none()) {
            let sources: Vec<_> = self.state.lock().ledger.sources().cloned().collect();
            for (source, release) in sources.iter().filter_map(|source| Some((source, source.needs_names_of?))) {
                experiments::compare_names(self.setup, worker, &source.planned.sample, release).await?;
            }
        }
        // A command with --case is itself a further attempt.
        if kept.is_none() && self.options.cases.is_empty() {
            let queue = Mutex::new(self.simplest_cases()?);
            try_join_all(workers.iter_mut().map(|(index, worker)| self.confirm(*index, worker, &queue))).await?;
        }
        let leaving = workers.iter_mut().filter(|(index, _)| kept != Some(*index));
        join_all(leaving.map(|(_, worker)| worker.finalize_last_case())).await;
        Ok(())
    }

    /// The simplest case of each cause, with the findings that it is to show again.
    fn simplest_cases(&self) -> Result<VecDeque<(Planned, Vec<Finding>)>> {
        let ledger = &mut self.state.lock().ledger;
        ledger.apply_names(self.setup)?;
        let mut by_case: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (id, finding) in attempts::simplest_cases(&ledger.results(self.scenarios)) {
            by_case.entry(id).or_default().push(finding.clone());
        }
        let with_plan = |(id, findings)| Some((ledger.source_of(id)?.planned.clone(), findings));
        Ok(by_case.into_iter().filter_map(with_plan).collect())
    }

    /// Runs cases again, each as its `reproduce` command would: on restarted controllers, beside no other case.
    async fn confirm(
        &self,
        index: usize,
        worker: &mut Worker,
        queue: &Mutex<VecDeque<(Planned, Vec<Finding>)>>,
    ) -> Result<()> {
        let next = || queue.lock().pop_front();
        while let Some((planned, findings)) = next() {
            for _ in 0..MOST_ATTEMPTS {
                let number = {
                    let State { ledger, queue, .. } = &*self.state.lock();
                    let further = ledger.further_attempts(&planned.id);
                    if !attempts::needs_another(&Vec::from_iter(&findings), &further) || !queue.has_time_for(&planned) {
                        break;
                    }
                    further.len() + 2
                };
                self.setup.progress.step(format!("running {} again, to see whether it fails every time", planned.id));
                worker.start_over().await?;
                self.catch_up(index, worker)?;
                let again = Planned { id: attempts::id_of(&planned.id, number), may_overlap: false, ..planned.clone() };
                let mut case_run = worker.run_unreported(&again).await?;
                if experiments::follow_up(self.setup, worker, &again, &mut case_run).await? {
                    self.state.lock().ledger.record(&again, &case_run)?;
                }
                worker.conclude_watches().await?;
                self.catch_up(index, worker)?;
            }
        }
        Ok(())
    }
}
