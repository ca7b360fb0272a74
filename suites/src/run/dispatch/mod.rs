//! Hands cases to workers: references first, then the cases that read them, and last control runs and further attempts.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use orphanproof_harness::Result;
use orphanproof_harness::config::{Config, Sample};
use parking_lot::Mutex;

use super::ledger::Ledger;
use super::planning::{self, Planned};
use super::questions::Question;
use super::queue::Queue;
use super::worker::not_run;
use super::{Options, attempts, shards};
use crate::case::Briefing;
use crate::journal::ControlRun;
use crate::model::list;
use crate::outcome::{Estimate, Event, Verdict};
use crate::plan::{CURRENT, Purpose, SampleKey, Stop, Variant};
use crate::reference::{Lifecycle, Reference};
use crate::scenarios::{Cases, Scenario};

/// How often a worker with nothing to do looks at the queue.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// What a worker does with its cluster.
pub(super) trait Work {
    /// Runs a case's script. Whatever the operator does, the journal tells.
    async fn run(&mut self, planned: &Planned, variant: &Variant, briefing: &Briefing<'_>) -> Result<CaseRun>;

    /// Runs the releases and needs of a question with no owner. `None` if the needs could not be made.
    async fn run_control(&mut self, question: &Question, options: &Options) -> Result<Option<ControlRun>>;
}

/// A case that has run.
#[derive(Default)]
pub(super) struct CaseRun {
    /// Its journal is fit to be judged and stored.
    pub lifecycle: Lifecycle,
    /// The releases that it went through, in order.
    pub stages: Vec<SampleKey>,
    /// How long the controllers had run when it began.
    pub controller_age: Duration,
}

pub(super) struct Dispatcher<'r> {
    config: &'r Config,
    options: &'r Options,
    scenarios: &'r [Scenario],
    state: Mutex<State<'r>>,
}

struct State<'r> {
    ledger: Ledger<'r>,
    queue: Queue,
    /// The first lifecycle of each reference that lacks its second.
    first_lifecycles: BTreeMap<SampleKey, Lifecycle>,
    workers: usize,
    /// The worker whose cluster is kept.
    kept: Option<usize>,
}

impl<'r> Dispatcher<'r> {
    /// `declared` are the cases that follow from the configuration.
    pub fn new(
        config: &'r Config,
        options: &'r Options,
        scenarios: &'r [Scenario],
        declared: Vec<Planned>,
        ledger: Ledger<'r>,
        queue: Queue,
    ) -> Self {
        let state = Mutex::new(State { ledger, queue, first_lifecycles: BTreeMap::new(), workers: 0, kept: None });
        let dispatcher = Self { config, options, scenarios, state };
        dispatcher.enqueue(&shards::deal_by_time(&declared, options.shard, config.timeouts), declared);
        dispatcher
    }

    pub fn with_ledger<T>(&self, access: impl FnOnce(&mut Ledger<'r>) -> T) -> T {
        access(&mut self.state.lock().ledger)
    }

    pub fn into_ledger(self) -> Ledger<'r> {
        self.state.into_inner().ledger
    }

    pub fn kept(&self) -> Option<usize> {
        self.state.lock().kept
    }

    /// Whether a case could begin now. `None` once no case is left to begin.
    pub fn has_a_case_ready(&self) -> Option<bool> {
        let state = self.state.lock();
        (state.kept.is_none() && !state.queue.is_exhausted()).then(|| state.queue.has_a_case_ready())
    }

    /// `own` says of each case whether it is this shard's.
    fn enqueue(&self, own: &[bool], cases: Vec<Planned>) {
        let State { ledger, queue, .. } = &mut *self.state.lock();
        cases.iter().zip(own).for_each(|(case, is_own)| ledger.plan(case, *is_own));
        queue.extend(cases.into_iter().zip(own).filter_map(|(case, is_own)| is_own.then_some(case)).collect());
        ledger.announce();
    }

