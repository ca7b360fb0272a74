//! What a run found. Reports are made from these values and from nothing else.

use std::collections::{BTreeMap, BTreeSet};

use orphanproof_harness::cluster::Simulation;
use orphanproof_harness::config::Waiver;
use orphanproof_harness::git::Commit;
use orphanproof_harness::kube::object::ObjectRef;
use orphanproof_harness::progress::Update;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The result of a case, a scenario or a run. Each outranks those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// It does not apply.
    Skipped,
    /// It was judged in full, and has no error.
    Pass,
    /// It failed, and every error has a waiver.
    Waived,
    /// There is too little evidence for a pass, and no error.
    #[default]
    Inconclusive,
    /// It has an error.
    Fail,
}

/// Only errors fail a scenario.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    /// Worth reading, and fails nothing.
    Warning,
    #[default]
    /// Something that the maintainer would fix.
    Error,
}

/// One thing that the operator did wrong.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Finding {
    /// The id of the rule.
    pub rule: String,
    /// Whether it fails the case.
    pub severity: Severity,
    /// What happened.
    pub message: String,
    /// The object that it happened to.
    pub object: ObjectRef,
    /// Objects that share the cause, such as the rest of a surviving tree.
    pub related: Vec<ObjectRef>,
    /// For a hang, what would stay if its finalizers were removed by hand.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub behind: Vec<Leftover>,
    /// What to change.
    pub remedy: String,
    /// Lines for `retain`, should the object stay on purpose.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retain: Option<String>,
    /// The writes that led to it.
    pub timeline: Vec<Moment>,
    /// The same for this finding in every run, whatever the random parts of names.
    pub fingerprint: String,
    /// What its own case shows of its cause.
    pub diagnosis: Diagnosis,
    /// The index in `timeline` of the write or the request that decided it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decisive: Option<usize>,
    /// How often its cause showed, if its case was run again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attempts: Option<Attempts>,
    /// For a finding that comes from a report of an earlier format: what that tells in place of its identity.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub migrated: Option<serde_json::Value>,
}

/// An object, or an entry in one, that is left behind a hang.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Leftover {
    /// The object that is left, or that has the entry.
    pub object: ObjectRef,
    /// The path of the entry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub entry: Option<String>,
    /// Its kind, name and path, with owners and random parts masked.
    pub signature: String,
    /// How many with that signature its owner has left, up to and including this one.
    pub count: usize,
}

/// What one case shows of the cause of a finding. Grouping the findings of many cases may find a simpler one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Diagnosis {
    /// The same for all that one change would mend: `rule/subject`, and then `:` and the circumstances if they matter.
    pub id: String,
    /// The cause, in a sentence.
    pub title: String,
    /// How its case differs from a plain deletion, such as `controller-down`.
    pub circumstances: BTreeSet<String>,
    /// What tells two bugs with one signature apart, such as the finalizers that block, or how the object was harmed.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub mechanism: BTreeSet<String>,
    /// For its object, or for each of its entries: the kind, name and path with owners and random parts masked, and how
    /// many such its owner has, up to and including this one.
    pub signatures: Vec<(String, usize)>,
    /// Whether it only follows from another finding of its case, whose `id` and `title` it has.
    pub consequence: bool,
    /// Whether a race picks the objects that this cause harms.
    pub racy: bool,
}

/// How often a case showed a cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Attempts {
    /// The attempts that showed it, the first included.
    pub failed: usize,
    /// Those, and the attempts that were judged in full and did not show it.
    pub of: usize,
}

/// One line of a finding's timeline.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Moment {
    /// Since the case began.
    pub at_ms: u64,
    /// What happened.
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
    /// An object was created.
    Created,
    /// An object was written to.
    Changed,
    /// An object got a finalizer.
    FinalizerAdded,
    /// An object began to terminate.
    DeletionTimestamp,
    /// An object lost a finalizer.
    FinalizerRemoved,
    /// An object ceased to exist.
    Gone,
    /// The controllers were stopped or killed.
    ControllerDown,
    /// The controllers were started.
    ControllerUp,
    /// A request of the operator failed.
    Refused,
    /// The harness injected a fault.
    Fault,
    /// The harness stopped waiting and looked.
    Judged,
}

/// An object that exists, or was written to, because of an owner.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FootprintItem {
    /// Its kind, namespace and name.
    pub object: ObjectRef,
    /// The item that it came from. Owners have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<ObjectRef>,
    /// For a shared object, the paths of the entries that were added to it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub entries: Vec<String>,
    /// What became of it.
    pub fate: Fate,
}

/// What became of a [`FootprintItem`], or of its entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Fate {
    /// It is gone.
    Removed,
    /// It stays on purpose.
    Retained,
    /// It should be gone, and is not.
    Left,
}

/// One run of a scenario: a sample, and a variant or a fault point.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct CaseResult {
    /// `scenario/sample` or `scenario/sample/variant`. `--case` takes it.
    pub id: String,
    /// The id of its scenario.
    pub scenario: String,
    /// The verdict before any waiver.
    pub verdict: Verdict,
    /// Why it is inconclusive or skipped, what the operator has said, and what to try: a line for each.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Whether it is skipped because it cannot apply, and not for want of a setting or of another cluster.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inapplicable: bool,
    /// Errors come first.
    pub findings: Vec<Finding>,
    /// What a reader should know, and that fails nothing.
    pub notes: Vec<String>,
    /// The owners, and what the operator made or changed for them.
    pub footprint: Vec<FootprintItem>,
    /// For a plain deletion that finished: the signature of each object and entry that it has judged, with their number.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub signatures: BTreeMap<String, usize>,
    /// The versions of the operator in a case of `upgrade` or `downgrade`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub versions: Option<VersionPair>,
    /// For a case that injects a fault at a point of the operator's trace: whether it fired.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault_fired: Option<bool>,
    /// How long the case took.
    pub duration_ms: u64,
    /// The journal's path, relative to the output folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub journal: Option<String>,
}

