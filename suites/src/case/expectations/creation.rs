//! The operator has finished its work for a live owner.
//!
//! That is so when the owner's status and workloads say so, and it either has all that the reference has, or has had no
//! new work for a while.

use std::collections::BTreeSet;
use std::time::Duration;

use orphanproof_harness::config::Sample;

use super::{Expectation, Moment, of_all};
use crate::model::Model;
use crate::model::history::ObjectHistory;
use crate::model::progress::Progress;
use crate::reference::pace::Silences;
use crate::reference::{Reference, Timing};

/// The least that an owner must get.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Least {
    /// A change may have switched its only feature off.
    Nothing,
    /// A successor may find that what was retained is all that it needs.
    Finalizer,
    /// A pass needs something that was cleaned up.
    Footprint,
}

pub(crate) struct Creation<'a> {
    pub least: Least,
    sample: &'a Sample,
    uid: &'a str,
    silences: Silences,
    /// How long the cluster may show unfinished work.
    limit: Duration,
    /// For how long the owner must get no new work, unless it has all that the reference has.
    window: Duration,
    reference: Option<&'a Reference>,
    window_from: Duration,
    /// Since when the cluster has shown unfinished work.
    busy_since: Option<Duration>,
    /// The longest such stretch that has ended.
    longest_busy: Option<Duration>,
    /// The kinds of work that the owner has had.
    forms: BTreeSet<String>,
    pause: Option<Duration>,
    signs: Vec<String>,
}

/// How a wait for the operator's work ended.
#[derive(Debug)]
pub(crate) struct Created {
    /// Its `signs` are empty if the work is finished.
    pub progress: Progress,
    pub timing: Timing,
}

impl<'a> Creation<'a> {
    pub fn new(sample: &'a Sample, uid: &'a str, silences: Silences, limit: Duration, window: Duration) -> Self {
        Self {
            least: Least::Finalizer,
            sample,
            uid,
            silences,
            limit,
            window,
            reference: None,
            window_from: Duration::ZERO,
            busy_since: Some(Duration::ZERO),
            longest_busy: None,
            forms: BTreeSet::new(),
            pause: None,
            signs: Vec::new(),
        }
    }

    /// An owner of a sample that never finishes is not waited for once it has had the time for the reference's work.
    pub fn like(self, reference: Option<&'a Reference>) -> Self {
        let unfinished = reference.filter(|reference| reference.unfinished.is_some());
        let limit = unfinished.map_or(self.limit, |reference| self.limit.min(reference.work.took + self.window));
        let is_proven = (reference.is_some() && unfinished.is_none()) || !self.sample.finalizers.is_empty();
        Self { reference, limit, least: if is_proven { Least::Finalizer } else { Least::Footprint }, ..self }
    }

    /// The window starts again after each new form of work, and after each stretch of unfinished work that is much
    /// longer than those before it. So neither periodic work nor a condition that comes and goes keeps it open.
    fn move_window(&mut self, model: &Model, owner: &ObjectHistory, is_busy: bool, waited: Duration) {
        let forms = model.forms_made().into_iter().chain(model.status_words(owner));
        let mut restarts = forms.filter(|form| self.forms.insert(form.clone())).count() > 0;
        if is_busy {
            self.busy_since.get_or_insert(waited);
        } else if let Some(since) = self.busy_since.take() {
            let stretch = waited - since;
            restarts |= self.longest_busy.is_none_or(|longest| stretch > 2 * longest);
            self.longest_busy = self.longest_busy.max(Some(stretch));
        }
        if restarts {
            self.window_from = waited.min(self.limit);
        }
    }
}

impl Expectation for Creation<'_> {
    type Outcome = Created;

    fn shortest_silence(&self) -> Duration {
        self.silences.brief
    }

    fn evaluate(&mut self, model: &Model, Moment { waited, silence, now_ms }: Moment) -> Option<Created> {
        let Some(owner) = model.by_uid(self.uid) else {
            let progress = Progress { signs: vec!["was not seen".to_owned()], ..Progress::default() };
            return Some(Created { progress, timing: Timing::default() });
        };
        let no_counters = BTreeSet::new();
        let counters = self.reference.map_or(&no_counters, |reference| &reference.counters);
        let mut progress = Progress::of(model, self.sample, owner, now_ms, counters);
        if progress.untouched && self.least != Least::Nothing {
            progress.signs.insert(0, "got no object, entry or finalizer from the operator".to_owned());
        } else if progress.is_empty && self.least == Least::Footprint {
            progress.signs.insert(0, "got a finalizer from the operator, and nothing to clean up".to_owned());
        }
        self.signs.clone_from(&progress.signs);
        // A field that is still counting at the limit is a counter, and no progress.
        let is_busy = !progress.signs.is_empty() || (!progress.counting.is_empty() && waited <= self.limit);
        self.move_window(model, owner, is_busy, waited);
        let (is_still, life) = (silence >= self.silences.open_ended, owner.first().at..model.end());
        if !is_busy && is_still {
            self.pause.get_or_insert_with(|| model.longest_pause(life.clone()));
        }

        let like = self.reference.filter(|reference| model.work_for(owner).covers(&reference.work));
        let usually = self.reference.map_or(Duration::ZERO, |reference| reference.work.took);
        let has_ended = match self.busy_since {
            None if like.is_some_and(|reference| reference.unfinished.is_none()) => silence >= self.silences.brief,
            None => is_still && waited >= usually.max(self.window_from) + self.window,
            Some(_) if progress.signs.is_empty() => false,
            Some(since) => {
                let may_come_and_go =
                    self.longest_busy.is_some() && waited - since <= self.window.max(self.silences.open_ended);
                (is_still && like.is_some_and(|reference| reference.unfinished.is_some()))
                    || (waited > self.limit && !may_come_and_go)
            }
        };
        let is_endless = waited > self.limit.max(usually) + 2 * self.window + self.silences.open_ended;
        if is_endless && !has_ended && progress.signs.is_empty() {
            progress.signs.push("kept being written to, or its objects did".to_owned());
        }
        (has_ended || is_endless).then(|| {
            let timing = Timing {
                finished_after: self.window_from,
                pause: self.pause.unwrap_or_else(|| model.longest_pause(life.clone())),
                reaction: model.reaction_to(life),
                counters: progress.counting.clone(),
            };
            Created { progress, timing }
        })
    }

    fn what_is_left(&self, _: &Model, Moment { waited, .. }: Moment) -> String {
        match self.signs.first() {
            Some(sign) => format!("after {}, the owner {sign}", of_all(waited, self.limit)),
            None if waited - self.window_from > self.window => "the owner's objects keep changing".to_owned(),
            None => format!("the owner has had no new work for {}", of_all(waited - self.window_from, self.window)),
        }
    }
}
