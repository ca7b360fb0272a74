//! Hands cases to workers, and runs again those whose first result cannot stand.

use std::collections::{BTreeMap, VecDeque};

use futures::future::{join_all, try_join_all};
use orphanproof_harness::{Error, Result};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::ledger::Ledger;
use super::{Options, attempts, experiments, planning};
use crate::driver::{CaseRun, LateResult, Planned, Setup, Worker};
use crate::journal::Step;
use crate::outcome::{Event, Finding, Verdict};
use crate::plan::Variant;
use crate::scenarios::{Cases, Scenario};
use crate::verdict::open_questions;

/// Each experiment settles its question for the whole run, so a case needs more attempts only if its names are
/// new each time. Its last attempt then stands.
const MOST_ATTEMPTS: usize = 4;

pub(super) struct Dispatcher<'r> {
    setup: &'r Setup,
    options: &'r Options,
    scenarios: &'r [Scenario],
    state: Mutex<State<'r>>,
    /// Set once the cases that come from traces are in the queue.
    traced: OnceCell<()>,
}

struct State<'r> {
    ledger: Ledger<'r>,
    queue: VecDeque<Planned>,
    attempts: BTreeMap<String, usize>,
    /// The cases that have run, and wait for an experiment or for another worker's watch.
    unreported: BTreeMap<String, (Planned, CaseRun)>,
    /// What has come to light about cases that are not recorded yet.
    late_results: Vec<LateResult>,
    /// The worker whose cluster is kept.
    kept: Option<usize>,
}

impl<'r> Dispatcher<'r> {
    pub fn new(setup: &'r Setup, options: &'r Options, scenarios: &'r [Scenario], ledger: Ledger<'r>) -> Self {
        let (queue, attempts, unreported, late_results) = Default::default();
        let state = Mutex::new(State { ledger, queue, attempts, unreported, late_results, kept: None });
        let dispatcher = Self { setup, options, scenarios, state, traced: OnceCell::new() };
        scenarios.iter().for_each(|scenario| dispatcher.enqueue(planning::declared(setup, scenario), false));
        dispatcher.state.lock().queue.make_contiguous().sort_by_key(planning::turn);
        dispatcher
    }

    pub fn note(&self, note: String) {
        self.state.lock().ledger.notes.insert(note);
    }

    pub fn kept(&self) -> Option<usize> {
        self.state.lock().kept
    }

    fn enqueue(&self, cases: Vec<Planned>, are_traced: bool) {
        let state = &mut *self.state.lock();
        let asked =
            cases.into_iter().filter(|case| self.options.cases.is_empty() || self.options.cases.contains(&case.id));
        state.queue.extend(asked.filter(|case| state.ledger.claim(case, are_traced)));
        state.ledger.announce();
    }

