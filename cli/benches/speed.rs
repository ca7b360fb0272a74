//! Cold runs on the reference operator under `entrypoint`, with the default settings, as ratios within one run of this benchmark.
//!
//! `cargo bench --bench speed -- [samples] [image] [peer] [peer-defects] [failing] [all]` picks parts beside the first.

#[path = "../tests/desk/mod.rs"]
mod desk;
mod measure;
mod peer;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use desk::Desk;
use measure::{Measured, is_asked, median};
use orphanproof_fixtures::{Caught, EXPECTATIONS, Project, Severity, Switch};
use orphanproof_harness::cluster::ClusterOptions;
use orphanproof_harness::config::Timeouts;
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
    let Timeouts { late_work, cleanup, .. } = Timeouts::default();
    let (late_work, cleanup) = (late_work.as_secs_f64(), cleanup.as_secs_f64());
    let bare = median((0..ROUNDS).map(|_| runtime.block_on(bare_start())).collect());
    println!("bare control plane    {bare:6.1} s");
    let Measured { seconds: core, megabytes, .. } = measure::run(&with_defaults(&[]), "run", 0);
    println!(
        "core                  {core:6.1} s  lateWork and {:.1} bare starts (goal: 8), {megabytes:.0} MB",
        (core - late_work) / bare
    );
    if is_asked("samples") {
        let seconds = measure::run(&with_four_samples(), "run", 0).seconds;
        println!(
            "core, four samples    {seconds:6.1} s  {:.2} times the goal for one (goal: 1.3)",
            seconds / (late_work + 8.0 * bare)
        );
    }
    if is_asked("image") {
        let project = || Project { timeouts: Some("{lateWork: 0s}".into()), ..Project::default() };
        let (image, entrypoint) = (Desk::with_image(project()), Desk::isolated(project()));
        // Brings the image into the cache.
        measure::run(&image, "run --scenario delete", 0);
        let [image, entrypoint] = [image, entrypoint]
            .map(|desk| median((0..ROUNDS).map(|_| measure::run(&desk, "run", 0).seconds).collect()));
        println!(
            "core, from an image   {image:6.1} s  {:.2} times as long as from `entrypoint` (goal: 1.1)",
            image / entrypoint
        );
    }
    if is_asked("peer") {
        let desk = Desk::isolated(Project { timeouts: Some("{lateWork: 0s}".into()), ..Project::default() });
        let quick = median((0..ROUNDS).map(|_| measure::run(&desk, "run", 0).seconds).collect());
        println!("core, lateWork: 0s    {quick:6.1} s");
        if peer::is_installed() {
            ["", "--skip-delete"]
                .into_iter()
                .for_each(|flags| against_peer(&runtime, &Desk::with_project(), flags, quick));
        } else {
            println!("chainsaw is not on PATH, so nothing was compared with it");
        }
    }
    if is_asked("peer-defects") && peer::is_installed() {
        peer_defects(&runtime);
    }
    let with_a_leak = |title: &str, flags: &str, clean: f64| {
        let seconds = measure::run(&with_defaults(&[Switch::LeaksClusterRbac]), flags, 1).seconds;
        println!(
            "{title:22}{seconds:6.1} s  {:.2} deadlines more than with none (goal: 1.5)",
            (seconds - clean) / cleanup
        );
    };
    if is_asked("failing") {
        with_a_leak("core with a leak", "run", core);
    }
    if is_asked("all") {
        let clean = every_profile(bare, late_work + cleanup);
        if is_asked("failing") {
            with_a_leak("all with a leak", "run --profile all", clean);
        }
    }
}

/// The reference operator's projects have short timeouts of their own.
fn with_defaults(switches: &[Switch]) -> Desk {
    let Timeouts { late_work, cleanup, .. } = Timeouts::default();
    let timeouts = Some(format!("{{cleanup: {cleanup:?}, lateWork: {late_work:?}}}"));
    Desk::isolated(Project { switches: switches.to_vec(), timeouts, ..Project::default() })
}

fn with_four_samples() -> Desk {
    let desk = with_defaults(&[]);
    let config = desk.read("orphanproof.yaml");
    let (before, rest) = config.split_once("samples:\n").unwrap();
    let (sample, after) = rest.split_at(rest.find("timeouts:").unwrap());
    let samples = ["a", "b", "c", "d"].map(|name| format!("{sample}    name: {name}\n")).concat();
    desk.write("orphanproof.yaml", format!("{before}samples:\n{samples}{after}"));
    desk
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
    println!(
        "chainsaw {flags:13}{seconds:6.1} s  core with no late work takes {:.2} of that (goal: 0.5)",
        core / seconds
    );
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

/// Returns its seconds. `waits` are those that the timeouts fix.
fn every_profile(bare: f64, waits: f64) -> f64 {
    let all = measure::run(&with_defaults(&[]), "run --profile all", 0);
    let scenarios = all.report["scenarios"].as_array().unwrap();
    let cases = scenarios.iter().flat_map(|scenario| scenario["cases"].as_array().unwrap());
    let cases: Vec<_> = cases.filter(|case| case["verdict"] != "skipped").collect();
    let points = cases.iter().filter(|case| case["faultFired"] == true).count();
    println!(
        "all                   {:6.1} s  lateWork, cleanup and {:.2} bare starts a case (goal: 0.75), {} cases, {:.0} fault points a minute, {:.0} MB",
        all.seconds,
        (all.seconds - waits) / bare / cases.len() as f64,
        cases.len(),
        points as f64 * 60.0 / all.seconds,
        all.megabytes,
    );
    all.seconds
}
