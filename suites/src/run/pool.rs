//! How many clusters run cases side by side.

use std::sync::Arc;
use std::time::Duration;

use orphanproof_harness::cluster::{Cluster, Provider};
use orphanproof_harness::config::{Config, Controller, InstallStep, Network};
use orphanproof_harness::os::machine;
use orphanproof_harness::record::Recorder;
use parking_lot::Mutex;

use super::{MoreJobs, Options};
use crate::driver::Worker;

/// A case mostly waits, so several clusters share a core.
const CLUSTERS_A_CORE: usize = 5;
/// One task drives them all.
const MOST_CLUSTERS: usize = 16;
/// What must be free before a cluster starts: its own memory, an operator's, and room for the others to grow.
const MEMORY_TO_START: u64 = 1 << 30;
/// A cluster that would save less time than it takes to start is not started.
const TIME_TO_START: Duration = Duration::from_secs(4);
/// A scheduler answers a short read promptly even when every core is taken, so lag alone would let the pool grow then.
const IDLE_CORES_TO_START: f32 = 0.5;
/// A container's quota shows only as lag.
const EASY_LAG: Duration = Duration::from_millis(25);
/// Above this, more cases at once only slow each other down.
const HEAVY_LAG: Duration = Duration::from_millis(80);

pub(super) struct Pool {
    /// How many clusters start together, before the first case.
    pub first: usize,
    pub most: usize,
    /// Whether the machine, and not the user, decides how many.
    adapts: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    members: Vec<(Arc<dyn Cluster>, Arc<Recorder>)>,
    starting: usize,
    is_closed: bool,
    load: machine::Load,
}

/// What the machine has to spare.
#[derive(Clone, Copy)]
struct Room {
    cores: usize,
    idle_cores: f32,
    memory: u64,
    lag: Duration,
}

impl Room {
    /// The clusters that are `starting` have yet to take their share.
    fn fits_a_cluster_beside(self, starting: usize) -> bool {
        self.idle_cores > (1 + starting) as f32 * IDLE_CORES_TO_START
            && starting < self.cores.div_ceil(2)
            && self.lag < EASY_LAG
            && self.memory > (1 + starting as u64) * MEMORY_TO_START
    }
}

impl Pool {
    /// `cases` is how many there are, if that is known before the run.
    pub fn new(config: &Config, options: &Options, cases: Option<usize>) -> Self {
        let adapts = options.cluster.provider == Provider::Local
            && match options.more_jobs {
                MoreJobs::Never => false,
                MoreJobs::IfIsolated => is_isolated(config) && !options.keep,
                MoreJobs::Always => true,
            };
        let (first, most) = match adapts {
            _ if has_probe(config) => (1, 1),
            true => capacity(machine::cores(), machine::available_memory(), cases),
            false => (options.jobs.max(1), options.jobs.max(1)),
        };
        Self { first, most, adapts, state: Mutex::default() }
    }

    pub fn add(&self, worker: &Worker) {
        self.state.lock().members.push((Arc::clone(worker.cluster()), Arc::clone(worker.recorder())));
    }

    pub fn size(&self) -> usize {
        self.state.lock().members.len()
    }

    /// No further cluster starts.
    pub fn close(&self) {
        self.state.lock().is_closed = true;
    }

    /// Returns whether the caller is to start a cluster, and then to call [`Pool::started`].
    ///
    /// `backlog` is the time that the queued cases would take on one.
    pub fn may_grow(&self, backlog: Duration) -> bool {
        let lag = self.lag();
        let state = &mut *self.state.lock();
        let (cores, memory) = (machine::cores(), machine::available_memory());
        let room = Room { cores, idle_cores: state.load.idle_cores(), memory, lag };
        let may_grow = !state.is_closed
            && backlog / (state.members.len() + state.starting).max(1) as u32 > TIME_TO_START
            && room.fits_a_cluster_beside(state.starting);
        state.starting += usize::from(may_grow);
        may_grow
    }

    pub fn started(&self) {
        self.state.lock().starting -= 1;
    }

    /// Whether a further case is to wait for one that is running.
    pub fn is_overloaded(&self) -> bool {
        self.adapts && self.lag() > HEAVY_LAG
    }

