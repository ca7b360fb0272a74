//! Whole runs on a real control plane: what they store, and how they meet faults of their own.

mod artifacts;
mod bundle;
mod causes;
mod damage;
#[path = "../desk/mod.rs"]
mod desk;
mod entrypoint;
mod evidence;
mod faults;
mod images;
mod init_try;
mod late_work;
mod outside;
mod previous;
mod running;
mod scheduling;
mod small;
mod stand_ins;
mod ways;

use std::collections::BTreeSet;
use std::process::Command;

use desk::*;
use orphanproof_fixtures::{Project, Switch};
use serde_json::Value;

fn operator(switches: &[Switch]) -> Desk {
    with_timeouts(switches, "{cleanup: 4s}")
}

fn with_timeouts(switches: &[Switch], timeouts: &str) -> Desk {
    Desk::with(Project { switches: switches.to_vec(), timeouts: Some(timeouts.into()), ..Project::default() })
}

fn edit(desk: &Desk, file: &str, old: &str, new: &str) {
    let text = desk.read(file);
    assert!(text.contains(old), "no {old:?} in:\n{text}");
    desk.write(file, text.replace(old, new));
}

/// Moves the home to the desk's folder `home`. The downloads stay where they are.
fn with_home<'a>(command: &'a mut Command, desk: &Desk) -> &'a mut Command {
    let cache = std::env::var_os("XDG_CACHE_HOME").map_or(std::env::home_dir().unwrap().join(".cache"), Into::into);
    command.env("HOME", desk.path("home")).env("XDG_CACHE_HOME", cache)
}

fn of_scenarios<'a>(report: &'a Value, field: &str) -> Vec<&'a Value> {
    report["scenarios"].as_array().unwrap().iter().flat_map(|scenario| scenario[field].as_array().unwrap()).collect()
}

/// What two runs of one operator must agree on.
fn essence(report: &Value) -> BTreeSet<String> {
    let cases = of_scenarios(report, "cases").into_iter().map(|case| format!("{} {}", case["id"], case["verdict"]));
    let findings = of_scenarios(report, "findings").into_iter();
    cases.chain(findings.map(|f| format!("{} {} {}", f["case"], f["severity"], f["fingerprint"]))).collect()
}
