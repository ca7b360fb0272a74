//! Judges the defects and the correct styles of the reference operator on a real control plane.
//!
//! `cargo test` runs a spread that reaches every scenario. The others are marked as ignored: `ci/nightly` runs them,
//! and `suites/tests/corpus` judges their stored journals in every test run.

mod desk;
#[path = "../../suites/tests/corpus/requirements.rs"]
mod requirements;
#[path = "../../fixtures/examples/setups/runs.rs"]
mod runs;

use desk::{Desk, Ran};
use libtest_mimic::{Arguments, Trial};
use orphanproof_fixtures::{CORRECT_STYLES, Setup, Switch};
use orphanproof_suites::outcome::{Outcome, Verdict};
use orphanproof_suites::scenarios;
use runs::{Defect, style_flags};

/// For each profile, a correct style to which all its scenarios apply. The longest run comes first.
const PROFILES: [(&str, &str); 3] =
    [("resilience", "external"), ("lifecycle", "staged-migration-with-helm"), ("core", "finalizer")];

/// These need injected faults, a probe, bystanders and a missing need.
const DEFECTS_IN_EVERY_RUN: [&str; 4] =
    ["unrepeatable-cleanup", "leaks-unfinished-external", "deletes-by-label", "cleanup-needs-secret"];

fn main() {
    let profiles = PROFILES
        .map(|(profile, style)| trial(format!("profile::{profile}"), move || every_scenario_passes(profile, style)));
    let defects = Defect::all().map(|defect| {
        let is_nightly = !DEFECTS_IN_EVERY_RUN.contains(&defect.setup.name);
        trial(format!("defect::{}", defect.setup.name), move || is_caught(&defect)).with_ignored_flag(is_nightly)
    });
    let styles = CORRECT_STYLES.iter().map(|setup| {
        trial(format!("correct::{}", setup.name), move || {
            passes(&Desk::with(setup.project(Vec::new())), setup, style_flags(setup))
        })
        .with_ignored_flag(true)
    });
    for name in DEFECTS_IN_EVERY_RUN {
        assert!(Defect::all().any(|defect| defect.setup.name == name), "no defect is named {name}");
    }
    for scenario in scenarios::ALL {
        assert!(PROFILES.iter().any(|(id, _)| *id == scenario.profile.id()), "no run reaches {}", scenario.id);
    }

    let mut arguments = Arguments::from_args();
    // A run mostly waits, so two of them share a core.
    arguments.test_threads.get_or_insert(2 * std::thread::available_parallelism().map_or(1, usize::from));
    let trials = profiles.into_iter().chain(defects).chain(styles).chain(soak());
    libtest_mimic::run(&arguments, trials.collect()).exit();
}

/// They take hours on two cores, so only `ci/soak` runs them. It keeps the cores busy for the `busy` half.
fn soak() -> impl Iterator<Item = Trial> {
    let numbered = || CORRECT_STYLES.iter().cycle().enumerate();
    let all = numbered().take(CORRECT_STYLES.len()).map(|(number, setup)| (number, "all", setup));
    let core = numbered().take(100).map(|(number, setup)| (number, "core", setup));
    all.chain(core).map(|(number, profile, setup)| {
        // Each round of the styles swaps the halves.
        let half = ["calm", "busy"][(number + number / CORRECT_STYLES.len()) % 2];
        let name = format!("soak::{half}::{profile}::{}::{number}", setup.name);
        // What that style makes outside the cluster must be in sight of its probe.
        let desk = if setup.switches.contains(&Switch::External) { Desk::with } else { Desk::isolated };
        trial(name, move || passes(&desk(setup.project(Vec::new())), setup, &format!("--profile {profile}")))
            .with_ignored_flag(true)
    })
}

fn trial(name: String, body: impl FnOnce() + Send + 'static) -> Trial {
    Trial::test(name, || {
        body();
        Ok(())
    })
}

/// Runs a project, and returns its exit status with the outcome that its journals give.
fn run(desk: &Desk, flags: &str) -> (Ran, Outcome) {
    let ran = desk.run(&format!("run {flags}"));
    let outcome = orphanproof_suites::judge(&desk.path("orphanproof-out"));
    let outcome = outcome.unwrap_or_else(|error| panic!("{error}\n{}", ran.err));
    (ran, outcome)
}

fn every_scenario_passes(profile: &str, style: &str) {
    let setup = CORRECT_STYLES.iter().find(|setup| setup.name == style).unwrap();
    let desk = Desk::with(setup.project(Vec::new()));
    desk.write("orphanproof.yaml", desk.read("orphanproof.yaml") + "resilience: {maxPoints: 1}\n");
    let (ran, outcome) = run(&desk, &format!("--profile {profile}"));
    requirements::passes(style, &outcome);
    let ids = scenarios::ALL.iter().filter(|scenario| scenario.profile.id() == profile).map(|scenario| scenario.id);
    // The reference operator's outside is a folder. The tests of `cluster` have one with a server.
    for id in ids.filter(|id| *id != "outside-down") {
        let has_passed = outcome.cases.iter().any(|case| case.scenario == id && case.verdict == Verdict::Pass);
        assert!(has_passed, "{id} did not pass:\n{}", ran.out);
    }
    ran.exits(0);
}

fn passes(desk: &Desk, setup: &Setup, flags: &str) {
    let (ran, outcome) = run(desk, flags);
    assert!(ran.code != Some(3), "inconclusive:\n{}\n{}", ran.out, ran.err);
    requirements::passes(setup.name, &outcome);
    ran.exits(0);
}

fn is_caught(defect: &Defect) {
    let (ran, outcome) = run(&Desk::with(defect.project(Vec::new())), &defect.flags());
    requirements::is_caught(defect.setup.name, &outcome);
    ran.exits(match outcome.verdict() {
        Verdict::Pass => 0,
        Verdict::Fail => 1,
        _ => 3,
    });
}
