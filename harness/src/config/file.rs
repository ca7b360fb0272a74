//! The parts of the configuration that loading replaces, as they are written.
//!
//! The comments here are the descriptions of the JSON Schema.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::shapes::{CommandLine, OneOrMany, Owner, Ready, Scalar, or_empty};
use super::{BundleStep, Controller, HelmChart, Lifecycle, Pattern, Promise, Provider, Resilience, StandInKind};

/// What orphanproof tests: an operator, how it is installed, and sample resources.
///
/// Paths, and the working folder of commands, are relative to this file.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "orphanproof.yaml")]
pub(super) struct File {
    /// The release under test.
    pub operator: Release,
    /// Earlier releases, for the `upgrade` and `downgrade` scenarios.
    #[serde(default, deserialize_with = "or_empty")]
    pub previous: Vec<Release>,
    /// The cluster to run on, unless `--cluster` says otherwise. By default, `local`.
    pub cluster: Option<Provider>,
    /// What the operator needs in the cluster. It is installed first, and never judged.
    #[serde(default, deserialize_with = "or_empty")]
    pub prerequisites: Vec<Step>,
    /// What the harness simulates, in place of projects that are not installed.
    #[serde(rename = "standIns")]
    pub stand_ins: Option<StandIns>,
    /// The resources to create and delete.
    #[serde(deserialize_with = "or_empty")]
    pub samples: Vec<Sample>,
    /// What stays on purpose after an owner is deleted.
    #[serde(default, deserialize_with = "or_empty")]
    pub retain: Vec<Retain>,
    /// Known bugs that do not fail the run for now.
    #[serde(default, deserialize_with = "or_empty")]
    pub waivers: Vec<Waiver>,
    /// How long to wait.
    pub timeouts: Option<Timeouts>,
    /// Settings of the `lifecycle` profile.
    pub lifecycle: Option<Lifecycle>,
    /// Settings of the `resilience` profile.
    pub resilience: Option<Resilience>,
}

/// One version of the operator.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Release {
    /// Under `previous` only: a git revision, or `latest` for the newest release tag. It is tested with its own files
    /// and the operator's settings.
    #[schemars(with = "Option<Scalar>")]
    pub git: Option<String>,
    /// The operator's name in reports. Under `previous` it defaults to that of `operator`.
    pub name: Option<String>,
    /// The version in reports. Under `previous` with no `install`, it is also the version of the operator's chart.
    #[schemars(with = "Option<Scalar>")]
    pub version: Option<String>,
    /// The steps of the install, in order. Leave it out to test an operator that is installed.
    #[serde(default, deserialize_with = "or_empty")]
    pub install: Vec<Step>,
    /// Images that no registry has: names in the container engine, or paths of OCI layouts and `docker save` archives.
    #[serde(default, deserialize_with = "or_empty")]
    pub images: OneOrMany,
    /// The operator's field managers, for a cluster with no audit log.
    #[serde(default, deserialize_with = "or_empty")]
    pub field_managers: OneOrMany,
    /// The operator's controllers. By default, every Deployment and StatefulSet of the install.
    #[serde(default, deserialize_with = "or_empty")]
    pub controllers: Vec<Controller>,
    /// Under `previous` only: samples for this release, in place of the file's.
    #[serde(default, deserialize_with = "or_empty")]
    pub samples: Vec<Sample>,
}

/// One step of an install. It has exactly one key.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("minProperties" = 1, "maxProperties" = 1))]
pub(super) struct Step {
    /// A file or a folder of manifests, or a list of them.
    pub manifests: Option<OneOrMany>,
    /// A folder that holds a kustomization.
    pub kustomize: Option<String>,
    /// A Helm chart.
    pub helm: Option<HelmChart>,
    /// An OLM bundle, which is installed as OLM would and with no OLM.
    pub bundle: Option<BundleStep>,
    /// Commands that install and uninstall.
    pub command: Option<Commands>,
    /// The name of a Namespace to create.
    pub namespace: Option<String>,
}

/// Commands that get `KUBECONFIG`, and `kubectl` and `helm` on their `PATH`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Commands {
    /// Installs the operator, or switches to this release from another.
    pub install: CommandLine,
    /// Removes the operator. The `uninstall` scenario needs it.
    pub uninstall: Option<CommandLine>,
}

/// What the harness simulates, in place of projects that are not installed.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct StandIns {
    /// Kinds that the operator only watches or creates. Each gets a stub CRD, unless the cluster serves it.
    #[serde(default, deserialize_with = "or_empty")]
    pub kinds: Vec<StandInKind>,
    /// What another controller would write to objects as they appear.
    #[serde(default, deserialize_with = "or_empty")]
    pub updates: Vec<StandInUpdate>,
}

/// A status or labels that the harness sets on matching objects.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct StandInUpdate {
    /// The kind of the objects.
    pub kind: String,
    /// A glob on their name.
    pub name: Option<String>,
    /// A glob on their namespace.
    pub namespace: Option<String>,
    /// Labels that they must have.
    #[serde(default, deserialize_with = "or_empty")]
    #[schemars(with = "BTreeMap<String, Scalar>")]
    pub labels: BTreeMap<String, String>,
    /// What is merged into their status. Conditions merge by type.
    #[serde(default, deserialize_with = "or_empty")]
    pub status: Map<String, Value>,
    /// Labels to set on them.
    #[serde(default, deserialize_with = "or_empty")]
    #[schemars(with = "BTreeMap<String, Scalar>")]
    pub set_labels: BTreeMap<String, String>,
}

