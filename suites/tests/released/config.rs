//! `Config`, and the types of its fields.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::time::Duration;

use orphanproof_harness::config::{
    Condition, Controller, HelmChart, InstallStep, Lifecycle, Manifest, Pattern, Promise, Readiness, Release,
    Resilience, Retain, Sample, SampleChange, Timeouts, Waiver,
};
use orphanproof_harness::kube::object::ObjectRef;
use orphanproof_suites::{Config, Error};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

const _: fn(&Path) -> Result<Config, Error> = Config::load;
const _: fn(&str, &Path) -> Result<Config, Error> = Config::from_text;
const _: fn(&Pattern, &ObjectRef) -> bool = Pattern::matches;

traits!(InstallStep, Manifest, Sample, SampleChange => Clone + Debug);
traits!(Config, Release, HelmChart, Controller, Readiness, Pattern, Timeouts, Lifecycle, Resilience
    => Clone + Debug + Default);
traits!(Condition, Promise, Pattern, Retain, Waiver => Clone + Debug + PartialEq + Serialize + DeserializeOwned);
traits!(Promise, Pattern, Waiver => JsonSchema);
traits!(Controller, Readiness, Timeouts => PartialEq);
traits!(Promise, Timeouts, Lifecycle, Resilience => Copy);
traits!(Promise => Eq);

fields!(Config {
    dir: PathBuf,
    hash: String,
    operator: Release,
    previous: Vec<Release>,
    prerequisites: Vec<InstallStep>,
    samples: Vec<Sample>,
    retain: Vec<Retain>,
    waivers: Vec<Waiver>,
    waiver_origins: Vec<String>,
    timeouts: Timeouts,
    lifecycle: Lifecycle,
    resilience: Resilience,
});
fields!(Release {
    name: String,
    version: Option<String>,
    install: Vec<InstallStep>,
    images: Vec<String>,
    controllers: Vec<Controller>,
    samples: Vec<Sample>,
    field_managers: Vec<String>,
});
fields!(HelmChart {
    chart: String,
    repo: Option<String>,
    version: Option<String>,
    release: String,
    namespace: String,
    values: Vec<PathBuf>,
    set: BTreeMap<String, Value>,
});
fields!(Controller {
    origin: String,
    workload: Option<ObjectRef>,
    container: Option<String>,
    run: Option<Vec<String>>,
    env: BTreeMap<String, String>,
});
fields!(Sample {
    name: String,
    owner: Manifest,
    needs: Vec<Manifest>,
    ready: Readiness,
    produces: Vec<Pattern>,
    finalizers: Vec<String>,
    terminating: Option<Condition>,
    sibling: Option<Manifest>,
    singleton: bool,
    probe: Option<Vec<String>>,
    changes: Vec<SampleChange>,
    never_ready: Option<Value>,
    instances: Vec<Manifest>,
    without_needs: Option<Promise>,
    without_shared: Option<Promise>,
    after_crash: Option<Value>,
});
fields!(Manifest { origin: String, object: Value });
fields!(SampleChange { name: String, patch: Value, lift: Option<Value> });
fields!(Timeouts { startup: Duration, ready: Duration, cleanup: Duration, quiet: Option<Duration> });
fields!(Lifecycle { rollback_crds: bool, uninstall_with_live_owners: bool });
fields!(Resilience { max_points: Option<usize> });

all_fields!(Condition { condition_type: String, status: String, reason: Option<String> });
all_fields!(Pattern { kind: String, name: Option<String>, namespace: Option<String> });
all_fields!(Retain { objects: Pattern, entry: Option<String>, may_go: bool, reason: String });
all_fields!(Waiver {
    scenario: Option<String>,
    rule: String,
    kind: Option<String>,
    name: Option<String>,
    reason: String,
    expires: String,
});

all_variants!(Promise { Finishes, Waits });
variants!(InstallStep { Manifests(Vec<Manifest>), Kustomize(PathBuf), Helm(HelmChart) });
const _: fn(Vec<String>) -> InstallStep =
    |words| InstallStep::Command { install: words.clone(), uninstall: Some(words) };
variants!(Readiness { Auto, Quiet, Condition(Condition) });
const _: fn(String, Option<Value>) -> Readiness = |pointer, equals| Readiness::Field { pointer, equals };
