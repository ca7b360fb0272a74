//! Runs cases and experiments on one cluster, one after the other.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use orphanproof_harness::Result;
use orphanproof_harness::cluster::Cluster;
use orphanproof_harness::config::Sample;
use orphanproof_harness::kube::object::ObjectRef;
use orphanproof_harness::record::Recorder;

use super::knowledge::SampleKey;
use super::overdue::Setting;
use super::session::{LateResult, Mode, Restart, Session, Setup};
use super::trace;
use super::{Case, Flow, Script, Stop};
use crate::journal::{Journal, Step, What, millis};
use crate::model::Model;
use crate::model::history::Position;
use crate::model::vocabulary::hash_unneeded_words;
use crate::model::work::Work;
use crate::outcome::{RunInfo, VersionPair};
use crate::plan::{CURRENT, NotRun, Start, Trace, Variant};

/// A control run lasts at least this much longer than the controllers had run when they made what it is to explain.
const CONTROL_MARGIN: Duration = Duration::from_secs(3);

/// A case, before it runs.
#[derive(Clone)]
pub(crate) struct Planned {
    pub id: String,
    pub scenario: &'static str,
    pub script: Script,
    pub sample: Sample,
    pub variant: Result<Variant, NotRun>,
    pub versions: Option<VersionPair>,
    /// Whether it creates the sample and deletes it, and does nothing else.
    pub is_plain: bool,
    /// Whether it may run while an earlier case's deletion is still being watched.
    pub may_overlap: bool,
    pub needs_injector: bool,
}

impl Planned {
    pub fn is_at_fault_point(&self) -> bool {
        self.variant.as_ref().is_ok_and(|variant| variant.point.is_some())
    }

    pub(super) fn setting(&self) -> Setting {
        let variant = self.variant.as_ref().ok();
        Setting {
            scenario: self.scenario,
            way: variant.map(|variant| variant.way).unwrap_or_default(),
            subject: variant.map(|variant| variant.subject.clone()).unwrap_or_default(),
            phase: variant.and_then(|variant| variant.point.as_ref()).map(|point| point.phase),
            is_plain: self.is_plain,
        }
    }

    /// The plain case, which also records its lifecycle for the sample's trace.
    pub fn traced(self) -> Self {
        Self { script: |case| Box::pin(case.record_cycle()), needs_injector: true, ..self }
    }
}

/// A case that has run.
#[derive(Clone)]
pub(crate) struct CaseRun {
    /// Fit to be judged and stored.
    pub journal: Journal,
    /// The releases that it went through, in order.
    pub releases: Vec<usize>,
    /// The release that its first owner was made on, and its sample.
    pub key: SampleKey,
    /// What its first owner had got, if another worker was still watching for delayed work then.
    pub provisional_work: Option<Work>,
    /// How long the controllers had run when it began.
    pub controller_age: Duration,
}

impl CaseRun {
    /// Whether a wait ended early because another case had been left with the same.
    pub fn has_ended_early(&self) -> bool {
        self.journal.entries.iter().any(|entry| matches!(entry.what, What::Step(Step::KnownCause)))
    }

    /// How long the controllers had run at a position of the journal.
    fn controller_age_at(&self, at: Position) -> Duration {
        let model = Model::of(&self.journal);
        match model.steps.iter().rfind(|(position, step)| *position < at && step.starts_controllers()) {
            Some((start, _)) => model.time_between(*start, at),
            None => self.controller_age + Duration::from_millis(model.millis_at(at)),
        }
    }
}

pub(crate) struct Worker {
    session: Session,
    /// Whether a case has begun and the cluster has not been reset since.
    needs_reset: bool,
    controller_age: Duration,
}

impl Worker {
    /// Gets a cluster and starts recording it.
    pub async fn open(setup: Arc<Setup>) -> Result<Self> {
        Ok(Self { session: Session::open(setup).await?, needs_reset: false, controller_age: Duration::ZERO })
    }

    /// Loads images, and installs the prerequisites and the operator.
    pub async fn prepare(&mut self) -> Result<()> {
        self.session.prepare().await
    }

