//! What a run has learned about the operator. Every worker shares it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use orphanproof_harness::config::Timeouts;
use orphanproof_harness::kube::object::Object;

use super::overdue::{KnownCauses, Overdue, Setting};
use super::pace::{Pace, Staging};
use super::trace::Cycle;
use super::{CaseRun, Planned};
use crate::journal::{Checkpoint, ControlRun, Header, Journal, LearnedNames, PlainLifecycle, Step};
use crate::model::Model;
use crate::model::classify::Class;
use crate::model::leftovers::Tree;
use crate::model::work::Work;
use crate::outcome::{Finding, Severity};

/// The index of a release, and the name of a sample.
pub(crate) type SampleKey = (usize, String);

/// The kind and name of each object of a footprint, and the path of each entry, with the owner masked.
type FootprintNames = BTreeSet<(String, String)>;

pub(crate) struct Knowledge {
    pub(super) pace: Pace,
    samples: BTreeMap<SampleKey, Learned>,
    /// The names of the first lifecycle, until a second has been compared with it.
    footprints: BTreeMap<SampleKey, Option<FootprintNames>>,
    lifecycles_asked: BTreeMap<SampleKey, usize>,
    names: LearnedNames,
    /// By the releases that it went through, and the sample whose needs it had.
    controls: BTreeMap<(Vec<usize>, String), Control>,
    /// Whether an owner's footprint depends on which namespaces there are.
    pub(super) writes_to_every_namespace: bool,
    /// Whether a cleanup has been given its whole deadline to try a failed write again.
    pub(super) has_awaited_retry: bool,
    /// The ids of the cases in which a changed owner had more than a fresh one.
    with_surplus: BTreeSet<String>,
}

/// What is known of one sample on one release.
#[derive(Default)]
pub(super) struct Learned {
    pub creation: CreationWatch,
    pub deletion: DeletionWatch,
    pub staging: Option<Staging>,
    /// Why the operator does nothing for it.
    pub no_work_reason: Option<String>,
    /// By the release that ran before.
    pub takeovers: BTreeMap<usize, Takeover>,
    /// Whether an owner has stayed unfinished for all of `timeouts.ready` after a fault.
    pub failed_to_recover: bool,
    pub overdue: Overdue,
    /// The plain lifecycles from which its trace is taken.
    pub cycles: Vec<Cycle>,
    plain: Option<Plain>,
}

/// What a release did for a live owner that another release had served.
#[derive(Clone, Copy)]
pub(super) struct Takeover {
    pub took: Duration,
    pub finished: bool,
}

#[derive(Clone, Default)]
pub(super) enum CreationWatch {
    #[default]
    Due,
    /// A worker is watching an owner now.
    UnderWay,
    Done(UsualWork),
}

impl CreationWatch {
    /// Returns whether the watch was due, and is now the caller's.
    pub fn claim(&mut self) -> bool {
        let is_due = matches!(self, Self::Due);
        if is_due {
            *self = Self::UnderWay;
        }
        is_due
    }

    /// Leaves a watch that has had no result to the next case.
    pub fn give_up(&mut self) {
        if matches!(self, Self::UnderWay) {
            *self = Self::Due;
        }
    }
}

/// What the operator did for the owner that was watched for delayed work.
#[derive(Clone, Debug, Default)]
pub(super) struct UsualWork {
    pub work: Work,
    /// For the first owner since an install, which also gets what all owners share.
    pub first_work: Work,
    /// The watched owner's counts. The two above are the least to wait for, and sink when an owner gets less.
    pub most: BTreeMap<String, usize>,
    pub finished_after: Duration,
    /// The status fields that never stopped counting.
    pub counters: BTreeSet<String>,
    /// Why the owner never finished.
    pub unfinished: Option<String>,
}

impl UsualWork {
    pub fn of_first_owner(self) -> Self {
        Self { work: self.first_work.clone(), ..self }
    }

    /// What a later owner goes without may be shared, so the first owner on another cluster still waits for it.
    pub fn lower_to(&mut self, work: &Work, is_first: bool) {
        self.work.lower_to(work);
        if is_first {
            self.first_work.lower_to(work);
        }
    }

    /// The UIDs of the objects that a live owner has beyond those of the watched one.
    pub fn duplicates_in(&self, model: &Model) -> BTreeSet<String> {
        model.duplicates(&self.most)
    }
}

