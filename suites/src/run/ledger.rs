//! The cases of a run and their results. A journal is kept, since later cases can still add to it.

use std::collections::{BTreeMap, BTreeSet};

use orphanproof_harness::cluster::{Simulated, Simulation};
use orphanproof_harness::kube::object::ObjectRef;
use orphanproof_harness::{Context, Error, Result};

use super::archive::{Archive, unreached};
use super::coverage::Coverage;
use super::{Options, attempts};
use crate::driver::{CaseRun, Planned, Setup};
use crate::journal::{Journal, Step};
use crate::model::Model;
use crate::outcome::{CaseResult, Event, Outcome, RunInfo, Verdict};
use crate::scenarios::Scenario;
use crate::verdict::{AGAIN, judge, open_questions};

pub(super) struct Ledger<'o> {
    options: &'o Options,
    pub archive: Archive,
    pub info: RunInfo,
    pub notes: BTreeSet<String>,
    /// The ids of this shard's cases.
    own: Vec<String>,
    at_fault_points: BTreeSet<String>,
    recorded: BTreeMap<String, Recorded>,
    /// The id of the case that was recorded last.
    last: Option<String>,
    /// How often a case has been reported again.
    repeats: usize,
    coverage: Coverage,
}

struct Recorded {
    result: CaseResult,
    /// As it is written to a file, which takes a fraction of the memory.
    journal: Vec<u8>,
    /// Absent for a case that was cut off.
    source: Option<Source>,
}

/// How a journal came about.
#[derive(Clone)]
pub(super) struct Source {
    pub planned: Planned,
    pub releases: Vec<usize>,
    /// The release that its owner was made on, if it has findings whose names may be random in part.
    pub needs_names_of: Option<usize>,
}

impl<'o> Ledger<'o> {
    pub fn new(options: &'o Options, info: RunInfo) -> Result<Self> {
        Ok(Self {
            options,
            archive: Archive::create(options.out.as_deref(), &info)?,
            info,
            notes: BTreeSet::new(),
            own: Vec::new(),
            at_fault_points: BTreeSet::new(),
            recorded: BTreeMap::new(),
            last: None,
            repeats: 0,
            coverage: Coverage::default(),
        })
    }

    /// Plans a case, which is this shard's or another's.
    pub fn plan(&mut self, planned: &Planned, is_own: bool) {
        self.info.planned.push(planned.id.clone());
        self.own.extend(is_own.then(|| planned.id.clone()));
        self.at_fault_points.extend(planned.is_at_fault_point().then(|| planned.id.clone()));
    }

    /// Reports a case that does not fit within the time limit.
    pub fn leave_out(&mut self, id: &str) {
        self.info.over_time_limit.push(id.to_owned());
    }

    /// Tells the listener how many results it will get.
    pub fn announce(&self) {
        self.options.tell(Event::Planned(self.own.len() + self.repeats - self.info.over_time_limit.len()));
    }

    /// Whether a case is this shard's, and has no result yet.
    pub fn is_open(&self, id: &str) -> bool {
        self.own.iter().any(|own| own == id) && !self.recorded.contains_key(id)
    }

    pub fn is_empty(&self) -> bool {
        self.recorded.is_empty()
    }

