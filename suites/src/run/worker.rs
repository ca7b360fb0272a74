//! Runs cases and control runs on one cluster, one after the other.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use orphanproof_harness::Result;
use orphanproof_harness::kube::object::ObjectRef;

use super::Options;
use super::dispatch::{CaseRun, Work};
use super::planning::Planned;
use super::questions::Question;
use crate::case::{Briefing, Case, Stop};
use crate::cluster::{Session, Setup};
use crate::journal::{ControlRun, FORMAT_VERSION, Header, Journal, Step, millis};
use crate::model::Model;
use crate::outcome::RunInfo;
use crate::plan::{Start, Variant};
use crate::reference::Lifecycle;

pub(super) struct Worker {
    pub session: Session,
    /// Whether a case has begun and has no journal yet.
    is_in_a_case: bool,
}

impl Work for Worker {
    async fn run(&mut self, planned: &Planned, variant: &Variant, briefing: &Briefing<'_>) -> Result<CaseRun> {
        let session = &mut self.session;
        session.bring_to(variant.start, &planned.sample.name).await?;
        if planned.needs_injector() {
            session.set_up_injector().await?;
        }
        session.begin_case().await?;
        planned.describe(&mut session.header);
        self.is_in_a_case = true;
        let controller_age = session.controllers_started.elapsed();
        let mut case = Case::new(session, briefing, planned.sample.clone(), variant.clone());
        case.mark_log().await;
        let mut flow = (planned.scenario.script)(&mut case).await;
        if !matches!(flow, Err(Stop::Broke(_))) {
            flow = case.record_complaint().await.and(flow);
        }
        // A case that deletes an owner early does not see for itself that the operator never finishes.
        let unfinished = case.reference().and_then(|reference| reference.unfinished.clone());
        let (stages, mut lifecycle) = case.into_results();
        if let Err(Stop::NoWork(cause)) = &flow {
            lifecycle.no_work = Some(cause.clone());
        }
        if let Err(stop) = flow {
            let step = last_step(stop, &mut session.header)?;
            session.step(step);
        }
        if Model::of(&session.journal_as_is()).owners().any(|owner| owner.settled.is_none()) {
            unfinished.into_iter().for_each(|cause| session.step(Step::limitation(cause)));
        }
        let journal = session.fit_to_store(session.journal_as_is())?;
        self.is_in_a_case = false;
        Ok(CaseRun { stages, controller_age, lifecycle: Lifecycle { journal, ..lifecycle } })
    }

    async fn run_control(&mut self, question: &Question, options: &Options) -> Result<Option<ControlRun>> {
        let (session, Question { stages, sample, window }) = (&mut self.session, question);
        session.restart_without_owners(stages[0].release, &sample.name).await?;
        "control run".clone_into(&mut session.header.case);
        let tell = |event| options.tell(event);
        let briefing = Briefing::empty(&tell);
        let variant = Variant { start: Start::on(stages[0].release), ..Variant::default() };
        let mut case = Case::new(session, &briefing, sample.clone(), variant);
        let flow = async {
            case.set_up_sample().await?;
            for (position, stage) in stages.iter().enumerate() {
                if position > 0 {
                    case.switch_to(stage.release).await?;
                }
                case.let_pass(*window, Instant::now(), "what the operator does with no owner").await;
            }
            Ok(())
        }
        .await;
        if let Err(stop) = flow {
            return last_step(stop, &mut session.header).map(|_| None);
        }
        let mut journal = session.complete_journal().await?;
        journal.redact(&session.recorder.redactor()?);
        Ok(Some(Model::of(&journal).as_control_run(millis(*window))))
    }
}

/// The step that says why a case has stopped. An error is for the run, and for no journal.
fn last_step(stop: Stop, header: &mut Header) -> Result<Step> {
    header.inapplicable = matches!(stop, Stop::Inapplicable(_));
    match stop {
        Stop::Broke(error) => Err(error),
        Stop::Overdue => Ok(Step::EndedEarly),
        Stop::Skip(reason) | Stop::Inapplicable(reason) => Ok(Step::Skipped { reason }),
        Stop::Doubt(cause) | Stop::NoWork(cause) => Ok(Step::limitation(cause)),
    }
}

/// A journal that says only why a case did not run.
pub(super) fn not_run(planned: &Planned, stop: Stop) -> Result<CaseRun> {
    let mut case_run = CaseRun::default();
    let journal = &mut case_run.lifecycle.journal;
    planned.describe(&mut journal.header);
    journal.header.format_version = FORMAT_VERSION;
    let step = last_step(stop, &mut journal.header)?;
    journal.append(step);
    Ok(case_run)
}

impl Worker {
    /// Gets a cluster and starts recording it.
    pub async fn open(setup: Arc<Setup>) -> Result<Self> {
        Ok(Self { session: Session::open(setup).await?, is_in_a_case: false })
    }

    /// The journal of the case that `cause` has cut off, if one had begun.
    pub fn cut_off(&self, cause: &str) -> Result<Option<Journal>> {
        self.session.step(Step::limitation(cause));
        self.is_in_a_case.then(|| self.session.fit_to_store(self.session.journal_as_is())).transpose()
    }

    /// Adds what this cluster was to a run's description, and returns its notes.
    pub fn describe(&self, info: &mut RunInfo) -> BTreeSet<String> {
        let session = &self.session;
        info.kubernetes_version = Some(session.kubernetes_version.clone());
        info.images.extend(session.images.clone().into_iter().chain(session.setup.tools.images().digests()));
        info.kinds_installed = session.kinds_installed.iter().cloned().collect();
        info.simulated.extend(session.simulations());
        info.kinds_not_created.clone_from(&session.kinds_creatable);
        let rbac = "A controller has no workload in the install and ran as cluster-admin, so its RBAC was not tested.";
        let notes = session.notes.iter().cloned().chain(session.is_rbac_untested.then(|| rbac.to_owned()));
        let of_node = session.cluster.node().map(|node| node.notes()).unwrap_or_default();
        notes.chain(session.refusal_notes()).chain(of_node).collect()
    }

    /// What each controller and Job has printed, with no Secret in it.
    pub async fn logs(&mut self) -> Result<Vec<(ObjectRef, String)>> {
        let redactor = self.session.recorder.redactor()?;
        let logs = [self.session.controllers.logs().await, self.session.controllers.job_logs()].concat();
        Ok(logs.into_iter().map(|(workload, text)| (workload, redactor.text(&text))).collect())
    }
}
