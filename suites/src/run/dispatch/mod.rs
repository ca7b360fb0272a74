//! Hands cases to workers, and runs again those whose first result cannot stand.

mod conclusion;
mod tracing;

use std::collections::BTreeMap;
use std::time::Duration;

use orphanproof_harness::cluster::Provider;
use orphanproof_harness::{Error, Result};
use parking_lot::Mutex;

use super::attempts::Confirmations;
use super::ledger::Ledger;
use super::pool::Pool;
use super::queue::{Limit, Order, Queue};
use super::shards::Shards;
use super::{Options, experiments, planning};
use crate::driver::{CaseRun, LateResult, Planned, Setup, Worker};
use crate::journal::Step;
use crate::outcome::{Estimate, Event, Verdict};
use crate::scenarios::{Cases, Scenario};
use crate::verdict::open_questions;

/// Each experiment settles its question for the whole run, so a case needs more attempts only if its names are
/// new each time. Its last attempt then stands.
const MOST_ATTEMPTS: usize = 4;

/// How often a worker with nothing to do looks at the queue.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub(super) struct Dispatcher<'r> {
    setup: &'r Setup,
    options: &'r Options,
    scenarios: &'r [Scenario],
    pub pool: Pool,
    state: Mutex<State<'r>>,
}

struct State<'r> {
    ledger: Ledger<'r>,
    queue: Queue,
    shards: Shards,
    tracing: Tracing,
    attempts: BTreeMap<String, usize>,
    /// The cases that have run, and wait for an experiment or for another worker's watch.
    unreported: BTreeMap<String, (Planned, CaseRun)>,
    /// What has come to light about cases that are not recorded yet.
    late_results: Vec<LateResult>,
    to_confirm: Confirmations,
    /// The worker whose cluster is kept.
    kept: Option<usize>,
}

/// Whether the cases that come from traces are in the queue.
#[derive(Clone, Copy, PartialEq)]
enum Tracing {
    Due,
    UnderWay,
    Done,
}

/// What a worker is to do.
enum Turn {
    Run(Box<Planned>),
    Trace,
    Confirm,
    Wait,
    Leave,
}

impl<'r> Dispatcher<'r> {
    pub fn new(
        setup: &'r Setup,
        options: &'r Options,
        scenarios: &'r [Scenario],
        ledger: Ledger<'r>,
        limit: Option<Limit>,
    ) -> Self {
        let has_traces = scenarios.iter().any(|scenario| matches!(scenario.cases, Cases::Traced(_)));
        // On other clusters the fault injector changes the controllers' Pods, so it comes as late as it can.
        let traces_plain_case = has_traces && options.cluster.provider == Provider::Local && !options.keep;
        let declared = scenarios.iter().flat_map(|scenario| planning::asked(setup, options, scenario));
        let declared =
            Vec::from_iter(declared.map(|case| if case.is_plain && traces_plain_case { case.traced() } else { case }));
        let count = match options.cases.len() {
            0 => (!has_traces).then(|| declared.iter().filter(|case| case.variant.is_ok()).count()),
            asked => Some(asked),
        };
        let (pool, timeouts) = (Pool::new(&setup.config, options, count), setup.config.timeouts);
        let order = match limit {
            Some(_) => Order::MostTellingFirst,
            None if pool.most > 1 => Order::LongestFirst,
            None => Order::AsPlanned,
        };
        let (queue, shards) = (Queue::new(order, timeouts, limit), Shards::new(options.shard, timeouts));
        let tracing = if has_traces { Tracing::Due } else { Tracing::Done };
        let (attempts, unreported, late_results, to_confirm, kept) = Default::default();
        let state =
            Mutex::new(State { ledger, queue, shards, tracing, attempts, unreported, late_results, to_confirm, kept });
        let dispatcher = Self { setup, options, scenarios, pool, state };
        dispatcher.enqueue(declared, Shards::deal_by_time);
        dispatcher
    }

    pub fn note(&self, note: String) {
        self.state.lock().ledger.notes.insert(note);
    }

    pub fn set_fingerprint(&self, fingerprint: BTreeMap<String, String>) {
        self.state.lock().ledger.info.fingerprint = fingerprint;
    }

