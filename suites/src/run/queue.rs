//! The order in which cases run, the time that they will take, and whether they fit within `--time-limit`.

use std::collections::BTreeMap;
use std::time::Duration;

use orphanproof_harness::config::Timeouts;
use tokio::time::Instant;

use super::effort::{self, Experience};
use super::planning::Planned;
use crate::plan::{Phase, Purpose};

/// The order in which cases begin, once they have their references.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Order {
    /// As the report lists them, which needs the fewest installs.
    AsPlanned,
    /// So that no worker begins a long case when the others are about to finish.
    LongestFirst,
    /// `core`, and then one case of each scenario and sample, then a second of each, and so on.
    MostTellingFirst,
}

pub(super) struct Queue {
    order: Order,
    timeouts: Timeouts,
    limit: Option<Limit>,
    waiting: Vec<Waiting>,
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
    /// What a case needs beyond its usual time if it fails, and the control run after it.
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
        let (waiting, running, experience) = Default::default();
        Self { order, timeouts, limit, waiting, running, experience }
    }

    pub fn extend(&mut self, cases: Vec<Planned>) {
        let rounds = rounds(&cases);
        self.waiting.extend(cases.into_iter().zip(rounds).map(|(planned, round)| Waiting { planned, round }));
        let (order, timeouts) = (self.order, self.timeouts);
        self.waiting.sort_by_cached_key(|Waiting { planned, round }| {
            let (seconds, purpose) = (effort::expected(planned, timeouts).total().as_secs(), planned.purpose());
            match order {
                // Other cases wait for a reference, and only late work takes longer than they all do.
                Order::LongestFirst => (purpose == Purpose::Ordinary, 0, u64::MAX - seconds),
                _ if planned.is_core() => (false, usize::from(purpose == Purpose::LateWork), 0),
                Order::MostTellingFirst if purpose == Purpose::Ordinary => (true, *round + 1, seconds),
                _ => (true, 0, 0),
            }
        });
    }

    /// The cases that have yet to begin, in their order.
    fn queued(&self) -> impl Iterator<Item = &Planned> {
        self.waiting.iter().map(|waiting| &waiting.planned)
    }

    /// Those, and the cases that are running.
    pub fn unfinished(&self) -> impl Iterator<Item = &Planned> {
        self.queued().chain(self.running.values().map(|(planned, _)| planned))
    }

    fn unfinished_lifecycles(&self) -> impl Iterator<Item = &Planned> {
        self.unfinished().filter(|planned| planned.purpose() == Purpose::Reference)
    }

    /// Whether every case has begun, and no trace can add one.
    pub fn is_exhausted(&self) -> bool {
        self.waiting.is_empty() && self.unfinished_lifecycles().next().is_none()
    }

    /// The position of the first case that does not wait for a reference.
    fn first_ready(&self) -> Option<usize> {
        let lacking: Vec<_> = self.unfinished_lifecycles().flat_map(|planned| &planned.references).collect();
        let waits = |planned: &Planned| planned.references.iter().any(|key| lacking.contains(&key));
        self.queued().position(|planned| planned.purpose() != Purpose::Ordinary || !waits(planned))
    }

    pub fn has_a_case_ready(&self) -> bool {
        self.first_ready().is_some()
    }

    /// Gives a worker the next case that can begin.
    pub fn begin(&mut self, worker: usize) -> Option<Planned> {
        let planned = self.waiting.remove(self.first_ready()?).planned;
        self.running.insert(worker, (planned.clone(), Instant::now()));
        Some(planned)
    }

    pub fn end(&mut self, worker: usize) {
        if let Some((planned, began)) = self.running.remove(&worker) {
            self.experience.add(planned.scenario.id, effort::expected(&planned, self.timeouts), began.elapsed());
        }
    }

    fn expected(&self, planned: &Planned) -> Duration {
        self.experience.correct(planned.scenario.id, effort::expected(planned, self.timeouts))
    }

    /// Whether a case that begins now would end within the limit.
    pub fn has_time_for(&self, planned: &Planned) -> bool {
        let fits = |limit: Limit| Instant::now() + self.expected(planned) + limit.reserve <= limit.end;
        planned.variant.is_err() || self.limit.is_none_or(fits)
    }

    /// Takes out the next cases for as long as they do not fit. Without its reference, a run would prove nothing.
    pub fn drop_unfitting(&mut self) -> Vec<Planned> {
        let mut dropped = Vec::new();
        while let Some(at) = self.first_ready() {
            let planned = &self.waiting[at].planned;
            if self.has_time_for(planned) || (planned.is_core() && planned.purpose() == Purpose::Reference) {
                break;
            }
            let planned = self.waiting.remove(at).planned;
            // A case cannot be judged without its reference.
            let lacks_it = |it: &mut Waiting| {
                planned.purpose() == Purpose::Reference && it.planned.references.contains(&planned.references[0])
            };
            dropped.extend(self.waiting.extract_if(.., lacks_it).map(|waiting| waiting.planned));
            dropped.push(planned);
        }
        dropped
    }

    /// The time until every known case has ended.
    pub fn time_left(&self, workers: usize) -> Duration {
        let rest = |(planned, began): &(Planned, Instant)| self.expected(planned).saturating_sub(began.elapsed());
        let under_way = || self.running.values().map(rest);
        let all = || under_way().chain(self.queued().map(|planned| self.expected(planned)));
        let (shared, longest) = (all().sum::<Duration>() / workers.max(1) as u32, all().max().unwrap_or_default());
        let most = self.limit.map_or(Duration::MAX, |limit| limit.end.saturating_duration_since(Instant::now()));
        shared.max(longest).min(most)
    }
}

/// For each case, its turn among those of its scenario and sample. The points of cleanup come before those of
/// creation, and each next case is taken from the middle of the widest gap that the earlier ones have left.
fn rounds(cases: &[Planned]) -> Vec<usize> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (at, planned) in cases.iter().enumerate() {
        let group = groups.entry((planned.scenario.id, &planned.sample.name)).or_default();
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
    fn the_most_telling_cases_are_spread_over_scenarios_samples_and_points() {
        let mut cases = vec![at_point("crash", Phase::Creation, "0")];
        cases.extend(["1", "2", "3", "4"].map(|name| at_point("crash", Phase::Cleanup, name)));
        cases.extend([case("orphan", "a"), case("orphan", "b"), case("delete", "a")]);
        assert_eq!(
            ids(queue(Order::MostTellingFirst, None, cases).queued()).replace("crash/a/", ""),
            "delete/a cleanup-1 orphan/a orphan/b cleanup-3 cleanup-2 cleanup-4 creation-0"
        );
    }

    #[test]
    fn only_a_case_that_does_not_fit_is_left_out() {
        let limit = Limit::new(Instant::now(), Duration::from_secs(15), Timeouts::default());
        let mut queue = queue(Order::AsPlanned, limit, [case("recreate", "a"), case("orphan", "a")]);
        assert_eq!(ids(&queue.drop_unfitting()), "recreate/a");
        assert_eq!(ids(queue.queued()), "orphan/a");
    }

    #[test]
    fn the_estimate_follows_what_cases_have_taken() {
        let mut queue = queue(Order::AsPlanned, None, vec![case("orphan", "a"); 12]);
        assert_eq!([1, 4].map(|workers| queue.time_left(workers).as_secs()), [24, 6]);
        queue.experience.add("crash", effort::expected(&case("crash", "a"), queue.timeouts), Duration::from_secs(10));
        assert_eq!([1, 4, 100].map(|workers| queue.time_left(workers).as_secs()), [120, 30, 10]);
    }
}