    pub fn source_of(&self, id: &str) -> Option<&Source> {
        self.recorded.get(id)?.source.as_ref()
    }

    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.recorded.values().filter_map(|recorded| recorded.source.as_ref())
    }

    pub fn result_of(&self, id: &str) -> Option<&CaseResult> {
        self.recorded.get(id).map(|recorded| &recorded.result)
    }

    /// The results so far, in the order of the report.
    pub fn results(&self, scenarios: &[Scenario]) -> Vec<&CaseResult> {
        let mut results: Vec<_> = self.own.iter().filter_map(|id| self.result_of(id)).collect();
        results.sort_by_key(|case| scenarios.iter().position(|scenario| scenario.id == case.scenario));
        results
    }

    /// The results of the further attempts at a case.
    pub fn further_attempts(&self, id: &str) -> Vec<&CaseResult> {
        (2..).map_while(|number| self.result_of(&attempts::id_of(id, number))).collect()
    }

    /// Judges and reports a case that has run.
    pub fn record(&mut self, planned: &Planned, case_run: &CaseRun) -> Result<Verdict> {
        let model = Model::of(&case_run.journal);
        self.coverage.add(&model, &planned.sample);
        self.info.simulated.extend(failed_execs(&model));
        let needs_names_of = open_questions(&case_run.journal).names.then_some(case_run.key.0);
        let source = Source { planned: planned.clone(), releases: case_run.releases.clone(), needs_names_of };
        self.store(&case_run.journal, Some(source), true)
    }

    /// The same for a case that did not run to its end.
    pub fn record_cut_off(&mut self, journal: &Journal) -> Result<()> {
        self.store(journal, None, true).map(drop)
    }

    fn store(&mut self, journal: &Journal, source: Option<Source>, is_news: bool) -> Result<Verdict> {
        let mut result = judge(journal);
        let stored = self.archive.store(journal);
        result.journal = stored.clone().ok().flatten();
        let (id, verdict) = (result.id.clone(), result.verdict);
        let earlier = self.recorded.get(&id).map(|earlier| earlier.result.verdict);
        let is_first_attempt = !id.contains(AGAIN);
        if is_first_attempt && (is_news || earlier != Some(verdict)) {
            if earlier.is_some() {
                self.repeats += 1;
                self.announce();
            }
            self.options.tell(Event::CaseFinished(Box::new(result.clone())));
        }
        let mut bytes = Vec::new();
        journal.write(&mut bytes).context("cannot keep a journal")?;
        self.last = is_first_attempt.then(|| id.clone()).or(self.last.take());
        self.recorded.insert(id, Recorded { result, journal: bytes, source });
        stored.map(|_| verdict)
    }

    /// Changes a recorded journal, and judges it again.
    fn amend(&mut self, id: &str, is_news: bool, change: impl FnOnce(&mut Journal)) -> Result<Option<Verdict>> {
        let Some(Recorded { journal, source, .. }) = self.recorded.get(id) else { return Ok(None) };
        let (mut journal, source) = (Journal::read(&journal[..]).map_err(Error::Environment)?, source.clone());
        change(&mut journal);
        self.store(&journal, source, is_news).map(Some)
    }

    /// Adds a [`Step::CameBack`] to the case that deleted its owner. `None` if no case has been recorded yet.
    pub fn add_comeback(&mut self, case: &str, step: &Step) -> Result<Option<Verdict>> {
        let Step::CameBack { owner, object, .. } = step else { return Ok(None) };
        let id = Some(case.to_owned()).filter(|case| self.recorded.contains_key(case)).or(self.last.clone());
        self.amend(&id.unwrap_or_default(), true, |journal| {
            // The owner of a trace or of an experiment is in no stored journal.
            let has_owner = Model::of(journal).by_uid(owner).is_some();
            journal.append(if has_owner {
                step.clone()
            } else {
                Step::limitation(format!(
                    "the operator wrote {object} long after the deletion of an owner that served an experiment; \
                     raise timeouts.lateWork, so that a case sees it"
                ))
            });
        })
    }

    /// Judges every case with findings again with all that the run has learned about names, so that a finding has
    /// the same fingerprint in the first case as in the last.
    pub fn apply_names(&mut self, setup: &Setup) -> Result<()> {
        let with_findings = self.recorded.values().filter(|recorded| {
            !recorded.result.findings.is_empty()
                || recorded.source.as_ref().is_some_and(|it| it.needs_names_of.is_some())
        });
        for Source { planned, releases, .. } in with_findings.filter_map(|it| it.source.clone()).collect::<Vec<_>>() {
            let annotate = |journal: &mut Journal| {
                setup.knowledge.lock().annotate_names(&mut journal.header, &releases, &planned.sample.name);
            };
            self.amend(&planned.id, false, annotate)?;
        }
        Ok(())
    }

    pub fn finish(self, setup: &Setup, scenarios: &[Scenario]) -> Result<Outcome> {
        let further_of = |id: &String| (id.clone(), self.further_attempts(id).into_iter().cloned().collect());
        let further: BTreeMap<String, Vec<CaseResult>> = self.own.iter().map(further_of).collect();
        let Self { options, archive, mut info, mut notes, own, at_fault_points, mut recorded, coverage, .. } = self;
        info.simulated.sort();
        info.simulated.dedup();
        info.kinds_exercised =
            info.kinds_installed.iter().filter(|kind| coverage.kinds.contains(*kind)).cloned().collect();
        notes.extend(coverage.unprobed());
        // Another shard may have met the object.
        notes.extend(coverage.unmatched(&setup.config.retain).filter(|_| options.shard.is_none()));
        if options.shard.is_none() {
            notes.extend(coverage.unused_updates(&setup.config.stand_ins.updates, &info.simulated));
        }
        notes.extend((!coverage.kinds.is_empty()).then(|| {
            format!(
                "Delayed work was watched for {:?} (timeouts.lateWork) after a creation and after a deletion of each sample.",
                setup.config.timeouts.late_work
            )
        }));
        info.notes = notes.into_iter().collect();
        let is_planned = |scenario: &&Scenario| info.planned.iter().any(|id| id.split('/').next() == Some(scenario.id));
        let untraced = scenarios.iter().filter(|scenario| !is_planned(scenario)).map(|scenario| scenario.id.to_owned());
        let result = |id: String| match recorded.remove(&id) {
            Some(recorded) => attempts::combine(recorded.result, &further[&id]),
            None => unreached(&id, at_fault_points.contains(&id), &info),
        };
        let mut cases: Vec<_> = own.into_iter().chain(untraced).map(result).collect();
        cases.sort_by_key(|case| scenarios.iter().position(|scenario| scenario.id == case.scenario));
        let outcome = Outcome { info, cases };
        archive.finish(&outcome, &further)?;
        Ok(outcome)
    }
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
