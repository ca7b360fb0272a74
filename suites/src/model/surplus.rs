//! What an owner still had after a change, and a fresh owner in the same state never got.

use std::collections::{BTreeMap, BTreeSet};

use orphanproof_harness::kube::object::Object;

use super::Model;
use super::classify::Class;
use super::history::{ObjectHistory, Position, key_of};
use crate::journal::Step;

/// An owner that was changed, and then deleted.
pub(crate) struct Changed<'m, 'a> {
    pub owner: &'m ObjectHistory<'a>,
    /// What changed it: "the change `shrink`".
    pub what: &'a str,
    /// Whether the operator then had a whole deadline to remove what the owner no longer needed.
    pub had_deadline: bool,
    pub began: Position,
    pub deleted: Position,
}

impl<'a> Model<'a> {
    pub fn changed(&self, uid: &str) -> Option<Changed<'_, 'a>> {
        let owner = self.by_uid(uid)?;
        self.steps.iter().find_map(|(at, step)| match step {
            Step::Changing { owner: other, what, has_deadline } if other == uid => {
                let deleted = owner.delete_requested?.0;
                Some(Changed { owner, what, had_deadline: *has_deadline, began: *at, deleted })
            }
            _ => None,
        })
    }

    /// The UID of each changed owner that has a fresh one to be compared with, and the UID of that.
    pub fn comparisons(&self) -> impl Iterator<Item = (Position, &'a str, &'a str)> {
        self.steps.iter().filter_map(|(at, step)| match step {
            Step::Fresh { owner, like } => Some((*at, like.as_str(), owner.as_str())),
            _ => None,
        })
    }

    /// The objects that the operator made for an owner, whether or not they are still there.
    fn made_for(&self, owner: &ObjectHistory) -> impl Iterator<Item = &ObjectHistory<'a>> {
        let id = owner.id;
        self.footprint().filter(move |(_, part)| part.direct && part.owner == id).map(|(history, _)| history)
    }

    /// The objects from before the change that were still there at the deletion, and have no counterpart in the fresh
    /// owner's footprint. What the change itself brought about, such as a backup, is a record of it.
    pub fn surplus(&self, changed: &str, fresh: &str) -> Vec<&ObjectHistory<'a>> {
        let (Some(changed), Some(fresh)) = (self.changed(changed), self.by_uid(fresh)) else { return Vec::new() };
        let had: Vec<_> = self.made_for(changed.owner).filter(|history| history.is_live(changed.deleted)).collect();
        let (own, wanted): (BTreeSet<_>, BTreeSet<_>) = (
            had.iter().map(|history| key_of(&history.name)).collect(),
            self.made_for(fresh).map(|history| key_of(&history.name)).collect(),
        );
        // Names with a random part pair up by their form.
        let mut unpaired: BTreeMap<String, usize> = BTreeMap::new();
        for history in self.made_for(fresh).filter(|history| !own.contains(&key_of(&history.name))) {
            *unpaired.entry(self.signature(&history.name)).or_default() += 1;
        }
        let mut has_counterpart = |history: &ObjectHistory| {
            let left = unpaired.entry(self.signature(&history.name)).or_default();
            wanted.contains(&key_of(&history.name)) || left.checked_sub(1).map(|fewer| *left = fewer).is_some()
        };
        // The newest pair first, so that it is the oldest that are left over.
        let mut surplus: Vec<_> = had.iter().rev().copied().filter(|history| !has_counterpart(history)).collect();
        // `orphaned` reports what outlives the owner.
        let went_with_it = |history: &ObjectHistory| history.cleared.is_none() && !history.is_live(fresh.first().at);
        surplus.retain(|history| {
            history.first().at < changed.began
                && went_with_it(history)
                && !self.is_kept_on_purpose(history, &had, changed.began)
        });
        surplus.reverse();
        surplus
    }

    /// The kind of an object that the operator could not create for a fresh owner, since its spec makes that invalid.
    /// The operator may have stopped there, so what the owner lacks says nothing.
    pub fn invalid_kind(&self, fresh: &str) -> Option<&str> {
        let since = self.by_uid(fresh)?.first().at;
        let invalid = self.requests().filter(|(at, it)| *at > since && it.verb == "create" && it.code == 422);
        let is_made_after = |at, kind: &str| self.objects.iter().any(|it| it.name.kind == kind && it.first().at > at);
        invalid.map(|(at, it)| (at, it.kind.as_str())).find(|(at, kind)| !is_made_after(*at, kind)).map(|(_, it)| it)
    }

    /// Whether a changed owner had surplus, which the operator might have removed by a deadline that it did not get.
    pub fn has_unawaited_surplus(&self) -> bool {
        self.comparisons().any(|(_, changed, fresh)| {
            self.changed(changed).is_some_and(|it| !it.had_deadline) && !self.surplus(changed, fresh).is_empty()
        })
    }

    /// The UIDs of the newest live objects of each kind of which the operator has made more than it `usually` does.
    pub fn duplicates(&self, usually: &BTreeMap<String, usize>) -> BTreeSet<String> {
        let mut by_kind: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (history, _) in self.footprint().filter(|(history, part)| part.direct && history.is_live(self.end())) {
            by_kind
                .entry(&history.name.kind)
                .or_default()
                .extend((history.class != Class::RunsOnce).then_some(history));
        }
        let beyond = by_kind.iter().flat_map(|(kind, all)| all.iter().skip(*usually.get(*kind).unwrap_or(&all.len())));
        beyond.map(|history| history.uid().to_owned()).collect()
    }

    /// Whether an object is data, a finished run or revision history, or is declared to stay.
    fn is_kept_on_purpose(&self, history: &ObjectHistory, footprint: &[&ObjectHistory], change: Position) -> bool {
        let object = history.first().object;
        // Settings that are named by a hash of their content stay for the Pods of a rollback.
        let has_newer_edition = || {
            let form = self.signature(&history.name);
            // A name that the API server made up says nothing of the content, so one from before may be a replica's.
            let since = if object.text("/metadata/generateName").is_empty() { history.first().at } else { change };
            footprint.iter().any(|other| other.first().at > since && self.signature(&other.name) == form)
        };
        let is_history = match (object.group(), object.kind()) {
            ("", "PersistentVolumeClaim" | "PersistentVolume") | ("apps", "ReplicaSet") => true,
            ("", "Secret") if object.text("/type").starts_with("helm.sh/release") => true,
            ("", "ConfigMap" | "Secret") => has_newer_edition(),
            (_, kind) => kind.ends_with("Revision"),
        };
        is_history || matches!(history.class, Class::RunsOnce | Class::Lease) || self.stays(history.id)
    }

    /// Whether a change added an object to the footprint or took one out, or should have.
    pub fn has_altered_footprint(&self, uid: &str) -> bool {
        let Some(changed) = self.changed(uid) else { return false };
        self.made_for(changed.owner).any(|history| history.is_live(changed.began) != history.is_live(changed.deleted))
            || self.comparisons().any(|(_, changed, fresh)| !self.surplus(changed, fresh).is_empty())
    }
}
