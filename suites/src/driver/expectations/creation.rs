//! The operator has finished its work for a live owner.

use std::collections::BTreeSet;
use std::time::Duration;

use orphanproof_harness::config::Sample;

use super::{Expectation, Moment};
use crate::driver::knowledge::UsualWork;
use crate::driver::pace::Silences;
use crate::model::Model;
use crate::model::progress::Progress;
use crate::model::work::Work;

pub(in crate::driver) struct Creation<'a> {
    sample: &'a Sample,
    uid: &'a str,
    silences: Silences,
    /// How long the cluster may show unfinished work.
    limit: Duration,
    /// How long to watch for delayed work, once the cluster shows none that is unfinished.
    window: Duration,
    /// What a watched owner got, and how long to wait for the same.
    usual: Option<(&'a UsualWork, Duration)>,
    window_from: Duration,
    /// Since when the cluster has shown unfinished work.
    busy_since: Option<Duration>,
    /// The longest such stretch that has ended.
    longest_busy: Option<Duration>,
    forms: BTreeSet<String>,
    pause: Option<Duration>,
}

/// How a wait for the operator's work ended.
#[derive(Debug)]
pub(in crate::driver) struct Created {
    /// Its `signs` are empty if the work is finished.
    pub progress: Progress,
    pub work: Work,
    /// When the cluster stopped showing unfinished work, or the last new kind of work came.
    pub finished_after: Duration,
    /// The operator's longest pause, leaving out those before delayed work.
    pub pause: Duration,
    /// From the owner's creation to the operator's first write.
    pub reaction: Duration,
}

impl Created {
    /// What other owners of the sample are expected to get. `unfinished` says why this one never finished.
    pub fn as_usual(&self, unfinished: Option<String>) -> UsualWork {
        let (work, counters) = (self.work.clone(), self.progress.counting.clone());
        let (first_work, most) = (work.clone(), work.counts.clone());
        UsualWork { work, first_work, most, finished_after: self.finished_after, counters, unfinished }
    }
}

impl<'a> Creation<'a> {
    pub fn new(sample: &'a Sample, uid: &'a str, silences: Silences, limit: Duration) -> Self {
        Self {
            sample,
            uid,
            silences,
            limit,
            window: Duration::ZERO,
            usual: None,
            window_from: Duration::ZERO,
            busy_since: Some(Duration::ZERO),
            longest_busy: None,
            forms: BTreeSet::new(),
            pause: None,
        }
    }

    pub fn watching_for(self, window: Duration) -> Self {
        Self { window, ..self }
    }

    /// Waits for the work that a watched owner got. Work that came late then may come up to `late_work` later still.
    pub fn expecting(self, usual: &'a UsualWork, late_work: Duration) -> Self {
        let took = usual.work.took;
        let patience = if took > self.silences.open_ended { took + late_work } else { took };
        let limit = if usual.unfinished.is_some() { self.limit.min(took + late_work) } else { self.limit };
        Self { usual: Some((usual, patience)), limit, ..self }
    }

    /// For an owner that looks finished without some of that work: waits a whole `late_work` more, unless it comes.
    pub fn awaiting_the_rest_of(self, usual: &'a UsualWork, late_work: Duration) -> Self {
        Self { usual: Some((usual, late_work)), ..self }
    }

    /// Once the usual work is complete, only the pauses that came after it for the watched owner need waiting for.
    fn idle_silence(&self) -> Duration {
        let Silences { idle, brief, .. } = self.silences;
        self.usual.map_or(brief, |(usual, _)| (2 * usual.work.trailing_pause).max(idle).min(brief))
    }

    /// The window starts again after each new form of work, and after each stretch of unfinished work that is much
    /// longer than those before it. So neither periodic work nor a condition that comes and goes keeps it open.
    fn move_window(&mut self, model: &Model, is_busy: bool, waited: Duration) {
        let mut restarts = false;
        if is_busy {
            self.busy_since.get_or_insert(waited);
        } else if let Some(since) = self.busy_since.take() {
            let stretch = waited - since;
            restarts = self.longest_busy.is_none_or(|longest| stretch > 2 * longest);
            self.longest_busy = self.longest_busy.max(Some(stretch));
        }
        if !self.window.is_zero() {
            restarts |= model.forms_made().into_iter().filter(|form| self.forms.insert(form.clone())).count() > 0;
        }
        if restarts {
            self.window_from = waited.min(self.limit);
        }
    }
}

impl Expectation for Creation<'_> {
    type Outcome = Created;

    fn describe(&self) -> &'static str {
        if self.window.is_zero() { "the owner has its usual work" } else { "the owner gets no more work" }
    }

    fn shortest_silence(&self) -> Duration {
        self.idle_silence()
    }

    fn evaluate(&mut self, model: &Model, Moment { waited, silence, idle, now_ms }: Moment) -> Option<Created> {
        let Some(owner) = model.by_uid(self.uid) else {
            let progress = Progress { signs: vec!["was not seen".to_owned()], ..Progress::default() };
            let (pause, reaction) = Default::default();
            return Some(Created { progress, work: Work::default(), finished_after: waited, pause, reaction });
        };
        let no_counters = BTreeSet::new();
        let counters = self.usual.map_or(&no_counters, |(usual, _)| &usual.counters);
        let mut progress = Progress::of(model, self.sample, owner, now_ms, counters);
        // A field that is still counting at the limit is a counter, and no progress.
        let is_busy = !progress.signs.is_empty() || (!progress.counting.is_empty() && waited <= self.limit);
        self.move_window(model, is_busy, waited);
        let is_still = silence >= self.silences.open_ended;
        if !is_busy && is_still {
            self.pause.get_or_insert_with(|| model.longest_pause(owner.first().at));
        }

        let work = model.work_for(owner);
        let is_usual = self.usual.is_some_and(|(usual, _)| work.covers(&usual.work));
        let patience = self.usual.map_or(Duration::ZERO, |(_, patience)| patience);
        let has_ended = match self.busy_since {
            None if is_usual => silence >= self.silences.brief || silence.min(idle) >= self.idle_silence(),
            None => is_still && waited >= patience.max(self.window_from + self.window),
            Some(_) if progress.signs.is_empty() => false,
            Some(since) => {
                let never_finishes = self.usual.is_some_and(|(usual, _)| usual.unfinished.is_some());
                let may_come_and_go =
                    self.longest_busy.is_some() && waited - since <= self.window.max(self.silences.open_ended);
                (never_finishes && is_usual && is_still) || (waited > self.limit.max(self.window) && !may_come_and_go)
            }
        };
        let is_endless = waited > self.limit.max(patience) + 2 * self.window + self.silences.open_ended;
        if is_endless && !has_ended && progress.signs.is_empty() {
            progress.signs.push("kept being written to, or its objects did".to_owned());
        }
        (has_ended || is_endless).then(|| Created {
            progress,
            work,
            finished_after: self.window_from,
            pause: self.pause.unwrap_or_else(|| model.longest_pause(owner.first().at)),
            reaction: model.reaction_to(owner.first().at),
        })
    }

    fn is_met(created: &Created) -> bool {
        created.progress.signs.is_empty()
    }
}
