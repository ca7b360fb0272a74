//! The module `outcome`.

use std::collections::BTreeMap;
use std::fmt::Debug;

use orphanproof_harness::cluster::Simulation;
use orphanproof_harness::config::Waiver;
use orphanproof_harness::kube::object::ObjectRef;
use orphanproof_harness::progress::Update;
use orphanproof_suites::outcome::{
    CaseResult, Event, Fate, Finding, FootprintItem, Moment, MomentKind, Outcome, RunInfo, Severity, Shard, Verdict,
    VersionPair,
};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

traits!(Verdict, Severity, Finding, Moment, MomentKind, FootprintItem, Fate, CaseResult, VersionPair, Shard, RunInfo
    => Clone + Debug + PartialEq + Serialize + DeserializeOwned + JsonSchema);
traits!(Verdict, Severity, MomentKind, Fate, Shard => Copy + Eq);
traits!(Verdict, Severity, VersionPair => Ord);
traits!(Verdict, Severity, Finding, CaseResult, RunInfo => Default);
traits!(Outcome => Clone + Debug + Default + PartialEq);
traits!(Event => Clone + Debug);

all_variants!(Verdict { Skipped, Pass, Waived, Inconclusive, Fail });
all_variants!(Severity { Warning, Error });
all_variants!(Fate { Removed, Retained, Left });
variants!(MomentKind {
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
    Judged,
});
variants!(Event { Progress(Update), Planned(usize), CaseStarted(String), CaseFinished(Box<CaseResult>) });

all_fields!(Moment { at_ms: u64, kind: MomentKind, object: Option<ObjectRef>, text: String });
all_fields!(FootprintItem { object: ObjectRef, parent: Option<ObjectRef>, entries: Vec<String>, fate: Fate });
all_fields!(VersionPair { from: String, to: String });
all_fields!(Shard { index: u32, count: u32 });
fields!(Outcome { info: RunInfo, cases: Vec<CaseResult> });
fields!(Finding {
    rule: String,
    severity: Severity,
    message: String,
    object: ObjectRef,
    related: Vec<ObjectRef>,
    remedy: String,
    retain: Option<String>,
    timeline: Vec<Moment>,
    fingerprint: String,
});
fields!(CaseResult {
    id: String,
    scenario: String,
    verdict: Verdict,
    reason: Option<String>,
    findings: Vec<Finding>,
    notes: Vec<String>,
    footprint: Vec<FootprintItem>,
    versions: Option<VersionPair>,
    fault_fired: Option<bool>,
    duration_ms: u64,
    journal: Option<String>,
});
fields!(RunInfo {
    suite_version: String,
    operator: String,
    operator_version: Option<String>,
    cluster: String,
    kubernetes_version: Option<String>,
    images: BTreeMap<String, String>,
    config_hash: String,
    started: String,
    duration_ms: u64,
    command: String,
    scenarios: Vec<String>,
    planned: Vec<String>,
    filtered: bool,
    shard: Option<Shard>,
    points_over_cap: BTreeMap<String, usize>,
    kinds_installed: Vec<String>,
    kinds_exercised: Vec<String>,
    simulated: Vec<Simulation>,
    notes: Vec<String>,
    waivers: Vec<Waiver>,
    broke: Option<String>,
});

const _: fn(&Outcome) -> Verdict = Outcome::verdict;
const _: fn(&Outcome) -> Vec<&Finding> = |outcome| outcome.findings().collect();

#[test]
fn verdicts_and_severities_keep_their_order() {
    assert!([Verdict::Skipped, Verdict::Pass, Verdict::Waived, Verdict::Inconclusive, Verdict::Fail].is_sorted());
    assert!(Severity::Warning < Severity::Error);
}

#[test]
fn the_defaults_are_no_pass() {
    assert_eq!(Verdict::default(), Verdict::Inconclusive);
    assert_eq!(Severity::default(), Severity::Error);
    assert_eq!(Outcome::default().verdict(), Verdict::Inconclusive);
}