    pub fn cluster(&self) -> &Arc<dyn Cluster> {
        &self.session.cluster
    }

    pub fn recorder(&self) -> &Arc<Recorder> {
        &self.session.recorder
    }

    /// Whether the cluster is as a case has left it.
    pub fn has_run_a_case(&self) -> bool {
        self.needs_reset
    }

    /// Whether a controller has exited since its Pod was made.
    pub fn has_restarted_controller(&self) -> bool {
        self.session.controllers.has_restarted()
    }

    /// Runs a case's script. Whatever happens, the journal tells.
    ///
    /// With `has_successor`, a case follows that may run while this one's deletion is watched.
    pub async fn run(&mut self, planned: &Planned, has_successor: bool) -> Result<CaseRun> {
        let (setup, key) = (Arc::clone(&self.session.setup), (CURRENT, planned.sample.name.clone()));
        // The watch for delayed work would lengthen any case, so the shortest takes it before another worker can.
        let is_watcher = planned.is_plain && setup.knowledge.lock().of(&key).creation.claim();
        let may_be_provisional = !setup.keep && !is_watcher;
        let mode = Mode { may_be_provisional, may_defer_watch: has_successor && planned.may_overlap };
        let case_run = self.run_in(planned, mode).await;
        if is_watcher {
            setup.knowledge.lock().of(&key).creation.give_up();
        }
        case_run
    }

    /// Runs a case that is not reported, in order to learn from it.
    pub async fn run_unreported(&mut self, planned: &Planned) -> Result<CaseRun> {
        self.run_in(planned, Mode::default()).await
    }

    async fn run_in(&mut self, planned: &Planned, mode: Mode) -> Result<CaseRun> {
        if let Some(variant) = self.begin(planned, mode).await? {
            let flow = (planned.script)(&mut Case::new(&mut self.session, planned.sample.clone(), variant)).await;
            self.conclude(flow)?;
        }
        self.end(planned.is_plain)
    }

    /// A sample's trace, or else the lifecycle that gave none. It runs only those that the run still lacks.
    pub async fn trace(&mut self, plain: Planned) -> Result<Result<Trace, CaseRun>> {
        let (key, planned) = ((CURRENT, plain.sample.name.clone()), plain.traced());
        loop {
            let case_run = self.run_unreported(&planned).await?;
            if !self.session.has_recorded_cycle {
                return Ok(Err(case_run));
            }
            if let [.., one, other] = &self.session.setup.knowledge.lock().of(&key).cycles[..]
                && trace::can_compare([one, other])
            {
                return Ok(Ok(trace::compare([one, other], self.session.injection())));
            }
        }
    }

    /// Runs the releases and needs of a case with no owner, for long enough to see whether the operator makes the
    /// writes of `questions` anyway.
    pub async fn run_control(
        &mut self,
        sample: &Sample,
        case_run: &CaseRun,
        questions: &[(Position, String)],
    ) -> Result<()> {
        let age = questions.iter().map(|(at, _)| case_run.controller_age_at(*at)).max().unwrap_or_default();
        let window = age + (age / 2).min(self.session.setup.config.timeouts.late_work).max(CONTROL_MARGIN);
        let (session, first) = (&mut self.session, case_run.releases[0]);
        session.reset(Restart::Later).await?;
        session.enter("", &sample.name, Mode::default());
        if session.switched || first != session.release {
            session.install_afresh(first).await?;
        } else {
            session.begin().await?;
            session.start_controllers().await?;
        }
        self.needs_reset = true;
        let mut case = Case::new(session, sample.clone(), Variant::default());
        let flow = async {
            case.stage().await?;
            for (stage, release) in case_run.releases.iter().enumerate() {
                if stage > 0 {
                    case.switch_to(*release).await?;
                }
                case.within(window, || false).await;
            }
            Ok(())
        }
        .await;
        if self.conclude(flow)?.is_some() {
            let mut journal = self.session.complete_journal().await?;
            journal.redact(&self.session.recorder.redactor()?);
            let control = Model::of(&journal).as_control_run(millis(window));
            self.session.setup.knowledge.lock().add_control(&case_run.releases, &sample.name, control);
        }
        Ok(())
    }

