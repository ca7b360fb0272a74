//! What a run found. Reports are made from these values and from nothing else.

use std::collections::BTreeMap;

use orphanproof_harness::cluster::Simulation;
use orphanproof_harness::config::Waiver;
use orphanproof_harness::object::ObjectRef;
use orphanproof_harness::progress::Update;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The result of a case, a scenario or a run. Each outranks those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// It does not apply.
    Skipped,
    Pass,
    /// It failed, and every error has a waiver.
    Waived,
    /// The evidence is short.
    #[default]
    Inconclusive,
    Fail,
}

/// Only errors fail a scenario.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    Warning,
    #[default]
    Error,
}

/// One thing that the operator did wrong.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Finding {
    /// The id of the rule.
    pub rule: String,
    pub severity: Severity,
    pub message: String,
    pub object: ObjectRef,
    /// Objects that share the cause, such as the rest of a surviving tree.
    pub related: Vec<ObjectRef>,
    pub remedy: String,
    /// Lines for `retain`, should the object stay on purpose.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retain: Option<String>,
    pub timeline: Vec<Moment>,
    /// The same for this finding in every run, whatever the random parts of names.
    pub fingerprint: String,
}

/// One line of a finding's timeline.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Moment {
    /// Since the case began.
    pub at_ms: u64,
    pub kind: MomentKind,
    /// Absent for what happened to the controllers or to the case as a whole.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<ObjectRef>,
    /// Reads after the object's name: "created by the operator".
    pub text: String,
}

/// What a [`Moment`] marks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum MomentKind {
    Created,
    Changed,
    FinalizerAdded,
    DeletionTimestamp,
    FinalizerRemoved,
    Gone,
    ControllerDown,
    ControllerUp,
    Refused,
    Fault,
    /// The harness stopped waiting and looked.
    Judged,
}

/// An object that exists, or was written to, because of an owner.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FootprintItem {
    pub object: ObjectRef,
    /// The item that it came from. Owners have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<ObjectRef>,
    /// For a shared object, the paths of the entries that were added to it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub entries: Vec<String>,
    pub fate: Fate,
}

/// What became of a [`FootprintItem`], or of its entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Fate {
    Removed,
    /// It stays on purpose.
    Retained,
    Left,
}

/// One run of a scenario: a sample, and a variant or a fault point.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct CaseResult {
    /// `scenario/sample` or `scenario/sample/variant`. `--case` takes it.
    pub id: String,
    pub scenario: String,
    pub verdict: Verdict,
    /// Why it is inconclusive or skipped, and what to try.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub findings: Vec<Finding>,
    /// What a reader should know, and that fails nothing.
    pub notes: Vec<String>,
    pub footprint: Vec<FootprintItem>,
    /// The versions of the operator in a case of `upgrade` or `downgrade`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub versions: Option<VersionPair>,
    /// For a case that injects a fault at a point of the operator's trace: whether it fired.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault_fired: Option<bool>,
    pub duration_ms: u64,
    /// The journal's path, relative to the output folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub journal: Option<String>,
}

/// A switch from one version of the operator to another.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct VersionPair {
    pub from: String,
    pub to: String,
}

/// One of `count` parts of a run, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Shard {
    pub index: u32,
    pub count: u32,
}

/// What is known of a run apart from its cases.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RunInfo {
    pub suite_version: String,
    pub operator: String,
    pub operator_version: Option<String>,
    /// The value of `--cluster`.
    pub cluster: String,
    /// Absent if the cluster never answered.
    pub kubernetes_version: Option<String>,
    /// The digest of each image that was loaded or that a controller ran.
    pub images: BTreeMap<String, String>,
    pub config_hash: String,
    /// In RFC 3339.
    pub started: String,
    pub duration_ms: u64,
    /// The command line, quoted for a shell, less all that selects cases or names the output.
    pub command: String,
    /// The ids of the scenarios that were asked for.
    pub scenarios: Vec<String>,
    /// The ids of all their cases, in order, those of other shards included.
    pub planned: Vec<String>,
    /// Whether `--case` left some of their cases out.
    pub filtered: bool,
    pub shard: Option<Shard>,
    /// By scenario, the fault points that `maxPoints` left out.
    pub points_over_cap: BTreeMap<String, usize>,
    /// The custom kinds that the operator installed, as `Kind.group`.
    pub kinds_installed: Vec<String>,
    /// Those of them that a sample or its footprint had.
    pub kinds_exercised: Vec<String>,
    pub simulated: Vec<Simulation>,
    /// Limits of the evidence: RBAC not tested, no audit log, no probe.
    pub notes: Vec<String>,
    pub waivers: Vec<Waiver>,
    /// Why the run ended early. The cases that it did not reach are inconclusive.
    pub broke: Option<String>,
}

/// A whole run.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Outcome {
    pub info: RunInfo,
    pub cases: Vec<CaseResult>,
}

impl Outcome {
    /// The verdict before any waiver. A run in which nothing was judged is inconclusive.
    pub fn verdict(&self) -> Verdict {
        let broke = self.info.broke.as_ref().map(|_| Verdict::Inconclusive);
        match self.cases.iter().map(|case| case.verdict).chain(broke).max() {
            None | Some(Verdict::Skipped) => Verdict::Inconclusive,
            Some(worst) => worst,
        }
    }

    /// The findings of every case.
    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.cases.iter().flat_map(|case| &case.findings)
    }
}

/// What a run tells its listener while it goes on.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    Progress(Update),
    /// The number of cases that this run will go through. It grows as fault points are found.
    Planned(usize),
    CaseStarted(String),
    CaseFinished(Box<CaseResult>),
}
