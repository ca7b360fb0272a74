//! The ways in which a rule can fire, each with its weight, id, title and remedy.

/// How much a cause counts, unless its case gives a reason for less.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Weight {
    Warning,
    /// An error beside another error of the case, which it may explain, and otherwise a warning.
    Contributing,
    Error,
}

/// What a report says of a cause. The diagnosis fills in the words in braces.
pub(crate) struct Wording {
    /// Waivers name it, so it must not change.
    pub id: &'static str,
    pub title: &'static str,
    /// The advice, where the rule's own does not fit.
    pub remedy: Option<&'static str>,
}

/// Each row has one or more causes with their weights, and then the id, the title and perhaps the remedy that they share.
macro_rules! causes {
    ($($($(#[$doc:meta])* $cause:ident: $weight:ident),+ => $id:literal, $title:literal $(, $remedy:literal)?;)*) => {
        /// What went wrong, in more detail than the rule says.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Cause {
            $($($(#[$doc])* $cause,)+)*
        }

        impl Cause {
            pub fn weight(self) -> Weight {
                match self {
                    $($(Self::$cause => Weight::$weight,)+)*
                }
            }

            pub fn wording(self) -> Wording {
                match self {
                    $($(Self::$cause)|+ => Wording { id: $id, title: $title, remedy: None$(.or(Some($remedy)))? },)*
                }
            }
        }
    };
}

causes! {
    /// An object or an entry outlived its owners.
    Leak: Error,
    /// With no control run, it may have been made for a need.
    LeakOrWorkForANeed: Warning => "{rule}/{owner}/{stem}",
        "The cleanup of a {owner} leaves its {kinds} behind";
    MadeForAPeer: Warning => "{rule}/of-another-{owner}",
        "What came with one {owner} stays, and seems to be another's",
        "If it is the live one's, only check that it no longer refers to the deleted one.";
    /// It outlived its owners, and a need owns it.
    LeakBelowANeed: Error => "{rule}/below-a-need/{kind}",
        "A {kind} that is made for a {owner} stays with a need",
        "It belongs to a need. Delete it with the last owner that uses it, or declare that it stays with the need.";
    LeakAfterUninstall: Error => "orphaned/uninstall",
        "The uninstall leaves what the operator made for itself",
        "Ship it with the install, give it an owner reference to a cluster-scoped object of the install, or remove \
         it in an uninstall hook that runs after the controller has stopped.";
    /// The installer made it, or another controller did for an object of the install.
    InstallLeftBehind: Error => "orphaned/uninstall",
        "The uninstall leaves a part of the install",
        "Helm never removes what is in a chart's crds/, so keep all else in templates/. What another controller made \
         for the install, delete in an uninstall hook or as a step of the documented uninstall.";
    /// cert-manager made it for a Certificate of the footprint.
    LeakOfACertificate: Error => "{rule}/{owner}/certificate",
        "The Secret of a {owner}'s Certificate stays",
        "By default cert-manager leaves the Secret when its Certificate goes. Delete the Certificate and then the \
         Secret in cleanup, or give the Secret an owner reference.";
    /// That is cert-manager's default, which nearly every chart with a webhook accepts.
    CertificateAfterUninstall: Warning => "orphaned/uninstall/certificate",
        "The uninstall leaves the Secret of a Certificate",
        "By default cert-manager leaves the Secret when its Certificate goes. Delete it in a post-delete hook, or \
         `retain` it.";
    EntryAfterUninstall: Error => "orphaned/uninstall",
        "The uninstall leaves what the operator made for itself",
        "Take the entry out in an uninstall hook that runs after the controller has stopped.";
    /// The operator deleted its parent with orphan propagation.
    LeakByOrphanDeletion: Error => "{rule}/orphan-deletion/{kind}",
        "The operator's own delete orphans a {kind}",
        "Delete the parent with propagationPolicy Background. Jobs and ReplicationControllers orphan their Pods \
         unless a policy is sent.";
    /// Another release made it.
    LeakAcrossVersions: Error => "{rule}/{owner}/other-release",
        "One release does not clean up what another made for a {owner}",
        "Have cleanup also delete what other supported releases make, or find dependents by a label that every \
         release sets.";
    /// It came back from a backup, and never got its owner reference again.
    LeakAfterRestore: Error => "{rule}/{owner}/restore",
        "The operator does not adopt the restored dependents of a {owner}",
        "A restore drops owner references. Set yours in every reconcile, and not only when you create the object.";
    /// It was made for a need that was deleted together with the owner.
    LeakOfANeed: Error => "{rule}/of-a-need/{kind}",
        "A {kind} that is made for a need outlives it",
        "Give it an owner reference to the object that it was made for, or delete it in that object's finalizer.";
    /// A live owner kept it after an edit, and a fresh owner does not get it.
    SurplusAfterChange: Error => "{rule}/{owner}/{kind}",
        "A changed {owner} keeps a {kind} that it no longer needs";
    SurplusAfterUpgrade: Error => "{rule}/{owner}/{kind}/upgrade",
        "An upgraded {owner} keeps the previous release's {kind}",
        "Have this release delete what earlier ones made and it no longer uses, once the replacement works.";
    /// The release that runs is older than the object, so it cannot know of it.
    SurplusAfterDowngrade: Warning => "{rule}/{owner}/downgrade",
        "After a rollback, a {owner} keeps what this release made",
        "Name the objects to delete after a rollback in the release notes.";
    /// The operator made it a second time, since its cache did not have the first yet.
    Duplicate: Warning => "{rule}/duplicate/{kind}",
        "A stale cache makes the operator create a {kind} twice",
        "Give the object a name that follows from the owner, so that a second create is refused, or delete those \
         beyond the wanted number in each reconcile.";
    /// The operator created a deleted owner again.
    Resurrected: Error => "{rule}/{kind}",
        "The operator creates a deleted {kind} again";
    /// The operator made it after its owner had gone.
    CameBack: Error => "orphaned/{owner}/too-late",
        "The operator still works for a {owner} that is gone",
        "Stop an owner's timers and background work when it is deleted, and check that it still exists before making \
         anything for it.";
    KeptByRetentionPolicy: Warning => "{rule}/policy/{kind}",
        "A retention policy keeps a {kind}",
        "Set the policy to Delete, or declare that the data stays.";
    CrdForAllOwners: Warning => "{rule}/{owner}/crd",
        "The CRDs that came with a {owner} stay",
        "That is usually right, since deleting a CRD deletes all its objects. Declare them under `retain`.";
    /// A third party made it, for no known reason.
    UnattributedSurvivor: Warning => "{rule}/third-party/{kind}",
        "A {kind} that another controller made stays",
        "If it follows from an object that the operator made, have the operator delete it too.";
    /// A checksum, a time or a counter stayed changed.
    Bookkeeping: Warning => "{rule}/bookkeeping/{kind}",
        "A time, a count or a checksum in a {kind} stays changed",
        "If the value is meant to stay, declare it under `retain`. Otherwise restore it in cleanup.";
    Hang: Error => "{rule}/{mechanism}",
        "The finalizer {mechanism} is never removed";
    HangBelowCrd: Error => "{rule}/below-crd/{kind}",
        "A {kind} keeps its finalizer, and so blocks its CRD",
        "Keep the controller of a kind running until its instances are gone, and delete its CRD only then.";
    HangAcrossVersions: Error => "{rule}/{mechanism}/other-release",
        "One release adds the finalizer {mechanism}, and another ignores it",
        "Stage the change: first release a version that removes both the old and the new finalizer, and only in a \
         later one start to add the new.";
    HangWithNoController: Error => "{rule}/live-uninstall",
        "An uninstall with live owners leaves no controller to remove their finalizers",
        "No controller is left to remove finalizers. Delete the owners, and wait until they are gone, before the \
         controller goes: in a pre-delete hook, or as the first step of the documented uninstall.";
    ReleasedBeforeCrd: Error,
    ReleasedBeforeDependent: Warning => "{rule}/{owner}/{kind}",
        "The operator releases a {owner} before its {kind} is gone";
    InvalidOwnerReference: Error => "{rule}/{owner}/{kind}",
        "A {kind} has an invalid owner reference";
    /// Something that must survive was deleted or changed.
    Damage: Error,
    /// The same, but it is not certain that the operator did it, or that the object was in use.
    PossibleDamage: Warning => "{rule}/deleted/{kind}",
        "The operator deletes a {kind} that must stay",
        "Delete only what carries this owner's UID, with a UID precondition. Delete a shared object only with its \
         last user.";
    /// The operator changed a user's field while the owner lived.
    ChangeNotUndone: Error => "{rule}/changed/{kind}",
        "The operator does not undo its change to a user's {kind}",
        "Keep the old value, and put it back in the owner's finalizer.";
    /// A user's object was deleted at a name that the operator does not create for this sample.
    DamageAtUnmadeName: Error => "{rule}/unmade/{kind}",
        "The operator deletes a user's {kind} at a name that the sample does not use",
        "Before deleting the object of a feature that is off, check that this owner controls it, and send its UID as \
         a precondition.";
    /// The same at a name that it does create, although it had not made the user's object its own.
    DamageWithoutAdoption: Error => "{rule}/unadopted/{kind}",
        "The operator deletes a user's {kind} that it never adopted",
        "Before deleting by name, check for the mark or the owner reference that you give your own objects.";
    /// The operator took a user's object for its own, because of its name.
    TakenOverByName: Warning => "{rule}/{owner}/name-collision",
        "The operator takes over a user's object that has the name of a {owner}'s dependent",
        "Mark what you create, and leave an object without that mark alone. Report the conflict in the owner's \
         status.";
    /// An uninstall took it on purpose, or with its namespace.
    RemovedByUninstall: Warning => "{rule}/uninstall",
        "The uninstall deletes users' objects",
        "If the uninstall is meant to remove it, say so in the uninstall's documentation.";
    RemovedWithCrd: Error => "{rule}/crd",
        "The uninstall deletes the CRDs, and with them every owner",
        "Keep CRDs out of the uninstall: in Helm, in crds/ or with helm.sh/resource-policy: keep.";
    DataLostInSwitch: Error => "{rule}/other-release/{kind}",
        "A change of release deletes a live {owner}'s {kind}",
        "Adopt the data under its old name, or copy it before the old object goes.";
    /// What the operator made for itself went with the process that a rollout replaced.
    LostInRollout: Error => "{rule}/rollout/{kind}",
        "A rollout leaves the operator without its own {kind}",
        "Remove nothing when the process exits: in a rollout its successor is already running, and relies on it. \
         Leave that to the uninstall, or to an owner reference.";
    OrphanOwnedAgain: Error => "recreated/{owner}",
        "The operator goes on reconciling a {owner} that is being deleted",
        "Return early from the reconciler when the owner has a deletion timestamp. Writing the owner reference back \
         undoes the orphaning.";
    OrphanDeletedOnPurpose: Warning => "{rule}/{owner}/orphan",
        "The operator deletes what an orphan deletion of a {owner} should keep",
        "Leave owned dependents alone while the owner carries the `orphan` finalizer, or say that you do not.";
    FinalizerLostInOutage: Error => "{rule}/outage/{kind}",
        "A {kind} loses its finalizer while the controller is down",
        "Find what removed the finalizer. If that is part of the operator, list it under `controllers`.";
    DamageOutside: Error,
    PossibleDamageOutside: Warning => "{rule}/{owner}/outside",
        "The cleanup of a {owner} deletes too much outside the cluster",
        "Delete outside the cluster by an exact id, or by a tag that holds the owner's UID.";
    /// One reconcile may have been in flight.
    RecreatedOnce: Contributing,
    RecreatedRepeatedly: Error => "recreated/{owner}",
        "The operator goes on reconciling a {owner} that is being deleted";
    RequestDenied: Contributing => "{rule}/{mechanism}",
        "The operator is not allowed to {mechanism} in cleanup";
    FinalizerStripped: Error => "{rule}/removed/{kind}",
        "The operator removes others' finalizers from a {kind}";
    /// A plain update of a live dependent erased it.
    FinalizerOverwritten: Warning => "{rule}/overwritten",
        "The operator's updates erase others' finalizers";
    ControllerExited: Contributing => "{rule}/{name}",
        "The controller exits by itself";
    ClusterUnhealthy: Error => "{rule}/uninstall",
        "The uninstall leaves the cluster unhealthy";
    PromiseUnmet: Error => "{rule}/promise/{kind}",
        "A {kind} does not do what its sample promises";
    SuccessorIncomplete: Error => "{rule}/successor/{kind}",
        "A {kind} that takes a deleted one's name does not get its dependents",
        "Key what you remember of an owner by its UID, and reconcile it when a dependent goes.";

    // No rule gives these. The diagnosis narrows a cause above to one of them, after the case has been weighed.
    LeakUnderCircumstances: Error => "orphaned/{owner}",
        "The cleanup of a {owner} is incomplete";
    LeakOutside: Error => "{rule}/{owner}",
        "The cleanup of a {owner} leaves resources outside the cluster";
    NoCleanup: Error => "orphaned/{owner}/no-cleanup",
        "Nothing cleans up after a deleted {owner}";
    LeakOfAnEntry: Error => "{rule}/{owner}/{kind}",
        "The cleanup of a {owner} leaves its entry in a shared {kind}";
    LeakInAnotherNamespace: Error => "{rule}/{owner}/{kind}/other-namespace",
        "The cleanup of a {owner} leaves its {kind} in another namespace behind";
    HangWithNoFinalizer: Error => "{rule}/{kind}",
        "A {kind} never finishes terminating";
    HangAfterUninstall: Error => "{rule}/uninstall/{kind}",
        "The uninstall leaves a {kind} with a finalizer and no controller",
        "Delete it, and wait until it is gone, before the controller goes, as in a pre-delete hook.";
    DamageByChange: Error => "{rule}/changed/{kind}",
        "The operator changes or takes out what others need in a {kind}",
        "Take out only this owner's entries, in a write that names the resourceVersion that was read.";
    DamageBySharing: Error => "{rule}/shared/{kind}",
        "A {kind} that a live owner needs goes with another owner",
        "Give a shared object an owner reference for each owner that uses it, or give each its own.";
    DamageByAdoption: Error => "{rule}/adopted/{kind}",
        "The operator adopts a {kind} that is not its own, which then goes with the owner",
        "Put no owner reference on an object that the operator did not create. Report the conflict in the owner's \
         status.";
    RecreatedHarmlessly: Warning => "recreated/{owner}",
        "A reconcile makes a dependent again, once, while its owner is being deleted",
        "If the reconciler returns early when the owner has a deletion timestamp, this one was already under way. \
         That is harmless as long as the dependent goes with its owner, as it did here.";
}
