//! The order in which cases run, the time that they will take, and whether they fit within `--time-limit`.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use orphanproof_harness::config::Timeouts;

use super::effort::{self, Experience};
use crate::driver::Planned;
use crate::plan::Phase;
use crate::scenarios::CONTROLLER_DOWN;

/// The order of the cases after those of `core`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Order {
    /// As the report lists them, which needs the fewest installs.
    AsPlanned,
    /// So that no worker begins a long case when the others are about to finish.
    LongestFirst,
    /// One case of each scenario and sample, then a second of each, and so on.
    MostTellingFirst,
}

pub(super) struct Queue {
    order: Order,
    timeouts: Timeouts,
    limit: Option<Limit>,
    waiting: Vec<Waiting>,
    /// Cases whose last result could not stand. They come first, and no limit excuses them.
    again: VecDeque<Planned>,
    /// By worker, its case and when that began.
    running: BTreeMap<usize, (Planned, Instant)>,
    experience: Experience,
}

struct Waiting {
    planned: Planned,
    /// Its turn among the cases of its scenario and sample.
    round: usize,
}

/// When a run must have ended.
#[derive(Clone, Copy)]
pub(super) struct Limit {
    pub end: Instant,
    /// What a case needs beyond its usual time if it fails, and the last watch after it.
    reserve: Duration,
}

impl Limit {
    pub fn new(began: Instant, length: Duration, timeouts: Timeouts) -> Option<Self> {
        let reserve = (timeouts.cleanup + timeouts.late_work).min(length / 4);
        Some(Self { end: began.checked_add(length)?, reserve })
    }
}

impl Queue {
    pub fn new(order: Order, timeouts: Timeouts, limit: Option<Limit>) -> Self {
        let (waiting, again, running, experience) = Default::default();
        Self { order, timeouts, limit, waiting, again, running, experience }
    }

    pub fn extend(&mut self, cases: Vec<Planned>) {
        let rounds = rounds(&cases);
        self.waiting.extend(cases.into_iter().zip(rounds).map(|(planned, round)| Waiting { planned, round }));
        let (order, timeouts) = (self.order, self.timeouts);
        self.waiting.sort_by_cached_key(|Waiting { planned, round }| {
            let seconds = effort::expected(planned, timeouts).as_secs();
            let rank = match order {
                Order::AsPlanned => (0, 0),
                Order::MostTellingFirst if !planned.may_overlap => (*round, seconds),
                _ => (usize::from(!planned.is_plain), u64::MAX - seconds),
            };
            // An outage must wait until the first deletion has been watched, and so must another sample, so the rest
            // of that sample's `core` fills the time.
            let sample = planned.may_overlap.then(|| planned.sample.name.clone());
            (!planned.may_overlap, planned.scenario == CONTROLLER_DOWN.id, sample, rank)
        });
    }

    pub fn repeat(&mut self, planned: Planned) {
        self.again.push_front(planned);
    }

    /// The cases that have yet to begin, in their order.
    pub fn queued(&self) -> impl Iterator<Item = &Planned> {
        self.again.iter().chain(self.waiting.iter().map(|waiting| &waiting.planned))
    }

    pub fn running(&self) -> impl Iterator<Item = &Planned> {
        self.running.values().map(|(planned, _)| planned)
    }

    /// Gives a worker the next case.
    pub fn begin(&mut self, worker: usize) -> Option<Planned> {
        let planned =
            self.again.pop_front().or_else(|| (!self.waiting.is_empty()).then(|| self.waiting.remove(0).planned))?;
        self.running.insert(worker, (planned.clone(), Instant::now()));
        Some(planned)
    }

    pub fn end(&mut self, worker: usize) {
        if let Some((planned, began)) = self.running.remove(&worker) {
            self.experience.add(planned.scenario, effort::expected(&planned, self.timeouts), began.elapsed());
        }
    }

    fn expected(&self, planned: &Planned) -> Duration {
        self.experience.correct(planned.scenario, effort::expected(planned, self.timeouts))
    }

    /// Whether a case that begins now would end within the limit.
    pub fn has_time_for(&self, planned: &Planned) -> bool {
        let fits = |limit: Limit| Instant::now() + self.expected(planned) + limit.reserve <= limit.end;
        planned.variant.is_err() || self.limit.is_none_or(fits)
    }

    /// Takes out the next cases for as long as they do not fit.
    pub fn drop_unfitting(&mut self) -> Vec<Planned> {
        let count = self.waiting.iter().take_while(|waiting| !self.has_time_for(&waiting.planned)).count();
        self.waiting.drain(..count).map(|waiting| waiting.planned).collect()
    }

