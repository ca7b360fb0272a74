//! Hands cases to workers, and gathers what they find.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::{join_all, try_join_all};
use orphanproof_harness::api::UNANSWERED;
use orphanproof_harness::{Error, Result};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::archive::Archive;
use super::coverage::Coverage;
use super::planning::{self, Planned};
use super::worker::Worker;
use super::{Finished, Kept, Options};
use crate::evidence::Evidence;
use crate::journal::{Journal, Step};
use crate::outcome::{CaseResult, Event, Outcome, RunInfo, Verdict};
use crate::points::Trace;
use crate::scenarios::{Cases, Scenario, Variant};
use crate::session::{Session, Setup};

pub(super) const INTERRUPTED: &str = "the run was interrupted";

struct Runner<'o> {
    setup: Arc<Setup>,
    options: &'o Options,
    scenarios: Vec<Scenario>,
    archive: Archive,
    state: Mutex<State>,
    /// Set once the cases that come from traces are in the queue.
    traced: OnceCell<()>,
}

#[derive(Default)]
struct State {
    info: RunInfo,
    queue: VecDeque<Planned>,
    /// The ids of this shard's cases.
    own: Vec<String>,
    at_fault_points: BTreeSet<String>,
    results: BTreeMap<String, CaseResult>,
    coverage: Coverage,
    notes: BTreeSet<String>,
    /// The worker whose cluster is kept.
    kept: Option<usize>,
}

pub(super) async fn run(setup: Arc<Setup>, options: &Options) -> Result<Finished> {
    let began = Instant::now();
    let scenarios = planning::selected(options)?;
    let info = RunInfo {
        suite_version: env!("CARGO_PKG_VERSION").to_owned(),
        operator: setup.config.operator.name.clone(),
        operator_version: setup.config.operator.version.clone(),
        cluster: options.cluster.provider.name().to_owned(),
        config_hash: setup.config.hash.clone(),
        started: format!("{:.0}", jiff::Timestamp::now()),
        command: options.command.clone(),
        scenarios: scenarios.iter().map(|scenario| scenario.id.to_owned()).collect(),
        filtered: !options.cases.is_empty(),
        shard: options.shard,
        waivers: setup.config.waivers.clone(),
        ..RunInfo::default()
    };
    let archive = Archive::create(options.out.as_deref())?;
    let state = Mutex::new(State { info, ..State::default() });
    let runner = Runner { setup, options, scenarios, archive, state, traced: OnceCell::new() };
    runner.scenarios.iter().for_each(|scenario| runner.enqueue(planning::declared(&runner.setup, scenario)));

    let mut workers = Vec::new();
    let work = options.cancel.run_until_cancelled(runner.work(&mut workers)).await;
    let mut ended = work.unwrap_or_else(|| Err(Error::Environment(INTERRUPTED.to_owned())));
    if let Err(error) = ended {
        ended = Err(explain(&workers, error).await);
    }
    let mut kept = None;
    for (index, mut worker) in workers.into_iter().enumerate() {
        ended = ended.clone().and(runner.wind_up(&mut worker, ended.as_ref().err()).await);
        if runner.state.lock().kept == Some(index) {
            let (kubeconfig, removal) =
                (worker.session.cluster.kubeconfig().to_owned(), worker.session.cluster.detach());
            kept = Some(Kept { kubeconfig, removal, _session: Box::new(worker.session) });
        } else if let Err(error) = worker.session.close(worker.unfinished).await {
            let before = ended.err().map(|earlier| format!("{earlier}; also ")).unwrap_or_default();
            ended = Err(Error::Environment(format!(
                "{before}the cluster is not as it was found: {error}; try `orphanproof clean`"
            )));
        }
    }
    let State { mut info, own, at_fault_points, mut results, coverage, mut notes, .. } = runner.state.into_inner();
    if let (Err(error @ Error::Input(_)), true) = (&ended, results.is_empty()) {
        return Err(error.clone());
    }
    info.broke = ended.err().map(|error| error.to_string());
    info.kinds_exercised = info.kinds_installed.iter().filter(|kind| coverage.kinds.contains(*kind)).cloned().collect();
    notes.extend(coverage.unprobed());
    // Another shard may have met the object.
    notes.extend(coverage.unmatched(&runner.setup.config.retain).filter(|_| options.shard.is_none()));
    info.notes = notes.into_iter().collect();
    info.duration_ms = began.elapsed().as_millis().try_into().unwrap_or(u64::MAX);
    let untraced = runner
        .scenarios
        .iter()
        .filter(|scenario| !info.planned.iter().any(|id| id.split('/').next() == Some(scenario.id)));
    let ids: Vec<_> = own.into_iter().chain(untraced.map(|scenario| scenario.id.to_owned())).collect();
    let unreached = |id: &String| super::archive::unreached(id, at_fault_points.contains(id), &info);
    let cases = ids.iter().map(|id| results.remove(id).unwrap_or_else(|| unreached(id))).collect();
    let mut outcome = Outcome { info, cases };
    outcome.cases.sort_by_key(|case| runner.scenarios.iter().position(|scenario| scenario.id == case.scenario));
    runner.archive.finish(&outcome)?;
    Ok(Finished { outcome, kept })
}

