//! The configuration after loading: paths are absolute, and manifests are parsed.
//!
//! A type with `deny_unknown_fields` is read straight from the file, and its comments are in the JSON Schema.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use wildmatch::WildMatch;

use super::Provider;
use super::shapes::{CommandLine, OneOrMany, Scalar, command_line, one_or_many, or_empty};
use crate::git::{Checkout, Commit};
use crate::kube::object::ObjectRef;

/// A whole `orphanproof.yaml`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Config {
    /// The working folder of commands.
    pub dir: PathBuf,
    /// SHA-256, in hex, of the configuration and the manifests that it names, less Secret values.
    pub hash: String,
    /// The commit under test, for reports. Loading leaves it unset.
    pub commit: Option<Commit>,
    pub operator: Release,
    pub previous: Vec<Release>,
    /// The cluster that the command line uses if it is given none.
    pub cluster: Option<Provider>,
    /// Installed before the baseline, and never judged.
    pub prerequisites: Vec<InstallStep>,
    /// What the harness simulates, in place of projects that are not installed.
    pub stand_ins: StandIns,
    pub samples: Vec<Sample>,
    pub retain: Vec<Retain>,
    pub waivers: Vec<Waiver>,
    /// Where each waiver stands, as `file:line`.
    pub waiver_origins: Vec<String>,
    pub timeouts: Timeouts,
    pub lifecycle: Lifecycle,
    pub resilience: Resilience,
    /// What the report should say of how the samples were chosen.
    pub notes: Vec<String>,
}

impl Config {
    /// The working folder of a release's programs.
    pub fn dir_of<'a>(&'a self, release: &'a Release) -> &'a Path {
        release.checkout.as_ref().map_or(&self.dir, |checkout| &checkout.dir)
    }

    /// The same settings, with a previous release as the one under test.
    pub fn with_operator(&self, release: &Release) -> Self {
        let mut config = Self { operator: release.clone(), previous: Vec::new(), notes: Vec::new(), ..self.clone() };
        config.commit = release.checkout.as_ref().map(|checkout| checkout.commit.clone());
        if !release.samples.is_empty() {
            config.samples = std::mem::take(&mut config.operator.samples);
        }
        // Promises and waivers are about today's release.
        config.samples.iter_mut().for_each(|sample| (sample.finalizers, sample.terminating) = (Vec::new(), None));
        (config.waivers, config.waiver_origins) = Default::default();
        config
    }
}

/// One version of the operator.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Release {
    pub name: String,
    pub version: Option<String>,
    /// Empty when the operator is already installed on an existing cluster.
    pub install: Vec<InstallStep>,
    /// Those of the container engine.
    pub images: Vec<String>,
    /// OCI layouts, and archives of `docker save`.
    pub image_files: Vec<PathBuf>,
    /// Empty means every workload that the install has.
    pub controllers: Vec<Controller>,
    /// A previous release's own samples. Empty means those of the configuration.
    pub samples: Vec<Sample>,
    /// The operator's field managers, for a cluster with no audit log.
    pub field_managers: Vec<String>,
    /// The files of a previous release from git.
    pub checkout: Option<Arc<Checkout>>,
}

impl Release {
    /// What journals and reports call the release under test if it has no `version`.
    pub const UNNAMED: &str = "current";

    /// Whether a step of its install is a command, of which nothing is known before it has run.
    pub fn has_install_command(&self) -> bool {
        self.install.iter().any(|step| matches!(step, InstallStep::Command { .. }))
    }

    /// Whether every controller has a network of its own on the local cluster. With none listed, the images run.
    pub fn has_own_networks(&self) -> bool {
        self.controllers.iter().all(|controller| controller.run.is_none() && controller.network == Network::Pod)
    }
}

/// One step of an install.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum InstallStep {
    Manifests(Vec<Manifest>),
    Kustomize(PathBuf),
    Helm(HelmChart),
    Bundle(BundleStep),
    Command { install: Vec<String>, uninstall: Option<Vec<String>>, dir: PathBuf },
}

/// A Helm release.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct HelmChart {
    /// A folder, an archive, a chart's name in `repo`, `repository/name`, or an `oci://` reference.
    pub chart: String,
    /// The URL of the chart's repository.
    pub repo: Option<String>,
    /// The version of a chart from a repository. By default, the newest.
    #[schemars(with = "Option<Scalar>")]
    pub version: Option<String>,
    /// The release's name. By default, the chart's.
    #[serde(default)]
    #[schemars(with = "Option<String>")]
    pub release: String,
    /// The release's namespace, which is made if it is absent. By default, `default`.
    #[serde(default)]
    #[schemars(with = "Option<String>")]
    pub namespace: String,
    /// Values files.
    #[serde(default, deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany")]
    pub values: Vec<PathBuf>,
    /// Values by their dotted path, as for `helm --set`. They override the files.
    #[serde(default, deserialize_with = "or_empty")]
    pub set: BTreeMap<String, Value>,
}

