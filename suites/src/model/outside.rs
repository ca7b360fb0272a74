//! What the user's probe has listed outside the cluster.

use std::collections::BTreeSet;

use super::Model;
use super::history::{ObjectHistory, Position};
use super::names::{BY_NAMESPACE, has_made_up_namespace, normalize_name};
use crate::journal::Step;

type Lines<'a> = BTreeSet<&'a str>;

impl<'a> Model<'a> {
    fn probes(&self) -> impl DoubleEndedIterator<Item = (Position, Lines<'a>)> {
        self.steps.iter().filter_map(|(position, step)| match step {
            Step::Probed { items } => Some((*position, items.iter().map(String::as_str).collect())),
            _ => None,
        })
    }

    fn listed(&self, at: Position) -> Option<Lines<'a>> {
        self.probes().rfind(|(position, _)| *position < at).map(|(_, lines)| lines)
    }

    /// What was there before the case made anything.
    fn listed_first(&self) -> Lines<'a> {
        self.probes().next().map(|(_, lines)| lines).unwrap_or_default()
    }

    /// What the probe lists at `at`, and did not once the needs were there and no owner yet.
    pub fn external(&self, at: Position) -> Vec<&'a str> {
        let born = || self.owners().map(|owner| owner.first().at).filter(|born| *born < at);
        // After an uninstall the needs are made anew.
        let reinstalled = born().find(|born| self.has_step(0..*born, |step| matches!(step, Step::Uninstalling)));
        let before = reinstalled.or(born().next()).and_then(|born| self.listed(born));
        let before = before.unwrap_or_else(|| self.listed_first());
        let is_set_aside = |line: &&str| {
            self.has_step(0..at, |step| matches!(step, Step::Clearing { outside, .. } if outside.contains(*line)))
        };
        self.listed(at).unwrap_or_default().difference(&before).copied().filter(|line| !is_set_aside(line)).collect()
    }

    /// What the probe lists now, and did not at a position.
    pub(super) fn listed_since(&self, since: Position) -> Lines<'a> {
        &self.listed(self.end()).unwrap_or_default() - &self.listed(since).unwrap_or_default()
    }

    /// The lines from before the case that name an owner, which may have taken them over. A leak of those cannot show.
    pub fn masking(&self) -> Vec<&'a str> {
        let own: BTreeSet<_> = self.external(self.end()).into_iter().map(|line| normalize_name(line, [])).collect();
        let masks = |line: &&str| {
            self.names_an_owner(line) && !has_made_up_namespace(line) && !own.contains(&normalize_name(line, []))
        };
        self.listed_first().into_iter().filter(masks).collect()
    }

    /// The lines from before the case that are gone at `at`, less those that an earlier case may have left.
    pub fn lost_of_others(&self, at: Position) -> Vec<&'a str> {
        let (first, now) = (self.listed_first(), self.listed(at));
        let lost = now.iter().flat_map(|now| first.difference(now)).copied();
        lost.filter(|line| !has_made_up_namespace(line) && !self.header().made_outside.contains(*line)).collect()
    }

    /// The lines that have come in this case, and that no namespace of the harness marks as a case's.
    pub fn made_outside(&self) -> impl Iterator<Item = &'a str> {
        let first = self.listed_first();
        self.probes()
            .flat_map(|(_, lines)| lines)
            .filter(move |line| !first.contains(line) && !has_made_up_namespace(line))
    }

    /// What a live owner had at `since` and lacks at `at`, and whether more than timing shows that it was its own.
    pub fn lost_of(&self, owner: &ObjectHistory, since: Position, at: Position) -> Option<(Vec<&'a str>, bool)> {
        let is_named = |line: &&str| {
            let mention = self.mention(line, owner);
            let mut others = self.owners().filter(|other| other.id != owner.id);
            mention > BY_NAMESPACE && others.all(|other| self.mention(line, other) < mention)
        };
        let ready = owner.settled.filter(|ready| *ready < since)?;
        let next = self.owners().map(|other| other.first().at).find(|born| *born > ready);
        let came = &self.listed(next.unwrap_or(since).min(since))? - &self.listed(owner.first().at)?;
        let (before, now) = (Lines::from_iter(self.external(since)), self.listed(at)?);
        let gone = &before - &now;
        // A line that shows a state is replaced when that changes.
        let new = &now - &self.listed(since)?;
        let named: Vec<_> = gone.iter().copied().filter(is_named).collect();
        if named.len() > new.iter().copied().filter(is_named).count() {
            return Some((named, true));
        }
        let timed: Vec<_> = gone.intersection(&came).copied().filter(|line| !self.names_an_owner(line)).collect();
        (timed.len() > new.len()).then_some((timed, false))
    }
}
