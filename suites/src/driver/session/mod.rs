//! One cluster with the operator on it, on which cases run one after the other.

mod finalize;
mod injection;
mod memory;
mod releases;
mod removal;
mod reset;
mod stand_ins;
mod tape;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use orphanproof_harness::cluster::{Cluster, ClusterOptions};
use orphanproof_harness::collector::Collector;
use orphanproof_harness::config::Network;
use orphanproof_harness::config::{Config, Sample};
use orphanproof_harness::controllers::Controllers;
use orphanproof_harness::install::{Installer, Prepared};
use orphanproof_harness::kube::api::{Api, ApiResult, HARNESS_AGENT};
use orphanproof_harness::kube::object::Object;
use orphanproof_harness::progress::Progress;
use orphanproof_harness::record::Recorder;
use orphanproof_harness::stand_in::Updater;
use orphanproof_harness::tools::Tools;
use orphanproof_harness::{Error, Result};
use serde_json::Value;

use injection::Faults;
pub(crate) use memory::LateResult;
use memory::Memory;
use parking_lot::Mutex;
use removal::Finalizers;
pub(super) use reset::Restart;

use super::Quiet;
use super::knowledge::{Knowledge, Learned, SampleKey, UsualWork};
use super::overdue::Setting;
use super::pace::Silences;
use crate::journal::{FORMAT_VERSION, Header, Step, millis};
use crate::plan::{CURRENT, Phase};

/// What every session of a run starts from.
pub(crate) struct Setup {
    pub config: Config,
    pub cluster: ClusterOptions,
    pub tools: Tools,
    pub progress: Progress,
    /// The operator, and then each previous release.
    pub releases: Vec<Prepared>,
    /// Whether what a case has found is to stay on the cluster.
    pub keep: bool,
    pub knowledge: Mutex<Knowledge>,
}

impl Setup {
    pub fn new(
        config: Config,
        cluster: ClusterOptions,
        tools: Tools,
        progress: Progress,
        releases: Vec<Prepared>,
        keep: bool,
    ) -> Self {
        let knowledge = Mutex::new(Knowledge::new(config.timeouts));
        Self { config, cluster, tools, progress, releases, keep, knowledge }
    }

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

/// Which watches for delayed work a case may leave to others.
#[derive(Clone, Copy, Default)]
pub(super) struct Mode {
    /// It may delete its owner while another worker watches one. It runs again if that shows more work.
    pub may_be_provisional: bool,
    /// The cases after it may run while its deletion is watched.
    pub may_defer_watch: bool,
}

pub(super) struct Session {
    pub setup: Arc<Setup>,
    /// Tells this run's objects from those of others.
    pub id: String,
    pub api: Api,
    pub recorder: Arc<Recorder>,
    pub installer: Installer,
    pub collector: Collector,
    pub controllers: Controllers,
    faults: Faults,
    /// Set once the prerequisites are installed.
    updater: Option<Updater>,
    memory: Mutex<Memory>,
    /// The name of the sample that the case is about.
    pub sample: String,
    pub mode: Mode,
    /// Which earlier cases this one is like.
    pub setting: Setting,
    /// What the case's first owner had got, if another worker was still watching for delayed work then.
    pub provisional_work: Option<UsualWork>,
    /// Whether the case has watched an owner for delayed work, and has yet to watch its deletion.
    pub owes_deletion_watch: bool,
    /// Whether the case has added a lifecycle to those from which a trace is taken.
    pub has_recorded_cycle: bool,
    /// The names of the samples that have had an owner since the install.
    pub served: BTreeSet<String>,
    /// The releases that have run since the journal began.
    pub visited: Vec<usize>,
    pub controllers_started: Instant,
    /// The header of the journal that is being recorded.
    pub header: Header,
    pub steps: Mutex<Vec<(Instant, Step)>>,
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
    finalizers: Mutex<Finalizers>,
    /// The UIDs of what could not be removed without risk to real infrastructure.
    left_alone: Mutex<BTreeSet<String>>,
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
        recorder.hide_settings(&setup.config);
        // Known from the start, so that a name which a Secret has always held does not seem to be new in it.
        let owners = samples().flat_map(|sample| sample.sibling.iter().chain([&sample.owner]));
        owners.for_each(|owner| recorder.add_owner_name(owner.object.name()));
        setup.releases.iter().for_each(|prepared| recorder.add_operator_managers(&prepared.release.field_managers));
        let owner_kinds = samples()
            .map(|sample| &sample.owner.object)
            .map(|owner| (owner.group().to_owned(), owner.kind().to_owned()));
        let id = run_id();
        let api = if cluster.is_exclusive() { api } else { api.with_inventory(&id) };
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
            updater: None,
            memory: Mutex::default(),
            sample: String::new(),
            mode: Mode::default(),
            setting: Setting::default(),
            provisional_work: None,
            owes_deletion_watch: false,
            has_recorded_cycle: false,
            served: BTreeSet::new(),
            visited: vec![CURRENT],
            controllers_started: Instant::now(),
            header: Header {
                format_version: FORMAT_VERSION,
                exclusive: cluster.is_exclusive(),
                simulated_node: cluster.node().is_some(),
                isolated_network: cluster.node().is_some()
                    && (setup.releases.iter().flat_map(|prepared| &prepared.release.controllers))
                        .any(|controller| controller.entrypoint.is_some() && controller.network == Network::Pod),
                stub_kinds: (setup.config.stand_ins.kinds.iter())
                    .map(|stub| (stub.api_version.clone(), stub.kind.clone()))
                    .collect(),
                cleanup_deadline_ms: millis(setup.config.timeouts.cleanup),
                retain: setup.config.retain.clone(),
                ..Header::default()
            },
            steps: Mutex::default(),
            began: Instant::now(),
            reset_at: None,
            release: CURRENT,
            installed: false,
            switched: false,
            namespaces: 0,
            own_namespaces: BTreeSet::new(),
            made: BTreeSet::new(),
            changed: BTreeMap::new(),
            finalizers: Mutex::default(),
            left_alone: Mutex::default(),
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
        self.recorder.sync_watches().await?;
        self.start_updater();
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
        self.recorder
            .silence(self.length_of(Quiet::OpenEnded), Instant::now(), self.setup.config.timeouts.startup)
            .await;
        self.recorder.set_operator_idle(false);
        Ok(())
    }

