//! The life of a run: starts the workers, watches their clusters, and winds them up.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::{join_all, try_join_all};
use orphanproof_harness::api::UNANSWERED;
use orphanproof_harness::build::{BuildLog, prepare_programs};
use orphanproof_harness::cluster::Provider;
use orphanproof_harness::{Error, Result};

use super::dispatch::Dispatcher;
use super::ledger::Ledger;
use super::{Finished, Kept, Options, planning};
use crate::driver::{Setup, Worker};
use crate::journal::millis;
use crate::outcome::RunInfo;

pub(super) const INTERRUPTED: &str = "the run was interrupted";

const BETWEEN_HEALTH_CHECKS: Duration = Duration::from_millis(250);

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
        late_work_ms: Some(millis(setup.config.timeouts.late_work)),
        compared_names: true,
        ..RunInfo::default()
    };
    let dispatcher = Dispatcher::new(&setup, options, &scenarios, Ledger::new(options, info)?);

    let (mut workers, build_log) = (Vec::new(), BuildLog::new()?);
    let work = async {
        if options.cluster.provider == Provider::Local {
            prepare_programs(&setup.config, &setup.tools, &setup.progress, &build_log).await?;
        }
        work(&setup, options, &dispatcher, &mut workers).await
    };
    let work = options.cancel.run_until_cancelled(work).await;
    let mut ended = work.unwrap_or_else(|| Err(Error::Environment(INTERRUPTED.to_owned())));
    if let Err(error) = ended {
        ended = Err(explain(&workers, error).await);
    }
    let kept_index = dispatcher.kept();
    let (mut ledger, flushed) = dispatcher.close(ended.as_ref().err());
    ended = ended.and(flushed);
    let store =
        |text: String| if text.is_empty() { Ok(()) } else { ledger.archive.append_build_log(&redact(&workers, text)) };
    ended = ended.and(build_log.text().and_then(store));
    let mut kept = None;
    for (index, mut worker) in workers.into_iter().enumerate() {
        ended = ended.clone().and(wind_up(&mut ledger, &mut worker, ended.as_ref().err()).await);
        let is_kept = kept_index == Some(index);
        let closed = if is_kept { Ok(()) } else { worker.close().await };
        // Only now is it known what the run has had to leave on the cluster.
        let notes = worker.describe(&mut ledger.info);
        ledger.notes.extend(notes);
        if is_kept {
            let (kubeconfig, removal) = (worker.cluster().kubeconfig().to_owned(), worker.cluster().detach());
            kept = Some(Kept { kubeconfig, removal, _worker: Box::new(worker) });
        } else if let Err(error) = closed {
            let before = ended.err().map(|earlier| format!("{earlier}; also ")).unwrap_or_default();
            ended = Err(Error::Environment(format!(
                "{before}the cluster is not as it was found: {error}; try `orphanproof clean`"
            )));
        }
    }
    if let (Err(error @ Error::Input(_)), true) = (&ended, ledger.is_empty()) {
        return Err(error.clone());
    }
    ledger.info.broke = ended.and(ledger.apply_names(&setup)).err().map(|error| error.to_string());
    ledger.info.duration_ms = millis(began.elapsed());
    Ok(Finished { outcome: ledger.finish(&setup, &scenarios)?, kept })
}

async fn work(
    setup: &Arc<Setup>,
    options: &Options,
    dispatcher: &Dispatcher<'_>,
    workers: &mut Vec<Worker>,
) -> Result<()> {
    if let Some(note) = start_workers(setup, options, workers).await? {
        dispatcher.note(note);
    }
    let clusters: Vec<_> =
        workers.iter().map(|worker| (Arc::clone(worker.cluster()), Arc::clone(worker.recorder()))).collect();
    // A request to a dead control plane may wait a minute for its answer, so no case can be left to notice.
    let breakdown = async {
        loop {
            let cause = clusters
                .iter()
                .find_map(|(cluster, recorder)| cluster.breakdown().or_else(|| recorder.endless_stall()));
            if let Some(cause) = cause {
                return Err(Error::Environment(cause));
            }
            tokio::time::sleep(BETWEEN_HEALTH_CHECKS).await;
        }
    };
    tokio::select! {
        broken = breakdown => broken,
        served = dispatcher.run(workers) => served,
    }
}

/// Starts a cluster for each job. All their controllers are up at once, so one that binds a fixed port fails to
/// start now, and not in the middle of a case. Returns a note if there are fewer workers than jobs.
async fn start_workers(setup: &Arc<Setup>, options: &Options, workers: &mut Vec<Worker>) -> Result<Option<String>> {
    let shares_outside = setup.config.samples.iter().any(|sample| sample.probe.is_some());
    let wanted = if shares_outside { 1 } else { options.jobs.max(1) };
    workers.extend(try_join_all((0..wanted).map(|_| Worker::open(Arc::clone(setup)))).await?);
    let mut prepared = join_all(workers.iter_mut().map(Worker::prepare)).await;
    let is_sound = |at: &usize| prepared[*at].is_ok() && !workers[*at].has_restarted_controller();
    let mut sound: Vec<_> = (0..wanted).filter(is_sound).collect();
    if sound.is_empty() {
        sound.push(prepared.iter().position(Result::is_ok).unwrap_or_default());
    }
    let mut indices = 0..;
    workers.retain(|_| indices.next().is_some_and(|at| sound.contains(&at)));
    prepared.swap_remove(sound[0])?;
    let cause = if shares_outside {
        "a probe sees the owners of every cluster"
    } else {
        "a second controller could not start; does it bind a fixed port?"
    };
    let (started, jobs) = (workers.len(), options.jobs);
    Ok((started < jobs).then(|| format!("Cases ran on {started} of {jobs} clusters: {cause}")))
}

/// An error with its deeper cause, if a cluster knows one, and with no Secret in it.
async fn explain(workers: &[Worker], error: Error) -> Error {
    let breakdown = || workers.iter().find_map(|worker| worker.cluster().breakdown());
    // A server's connections close a moment before its exit can be seen.
    let deadline = Instant::now() + Duration::from_secs(5);
    while error.to_string().contains(UNANSWERED) && breakdown().is_none() && Instant::now() < deadline {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    let breakdown = breakdown();
    match error {
        Error::Input(message) => Error::Input(redact(workers, message)),
        Error::Environment(message) => {
            Error::Environment(redact(workers, breakdown.filter(|cause| !message.contains(cause)).unwrap_or(message)))
        }
    }
}

fn redact(workers: &[Worker], text: String) -> String {
    let redactors = workers.iter().filter_map(|worker| worker.recorder().redactor().ok());
    redactors.fold(text, |text, redactor| redactor.text(&text))
}

/// Keeps what a worker knows: the journal of a case that was cut off, and logs.
async fn wind_up(ledger: &mut Ledger<'_>, worker: &mut Worker, error: Option<&Error>) -> Result<()> {
    let cut_off = error.map(|error| worker.cut_off(&error.to_string())).transpose()?.flatten();
    if let Some(journal) = cut_off.filter(|journal| ledger.is_open(&journal.header.case)) {
        ledger.record_cut_off(&journal)?;
    }
    worker.logs().await?.iter().try_for_each(|(workload, text)| ledger.archive.append_log(workload, text))
}