    pub fn kept(&self) -> Option<usize> {
        self.state.lock().kept
    }

    /// The time that the cases which have not begun would take on one cluster. `None` once there can be no more.
    pub fn backlog(&self) -> Option<Duration> {
        let state = self.state.lock();
        match state.tracing {
            _ if state.kept.is_some() => None,
            Tracing::Done => state.queue.queued().next().map(|_| state.queue.backlog()),
            // The cores have little to do while the first owner is watched, and a trace gives many cases.
            _ => Some(Duration::MAX),
        }
    }

    fn enqueue(&self, mut cases: Vec<Planned>, deal: impl Fn(&Shards, &[Planned]) -> Vec<bool>) {
        let state = &mut *self.state.lock();
        cases.retain(|case| self.options.cases.is_empty() || self.options.cases.contains(&case.id));
        let own = deal(&state.shards, &cases);
        cases.iter().zip(&own).for_each(|(case, is_own)| state.ledger.plan(case, *is_own));
        state.queue.extend(cases.into_iter().zip(own).filter_map(|(case, is_own)| is_own.then_some(case)).collect());
        state.ledger.announce();
    }

    /// Runs cases on a worker until none is left.
    pub async fn serve(&self, index: usize, worker: &mut Worker) -> Result<()> {
        let mut is_concluded = true;
        while self.kept().is_none() {
            let was_concluded = std::mem::replace(&mut is_concluded, false);
            self.plan_early_confirmations()?;
            match self.next_turn(index) {
                Turn::Run(planned) => self.attempt(index, worker, *planned).await?,
                Turn::Trace => self.plan_from_traces(worker).await?,
                Turn::Confirm => self.confirm(index, worker).await?,
                Turn::Leave if was_concluded => break,
                Turn::Wait | Turn::Leave => {
                    match was_concluded {
                        true => tokio::time::sleep(POLL_INTERVAL).await,
                        false => worker.conclude_watches().await?,
                    }
                    is_concluded = true;
                }
            }
            self.state.lock().queue.end(index);
            self.catch_up(index, worker)?;
            if !is_concluded {
                self.tell_estimate();
            }
        }
        Ok(())
    }

    fn next_turn(&self, index: usize) -> Turn {
        let State { queue, ledger, tracing, to_confirm, .. } = &mut *self.state.lock();
        if !to_confirm.is_empty() {
            return Turn::Confirm;
        }
        let left_out = queue.drop_unfitting();
        left_out.iter().for_each(|planned| ledger.leave_out(&planned.id));
        if !left_out.is_empty() {
            ledger.announce();
        }
        // The plain cases give the traces their first lifecycle.
        let comes_first = |planned: &Planned| planned.may_overlap || !self.traces_early();
        if *tracing == Tracing::Due && !queue.queued().any(comes_first) && !queue.running().any(|it| it.is_plain) {
            *tracing = Tracing::UnderWay;
            return Turn::Trace;
        }
        if queue.queued().next().is_some() && queue.running().next().is_some() && self.pool.is_overloaded() {
            return Turn::Wait;
        }
        let otherwise = if *tracing == Tracing::Done { Turn::Leave } else { Turn::Wait };
        queue.begin(index).map_or(otherwise, |planned| Turn::Run(Box::new(planned)))
    }

    /// Whether the cases from traces are planned right after `core`, so that they can be estimated and take their turn.
    fn traces_early(&self) -> bool {
        self.options.cluster.provider == Provider::Local || self.options.time_limit.is_some()
    }

    fn tell_estimate(&self) {
        let estimate = {
            let State { queue, tracing, .. } = &*self.state.lock();
            Estimate {
                cases: queue.queued().chain(queue.running()).count(),
                time: queue.time_left(self.pool.size()),
                is_lower_bound: *tracing != Tracing::Done,
            }
        };
        self.options.tell(Event::Estimate(estimate));
    }