/// An owner, and what is promised of it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Sample {
    /// Its name in reports, of `a-z`, `0-9` and `-`. By default, from the owner's file name.
    pub name: Option<String>,
    /// A file with the one object under test, or one object of a file. With no namespace in it, one is made.
    pub owner: Owner,
    /// The namespace of an owner that names none, for an operator that watches only one.
    pub namespace: Option<String>,
    /// Files or folders with the user's own objects, which are made first and must survive.
    #[serde(default, deserialize_with = "or_empty")]
    pub needs: OneOrMany,
    /// When the owner is ready. By default, when the cluster shows no unfinished work.
    pub ready: Option<Ready>,
    /// Objects that must exist before the sample counts as ready.
    #[serde(default, deserialize_with = "or_empty")]
    pub produces: Vec<Pattern>,
    /// Finalizers that the owner must carry.
    #[serde(default, deserialize_with = "or_empty")]
    pub finalizers: OneOrMany,
    /// The condition that the owner must show while it waits for a dependent.
    pub terminating: Option<Condition>,
    /// A file with a second owner, for when a renamed copy of the first will not do.
    pub sibling: Option<String>,
    /// Whether only one such owner can exist.
    pub singleton: Option<bool>,
    /// A command that lists, a line each, what exists outside the cluster.
    pub probe: Option<CommandLine>,
    /// Edits that a user may make to the owner before deleting it.
    #[serde(default, deserialize_with = "or_empty")]
    pub changes: Vec<Change>,
    /// A merge patch that gives an owner that can never be ready.
    pub never_ready: Option<Map<String, Value>>,
    /// Files or folders with instances of the kind that the owner generates.
    #[serde(default, deserialize_with = "or_empty")]
    pub instances: OneOrMany,
    /// What deletion does when the `needs` are removed first.
    pub without_needs: Option<Promise>,
    /// What deletion does when a shared object is removed first.
    pub without_shared: Option<Promise>,
    /// A merge patch that lifts the safe halt that the operator makes after a crash.
    pub after_crash: Option<Map<String, Value>>,
}

/// One object of a file. The file's other objects are its needs.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct PickedOwner {
    /// The file.
    pub file: String,
    /// The owner's kind.
    pub kind: String,
    /// The owner's name, if the file has several objects of that kind.
    pub name: Option<String>,
}

/// A condition or a field that shows readiness.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ReadyWhen {
    /// The type of an entry of `status.conditions`.
    pub condition: Option<String>,
    /// The condition's status. By default, `True`.
    #[schemars(with = "Option<Scalar>")]
    pub status: Option<String>,
    /// The condition's reason. By default, any.
    pub reason: Option<String>,
    /// The path of a field, such as `status.phase`.
    pub field: Option<String>,
    /// The field's value. By default the field only has to be set.
    pub equals: Option<Value>,
}

/// An entry of `status.conditions`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Condition {
    /// Its type.
    pub condition: String,
    /// Its status. By default, `True`.
    #[schemars(with = "Option<Scalar>")]
    pub status: Option<String>,
    /// Its reason. By default, any.
    pub reason: Option<String>,
}

/// An edit of the owner.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Change {
    /// Its name in reports, of `a-z`, `0-9` and `-`. By default, `change-N`.
    pub name: Option<String>,
    /// A JSON merge patch.
    pub patch: Map<String, Value>,
    /// If the change blocks deletion on purpose, the merge patch that lifts the block.
    pub lift: Option<Map<String, Value>>,
}

/// Objects, or entries in them, that stay on purpose.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Retain {
    /// Their kind.
    pub kind: String,
    /// A glob on their name.
    pub name: Option<String>,
    /// A glob on their namespace.
    pub namespace: Option<String>,
    /// A glob on the path of an entry. With it only that entry is meant, not the object.
    pub entry: Option<String>,
    /// Whether they may also go, as what a periodic sweep removes does.
    pub may_go: Option<bool>,
    /// Why they stay.
    pub reason: String,
}

/// A known bug.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Waiver {
    /// The scenario that finds it. By default, any.
    pub scenario: Option<String>,
    /// The rule that finds it.
    pub rule: String,
    /// The kind of the object. By default, any.
    pub kind: Option<String>,
    /// A glob on the object's name.
    pub name: Option<String>,
    /// Why it is accepted.
    pub reason: String,
    /// The last day on which the waiver holds, as `YYYY-MM-DD`, in UTC.
    pub expires: String,
}

/// Durations such as `500ms`, `30s` or `1m30s`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Timeouts {
    /// For each step of an install, and for a controller to begin its work. By default, `2m`.
    pub startup: Option<String>,
    /// For a sample to become ready. By default, `60s`.
    pub ready: Option<String>,
    /// For a deletion to finish, from the last time that something went. By default, `90s`.
    pub cleanup: Option<String>,
    /// The silence that counts as settled. By default it is learned from the operator's pace.
    pub quiet: Option<String>,
    /// How long one owner lives, and one deletion is watched, so that delayed work shows. By default, `70s`.
    pub late_work: Option<String>,
}
