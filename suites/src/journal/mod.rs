//! The ordered record of one case. It holds all that the rules need, so it can be judged again.

mod file;
mod header;
mod redact;
mod step;
#[cfg(test)]
mod tests;
pub(crate) mod v1;
mod v2;

use std::sync::Arc;

pub(crate) use header::{ControlRun, Header, LearnedNames, PlainLifecycle, Repeats, Startup};
use orphanproof_harness::cluster::Dial;
use orphanproof_harness::record::{Change, Record, Request};
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub(crate) use step::{Checkpoint, ClearedEntry, Doubt, Role, Step};

/// The version of the format of journals and of `run.json`. Every earlier one is still read.
pub(crate) const FORMAT_VERSION: u32 = 3;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Journal {
    pub header: Header,
    pub entries: Vec<Entry>,
}

impl Journal {
    /// The journal as it was when the harness first deleted something.
    pub fn before_deletion(&self) -> Self {
        let entries = self.entries.iter().take_while(|entry| !matches!(entry.what, What::Step(Step::Deleting { .. })));
        Self { header: self.header.clone(), entries: entries.cloned().collect() }
    }

    /// Adds a step at the time of the last entry.
    pub fn append(&mut self, step: Step) {
        let at_ms = self.entries.last().map_or(0, |entry| entry.at_ms);
        self.entries.push(Entry { at_ms, what: What::Step(step) });
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Entry {
    pub at_ms: u64,
    #[serde(flatten)]
    pub what: What,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum What {
    Existing(Arc<Value>),
    Change(Change),
    Request(Request),
    Dial(Dial),
    Gap(String),
    Step(Step),
}

impl From<Record> for What {
    fn from(record: Record) -> Self {
        match record {
            Record::Existing(object) => Self::Existing(object),
            Record::Change(change) => Self::Change(change),
            Record::Request(request) => Self::Request(request),
            Record::Gap(cause) => Self::Gap(cause),
        }
    }
}

/// A duration as journals and reports store it.
pub(crate) fn millis(duration: std::time::Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}
