//! The cases of a run, and every attempt at each. It only grows: an attempt may be judged again, and is never dropped.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use orphanproof_harness::cluster::{Simulated, Simulation};
use orphanproof_harness::config::Config;
use orphanproof_harness::kube::object::ObjectRef;
use orphanproof_harness::{Context, Error, Result};

use super::archive::{Archive, unreached};
use super::coverage::Coverage;
use super::dispatch::CaseRun;
use super::planning::Planned;
use super::questions::{self, DoubtfulWrite, Question};
use super::{Options, attempts};
use crate::identity::KnownFindings;
use crate::journal::{Checkpoint, Doubt, Header, Journal, Step};
use crate::model::Model;
use crate::outcome::{CaseResult, Event, Finding, Outcome, RunInfo};
use crate::plan::{Purpose, SampleKey};
use crate::reference::Experiments;
use crate::scenarios::Scenario;
use crate::verdict::judge;

/// The rules that report what a cleanup has waited for in vain.
const LEFTOVER_RULES: [&str; 5] = ["orphaned", "residue", "stuck", "external-leak", "resurrected"];

pub(super) struct Ledger<'o> {
    options: &'o Options,
    pub archive: Archive,
    pub info: RunInfo,
    pub notes: BTreeSet<String>,
    /// This shard's cases, in the order in which they were planned.
    own: Vec<Planned>,
    /// By the id of their case.
    attempts: BTreeMap<String, Vec<Attempt>>,
    pub experiments: Experiments,
    /// How often a case has been reported again.
    repeats: usize,
    coverage: Coverage,
}

struct Attempt {
    /// As it is written to a file, which takes a fraction of the memory.
    journal: Vec<u8>,
    header: Header,
    /// Empty for a case that was not run, or was cut off.
    stages: Vec<SampleKey>,
    controller_age: Duration,
    result: CaseResult,
    doubtful_writes: Vec<DoubtfulWrite>,
    has_missed_a_deadline: bool,
    has_unawaited_surplus: bool,
}

impl<'o> Ledger<'o> {
    pub fn new(options: &'o Options, info: RunInfo) -> Result<Self> {
        let archive = Archive::create(options.out.as_deref(), &info)?;
        let (notes, own, attempts, experiments, coverage) = Default::default();
        Ok(Self { options, archive, info, notes, own, attempts, experiments, repeats: 0, coverage })
    }

    /// Plans a case, which is this shard's or another's.
    pub fn plan(&mut self, planned: &Planned, is_own: bool) {
        self.info.planned.push(planned.id.clone());
        self.info.references.extend((planned.purpose() == Purpose::Reference).then(|| planned.id.clone()));
        self.own.extend(is_own.then(|| planned.clone()));
    }

    pub fn add_points_over_cap(&mut self, scenario: &str, count: usize) {
        if count > 0 {
            *self.info.points_over_cap.entry(scenario.to_owned()).or_default() += count;
        }
    }

    /// Tells the listener how many results it will get.
    pub fn announce(&self) {
        self.options.tell(Event::Planned(self.own.len() + self.repeats - self.info.over_time_limit.len()));
    }

    /// Whether nothing but plain lifecycles has been judged.
    pub fn has_only_references(&self) -> bool {
        self.attempts.keys().all(|id| self.info.references.contains(id))
    }

    fn of_case(&self, id: &str) -> &[Attempt] {
        self.attempts.get(id).map_or(&[], Vec::as_slice)
    }

    pub fn attempts_at(&self, id: &str) -> Vec<&CaseResult> {
        self.of_case(id).iter().map(|attempt| &attempt.result).collect()
    }

    /// The result of a case with all its attempts.
    pub fn result_of(&self, id: &str) -> Option<CaseResult> {
        let results: Vec<_> = self.attempts_at(id).into_iter().cloned().collect();
        results.split_first().map(|(first, further)| attempts::combine(first.clone(), further))
    }

    /// Judges an attempt, with all that experiments have shown by now, and reports its case.
    pub fn record(&mut self, planned: &Planned, case_run: &CaseRun) -> Result<()> {
        let mut journal = case_run.lifecycle.journal.clone();
        self.experiments.annotate(&mut journal.header, &case_run.stages);
        let model = Model::of(&journal);
        self.coverage.add(&model, planned);
        self.info.simulated.extend(failed_execs(&model));
        self.store(journal, case_run.stages.clone(), case_run.controller_age)
    }

