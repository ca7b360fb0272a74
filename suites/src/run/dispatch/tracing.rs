//! Plans the cases that come from each sample's trace.

use orphanproof_harness::{Error, Result};

use super::{Dispatcher, State, Tracing};
use crate::driver::{CaseRun, Planned, Worker};
use crate::journal::Step;
use crate::plan::{CURRENT, Variant};
use crate::run::planning;
use crate::run::shards::Shards;
use crate::scenarios::Cases;

impl Dispatcher<'_> {
    pub(super) async fn plan_from_traces(&self, worker: &mut Worker) -> Result<()> {
        let traced: Vec<_> =
            self.scenarios.iter().filter(|scenario| matches!(scenario.cases, Cases::Traced(_))).collect();
        for sample in &self.setup.config.samples {
            let whole = |scenario| planning::case(scenario, sample, Ok(Variant::default()));
            let plain = planning::plain_lifecycle(sample, CURRENT);
            if !self.state.lock().queue.has_time_for(&plain) {
                // Every shard says so, since some of the trace's cases would have been its own.
                let ledger = &mut self.state.lock().ledger;
                for planned in traced.iter().map(|scenario| whole(scenario)) {
                    ledger.plan(&planned, true);
                    ledger.leave_out(&planned.id);
                }
                continue;
            }
            self.setup.progress.step(format!("tracing the life of {}", sample.name));
            match worker.trace(plain).await? {
                Ok(trace) => {
                    for scenario in &traced {
                        let (cases, over_cap) = planning::traced(self.setup, self.options, scenario, sample, &trace);
                        if over_cap > 0 {
                            let info = &mut self.state.lock().ledger.info;
                            *info.points_over_cap.entry(scenario.id.to_owned()).or_default() += over_cap;
                        }
                        self.enqueue(cases, Shards::deal_by_id);
                    }
                }
                Err(case_run) => {
                    traced.iter().try_for_each(|scenario| self.untraceable(case_run.clone(), &whole(scenario)))?
                }
            }
        }
        self.state.lock().tracing = Tracing::Done;
        let planned = self.state.lock().ledger.info.planned.clone();
        let stands_for = |id: &String, case: &String| case == id || case.starts_with(&format!("{id}/"));
        match self.options.cases.iter().find(|case| !planned.iter().any(|id| stands_for(id, case))) {
            Some(unknown) => Err(Error::Input(format!(
                "the operator's trace has no case {unknown:?}; run its scenario to see those that it has"
            ))),
            None => Ok(()),
        }
    }

    /// Reports the lifecycle that did not finish in place of the cases that would come from it.
    fn untraceable(&self, mut case_run: CaseRun, planned: &Planned) -> Result<()> {
        let journal = &mut case_run.journal;
        (journal.header.case, journal.header.scenario) = (planned.id.clone(), planned.scenario.to_owned());
        journal.append(Step::limitation("no case was run, since a plain lifecycle must finish first"));
        if self.plan_stand_in(planned) { self.state.lock().ledger.record(planned, &case_run).map(drop) } else { Ok(()) }
    }

    /// Plans a case that stands for those of a trace that this shard lacks, and returns whether it is this shard's.
    fn plan_stand_in(&self, planned: &Planned) -> bool {
        let State { ledger, shards, .. } = &mut *self.state.lock();
        let is_own = shards.is_own_by_id(&planned.id);
        ledger.plan(planned, is_own);
        is_own
    }
}