#[derive(Default)]
pub(super) struct DeletionWatch {
    /// Whether a cleanup has finished, and has shown the operator's pauses.
    pub knows_pace: bool,
    watched_any: bool,
    /// Whether one was watched that the controllers had seen from the owner's creation on. A restart drops timers.
    watched_undisturbed: bool,
    /// Whether the operator has worked after a deletion, so that every one is watched.
    pub has_late_work: bool,
    /// Whether a watch that overlapped with other cases could not tell whose an object was.
    pub must_not_overlap: bool,
}

impl DeletionWatch {
    /// Returns whether this deletion is to be watched.
    pub fn claim(&mut self, undisturbed: bool) -> bool {
        let is_due = self.has_late_work || !self.watched_any || (undisturbed && !self.watched_undisturbed);
        self.watched_any = true;
        self.watched_undisturbed |= undisturbed;
        is_due
    }

    pub fn repeat_alone(&mut self) {
        (self.watched_any, self.watched_undisturbed, self.must_not_overlap) = (false, false, true);
    }
}

#[derive(Default)]
struct Control {
    run: ControlRun,
    /// The signatures that it was run to explain, and did not.
    asked: BTreeSet<String>,
}

/// A plain lifecycle. The rest is read from its journal again whenever more is known about names.
struct Plain {
    journal: Journal,
    result: PlainLifecycle,
    /// The signatures of what came with the owner and went with it.
    removed: BTreeSet<String>,
    jobs: BTreeSet<String>,
}

impl Plain {
    /// `None` unless the cleanup had a fair wait.
    fn of(mut journal: Journal, names: &LearnedNames) -> Option<Self> {
        journal.header.names = names.clone();
        let model = Model::of(&journal);
        let is_unfair = |step: &Step| matches!(step, Step::Limitation { undermines: true, .. });
        let (at, checkpoint) = model.checkpoints().find(|(_, checkpoint)| *checkpoint == Checkpoint::Cleanup)?;
        if model.has_step(0..at, is_unfair) || model.long_stalls().next().is_some() {
            return None;
        }
        let trees = model.leftovers(at, checkpoint);
        let finishes = trees.iter().flat_map(Tree::all).all(|id| model.objects[id].is_live(at));
        let result = PlainLifecycle { finishes, leaves: model.pending(at, checkpoint) };
        let removed = model.forms_made().into_iter().filter(|form| !result.leaves.contains_key(form)).collect();
        let jobs =
            model.footprint().filter(|(job, _)| job.class == Class::RunsOnce && !model.in_cleanup(job.first().at));
        let jobs = jobs.map(|(job, _)| model.signature(&job.name)).collect();
        drop(model);
        Some(Self { journal, result, removed, jobs })
    }
}

impl Learned {
    pub fn usual_work(&self) -> Option<&UsualWork> {
        match &self.creation {
            CreationWatch::Done(usual) => Some(usual),
            _ => None,
        }
    }
}

impl Knowledge {
    pub fn new(timeouts: Timeouts) -> Self {
        Self {
            pace: Pace::new(timeouts),
            samples: BTreeMap::new(),
            footprints: BTreeMap::new(),
            lifecycles_asked: BTreeMap::new(),
            names: LearnedNames::default(),
            controls: BTreeMap::new(),
            writes_to_every_namespace: false,
            has_awaited_retry: false,
            with_surplus: BTreeSet::new(),
        }
    }

    pub(super) fn of(&mut self, key: &SampleKey) -> &mut Learned {
        self.samples.entry(key.clone()).or_default()
    }

    /// Returns whether this is news.
    pub fn note_surplus(&mut self, case: &str) -> bool {
        self.with_surplus.insert(without_attempt(case).to_owned())
    }

    pub(super) fn has_shown_surplus(&self, case: &str) -> bool {
        self.with_surplus.contains(without_attempt(case))
    }

    /// Remembers what a case was left with at its deadlines. Its wait must have been judged to be fair.
    pub fn note_overdue(&mut self, planned: &Planned, case_run: &CaseRun, findings: &[Finding]) {
        let is_error = findings.iter().all(|finding| finding.severity == Severity::Error);
        let overdue = self.overdue_of(planned, case_run);
        overdue.learn(&Model::of(&case_run.journal), &planned.id, &planned.setting(), is_error);
        if !case_run.has_ended_early() {
            overdue.note_awaited(causes_of(findings));
        }
    }

    /// For a case that has ended early: whether it must run again and wait, since its findings have a new cause.
    pub fn must_wait_after_all(&mut self, planned: &Planned, case_run: &CaseRun, findings: &[Finding]) -> bool {
        self.overdue_of(planned, case_run).must_wait_after_all(without_attempt(&planned.id), causes_of(findings))
    }

