//! Acts on a cluster and records what happens. [`Case`] has the verbs that scenarios are written in.

mod cleanup;
mod clearing;
mod complaint;
mod creation;
mod expectations;
mod faults;
mod fresh;
mod holds;
mod lifecycle;
mod observations;
mod outage;
mod probe;
mod readiness;
mod releases;
mod waiting;

use std::collections::BTreeMap;
use std::path::Path;

pub(crate) use faults::Trap;
use futures::future::BoxFuture;
pub(crate) use holds::Turn;
use orphanproof_harness::config::{Config, Sample, Timeouts};
use orphanproof_harness::kube::api::ApiResult;
pub(crate) use orphanproof_harness::kube::api::Propagation;
use orphanproof_harness::kube::object::ObjectRef;
use serde_json::Value;

use crate::cluster::Session;
pub(crate) use crate::journal::{Checkpoint, Role};
use crate::journal::{Journal, Step};
use crate::model::Model;
use crate::outcome::Event;
pub use crate::plan::Stop;
use crate::plan::{SampleKey, Variant};
pub(crate) use crate::reference::pace::Quiet;
use crate::reference::{Experiments, Lifecycle, Reference};

/// The result of a verb, and of a scenario.
pub type Flow<T = ()> = Result<T, Stop>;

/// Leaves a refusal of the API server to the caller. A request with no answer ends the case.
pub(crate) fn answered<T>(result: ApiResult<T>) -> Flow<ApiResult<T>> {
    match result {
        Err(error) if error.code.is_none() => Err(error.into()),
        answer => Ok(answer),
    }
}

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

/// What a case gets from its run.
pub(crate) struct Briefing<'r> {
    /// As they were when the case began.
    pub experiments: Experiments,
    /// Whether an earlier attempt has shown a surplus, which now gets a whole deadline to go.
    pub awaits_surplus: bool,
    /// Whether all that is left at the end of a journal has already outlived a whole deadline in this run.
    pub is_known: &'r (dyn Fn(Journal, &[SampleKey], Checkpoint) -> bool + Sync),
    pub tell: &'r (dyn Fn(Event) + Sync),
}

impl<'r> Briefing<'r> {
    /// For a case outside the ledger, which no other case bears on.
    pub fn empty(tell: &'r (dyn Fn(Event) + Sync)) -> Self {
        Self { experiments: Experiments::default(), awaits_surplus: false, is_known: &|_, _, _| false, tell }
    }
}

/// One run of a scenario on one sample. Everything done through it goes into the journal.
pub struct Case<'s> {
    pub(crate) session: &'s mut Session,
    briefing: &'s Briefing<'s>,
    pub(crate) sample: Sample,
    pub(crate) variant: Variant,
    /// The releases that the case has gone through, each with its sample that stands for this one.
    stages: Vec<SampleKey>,
    /// What a reference would take from this case, less its journal.
    observed: Lifecycle,
    /// The namespace that the harness made for this case.
    pub(crate) namespace: Option<String>,
    /// The UID of each need, and its manifest.
    pub(crate) needs: Vec<(String, Value)>,
    held: Vec<holds::Held>,
    /// Each controller's log as it was when the case began, or before its last deletion.
    log_before: BTreeMap<ObjectRef, String>,
    /// The last checkpoint, if it found something that has yet to be cleared away.
    uncleared: Option<Checkpoint>,
    /// Whether the last cleanup ran out of time.
    pub(crate) has_missed_deadline: bool,
}

impl<'s> Case<'s> {
    /// For the journal that the session has just begun.
    pub(crate) fn new(session: &'s mut Session, briefing: &'s Briefing<'s>, sample: Sample, variant: Variant) -> Self {
        let release = variant.start.release();
        let mut case = Self {
            session,
            briefing,
            sample,
            variant,
            stages: Vec::new(),
            observed: Lifecycle::default(),
            namespace: None,
            needs: Vec::new(),
            held: Vec::new(),
            log_before: BTreeMap::new(),
            uncleared: None,
            has_missed_deadline: false,
        };
        case.enter_release(release);
        case
    }

    /// The releases that the case went through, and what a reference would take from it.
    pub(crate) fn into_results(self) -> (Vec<SampleKey>, Lifecycle) {
        (self.stages, self.observed)
    }

    fn enter_release(&mut self, release: usize) {
        self.stages.push(SampleKey::of(self.config(), release, &self.sample));
        self.briefing.experiments.annotate(&mut self.session.header, &self.stages);
    }

    /// The reference of the sample on the release that runs. Plain lifecycles and late work begin without one.
    pub(crate) fn reference(&self) -> Option<&'s Reference> {
        self.briefing.experiments.reference(self.stages.last()?).map(AsRef::as_ref)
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
        self.session.has_step(|step| matches!(step, Step::Limitation { .. } | Step::Unfinished { .. }))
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

    pub(crate) fn step(&self, step: Step) {
        self.session.step(step);
    }

    /// Asks a question of the journal so far.
    pub(crate) async fn ask<T>(&self, question: impl FnOnce(&Model) -> T) -> Flow<T> {
        let journal = self.session.journal().await?;
        Ok(question(&Model::of(&journal)))
    }
}