    /// Runs cases on a worker until none is left.
    pub async fn serve(&self, index: usize, worker: &mut impl Work) -> Result<()> {
        self.state.lock().workers += 1;
        while self.has_a_case_ready().is_some() {
            let Some(planned) = self.next_case(index) else {
                tokio::time::sleep(POLL_INTERVAL).await;
                continue;
            };
            self.options.tell(Event::CaseStarted(planned.id.clone()));
            self.tell_estimate();
            let lifecycle = self.attempt(worker, &planned).await?;
            self.keep_if_asked(index, worker, &planned).await?;
            if planned.purpose() == Purpose::Reference && self.kept().is_none() {
                self.add_lifecycle(worker, &planned, lifecycle).await?;
            }
            self.state.lock().queue.end(index);
            self.tell_estimate();
        }
        Ok(())
    }

    fn next_case(&self, index: usize) -> Option<Planned> {
        let State { queue, ledger, .. } = &mut *self.state.lock();
        let left_out = queue.drop_unfitting();
        if !left_out.is_empty() {
            ledger.info.over_time_limit.extend(left_out.into_iter().map(|planned| planned.id));
            ledger.announce();
        }
        queue.begin(index)
    }

    fn tell_estimate(&self) {
        let estimate = {
            let State { queue, workers, .. } = &*self.state.lock();
            let is_traced = |planned: &Planned| planned.variant.as_ref().is_ok_and(|variant| variant.is_traced);
            Estimate {
                cases: queue.unfinished().count(),
                time: queue.time_left(*workers),
                is_lower_bound: queue.unfinished().any(is_traced),
            }
        };
        self.options.tell(Event::Estimate(estimate));
    }

    /// Runs a case once more, and records that.
    async fn attempt(&self, worker: &mut impl Work, planned: &Planned) -> Result<Lifecycle> {
        let (experiments, number) =
            self.with_ledger(|ledger| (ledger.experiments.clone(), ledger.attempts_at(&planned.id).len() + 1));
        let no_work = planned.references.iter().find_map(|key| experiments.reference(key)?.no_work.clone());
        let attempt = Planned { id: attempts::id_of(&planned.id, number), ..planned.clone() };
        let case_run = match (&planned.variant, no_work) {
            (Err(stop), _) => not_run(&attempt, stop.clone())?,
            (Ok(_), Some(cause)) => not_run(&attempt, Stop::NoWork(cause))?,
            (Ok(variant), None) => {
                // Only a reference tells how long a cleanup that works may take.
                let may_end_early = planned.references.iter().all(|key| experiments.reference(key).is_some());
                let briefing = Briefing {
                    experiments,
                    awaits_surplus: self.with_ledger(|ledger| ledger.lacks_deadline(&planned.id)),
                    is_known: &|journal, stages, checkpoint| {
                        may_end_early
                            && self.with_ledger(|ledger| ledger.has_outlived_a_deadline(journal, stages, checkpoint))
                    },
                    tell: &|event| self.options.tell(event),
                };
                worker.run(&attempt, variant, &briefing).await?
            }
        };
        self.with_ledger(|ledger| ledger.record(planned, &case_run))?;
        Ok(case_run.lifecycle)
    }

    /// Stops the run at a case that the user wants to look at.
    async fn keep_if_asked(&self, index: usize, worker: &mut impl Work, planned: &Planned) -> Result<()> {
        let Some(least) = self.options.keep else { return Ok(()) };
        let is_of_interest = || {
            let result = self.with_ledger(|ledger| ledger.result_of(&planned.id)).unwrap_or_default();
            result.verdict >= Verdict::Inconclusive || result.findings.iter().any(|found| found.severity >= least)
        };
        // A control run may clear the case. It also removes what the user wants to look at.
        if is_of_interest()
            && (self.explain(worker, planned).await? || self.with_ledger(|ledger| ledger.lacks_deadline(&planned.id)))
        {
            self.attempt(worker, planned).await?;
        }
        if is_of_interest() {
            let State { kept, ledger, .. } = &mut *self.state.lock();
            kept.get_or_insert(index);
            if let [_, .., last] = ledger.attempts_at(&planned.id)[..] {
                let left = list(last.findings.iter().map(|finding| &finding.object));
                ledger.notes.insert(format!(
                    "The kept cluster shows a second attempt at {}, which left {}.",
                    planned.id,
                    if left.is_empty() { "nothing" } else { &left }
                ));
            }
        }
        Ok(())
    }

