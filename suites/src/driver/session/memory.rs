//! Remembers deleted owners for the whole run, so that what comes back is a finding of the case that deleted them.

use std::collections::BTreeSet;
use std::time::Instant;

use orphanproof_harness::Result;
use orphanproof_harness::kube::object::ObjectRef;

use super::Session;
use crate::driver::knowledge::SampleKey;
use crate::journal::{Journal, Step, millis};
use crate::model::Model;
use crate::model::classify::is_custom_group;
use crate::model::departed::Departed;
use crate::model::history::{ObjectHistory, Position};
use crate::model::leaves::leaves;
use crate::model::names::has_made_up_namespace;

/// What has come to light about a case after it ended.
pub(crate) enum LateResult {
    /// A [`Step::CameBack`] for its journal.
    CameBack { case: String, step: Step },
    /// Its deletion could not be watched beside other cases, so it must run again.
    Unwatched { case: String },
}

#[derive(Default)]
pub(super) struct Memory {
    departed: Vec<Remembered>,
    /// How many of them belong to earlier journals.
    earlier: usize,
    returned: Vec<Returned>,
    /// The objects and entries that have come back, as a journal's header lists them.
    marked: BTreeSet<(String, Option<String>)>,
    watches: Vec<Watch>,
    /// The UIDs of the needs that stay until no watch is left, since delayed work may depend on them.
    kept_needs: Vec<String>,
    /// The UIDs of what the next reset must remove, although the last case did not make it.
    pub to_remove: BTreeSet<String>,
    late_results: Vec<LateResult>,
}

struct Remembered {
    case: String,
    key: SampleKey,
    owner: Departed,
    went: Instant,
}

/// Something that has come back, and that may yet go again within the deadline.
struct Returned {
    /// An index into `departed`.
    owner: usize,
    object: ObjectRef,
    uid: String,
    entry: Option<String>,
    at: Instant,
}

/// A deletion that is watched for delayed work while later cases run.
struct Watch {
    case: String,
    key: SampleKey,
    owners: Vec<Departed>,
    since: Instant,
}

/// Where the last deletion was judged. Whatever the operator does after that is no part of the case.
fn judged_until(model: &Model) -> Option<Position> {
    model.checkpoints().filter(|(_, checkpoint)| checkpoint.ends_deletion()).last().map(|(at, _)| at)
}

impl Session {
    /// For a case that has just ended.
    pub fn remember_departed(&self, model: &Model) {
        for owner in model.departed().into_iter().filter(|_| judged_until(model).is_some()) {
            let last = model.by_uid(&owner.uid).and_then(|history| history.versions.last());
            let went = self.instant_of(model, last.map_or(0, |version| version.at));
            self.memory.lock().departed.push(Remembered {
                case: self.header.case.clone(),
                key: self.key(),
                owner,
                went,
            });
        }
        self.check_watches(model);
    }

    /// Finds what has come back for an owner of a case that has ended, and takes it out of this journal's judgement.
    pub(super) fn mark_comebacks(&self, journal: &mut Journal) {
        let memory = &mut *self.memory.lock();
        journal.header.of_earlier_owners.clone_from(&memory.marked);
        if memory.departed.is_empty() {
            return;
        }
        let model = Model::of(journal);
        let owners: Vec<_> = memory.departed.iter().map(|remembered| &remembered.owner).collect();
        let (earlier, own) = owners.split_at(memory.earlier);
        let mut comebacks = model.comebacks(earlier, 0);
        comebacks.extend(
            judged_until(&model).filter(|_| !own.is_empty()).into_iter().flat_map(|from| model.comebacks(own, from)),
        );
        for comeback in comebacks {
            let history = &model.objects[comeback.object];
            let (uid, entry) = (history.uid().to_owned(), comeback.entry);
            let owner = owners.iter().position(|owner| owner.uid == comeback.owner);
            if let Some(owner) = owner.filter(|_| memory.marked.insert((uid.clone(), entry.clone()))) {
                let at = self.instant_of(&model, comeback.at);
                memory.returned.push(Returned { owner, object: history.name.clone(), uid, entry, at });
            }
        }
        drop(model);
        journal.header.of_earlier_owners.clone_from(&memory.marked);
    }

