//! The end of a run: compares names, and runs the simplest case of each cause again to tell a race.

use futures::future::{join_all, try_join_all};
use orphanproof_harness::Result;

use super::{Dispatcher, MOST_ATTEMPTS, State, Tracing};
use crate::driver::{Planned, Worker};
use crate::run::{Options, attempts, experiments};

impl Dispatcher<'_> {
    /// What is left to do once every case has run.
    pub async fn conclude(&self, workers: &mut [(usize, &mut Worker)]) -> Result<()> {
        try_join_all(workers.iter_mut().map(|(index, worker)| self.look_again(*index, worker))).await?;
        let kept = self.kept();
        if let Some((_, worker)) = workers.first_mut().filter(|_| kept.is_none()) {
            let sources: Vec<_> = self.state.lock().ledger.sources().cloned().collect();
            for (source, release) in sources.iter().filter_map(|source| Some((source, source.needs_names_of?))) {
                experiments::compare_names(self.setup, worker, &source.planned.sample, release).await?;
            }
        }
        // A command with --case is itself a further attempt.
        if kept.is_none() && self.options.cases.is_empty() {
            self.state.lock().to_confirm.start_over();
            self.plan_confirmations()?;
            try_join_all(workers.iter_mut().map(|(index, worker)| self.confirm(*index, worker))).await?;
        }
        let leaving = workers.iter_mut().filter(|(index, _)| kept != Some(*index));
        join_all(leaving.map(|(_, worker)| worker.finalize_last_case())).await;
        Ok(())
    }

    /// Judges what has come back on a cluster since its last case, which no later case is there to see.
    async fn look_again(&self, index: usize, worker: &mut Worker) -> Result<()> {
        if self.kept().is_none() && worker.has_run_a_case() {
            worker.conclude_watches().await?;
            self.catch_up(index, worker)?;
            self.serve(index, worker).await?;
        }
        Ok(())
    }

    /// A further attempt may take a whole deadline, during which every other cluster would idle if it came last. So a
    /// long run that nears its end takes up each cause as it comes. By then its traces have compared the names.
    pub(super) fn plan_early_confirmations(&self) -> Result<()> {
        let is_due = {
            let State { queue, tracing, to_confirm, .. } = &*self.state.lock();
            to_confirm.has_new_findings
                && *tracing == Tracing::Done
                && self.pool.size() > 1
                && queue.queued().any(Planned::is_at_fault_point)
                && queue.time_left(self.pool.size()) < 2 * self.setup.config.timeouts.cleanup
        };
        let Options { keep, cases, time_limit, .. } = self.options;
        if is_due && !keep && cases.is_empty() && time_limit.is_none() { self.plan_confirmations() } else { Ok(()) }
    }

    /// Queues the simplest case of each cause.
    fn plan_confirmations(&self) -> Result<()> {
        let State { ledger, to_confirm, .. } = &mut *self.state.lock();
        ledger.apply_names(self.setup)?;
        to_confirm.plan(attempts::simplest_cases(&ledger.results(self.scenarios)));
        Ok(())
    }

    /// Runs cases again, each as its `reproduce` command would: on restarted controllers, beside no other case.
    pub(super) async fn confirm(&self, index: usize, worker: &mut Worker) -> Result<()> {
        let next = || {
            let State { ledger, to_confirm, .. } = &mut *self.state.lock();
            let mut waiting = std::iter::from_fn(|| to_confirm.take());
            waiting.find_map(|(id, findings)| Some((ledger.source_of(&id)?.planned.clone(), findings)))
        };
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
