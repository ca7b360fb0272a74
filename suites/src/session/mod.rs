//! One cluster with the operator on it, on which cases run one after the other.

mod finalize;
mod pace;
mod releases;
mod reset;
mod tape;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use orphanproof_harness::api::{Api, ApiResult, HARNESS_AGENT};
use orphanproof_harness::cluster::{Cluster, ClusterOptions};
use orphanproof_harness::collector::Collector;
use orphanproof_harness::config::{Config, Sample};
use orphanproof_harness::controllers::Controllers;
use orphanproof_harness::fault::Injector;
use orphanproof_harness::install::{Installer, Prepared};
use orphanproof_harness::object::Object;
use orphanproof_harness::progress::Progress;
use orphanproof_harness::record::Recorder;
use orphanproof_harness::tools::Tools;
use orphanproof_harness::{Error, Result};
use serde_json::Value;

pub(crate) use pace::{Pace, Shape, Staging};
pub(crate) use releases::CURRENT;

use crate::journal::{Header, Step};

/// What every session of a run starts from.
pub(crate) struct Setup {
    pub config: Config,
    pub cluster: ClusterOptions,
    pub tools: Tools,
    pub progress: Progress,
    /// The operator, and then each previous release.
    pub releases: Vec<Prepared>,
}

impl Setup {
    /// What reports call a release.
    pub fn version(&self, release: usize) -> String {
        let unnamed = || if release == CURRENT { "current".to_owned() } else { format!("previous-{release}") };
        self.releases[release].release.version.clone().unwrap_or_else(unnamed)
    }

    /// The samples of a release.
    pub fn samples(&self, release: usize) -> &[Sample] {
        let own = &self.releases[release].release.samples;
        if own.is_empty() { &self.config.samples } else { own }
    }
}

pub(crate) enum Faults {
    Untried,
    Unreachable,
    Ready(Box<Injector>),
}

pub(crate) struct Session {
    pub setup: Arc<Setup>,
    /// Tells this run's objects from those of others.
    pub id: String,
    pub api: Api,
    pub recorder: Arc<Recorder>,
    pub installer: Installer,
    pub collector: Collector,
    pub controllers: Controllers,
    pub faults: Faults,
    pub pace: Pace,
    /// The header of the journal that is being recorded.
    pub header: Header,
    pub steps: Vec<(Instant, Step)>,
    began: Instant,
    /// When the last case's reset began, until the next journal does.
    reset_at: Option<Instant>,
    /// The release that is installed, or was last.
    pub release: usize,
    pub installed: bool,
    /// Whether the install has seen anything but its own release's ordinary cases.
    pub switched: bool,
    /// How many namespaces have been given a name.
    pub namespaces: usize,
    /// The UIDs of the namespaces that the harness made.
    pub own_namespaces: BTreeSet<String>,
    /// The UIDs of what the operator has made for itself.
    made: BTreeSet<String>,
    /// By UID, what the operator changed when it started, as it was before.
    changed: BTreeMap<String, Value>,
    pub images: BTreeMap<String, String>,
    pub kubernetes_version: String,
    pub kinds_installed: BTreeSet<String>,
    pub notes: BTreeSet<String>,
    // Last, so that it outlives all that talks to it.
    pub cluster: Arc<dyn Cluster>,
}

impl Session {
    /// Gets a cluster and starts recording it.
    pub async fn open(setup: Arc<Setup>) -> Result<Self> {
        let cluster = setup.cluster.start(&setup.tools, &setup.progress).await?;
        let api = Api::connect(cluster.kubeconfig(), HARNESS_AGENT).await?;
        let recorder = Arc::new(Recorder::start(&*cluster).await?);
        let samples = || (0..setup.releases.len()).flat_map(|release| setup.samples(release));
        let users_objects =
            samples().flat_map(|sample| sample.needs.iter().chain([&sample.owner])).map(|manifest| &manifest.object);
        users_objects
            .chain(setup.releases.iter().flat_map(|release| &release.objects))
            .for_each(|object| recorder.hide(object));
        setup.releases.iter().for_each(|prepared| recorder.add_operator_managers(&prepared.release.field_managers));
        let owner_kinds = samples()
            .map(|sample| &sample.owner.object)
            .map(|owner| (owner.group().to_owned(), owner.kind().to_owned()));
        let id = run_id();
        Ok(Self {
            kubernetes_version: api.get_path("/version").await?.text("/gitVersion").trim_start_matches('v').to_owned(),
            installer: Installer::new(cluster.clone(), setup.tools.clone(), &setup.config, setup.progress.clone())
                .await?,
            collector: Collector::new(api.clone(), cluster.clone(), recorder.clone(), &id),
            controllers: Controllers::new(
                api.clone(),
                cluster.clone(),
                recorder.clone(),
                setup.config.timeouts,
                owner_kinds.collect(),
            ),
            faults: Faults::Untried,
            pace: Pace::new(setup.config.timeouts),
            header: Header {
                format_version: crate::journal::FORMAT_VERSION,
                exclusive: cluster.is_exclusive(),
                simulated_node: cluster.node().is_some(),
                cleanup_deadline_ms: setup.config.timeouts.cleanup.as_millis().try_into().unwrap_or(u64::MAX),
                retain: setup.config.retain.clone(),
                ..Header::default()
            },
            steps: Vec::new(),
            began: Instant::now(),
            reset_at: None,
            release: CURRENT,
            installed: false,
            switched: false,
            namespaces: 0,
            own_namespaces: BTreeSet::new(),
            made: BTreeSet::new(),
            changed: BTreeMap::new(),
            images: BTreeMap::new(),
            kinds_installed: BTreeSet::new(),
            notes: BTreeSet::new(),
            setup,
            id,
            api,
            recorder,
            cluster,
        })
    }