    /// Gives what has come back the cleanup deadline to go again. What stays is a finding.
    pub(super) async fn await_comebacks(&self) {
        let returned = std::mem::take(&mut self.memory.lock().returned);
        for Returned { owner, object, uid, entry, at } in returned {
            let departed = self.memory.lock().departed[owner].owner.clone();
            let is_gone = || match (self.recorder.object(&uid), &entry) {
                (Some(object), Some(path)) => {
                    leaves(&object).get(path).is_none_or(|value| !departed.is_named_in(&format!("{path} {value}")))
                }
                (object, _) => object.is_none(),
            };
            let left = self.setup.config.timeouts.cleanup.saturating_sub(self.recorder.working_time(at));
            if self.recorder.until(left, is_gone).await {
                continue;
            }
            // The journal that gets this step has been redacted already.
            let entry = entry.map(|path| self.recorder.redactor().map(|it| it.path(&path)).unwrap_or_default());
            let memory = &mut *self.memory.lock();
            let Remembered { case, key, went, .. } = &memory.departed[owner];
            self.setup.knowledge.lock().of(key).deletion.has_late_work = true;
            memory.to_remove.extend(entry.is_none().then_some(uid));
            let after_ms = millis(at.saturating_duration_since(*went));
            let step = Step::CameBack { owner: departed.uid, object, entry, after_ms };
            memory.late_results.push(LateResult::CameBack { case: case.clone(), step });
        }
    }

    /// Leaves the watch after a deletion to the cases that follow, unless they could hide what comes back.
    pub fn watch_beside_later_cases(&self, model: &Model) -> bool {
        let owners = model.departed();
        // The needs must stay meanwhile, and be in no later case's way.
        let can_stay = |need: &ObjectHistory| {
            need.name.namespace.as_deref().is_some_and(has_made_up_namespace) && !is_custom_group(need.name.group())
        };
        let can_tell_apart = self.mode.may_defer_watch
            && model.created_needs().all(can_stay)
            && !owners.is_empty()
            && !owners.iter().any(Departed::has_fixed_names)
            && !model.writes_to_every_namespace();
        if can_tell_apart {
            let watch = Watch { case: self.header.case.clone(), key: self.key(), owners, since: Instant::now() };
            let memory = &mut *self.memory.lock();
            memory.watches.push(watch);
            memory.kept_needs.extend(model.created_needs().map(|need| need.uid().to_owned()));
        }
        can_tell_apart
    }

    pub fn watches_another_sample(&self, key: &SampleKey) -> bool {
        self.memory.lock().watches.iter().any(|watch| watch.key != *key)
    }

    /// Which of the harness's objects a reset may remove now: `made`, less the needs of a watch, or with those whose
    /// watch has ended.
    pub(super) fn due_for_removal(&mut self, mut made: Vec<String>) -> Vec<String> {
        let Memory { watches, kept_needs, .. } = self.memory.get_mut();
        made.retain(|uid| !kept_needs.contains(uid));
        if watches.is_empty() {
            made.append(kept_needs);
        }
        made
    }

