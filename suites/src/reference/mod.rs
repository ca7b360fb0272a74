//! What experiments show of the operator: two plain lifecycles of each sample and release, and control runs.
//!
//! A [`Reference`] never changes once it is made.

pub(crate) mod pace;
mod sample_setup;
#[cfg(test)]
mod tests;
pub(crate) mod trace;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use orphanproof_harness::kube::object::Object;
use pace::Pace;
pub(crate) use sample_setup::SampleSetup;
use trace::Requests;

use crate::journal::{Checkpoint, ControlRun, Doubt, Header, Journal, LearnedNames, PlainLifecycle, Step};
use crate::model::Model;
use crate::model::leftovers::Tree;
use crate::model::work::Work;
use crate::plan::{SampleKey, Stop, Trace};

/// One plain lifecycle: its journal, and what only the live case could see.
#[derive(Clone, Default)]
pub(crate) struct Lifecycle {
    pub journal: Journal,
    /// Absent if the case did not get as far as a finished, or unfinished, owner.
    pub creation: Option<Timing>,
    /// Absent unless they were asked for and the owner has gone. A hang cuts the requests short.
    pub requests: Option<Requests>,
    /// Why the operator did nothing for the sample.
    pub no_work: Option<String>,
}

/// How the operator's work for an owner went.
#[derive(Clone, Debug, Default)]
pub(crate) struct Timing {
    /// When the cluster stopped showing unfinished work, or the last new kind of work came.
    pub finished_after: Duration,
    /// The operator's longest pause, leaving out those before delayed work.
    pub pause: Duration,
    /// From the owner's creation to the operator's first write.
    pub reaction: Duration,
    /// The status fields that never stopped counting.
    pub counters: BTreeSet<String>,
}

/// What both plain lifecycles of a sample on a release have shown.
#[derive(Default)]
pub(crate) struct Reference {
    /// What both owners got.
    pub work: Work,
    /// By kind, the most that either got.
    pub most: BTreeMap<String, usize>,
    pub finished_after: Duration,
    pub counters: BTreeSet<String>,
    /// Why neither owner finished.
    pub unfinished: Option<String>,
    /// Why the operator does nothing for the sample, which no other scenario will change.
    pub no_work: Option<String>,
    pub setup: SampleSetup,
    pub pace: Pace,
    /// From a deletion until the last object went.
    pub cleanup_took: Duration,
    trace: Option<Trace>,
    names: LearnedNames,
    /// Absent unless a cleanup had a fair wait.
    plain: Option<PlainLifecycle>,
    /// The signatures of what came with the owner and went with it.
    removed: BTreeSet<String>,
}

impl Reference {
    /// With `control`, what the operator also does with no owner is no part of the reference.
    pub fn of(mut lifecycles: Vec<Lifecycle>, control: Option<&ControlRun>) -> Self {
        let no_work = lifecycles.iter().find_map(|lifecycle| lifecycle.no_work.clone());
        lifecycles.retain(|lifecycle| lifecycle.creation.is_some());
        let names = random_parts(&lifecycles);
        for Lifecycle { journal, .. } in &mut lifecycles {
            (journal.header.names, journal.header.control) = (names.clone(), control.cloned());
        }
        let mut reference = Self { no_work, names, trace: trace::of(&lifecycles), ..Self::default() };
        reference.read_creations(&lifecycles);
        lifecycles.iter().for_each(|lifecycle| reference.read_cleanup(&Model::of(&lifecycle.journal)));
        reference
    }

    fn read_creations(&mut self, lifecycles: &[Lifecycle]) {
        let journals: Vec<_> = lifecycles.iter().map(|lifecycle| lifecycle.journal.before_deletion()).collect();
        let models: Vec<_> = journals.iter().map(Model::of).collect();
        let works = models.iter().filter_map(|model| Some(model.work_for(model.owners().next()?)));
        for (kind, count) in works.clone().flat_map(|work| work.counts) {
            let most = self.most.entry(kind).or_default();
            *most = count.max(*most);
        }
        self.work = works.reduce(Work::in_common).unwrap_or_default();
        self.setup = models.iter().map(SampleSetup::of).reduce(SampleSetup::in_common).unwrap_or_default();
        let unfinished = |model: &Model| {
            model.steps.iter().find_map(|(_, step)| match step {
                Step::Unfinished { cause, .. } => Some(cause.clone()),
                _ => None,
            })
        };
        self.unfinished = models.iter().map(unfinished).reduce(Option::and).flatten();
        for timing in lifecycles.iter().flat_map(|lifecycle| &lifecycle.creation) {
            self.finished_after = self.finished_after.max(timing.finished_after).max(self.work.took);
            self.counters.extend(timing.counters.iter().cloned());
            self.pace.pause_in_creation = self.pace.pause_in_creation.max(timing.pause);
            self.pace.reaction = self.pace.reaction.max(timing.reaction);
        }
    }

