//! How many clusters run cases side by side, and when each starts.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use orphanproof_harness::Result;
use orphanproof_harness::cluster::Provider;
use orphanproof_harness::config::{Config, InstallStep, Release};
use orphanproof_harness::os::machine;

use super::dispatch::Dispatcher;
use super::planning::Planned;
use super::worker::Worker;
use super::{MoreJobs, Options};
use crate::cluster::Setup;
use crate::plan::Purpose;

/// A case mostly waits, so several clusters share a core.
const CLUSTERS_A_CORE: usize = 3;
/// One task drives them all.
const MOST_CLUSTERS: usize = 16;
/// A control plane's memory and an operator's, with room to grow.
const MEMORY_A_CLUSTER: u64 = 768 << 20;

const BETWEEN_CHECKS: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Clusters {
    /// How many start together, before the first case.
    pub first: usize,
    pub most: usize,
}

impl Clusters {
    pub fn of(config: &Config, options: &Options, declared: &[Planned]) -> Self {
        let is_automatic = options.cluster.provider == Provider::Local
            && match options.more_jobs {
                MoreJobs::Never => false,
                MoreJobs::IfIsolated => is_isolated(config) && options.keep.is_none(),
                MoreJobs::Always => true,
            };
        let count = |purpose| declared.iter().filter(|it| it.variant.is_ok() && it.purpose() == purpose).count();
        match is_automatic {
            _ if has_probe(config) => Self { first: 1, most: 1 },
            true => Self::for_machine(
                machine::cores(),
                machine::available_memory(),
                count(Purpose::Reference),
                count(Purpose::LateWork),
            ),
            false => Self { first: options.jobs.max(1), most: options.jobs.max(1) },
        }
    }

    /// A case of late work leaves its cluster idle, so it takes no share of a core.
    fn for_machine(cores: usize, memory: u64, lifecycles: usize, late_work: usize) -> Self {
        let by_memory = (memory / MEMORY_A_CLUSTER) as usize;
        let most = (CLUSTERS_A_CORE * cores + late_work).min(by_memory).clamp(1, MOST_CLUSTERS);
        Self { first: (cores + 1).min(lifecycles + late_work).clamp(1, most), most }
    }
}

/// A probe sees the owners of every cluster.
fn has_probe(config: &Config) -> bool {
    config.samples.iter().any(|sample| sample.probe.is_some())
}

/// Whether nothing of one cluster's operator or install can meet another's.
fn is_isolated(config: &Config) -> bool {
    let releases = || [&config.operator].into_iter().chain(&config.previous);
    let mut steps = releases().flat_map(|release| &release.install).chain(&config.prerequisites);
    releases().all(Release::has_own_networks) && !steps.any(|step| matches!(step, InstallStep::Command { .. }))
}

/// Starts the first `count` workers, and returns whether further ones may start.
///
/// All their controllers are up at once, so one that binds a fixed port fails to start now, and not in the middle of a
/// case.
pub(super) async fn start_first_workers(
    setup: &Arc<Setup>,
    options: &Options,
    dispatcher: &Dispatcher<'_>,
    slots: &mut [Option<Worker>],
    count: usize,
) -> Result<bool> {
    let mut opened = join_all((0..count).map(|_| Worker::open(Arc::clone(setup)))).await;
    if opened.iter().all(Result::is_err) {
        return opened.swap_remove(0).map(|_| false);
    }
    let workers = slots.iter_mut().zip(opened.into_iter().flatten()).map(|(slot, worker)| slot.insert(worker));
    let mut prepared = join_all(workers.map(|worker| worker.session.prepare())).await;
    let is_sound = |at: &usize| {
        prepared[*at].is_ok() && slots[*at].as_ref().is_some_and(|it| !it.session.controllers.has_restarted())
    };
    let mut sound: Vec<_> = (0..prepared.len()).filter(is_sound).collect();
    if sound.is_empty() {
        sound.push(prepared.iter().position(Result::is_ok).unwrap_or_default());
    }
    slots.iter_mut().enumerate().filter(|(at, _)| !sound.contains(at)).for_each(|(_, slot)| *slot = None);
    let have_all_opened = prepared.len() == count;
    prepared.swap_remove(sound[0])?;
    let has_probe = has_probe(&setup.config);
    let (started, wanted) = (sound.len(), if has_probe { options.jobs } else { count });
    if started < wanted {
        let cause = match has_probe {
            true => "a probe sees the owners of every cluster",
            false if !have_all_opened => "a further control plane did not start",
            false => "a second controller could not start; does it bind a fixed port?",
        };
        dispatcher.with_ledger(|it| it.notes.insert(format!("Cases ran on {started} of {wanted} clusters: {cause}")));
    }
    Ok(started >= wanted)
}

/// Starts a cluster once a case waits for one. They start one at a time, for as long as `may_start` holds.
pub(super) async fn start_further_worker(
    setup: &Arc<Setup>,
    dispatcher: &Dispatcher<'_>,
    may_start: &tokio::sync::Mutex<bool>,
) -> Option<Worker> {
    let mut may_start = Some(may_start.lock().await).filter(|may_start| **may_start)?;
    loop {
        // A worker that is free takes the case first.
        tokio::time::sleep(BETWEEN_CHECKS).await;
        if dispatcher.has_a_case_ready()? {
            break;
        }
    }
    let start = async {
        let mut worker = Worker::open(Arc::clone(setup)).await?;
        worker.session.prepare().await.map(|()| worker)
    };
    let unneeded = async {
        while dispatcher.has_a_case_ready().is_some() {
            tokio::time::sleep(BETWEEN_CHECKS).await;
        }
    };
    let started = tokio::select! {
        started = start => started,
        () = unneeded => return None,
    };
    let worker = started.ok().filter(|worker| !worker.session.controllers.has_restarted());
    if worker.is_none() {
        *may_start = false;
        let note = "A further cluster did not start, so the cases ran on those that had.";
        dispatcher.with_ledger(|ledger| ledger.notes.insert(note.to_owned()));
    }
    worker
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use orphanproof_harness::config::Network;

    use super::*;
    use crate::run::testing::config;

    #[rstest]
    #[case::cores(2, 64, 0, (2, 6))]
    #[case::late_work_takes_no_core(2, 64, 8, (3, 14))]
    #[case::memory(8, 3, 2, (4, 4))]
    #[case::too_little_memory_for_two(8, 0, 2, (1, 1))]
    #[case::no_more_start_than_have_a_case(32, 64, 2, (4, 16))]
    fn the_scarcest_resource_sets_the_number_of_clusters(
        #[case] cores: usize,
        #[case] gibibytes: u64,
        #[case] late_work: usize,
        #[case] (first, most): (usize, usize),
    ) {
        assert_eq!(Clusters::for_machine(cores, gibibytes << 30, 2, late_work), Clusters { first, most });
    }

    #[test]
    fn only_an_image_or_an_entrypoint_with_its_own_network_is_isolated() {
        let mut config = config();
        assert!(!is_isolated(&config));
        config.operator.controllers[0].run = None;
        assert!(is_isolated(&config));
        config.operator.controllers[0].entrypoint = Some(vec!["true".to_owned()]);
        assert!(is_isolated(&config));
        let mut with_command = config.clone();
        with_command.prerequisites.push(InstallStep::Command {
            install: vec!["make".to_owned()],
            uninstall: None,
            dir: ".".into(),
        });
        config.operator.controllers[0].network = Network::Host;
        assert!(!is_isolated(&config) && !is_isolated(&with_command));
    }
}
