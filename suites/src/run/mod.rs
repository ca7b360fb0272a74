//! A whole run: from a configuration to an outcome.

mod archive;
mod attempts;
mod cap;
mod clusters;
mod coverage;
mod dispatch;
mod effort;
mod ledger;
mod planning;
mod questions;
mod queue;
mod review;
mod runner;
mod shards;
#[cfg(test)]
mod testing;
mod trial;
mod worker;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use orphanproof_harness::cluster::{ClusterOptions, Provider};
use orphanproof_harness::config::Config;
use orphanproof_harness::kube::api::{Api, HARNESS_AGENT};
use orphanproof_harness::progress::{Progress, Update};
use orphanproof_harness::tools::Tools;
use orphanproof_harness::{Context, Error, Result, install};
use tokio_util::sync::CancellationToken;

pub use self::archive::judge;
pub use self::review::{Review, review};
pub use self::trial::{SampleTrial, Trial, try_samples};
use self::worker::Worker;
use crate::cluster::Setup;
use crate::outcome::{Event, Outcome, Severity, Shard};
use crate::scenarios::Scenario;

/// How to run. The default is the `core` profile on a local cluster, with nothing written to disk.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Options {
    /// Which cluster to run on.
    pub cluster: ClusterOptions,
    /// The ids of the scenarios to run. With none, and nothing in `custom`, those of `core`.
    pub scenarios: Vec<String>,
    /// Scenarios of your own, run after the others of `core`.
    pub custom: Vec<Scenario>,
    /// If not empty, only the cases with these ids run.
    pub cases: Vec<String>,
    /// Run only this part of the cases.
    pub shard: Option<Shard>,
    /// Where journals and logs go.
    pub out: Option<PathBuf>,
    /// Stop at the first case that is inconclusive or has a finding this grave, and leave the cluster as it is.
    pub keep: Option<Severity>,
    /// How many local clusters run cases side by side.
    pub jobs: usize,
    /// Whether the machine decides that number, in place of `jobs`.
    pub more_jobs: MoreJobs,
    /// The most telling cases run first, and those that would not end within this time are reported as skipped.
    pub time_limit: Option<Duration>,
    /// The command line, for reports.
    pub command: String,
    /// Ends the run early. What was judged so far is returned, and a shared cluster is restored.
    pub cancel: CancellationToken,
    /// Is told of progress and of each result.
    pub listener: Option<Arc<dyn Fn(Event) + Send + Sync>>,
}

/// When a run on the local cluster uses as many control planes as the cores and the memory can carry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum MoreJobs {
    /// It uses [`Options::jobs`].
    #[default]
    Never,
    /// If each controller has a network of its own, no install is a command, and no cluster is to be kept.
    IfIsolated,
    /// Whatever the controllers may share outside their clusters.
    Always,
}

impl Options {
    fn tell(&self, event: Event) {
        self.listener.iter().for_each(|listener| listener(event.clone()));
    }

    fn tell_step(&self, step: String) {
        self.tell(Event::Progress(Update::Step(step)));
    }
}

/// What a run leaves its caller.
#[non_exhaustive]
pub struct Finished {
    /// What was found.
    pub outcome: Outcome,
    /// Set if [`Options::keep`] stopped the run.
    pub kept: Option<Kept>,
}

/// A cluster that [`Options::keep`] has left up.
pub struct Kept {
    /// An administrator's kubeconfig.
    pub kubeconfig: PathBuf,
    /// The command that removes it. With none, it is up only for as long as this value lives.
    pub removal: Option<String>,
    _worker: Box<Worker>,
}

/// Runs scenarios against the operator of `config`.
///
/// An error means that nothing was judged. Later trouble is in the outcome's `info.broke`.
pub async fn run(config: &Config, options: &Options) -> Result<Finished> {
    let called = tokio::time::Instant::now();
    let prepared = options.cancel.run_until_cancelled(prepare(config, options)).await;
    Box::pin(runner::run(Arc::new(prepared.context(runner::INTERRUPTED)??), options, called)).await
}

/// Removes what a killed run has left on an existing cluster. Returns a line for each thing.
pub async fn clean(options: &ClusterOptions) -> Result<Vec<String>> {
    let mut options = options.clone();
    // Undoing the harness's own changes damages nothing.
    (options.provider, options.disposable) = (Provider::Existing, true);
    let progress = Progress::default();
    let cluster = options.start(&Tools::new(&options, progress.clone())?, &progress).await?;
    let api = Api::connect(cluster.kubeconfig(), HARNESS_AGENT).await?;
    orphanproof_harness::teardown::clean::clean(&api, None, Duration::from_secs(120)).await
}

async fn prepare(config: &Config, options: &Options) -> Result<Setup> {
    options.cluster.check()?;
    planning::selected(options)?;
    if (options.jobs > 1 || options.more_jobs == MoreJobs::Always) && options.cluster.provider != Provider::Local {
        return Err(Error::Input("--jobs needs the local cluster; split other runs with --shard".to_owned()));
    }
    let listener = options.listener.clone();
    let progress = Progress::new(move |update| listener.iter().for_each(|tell| tell(Event::Progress(update.clone()))));
    let tools = Tools::new(&options.cluster, progress.clone())?;
    let mut releases = Vec::new();
    for release in [&config.operator].into_iter().chain(&config.previous) {
        releases.push(install::prepare(release, config, &tools, options.cluster.provider).await?);
    }
    releases.iter().try_for_each(install::Prepared::check_namespaces)?;
    releases[1..].iter().try_for_each(|previous| previous.check_differs_from(&releases[0]))?;
    planning::check_cases(config, options)?;
    let (config, cluster) = (config.clone(), options.cluster.clone());
    Ok(Setup { config, cluster, tools, progress, releases, keep: options.keep.is_some() })
}