    async fn attempt(&self, index: usize, worker: &mut Worker, planned: Planned) -> Result<()> {
        let (is_last_attempt, has_successor) = {
            let state = &mut *self.state.lock();
            let attempts = state.attempts.entry(planned.id.clone()).and_modify(|count| *count += 1).or_insert(1);
            let has_successor =
                state.queue.queued().next().is_some_and(|next| next.may_overlap && next.variant.is_ok());
            (*attempts >= MOST_ATTEMPTS, has_successor && !self.options.keep)
        };
        worker.reset().await?;
        self.catch_up(index, worker)?;
        self.options.tell(Event::CaseStarted(planned.id.clone()));
        self.tell_estimate();
        let mut case_run = worker.run(&planned, has_successor).await?;
        self.state
            .lock()
            .unreported
            .insert(planned.id.clone(), (planned.clone(), CaseRun { provisional_work: None, ..case_run.clone() }));
        let stands = is_last_attempt || experiments::follow_up(self.setup, worker, &planned, &mut case_run).await?;
        let state = &mut *self.state.lock();
        state.unreported.remove(&planned.id);
        if !stands {
            state.queue.repeat(planned);
        } else if case_run.provisional_work.is_some() {
            state.unreported.insert(planned.id.clone(), (planned, case_run));
        } else {
            self.record(state, index, &planned, &case_run)?;
        }
        Ok(())
    }

    fn record(&self, state: &mut State, index: usize, planned: &Planned, case_run: &CaseRun) -> Result<()> {
        let verdict = state.ledger.record(planned, case_run)?;
        self.keep_if_asked(state, index, verdict);
        let Some(result) = state.ledger.result_of(&planned.id).filter(|result| !result.findings.is_empty()) else {
            return Ok(());
        };
        state.to_confirm.has_new_findings = true;
        if self.options.keep && self.options.keep_at_warning {
            state.kept.get_or_insert(index);
        }
        // A reason says that something was in doubt, which may be the fairness of the wait.
        if result.reason.is_none() {
            self.setup.knowledge.lock().note_overdue(planned, case_run, &result.findings);
        }
        Ok(())
    }

    fn keep_if_asked(&self, state: &mut State, index: usize, verdict: Verdict) {
        if self.options.keep && verdict >= Verdict::Inconclusive {
            state.kept.get_or_insert(index);
        }
    }

    /// Acts on what watches for delayed work have found since the last call.
    fn catch_up(&self, index: usize, worker: &Worker) -> Result<()> {
        let state = &mut *self.state.lock();
        for (id, (planned, case_run)) in std::mem::take(&mut state.unreported) {
            let work = case_run.provisional_work.as_ref();
            match work.and_then(|work| self.setup.knowledge.lock().had_usual_work(&case_run.key, work)) {
                Some(true) => self.record(state, index, &planned, &case_run)?,
                Some(false) => state.queue.repeat(planned),
                None => _ = state.unreported.insert(id, (planned, case_run)),
            }
        }
        let mut news = std::mem::take(&mut state.late_results);
        news.extend(worker.take_late_results());
        for late_result in news {
            let (LateResult::CameBack { case, .. } | LateResult::Unwatched { case }) = &late_result;
            match &late_result {
                _ if state.unreported.contains_key(case) => state.late_results.push(late_result),
                LateResult::CameBack { step, .. } => match state.ledger.add_comeback(case, step)? {
                    Some(verdict) => self.keep_if_asked(state, index, verdict),
                    None => state.late_results.push(late_result),
                },
                LateResult::Unwatched { .. } => {
                    let is_queued = state.queue.queued().any(|queued| queued.id == *case);
                    let source = state.ledger.source_of(case).filter(|_| !is_queued);
                    source.into_iter().for_each(|source| state.queue.repeat(source.planned.clone()));
                }
            }
        }
        Ok(())
    }

    /// Records the cases that were still waiting for a watch or an experiment, and gives up the ledger.
    pub fn close(self, error: Option<&Error>) -> (Ledger<'r>, Result<()>) {
        let State { mut ledger, unreported, .. } = self.state.into_inner();
        let cause = error.map_or("--keep stopped the run".to_owned(), |error| error.to_string());
        let recorded = unreported.into_values().try_for_each(|(planned, mut case_run)| {
            let undermines = !open_questions(&case_run.journal).by_timing.is_empty();
            let cause = format!("{} before this case's result was confirmed", cause.lines().next().unwrap_or_default());
            case_run.journal.append(Step::Limitation { cause, undermines });
            ledger.record(&planned, &case_run).map(drop)
        });
        (ledger, recorded)
    }
}