    fn read_cleanup(&mut self, model: &Model) {
        let is_unfair = |step: &Step| matches!(step, Step::Limitation { doubt: Doubt::MayCauseErrors, .. });
        let deleted = model.owners().next().and_then(|owner| owner.delete_requested);
        let (Some((deleted, _)), Some((at, _))) = (deleted, model.checkpoints().next()) else { return };
        if model.has_step(0..at, is_unfair) || model.long_stalls().next().is_some() {
            return;
        }
        let objects = model.owners().chain(model.footprint().map(|(history, _)| history));
        let ends = objects.filter(|history| history.at(at).is_none()).filter_map(|history| history.versions.last());
        let went = ends.map(|version| version.at).fold(deleted, usize::max);
        self.cleanup_took = self.cleanup_took.max(model.time_between(deleted, went));
        self.pace.pause_in_cleanup = self.pace.pause_in_cleanup.max(model.longest_pause(deleted..went + 1));
        self.pace.reaction = self.pace.reaction.max(model.reaction_to(deleted..went + 1));

        let trees = model.leftovers(at, Checkpoint::Cleanup);
        let finishes = trees.iter().flat_map(Tree::all).all(|id| model.objects[id].is_live(at));
        let mut leaves = model.pending(at, Checkpoint::Cleanup);
        self.removed.extend(model.forms_made().into_iter().filter(|form| !leaves.contains_key(form)));
        // Only what both lifecycles leave is left whatever a case does.
        let earlier = self.plain.take();
        leaves.retain(|left, _| earlier.as_ref().is_none_or(|earlier| earlier.leaves.contains_key(left)));
        let wait = model.unfinished_at().map(|end| 0..end).or((!leaves.is_empty()).then_some(deleted..at));
        let waits_for_pods = wait.is_some_and(|wait| {
            model.attempts_at_pods().iter().any(|(at, _)| wait.contains(at)) || model.polled_pod(wait).is_some()
        });
        let finishes = finishes || earlier.is_some_and(|it| it.finishes);
        self.plain = Some(PlainLifecycle { finishes, leaves, waits_for_pods });
    }

    /// The operator's requests, or why the cases at them cannot run.
    pub fn trace(&self) -> Result<&Trace, Stop> {
        let cause = self.no_work.as_deref().unwrap_or("no case was run, since a plain lifecycle must finish first");
        self.trace.as_ref().ok_or_else(|| Stop::Doubt(cause.to_owned()))
    }
}

/// Compares the names of two footprints.
fn random_parts(lifecycles: &[Lifecycle]) -> LearnedNames {
    let names = |lifecycle: &Lifecycle| -> BTreeSet<_> {
        let journal = lifecycle.journal.before_deletion();
        let model = Model::of(&journal);
        let objects = model.footprint().map(|(history, _)| (&history.name.kind, history.first().object.name()));
        let entries = model.attribution.additions.iter().filter(|addition| addition.owner.is_some());
        let entries = entries.map(|addition| (&model.objects[addition.object].name.kind, addition.path.as_str()));
        objects.chain(entries).map(|(kind, name)| (kind.clone(), model.mask_owners(name))).collect()
    };
    match lifecycles {
        [one, other] => LearnedNames::of(&names(one), &names(other)),
        _ => LearnedNames::default(),
    }
}

/// The references and control runs that a run has so far.
#[derive(Clone, Default)]
pub(crate) struct Experiments {
    references: BTreeMap<SampleKey, Arc<Reference>>,
    /// By the samples and releases that each went through, in order.
    controls: BTreeMap<Vec<SampleKey>, ControlRun>,
}

impl Experiments {
    pub fn reference(&self, key: &SampleKey) -> Option<&Arc<Reference>> {
        self.references.get(key)
    }

    pub fn control(&self, stages: &[SampleKey]) -> Option<&ControlRun> {
        self.controls.get(stages)
    }

    pub fn add_reference(&mut self, key: SampleKey, reference: Arc<Reference>) {
        self.references.entry(key).or_insert(reference);
    }

    /// What an earlier control run made may still be there, and is then not made again. So the runs add up.
    pub fn add_control(&mut self, stages: Vec<SampleKey>, run: ControlRun) {
        let control = self.controls.entry(stages).or_default();
        control.window_ms = control.window_ms.max(run.window_ms);
        control.made.extend(run.made);
        control.removed.extend(run.removed);
    }

    /// Whether a plain lifecycle has shown that such an object or entry comes and goes with the owner.
    pub fn goes_with_the_owner(&self, stages: &[SampleKey], signature: &str) -> bool {
        matches!(stages, [only] if self.reference(only).is_some_and(|it| it.removed.contains(signature)))
    }

    /// Writes into a header what bears on a case that has gone through `stages`, so that it can be judged alone.
    pub fn annotate(&self, header: &mut Header, stages: &[SampleKey]) {
        let references = || stages.iter().filter_map(|key| self.reference(key));
        header.control = (1..=stages.len()).rev().find_map(|count| self.control(&stages[..count])).cloned();
        header.plain_lifecycle = stages.last().and_then(|key| self.reference(key)?.plain.clone());
        header.names = LearnedNames {
            stable: references().flat_map(|it| it.names.stable.iter().cloned()).collect(),
            random: references().flat_map(|it| it.names.random.iter().cloned()).collect(),
        };
    }
}
