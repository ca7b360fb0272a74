//! What the operator does for a sample's needs, which is no owner's footprint.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use orphanproof_harness::kube::object::Object;

use super::Model;
use super::attribution::{Addition, Basis, Part, Subject};
use super::classify::Class;
use super::history::{ObjectHistory, Position, Version};
use super::names::has_word;
use crate::journal::Step;

impl<'a> Model<'a> {
    /// From the first need to the first owner.
    fn staging(&self) -> Range<Position> {
        let start = |history: Option<&ObjectHistory>| history.map_or(self.end(), |history| history.first().at);
        start(self.created_needs().next())..start(self.owners().next())
    }

    /// By kind and name, the needs that the operator has, or has not, written to ahead of any owner.
    pub fn needs(&self, answered: bool) -> BTreeSet<String> {
        let first_owner = self.staging().end;
        self.created_needs()
            .filter(|need| need.first().at < first_owner && is_answered(need, first_owner) == answered)
            .map(|need| format!("{} {}", need.name.kind, need.name.name))
            .collect()
    }

    /// By kind, how many objects the operator wrote to for the needs, ahead of any owner.
    pub fn work_for_needs(&self) -> BTreeMap<String, usize> {
        let staging = self.staging();
        let is_work = |version: &Version| {
            staging.contains(&version.at) && version.by_operator() && !version.object.is_terminating()
        };
        // These depend on what went before the case, so they would not come again.
        let is_incidental = |history: &ObjectHistory| {
            history.class == Class::Lease
                || history.deletion().is_some_and(|deletion| deletion.at < staging.end)
                || self.is_startup(history)
                || self.header().made_for_no_owner.contains(history.uid())
        };
        let mut work = BTreeMap::new();
        for history in self.judged().filter(|history| history.versions.iter().any(is_work) && !is_incidental(history)) {
            *work.entry(history.name.kind.clone()).or_default() += 1;
        }
        work
    }

    /// What the operator made for no owner, once there was a need, and that is not meant to stay.
    pub fn made_for_needs(&self) -> impl Iterator<Item = &ObjectHistory<'a>> {
        let is_for_needs = |history: &&ObjectHistory| self.attribution.subject(history.id) == Some(Subject::Needs);
        self.objects.iter().filter(is_for_needs).filter(|history| self.came_with_install(history))
    }

    /// Whether an object holds a need's UID, or is named or labelled after it and holds its namespace.
    pub fn is_made_for(&self, history: &ObjectHistory, need: &ObjectHistory) -> bool {
        let object = history.first().object;
        let (text, identity) = (object.to_string(), format!("{} {}", history.name.name, object["metadata"]["labels"]));
        let is_named = has_word(&identity, &need.name.name, &[])
            && need.name.namespace.as_ref().is_none_or(|namespace| has_word(&text, namespace, &[]));
        need.id < history.id && (text.contains(need.uid()) || is_named)
    }

    /// The need that an object was made for, if that was deleted together with the owner and has gone.
    pub fn pruned_need_of(&self, history: &ObjectHistory<'a>, at: Position) -> Option<&ObjectHistory<'a>> {
        let need = self.pruned_needs(at).find(|need| self.is_made_for(history, need))?;
        // What something else owns too stays for as long as that does.
        let is_held =
            |reference: &serde_json::Value| self.by_uid(reference.text("/uid")).is_none_or(|owner| owner.is_live(at));
        if self.attribution.subject(history.id) != Some(Subject::Needs)
            || !self.came_with_install(history)
            || history.at(at)?.owner_references().iter().any(is_held)
        {
            return None;
        }
        Some(need)
    }

    /// Whether an entry holds the UID of such a need, or its name and its namespace.
    pub fn is_for_a_pruned_need(&self, addition: &Addition, at: Position) -> bool {
        let is_its = |need: &ObjectHistory| {
            let text = format!("{} {}", addition.path, addition.value);
            let names = [Some(&need.name.name), need.name.namespace.as_ref()];
            need.first().at < addition.at
                && (text.contains(need.uid()) || names.into_iter().flatten().all(|name| has_word(&text, name, &[])))
        };
        addition.owner.is_none() && self.pruned_needs(at).any(is_its)
    }

    /// The needs that were deleted together with the owner, and have gone.
    fn pruned_needs(&self, at: Position) -> impl Iterator<Item = &ObjectHistory<'a>> {
        let needs = self.steps.iter().find_map(|(when, step)| match step {
            Step::Pruning { needs } if *when < at => Some(needs),
            _ => None,
        });
        needs.into_iter().flatten().filter_map(|uid| self.by_uid(uid)).filter(move |need| need.at(at).is_none())
    }

    /// Whether another version has come since the first owner was made. It serves the needs while that owner lives.
    pub fn has_switched(&self, at: Position) -> bool {
        self.has_step(self.staging().end..at, |step| matches!(step, Step::Switching { .. }))
    }

    /// The objects that late work for a need could be about. A control run leaves no such doubt.
    fn served_at(&self, at: Position, basis: Basis) -> Vec<&ObjectHistory<'a>> {
        if self.header().control.is_some() || basis > Basis::Timing || self.created_needs().next().is_none() {
            return Vec::new();
        }
        let is_served = |need: &&ObjectHistory| {
            let first = self.owners().next().filter(|_| self.has_switched(at));
            first.is_some_and(|owner| need.name.group() == owner.name.group() || is_answered(need, owner.first().at))
        };
        self.created_needs().filter(is_served).chain(self.made_for_needs()).collect()
    }

    /// Whether an object names no owner, but a need that the operator serves or something that it made for one.
    pub fn may_be_made_for_a_need(&self, history: &ObjectHistory, part: &Part) -> bool {
        let (created, identity) = (history.first(), identity(history));
        self.served_at(created.at, part.basis).iter().any(|served| has_word(&identity, &served.name.name, &[]))
            && !self.names_an_owner(&created.object.to_string())
    }

    /// Whether an object is named or labelled after a live need of an owner's own kind, and after no owner.
    ///
    /// Such a need may wait for the owner, so that a control run does not show its objects.
    pub fn is_named_after_a_peer(&self, history: &ObjectHistory, at: Position) -> bool {
        let is_peer = |need: &&ObjectHistory| need.is_live(at) && self.owners().any(|it| it.name.same_kind(&need.name));
        let identity = identity(history);
        self.created_needs().filter(is_peer).any(|peer| has_word(&identity, &peer.name.name, &[]))
            && !self.names_an_owner(&identity)
    }

    /// Like [`Self::may_be_made_for_a_need`], for an entry. Another version may also add it to such an object.
    pub fn may_be_added_for_a_need(&self, addition: &Addition) -> bool {
        let text = format!("{} {}", addition.path, addition.value);
        let concerns = |served: &&ObjectHistory| {
            has_word(&text, &served.name.name, &[]) || (served.id == addition.object && self.has_switched(addition.at))
        };
        self.served_at(addition.at, addition.basis).iter().any(concerns) && !self.names_an_owner(&text)
    }
}

fn identity(history: &ObjectHistory) -> String {
    let metadata = &history.first().object["metadata"];
    format!("{} {} {}", history.name.name, metadata["labels"], metadata["ownerReferences"])
}

fn is_answered(need: &ObjectHistory, before: Position) -> bool {
    need.versions.iter().any(|version| version.at < before && version.by_operator())
}