    /// Brings the cluster to where the case starts, and returns its variant if it is to run.
    async fn begin(&mut self, planned: &Planned, mode: Mode) -> Result<Option<Variant>> {
        let start = planned.variant.as_ref().ok().map(|variant| variant.start);
        let release = if let Some(Start::Previous(release)) = start { release } else { CURRENT };
        let key = (release, planned.sample.name.clone());
        let no_work_reason = self.session.setup.knowledge.lock().of(&key).no_work_reason.clone();
        let start = start.filter(|_| no_work_reason.is_none());
        // A watch keeps its namespace, which another sample's owner may write to as to every other.
        if start.is_some() && (!planned.may_overlap || self.session.watches_another_sample(&key)) {
            self.session.conclude_watches().await?;
        }
        self.reset().await?;
        let session = &mut self.session;
        session.remove_unwatched_needs().await?;
        match start {
            Some(Start::Installed) if session.switched => session.install_afresh(CURRENT).await?,
            Some(Start::Fresh) => session.install_afresh(CURRENT).await?,
            Some(Start::Previous(release)) => session.install_afresh(release).await?,
            Some(Start::Bare) => session.wipe().await?,
            Some(Start::Installed) | None => {}
        }
        if planned.needs_injector && start.is_some() {
            session.set_up_injector().await?;
        }
        session.begin().await?;
        session.visited = vec![release];
        session.enter(&planned.id, &planned.sample.name, mode);
        session.setting = planned.setting();
        (self.needs_reset, self.controller_age) = (true, session.controllers_started.elapsed());
        let header = &mut session.header;
        planned.scenario.clone_into(&mut header.scenario);
        header.versions.clone_from(&planned.versions);
        (header.at_fault_point, header.inapplicable) = (planned.is_at_fault_point(), false);
        // A sample's promises are about the release under test.
        let promises = Some(&planned.sample).filter(|_| release == CURRENT);
        header.finalizers = promises.map(|sample| sample.finalizers.clone()).unwrap_or_default();
        header.terminating = promises.and_then(|sample| sample.terminating.clone());
        match (&planned.variant, no_work_reason) {
            (Err(not_run), _) => self.conclude(Err(Stop::not_run(not_run.clone()))),
            (Ok(_), Some(cause)) => self.conclude(Err(Stop::Doubt(cause))),
            (Ok(variant), None) => Ok(Some(variant.clone())),
        }
    }

    /// Journals why a script has stopped, if it has.
    fn conclude<T>(&mut self, flow: Flow<T>) -> Result<Option<T>> {
        let step = match flow {
            Ok(value) => return Ok(Some(value)),
            Err(Stop::Broke(error)) => return Err(error),
            Err(Stop::Overdue) => Step::EndedEarly,
            Err(Stop::Skip(reason)) => Step::Skipped { reason },
            Err(Stop::Inapplicable(reason)) => {
                self.session.header.inapplicable = true;
                Step::Skipped { reason }
            }
            Err(Stop::Doubt(cause)) => Step::limitation(cause),
            Err(Stop::Lifeless(cause)) => {
                self.session
                    .learned(|learned| learned.no_work_reason = learned.usual_work().is_none().then(|| cause.clone()));
                Step::limitation(cause)
            }
        };
        self.session.step(step);
        Ok(None)
    }

