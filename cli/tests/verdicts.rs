//! Judges the defects and the correct styles of the reference operator on a real control plane.
//!
//! `cargo test` runs a spread that reaches every scenario. The others are marked as ignored: `ci/nightly` runs them,
//! and `suites/tests/corpus` judges their stored journals in every test run.

mod desk;
#[path = "../../fixtures/examples/setups/runs.rs"]
mod runs;

use desk::Desk;
use libtest_mimic::{Arguments, Trial};
use orphanproof_fixtures::{CORRECT_STYLES, Caught, Setup, Severity};
use orphanproof_suites::scenarios;
use runs::{Defect, place, style_flags};
use serde_json::Value;
use wildmatch::WildMatch;

/// For each profile, a correct style to which all its scenarios apply. The longest run comes first.
const PROFILES: [(&str, &str); 3] =
    [("resilience", "external"), ("lifecycle", "staged-migration-with-helm"), ("core", "finalizer")];

/// These need injected faults, a probe, a change of version, bystanders and a missing need.
const DEFECTS_IN_EVERY_RUN: [&str; 5] = [
    "unrepeatable-cleanup",
    "leaks-unfinished-external",
    "finalizer-renamed",
    "deletes-by-label",
    "cleanup-needs-secret",
];

fn main() {
    let profiles = PROFILES
        .map(|(profile, style)| trial(format!("profile::{profile}"), move || every_scenario_passes(profile, style)));
    let defects = Defect::all().map(|defect| {
        let is_nightly = !DEFECTS_IN_EVERY_RUN.contains(&defect.setup.name);
        trial(format!("defect::{}", defect.setup.name), move || is_caught(&defect)).with_ignored_flag(is_nightly)
    });
    let styles = CORRECT_STYLES.iter().map(|setup| {
        trial(format!("correct::{}", setup.name), move || passes(setup, style_flags(setup))).with_ignored_flag(true)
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

/// Most of an hour in all, so only `ci/soak` runs them. It keeps the cores busy for the `busy` half.
fn soak() -> impl Iterator<Item = Trial> {
    let numbered = || CORRECT_STYLES.iter().cycle().enumerate();
    let all = numbered().take(CORRECT_STYLES.len()).map(|(number, setup)| (number, "all", setup));
    let core = numbered().take(100).map(|(number, setup)| (number, "core", setup));
    all.chain(core).map(|(number, profile, setup)| {
        // Each round of the styles swaps the halves.
        let half = ["calm", "busy"][(number + number / CORRECT_STYLES.len()) % 2];
        let name = format!("soak::{half}::{profile}::{}::{number}", setup.name);
        trial(name, move || passes(setup, &format!("--profile {profile}"))).with_ignored_flag(true)
    })
}

fn trial(name: String, body: impl FnOnce() + Send + 'static) -> Trial {
    Trial::test(name, || {
        body();
        Ok(())
    })
}

fn every_scenario_passes(profile: &str, style: &str) {
    let setup = CORRECT_STYLES.iter().find(|setup| setup.name == style).unwrap();
    let desk = Desk::with(setup.project(Vec::new()));
    desk.write("orphanproof.yaml", desk.read("orphanproof.yaml") + "resilience: {maxPoints: 1}\n");
    let ran = desk.run(&format!("run --profile {profile}")).exits(0);
    let report = desk.json("orphanproof-out/report.json");
    for id in scenarios::ALL.iter().filter(|scenario| scenario.profile.id() == profile).map(|scenario| scenario.id) {
        let scenario = items(&report["scenarios"]).iter().find(|scenario| scenario["id"] == id);
        assert!(scenario.is_some_and(|scenario| scenario["verdict"] == "pass"), "{id} did not pass:\n{}", ran.out);
    }
}

fn passes(setup: &Setup, profiles: &str) {
    let desk = Desk::with(setup.project(Vec::new()));
    let ran = desk.run(&format!("run {profiles}"));
    assert!(ran.code != Some(3), "inconclusive:\n{}\n{}", ran.out, ran.err);
    let ran = ran.exits(0);
    let report = desk.json("orphanproof-out/report.json");
    assert_eq!(report["verdict"], "pass", "{}", ran.out);
    for scenario in items(&report["scenarios"]) {
        let needs_previous = ["upgrade", "downgrade"].iter().any(|id| scenario["id"] == *id);
        let always_applies =
            ["delete", "controller-down", "foreground", "siblings", "uninstall", "crash", "api-errors"];
        if always_applies.iter().any(|id| scenario["id"] == *id) || (needs_previous && !setup.previous.is_empty()) {
            assert_eq!(scenario["verdict"], "pass", "{}\n{}", scenario["id"], ran.out);
        }
    }
}

fn is_caught(defect: &Defect) {
    let desk = Desk::with(defect.project(Vec::new()));
    let ran = desk.run(&format!("run {}", defect.flags()));
    assert_ne!(ran.code, Some(2), "{}", ran.err);
    let report = desk.json("orphanproof-out/report.json");
    let status = defect.expected.iter().map(|caught| {
        let id = place(caught).split('/').next();
        let scenario = items(&report["scenarios"]).iter().find(|scenario| scenario["id"].as_str() == id).unwrap();
        let (shown, status) = match *caught {
            Caught::Finding { rule, severity, kind, name, .. } => {
                let (severity, status) = if severity == Severity::Error { ("error", 1) } else { ("warning", 0) };
                let is_it = |finding: &Value| {
                    let matches =
                        |glob, field| WildMatch::new(glob).matches(finding["object"][field].as_str().unwrap());
                    finding["rule"] == rule
                        && finding["severity"] == severity
                        && matches(kind, "kind")
                        && matches(name, "name")
                };
                (items(&scenario["findings"]).iter().any(is_it), status)
            }
            Caught::Inconclusive { .. } => (scenario["verdict"] == "inconclusive", 3),
            Caught::CannotStart => (ran.out.contains("The end of its log"), 3),
        };
        assert!(shown, "not shown: {caught:?}\n{}\n{}", ran.out, ran.err);
        status
    });
    let status = status.max().unwrap();
    ran.exits(status);
}

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}
