//! Cold runs on the reference operator under `entrypoint`, with the default settings, as ratios within one run of this benchmark.
//!
//! `cargo bench --bench speed -- [peer] [peer-defects] [failing] [all]` picks parts beside the first.

#[path = "../tests/desk/mod.rs"]
mod desk;
mod measure;
mod peer;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use desk::Desk;
use measure::{is_asked, median};
use orphanproof_fixtures::{Caught, EXPECTATIONS, Project, Severity, Switch};
use orphanproof_harness::cluster::ClusterOptions;
use orphanproof_harness::kube::api::{Api, HARNESS_AGENT};
use orphanproof_harness::kube::object::ObjectRef;
use orphanproof_harness::progress::Progress;
use orphanproof_harness::tools::Tools;
use tokio::runtime::Runtime;

const ROUNDS: usize = 3;

fn main() {
    let runtime = Runtime::new().unwrap();
    // Downloads the programs, and brings them into the page cache.
    runtime.block_on(bare_start());
    let desk = Desk::isolated(Project::default());
    let rounds: Vec<_> = (0..ROUNDS).map(|_| (runtime.block_on(bare_start()), measure::run(&desk, "", 0))).collect();
    let bare = median(rounds.iter().map(|(bare, _)| *bare).collect());
    let core = median(rounds.iter().map(|(_, core)| core.seconds).collect());
    let megabytes = median(rounds.iter().map(|(_, core)| core.megabytes).collect());
    println!("bare control plane    {bare:6.1} s");
    println!("core                  {core:6.1} s  {:.1} bare starts, {megabytes:.0} MB", core / bare);
    let alone = measure::run(&desk, "--jobs 1", 0).seconds;
    println!("core --jobs 1         {alone:6.1} s  {:.1} bare starts", alone / bare);
    if peer::is_installed() {
        if is_asked("peer") {
            let desk = Desk::with_project();
            ["", "--skip-delete"].into_iter().for_each(|flags| against_peer(&runtime, &desk, flags, core));
        }
        if is_asked("peer-defects") {
            peer_defects(&runtime);
        }
    } else {
        println!("chainsaw is not on PATH, so nothing was compared with it");
    }
    if is_asked("failing") {
        failing(core);
    }
    if is_asked("all") {
        every_profile(bare);
    }
}

/// The seconds until etcd, the API server and the controller manager have made a ServiceAccount.
async fn bare_start() -> f64 {
    let (options, progress) = (ClusterOptions::default(), Progress::default());
    let began = Instant::now();
    let cluster = options.start(&Tools::new(&options, progress.clone()).unwrap(), &progress).await.unwrap();
    cluster.wake_collector().await.unwrap();
    let api = Api::connect(cluster.kubeconfig(), HARNESS_AGENT).await.unwrap();
    while api.get(&ObjectRef::new("v1", "ServiceAccount", Some("default"), "default")).await.unwrap().is_none() {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    began.elapsed().as_secs_f64()
}

fn against_peer(runtime: &Runtime, desk: &Desk, flags: &str, core: f64) {
    let round = |_| {
        let tested = runtime.block_on(peer::test(desk, flags));
        assert!(tested.passed, "{}", tested.output);
        tested.seconds
    };
    let seconds = median((0..ROUNDS).map(round).collect());
    println!("chainsaw {flags:13}{seconds:6.1} s  {:.1} times core", seconds / core);
}

/// Which of the defects that fail `core` also fail the peer's tests.
fn peer_defects(runtime: &Runtime) {
    let core = ["delete", "controller-down", "foreground", "slow-dependent", "siblings"];
    let fails_core = |caught: Caught| matches!(caught, Caught::Finding { scenario, severity: Severity::Error, .. } if core.contains(&scenario));
    let expectations = EXPECTATIONS.iter().filter(|expectation| fails_core(expectation.caught));
    let defects: BTreeMap<_, _> = expectations.map(|expectation| (expectation.setup.name, expectation.setup)).collect();
    let flags = "--skip-delete --fail-fast --assert-timeout=10s --error-timeout=5s --delete-timeout=5s";
    let is_missed =
        |name: &&str| runtime.block_on(peer::test(&Desk::with(defects[name].project(Vec::new())), flags)).passed;
    let missed: Vec<_> = defects.keys().copied().filter(is_missed).collect();
    println!("chainsaw misses {} of {} defects: {}", missed.len(), defects.len(), missed.join(", "));
}

/// Every scenario of `core` fails on this operator, whose deadline is the default of 30 s.
fn failing(core: f64) {
    let desk = Desk::isolated(Project { switches: vec![Switch::LeaksClusterRbac], ..Project::default() });
    let seconds = measure::run(&desk, "", 1).seconds;
    println!("core with a leak      {seconds:6.1} s  {:.1} deadlines more than core", (seconds - core) / 30.0);
}

fn every_profile(bare: f64) {
    let desk = Desk::isolated(Project { switches: vec![Switch::SlowCleanup], ..Project::default() });
    let all = measure::run(&desk, "--profile all", 0);
    let scenarios = all.report["scenarios"].as_array().unwrap();
    let cases = scenarios.iter().flat_map(|scenario| scenario["cases"].as_array().unwrap());
    let cases: Vec<_> = cases.filter(|case| case["verdict"] != "skipped").collect();
    let points = cases.iter().filter(|case| case["faultFired"] == true).count();
    println!(
        "all, cleanup of 3 s   {:6.1} s  {:.2} bare starts a case, {} cases, {:.0} fault points a minute, {:.0} MB",
        all.seconds,
        all.seconds / bare / cases.len() as f64,
        cases.len(),
        points as f64 * 60.0 / all.seconds,
        all.megabytes,
    );
}