    fn overdue_of(&mut self, planned: &Planned, case_run: &CaseRun) -> &mut Overdue {
        let key = (case_run.releases.last().copied().unwrap_or(case_run.key.0), planned.sample.name.clone());
        &mut self.of(&key).overdue
    }

    pub(super) fn known_causes(
        &mut self,
        key: &SampleKey,
        case: &str,
        setting: &Setting,
        is_undisturbed: bool,
    ) -> KnownCauses {
        let learned = self.of(key);
        let plain = learned.plain.as_ref().map(|plain| &plain.result).filter(|plain| plain.finishes);
        KnownCauses {
            leaks: plain.map(|plain| plain.leaves.clone()).unwrap_or_default(),
            ..learned.overdue.known_causes(without_attempt(case), setting, is_undisturbed)
        }
    }

    /// Drops what was learned while work for no owner passed for the sample's own.
    pub fn forget(&mut self, key: &SampleKey) {
        let must_not_overlap = self.of(key).deletion.must_not_overlap;
        *self.of(key) =
            Learned { deletion: DeletionWatch { must_not_overlap, ..Default::default() }, ..Default::default() };
    }

    /// Writes into a header what bears on a case that has gone through `releases`.
    pub fn annotate(&self, header: &mut Header, releases: &[usize], sample: &str) {
        let mut stages = (1..=releases.len()).rev().map(|count| (releases[..count].to_vec(), sample.to_owned()));
        header.control = stages.find_map(|key| self.controls.get(&key)).map(|control| control.run.clone());
        self.annotate_names(header, releases, sample);
    }

    /// The same, for only what depends on the comparison of names.
    pub fn annotate_names(&self, header: &mut Header, releases: &[usize], sample: &str) {
        let plain = |release: &usize| self.samples.get(&(*release, sample.to_owned()))?.plain.as_ref();
        header.names = self.names.clone();
        header.plain_lifecycle = releases.last().and_then(plain).map(|plain| plain.result.clone());
        header.ordinary_jobs = releases.iter().filter_map(plain).flat_map(|plain| plain.jobs.clone()).collect();
    }

    /// Whether an owner that was deleted while another was being watched had all that the watched one got.
    /// `None` while that watch lasts. If it had not, its deletion has shown nothing about a complete owner's.
    pub fn had_usual_work(&mut self, key: &SampleKey, work: &Work) -> Option<bool> {
        let Learned { creation, deletion, .. } = self.of(key);
        let was_complete = match creation {
            CreationWatch::Due => false,
            CreationWatch::UnderWay => return None,
            CreationWatch::Done(usual) => work.covers(&usual.work),
        };
        if !was_complete {
            (deletion.knows_pace, deletion.watched_any, deletion.watched_undisturbed) = (false, false, false);
        }
        Some(was_complete)
    }

    /// Whether fewer than two lifecycles of the sample have been seen.
    fn lacks_comparison(&self, key: &SampleKey) -> bool {
        self.footprints.get(key).is_none_or(Option::is_some)
    }

    /// Whether another lifecycle should be run for that comparison. Two must do, since some samples never give one.
    pub fn ask_for_lifecycle(&mut self, key: &SampleKey) -> bool {
        let asked = self.lifecycles_asked.entry(key.clone()).or_default();
        *asked += 1;
        *asked <= 2 && self.lacks_comparison(key)
    }

    /// Whether a control run or a plain lifecycle has shown whose such an object or entry is.
    pub fn has_settled(&self, releases: &[usize], sample: &str, signature: &str) -> bool {
        let control = self.controls.get(&(releases.to_vec(), sample.to_owned()));
        let plain = match releases {
            [only] => self.samples.get(&(*only, sample.to_owned())).and_then(|learned| learned.plain.as_ref()),
            _ => None,
        };
        control.is_some_and(|control| control.asked.contains(signature))
            || plain.is_some_and(|plain| plain.removed.contains(signature))
    }

    /// What an earlier control run made may still be there, and is then not made again. So the runs add up.
    pub(super) fn add_control(&mut self, releases: &[usize], sample: &str, run: ControlRun) {
        let control = self.controls.entry((releases.to_vec(), sample.to_owned())).or_default();
        control.run.window_ms = control.run.window_ms.max(run.window_ms);
        control.run.made.extend(run.made);
        control.run.removed.extend(run.removed);
    }

    /// Notes that a control run has not made these, so that no later case asks for another.
    pub fn settle(&mut self, releases: &[usize], sample: &str, signatures: impl Iterator<Item = String>) {
        if let Some(control) = self.controls.get_mut(&(releases.to_vec(), sample.to_owned())) {
            control.asked.extend(signatures);
        }
    }