    /// Learns from the case that has just run, and remembers the owners that it deleted.
    fn end(&mut self, is_plain: bool) -> Result<CaseRun> {
        let session = &mut self.session;
        let recorded = session.journal_as_is();
        let model = Model::of(&recorded);
        let sample = session.sample.clone();
        session.served.extend(model.owners().next().map(|_| sample.clone()));
        let made_on = model.owners().next().map_or(0, |owner| {
            let is_switch =
                |(at, step): &&(Position, &Step)| *at < owner.first().at && matches!(step, Step::Switching { .. });
            model.steps.iter().filter(is_switch).count().saturating_sub(1).min(session.visited.len() - 1)
        });
        let key = (session.visited[made_on], sample.clone());
        // A case that deletes an owner early does not see for itself that the operator never finishes.
        let is_waited_for = model.owners().all(|owner| owner.settled.is_some());
        let unfinished =
            session.setup.knowledge.lock().of(&key).usual_work().and_then(|usual| usual.unfinished.clone());
        unfinished.filter(|_| !is_waited_for).into_iter().for_each(|cause| session.step(Step::limitation(cause)));
        session.remember_departed(&model);
        let mut journal = self.journal()?;
        let session = &mut self.session;
        let mut knowledge = session.setup.knowledge.lock();
        knowledge.learn(&journal, &key, is_plain, &session.id);
        knowledge.annotate_names(&mut journal.header, &session.visited, &sample);
        let (releases, provisional_work) =
            (session.visited.clone(), session.provisional_work.take().map(|usual| usual.work));
        Ok(CaseRun { journal, releases, key, provisional_work, controller_age: self.controller_age })
    }

    /// The journal so far, fit to be judged and stored.
    fn journal(&self) -> Result<Journal> {
        let mut journal = self.session.journal_as_is();
        if let Some(manager) = self.session.recorder.ambiguous_managers().first() {
            journal.append(Step::limitation(format!(
                "the field manager {manager:?} acts for the operator, and also made objects while no owner was there; \
                 list it under `fieldManagers` if only the operator uses it, or use a cluster with an audit log"
            )));
        }
        let redactor = self.session.recorder.redactor()?;
        journal.redact(&redactor);
        hash_unneeded_words(&mut journal, |word| redactor.hash_word(word));
        Ok(journal)
    }

    /// The journal of the case that `cause` has cut off, if one had begun.
    pub fn cut_off(&self, cause: &str) -> Result<Option<Journal>> {
        self.session.step(Step::limitation(cause));
        self.needs_reset.then(|| self.journal()).transpose()
    }

    /// Undoes the last case. It comes before the next, since a cluster of our own needs none after its last.
    pub async fn reset(&mut self) -> Result<()> {
        if self.needs_reset {
            self.session.reset(Restart::IfNeeded).await?;
            self.needs_reset = false;
        }
        Ok(())
    }

    /// Undoes the last case and restarts the controllers, so that the next case finds what it would find alone.
    pub async fn start_over(&mut self) -> Result<()> {
        self.session.reset(Restart::Always).await?;
        self.needs_reset = false;
        Ok(())
    }

    /// Waits until the deletions of earlier cases have been watched for their whole window.
    pub async fn conclude_watches(&mut self) -> Result<()> {
        self.session.conclude_watches().await
    }

    /// Gives up the watches that overlapped with the last case, and returns whether there were any.
    pub fn abandon_watches(&self) -> bool {
        self.session.abandon_watches()
    }

    /// What has come to light about earlier cases.
    pub fn take_late_results(&self) -> Vec<LateResult> {
        self.session.take_late_results()
    }

    /// Lets the operator remove what the last case has left it.
    pub async fn finalize_last_case(&mut self) {
        if self.needs_reset {
            self.session.finalize_last_case().await;
        }
    }

    /// Adds what this cluster was to a run's description, and returns its notes.
    pub fn describe(&self, info: &mut RunInfo) -> BTreeSet<String> {
        let session = &self.session;
        info.kubernetes_version = Some(session.kubernetes_version.clone());
        info.images.extend(session.images.clone());
        info.kinds_installed = session.kinds_installed.iter().cloned().collect();
        info.simulated.extend(session.simulations());
        session.notes.iter().cloned().chain(session.refusal_notes()).collect()
    }

    /// What each controller has printed, with no Secret in it.
    pub async fn logs(&mut self) -> Result<Vec<(ObjectRef, String)>> {
        let redactor = self.session.recorder.redactor()?;
        let logs = self.session.controllers.logs().await;
        Ok(logs.into_iter().map(|(workload, text)| (workload, redactor.text(&text))).collect())
    }

    /// Leaves a cluster that is not ours as it was found.
    pub async fn close(&mut self) -> Result<()> {
        self.session.close(self.needs_reset).await
    }
}