    pub async fn run(&self, workers: &mut [Worker]) -> Result<()> {
        try_join_all(workers.iter_mut().enumerate().map(|(index, worker)| self.serve(index, worker))).await?;
        let kept = self.kept();
        if let Some(worker) = workers.first_mut().filter(|_| kept.is_none()) {
            let sources: Vec<_> = self.state.lock().ledger.sources().cloned().collect();
            for (source, release) in sources.iter().filter_map(|source| Some((source, source.needs_names_of?))) {
                experiments::compare_names(self.setup, worker, &source.planned.sample, release).await?;
            }
        }
        // A command with --case is itself a further attempt.
        if kept.is_none() && self.options.cases.is_empty() {
            let queue = Mutex::new(self.simplest_cases()?);
            try_join_all(workers.iter_mut().enumerate().map(|(index, worker)| self.confirm(index, worker, &queue)))
                .await?;
        }
        let leaving = workers.iter_mut().enumerate().filter(|(index, _)| kept != Some(*index));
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
                    let ledger = &self.state.lock().ledger;
                    let further = ledger.further_attempts(&planned.id);
                    if !attempts::needs_another(&Vec::from_iter(&findings), &further) {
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

    async fn serve(&self, index: usize, worker: &mut Worker) -> Result<()> {
        let mut is_concluded = true;
        while self.kept().is_none() {
            let next = self.state.lock().queue.pop_front();
            let was_concluded = std::mem::replace(&mut is_concluded, false);
            if let Some(planned) = next {
                self.attempt(index, worker, planned).await?;
            } else if !was_concluded {
                worker.conclude_watches().await?;
                is_concluded = true;
            } else if self.traced.initialized() {
                break;
            } else {
                // The first worker with nothing to do traces, and the others wait for its cases.
                self.traced.get_or_try_init(|| self.plan_from_traces(worker)).await?;
                is_concluded = !self.state.lock().queue.is_empty();
            }
            self.catch_up(index, worker)?;
        }
        Ok(())
    }

    async fn attempt(&self, index: usize, worker: &mut Worker, planned: Planned) -> Result<()> {
        let (is_last_attempt, has_successor) = {
            let state = &mut *self.state.lock();
            let attempts = state.attempts.entry(planned.id.clone()).and_modify(|count| *count += 1).or_insert(1);
            let has_successor = state.queue.front().is_some_and(|next| next.may_overlap && next.variant.is_ok());
            (*attempts >= MOST_ATTEMPTS, has_successor && !self.options.keep)
        };
        worker.reset().await?;
        self.catch_up(index, worker)?;
        self.options.tell(Event::CaseStarted(planned.id.clone()));
        let mut case_run = worker.run(&planned, has_successor).await?;
        self.state
            .lock()
            .unreported
            .insert(planned.id.clone(), (planned.clone(), CaseRun { provisional_work: None, ..case_run.clone() }));
        let stands = is_last_attempt || experiments::follow_up(self.setup, worker, &planned, &mut case_run).await?;
        let state = &mut *self.state.lock();
        state.unreported.remove(&planned.id);
        if !stands {
            state.queue.push_front(planned);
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
        let has_warning = state.ledger.result_of(&planned.id).is_some_and(|result| !result.findings.is_empty());
        if self.options.keep && self.options.keep_at_warning && has_warning {
            state.kept.get_or_insert(index);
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
                Some(false) => state.queue.push_front(planned),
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
                    let is_queued = state.queue.iter().any(|queued| queued.id == *case);
                    let source = state.ledger.source_of(case).filter(|_| !is_queued);
                    source.into_iter().for_each(|source| state.queue.push_front(source.planned.clone()));
                }
            }
        }
        Ok(())
    }

    async fn plan_from_traces(&self, worker: &mut Worker) -> Result<()> {
        let traced: Vec<_> =
            self.scenarios.iter().filter(|scenario| matches!(scenario.cases, Cases::Traced(_))).collect();
        let Some(first) = traced.first() else { return Ok(()) };
        for sample in &self.setup.config.samples {
            self.setup.progress.step(format!("tracing the life of {}", sample.name));
            let whole = |scenario| planning::case(scenario, sample, Ok(Variant::default()));
            match worker.trace(&Planned { id: String::new(), ..whole(first) }).await? {
                Ok(trace) => {
                    for scenario in &traced {
                        let (cases, over_cap) = planning::traced(self.setup, self.options, scenario, sample, &trace);
                        if over_cap > 0 {
                            let info = &mut self.state.lock().ledger.info;
                            *info.points_over_cap.entry(scenario.id.to_owned()).or_default() += over_cap;
                        }
                        self.enqueue(cases, true);
                    }
                }
                Err(case_run) => {
                    traced.iter().try_for_each(|scenario| self.untraceable(case_run.clone(), &whole(scenario)))?
                }
            }
        }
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
        let ledger = &mut self.state.lock().ledger;
        if ledger.claim(planned, true) { ledger.record(planned, &case_run).map(drop) } else { Ok(()) }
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
