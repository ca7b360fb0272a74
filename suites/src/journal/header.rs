//! The first line of a journal: the case, what was expected of it, and what experiments have shown.

use std::collections::{BTreeMap, BTreeSet};

use orphanproof_harness::cluster::Dial;
use orphanproof_harness::config::{Condition, Retain};
use orphanproof_harness::kube::object::ObjectRef;
use serde::{Deserialize, Serialize};

use crate::outcome::VersionPair;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Header {
    pub format_version: u32,
    /// The id in the `run.json` of the run that recorded it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    pub case: String,
    pub scenario: String,
    pub versions: Option<VersionPair>,
    /// Whether the case injects a fault at a point of the operator's trace.
    pub at_fault_point: bool,
    /// Whether it was skipped because its scenario cannot apply to this sample or operator.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inapplicable: bool,
    /// Whether nobody else used the cluster.
    pub exclusive: bool,
    pub simulated_node: bool,
    /// Whether every controller has a network of its own, so that the journal has what they failed to reach.
    #[serde(default)]
    pub shows_dials: bool,
    /// The `apiVersion` and kind of each stand-in, for which no controller runs.
    pub stub_kinds: BTreeSet<(String, String)>,
    pub cleanup_deadline_ms: u64,
    pub retain: Vec<Retain>,
    /// The finalizers that the sample promises.
    pub finalizers: Vec<String>,
    /// The condition that the sample promises while it terminates.
    pub terminating: Option<Condition>,
    pub controllers: BTreeSet<ObjectRef>,
    pub startup: Startup,
    /// The UIDs of what the operator made before this case, for itself or for needs. It may remove them at any time.
    pub made_for_no_owner: BTreeSet<String>,
    pub names: LearnedNames,
    /// Absent until a finding has called for one.
    pub control: Option<ControlRun>,
    /// Of the release that runs at the end of this case, if it has been through one.
    pub plain_lifecycle: Option<PlainLifecycle>,
    /// The UIDs of the Pods that were only simulated, and that might have written to the API.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub pods_with_rights: BTreeSet<String>,
    /// The UIDs of the Pods of Jobs and hooks that the simulated node has really run.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub pods_run: BTreeSet<String>,
    /// The lines that the probe has come to list in earlier cases of this run.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub made_outside: BTreeSet<String>,
}

impl Header {
    /// The name of the previous release, in a case that switches between it and the release under test.
    pub fn previous_release(&self) -> Option<&str> {
        let VersionPair { from, to } = self.versions.as_ref().filter(|pair| pair.from != pair.to)?;
        Some(if self.scenario == "upgrade" { from } else { to })
    }
}

/// What the operator does while it is installed, before any need or owner is there.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Startup {
    pub objects: BTreeSet<ObjectRef>,
    /// Each object, with the path of an entry that is added to it.
    pub entries: BTreeSet<(ObjectRef, String)>,
    /// The verb and resource of each request that fails. Frameworks probe for rights that they can do without.
    pub refused: BTreeSet<(String, String)>,
    /// What it fails to reach, such as a collector of traces.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub dials: BTreeSet<Dial>,
    /// The Jobs and hooks of the install that may write to the API, and did not run.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub jobs_not_run: BTreeSet<ObjectRef>,
}

/// What two lifecycles of a sample have shown about the names of its footprint.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct LearnedNames {
    /// The words that look random and came again, such as `oauth2`.
    pub stable: BTreeSet<String>,
    /// The names that changed where they do not look random, with a `?` for each character of such a word.
    pub random: BTreeSet<String>,
}

/// What the operator did in a control run, which has the case's releases and needs and no owner.
///
/// Names and paths have the run's namespace replaced by `{namespace}`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ControlRun {
    /// How long the controllers were watched.
    pub window_ms: u64,
    /// `Kind namespace/name` for each object that it created, and the same with a path for each entry that it wrote.
    pub made: BTreeMap<String, Repeats>,
    /// The same for what it deleted.
    pub removed: BTreeSet<String>,
}

/// How many objects or entries of one form a control run accounts for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Repeats {
    /// One for each start of the controllers, or for each namespace with needs.
    Once,
    /// They kept coming for as long as the run lasted.
    Periodically,
}

/// The result of creating the sample and deleting it, with no fault, hold, outage or change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct PlainLifecycle {
    /// Whether a deletion finished.
    pub finishes: bool,
    /// The signature of each object and entry that both lifecycles left, with how many had it.
    pub leaves: BTreeMap<String, usize>,
    /// Whether the operator's work or its cleanup did not finish, and it kept reading Pods or tried to reach one. A case
    /// does not wait again for what a plain lifecycle has waited for in vain, so it may not see that itself.
    #[serde(default)]
    pub waits_for_pods: bool,
}
