//! The scenarios and rules that this version knows.

use orphanproof_harness::suggest::advice;
use orphanproof_harness::{Error, Result};
use orphanproof_suites::{rules, scenarios};

pub const PROFILES: [&str; 3] = ["core", "lifecycle", "resilience"];

/// The scenarios of release 0.1.0. Its stored runs are complete without those that came later.
#[rustfmt::skip]
pub const FIRST_RELEASE: [&str; 20] = [
    "delete", "controller-down", "foreground", "slow-dependent", "siblings", "upgrade", "downgrade", "uninstall", "crash",
    "api-errors", "early-delete", "already-gone", "dependency-first", "namespace", "orphan", "foreign-finalizer",
    "recreate", "change-then-delete", "delete-dependent", "bystanders",
];

pub fn check_scenario(id: &str) -> Result<()> {
    check("scenario", id, &Vec::from_iter(scenarios::ALL.iter().map(|scenario| scenario.id)))
}

pub fn check_rule(id: &str) -> Result<()> {
    check("rule", id, &Vec::from_iter(rules::ALL.iter().map(|rule| rule.id)))
}

fn check(what: &str, id: &str, known: &[&str]) -> Result<()> {
    if known.contains(&id) {
        return Ok(());
    }
    Err(Error::Input(format!("there is no {what} `{id}`; {}", advice(id, known, "there are"))))
}