    /// Learns from a case that has ended. `run` is the id that the names of its namespaces hold.
    pub(super) fn learn(&mut self, journal: &Journal, key: &SampleKey, is_plain: bool, run: &str) {
        let model = Model::of(journal);
        self.writes_to_every_namespace |= model.writes_to_every_namespace();
        if let Some(names) = footprint_names(&model).filter(|_| self.lacks_comparison(key)) {
            match self.footprints.entry(key.clone()).or_default().take() {
                Some(first) => self.add_names(LearnedNames::of(&first, &names), run),
                None => _ = self.footprints.insert(key.clone(), Some(names)),
            }
        }
        if is_plain && self.of(key).plain.is_none() {
            self.of(key).plain = Plain::of(journal.clone(), &self.names);
        }
    }

    fn add_names(&mut self, learned: LearnedNames, run: &str) {
        self.names.stable.extend(learned.stable.into_iter().filter(|word| word != run));
        self.names.random.extend(learned.random);
        for learned in self.samples.values_mut() {
            learned.plain = learned.plain.take().and_then(|plain| Plain::of(plain.journal, &self.names));
        }
    }
}

fn causes_of(findings: &[Finding]) -> impl Iterator<Item = String> {
    findings.iter().map(|finding| finding.diagnosis.id.clone())
}

/// The id of a case, less the number that follows it in a further attempt.
fn without_attempt(case: &str) -> &str {
    case.split('#').next().unwrap_or(case)
}

/// `None` unless the first owner got its work undisturbed.
fn footprint_names(model: &Model) -> Option<FootprintNames> {
    let owner = model.owners().next().filter(|owner| owner.role == Some(crate::journal::Role::Owner))?;
    let settled = owner.settled.filter(|at| !model.has_step(0..*at, |step| matches!(step, Step::Fault { .. })))?;
    let objects = model.footprint().filter(|(history, part)| part.owner == owner.id && history.first().at < settled);
    let objects = objects.map(|(history, _)| (history.name.kind.clone(), history.first().object.name()));
    let entries = model.attribution.additions.iter().filter(|addition| addition.owner == Some(owner.id));
    let entries = entries.map(|addition| (model.objects[addition.object].name.kind.clone(), addition.path.as_str()));
    Some(objects.chain(entries).map(|(kind, name)| (kind, model.mask_owners(name))).collect())
}

#[cfg(test)]
mod tests {
    use orphanproof_harness::record::Party;

    use super::*;
    use crate::verdict::tests::{Story, object};

    fn work(roles: usize) -> Work {
        Work { counts: [("ClusterRole".to_owned(), roles)].into(), ..Work::default() }
    }

    #[rstest::rstest]
    #[case::a_later_owner(false, 2)]
    #[case::a_first_owner(true, 1)]
    fn only_a_first_owner_lowers_what_first_owners_wait_for(#[case] is_first: bool, #[case] roles: usize) {
        let mut usual = UsualWork { work: work(2), first_work: work(2), ..UsualWork::default() };
        usual.lower_to(&work(1), is_first);
        assert_eq!((usual.work.clone(), usual.of_first_owner().work), (work(1), work(roles)));
    }

    #[rstest::rstest]
    #[case::as_many_as_the_watched_owner(1, 0)]
    #[case::one_more(2, 1)]
    fn an_owner_that_got_less_makes_no_duplicate_of_what_others_get(#[case] roles: usize, #[case] duplicates: usize) {
        let mut usual = UsualWork { work: work(1), first_work: work(1), most: work(1).counts, ..UsualWork::default() };
        usual.lower_to(&work(0), true);
        let mut story = Story::new();
        story.owner("ns/web");
        (0..roles).for_each(|role| _ = story.create(Party::Operator, object("ClusterRole", &format!("web-{role}"))));
        assert_eq!(usual.duplicates_in(&Model::of(&story.journal)).len(), duplicates);
    }

    #[rstest::rstest]
    #[case::complete(2, false)]
    #[case::deleted_before_its_late_work(1, true)]
    fn only_a_complete_owners_deletion_uses_up_the_watch(#[case] roles: usize, #[case] is_still_due: bool) {
        let (mut knowledge, key) = (Knowledge::new(Timeouts::default()), (0, "a".to_owned()));
        assert!(knowledge.of(&key).deletion.claim(true));
        knowledge.of(&key).creation = CreationWatch::Done(UsualWork { work: work(2), ..UsualWork::default() });
        assert_eq!(knowledge.had_usual_work(&key, &work(roles)), Some(!is_still_due));
        assert_eq!(knowledge.of(&key).deletion.claim(true), is_still_due);
    }
}
