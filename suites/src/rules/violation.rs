//! A rule firing. How much it counts is for the verdict to say.

use std::collections::BTreeSet;
use std::fmt::Display;

use orphanproof_harness::object::ObjectRef;

use crate::model::Model;
use crate::model::history::{Id, ObjectHistory, Position};

/// What went wrong, in more detail than the rule says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    /// An object or an entry outlived its owners.
    Leak,
    /// The same, and a need owns the object.
    LeakBelowANeed,
    LeakAfterUninstall,
    /// The operator made it after its owner had gone.
    CameBack,
    /// With no control run, it may have been made for a need.
    LeakOrWorkForANeed,
    KeptByRetentionPolicy,
    /// A third party made it, for no known reason.
    UnattributedSurvivor,
    /// A checksum, a time or a counter stayed changed.
    Bookkeeping,
    Hang,
    HangBelowCrd,
    HangAcrossVersions,
    HangWithNoController,
    ReleasedBeforeCrd,
    ReleasedBeforeDependent,
    InvalidOwnerReference,
    /// Something that must survive was deleted or changed.
    Damage,
    /// The same, but it is not certain that the operator did it, or that the object was in use.
    PossibleDamage,
    /// An uninstall took it on purpose, or with its namespace.
    RemovedByUninstall,
    RemovedWithCrd,
    DataLostInSwitch,
    OrphanOwnedAgain,
    OrphanDeletedOnPurpose,
    FinalizerLostInOutage,
    DamageOutside,
    PossibleDamageOutside,
    /// One reconcile may have been in flight.
    RecreatedOnce,
    RecreatedRepeatedly,
    RequestDenied,
    FinalizerStripped,
    /// A plain update of a live dependent erased it.
    FinalizerOverwritten,
    ControllerExited,
    ClusterUnhealthy,
    PromiseUnmet,
    SuccessorIncomplete,
}

impl Cause {
    /// The advice for this cause, where the rule's own does not fit.
    pub fn remedy(self) -> Option<&'static str> {
        Some(match self {
            Self::LeakBelowANeed => {
                "It belongs to a need. Delete it with the last owner that uses it, or declare that it stays with the need."
            }
            Self::LeakAfterUninstall => {
                "Ship it with the install, give it an owner reference to a cluster-scoped object of the install, \
                 or remove it in an uninstall hook that runs after the controller has stopped."
            }
            Self::CameBack => {
                "Stop an owner's timers and background work when it is deleted, and check that it still exists \
                 before making anything for it."
            }
            Self::KeptByRetentionPolicy => "Set the policy to Delete, or declare that the data stays.",
            Self::UnattributedSurvivor => {
                "If it follows from an object that the operator made, have the operator delete it too."
            }
            Self::HangBelowCrd => {
                "Keep the controller of a kind running until its instances are gone, and delete its CRD only then."
            }
            Self::HangAcrossVersions => {
                "Stage the change: first release a version that removes both the old and the new finalizer, \
                 and only in a later one start to add the new."
            }
            Self::HangWithNoController => {
                "No controller is left to remove finalizers. Delete the owners, and wait until they are gone, \
                 before the controller goes: in a pre-delete hook, or as the first step of the documented uninstall."
            }
            Self::RemovedWithCrd => {
                "Keep CRDs out of the uninstall: in Helm, in crds/ or with helm.sh/resource-policy: keep."
            }
            Self::DataLostInSwitch => "Adopt the data under its old name, or copy it before the old object goes.",
            Self::OrphanOwnedAgain => {
                "Do not reconcile an owner that has a deletion timestamp: writing the owner reference back undoes the orphaning."
            }
            Self::OrphanDeletedOnPurpose => {
                "Leave owned dependents alone while the owner carries the `orphan` finalizer, or say that you do not."
            }
            Self::FinalizerLostInOutage => {
                "Find what removed the finalizer. If that is part of the operator, list it under `controllers`."
            }
            Self::DamageOutside | Self::PossibleDamageOutside => {
                "Delete outside the cluster by an exact id, or by a tag that holds the owner's UID."
            }
            Self::SuccessorIncomplete => {
                "Key what you remember of an owner by its UID, and reconcile it when a dependent goes."
            }
            _ => return None,
        })
    }
}

pub(crate) struct Violation {
    pub cause: Cause,
    pub object: ObjectRef,
    /// The objects whose histories tell the story. The first is `object`, if that was recorded.
    pub objects: Vec<Id>,
    pub related: Vec<ObjectRef>,
    pub message: String,
    /// Where in the journal it was established.
    pub at: Position,
    /// The write that did the harm. For what should have happened and did not, the same as `at`.
    pub happened: Position,
    /// The write that only a name or its timing ties to an owner. A control run can overrule that.
    pub by_timing: Option<Position>,
    pub retain: Option<String>,
    /// The paths of the entries that it is about, with owners masked. They tell two findings on one object apart.
    pub entries: BTreeSet<String>,
}

impl Violation {
    /// About an object that has no history in the journal.
    pub fn about(cause: Cause, object: ObjectRef, at: Position, message: String) -> Self {
        Self {
            cause,
            object,
            objects: Vec::new(),
            related: Vec::new(),
            message,
            at,
            happened: at,
            by_timing: None,
            retain: None,
            entries: BTreeSet::new(),
        }
    }

    /// `predicate` reads after the object's name.
    pub fn on(cause: Cause, history: &ObjectHistory, at: Position, predicate: impl Display) -> Self {
        let message = format!("{} {predicate}", history.name);
        Self { objects: vec![history.id], ..Self::about(cause, history.name.clone(), at, message) }
    }

    pub fn because(self, cause: Cause) -> Self {
        Self { cause, ..self }
    }

    pub fn at_entries(self, model: &Model, paths: &[&str]) -> Self {
        Self { entries: paths.iter().map(|path| model.mask_owners(path)).collect(), ..self }
    }

    pub fn with<'h, 'a: 'h>(mut self, related: impl IntoIterator<Item = &'h ObjectHistory<'a>>) -> Self {
        for history in related {
            self.objects.push(history.id);
            self.related.push(history.name.clone());
        }
        self
    }
}