    /// The time that the queued cases would take on one cluster.
    pub fn backlog(&self) -> Duration {
        self.queued().map(|planned| self.expected(planned)).sum()
    }

    /// The time until every known case has ended.
    pub fn time_left(&self, workers: usize) -> Duration {
        let rest = |(planned, began): &(Planned, Instant)| self.expected(planned).saturating_sub(began.elapsed());
        let under_way = || self.running.values().map(rest);
        let shared = (self.backlog() + under_way().sum::<Duration>()) / workers.max(1) as u32;
        let longest = under_way().chain(self.queued().map(|planned| self.expected(planned))).max().unwrap_or_default();
        let most = self.limit.map_or(Duration::MAX, |limit| limit.end.saturating_duration_since(Instant::now()));
        shared.max(longest).min(most)
    }
}

/// For each case, its turn among those of its scenario and sample. The points of cleanup come before those of
/// creation, and each next case is taken from the middle of the widest gap that the earlier ones have left.
fn rounds(cases: &[Planned]) -> Vec<usize> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (at, planned) in cases.iter().enumerate() {
        let group = groups.entry((planned.scenario, &planned.sample.name)).or_default();
        let is_in_creation = planned.variant.as_ref().is_ok_and(|variant| variant.is_in(Phase::Creation));
        let earlier = group.iter().filter(|(other, _, _)| *other == is_in_creation).count();
        group.push((is_in_creation, earlier.reverse_bits(), at));
    }
    let mut rounds = vec![0; cases.len()];
    for mut group in groups.into_values() {
        group.sort_unstable();
        group.into_iter().enumerate().for_each(|(round, (_, _, at))| rounds[at] = round);
    }
    rounds
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::testing::{at_point, case};

    fn queue(order: Order, limit: Option<Limit>, cases: impl IntoIterator<Item = Planned>) -> Queue {
        let mut queue = Queue::new(order, Timeouts::default(), limit);
        queue.extend(cases.into_iter().collect());
        queue
    }

    fn ids<'p>(cases: impl IntoIterator<Item = &'p Planned>) -> String {
        Vec::from_iter(cases.into_iter().map(|planned| planned.id.as_str())).join(" ")
    }

    #[test]
    fn the_longest_case_comes_first_after_the_plain_one_and_core() {
        let cases = ["delete", "controller-down", "slow-dependent", "siblings", "orphan", "recreate"];
        assert_eq!(
            ids(queue(Order::LongestFirst, None, cases.map(|id| case(id, "a"))).queued()),
            "delete/a siblings/a slow-dependent/a controller-down/a recreate/a orphan/a"
        );
    }

    #[test]
    fn the_most_telling_cases_are_spread_over_scenarios_samples_and_points() {
        let mut cases = vec![at_point("crash", Phase::Creation, "0", false)];
        cases.extend(["1", "2", "3", "4"].map(|name| at_point("crash", Phase::Cleanup, name, false)));
        cases.extend([case("orphan", "a"), case("orphan", "b"), case("delete", "a")]);
        assert_eq!(
            ids(queue(Order::MostTellingFirst, None, cases).queued()).replace("crash/a/", ""),
            "delete/a cleanup-1 orphan/a orphan/b cleanup-3 cleanup-2 cleanup-4 creation-0"
        );
    }

    #[test]
    fn only_a_case_that_has_not_run_and_does_not_fit_is_left_out() {
        let limit = Limit::new(Instant::now(), Duration::from_secs(15), Timeouts::default());
        let mut queue = queue(Order::AsPlanned, limit, [case("recreate", "a"), case("orphan", "a")]);
        queue.repeat(case("siblings", "a"));
        assert_eq!(ids(&queue.drop_unfitting()), "recreate/a");
        assert_eq!(ids(queue.queued()), "siblings/a orphan/a");
    }

    #[test]
    fn the_estimate_follows_what_cases_have_taken() {
        let mut queue = queue(Order::AsPlanned, None, vec![case("orphan", "a"); 12]);
        assert_eq!([1, 4].map(|workers| queue.time_left(workers).as_secs()), [24, 6]);
        queue.experience.add("crash", Duration::from_secs(2), Duration::from_secs(10));
        assert_eq!([1, 4, 100].map(|workers| queue.time_left(workers).as_secs()), [120, 30, 10]);
    }
}
