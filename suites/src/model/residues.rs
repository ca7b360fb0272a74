//! The entries that should be gone at a checkpoint, and are not.

use std::collections::{BTreeMap, HashSet};

use orphanproof_harness::kube::object::is_timestamp;

use super::Model;
use super::attribution::{Addition, Form, Subject};
use super::history::{Id, Position, key_of};
use super::leaves::{Leaves, leaves, strings};
use super::names::{SHORTEST_QUOTE, respelled};
use crate::journal::{ClearedEntry, Role, Step};

/// Whether a value is a time or a number, such as an operator keeps to say when or how often it used something.
pub(crate) fn is_stamp(value: &str) -> bool {
    is_timestamp(value) || value.parse::<f64>().is_ok()
}

impl Model<'_> {
    /// Whether an entry that is left may be the shared object's own business, as a checksum or a time of last use is.
    pub fn may_be_bookkeeping(&self, addition: &Addition, at: Position) -> bool {
        let history = &self.objects[addition.object];
        let value_at = |at| history.at(at).and_then(|object| leaves(object).remove(&addition.path));
        let is_the_users = matches!(history.role, Some(Role::Need | Role::AtUnmadeName))
            || self.attribution.subject(history.id) == Some(Subject::Needs);
        if is_the_users && is_stamp(&addition.value) && !self.names_an_owner(&addition.path) {
            return true;
        }
        let Some(owner) = addition.owner.map(|owner| &self.objects[owner]) else { return false };
        match &addition.form {
            Form::Path if is_timestamp(&addition.value) => self.mention(&respelled(&addition.path), owner) == 0,
            Form::Changed(old) => {
                let now = value_at(at).unwrap_or_default();
                let is_quoted = |word: &&str| word.len() >= SHORTEST_QUOTE && now.contains(word) && !old.contains(word);
                !strings(&owner.first().object["spec"]).iter().any(is_quoted)
            }
            Form::Path if addition.path.contains("annotations") && self.mention(&addition.path, owner) == 0 => {
                let then = owner.delete_requested.and_then(|(when, _)| value_at(when));
                then.is_some() && then != value_at(at)
            }
            Form::Unnamed => true,
            Form::Path | Form::Mention(_) => false,
        }
    }

    /// Those of the additions up to `at` that pass `filter`, by object, and whether each is still there.
    pub fn entries_at(
        &self,
        at: Position,
        filter: impl Fn(&Addition) -> bool,
    ) -> BTreeMap<Id, Vec<(&Addition, Option<String>)>> {
        let mut states: BTreeMap<Id, Leaves> = BTreeMap::new();
        let mut found: BTreeMap<Id, Vec<_>> = BTreeMap::new();
        for addition in self.attribution.additions.iter().filter(|addition| addition.at <= at && filter(addition)) {
            let state = states
                .entry(addition.object)
                .or_insert_with(|| self.objects[addition.object].at(at).map(leaves).unwrap_or_default());
            let value = state.get(&addition.path).filter(|value| match (&addition.form, addition.owner) {
                (Form::Changed(old), _) => *value != old && addition.original.as_ref() != Some(*value),
                (Form::Mention(before), Some(owner)) => self.mention(value, &self.objects[owner]) & !before != 0,
                _ => true,
            });
            found.entry(addition.object).or_default().push((addition, value.cloned()));
        }
        found
    }

    /// How a [`Step::Clearing`] names an entry.
    pub fn as_cleared(&self, addition: &Addition) -> ClearedEntry {
        let uid = |id: Id| self.objects[id].uid().to_owned();
        ClearedEntry { object: uid(addition.object), path: addition.path.clone(), owner: addition.owner.map(uid) }
    }

    fn is_set_aside(&self, addition: &Addition, at: Position) -> bool {
        let lists_it = |step: &Step| matches!(step, Step::Clearing { entries, .. } if entries.contains(&self.as_cleared(addition)));
        addition.owner.is_some_and(|owner| self.objects[owner].is_cleared(at))
            || self.has_step(addition.at..at, lists_it)
    }

    /// The entries that should be gone at `at` and are not, by object. After an uninstall that
    /// includes those that were made for no owner.
    pub fn residues(&self, at: Position, uninstalled: bool) -> BTreeMap<Id, Vec<&Addition>> {
        let header = self.header();
        let startup: HashSet<_> =
            header.startup.entries.iter().map(|(object, path)| (key_of(object), path.as_str())).collect();
        let is_due = |addition: &Addition| {
            let history = &self.objects[addition.object];
            let retained = self.is_entry_retained(&history.name, &addition.path);
            let at_startup = startup.contains(&(key_of(&history.name), addition.path.as_str()));
            // An entry that the operator put back was there before any owner.
            let is_part = self.attribution.parts.contains_key(&history.id);
            let restored = addition.form == Form::Path && !is_part && addition.original.is_some();
            let owner = addition.owner.map(|owner| &self.objects[owner]);
            let owner_gone = owner.is_some_and(|owner| self.must_be_clean(owner, at) && owner.at(at).is_none());
            let subject_gone = owner_gone || self.is_for_a_pruned_need(addition, at);
            ((subject_gone && !at_startup) || (uninstalled && (owner_gone || owner.is_none())))
                && !retained
                && !restored
                && !self.is_set_aside(addition, at)
        };
        let mut residues = BTreeMap::new();
        for (id, entries) in self.entries_at(at, is_due) {
            let is_left = |(addition, value): &(&Addition, Option<String>)| {
                let Some(value) = value else { return false };
                let text = format!("{} {value}", addition.path);
                let own = addition.owner.map_or(0, |owner| self.mention(&text, &self.objects[owner]));
                // While other owners live, an entry may be theirs as well.
                self.live_owners(at).all(|other| self.mention(&text, other) < own)
            };
            let left: Vec<_> = entries.into_iter().filter(is_left).map(|(addition, _)| addition).collect();
            // An object that must go as a whole is reported as a whole.
            let history = &self.objects[id];
            let whole_is_due = self.is_due(id, at)
                || self.pruned_need_of(history, at).is_some()
                || (uninstalled && history.creation().is_some() && history.role.is_none());
            if !left.is_empty() && (!whole_is_due || self.is_retained(history)) {
                residues.insert(id, left);
            }
        }
        residues
    }
}
