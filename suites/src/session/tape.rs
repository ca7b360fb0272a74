//! Joins the recorder's tape and the harness's steps into a journal.

use std::time::Instant;

use orphanproof_harness::Result;
use orphanproof_harness::record::Record;

use super::Session;
use crate::journal::{Entry, Journal, Step, What};

impl Session {
    /// Begins a new journal.
    pub async fn begin(&mut self) -> Result<()> {
        self.began = self.recorder.begin().await?;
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
