//! Joins the recorder's tape and the harness's steps into a journal.

use std::collections::BTreeSet;
use std::time::Instant;

use orphanproof_harness::Result;
use orphanproof_harness::object::{Object, ObjectRef};
use orphanproof_harness::record::{Op, Party, Record};

use super::Session;
use crate::journal::{Entry, Journal, Step, What};

impl Session {
    /// Begins a new journal.
    pub async fn begin(&mut self) -> Result<()> {
        let (began, ended) = self.recorder.turn().await?;
        // A controller that restarts in a reset may go back to work for the needs of earlier cases.
        if let Some(since) = self.reset_at.take() {
            let made = made_since(&ended, since, &self.header.startup.objects);
            self.header.made_for_earlier_needs.extend(made.iter().cloned());
            self.made.extend(made);
        }
        self.began = began;
        self.steps.clear();
        Ok(())
    }

    pub fn step(&mut self, step: Step) {
        self.steps.push((Instant::now(), step));
    }

    /// The journal so far.
    pub async fn journal(&self) -> Result<Journal> {
        Ok(self.join(self.recorder.tape().await?))
    }

    /// The journal so far, with every change made before this call and the maker of each object.
    pub async fn complete_journal(&self) -> Result<Journal> {
        self.recorder.census().await?;
        self.recorder.await_makers().await?;
        Ok(self.journal_as_is())
    }

    /// The journal so far, with no request to a cluster that may be dead.
    pub fn journal_as_is(&self) -> Journal {
        self.join(self.recorder.tape_as_is())
    }

    fn join(&self, records: Vec<(Instant, Record)>) -> Journal {
        let steps = self.steps.iter().map(|(at, step)| (*at, What::Step(step.clone())));
        let mut entries: Vec<_> = records.into_iter().map(|(at, record)| (at, record.into())).chain(steps).collect();
        entries.sort_by_key(|(at, _)| *at);
        let at_ms = |at: Instant| at.saturating_duration_since(self.began).as_millis().try_into().unwrap_or(u64::MAX);
        let entries = entries.into_iter().map(|(at, what)| Entry { at_ms: at_ms(at), what });
        Journal { header: self.header.clone(), entries: entries.collect() }
    }
}

/// The UIDs of what the operator has created since a moment, apart from what it makes at every start.
fn made_since(records: &[(Instant, Record)], since: Instant, startup: &BTreeSet<ObjectRef>) -> Vec<String> {
    let made = records.iter().filter_map(|(at, record)| match record {
        Record::Change(change) if *at >= since && change.op == Op::Added => Some(change),
        _ => None,
    });
    let by_operator = made.filter(|change| change.by.as_ref().is_some_and(|by| by.party == Party::Operator));
    let objects = by_operator.map(|change| &change.object).filter(|object| !startup.contains(&object.reference()));
    objects.map(|object| object.uid().to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::judge::tests::{Story, object};

    #[test]
    fn only_the_operators_objects_from_after_a_case_may_go_in_the_next() {
        let mut story = Story::new();
        let leak = story.create(Party::Operator, object("Namespace", "leaked"));
        let late = story.create(Party::Operator, object("Namespace", "late"));
        story.create(Party::Harness, object("Namespace", "put-back"));
        let own = story.create(Party::Operator, object("Secret", "system/certificate"));
        story.delete(Party::Operator, leak);
        let start = Instant::now();
        let records = story.journal.entries.iter().filter_map(|entry| match &entry.what {
            What::Change(change) => Some((start + Duration::from_millis(entry.at_ms), Record::Change(change.clone()))),
            _ => None,
        });
        let made =
            made_since(&Vec::from_iter(records), start + Duration::from_millis(1), &[story[own].reference()].into());
        assert_eq!(made, [story.uid(late)]);
    }
}