    /// Gives up each watch during which the operator did something that may or may not be for the deleted owner.
    fn check_watches(&self, model: &Model) {
        let memory = &mut *self.memory.lock();
        let mut unexplained = BTreeSet::new();
        let is_spoiled = |watch: &mut Watch| {
            let is_own = watch.since >= self.began;
            let from = if is_own { judged_until(model).unwrap_or(model.end()) } else { 0 };
            // What names a later case's namespace was made for that, or for its needs.
            let is_for_a_later_case = |history: &&ObjectHistory| !is_own && model.names_a_namespace(history);
            let made: Vec<_> = model.made_with_no_owner(from).filter(|history| !is_for_a_later_case(history)).collect();
            unexplained.extend(made.iter().map(|history| history.uid().to_owned()));
            let is_hidden = |owner| model.repeats_an_entry_of(owner, from) || (!is_own && model.reuses_names_of(owner));
            !made.is_empty() || watch.owners.iter().any(is_hidden)
        };
        let spoiled: Vec<_> = memory.watches.extract_if(.., is_spoiled).collect();
        memory.to_remove.extend(unexplained);
        spoiled.into_iter().for_each(|watch| self.repeat_alone(memory, watch));
    }

    fn repeat_alone(&self, memory: &mut Memory, watch: Watch) {
        self.setup.knowledge.lock().of(&watch.key).deletion.repeat_alone();
        memory.late_results.push(LateResult::Unwatched { case: watch.case });
    }

    /// Gives up the watches that overlapped with this journal, and returns whether there were any.
    pub fn abandon_watches(&self) -> bool {
        let memory = &mut *self.memory.lock();
        let overlapped: Vec<_> = memory.watches.extract_if(.., |watch| watch.since < self.began).collect();
        let any = !overlapped.is_empty();
        overlapped.into_iter().for_each(|watch| self.repeat_alone(memory, watch));
        any
    }

    /// A restart drops the operator's timers, so it must wait for this.
    pub async fn await_watches(&self) {
        let last = self.memory.lock().watches.iter().map(|watch| watch.since).max();
        if let Some(since) = last {
            let left = self.setup.config.timeouts.late_work.saturating_sub(self.recorder.working_time(since));
            self.recorder.until(left, || false).await;
        }
    }

    /// Waits for the end of every watch, and for what has come back.
    pub async fn conclude_watches(&mut self) -> Result<()> {
        self.await_watches().await;
        let taken = Instant::now();
        self.review(&Model::of(&self.complete_journal().await?), taken);
        self.await_comebacks().await;
        Ok(())
    }

    /// Accounts for what the operator has done since the case was judged. The journal has every change up to `taken`.
    pub(super) fn review(&mut self, model: &Model, taken: Instant) {
        self.check_watches(model);
        let window = self.setup.config.timeouts.late_work + self.recorder.working_time(taken);
        let memory = self.memory.get_mut();
        memory.watches.retain(|watch| self.recorder.working_time(watch.since) < window);
        // After a restart with no owner, the operator works for itself or for needs.
        let Some(from) = judged_until(model).filter(|_| self.reset_at.is_none_or(|at| self.controllers_started < at))
        else {
            return;
        };
        for history in model.made_with_no_owner(from).filter(|history| !memory.to_remove.contains(history.uid())) {
            self.notes.insert(format!(
                "The operator created {} after a case had ended, and nothing shows for whom. It was not judged.",
                model.signature(&history.name)
            ));
        }
    }

    /// For a case that goes back to an earlier case's namespace, where it would pass for that case's owner.
    pub fn hand_down(&mut self, namespace: &str) {
        self.memory.get_mut().departed.iter_mut().for_each(|remembered| remembered.owner.hand_down(namespace));
    }

    /// For a new journal.
    pub(super) fn begin_remembering(&mut self) {
        let memory = self.memory.get_mut();
        memory.earlier = memory.departed.len();
        // A later owner may get an entry at the same path.
        memory.marked.retain(|(uid, entry)| entry.is_none() && self.recorder.exists(uid));
    }

    /// Ends every wait for what may come back. What has come back is still removed.
    pub(super) fn forget_departed(&mut self) {
        let memory = self.memory.get_mut();
        memory.watches.clear();
        memory.to_remove.extend(memory.returned.drain(..).filter(|it| it.entry.is_none()).map(|it| it.uid));
    }

    pub fn take_late_results(&self) -> Vec<LateResult> {
        std::mem::take(&mut self.memory.lock().late_results)
    }
}
