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

/// A scenario, as far as reports care.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub id: &'static str,
    pub profile: &'static str,
    pub description: &'static str,
}

pub fn scenarios() -> Vec<Entry> {
    let entries = scenarios::ALL.iter().map(|scenario| Entry {
        id: scenario.id,
        profile: scenario.profile.id(),
        description: scenario.description,
    });
    entries.collect()
}

pub fn scenario_ids() -> Vec<&'static str> {
    scenarios::ALL.iter().map(|scenario| scenario.id).collect()
}

pub fn rule_ids() -> Vec<&'static str> {
    rules::ALL.iter().map(|rule| rule.id).collect()
}

pub fn check_scenario(id: &str) -> Result<()> {
    check("scenario", id, &scenario_ids())
}

pub fn check_rule(id: &str) -> Result<()> {
    check("rule", id, &rule_ids())
}

fn check(what: &str, id: &str, known: &[&str]) -> Result<()> {
    if known.contains(&id) {
        return Ok(());
    }
    Err(Error::Input(format!("there is no {what} `{id}`; {}", advice(id, known, "there are"))))
}
