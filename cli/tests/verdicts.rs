//! Judges every defect and every correct style of the reference operator on a real control plane.

mod desk;

use std::collections::{BTreeMap, BTreeSet};

use desk::Desk;
use libtest_mimic::{Arguments, Trial};
use orphanproof_fixtures::{CORRECT_STYLES, Caught, EXPECTATIONS, Project, Setup, Severity};
use serde_json::Value;
use wildmatch::WildMatch;

/// Each failing case waits out a deadline.
const SHORT_DEADLINES: &str = "{cleanup: 4s, ready: 10s}";

fn main() {
    let mut defects: BTreeMap<&str, (Setup, Vec<Caught>)> = BTreeMap::new();
    for expectation in EXPECTATIONS {
        defects.entry(expectation.setup.name).or_insert((expectation.setup, Vec::new())).1.push(expectation.caught);
    }
    let defects = defects
        .into_values()
        .map(|(setup, caught)| trial(format!("defect::{}", setup.name), move || is_caught(&setup, &caught)));
    let styles = CORRECT_STYLES.iter().map(|setup| {
        let profiles = match setup.name {
            "long-reconcile" => "--scenario orphan",
            _ if setup.previous.is_empty() => "--profile core",
            _ => "--profile lifecycle",
        };
        trial(format!("correct::{}", setup.name), move || passes(setup, profiles))
    });
    libtest_mimic::run(&Arguments::from_args(), defects.chain(styles).chain(soak()).collect()).exit();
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

fn is_caught(setup: &Setup, expected: &[Caught]) {
    let desk = Desk::with(Project { timeouts: Some(SHORT_DEADLINES.into()), ..setup.project(Vec::new()) });
    let flag = |id: &str| format!(" --{} {id}", if id.contains('/') { "case" } else { "scenario" });
    let flags: BTreeSet<_> = expected.iter().map(place).map(flag).collect();
    let ran = desk.run(&format!("run{}", String::from_iter(flags)));
    assert_ne!(ran.code, Some(2), "{}", ran.err);
    let report = desk.json("orphanproof-out/report.json");
    let status = expected.iter().map(|caught| {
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

fn place(caught: &Caught) -> &'static str {
    match caught {
        Caught::Finding { scenario, .. } | Caught::Inconclusive { scenario } => scenario,
        Caught::CannotStart => "delete",
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}
