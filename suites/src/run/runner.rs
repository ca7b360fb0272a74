//! The life of a run: starts the workers, watches their clusters, and winds them up.

use std::sync::Arc;
use std::time::Duration;

use futures::future::{join_all, try_join_all};
use orphanproof_harness::cluster::Provider;
use orphanproof_harness::controllers::build::BuildLog;
use orphanproof_harness::install::fingerprint;
use orphanproof_harness::kube::api::UNANSWERED;
use orphanproof_harness::{Error, Result};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::clusters::{Clusters, start_first_workers, start_further_worker};
use super::dispatch::Dispatcher;
use super::ledger::Ledger;
use super::queue::{Limit, Order, Queue};
use super::worker::Worker;
use super::{Finished, Kept, Options, planning};
use crate::cluster::Setup;
use crate::journal::millis;
use crate::outcome::RunInfo;

pub(super) const INTERRUPTED: &str = "the run was interrupted";

const OUT_OF_TIME: &str = "--time-limit was reached before the work under way had ended";

const BETWEEN_HEALTH_CHECKS: Duration = Duration::from_millis(250);

/// The time limit counts from `called`.
pub(super) async fn run(setup: Arc<Setup>, options: &Options, called: Instant) -> Result<Finished> {
    let began = Instant::now();
    let scenarios = planning::selected(options)?;
    let info = RunInfo {
        suite_version: env!("CARGO_PKG_VERSION").to_owned(),
        operator: setup.config.operator.name.clone(),
        operator_version: setup.config.operator.version.clone(),
        commit: setup.config.commit.clone(),
        cluster: options.cluster.provider.name().to_owned(),
        config_hash: setup.config.hash.clone(),
        started: format!("{:.0}", jiff::Timestamp::now()),
        command: options.command.clone(),
        scenarios: scenarios.iter().map(|scenario| scenario.id.to_owned()).collect(),
        filtered: !options.cases.is_empty(),
        shard: options.shard,
        waivers: setup.config.waivers.clone(),
        late_work_ms: Some(millis(setup.config.timeouts.late_work)),
        ..RunInfo::default()
    };
    let limit = options.time_limit.and_then(|length| Limit::new(called, length, setup.config.timeouts));
    let declared = planning::declared(&setup.config, options)?;
    let clusters = Clusters::of(&setup.config, options, &declared);
    let order = match limit {
        Some(_) => Order::MostTellingFirst,
        None if clusters.most > 1 => Order::LongestFirst,
        None => Order::AsPlanned,
    };
    let (ledger, queue) = (Ledger::new(options, info)?, Queue::new(order, setup.config.timeouts, limit));
    let dispatcher = Dispatcher::new(&setup.config, options, &scenarios, declared, ledger, queue);

    let (mut workers, build_log) = (Vec::from_iter((0..clusters.most).map(|_| None)), BuildLog::new()?);
    let work = async {
        if options.cluster.provider == Provider::Local {
            setup.prepare_local(&build_log).await?;
        }
        if options.shard.is_some() {
            let fingerprint = fingerprint(&setup.config, &setup.tools, options.cluster.provider).await?;
            dispatcher.with_ledger(|ledger| ledger.info.fingerprint = fingerprint);
        }
        work(&setup, options, &dispatcher, &mut workers, clusters.first).await
    };
    let work = async {
        let Some(Limit { end, .. }) = limit else { return work.await };
        let out_of_time = |_| Err(Error::Environment(OUT_OF_TIME.to_owned()));
        tokio::time::timeout_at(end, work).await.unwrap_or_else(out_of_time)
    };
    let work = options.cancel.run_until_cancelled(work).await;
    let mut ended = work.unwrap_or_else(|| Err(Error::Environment(INTERRUPTED.to_owned())));
    if let Err(error) = ended {
        ended = Err(explain(&workers, error).await);
    }
    let kept_index = dispatcher.kept();
    let mut ledger = dispatcher.into_ledger();
    let stop = ended.as_ref().err().map_or("the run ended".to_owned(), Error::to_string);
    ended = ended.and(ledger.doubt_the_unexplained(stop.lines().next().unwrap_or_default()));
    let store = |text: String| {
        if text.is_empty() { Ok(()) } else { ledger.archive.append_log("build", "output", &redact(&workers, text)) }
    };
    ended = ended.and(build_log.text().and_then(store));
    let mut kept = None;
    for (index, mut worker) in workers.into_iter().enumerate().filter_map(|(index, slot)| Some((index, slot?))) {
        ended = ended.clone().and(wind_up(&mut ledger, &mut worker, ended.as_ref().err()).await);
        let is_kept = kept_index == Some(index);
        let closed = if is_kept { Ok(()) } else { worker.session.close().await };
        // Only now is it known what the run has had to leave on the cluster.
        let notes = worker.describe(&mut ledger.info);
        ledger.notes.extend(notes);
        if is_kept {
            let (kubeconfig, removal) =
                (worker.session.cluster.kubeconfig().to_owned(), worker.session.cluster.detach());
            kept = Some(Kept { kubeconfig, removal, _worker: Box::new(worker) });
        } else if let Err(error) = closed {
            let before = ended.err().map(|earlier| format!("{earlier}; also ")).unwrap_or_default();
            ended = Err(Error::Environment(format!(
                "{before}the cluster is not as it was found: {error}; try `orphanproof clean`"
            )));
        }
    }
    if let (Err(error @ Error::Input(_)), true) = (&ended, ledger.has_only_references()) {
        return Err(error.clone());
    }
    ledger.info.broke = ended.err().map(|error| error.to_string());
    ledger.info.duration_ms = millis(began.elapsed());
    Ok(Finished { outcome: ledger.finish(&setup.config, &scenarios)?, kept })
}

