//! The ordered record of one case. It holds all that the rules need, so it can be judged again.

mod file;
mod redact;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use orphanproof_harness::api::Propagation;
use orphanproof_harness::config::{Condition, Retain};
use orphanproof_harness::object::ObjectRef;
use orphanproof_harness::record::{Change, Record, Request};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::outcome::VersionPair;

/// The version of the format of journals and of `run.json`.
pub(crate) const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Journal {
    pub header: Header,
    pub entries: Vec<Entry>,
}

/// The case, and what was expected of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Header {
    pub format_version: u32,
    pub case: String,
    pub scenario: String,
    pub versions: Option<VersionPair>,
    /// Whether the case injects a fault at a point of the operator's trace.
    pub at_fault_point: bool,
    /// Whether nobody else used the cluster.
    pub exclusive: bool,
    pub simulated_node: bool,
    pub cleanup_deadline_ms: u64,
    pub retain: Vec<Retain>,
    /// The finalizers that the sample promises.
    pub finalizers: Vec<String>,
    /// The condition that the sample promises while it terminates.
    pub terminating: Option<Condition>,
    pub controllers: BTreeSet<ObjectRef>,
    pub startup: Startup,
    /// The UIDs of what the operator made for the needs of earlier cases, and may remove at any time.
    #[serde(default)]
    pub made_for_earlier_needs: BTreeSet<String>,
}

/// What the operator does when it starts, with no owner in the cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Startup {
    pub objects: BTreeSet<ObjectRef>,
    /// Each object, with the path of an entry that is added to it.
    pub entries: BTreeSet<(ObjectRef, String)>,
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

/// Something that the harness did or concluded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub(crate) enum Step {
    /// `supplied` holds the paths of the fields that came from the user's file.
    Created {
        uid: String,
        role: Role,
        supplied: BTreeSet<String>,
    },
    Ready {
        owner: String,
    },
    /// The operator did not take up this copy of the sample.
    Ignored {
        owner: String,
    },
    /// The harness is about to delete an object, which dooms `owners`.
    Deleting {
        uid: String,
        propagation: Propagation,
        owners: Vec<String>,
    },
    ControllersDown {
        killed: bool,
    },
    /// The controllers are about to be started.
    ControllersUp,
    /// This version is about to be installed.
    Switching {
        version: String,
    },
    Uninstalling,
    /// The installer keeps this object by design.
    Kept {
        object: ObjectRef,
        reason: String,
    },
    Unhealthy {
        object: ObjectRef,
        cause: String,
    },
    Fault {
        what: String,
    },
    /// By kind, how many objects and other traces the successor of an owner must have.
    Expecting {
        owner: String,
        kinds: BTreeMap<String, usize>,
    },
    /// From here on, a hang is only a warning; with `everything`, so is every other finding.
    Lenient {
        reason: String,
        everything: bool,
    },
    /// What the user's probe listed.
    Probed {
        items: BTreeSet<String>,
    },
    /// What the operator logged, or said in Events, during a cleanup that ran out of time.
    Said {
        text: String,
    },
    /// The harness has seen every change so far, and the rules judge the state at this point.
    Look {
        at: Look,
    },
    /// The evidence is short. If it `undermines` them, what was left or stuck is not held against
    /// the operator either.
    Doubt {
        cause: String,
        undermines: bool,
    },
    Skipped {
        reason: String,
    },
    Note {
        text: String,
    },
}

/// Why the harness made an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Role {
    /// The sample, or its own sibling.
    Owner,
    /// The sample under another name or in another namespace.
    Copy,
    /// An object of a kind that an owner generated.
    Instance,
    Need,
    Bystander,
    /// A namespace or a blocking dependent.
    Scaffold,
}

impl Role {
    pub fn is_owner(self) -> bool {
        matches!(self, Self::Owner | Self::Copy | Self::Instance)
    }
}

/// What must hold at a [`Step::Look`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Look {
    /// Deleted owners are gone, with their footprint.
    Cleanup,
    /// An owner with a finalizer waits for its controller.
    Outage,
    /// An owner that waits for a dependent says so.
    Hold,
    /// Live owners are whole.
    Survival,
    /// The cluster is as it was before the install.
    Uninstall,
}

impl Look {
    /// Whether a deadline has run by then.
    pub fn ends_deletion(self) -> bool {
        matches!(self, Self::Cleanup | Self::Uninstall)
    }
}
