//! One cluster with the operator on it, on which cases run one after the other.

mod finalize;
mod injection;
mod journaling;
mod permissions;
mod releases;
mod removal;
mod reset;
mod stand_ins;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use orphanproof_harness::cluster::{Cluster, ClusterOptions};
use orphanproof_harness::config::Config;
use orphanproof_harness::controllers::Controllers;
use orphanproof_harness::controllers::build::{BuildLog, prepare_programs};
use orphanproof_harness::controllers::collector::Collector;
use orphanproof_harness::install::{Installer, Prepared};
use orphanproof_harness::kube::api::{Api, ApiResult, HARNESS_AGENT};
use orphanproof_harness::kube::object::{Object, ObjectRef};
use orphanproof_harness::progress::Progress;
use orphanproof_harness::record::Recorder;
use orphanproof_harness::stand_in::Updater;
use orphanproof_harness::tools::Tools;
use orphanproof_harness::{Error, Result};
use serde_json::Value;

use injection::Faults;
use parking_lot::Mutex;
use removal::Finalizers;

use crate::journal::{FORMAT_VERSION, Header, Startup, Step, millis};
use crate::model::Model;
use crate::model::requests::is_refused_stream;
use crate::plan::{CURRENT, Phase, samples_of};
use crate::reference::pace::{Pace, Quiet};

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
}

impl Setup {
    /// Builds the programs and pulls the images that the local cluster will run, before any deadline does.
    pub async fn prepare_local(&self, log: &BuildLog) -> Result<()> {
        prepare_programs(&self.config, &self.tools, &self.progress, log).await?;
        orphanproof_harness::install::fetch_images(&self.releases, &self.tools).await
    }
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
    faults: Faults,
    /// Set once the prerequisites are installed.
    updater: Option<Updater>,
    /// Whether a case or a control run has begun, and the cluster has not been reset since.
    is_used: bool,
    pub controllers_started: Instant,
    /// The header of the journal that is being recorded.
    pub header: Header,
    /// What the release under test does when it starts. The header adds that of a previous release while it is installed.
    startup: Startup,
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
    /// For each sample that has run here, whether its footprint depends on which namespaces there are.
    writes_to_every_namespace: BTreeMap<String, bool>,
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
    /// The kinds that RBAC lets the operator create, cluster-scoped ones first.
    pub kinds_creatable: Vec<String>,
    /// Whether the operator asks for streaming lists, and only the etcd keeps it from getting them.
    pub lacks_streaming_lists: bool,
    /// Whether a controller runs as cluster-admin, for want of a workload in the install.
    pub is_rbac_untested: bool,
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
        let samples = || (0..setup.releases.len()).flat_map(|release| samples_of(&setup.config, release));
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
            is_used: false,
            controllers_started: Instant::now(),
            header: Header {
                format_version: FORMAT_VERSION,
                exclusive: cluster.is_exclusive(),
                simulated_node: cluster.node().is_some(),
                shows_dials: setup.releases.iter().all(|it| it.release.has_own_networks()),
                stub_kinds: (setup.config.stand_ins.kinds.iter())
                    .map(|stub| (stub.api_version.clone(), stub.kind.clone()))
                    .collect(),
                cleanup_deadline_ms: millis(setup.config.timeouts.cleanup),
                retain: setup.config.retain.clone(),
                ..Header::default()
            },
            startup: Startup::default(),
            steps: Mutex::default(),
            began: Instant::now(),
            reset_at: None,
            release: CURRENT,
            installed: false,
            switched: false,
            namespaces: 0,
            own_namespaces: BTreeSet::new(),
            writes_to_every_namespace: BTreeMap::new(),
            made: BTreeSet::new(),
            changed: BTreeMap::new(),
            finalizers: Mutex::default(),
            left_alone: Mutex::default(),
            images: BTreeMap::new(),
            kinds_installed: BTreeSet::new(),
            kinds_creatable: Vec::new(),
            lacks_streaming_lists: false,
            is_rbac_untested: false,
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
        self.images.extend(self.installer.load_images(&self.setup.releases).await?);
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
        let installed = self.install_afresh(CURRENT).await;
        self.lacks_streaming_lists = self.cluster.lacks_streaming_lists()
            && Model::of(&self.journal_as_is()).requests().any(|(_, request)| is_refused_stream(request));
        installed?;
        self.kinds_creatable = self.creatable_kinds();
        self.kinds_installed = &self.recorder.custom_kinds() - &before;
        self.images.extend(self.controllers.images());
        Ok(())
    }

    /// Learns who else is at work, while there is no owner for the operator to work on.
    async fn watch_strangers(&mut self) -> Result<()> {
        self.begin_journal().await?;
        self.recorder.set_operator_idle(true);
        self.recorder
            .silence(self.length_of(Quiet::OpenEnded), Instant::now(), self.setup.config.timeouts.startup)
            .await;
        self.recorder.set_operator_idle(false);
        Ok(())
    }

    /// Whether the operator's install defines an object's kind.
    pub fn is_of_the_operators_kinds(&self, object: &ObjectRef) -> bool {
        self.kinds_installed.contains(&format!("{}.{}", object.kind, object.group()))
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

    /// No reference bears on what happens between cases.
    fn length_of(&self, quiet: Quiet) -> Duration {
        Pace::UNKNOWN.silences(Phase::Creation, self.recorder.lag(), self.setup.config.timeouts).length_of(quiet)
    }

    /// Sends a request once the operator's webhook is there to answer it: its Pod can be ready
    /// a moment before its Service routes to it.
    pub async fn admitted<T, F: Future<Output = ApiResult<T>>>(&self, request: impl Fn() -> F) -> ApiResult<T> {
        if self.controllers.is_stopped() { request().await } else { self.past_webhooks(request).await }
    }

    /// Sends a request again for as long as a webhook cannot be reached. The API server also needs a moment to notice
    /// that one was opened.
    pub async fn past_webhooks<T, F: Future<Output = ApiResult<T>>>(&self, request: impl Fn() -> F) -> ApiResult<T> {
        let deadline = Instant::now() + self.setup.config.timeouts.ready;
        loop {
            match request().await {
                Err(error) if error.is_webhook_outage() && Instant::now() < deadline => {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
                other => return other,
            }
        }
    }

    /// Waits for a silence, but not for ever.
    async fn rest(&self, quiet: Quiet) {
        let quiet = self.length_of(quiet);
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