/// Each worker lies in `slots` from its first moment, so that it can be wound up however this ends.
async fn work(
    setup: &Arc<Setup>,
    options: &Options,
    dispatcher: &Dispatcher<'_>,
    slots: &mut [Option<Worker>],
    first: usize,
) -> Result<()> {
    let mut started = start_first_workers(setup, options, dispatcher, slots, first).await;
    if slots.iter().flatten().any(|worker| worker.session.lacks_streaming_lists)
        && has_newer_etcd(setup, dispatcher).await
    {
        slots.fill_with(|| None);
        started = start_first_workers(setup, options, dispatcher, slots, first).await;
    }
    let may_start = tokio::sync::Mutex::new(started?);
    let running = Mutex::new(Vec::new());
    let serve = async |(index, slot): (usize, &mut Option<Worker>)| {
        if slot.is_none() {
            *slot = start_further_worker(setup, dispatcher, &may_start).await;
        }
        let Some(worker) = slot else { return Ok(()) };
        running.lock().push((Arc::clone(&worker.session.cluster), Arc::clone(&worker.session.recorder)));
        dispatcher.serve(index, worker).await
    };
    let served = async {
        try_join_all(slots.iter_mut().enumerate().map(serve)).await?;
        dispatcher.conclude(&mut Vec::from_iter(slots.iter_mut().flatten())).await?;
        let leaving = slots.iter_mut().enumerate().filter(|(index, _)| dispatcher.kept() != Some(*index));
        join_all(leaving.filter_map(|(_, slot)| Some(slot.as_mut()?.session.finalize_last_case()))).await;
        Ok(())
    };
    // A request to a dead control plane may wait a minute for its answer, so no case can be left to notice.
    let breakdown = async {
        loop {
            let cause = (running.lock().iter())
                .find_map(|(cluster, recorder)| cluster.breakdown().or_else(|| recorder.endless_stall()));
            if let Some(cause) = cause {
                return Err(Error::Environment(cause));
            }
            tokio::time::sleep(BETWEEN_HEALTH_CHECKS).await;
        }
    };
    tokio::select! {
        broken = breakdown => broken,
        served = served => served,
    }
}

/// Gets an etcd that serves streaming lists, or notes why there is none.
async fn has_newer_etcd(setup: &Setup, dispatcher: &Dispatcher<'_>) -> bool {
    let Err(error) = setup.tools.get_newer_etcd().await else { return true };
    let cause = error.to_string().replace('\n', ". ");
    let note = format!("The operator asks for streaming lists, which were refused for want of a newer etcd: {cause}");
    dispatcher.with_ledger(|ledger| ledger.notes.insert(note));
    false
}

/// An error with its deeper cause, if a cluster knows one, and with no Secret in it.
pub(super) async fn explain(workers: &[Option<Worker>], error: Error) -> Error {
    let breakdown = || workers.iter().flatten().find_map(|worker| worker.session.cluster.breakdown());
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

fn redact(workers: &[Option<Worker>], text: String) -> String {
    let redactors = workers.iter().flatten().filter_map(|worker| worker.session.recorder.redactor().ok());
    redactors.fold(text, |text, redactor| redactor.text(&text))
}

/// Keeps what a worker knows: the journal of a case that was cut off, and logs.
async fn wind_up(ledger: &mut Ledger<'_>, worker: &mut Worker, error: Option<&Error>) -> Result<()> {
    let cut_off = error.map(|error| worker.cut_off(&error.to_string())).transpose()?.flatten();
    if let Some(journal) = cut_off {
        ledger.store(journal, Vec::new(), Duration::ZERO)?;
    }
    for (workload, text) in worker.logs().await? {
        ledger.archive.append_log(&workload.namespace.unwrap_or_default(), &workload.name, &text)?;
    }
    Ok(())
}
