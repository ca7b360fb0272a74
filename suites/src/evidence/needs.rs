//! What the operator does for a sample's needs, which is no owner's footprint.

use std::collections::BTreeSet;

use orphanproof_harness::object::Object;

use super::Evidence;
use super::entries::Addition;
use super::footprint::is_startup;
use super::history::{Life, Position, Version};
use super::leaves::leaves;
use super::names::has_word;
use crate::journal::{Role, Step};

impl<'a> Evidence<'a> {
    fn first_need(&self) -> Option<&Life<'a>> {
        self.lives.iter().find(|life| life.role == Some(Role::Need))
    }

    /// By kind and steady name, what the operator wrote to between the first need and the first owner.
    pub fn work_for_needs(&self) -> BTreeSet<String> {
        let from = self.first_need().map_or(self.end(), |need| need.first().at);
        let staging = from..self.owners().next().map_or(self.end(), |owner| owner.first().at);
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
        let written = self.lives.iter().filter(|life| life.versions.iter().any(is_work) && !is_incidental(life));
        written.map(|life| format!("{} {}", life.name.kind, self.steady(&life.name.name))).collect()
    }

    /// What the operator made for no owner, once there was a need.
    pub fn made_for_needs(&self) -> impl Iterator<Item = &Life<'a>> {
        let later = self.first_need().map_or(&[][..], |need| &self.lives[need.id..]);
        later.iter().filter(|life| life.first().by_operator() && self.came_with_install(life))
    }

    /// Whether `text` holds the name of something that the operator made for a need.
    pub fn names_work_for_a_need(&self, text: &str) -> bool {
        self.made_for_needs().any(|life| !is_startup(self, life) && has_word(text, &life.name.name, &[]))
    }

    /// The needs that the operator looks after for their own sake, and what it made for them.
    fn tended(&self) -> impl Iterator<Item = &Life<'a>> {
        let first_owner = self.owners().next();
        let is_tended = move |need: &&Life| {
            let is_answered = |owner: &Life| need.versions.iter().any(|v| v.at < owner.first().at && v.by_operator());
            first_owner.is_some_and(|owner| need.name.group() == owner.name.group() || is_answered(owner))
        };
        let needs = self.lives.iter().filter(|life| life.role == Some(Role::Need)).filter(is_tended);
        needs.chain(self.made_for_needs().filter(|life| !is_startup(self, life)))
    }

    /// Whether another version has come since `owner` was made. It does its work for the needs while the owner lives.
    fn has_switched(&self, owner: &Life, at: Position) -> bool {
        owner.first().at < at && self.has_step(owner.first().at..at, |step| matches!(step, Step::Switching { .. }))
    }

    /// Whether an entry may be how another version took over a need, and not work for an owner.
    pub fn may_adopt_a_need(&self, addition: &Addition) -> bool {
        let life = &self.lives[addition.object];
        let text = || {
            let value = life.at(addition.at).and_then(|object| leaves(object).remove(&addition.path));
            format!("{} {}", addition.path, value.unwrap_or_default())
        };
        addition.owner.is_some_and(|owner| self.has_switched(&self.lives[owner], addition.at))
            && (self.tended().any(|other| other.id == life.id) || self.names_a_tended(&text()))
            && !self.names_an_owner(&text())
    }

    /// Whether a part may be what another version makes for a need, and not for an owner.
    pub fn may_serve_a_need(&self, life: &Life) -> bool {
        let (created, part) = (life.first(), self.footprint.parts.get(&life.id));
        let text = created.object.to_string();
        part.is_some_and(|part| self.has_switched(&self.lives[part.owner], created.at))
            && self.names_a_tended(&text)
            && !self.names_an_owner(&text)
    }

    fn names_a_tended(&self, text: &str) -> bool {
        self.tended().any(|life| has_word(text, &life.name.name, &[]))
    }
}