    /// With the second lifecycle, makes the reference and plans the cases that come from its trace.
    async fn add_lifecycle(&self, worker: &mut impl Work, planned: &Planned, lifecycle: Lifecycle) -> Result<()> {
        let key = &planned.references[0];
        let lifecycles = {
            let State { first_lifecycles, ledger, .. } = &mut *self.state.lock();
            match first_lifecycles.remove(key) {
                _ if ledger.experiments.reference(key).is_some() => return Ok(()),
                None if lifecycle.no_work.is_none() => {
                    first_lifecycles.insert(key.clone(), lifecycle);
                    return Ok(());
                }
                first => Vec::from_iter(first.into_iter().chain([lifecycle])),
            }
        };
        // Every case would wait for start-up work that had passed for the owner's, so this control run cannot be last.
        self.explain(worker, planned).await?;
        let control = self.with_ledger(|ledger| ledger.experiments.control(&planned.references).cloned());
        let reference = Arc::new(Reference::of(lifecycles, control.as_ref()));
        self.with_ledger(|ledger| ledger.learn(|known| known.add_reference(key.clone(), Arc::clone(&reference))))?;
        if key.release == CURRENT { self.plan_from_trace(&reference, &planned.sample) } else { Ok(()) }
    }

    fn plan_from_trace(&self, reference: &Reference, sample: &Sample) -> Result<()> {
        for scenario in self.scenarios.iter().filter(|scenario| matches!(scenario.cases, Cases::Traced(_))) {
            let (cases, over_cap) = planning::traced(self.config, self.options, scenario, sample, reference.trace())?;
            self.with_ledger(|ledger| ledger.add_points_over_cap(scenario.id, over_cap));
            self.enqueue(&shards::deal_by_id(&cases, self.options.shard), cases);
        }
        Ok(())
    }

    /// Runs the control that the findings of a case, and of those like it, call for. Returns whether they did.
    async fn explain(&self, worker: &mut impl Work, planned: &Planned) -> Result<bool> {
        let question = self.with_ledger(|ledger| ledger.question_about(&planned.id));
        let Some(question) = question else { return Ok(false) };
        self.answer(worker, question).await.map(|()| true)
    }

    async fn answer(&self, worker: &mut impl Work, question: Question) -> Result<()> {
        self.options.tell_step(format!(
            "running the operator with no owner, to tell its own work from that for `{}`",
            question.sample.name
        ));
        let Some(control) = worker.run_control(&question, self.options).await? else { return Ok(()) };
        self.with_ledger(|ledger| ledger.learn(|experiments| experiments.add_control(question.stages, control)))
    }

    /// What is left to do once every case has run.
    pub async fn conclude<W: Work>(&self, workers: &mut [&mut W]) -> Result<()> {
        if self.kept().is_some() {
            return Ok(());
        }
        let questions = || self.with_ledger(|ledger| ledger.questions());
        let answer = async |worker: &mut W, question| self.answer(worker, question).await;
        share(workers, questions(), &answer).await?;
        // A command with --case is itself a further attempt.
        let cases = self.with_ledger(|ledger| ledger.worth_repeating(self.scenarios, self.options.cases.is_empty()));
        share(workers, cases, &async |worker: &mut W, planned| self.repeat(worker, planned).await).await?;
        share(workers, questions(), &answer).await
    }

    /// Runs a case again, to see whether it fails every time, or to give the operator a deadline for a surplus.
    async fn repeat(&self, worker: &mut impl Work, planned: Planned) -> Result<()> {
        let is_due = || {
            let State { ledger, queue, .. } = &*self.state.lock();
            attempts::needs_another(&ledger.attempts_at(&planned.id)) && queue.has_time_for(&planned)
        };
        while is_due() {
            self.options.tell_step(format!("running {} again, to see whether it fails every time", planned.id));
            self.attempt(worker, &planned).await?;
        }
        Ok(())
    }
}

/// Has each worker take the next job until none is left.
async fn share<W, J>(workers: &mut [&mut W], jobs: Vec<J>, work: &impl AsyncFn(&mut W, J) -> Result<()>) -> Result<()> {
    let jobs = Mutex::new(jobs.into_iter());
    let next = || jobs.lock().next();
    let take_turns = async |worker: &mut &mut W| {
        while let Some(job) = next() {
            work(worker, job).await?;
        }
        Ok(())
    };
    try_join_all(workers.iter_mut().map(take_turns)).await.map(drop)
}

#[cfg(test)]
mod tests;
