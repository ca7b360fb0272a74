//! What the harness did or concluded.

use std::collections::{BTreeMap, BTreeSet};

use orphanproof_harness::kube::api::Propagation;
use orphanproof_harness::kube::object::ObjectRef;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub(crate) enum Step {
    /// `supplied` holds the paths of the fields that came from the user's file.
    Created {
        uid: String,
        role: Role,
        supplied: BTreeSet<String>,
    },
    /// The operator has finished its work for this owner.
    Ready {
        owner: String,
    },
    /// The operator has not finished its work for this owner, and the case goes on.
    Unfinished {
        owner: String,
        cause: String,
    },
    /// The operator refused this owner, or made nothing for it, as it may for a copy or after a collision or a restore.
    Ignored {
        owner: String,
    },
    /// The harness is about to delete an object, and with it `owners`.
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
    /// The controllers' Pods are about to be replaced by others of the same release, with no outage.
    Replacing,
    /// A second process of a controller exited, because the first held a port of the harness's machine.
    PortTaken,
    /// From here on the operator's view of the cluster may be behind.
    StaleView,
    /// The events that were held are released.
    CaughtUp,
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
    /// The harness is about to edit this owner, or to switch releases. `what` reads after "after". With `has_deadline`,
    /// the operator then gets a whole deadline to remove what the owner no longer needs.
    Changing {
        owner: String,
        what: String,
        has_deadline: bool,
    },
    /// The operator has finished its work for this owner, which was created in the state that `like` was changed to.
    Fresh {
        owner: String,
        like: String,
    },
    /// The owner got these objects beyond its usual ones while the operator's view was stale, and has kept them.
    Duplicated {
        objects: BTreeSet<String>,
    },
    /// The harness has made these objects from a backup of the footprint. They are this owner's.
    Restored {
        owner: String,
        objects: BTreeSet<String>,
    },
    /// The harness is about to delete these needs together with the owner. What was made for them must go too.
    Pruning {
        needs: BTreeSet<String>,
    },
    /// From here until the next such step, a hang is only a warning; with `everything`, so is every other finding.
    Lenient {
        reason: String,
        everything: bool,
    },
    /// What the user's probe listed.
    Probed {
        items: BTreeSet<String>,
    },
    /// The control plane did not answer for this long. No deadline counted that time.
    Stalled {
        length_ms: u64,
    },
    /// What the operator has said in its log and in Events since the case began, or since its last deletion. It is
    /// quoted, and decides nothing.
    Complaint {
        quotes: Vec<String>,
    },
    /// A cleanup ran out of time.
    DeadlineExceeded,
    /// The next [`Step::DeadlineExceeded`] came early: all that was left had already outlived a whole deadline.
    KnownCause,
    /// The harness has seen every change so far, and the rules judge the state at this point.
    Checkpoint {
        at: Checkpoint,
    },
    /// The harness sets aside what the last checkpoint found, so that the script can go on. It removes the objects
    /// by force. The entries, and what the probe lists, stay and are not waited for again.
    Clearing {
        objects: BTreeSet<String>,
        entries: BTreeSet<ClearedEntry>,
        outside: BTreeSet<String>,
    },
    /// The case cannot pass.
    Limitation {
        cause: String,
        doubt: Doubt,
    },
    /// The script stopped at a missed deadline, so its later steps were not run.
    EndedEarly,
    /// The operator never stopped sending writes, so a reconcile may be under way at the deletion that follows.
    StillReconciling,
    Skipped {
        reason: String,
    },
    Note {
        text: String,
    },
}

impl Step {
    /// Whether new processes of the controllers follow it, which do their start-up work.
    pub fn starts_controllers(&self) -> bool {
        matches!(self, Self::ControllersUp | Self::Switching { .. } | Self::Replacing)
    }

    /// A reason for which the case cannot pass, and that excuses nothing.
    pub fn limitation(cause: impl Into<String>) -> Self {
        Self::Limitation { cause: cause.into(), doubt: Doubt::MayHideErrors }
    }

    /// A reason for which leaks and hangs are not held against the operator either.
    pub fn unfair_wait(cause: impl Into<String>) -> Self {
        Self::Limitation { cause: cause.into(), doubt: Doubt::MayCauseErrors }
    }
}

/// What a [`Step::Limitation`] puts in doubt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Doubt {
    /// The case has not seen enough for a pass. Its errors stand.
    MayHideErrors,
    /// What was left or stuck may be the harness's fault, so leaks and hangs are only warnings.
    MayCauseErrors,
    /// What only a name or timing ties to an owner may be nobody's, so it is only a warning.
    LacksControlRun,
}

/// An entry that was reported at a checkpoint. The object and the owner are UIDs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct ClearedEntry {
    pub object: String,
    pub path: String,
    pub owner: Option<String>,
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
    /// A user's object under a name that the operator gives to one of its own.
    AtOwnName,
    /// The same under a name that the operator only gets or deletes.
    AtUnmadeName,
    /// A namespace or a blocking dependent.
    Scaffold,
}

impl Role {
    pub fn is_owner(self) -> bool {
        matches!(self, Self::Owner | Self::Copy | Self::Instance)
    }
}

/// What must hold at a [`Step::Checkpoint`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Checkpoint {
    /// Deleted owners are gone, with their footprint.
    Cleanup,
    /// An owner with a finalizer waits for its controller.
    Outage,
    /// An owner that waits for a dependent says so.
    Hold,
    /// Live owners have all that they need.
    Survival,
    /// The cluster is as it was before the install.
    Uninstall,
}

impl Checkpoint {
    /// Whether a deadline has run by then.
    pub fn ends_deletion(self) -> bool {
        matches!(self, Self::Cleanup | Self::Uninstall)
    }
}
