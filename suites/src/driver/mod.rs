//! Acts on a cluster and records what happens. [`Case`] has the verbs that scenarios are written in.

mod backup;
mod cleanup;
mod clearing;
mod copies;
mod creation;
mod expectations;
mod faults;
mod fresh;
mod holds;
mod knowledge;
mod namesakes;
mod observations;
mod outage;
mod overdue;
mod pace;
mod probe;
mod quota;
mod readiness;
mod releases;
mod rollout;
mod session;
mod stale_views;
mod trace;
mod waiting;
mod worker;

use std::collections::BTreeSet;
use std::path::Path;

pub(crate) use copies::Copy;
pub(crate) use faults::Trap;
use futures::future::BoxFuture;
pub(crate) use holds::Turn;
use orphanproof_harness::Error;
use orphanproof_harness::config::{Config, Sample, Timeouts};
pub(crate) use orphanproof_harness::kube::api::Propagation;
use orphanproof_harness::kube::api::{Api, ApiError};
use orphanproof_harness::kube::object::ObjectRef;
pub(crate) use pace::Quiet;
use serde_json::Value;
use session::Session;
pub(crate) use session::{LateResult, Setup};
pub(crate) use worker::{CaseRun, Planned, Worker};

use crate::journal::Step;
pub(crate) use crate::journal::{Checkpoint, Role};
use crate::model::Model;
use crate::plan::{NotRun, Variant};

/// Why a scenario ends before its last line. What was recorded is judged all the same.
#[derive(Debug)]
#[non_exhaustive]
pub enum Stop {
    /// The case cannot pass. The text gives the cause, and what to try.
    Doubt(String),
    /// The case was not run, for this reason. Another configuration or cluster could have run it.
    Skip(String),
    /// The scenario cannot apply to this sample or operator, so its profile is complete without it.
    Inapplicable(String),
    /// A cleanup has missed its deadline, and what it left is to stay for inspection.
    Overdue,
    /// The operator does nothing for the sample, which no other scenario will change.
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

impl Stop {
    fn not_run(cause: NotRun) -> Self {
        match cause {
            NotRun::Skipped(reason) => Self::Skip(reason),
            NotRun::Inapplicable(reason) => Self::Inapplicable(reason),
            NotRun::Inconclusive(cause) => Self::Doubt(cause),
        }
    }
}

/// The result of a verb, and of a scenario.
pub type Flow<T = ()> = Result<T, Stop>;

/// The steps of a scenario: `|case| Box::pin(my_async_fn(case))`.
pub type Script = for<'a, 's> fn(&'a mut Case<'s>) -> BoxFuture<'a, Flow>;

/// An object that the harness made and whose footprint is judged.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Owner {
    /// Its kind, namespace and name.
    pub name: ObjectRef,
    /// Its UID.
    pub uid: String,
}

/// One run of a scenario on one sample. Everything done through it goes into the journal.
pub struct Case<'s> {
    session: &'s mut Session,
    pub(crate) sample: Sample,
    pub(crate) variant: Variant,
    /// The namespace that the harness made for this case.
    namespace: Option<String>,
    /// The UID of each need, and its manifest.
    pub(crate) needs: Vec<(String, Value)>,
    held: Vec<holds::Held>,
    /// The controllers' log before the last deletion.
    log_before: String,
    /// The last checkpoint, if it found something that has yet to be cleared away.
    uncleared: Option<Checkpoint>,
    /// Whether the last cleanup ran out of time.
    missed_deadline: bool,
    /// Whether the deleted owner was served, for each deletion that was watched beside live objects.
    survivors_watched: BTreeSet<bool>,
}

impl<'s> Case<'s> {
    fn new(session: &'s mut Session, sample: Sample, variant: Variant) -> Self {
        Self {
            session,
            sample,
            variant,
            namespace: None,
            needs: Vec::new(),
            held: Vec::new(),
            log_before: String::new(),
            uncleared: None,
            missed_deadline: false,
            survivors_watched: BTreeSet::new(),
        }
    }

    /// An administrator's client, for steps that have no verb.
    #[deprecated(note = "it ties you to this crate's version of kube; use `get`, `apply`, or a client on `kubeconfig`")]
    pub fn api(&self) -> &Api {
        &self.session.api
    }

    /// An administrator's kubeconfig, for steps that have no verb.
    pub fn kubeconfig(&self) -> &Path {
        self.session.cluster.kubeconfig()
    }

    /// Reads an object from the API server.
    pub async fn get(&self, object: &ObjectRef) -> Flow<Option<Value>> {
        Ok(self.session.api.get(object).await?)
    }

    /// Creates or changes an object with server-side apply.
    pub async fn apply(&self, object: &Value) -> Flow {
        self.session.admitted(|| self.session.api.apply(object)).await?;
        Ok(())
    }

    /// Adds a line to the report that fails nothing.
    pub fn note(&mut self, text: impl Into<String>) {
        self.step(Step::Note { text: text.into() });
    }

    /// Records why the case cannot pass, and lets it go on.
    pub(crate) fn limit(&self, cause: impl Into<String>) {
        self.step(Step::limitation(cause));
    }

    /// Whether the case already cannot pass.
    pub(crate) fn is_in_doubt(&self) -> bool {
        self.session
            .steps
            .lock()
            .iter()
            .any(|(_, step)| matches!(step, Step::Limitation { .. } | Step::Unfinished { .. }))
    }

    /// From here on a hang is only a warning, for this reason.
    pub(crate) fn tolerate_hangs(&self, reason: impl Into<String>) {
        self.step(Step::Lenient { reason: reason.into(), everything: false });
    }

    /// From here on every finding is only a warning, for this reason.
    pub(crate) fn tolerate_everything(&self, reason: impl Into<String>) {
        self.step(Step::Lenient { reason: reason.into(), everything: true });
    }

    /// Records that something which should work in any cluster has failed.
    pub(crate) fn record_failure(&self, object: ObjectRef, cause: String) {
        self.step(Step::Unhealthy { object, cause });
    }

    /// Marks a point at which the rules judge the state of the cluster.
    pub(crate) async fn checkpoint(&mut self, at: Checkpoint) -> Flow {
        self.session.complete_journal().await?;
        self.step(Step::Checkpoint { at });
        Ok(())
    }

    pub(crate) fn config(&self) -> &Config {
        &self.session.setup.config
    }

    pub(crate) fn timeouts(&self) -> Timeouts {
        self.config().timeouts
    }

    fn step(&self, step: Step) {
        self.session.step(step);
    }

    /// Asks a question of the journal so far.
    async fn ask<T>(&self, question: impl FnOnce(&Model) -> T) -> Flow<T> {
        let journal = self.session.journal().await?;
        Ok(question(&Model::of(&journal)))
    }
}
