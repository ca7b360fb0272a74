//! The shape of `report.json`. Doc comments here become the descriptions of its schema.

use std::collections::{BTreeMap, BTreeSet};

use orphanproof_harness::config::Waiver;
use orphanproof_harness::kube::object::ObjectRef;
use orphanproof_suites::identity::Identity;
use orphanproof_suites::outcome::{Finding, FootprintItem, RunInfo, Severity, Verdict, VersionPair};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::v1::Migrated;

/// Raised when a field goes or changes its meaning. Fields may be added without that.
pub const FORMAT_VERSION: u32 = 2;

/// In a profile's summary, labels the scenarios that nobody asked for.
pub const NOT_RUN: &str = "not run";

/// What orphanproof found out about an operator.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(title = "orphanproof report")]
pub struct Report {
    #[schemars(extend("const" = FORMAT_VERSION))]
    pub format_version: u32,
    pub verdict: Verdict,
    /// The findings, grouped by what the maintainer must change, worst first.
    pub causes: Vec<Cause>,
    /// What weighs on the verdict apart from the cases.
    pub concerns: Vec<Concern>,
    /// The profiles that had a scenario in the run.
    pub profiles: Vec<ProfileReport>,
    pub scenarios: Vec<ScenarioReport>,
    pub waivers: Vec<WaiverUse>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Baseline>,
    /// The report of a previous release from git, judged by itself. It has this same schema.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<serde_json::Map<String, serde_json::Value>>")]
    pub previous: Option<Box<Report>>,
    /// The least severity that fails the gate.
    pub fail_on: Severity,
    pub coverage: Coverage,
    /// The provenance: one entry for each Kubernetes version and repeat.
    #[schemars(length(min = 1))]
    pub runs: Vec<RunReport>,
}

/// One bug, however many objects and cases show it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cause {
    /// Each of its findings has this as its `cause`. A waiver can name it as its `rule`.
    pub id: String,
    pub title: String,
    /// That of its gravest finding.
    pub severity: Severity,
    /// How it compares with the report's `previous` release.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Since>,
    /// The objects that it harms, each once, however many cases had it. If only some are excused, the others.
    pub objects: Vec<ObjectRef>,
    /// How many further objects a waiver or the baseline excuses.
    pub excused_objects: usize,
    /// What follows from it.
    pub consequences: Vec<Consequence>,
    /// The ids of the cases that show it.
    pub cases: Vec<String>,
    /// What to change.
    pub remedy: String,
    /// Lines for `retain`, should its objects stay on purpose.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retain: Option<String>,
    /// Its gravest finding in the simplest case. This is excused only if all that would fail the gate are.
    pub simplest: ReportedFinding,
}

/// What became of a cause since the previous release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Since {
    /// The previous release was judged where it shows, and does not have it.
    New,
    /// The previous release got no verdict where it shows.
    NotCompared,
    /// The previous release has it too.
    Known,
    /// Only among the causes of `previous`: the release under test was judged where it showed, and does not have it.
    Fixed,
}

/// The findings of one rule that only follow from a cause.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Consequence {
    pub rule: String,
    pub objects: Vec<ObjectRef>,
}

/// A run that ended early or judged nothing, or a waiver that has expired.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Concern {
    /// The best that the report can be because of it.
    pub verdict: Verdict,
    pub reason: String,
}

/// How far the operator conforms to a profile.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ProfileReport {
    pub id: String,
    pub result: Conformance,
    /// Why it is not a success.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
}

/// The result for a profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Conformance {
    /// Every scenario of the profile that can apply ran in full and passed.
    Success,
    /// Nothing failed, but something was left out, waived or inconclusive.
    Partial,
    Failure,
}

/// A scenario, over all runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ScenarioReport {
    pub id: String,
    pub profile: String,
    pub description: String,
    pub verdict: Verdict,
    /// Why it is skipped or inconclusive.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub findings: Vec<ReportedFinding>,
    pub cases: Vec<Case>,
}

/// A finding in one case.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ReportedFinding {
    #[serde(flatten)]
    pub finding: Finding,
    /// The id of its entry in `causes`.
    pub cause: String,
    /// The id of its case.
    pub case: String,
    /// An index into `runs`.
    pub run: usize,
    /// The command that runs its case again.
    pub reproduce: String,
    /// Why it does not fail the gate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waived: Option<Excuse>,
    /// For what the gate has found behind a hang of the baseline: the index of that hang in `findings`.
    #[serde(default, rename = "hiddenBy", skip_serializing_if = "Option::is_none")]
    pub hidden_by: Option<usize>,
}