/// An OLM bundle of the format registry+v1.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct BundleStep {
    /// A folder that holds `manifests/` and `metadata/`, or the bundle's image as an `oci://` reference.
    pub path: String,
    /// The operator's namespace, which is made if it is absent. By default the one that the bundle suggests, or else
    /// the name of its package.
    pub namespace: Option<String>,
    /// The version of OLM whose uninstall is imitated. By default, `v0`.
    #[serde(default, deserialize_with = "or_empty")]
    #[schemars(with = "Option<Uninstall>")]
    pub uninstall: Uninstall,
}

/// The version of OLM whose uninstall is imitated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Uninstall {
    /// CRDs stay with their objects, and so do the RBAC and the cluster-wide objects among the bundle's manifests.
    #[default]
    V0,
    /// All that was installed goes, CRDs included.
    V1,
}

/// An object from a user's file.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Manifest {
    /// `file:line`, for messages.
    pub origin: String,
    /// Without the fields that the server fills in.
    pub object: Value,
}

/// Leaves the object out, since it may be a Secret.
impl fmt::Debug for Manifest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Manifest({})", self.origin)
    }
}

/// A workload that reconciles the samples.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Controller {
    /// `file:line`, for messages.
    #[serde(skip)]
    pub origin: String,
    /// What `deployment` or `statefulSet` names.
    #[serde(skip)]
    pub workload: Option<ObjectRef>,
    /// Its Deployment, as `namespace/name`.
    pub(super) deployment: Option<String>,
    /// Its StatefulSet, as `namespace/name`.
    pub(super) stateful_set: Option<String>,
    /// The container that the process stands in for. By default `manager`, or else the first.
    pub container: Option<String>,
    /// On the local cluster, the program that stands in for the image's. It gets the container's arguments, and sees
    /// the files, variables and network that its Pod would. With neither this nor `run`, the image itself runs.
    #[serde(deserialize_with = "command_line")]
    #[schemars(with = "Option<CommandLine>")]
    pub entrypoint: Option<Vec<String>>,
    /// In place of `entrypoint`: a whole command, which runs with this machine's files and network. `$(VAR)` is expanded.
    #[serde(deserialize_with = "command_line")]
    #[schemars(with = "Option<CommandLine>")]
    pub run: Option<Vec<String>>,
    /// A command that builds the program. It runs once, before the cluster starts.
    #[serde(deserialize_with = "command_line")]
    #[schemars(with = "Option<CommandLine>")]
    pub build: Option<Vec<String>>,
    /// Whose network the image or the `entrypoint` has on the local cluster. By default, `pod`.
    #[serde(deserialize_with = "or_empty")]
    #[schemars(with = "Option<Network>")]
    pub network: Network,
    /// Variables for the process, on top of the container's.
    #[serde(deserialize_with = "or_empty")]
    #[schemars(with = "BTreeMap<String, Scalar>")]
    pub env: BTreeMap<String, String>,
    /// The variables of your environment that the process gets, besides `PATH`, `LANG` and `LD_LIBRARY_PATH`.
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany")]
    pub pass_env: Vec<String>,
}

impl Controller {
    /// Its `entrypoint` or its `run`.
    pub fn command(&self) -> Option<&Vec<String>> {
        self.entrypoint.as_ref().or(self.run.as_ref())
    }
}

/// Whose network an image or an `entrypoint` has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Network {
    /// Its own, from which it reaches only the API server and the Services of other such processes.
    #[default]
    Pod,
    /// This machine's.
    Host,
}

/// What the harness simulates, in place of projects that are not installed.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct StandIns {
    /// A kind is listed once for each of its versions.
    pub kinds: Vec<StandInKind>,
    /// Where two disagree about an object, the later one counts.
    pub updates: Vec<StandInUpdate>,
}

/// A kind that gets a stub CRD, unless the cluster serves it.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct StandInKind {
    /// `file:line`, for messages.
    #[serde(skip)]
    pub origin: String,
    /// Its group and version, as a manifest writes them.
    pub api_version: String,
    /// The kind.
    pub kind: String,
    /// Whether its objects are in a namespace. By default, `Namespaced`.
    #[serde(default, deserialize_with = "or_empty")]
    #[schemars(with = "Option<Scope>")]
    pub scope: Scope,
    /// The name of its resource, as RBAC rules write it. By default, the English plural of the kind.
    #[serde(default)]
    #[schemars(with = "Option<String>")]
    pub plural: String,
}

/// The scope of a CRD.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Scope {
    /// Each object is in a namespace.
    #[default]
    Namespaced,
    /// Its objects are in no namespace.
    Cluster,
}

/// What another controller would write to matching objects.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StandInUpdate {
    /// `file:line`, for messages.
    pub origin: String,
    /// Selects the objects, together with `labels`.
    pub objects: Pattern,
    /// Labels that the objects must have.
    pub labels: BTreeMap<String, String>,
    /// What is merged into their status. Each condition in it has a `type` and a `status`.
    pub status: Option<Value>,
    /// Labels to set on them.
    pub set_labels: BTreeMap<String, String>,
}