    /// Makes the garbage collector know every kind, or fails.
    pub async fn wake_collector(&mut self) -> Result<()> {
        self.collector.wake().await?.then_some(()).ok_or_else(asleep)
    }

    /// Starts the controllers, and waits until they work.
    pub async fn start_controllers(&mut self) -> Result<()> {
        self.controllers_started = Instant::now();
        self.controllers.start().await
    }

    /// Says which case the journal is of.
    pub fn enter(&mut self, case: &str, sample: &str, mode: Mode) {
        (self.header.case, self.sample, self.mode) = (case.to_owned(), sample.to_owned(), mode);
        (self.provisional_work, self.owes_deletion_watch, self.has_recorded_cycle) = (None, false, false);
        self.annotate_header();
    }

    fn annotate_header(&mut self) {
        self.setup.knowledge.lock().annotate(&mut self.header, &self.visited, &self.sample);
    }

    pub fn key(&self) -> SampleKey {
        (self.release, self.sample.clone())
    }

    /// Reads or changes what is known of the case's sample on the release that runs.
    pub fn learned<T>(&self, access: impl FnOnce(&mut Learned) -> T) -> T {
        access(self.setup.knowledge.lock().of(&self.key()))
    }

    /// The silences of the phase that the case has reached.
    pub fn silences(&self) -> Silences {
        let begins_cleanup = |(_, step): &(Instant, Step)| {
            matches!(step, Step::Deleting { .. } | Step::Uninstalling | Step::Switching { .. })
        };
        let is_in_cleanup = self.steps.lock().iter().any(begins_cleanup);
        self.silences_in(if is_in_cleanup { Phase::Cleanup } else { Phase::Creation })
    }

    fn silences_in(&self, phase: Phase) -> Silences {
        let lag = self.recorder.lag();
        self.setup.knowledge.lock().pace.silences(phase, lag)
    }

    pub fn length_of(&self, quiet: Quiet) -> Duration {
        self.silences().length_of(quiet)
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

    /// Waits for a silence, but not for ever.
    async fn rest(&self, quiet: Quiet, phase: Phase) {
        let quiet = self.silences_in(phase).length_of(quiet);
        self.recorder.silence(quiet, Instant::now(), quiet + self.setup.config.timeouts.ready).await;
    }
}

fn asleep() -> Error {
    Error::Environment("the garbage collector did not collect a test object, so no deletion can be judged".to_owned())
}

fn run_id() -> String {
    use std::hash::BuildHasher;
    format!("{:06x}", std::collections::hash_map::RandomState::new().hash_one(std::process::id()) & 0xff_ffff)
}