/// Why an error does not fail the gate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "by", rename_all = "kebab-case")]
pub enum Excuse {
    Waiver { reason: String, expires: String },
    Baseline,
}

/// One run of a scenario: a sample, and a variant or a fault point.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Case {
    /// `--case` takes it.
    pub id: String,
    /// An index into `runs`.
    pub run: usize,
    pub verdict: Verdict,
    /// The verdict of the rules alone: before waivers, the baseline and other repeats.
    pub judged: Verdict,
    /// Where the evidence is short, or why it is skipped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Whether it is skipped because it cannot apply. Its profile is then complete without it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inapplicable: bool,
    /// If its repeats disagree, what the rules said in each.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub flaky: Vec<Verdict>,
    /// What is left behind an excused hang, and what no deletion that finished has judged.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unproven: Vec<ObjectRef>,
    pub notes: Vec<String>,
    pub footprint: Vec<FootprintItem>,
    /// For a plain deletion that finished: the signature of each object and entry that it has judged, with their number.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub signatures: BTreeMap<String, usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub versions: Option<VersionPair>,
    /// For a case at a fault point, whether the fault fired.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault_fired: Option<bool>,
    pub duration_ms: u64,
    /// The journal's path, relative to the report.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub journal: Option<String>,
}

/// A waiver of the configuration, and what it did.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WaiverUse {
    #[serde(flatten)]
    pub waiver: Waiver,
    pub status: WaiverStatus,
}

/// What a waiver did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum WaiverStatus {
    Used,
    /// It matched no error.
    Unused,
    /// It matched no error, but cases in which it might were not run.
    Untried,
    /// Its last day was before the run began. This fails the run.
    Expired,
}

/// The findings of an earlier report.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Baseline {
    pub operator: String,
    /// The scenarios that the earlier report judged.
    pub judged: BTreeSet<String>,
    /// Its findings, and what was left behind its hangs.
    pub findings: BTreeSet<KnownFinding>,
}

/// A finding of an earlier report.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct KnownFinding {
    pub scenario: String,
    pub fingerprint: String,
    pub identity: Identity,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub migrated: Option<Migrated>,
}

/// How much of the operator was tried.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Coverage {
    /// The custom kinds that the operator installed, as `Kind.group`.
    pub kinds_installed: BTreeSet<String>,
    /// Those of them that a sample or its footprint had.
    pub kinds_exercised: BTreeSet<String>,
    pub version_pairs: Vec<PairReport>,
    pub fault_points: Vec<FaultPoints>,
}

/// The worst verdict among the cases that switch between two versions of the operator.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PairReport {
    #[serde(flatten)]
    pub versions: VersionPair,
    pub verdict: Verdict,
}

/// The fault points of a scenario, summed over runs. Each way to fail a write counts as one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FaultPoints {
    pub scenario: String,
    /// The sum of the other three. In a shard, it leaves out those of other shards.
    pub existing: usize,
    /// The fault fired.
    pub run: usize,
    /// The fault never fired.
    pub unreached: usize,
    /// `resilience.maxPoints` left them out.
    pub capped: usize,
}

/// Tells apart the runs of one command.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunKey {
    /// The value of `--kubernetes-version`, where there were several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requested_version: Option<String>,
    /// Counted from 1, where there were several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repeat: Option<u32>,
}

/// One run on one cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunReport {
    #[serde(flatten)]
    pub key: RunKey,
    #[serde(flatten)]
    pub info: RunInfo,
    /// The command that makes this run again.
    pub reproduce: String,
}

impl RunKey {
    /// The run's folder below the output folder; empty for the only run.
    pub fn folder(&self) -> String {
        let safe = |c: char| c.is_ascii_alphanumeric() || c == '.';
        let name = self.label().replace(", ", "-").to_lowercase();
        name.replace(|c| !safe(c), "-")
    }

    /// "Kubernetes 1.29, repeat 2"; empty for the only run.
    pub fn label(&self) -> String {
        let version = self.requested_version.iter();
        let version = version.map(|version| format!("Kubernetes {version}"));
        crate::words::all_of(version.chain(self.repeat.map(|n| format!("repeat {n}"))))
    }

    /// `text`, with the label after it if there is one.
    pub fn qualify(&self, text: &str) -> String {
        match self.label().as_str() {
            "" => text.to_owned(),
            label => format!("{text} ({label})"),
        }
    }
}
