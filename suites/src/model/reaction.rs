//! What the operator did about a deletion.

use orphanproof_harness::kube::object::Object;
use orphanproof_harness::record::Party;

use super::Model;
use super::classify::{Class, own_finalizers};
use super::history::{ObjectHistory, Position, Version, key_of};
use crate::journal::{Entry, What};

impl<'a> Model<'a> {
    /// Whether the operator wrote to any other object between the deletion of this one and `at`.
    ///
    /// With no audit log, a deletion has no known author, and may have been the operator's.
    pub fn has_cleaned_up_after(&self, deleted: &ObjectHistory, at: Position) -> bool {
        let since = deleted.deletion().map_or(at, |deletion| deletion.at);
        self.journal.entries.get(since..at).into_iter().flatten().any(|entry| {
            let What::Change(change) = &entry.what else { return false };
            let is_other = |history: &ObjectHistory| {
                history.id != deleted.id && history.class != Class::Lease && self.attribution.is_judged(history.id)
            };
            change.by.as_ref().is_none_or(|by| by.party == Party::Operator)
                && self.by_uid(change.object.uid()).is_some_and(is_other)
        })
    }

    /// Whether the operator made no write and no failing request between the deletion of an object and `at`.
    pub fn has_ignored(&self, deleted: &ObjectHistory, at: Position) -> bool {
        let Some(since) = deleted.deletion().map(|deletion| deletion.at) else { return false };
        let has_failed = |entry: &Entry| matches!(&entry.what, What::Request(request) if request.resource != "leases");
        !deleted.versions.iter().any(|write| (since + 1..at).contains(&write.at) && write.by_operator())
            && !self.has_cleaned_up_after(deleted, at)
            && !self.journal.entries.get(since..at).into_iter().flatten().any(has_failed)
    }

    /// The deleted owner whose name the operator gave to this new object.
    pub fn resurrects<'m>(&'m self, history: &'m ObjectHistory) -> Option<&'m ObjectHistory<'a>> {
        let created = history.creation().filter(|created| created.by_operator() && history.role.is_none())?;
        let is_deleted = |other: &&ObjectHistory| other.is_owner() && other.is_delete_requested(created.at);
        let owner = self.with_key(key_of(&history.name)).rfind(is_deleted)?;
        // An operator may keep a default instance, which it also makes when it never had an owner.
        (!self.is_startup(history)
            && !self.is_made_in_control_run(&history.name.to_string())
            && !self.is_retained(history))
        .then_some(owner)
    }

    /// The object that the operator deleted with orphan propagation, and the write that then took the reference to it
    /// off this one.
    pub fn orphaned_by_operator(&self, history: &ObjectHistory) -> Option<(&ObjectHistory<'a>, Position)> {
        history.writes().filter(|(_, after)| after.party() == Some(Party::Collector)).find_map(|(before, after)| {
            let references = before.object.owner_references().iter();
            let mut lost = references.filter(|reference| !after.object.owner_references().contains(reference));
            let parent = lost.find_map(|reference| self.by_uid(reference.text("/uid")))?;
            let is_orphaning = |write: &&Version| write.by_operator() && write.finalizers().contains(&"orphan");
            parent.deletion().filter(is_orphaning).map(|_| (parent, after.at))
        })
    }
}

impl ObjectHistory<'_> {
    /// When the last of the operator's finalizers came off it while it was terminating.
    pub fn release(&self) -> Option<Position> {
        let (_, after) = self.writes().find(|(before, after)| {
            let had = own_finalizers(before.object);
            before.object.is_terminating() && !had.is_empty() && had.iter().all(|own| !after.finalizers().contains(own))
        })?;
        (after.party() != Some(Party::Harness)).then_some(after.at)
    }

    /// The last write before `at` in which the operator gave it an owner reference, other than its creation.
    pub fn adoption(&self, at: Position) -> Option<Position> {
        let adoptions = self.writes().filter(|(before, after)| {
            let is_new = |reference| !before.object.owner_references().contains(reference);
            after.at < at && after.by_operator() && after.object.owner_references().iter().any(is_new)
        });
        adoptions.last().map(|(_, after)| after.at)
    }
}