    /// The median, since one cluster may be slow for reasons of its own, such as an install.
    fn lag(&self) -> Duration {
        let mut lags = Vec::from_iter(self.state.lock().members.iter().map(|(_, recorder)| recorder.lag()));
        lags.sort_unstable();
        lags.get(lags.len() / 2).copied().unwrap_or_default()
    }

    /// Why a cluster cannot go on, if one cannot.
    pub fn breakdown(&self) -> Option<String> {
        let members = &self.state.lock().members;
        members.iter().find_map(|(cluster, recorder)| cluster.breakdown().or_else(|| recorder.endless_stall()))
    }
}

/// A probe sees the owners of every cluster.
pub(super) fn has_probe(config: &Config) -> bool {
    config.samples.iter().any(|sample| sample.probe.is_some())
}

/// Whether nothing of one cluster's operator or install can meet another's.
fn is_isolated(config: &Config) -> bool {
    let releases = || [&config.operator].into_iter().chain(&config.previous);
    let has_own_network =
        |controller: &Controller| controller.entrypoint.is_some() && controller.network == Network::Pod;
    let mut steps = releases().flat_map(|release| &release.install).chain(&config.prerequisites);
    releases().all(|release| !release.controllers.is_empty() && release.controllers.iter().all(has_own_network))
        && !steps.any(|step| matches!(step, InstallStep::Command { .. }))
}

/// How many clusters start together, and how many there may be.
///
/// At least two start together, so that a controller with a fixed port is found out before the first case.
fn capacity(cores: usize, memory: u64, cases: Option<usize>) -> (usize, usize) {
    let by_memory = (memory / (MEMORY_TO_START * 3 / 4)) as usize;
    let most = (CLUSTERS_A_CORE * cores).min(by_memory).min(cases.unwrap_or(usize::MAX)).clamp(1, MOST_CLUSTERS);
    ((cores + 1).min(most), most)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::run::testing::config;

    #[rstest]
    #[case::cores(2, 64, None, (3, 10))]
    #[case::memory(8, 3, None, (4, 4))]
    #[case::too_little_memory_for_two(8, 0, None, (1, 1))]
    #[case::cases(8, 64, Some(2), (2, 2))]
    #[case::one_core(1, 64, None, (2, 5))]
    fn the_scarcest_resource_sets_the_number_of_clusters(
        #[case] cores: usize,
        #[case] gibibytes: u64,
        #[case] cases: Option<usize>,
        #[case] clusters: (usize, usize),
    ) {
        assert_eq!(capacity(cores, gibibytes << 30, cases), clusters);
    }

    const IDLE: Room = Room { cores: 4, idle_cores: 4.0, memory: 8 << 30, lag: Duration::from_millis(5) };

    #[rstest]
    #[case::an_idle_machine(IDLE, 1, true)]
    #[case::half_the_cores_start_one_already(IDLE, 2, false)]
    #[case::little_idle_time(Room { idle_cores: 0.7, ..IDLE }, 0, true)]
    #[case::idle_time_that_another_start_will_take(Room { idle_cores: 0.7, ..IDLE }, 1, false)]
    #[case::memory_that_another_start_will_take(Room { memory: 3 << 29, ..IDLE }, 1, false)]
    #[case::a_quota_that_shows_as_lag(Room { lag: Duration::from_millis(40), ..IDLE }, 0, false)]
    fn a_further_cluster_needs_idle_time_memory_and_prompt_reads(
        #[case] room: Room,
        #[case] starting: usize,
        #[case] fits: bool,
    ) {
        assert_eq!(room.fits_a_cluster_beside(starting), fits);
    }

    #[test]
    fn only_an_entrypoint_with_its_own_network_is_isolated() {
        let mut config = config();
        assert!(!is_isolated(&config));
        config.operator.controllers[0].entrypoint = Some(vec!["true".to_owned()]);
        config.operator.controllers[0].network = Network::Pod;
        assert!(is_isolated(&config));
        let mut with_command = config.clone();
        with_command.prerequisites.push(InstallStep::Command { install: vec!["make".to_owned()], uninstall: None });
        config.operator.controllers[0].network = Network::Host;
        assert!(!is_isolated(&config) && !is_isolated(&with_command));
    }
}
