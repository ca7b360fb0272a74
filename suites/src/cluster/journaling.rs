//! Joins the recorder's records and the harness's steps into a journal.

use std::collections::BTreeSet;
use std::time::Instant;

use orphanproof_harness::Result;
use orphanproof_harness::kube::object::{Object, ObjectRef};
use orphanproof_harness::record::{Op, Party, Record};

use super::Session;
use crate::journal::{Entry, Journal, Step, What, millis};
use crate::model::vocabulary::hash_unneeded_words;

impl Session {
    /// Begins the journal of a case.
    pub async fn begin_case(&mut self) -> Result<()> {
        self.begin_journal().await?;
        self.is_used = true;
        Ok(())
    }

    /// Begins a new journal.
    pub(super) async fn begin_journal(&mut self) -> Result<()> {
        let (began, ended) = self.recorder.turn().await?;
        let made =
            self.reset_at.map(|since| made_since(&ended, since, &self.header.startup.objects)).unwrap_or_default();
        // A controller that restarts in a reset may go back to work for the needs of earlier cases.
        self.header.made_for_no_owner.extend(made.iter().cloned());
        self.made.extend(made);
        (self.began, self.reset_at) = (began, None);
        self.steps.lock().clear();
        Ok(())
    }

    pub fn step(&self, step: Step) {
        self.steps.lock().push((Instant::now(), step));
    }

    /// The time on the journal's clock.
    pub fn millis_now(&self) -> u64 {
        millis(self.began.elapsed())
    }

    pub fn has_step(&self, is_wanted: impl Fn(&Step) -> bool) -> bool {
        self.steps.lock().iter().any(|(_, step)| is_wanted(step))
    }

    /// A journal with no credential in it, and with the doubts that only the recorder has.
    pub fn fit_to_store(&self, mut journal: Journal) -> Result<Journal> {
        if let Some(manager) = self.recorder.ambiguous_managers().first() {
            journal.append(Step::limitation(format!(
                "the field manager {manager:?} acts for the operator, and also made objects while no owner was there; \
                 list it under `fieldManagers` if only the operator uses it, or use a cluster with an audit log"
            )));
        }
        self.describe_pods(&mut journal);
        let redactor = self.recorder.redactor()?;
        journal.redact(&redactor);
        hash_unneeded_words(&mut journal, |word| redactor.hash_word(word));
        Ok(journal)
    }

    /// The journal so far.
    pub async fn journal(&self) -> Result<Journal> {
        Ok(self.join(self.recorder.tape().await?))
    }

    /// The journal so far, with every change made before this call and the maker of each object.
    pub async fn complete_journal(&self) -> Result<Journal> {
        self.recorder.sync_watches().await?;
        self.recorder.wait_for_audit().await?;
        Ok(self.journal_as_is())
    }

    /// The journal so far, with no request to a cluster that may be dead.
    pub fn journal_as_is(&self) -> Journal {
        self.join(self.recorder.tape_as_is())
    }

    fn join(&self, records: Vec<(Instant, Record)>) -> Journal {
        let stalls = self.recorder.stalls_since(self.began).into_iter();
        let stalls =
            stalls.map(|stall| (stall.began.max(self.began), Step::Stalled { length_ms: millis(stall.length) }));
        let steps = self.steps.lock().clone().into_iter().chain(stalls).chain(self.refusal_steps());
        let steps = steps.map(|(at, step)| (at, What::Step(step)));
        let dials = self.cluster.node().into_iter().flat_map(|node| node.dials_since(self.began));
        // That scenario takes the route away on purpose.
        let dials = dials.filter(|_| self.header.scenario != "outside-down");
        let records = records.into_iter().map(|(at, record)| (at, record.into()));
        let mut entries: Vec<_> = records.chain(dials.map(|(at, dial)| (at, What::Dial(dial)))).chain(steps).collect();
        entries.sort_by_key(|(at, _)| *at);
        let entry =
            |(at, what): (Instant, What)| Entry { at_ms: millis(at.saturating_duration_since(self.began)), what };
        Journal { header: self.header.clone(), entries: entries.into_iter().map(entry).collect() }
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
    use crate::verdict::tests::{Story, object};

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
