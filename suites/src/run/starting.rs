//! Starts the workers: some before the first case, and further ones while the run is worth it.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use orphanproof_harness::Result;

use super::dispatch::Dispatcher;
use super::{Options, pool};
use crate::driver::{Setup, Worker};

const BETWEEN_CHECKS: Duration = Duration::from_millis(250);

/// All their controllers are up at once, so one that binds a fixed port fails to start now, and not in the middle of a
/// case.
pub(super) async fn start_first_workers(
    setup: &Arc<Setup>,
    options: &Options,
    dispatcher: &Dispatcher<'_>,
    slots: &mut [Option<Worker>],
) -> Result<()> {
    let pool = &dispatcher.pool;
    let mut opened = join_all((0..pool.first).map(|_| Worker::open(Arc::clone(setup)))).await;
    if opened.iter().all(Result::is_err) {
        return opened.swap_remove(0).map(drop);
    }
    let workers = slots.iter_mut().zip(opened.into_iter().flatten()).map(|(slot, worker)| slot.insert(worker));
    let mut prepared = join_all(workers.map(Worker::prepare)).await;
    let is_sound =
        |at: &usize| prepared[*at].is_ok() && slots[*at].as_ref().is_some_and(|it| !it.has_restarted_controller());
    let mut sound: Vec<_> = (0..prepared.len()).filter(is_sound).collect();
    if sound.is_empty() {
        sound.push(prepared.iter().position(Result::is_ok).unwrap_or_default());
    }
    slots.iter_mut().enumerate().filter(|(at, _)| !sound.contains(at)).for_each(|(_, slot)| *slot = None);
    let have_all_opened = prepared.len() == pool.first;
    prepared.swap_remove(sound[0])?;
    slots.iter().flatten().for_each(|worker| pool.add(worker));
    let has_probe = pool::has_probe(&setup.config);
    let (started, wanted) = (sound.len(), if has_probe { options.jobs } else { pool.first });
    if started < wanted {
        pool.close();
        let cause = match has_probe {
            true => "a probe sees the owners of every cluster",
            false if !have_all_opened => "a further control plane did not start",
            false => "a second controller could not start; does it bind a fixed port?",
        };
        dispatcher.note(format!("Cases ran on {started} of {wanted} clusters: {cause}"));
    }
    Ok(())
}

/// Starts a cluster once it is worth its cost and the machine has room. `None` if the run does without it.
pub(super) async fn start_further_worker(setup: &Arc<Setup>, dispatcher: &Dispatcher<'_>) -> Option<Worker> {
    let pool = &dispatcher.pool;
    while !pool.may_grow(dispatcher.backlog()?) {
        tokio::time::sleep(BETWEEN_CHECKS).await;
    }
    let start = async {
        let mut worker = Worker::open(Arc::clone(setup)).await?;
        worker.prepare().await.map(|()| worker)
    };
    let unneeded = async {
        while dispatcher.backlog().is_some() {
            tokio::time::sleep(BETWEEN_CHECKS).await;
        }
    };
    let started = tokio::select! {
        started = start => Some(started),
        () = unneeded => None,
    };
    pool.started();
    let worker = started?.ok().filter(|worker| !worker.has_restarted_controller());
    match &worker {
        Some(worker) => pool.add(worker),
        None => {
            pool.close();
            dispatcher.note("A further cluster did not start, so the cases ran on those that had.".to_owned());
        }
    }
    worker
}
