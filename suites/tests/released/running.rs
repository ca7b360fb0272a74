//! The crate's root, and the modules `scenarios` and `rules`.

use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::future::BoxFuture;
use orphanproof_harness::cluster::ClusterOptions;
use orphanproof_harness::kube::api::{Api, ApiError};
use orphanproof_harness::kube::object::ObjectRef;
use orphanproof_suites::outcome::{Event, Outcome, Shard};
use orphanproof_suites::rules::{self, Rule};
use orphanproof_suites::scenarios::{self, Profile, Scenario, Script};
use orphanproof_suites::{Case, Config, Error, Finished, Flow, Kept, Options, Owner, Propagation, Stop};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::pins::gives;

const _: fn(&Path) -> Result<Outcome, Error> = orphanproof_suites::judge;
const _: fn(&Config, &Options, &ClusterOptions) = |config, options, cluster| {
    gives::<Result<Finished, Error>>(orphanproof_suites::run(config, options));
    gives::<Result<Vec<String>, Error>>(orphanproof_suites::plan(config, options));
    gives::<Result<Vec<String>, Error>>(orphanproof_suites::clean(cluster));
};

type Listener = Arc<dyn Fn(Event) + Send + Sync>;

traits!(Options => Clone + Default);
traits!(Finished, Kept, Case<'static>, Rule => Sized);
fields!(Options {
    cluster: ClusterOptions,
    scenarios: Vec<String>,
    custom: Vec<Scenario>,
    cases: Vec<String>,
    shard: Option<Shard>,
    out: Option<PathBuf>,
    keep: bool,
    jobs: usize,
    command: String,
    cancel: CancellationToken,
    listener: Option<Listener>,
});
fields!(Finished { outcome: Outcome, kept: Option<Kept> });
fields!(Kept { kubeconfig: PathBuf, removal: Option<String> });

traits!(Owner => Clone + Debug);
fields!(Owner { name: ObjectRef, uid: String });
traits!(Stop => Debug + From<Error> + From<ApiError>);
variants!(Stop { Doubt(String), Skip(String), Overdue, Lifeless(String), Broke(Error) });
const _: fn(Flow) -> Result<(), Stop> = |unit| unit;
const _: fn(Flow<u8>) -> Result<u8, Stop> = |value| value;

const _: fn(&mut Case<'_>, &Owner, &Value) = |case, owner, patch| {
    gives::<Flow<Owner>>(case.create_owner());
    gives::<Flow>(case.change(owner, patch));
    gives::<Flow>(case.delete(owner, Propagation::Background));
    gives::<Flow>(case.await_cleanup());
    gives::<Flow>(case.stop_controllers());
    gives::<Flow>(case.kill_controllers());
    gives::<Flow>(case.start_controllers());
    gives::<Flow>(case.hold_dependents(owner));
    gives::<Flow>(case.release_all());
    let () = case.note("borrowed");
    let () = case.note(String::new());
};
const _: fn(&Case<'_>) = |case| {
    gives::<()>(case.settle());
    let _: &Api = case.api();
};

traits!(Profile => Copy + Debug + Ord);
all_variants!(Profile { Core, Lifecycle, Resilience });
const _: fn(Profile) -> &'static str = Profile::id;

traits!(Scenario => Copy);
fields!(Scenario { id: &'static str, profile: Profile, description: &'static str });
fields!(Rule { id: &'static str, summary: &'static str });
const SCRIPT: for<'a, 's> fn(&'a mut Case<'s>) -> BoxFuture<'a, Flow> = |case| Box::pin(case.await_cleanup());
const _: Script = SCRIPT;

#[test]
fn a_custom_scenario_can_be_a_constant_and_joins_core() {
    const MINE: Scenario = Scenario::new("mine", "Mine.", SCRIPT);
    assert_eq!((MINE.id, MINE.description, MINE.profile), ("mine", "Mine.", Profile::Core));
}

#[test]
fn every_scenario_is_still_in_its_profile() {
    let released = [
        ("core", "delete controller-down foreground slow-dependent siblings"),
        ("lifecycle", "upgrade downgrade uninstall"),
        ("resilience", "crash api-errors early-delete already-gone dependency-first namespace orphan"),
        ("resilience", "foreign-finalizer recreate change-then-delete delete-dependent bystanders"),
    ];
    let all: &'static [Scenario] = scenarios::ALL;
    for (profile, ids) in released {
        for id in ids.split(' ') {
            let scenario = all.iter().find(|scenario| scenario.id == id);
            assert_eq!(scenario.map(|scenario| scenario.profile.id()), Some(profile), "{id}");
        }
    }
}

#[test]
fn every_rule_still_exists() {
    let released = "orphaned residue stuck released-early invalid-owner collateral recreated denied \
                    foreign-finalizer crashed external-leak unhealthy unmet";
    let all: &'static [Rule] = rules::ALL;
    for id in released.split(' ') {
        assert!(all.iter().any(|rule| rule.id == id), "the rule {id} is gone");
    }
}