    /// A journal whose attempt is there already gives that attempt its new judgement.
    ///
    /// An attempt that was cut off has no `stages`.
    pub fn store(&mut self, mut journal: Journal, stages: Vec<SampleKey>, controller_age: Duration) -> Result<()> {
        journal.header.run = Some(self.archive.run.clone());
        let mut bytes = Vec::new();
        journal.write(&mut bytes).context("cannot keep a journal")?;
        let (model, stored) = (Model::of(&journal), self.archive.store(&journal.header.case, &bytes));
        let attempt = Attempt {
            journal: bytes,
            header: journal.header.clone(),
            stages,
            controller_age,
            result: CaseResult { journal: stored.clone().ok().flatten(), ..judge(&journal) },
            doubtful_writes: questions::doubtful_writes(&model, controller_age),
            has_missed_a_deadline: model.has_step(0..model.end(), |it| matches!(it, Step::DeadlineExceeded)),
            has_unawaited_surplus: model.has_unawaited_surplus(),
        };
        let id = attempts::case_of(&journal.header.case);
        let before = self.result_of(id).map(|result| result.verdict);
        let all = self.attempts.entry(id.to_owned()).or_default();
        match all.iter_mut().find(|other| other.header.case == journal.header.case) {
            Some(same) => *same = attempt,
            None => all.push(attempt),
        }
        if let Some(result) = self.result_of(id).filter(|result| before != Some(result.verdict)) {
            if before.is_some() {
                self.repeats += 1;
                self.announce();
            }
            self.options.tell(Event::CaseFinished(Box::new(result)));
        }
        stored.map(drop)
    }

    /// Adds the result of an experiment, and judges again the journals on which it bears.
    pub fn learn(&mut self, add: impl FnOnce(&mut Experiments)) -> Result<()> {
        add(&mut self.experiments);
        let experiments = self.experiments.clone();
        let is_outdated = |attempt: &Attempt| {
            let mut header = attempt.header.clone();
            experiments.annotate(&mut header, &attempt.stages);
            // With no finding, only the names that `retain` matches can change a result.
            header.names != attempt.header.names || (header != attempt.header && !attempt.result.findings.is_empty())
        };
        self.judge_again(is_outdated, |journal, stages| experiments.annotate(&mut journal.header, stages))
    }

    /// For a run that has ended early: a survivor that a control run might have cleared is no error.
    pub fn doubt_the_unexplained(&mut self, cause: &str) -> Result<()> {
        let open: Vec<_> = self.questions().into_iter().map(|question| question.stages).collect();
        let experiments = self.experiments.clone();
        let is_unexplained = |attempt: &Attempt| {
            open.contains(&attempt.stages)
                && questions::window_for(&attempt.stages, attempt.doubtful_writes.iter(), &experiments).is_some()
        };
        let cause = format!("{cause} before a control run had shown whose a survivor is");
        let step = Step::Limitation { cause, doubt: Doubt::LacksControlRun };
        self.judge_again(is_unexplained, |journal, _| journal.append(step.clone()))
    }

    fn judge_again(
        &mut self,
        is_due: impl Fn(&Attempt) -> bool,
        amend: impl Fn(&mut Journal, &[SampleKey]),
    ) -> Result<()> {
        let due = self.attempts.values().flatten().filter(|attempt| !attempt.stages.is_empty() && is_due(attempt));
        let due = Vec::from_iter(due.map(|it| (it.journal.clone(), it.stages.clone(), it.controller_age)));
        for (bytes, stages, controller_age) in due {
            let mut journal = Journal::read(&bytes[..]).map_err(Error::Environment)?;
            amend(&mut journal, &stages);
            self.store(journal, stages, controller_age)?;
        }
        Ok(())
    }

    /// Whether all that a checkpoint would find at the end of a journal has already outlived a whole deadline.
    pub fn has_outlived_a_deadline(&self, mut journal: Journal, stages: &[SampleKey], checkpoint: Checkpoint) -> bool {
        self.experiments.annotate(&mut journal.header, stages);
        let leftovers = |result: &CaseResult| -> Vec<Finding> {
            result.findings.iter().filter(|found| LEFTOVER_RULES.contains(&found.rule.as_str())).cloned().collect()
        };
        let (case, earlier) = (journal.header.case.clone(), leftovers(&judge(&journal)));
        let mut known = KnownFindings::default();
        known.add(attempts::case_of(&case), &earlier);
        for (id, attempts) in &self.attempts {
            let overdue = attempts.iter().filter(|attempt| attempt.has_missed_a_deadline);
            overdue.for_each(|attempt| known.add(id, &leftovers(&attempt.result)));
        }
        journal.append(Step::DeadlineExceeded);
        journal.append(Step::Checkpoint { at: checkpoint });
        let left = leftovers(&judge(&journal));
        !left.is_empty() && known.has(attempts::case_of(&case), &left).into_iter().all(|is_known| is_known)
    }

