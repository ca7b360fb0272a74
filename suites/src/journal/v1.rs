//! Reads format 1, which has no experiments, names no run, and has other names for three steps.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use orphanproof_harness::kube::object::Object;
use serde_json::{Map, Value, json};

use super::{Journal, Role, Step, What};
use crate::outcome::RunInfo;

type Fields = Map<String, Value>;

/// Turns the lines of format 1 into those of format 2.
pub(super) fn migrate(entries: &mut [Fields]) {
    for step in entries.iter_mut().filter_map(|entry| entry.get_mut("step")?.as_object_mut()) {
        let renamed = match step.get("type").and_then(Value::as_str) {
            Some("said") => "deadline-exceeded",
            Some("look") => "checkpoint",
            Some("doubt") => "limitation",
            _ => continue,
        };
        step.insert("type".to_owned(), json!(renamed));
        if let Some(logs) = step.remove("text") {
            step.insert("logs".to_owned(), logs);
        }
    }
}

/// Tells a run's own journals by their time, since they name no run.
///
/// Only the local cluster is sure to share the clock of the run. Its length leaves out the time that the machine slept,
/// so a late journal is still its own if its namespaces have the prefix of a timely one.
#[derive(Default)]
pub(crate) struct Provenance {
    prefixes: BTreeSet<String>,
}

impl Provenance {
    /// Whether a journal has an owner that was created before this run began or after it ended.
    pub fn is_foreign(&mut self, journal: &Journal, info: &RunInfo) -> bool {
        const ROUNDING: SignedDuration = SignedDuration::from_secs(2);
        let started = info.started.parse::<Timestamp>().ok().filter(|_| info.cluster == "local");
        let owner = made(journal, Role::is_owner).next();
        let created = owner.and_then(|owner| owner.text("/metadata/creationTimestamp").parse::<Timestamp>().ok());
        let Some(age) = created.zip(started).map(|(created, started)| created.duration_since(started)) else {
            return false;
        };
        let length = SignedDuration::from_millis(info.duration_ms.try_into().unwrap_or_default());
        let mut namespaces = made(journal, |role| role == Role::Scaffold).filter(|object| object.is("", "Namespace"));
        let prefix = namespaces.find_map(|it| it.name().rsplit_once('-')).map(|(prefix, _)| prefix.to_owned());
        if (-ROUNDING..=length + ROUNDING).contains(&age) {
            self.prefixes.extend(prefix);
            return false;
        }
        age < -ROUNDING || prefix.is_some_and(|prefix| !self.prefixes.contains(&prefix))
    }
}

/// The objects that the harness made in one of these roles.
fn made(journal: &Journal, is_wanted: fn(Role) -> bool) -> impl Iterator<Item = &Value> {
    journal.entries.iter().filter_map(move |entry| {
        let What::Step(Step::Created { uid, role, .. }) = &entry.what else { return None };
        journal.entries.iter().filter(|_| is_wanted(*role)).find_map(|entry| match &entry.what {
            What::Change(change) if change.object.uid() == uid => Some(&*change.object),
            _ => None,
        })
    })
}