/// An owner, and what the user says of it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Sample {
    /// Unique among the samples of a release, and made of `a-z`, `0-9` and `-`.
    pub name: String,
    pub owner: Manifest,
    /// The user's own objects, which must survive.
    pub needs: Vec<Manifest>,
    pub ready: Readiness,
    /// Objects that must exist before the sample counts as ready.
    pub produces: Vec<Pattern>,
    /// Finalizers that the owner must carry.
    pub finalizers: Vec<String>,
    /// What the owner must show while it waits for a dependent.
    pub terminating: Option<Condition>,
    pub sibling: Option<Manifest>,
    pub singleton: bool,
    /// Lists, a line each, what exists outside the cluster.
    pub probe: Option<Vec<String>>,
    pub changes: Vec<SampleChange>,
    /// A merge patch that gives an owner that can never be ready.
    pub never_ready: Option<Value>,
    /// Instances of the kinds that the owner generates.
    pub instances: Vec<Manifest>,
    /// What is promised when the owner's `needs` are removed before it.
    pub without_needs: Option<Promise>,
    /// What is promised when a shared object is removed before the owner.
    pub without_shared: Option<Promise>,
    /// A merge patch that lifts the safe halt that the operator makes after a crash.
    pub after_crash: Option<Value>,
}

/// When a sample is ready.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Readiness {
    /// Nothing in the cluster shows that the operator is still at work on it.
    #[default]
    Auto,
    /// As soon as the operator has acted and gone quiet.
    Quiet,
    Condition(Condition),
    /// The value at a JSON pointer equals `equals`, or, without that, is set.
    Field {
        pointer: String,
        equals: Option<Value>,
    },
}

/// An entry of `status.conditions`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Condition {
    #[serde(rename = "type")]
    pub condition_type: String,
    pub status: String,
    pub reason: Option<String>,
}

/// An edit that a user may make to the owner before deleting it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SampleChange {
    /// Unique in its sample, and made of `a-z`, `0-9` and `-`.
    pub name: String,
    /// A JSON merge patch.
    pub patch: Value,
    /// If the change blocks deletion on purpose, the merge patch that lifts the block.
    pub lift: Option<Value>,
}

/// What deletion does when something that it uses is gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Promise {
    /// It finishes all the same.
    Finishes,
    /// It waits, and finishes once the missing object is back.
    Waits,
}

/// Selects objects by kind, and by globs on name and namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Pattern {
    /// Their kind.
    pub kind: String,
    /// A glob on their name.
    pub name: Option<String>,
    /// A glob on their namespace.
    pub namespace: Option<String>,
}

impl Pattern {
    pub fn matches(&self, object: &ObjectRef) -> bool {
        let glob =
            |glob: &Option<String>, text: &str| glob.as_ref().is_none_or(|glob| WildMatch::new(glob).matches(text));
        self.kind == object.kind
            && glob(&self.name, &object.name)
            && glob(&self.namespace, object.namespace.as_deref().unwrap_or_default())
    }
}

/// Something that stays on purpose.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retain {
    pub objects: Pattern,
    /// A glob on the path of an entry. With it, only that entry is meant, not the object.
    pub entry: Option<String>,
    /// Whether it is only allowed to stay, and not bound to.
    #[serde(default, rename = "mayGo")]
    pub may_go: bool,
    pub reason: String,
}

/// A known bug that does not fail the gate for now.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Waiver {
    pub scenario: Option<String>,
    pub rule: String,
    pub kind: Option<String>,
    /// A glob.
    pub name: Option<String>,
    pub reason: String,
    /// The last day on which it holds, as `YYYY-MM-DD`, in UTC.
    pub expires: String,
}

/// How long the harness waits.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Timeouts {
    /// For an install, and for a controller to begin its work.
    pub startup: Duration,
    /// For a sample to become ready.
    pub ready: Duration,
    /// For a deletion to finish, from the last time that something went.
    pub cleanup: Duration,
    /// The silence that counts as settled. Unset, it is learned from the operator's own pace.
    pub quiet: Option<Duration>,
    /// How long one owner lives, and one deletion is watched, so that delayed work shows.
    pub late_work: Duration,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self {
            startup: Duration::from_secs(120),
            ready: Duration::from_secs(60),
            // Both outlast a requeue of a minute, which is kopf's default and common in infrastructure operators.
            cleanup: Duration::from_secs(90),
            quiet: None,
            late_work: Duration::from_secs(70),
        }
    }
}

/// Settings of the `lifecycle` profile.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Lifecycle {
    /// Whether going back to a previous release also restores its CRDs. By default it does not.
    #[serde(deserialize_with = "or_empty")]
    #[schemars(with = "Option<bool>")]
    pub rollback_crds: bool,
    /// Whether the operator supports an uninstall while owners exist. By default it does not.
    #[serde(deserialize_with = "or_empty")]
    #[schemars(with = "Option<bool>")]
    pub uninstall_with_live_owners: bool,
    /// Whether the operator supports owners and dependents that come back from a backup. By default it does not.
    #[serde(deserialize_with = "or_empty")]
    #[schemars(with = "Option<bool>")]
    pub restore_from_backup: bool,
}

/// Settings of the `resilience` profile.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Resilience {
    /// The most fault points that one scenario runs for one sample.
    pub max_points: Option<NonZeroUsize>,
}