    /// Loads images, and installs the prerequisites and the operator.
    pub async fn prepare(&mut self) -> Result<()> {
        let images: BTreeSet<_> =
            self.setup.releases.iter().flat_map(|prepared| prepared.release.images.clone()).collect();
        self.images.extend(self.cluster.load_images(&Vec::from_iter(images)).await?);
        self.installer.install_prerequisites().await?;
        if !self.cluster.is_exclusive() {
            self.notes.insert(
                "This cluster has no audit log, so writes were attributed by field managers, owners and timing. \
                 Refused requests, and who deleted what, were not seen."
                    .to_owned(),
            );
            self.watch_strangers().await?;
        }
        self.recorder.census().await?;
        let before = self.recorder.custom_kinds();
        self.install_afresh(CURRENT).await?;
        self.kinds_installed = &self.recorder.custom_kinds() - &before;
        self.images.extend(self.controllers.images());
        Ok(())
    }

    /// Learns who else is at work, while there is no owner for the operator to work on.
    async fn watch_strangers(&mut self) -> Result<()> {
        self.begin().await?;
        self.recorder.set_operator_idle(true);
        let now = Instant::now();
        self.recorder.silence(self.pace.learning(), now, now + self.setup.config.timeouts.startup).await;
        self.recorder.set_operator_idle(false);
        Ok(())
    }

    /// Makes the garbage collector know every kind, or fails.
    pub async fn wake_collector(&mut self) -> Result<()> {
        self.collector.wake().await?.then_some(()).ok_or_else(asleep)
    }

    /// The fault injector, set up on first use; `None` where the API server cannot reach it.
    pub async fn injector(&mut self) -> Result<Option<&Injector>> {
        if matches!(self.faults, Faults::Untried) {
            let injector = Injector::start(self.api.clone(), &*self.cluster, &self.id).await?;
            if injector.as_ref().is_some_and(Injector::has_proxy) {
                self.controllers.stop().await?;
                self.controllers.start().await?;
                self.rest(self.pace.short()).await;
            }
            self.faults = injector.map(Box::new).map_or(Faults::Unreachable, Faults::Ready);
        }
        if let Faults::Ready(injector) = &mut self.faults
            && !injector.register(&self.recorder).await?
        {
            self.faults = Faults::Unreachable;
        }
        Ok(self.armed())
    }

    /// The fault injector, if it is set up.
    pub fn armed(&self) -> Option<&Injector> {
        match &self.faults {
            Faults::Ready(injector) => Some(injector),
            _ => None,
        }
    }

    /// Sends a request once the operator's webhook is there to answer it: its Pod can be ready
    /// a moment before its Service routes to it.
    pub async fn admitted<T, F: Future<Output = ApiResult<T>>>(&self, request: impl Fn() -> F) -> ApiResult<T> {
        let deadline = Instant::now() + self.setup.config.timeouts.ready;
        loop {
            match request().await {
                Err(error)
                    if error.is_webhook_outage() && !self.controllers.is_stopped() && Instant::now() < deadline =>
                {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
                other => return other,
            }
        }
    }

    /// Waits for a silence of this length. Returns whether it came in time.
    pub async fn rest(&self, quiet: Duration) -> bool {
        let now = Instant::now();
        self.recorder.silence(quiet, now, now + quiet + self.setup.config.timeouts.ready).await
    }
}

fn asleep() -> Error {
    Error::Environment("the garbage collector did not collect a test object, so no deletion can be judged".to_owned())
}

fn run_id() -> String {
    use std::hash::BuildHasher;
    format!("{:06x}", std::collections::hash_map::RandomState::new().hash_one(std::process::id()) & 0xff_ffff)
}
