//! The ways in which a rule can fire, and the advice for each.

/// What went wrong, in more detail than the rule says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    /// An object or an entry outlived its owners.
    Leak,
    /// The same, and a need owns the object.
    LeakBelowANeed,
    LeakAfterUninstall,
    EntryAfterUninstall,
    /// The operator deleted its parent with orphan propagation.
    LeakByOrphanDeletion,
    /// Another release made it.
    LeakAcrossVersions,
    /// It came back from a backup, and never got its owner reference again.
    LeakAfterRestore,
    /// It was made for a need that was deleted together with the owner.
    LeakOfANeed,
    /// A live owner kept it after an edit, and a fresh owner does not get it.
    SurplusAfterChange,
    SurplusAfterUpgrade,
    /// The release that runs is older than the object, so it cannot know of it.
    SurplusAfterDowngrade,
    /// The operator made it a second time, since its cache did not have the first yet.
    Duplicate,
    /// The operator created a deleted owner again.
    Resurrected,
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
    /// A user's object was deleted at a name that the operator never creates.
    DamageAtUnmadeName,
    /// The operator took a user's object for its own, because of its name.
    TakenOverByName,
    /// An uninstall took it on purpose, or with its namespace.
    RemovedByUninstall,
    RemovedWithCrd,
    DataLostInSwitch,
    /// What the operator made for itself went with the process that a rollout replaced.
    LostInRollout,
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
            Self::EntryAfterUninstall => {
                "Take the entry out in an uninstall hook that runs after the controller has stopped."
            }
            Self::LeakByOrphanDeletion => {
                "Delete the parent with propagationPolicy Background. Jobs and ReplicationControllers orphan their \
                 Pods unless a policy is sent."
            }
            Self::LeakAcrossVersions => {
                "Have cleanup also delete what other supported releases make, or find dependents by a label that \
                 every release sets."
            }
            Self::Bookkeeping => {
                "If the value is meant to stay, declare it under `retain`. Otherwise restore it in cleanup."
            }
            Self::LeakAfterRestore => {
                "A restore drops owner references. Set yours in every reconcile, and not only when you create the object."
            }
            Self::LeakOfANeed => {
                "Give it an owner reference to the object that it was made for, or delete it in that object's finalizer."
            }
            Self::SurplusAfterUpgrade => {
                "Have this release delete what earlier ones made and it no longer uses, once the replacement works."
            }
            Self::SurplusAfterDowngrade => "Name the objects to delete after a rollback in the release notes.",
            Self::Duplicate => {
                "Give the object a name that follows from the owner, so that a second create is refused, or delete \
                 those beyond the wanted number in each reconcile."
            }
            Self::DamageAtUnmadeName => {
                "Before deleting the object of a feature that is off, check that this owner controls it, and send its \
                 UID as a precondition."
            }
            Self::TakenOverByName => {
                "Mark what you create, and leave an object without that mark alone. Report the conflict in the owner's status."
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
            Self::LostInRollout => {
                "Remove nothing when the process exits: in a rollout its successor is already running, and relies on it. \
                 Leave that to the uninstall, or to an owner reference."
            }
            Self::OrphanOwnedAgain => {
                "Return early from the reconciler when the owner has a deletion timestamp. Writing the owner reference \
                 back undoes the orphaning."
            }
            Self::RemovedByUninstall => {
                "If the uninstall is meant to remove it, say so in the uninstall's documentation."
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