    /// The control run that the findings of a case call for, with those of the cases that had the same releases.
    pub fn question_about(&self, id: &str) -> Option<Question> {
        let (planned, stages) = (self.own.iter().find(|own| own.id == id)?, &self.of_case(id).last()?.stages);
        let alike = self.attempts.values().flatten().filter(|attempt| attempt.stages == *stages);
        let writes = alike.flat_map(|attempt| &attempt.doubtful_writes).filter(|_| !stages.is_empty());
        let window = questions::window_for(stages, writes, &self.experiments)?;
        Some(Question { stages: stages.clone(), sample: planned.sample.clone(), window })
    }

    /// Every control run that is called for.
    pub fn questions(&self) -> Vec<Question> {
        let mut seen = BTreeSet::new();
        let is_new =
            |(_, attempts): &(&String, &Vec<Attempt>)| seen.insert(attempts.last().map(|it| it.stages.clone()));
        self.attempts.iter().filter(is_new).filter_map(|(id, _)| self.question_about(id)).collect()
    }

    /// Whether a case has shown a surplus that the operator might have removed by a deadline.
    pub fn lacks_deadline(&self, id: &str) -> bool {
        self.of_case(id).iter().any(|attempt| attempt.has_unawaited_surplus)
    }

    /// The cases that lack such a deadline and, `with_causes`, the simplest case of each cause.
    pub fn worth_repeating(&self, scenarios: &[Scenario], with_causes: bool) -> Vec<Planned> {
        let mut results: Vec<_> =
            self.own.iter().filter_map(|own| self.attempts_at(&own.id).first().copied()).collect();
        results.sort_by_key(|case| position_of(scenarios, case));
        let simplest = if with_causes { attempts::simplest_cases(&results) } else { BTreeSet::new() };
        self.own.iter().filter(|own| simplest.contains(&*own.id) || self.lacks_deadline(&own.id)).cloned().collect()
    }

    pub fn finish(mut self, config: &Config, scenarios: &[Scenario]) -> Result<Outcome> {
        let is_planned = |id: &&str| self.info.planned.iter().any(|case| case.split('/').next() == Some(id));
        let untraced = scenarios.iter().map(|it| it.id).filter(|id| !is_planned(id));
        let result = |own: &Planned| {
            self.result_of(&own.id).unwrap_or_else(|| unreached(&own.id, own.is_at_fault_point(), &self.info))
        };
        let mut cases: Vec<_> =
            self.own.iter().map(result).chain(untraced.map(|id| unreached(id, false, &self.info))).collect();
        cases.sort_by_key(|case| position_of(scenarios, case));

        let (info, coverage) = (&mut self.info, &self.coverage);
        info.simulated.sort();
        info.simulated.dedup();
        info.kinds_exercised =
            info.kinds_installed.iter().filter(|kind| coverage.kinds.contains(*kind)).cloned().collect();
        info.kinds_not_created.retain(|kind| !coverage.created.contains(kind));
        self.notes.extend(coverage.notes(config, info));
        info.notes = std::mem::take(&mut self.notes).into_iter().collect();
        let journals = |id: &str| self.attempts_at(id).iter().map_while(|attempt| attempt.journal.clone()).collect();
        let outcome = Outcome { info: self.info.clone(), cases };
        self.archive.finish(&outcome, journals)?;
        Ok(outcome)
    }
}

/// The plain lifecycles of a scenario that was not asked for come first.
fn position_of(scenarios: &[Scenario], case: &CaseResult) -> Option<usize> {
    scenarios.iter().position(|scenario| scenario.id == case.scenario)
}

/// The simulated Pods in which the operator tried to run a command.
fn failed_execs<'m>(model: &'m Model) -> impl Iterator<Item = Simulation> + 'm {
    let execs =
        model.requests().filter(|(_, request)| model.header().simulated_node && request.resource == "pods/exec");
    execs.filter_map(|(_, request)| {
        let object = ObjectRef::new("v1", "Pod", request.namespace.as_deref(), request.name.as_deref()?);
        Some(Simulation { what: Simulated::ExecFailed, object })
    })
}
