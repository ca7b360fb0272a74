//! What the operator does for a sample's needs, which is no owner's footprint.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use orphanproof_harness::object::Object;

use super::Evidence;
use super::entries::Addition;
use super::footprint::is_startup;
use super::history::{Id, Life, Position, Version};
use super::names::has_word;
use crate::journal::{Role, Step};

/// The needs that the operator looks after for their own sake, and what it made for them.
pub(super) struct Tended {
    ids: BTreeSet<Id>,
    names: BTreeSet<String>,
    /// The names of what it made.
    made: BTreeSet<String>,
}

fn has_any(text: &str, names: &BTreeSet<String>) -> bool {
    names.iter().any(|name| has_word(text, name, &[]))
}

impl<'a> Evidence<'a> {
    pub fn all_needs(&self) -> impl Iterator<Item = &Life<'a>> {
        self.lives.iter().filter(|life| life.role == Some(Role::Need))
    }

    /// From the first need to the first owner.
    fn staging(&self) -> Range<Position> {
        let start = |life: Option<&Life>| life.map_or(self.end(), |life| life.first().at);
        start(self.all_needs().next())..start(self.owners().next())
    }

    /// By kind and name, the needs that the operator has, or has not, written to ahead of any owner.
    pub fn needs(&self, answered: bool) -> BTreeSet<String> {
        let first_owner = self.staging().end;
        self.all_needs()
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
        let is_incidental = |life: &Life| {
            life.is("coordination.k8s.io", "Lease")
                || life.deletion().is_some_and(|deletion| deletion.at < staging.end)
                || is_startup(self, life)
                || self.header().made_for_earlier_needs.contains(life.uid())
        };
        let mut work = BTreeMap::new();
        for life in self.lives.iter().filter(|life| life.versions.iter().any(is_work) && !is_incidental(life)) {
            *work.entry(life.name.kind.clone()).or_default() += 1;
        }
        work
    }

    /// What the operator made for no owner, once there was a need.
    pub fn made_for_needs(&self) -> impl Iterator<Item = &Life<'a>> {
        let later = self.all_needs().next().map_or(&[][..], |need| &self.lives[need.id..]);
        later.iter().filter(|life| life.first().by_operator() && self.came_with_install(life))
    }

    fn tended(&self) -> &Tended {
        self.tended.get_or_init(|| {
            let is_tended = |need: &&Life| {
                let owner = self.owners().next();
                owner
                    .is_some_and(|owner| need.name.group() == owner.name.group() || is_answered(need, owner.first().at))
            };
            let made: Vec<_> = self.made_for_needs().filter(|life| !is_startup(self, life)).collect();
            let all: Vec<_> = self.all_needs().filter(is_tended).chain(made.iter().copied()).collect();
            let names = |lives: &[&Life]| lives.iter().map(|life| life.name.name.clone()).collect();
            Tended { ids: all.iter().map(|life| life.id).collect(), names: names(&all), made: names(&made) }
        })
    }

    /// Whether another version has come since `owner` was made. It does its work for the needs while the owner lives.
    pub fn has_switched(&self, owner: Id, at: Position) -> bool {
        let made = self.lives[owner].first().at;
        made < at && self.has_step(made..at, |step| matches!(step, Step::Switching { .. }))
    }

    /// Whether an entry that would be an error may be late work for a need, or how another version took one over.
    pub fn may_be_for_a_need(&self, addition: &Addition, at: Position) -> bool {
        let tended = self.tended();
        let Some(owner) = addition.owner.filter(|_| !tended.ids.is_empty()) else { return false };
        let text = format!("{} {}", addition.path, addition.value);
        let concerns_a_need = if self.has_switched(owner, addition.at) {
            tended.ids.contains(&addition.object) || has_any(&text, &tended.names)
        } else {
            has_any(&text, &tended.made)
        };
        concerns_a_need && !self.names_an_owner(&text) && !self.is_doubtful(addition, at)
    }

    /// Whether a part may be what another version makes for a need, and not for an owner.
    pub fn may_serve_a_need(&self, life: &Life) -> bool {
        let (created, part) = (life.first(), self.footprint.parts.get(&life.id));
        let metadata = &created.object["metadata"];
        let identity = format!("{} {} {}", life.name.name, metadata["labels"], metadata["ownerReferences"]);
        has_any(&identity, &self.tended().names)
            && part.is_some_and(|part| self.has_switched(part.owner, created.at))
            && !self.names_an_owner(&created.object.to_string())
    }
}

fn is_answered(need: &Life, before: Position) -> bool {
    need.versions.iter().any(|version| version.at < before && version.by_operator())
}