/// An error with its deeper cause, if a cluster knows one, and with no Secret in it.
async fn explain(workers: &[Worker], error: Error) -> Error {
    let breakdown = || workers.iter().find_map(|worker| worker.session.cluster.breakdown());
    // A server's connections close a moment before its exit can be seen.
    let deadline = Instant::now() + Duration::from_secs(5);
    while error.to_string().contains(UNANSWERED) && breakdown().is_none() && Instant::now() < deadline {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    let breakdown = breakdown();
    let redactors = workers.iter().filter_map(|worker| worker.session.recorder.redactor().ok());
    let redact = |text: String| redactors.fold(text, |text, redactor| redactor.text(&text));
    match error {
        Error::Input(message) => Error::Input(redact(message)),
        Error::Environment(message) => {
            Error::Environment(redact(breakdown.filter(|cause| !message.contains(cause)).unwrap_or(message)))
        }
    }
}

impl Runner<'_> {
    fn enqueue(&self, cases: Vec<Planned>) {
        let mut state = self.state.lock();
        for case in cases.into_iter().filter(|case| self.is_asked(case)) {
            if self.claim(&mut state, &case) {
                state.queue.push_back(case);
            }
        }
        self.options.tell(Event::Planned(state.own.len()));
    }

    fn is_asked(&self, case: &Planned) -> bool {
        self.options.cases.is_empty() || self.options.cases.contains(&case.id)
    }

    /// Plans a case, and returns whether it is this shard's.
    fn claim(&self, state: &mut State, planned: &Planned) -> bool {
        let Planned { id, scenario, .. } = planned;
        let number = match scenario.cases {
            // By a hash of the id, so that a point that one shard lacks moves no other case.
            Cases::Traced(_) => {
                id.bytes().fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)) >> 8
            }
            // These are planned first, and the same in every shard.
            _ => u32::try_from(state.info.planned.len()).unwrap_or_default(),
        };
        state.info.planned.push(id.clone());
        let is_own = self.options.shard.is_none_or(|shard| number % shard.count + 1 == shard.index);
        state.own.extend(is_own.then(|| id.clone()));
        state.at_fault_points.extend(planned.is_at_fault_point().then(|| id.clone()));
        is_own
    }

    async fn work(&self, workers: &mut Vec<Worker>) -> Result<()> {
        self.hire(workers).await?;
        let serve = |(index, worker)| self.serve(index, worker);
        try_join_all(workers.iter_mut().enumerate().map(serve)).await?;
        let kept = self.state.lock().kept;
        let leaving =
            workers.iter_mut().enumerate().filter(|(index, worker)| worker.unfinished && kept != Some(*index));
        join_all(leaving.map(|(_, worker)| worker.session.finalize_last_case())).await;
        Ok(())
    }

    /// Starts a cluster for each job. All their controllers are up at once, so one that binds a
    /// fixed port fails to start now, and not in the middle of a case.
    async fn hire(&self, workers: &mut Vec<Worker>) -> Result<()> {
        let shares_outside = self.setup.config.samples.iter().any(|sample| sample.probe.is_some());
        let wanted = if shares_outside { 1 } else { self.options.jobs.max(1) };
        let sessions = try_join_all((0..wanted).map(|_| Session::open(Arc::clone(&self.setup)))).await?;
        workers.extend(sessions.into_iter().map(Worker::new));
        let mut prepared = join_all(workers.iter_mut().map(|worker| worker.session.prepare())).await;
        let is_sound = |at: &usize| prepared[*at].is_ok() && !workers[*at].session.controllers.has_restarted();
        let mut hired: Vec<_> = (0..wanted).filter(is_sound).collect();
        if hired.is_empty() {
            hired.push(prepared.iter().position(Result::is_ok).unwrap_or_default());
        }
        let mut indices = 0..;
        workers.retain(|_| indices.next().is_some_and(|at| hired.contains(&at)));
        prepared.swap_remove(hired[0])?;
        if workers.len() < self.options.jobs {
            let cause = if shares_outside {
                "a probe sees the owners of every cluster"
            } else {
                "a second controller could not start; does it bind a fixed port?"
            };
            self.state.lock().notes.insert(format!(
                "Cases ran on {} of {} clusters: {cause}",
                workers.len(),
                self.options.jobs
            ));
        }
        Ok(())
    }

    async fn serve(&self, index: usize, worker: &mut Worker) -> Result<()> {
        loop {
            let next = {
                let mut state = self.state.lock();
                if state.kept.is_some() {
                    return Ok(());
                }
                state.queue.pop_front()
            };
            let Some(planned) = next else {
                if self.traced.initialized() {
                    return Ok(());
                }
                // The first worker with nothing to do traces, and the others wait for its cases.
                self.traced.get_or_try_init(|| self.plan_from_traces(worker)).await?;
                continue;
            };
            // Done here and not after a case, since the last one on a cluster of our own needs none.
            if worker.unfinished {
                worker.reset().await?;
            }
            self.options.tell(Event::CaseStarted(planned.id.clone()));
            worker.play(&planned).await?;
            let verdict = self.report(worker.journal()?, &planned)?;
            if self.options.keep && verdict >= Verdict::Inconclusive {
                self.state.lock().kept.get_or_insert(index);
            }
        }
    }

    fn report(&self, journal: Journal, planned: &Planned) -> Result<Verdict> {
        self.state.lock().coverage.add(&Evidence::of(&journal), &planned.sample);
        self.record(&journal)
    }

    fn record(&self, journal: &Journal) -> Result<Verdict> {
        let mut result = crate::judge::judge(journal);
        let stored = self.archive.store(journal);
        result.journal = stored.clone().ok().flatten();
        let verdict = result.verdict;
        self.options.tell(Event::CaseFinished(Box::new(result.clone())));
        self.state.lock().results.insert(result.id.clone(), result);
        stored.map(|_| verdict)
    }

    async fn plan_from_traces(&self, worker: &mut Worker) -> Result<()> {
        let traced: Vec<_> =
            self.scenarios.iter().filter(|scenario| matches!(scenario.cases, Cases::Traced(_))).collect();
        let Some(first) = traced.first() else { return Ok(()) };
        // Which points a cap keeps may differ between runs, and a report's command must replay its case.
        let cap = self.setup.config.resilience.max_points.filter(|_| self.options.cases.is_empty());
        for sample in &self.setup.config.samples {
            self.setup.progress.step(format!("tracing the life of {}", sample.name));
            let planned = Planned::new(first, sample, Ok(Variant::default()));
            match trace(worker, &planned).await? {
                Ok(trace) => {
                    for scenario in &traced {
                        let (cases, over_cap) = planning::traced(cap, scenario, sample, &trace);
                        if over_cap > 0 {
                            *self.state.lock().info.points_over_cap.entry(scenario.id.to_owned()).or_default() +=
                                over_cap;
                        }
                        self.enqueue(cases);
                    }
                }
                Err(journal) => traced.iter().try_for_each(|scenario| {
                    self.untraceable(&journal, &Planned::new(scenario, sample, Ok(Variant::default())))
                })?,
            }
        }
        let planned = self.state.lock().info.planned.clone();
        let stands_for = |id: &String, case: &String| case == id || case.starts_with(&format!("{id}/"));
        match self.options.cases.iter().find(|case| !planned.iter().any(|id| stands_for(id, case))) {
            Some(unknown) => Err(Error::Input(format!(
                "the operator's trace has no case {unknown:?}; run its scenario to see those that it has"
            ))),
            None => Ok(()),
        }
    }

    /// Reports the life cycle that was not clean in place of the cases that would come from it.
    fn untraceable(&self, journal: &Journal, planned: &Planned) -> Result<()> {
        let mut journal = journal.clone();
        (journal.header.case, journal.header.scenario) = (planned.id.clone(), planned.scenario.id.to_owned());
        let cause = "no case was run, since a plain life cycle must be clean first".to_owned();
        let at_ms = journal.entries.last().map_or(0, |entry| entry.at_ms);
        journal.entries.push(crate::journal::Entry {
            at_ms,
            what: crate::journal::What::Step(Step::Doubt { cause, undermines: false }),
        });
        let is_own = self.claim(&mut self.state.lock(), planned);
        if is_own { self.record(&journal).map(drop) } else { Ok(()) }
    }

    /// Keeps what a worker knows: the journal of a case that was cut off, logs and provenance.
    async fn wind_up(&self, worker: &mut Worker, error: Option<&Error>) -> Result<()> {
        let case = worker.session.header.case.clone();
        let is_open = {
            let state = self.state.lock();
            worker.unfinished && state.own.contains(&case) && !state.results.contains_key(&case)
        };
        if let Some(error) = error.filter(|_| is_open) {
            worker.session.step(Step::Doubt { cause: error.to_string(), undermines: false });
            self.record(&worker.journal()?)?;
        }
        let session = &mut worker.session;
        {
            let mut state = self.state.lock();
            state.notes.extend(session.notes.iter().cloned());
            let info = &mut state.info;
            info.kubernetes_version = Some(session.kubernetes_version.clone());
            info.images.extend(session.images.clone());
            info.kinds_installed = session.kinds_installed.iter().cloned().collect();
            info.simulated.extend(session.cluster.node().map(|node| node.simulations()).unwrap_or_default());
            info.simulated.sort();
            info.simulated.dedup();
        }
        let redactor = session.recorder.redactor()?;
        let logs = session.controllers.logs().await;
        logs.iter().try_for_each(|(workload, text)| self.archive.append_log(workload, &redactor.text(text)))
    }
}

/// A sample's trace, or the journal of a life cycle that was not clean.
async fn trace(worker: &mut Worker, planned: &Planned) -> Result<Result<Trace, Journal>> {
    let mut cycles = [Default::default(), Default::default()];
    for slot in &mut cycles {
        if worker.unfinished {
            worker.reset().await?;
        }
        match worker.trace(planned).await? {
            Some(cycle) => *slot = cycle,
            None => return worker.journal().map(Err),
        }
    }
    let injector = worker.session.armed();
    Ok(Ok(Trace::of(&cycles, injector.is_some(), injector.is_some_and(|injector| injector.has_proxy()))))
}
