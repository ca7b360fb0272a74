//! The verbs that scenarios are written in.

mod cleanup;
mod creation;
mod faults;
mod holds;
mod outage;
mod probe;
mod readiness;
mod releases;

use std::time::{Duration, Instant};

use orphanproof_harness::Error;
use orphanproof_harness::api::{Api, ApiError};
use orphanproof_harness::config::{Sample, Timeouts};
use orphanproof_harness::object::ObjectRef;
use serde_json::Value;

pub(crate) use faults::Injection;
pub(crate) use holds::Turn;

use crate::evidence::Evidence;
use crate::journal::{Look, Step};
use crate::scenarios::Variant;
use crate::session::Session;

/// Why a scenario ends before its last line. What was recorded is judged all the same.
#[derive(Debug)]
#[non_exhaustive]
pub enum Stop {
    /// The evidence is short: the cause, and what to try.
    Doubt(String),
    /// The scenario does not apply, for this reason.
    Skip(String),
    /// A deletion has run out of time, so nothing after it would be a fair test.
    Overdue,
    /// The sample does not come to life, which no other scenario will change.
    Lifeless(String),
    /// The cluster or the harness broke.
    Broke(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Broke(error)
    }
}

impl From<ApiError> for Stop {
    fn from(error: ApiError) -> Self {
        match error.code {
            Some(_) => Self::Doubt(format!("the API server refused a request of the harness: {error}")),
            None => Self::Broke(error.into()),
        }
    }
}

/// The result of a verb, and of a scenario.
pub type Flow<T = ()> = Result<T, Stop>;

/// An object that the harness made and whose footprint is judged.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Owner {
    pub name: ObjectRef,
    pub uid: String,
}

/// One run of a scenario on one sample. Everything done through it goes into the journal.
pub struct Case<'s> {
    pub(crate) session: &'s mut Session,
    pub(crate) sample: Sample,
    pub(crate) variant: Variant,
    /// The namespace that the harness made for this case.
    namespace: Option<String>,
    /// The UID of each need, and its manifest.
    pub(crate) needs: Vec<(String, Value)>,
    held: Vec<holds::Held>,
    /// The controllers' log before the last deletion.
    log_before: String,
}

impl<'s> Case<'s> {
    pub(crate) fn new(session: &'s mut Session, sample: Sample, variant: Variant) -> Self {
        Self {
            session,
            sample,
            variant,
            namespace: None,
            needs: Vec::new(),
            held: Vec::new(),
            log_before: String::new(),
        }
    }

    /// An administrator's client, for steps that have no verb.
    pub fn api(&self) -> &Api {
        &self.session.api
    }

    pub(crate) fn timeouts(&self) -> Timeouts {
        self.session.setup.config.timeouts
    }

    pub(crate) fn step(&mut self, step: Step) {
        self.session.step(step);
    }

    /// Adds a line to the report that fails nothing.
    pub fn note(&mut self, text: impl Into<String>) {
        self.step(Step::Note { text: text.into() });
    }

    /// Asks a question of the journal so far.
    pub(crate) async fn ask<T>(&self, question: impl FnOnce(&Evidence) -> T) -> Flow<T> {
        let journal = self.session.journal().await?;
        Ok(question(&Evidence::of(&journal)))
    }

    /// Marks a point at which the rules judge the state of the cluster.
    pub(crate) async fn look(&mut self, at: Look) -> Flow {
        self.session.complete_journal().await?;
        self.step(Step::Look { at });
        Ok(())
    }

    /// The object with this UID, as last seen.
    pub(crate) fn current(&self, uid: &str) -> Option<Value> {
        self.session.recorder.object(uid)
    }

    /// Waits, for at most the cleanup deadline, until the object with this UID is as wanted.
    pub(crate) async fn until(&self, uid: &str, wanted: impl Fn(Option<&Value>) -> bool) -> bool {
        self.session.recorder.until(self.timeouts().cleanup, || wanted(self.current(uid).as_ref())).await
    }

    /// Waits until the operator has had time to react, and has stopped writing.
    pub async fn settle(&self) {
        self.rest(self.session.pace.watching()).await;
    }

    /// Waits for a silence, but not beyond the cleanup deadline: some operators never stop.
    pub(crate) async fn rest(&self, quiet: Duration) {
        let now = Instant::now();
        self.session.recorder.silence(quiet, now, now + quiet + self.timeouts().cleanup).await;
    }

    /// Waits for the next write, or a moment, so that a loop neither spins nor misses a deadline.
    async fn next_write(&self, after: Instant) -> Flow {
        let recorder = &self.session.recorder;
        recorder.until(Duration::from_millis(250), || recorder.last_work() > after).await;
        self.session.cluster.breakdown().map_or(Ok(()), |cause| Err(Error::Environment(cause).into()))
    }
}