/// A switch from one version of the operator to another.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct VersionPair {
    /// The version that ran first.
    pub from: String,
    /// The version that replaced it.
    pub to: String,
}

/// One of `count` parts of a run, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Shard {
    /// Which part this is.
    pub index: u32,
    /// How many parts there are.
    pub count: u32,
}

/// What is known of a run apart from its cases.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RunInfo {
    /// The version of orphanproof.
    pub suite_version: String,
    /// The operator's name in the configuration.
    pub operator: String,
    /// The operator's version in the configuration.
    pub operator_version: Option<String>,
    /// Absent if the configuration is in no git repository.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<Commit>,
    /// The value of `--cluster`.
    pub cluster: String,
    /// Absent if the cluster never answered.
    pub kubernetes_version: Option<String>,
    /// The digest of each image that was loaded or that a controller ran.
    pub images: BTreeMap<String, String>,
    /// Tells whether two runs had the same configuration.
    pub config_hash: String,
    /// In a shard, a hash of each other part of what was tested, such as `charts` and `programs`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub fingerprint: BTreeMap<String, String>,
    /// In RFC 3339.
    pub started: String,
    /// How long the run took.
    pub duration_ms: u64,
    /// The command line, quoted for a shell, less all that selects cases or names the output.
    pub command: String,
    /// The ids of the scenarios that were asked for.
    pub scenarios: Vec<String>,
    /// The ids of all their cases, in order, those of other shards included.
    pub planned: Vec<String>,
    /// The ids of the plain lifecycles that every shard runs, since its other cases read them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub references: Vec<String>,
    /// Whether `--case` left some of their cases out.
    pub filtered: bool,
    /// The value of `--shard`.
    pub shard: Option<Shard>,
    /// By scenario, the fault points that `maxPoints` left out.
    pub points_over_cap: BTreeMap<String, usize>,
    /// The ids of the cases that `--time-limit` left out. `scenario/sample` may stand for cases that were never planned.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub over_time_limit: Vec<String>,
    /// The custom kinds that the operator installed, as `Kind.group`.
    pub kinds_installed: Vec<String>,
    /// Those of them that a sample or its footprint had.
    pub kinds_exercised: Vec<String>,
    /// The kinds that RBAC lets the operator create, and that no sample made it create. Cluster-scoped ones come first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kinds_not_created: Vec<String>,
    /// What the local cluster only pretended to do.
    pub simulated: Vec<Simulation>,
    /// Limits of the evidence: RBAC not tested, no audit log, no probe.
    pub notes: Vec<String>,
    /// The waivers of the configuration.
    pub waivers: Vec<Waiver>,
    /// For how long the operator was watched for delayed work. Absent from the runs of releases that did not watch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub late_work_ms: Option<u64>,
    /// Why the run ended early. The cases that it did not reach are inconclusive.
    pub broke: Option<String>,
}

impl RunInfo {
    /// Whether the case with this id ran only as a reference, and its scenario was not asked for.
    pub fn is_only_a_reference(&self, case: &str) -> bool {
        self.references.iter().any(|id| id == case)
            && self.scenarios.iter().all(|scenario| case.split('/').next() != Some(scenario))
    }

    /// Whether `--time-limit` has left out a case of this scenario.
    pub fn has_left_out(&self, scenario: &str) -> bool {
        self.over_time_limit.iter().any(|id| id.split('/').next() == Some(scenario))
    }
}

/// A whole run.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Outcome {
    /// What was run, and where.
    pub info: RunInfo,
    /// In the order of their scenarios.
    pub cases: Vec<CaseResult>,
}

impl Outcome {
    /// The verdict before any waiver. A run in which nothing was judged is inconclusive.
    pub fn verdict(&self) -> Verdict {
        let broke = self.info.broke.as_ref().map(|_| Verdict::Inconclusive);
        let unjudged = (!self.has_judged_a_case()).then_some(Verdict::Inconclusive);
        self.cases.iter().map(|case| case.verdict).chain(broke).chain(unjudged).max().unwrap_or(Verdict::Inconclusive)
    }

    /// Whether a case that was asked for has been judged. The plain lifecycles run beside any scenario.
    pub fn has_judged_a_case(&self) -> bool {
        self.cases.iter().any(|case| case.verdict != Verdict::Skipped && !self.info.is_only_a_reference(&case.id))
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
    /// A step or a download that is no case.
    Progress(Update),
    /// The number of results that this run will give. It grows as fault points are found, and as results are replaced.
    Planned(usize),
    /// The case with this id has begun.
    CaseStarted(String),
    /// A case has been waiting for a while. It comes every few seconds.
    Waiting(Waiting),
    /// A case has a result. If the same case gets another, that replaces this one.
    CaseFinished(Box<CaseResult>),
    /// How much is left. It comes whenever a case begins or ends.
    Estimate(Estimate),
}

/// What a case is waiting for.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Waiting {
    /// The id of the case.
    pub case: String,
    /// What is left, and for how long. The text is for people, and may change.
    pub what_is_left: String,
    /// How long this wait has lasted.
    pub waited: std::time::Duration,
}

/// What a run still has to do.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Estimate {
    /// The cases that are queued or running.
    pub cases: usize,
    /// How long they will take, by what the earlier ones have taken.
    pub time: std::time::Duration,
    /// Whether the cases at fault points are yet to be found, so that both figures will grow.
    pub is_lower_bound: bool,
}
