//! Deals cases to shards, so that each gets about the same time. Every shard does this alone, and must agree.
//!
//! The plain lifecycles of references are every shard's own.

use std::cmp::Reverse;
use std::time::Duration;

use orphanproof_harness::config::Timeouts;

use super::effort;
use super::planning::Planned;
use crate::outcome::Shard;
use crate::plan::Purpose;

pub(super) struct Shards {
    own: usize,
    count: usize,
    timeouts: Timeouts,
}

impl Shards {
    pub fn new(shard: Option<Shard>, timeouts: Timeouts) -> Self {
        let Shard { index, count } = shard.unwrap_or(Shard { index: 1, count: 1 });
        Self { own: (index as usize).wrapping_sub(1), count: count.max(1) as usize, timeouts }
    }

    /// Whether each case is this shard's, for cases that come from the configuration. The longest goes first, to the
    /// shard that has least.
    pub fn deal_by_time(&self, cases: &[Planned]) -> Vec<bool> {
        let mut longest_first =
            Vec::from_iter(cases.iter().map(|case| effort::expected(case, self.timeouts).total()).zip(0..));
        longest_first.retain(|(_, at)| cases[*at].purpose() != Purpose::Reference);
        longest_first.sort_by_key(|(expected, at)| (Reverse(*expected), *at));
        let (mut own, mut loads) = (self.deal_by_id(cases), vec![Duration::ZERO; self.count]);
        for (expected, at) in longest_first.into_iter().filter(|(expected, _)| !expected.is_zero()) {
            if let Some((shard, load)) = loads.iter_mut().enumerate().min_by_key(|(_, load)| **load) {
                *load += expected;
                own[at] = shard == self.own;
            }
        }
        own
    }

    /// The same for cases that come from a trace. Another shard's trace may have more, fewer or another order, so no
    /// such case may move another. They are many and take about the same time each, so a hash spreads them well.
    pub fn deal_by_id(&self, cases: &[Planned]) -> Vec<bool> {
        cases.iter().map(|case| case.purpose() == Purpose::Reference || self.is_own_by_id(&case.id)).collect()
    }

    fn is_own_by_id(&self, id: &str) -> bool {
        let hash = id.bytes().fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
        (hash >> 8) as usize % self.count == self.own
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::Phase;
    use crate::run::testing::{at_point, case};

    fn dealt(cases: &[Planned], index: u32, deal: impl Fn(&Shards, &[Planned]) -> Vec<bool>) -> Vec<&Planned> {
        let own = deal(&Shards::new(Some(Shard { index, count: 2 }), Timeouts::default()), cases);
        cases.iter().zip(own).filter_map(|(case, is_own)| is_own.then_some(case)).collect()
    }

    #[test]
    fn shards_get_the_same_time_and_not_the_same_number_of_cases() {
        let cases = Vec::from_iter(["siblings"].into_iter().chain(["orphan"; 13]).map(|id| case(id, "a")));
        let seconds = |own: &[&Planned]| -> u64 {
            own.iter().map(|case| effort::expected(case, Timeouts::default()).total().as_secs()).sum()
        };
        let shards = [1, 2].map(|index| dealt(&cases, index, Shards::deal_by_time));
        assert_eq!(shards.map(|own| (own.len(), seconds(&own))), [(1, 26), (13, 26)]);
    }

    #[test]
    fn shards_whose_traces_differ_run_each_common_case_once() {
        let trace =
            |names: &str| Vec::from_iter(names.split(' ').map(|it| at_point("crash", Phase::Cleanup, it, false)));
        let (one, other) = (trace("extra a b c d e f"), trace("b a c d f e"));
        let own = [dealt(&one, 1, Shards::deal_by_id), dealt(&other, 2, Shards::deal_by_id)].concat();
        for case in &other {
            assert_eq!(own.iter().filter(|own| own.id == case.id).count(), 1, "{}", case.id);
        }
    }
}
