//! What the operator does for a sample's needs, which is no owner's footprint.

use std::collections::BTreeSet;

use orphanproof_harness::object::Object;

use super::Evidence;
use super::footprint::is_startup;
use super::history::{Life, Version};
use super::names::has_word;
use crate::journal::Role;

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
}
