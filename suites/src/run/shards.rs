//! Deals cases to shards, so that each gets about the same time. Every shard does this alone, and must agree.

use std::cmp::Reverse;
use std::time::Duration;

use orphanproof_harness::config::Timeouts;

use super::effort;
use crate::driver::Planned;
use crate::outcome::Shard;

pub(super) struct Shards {
    own: usize,
    /// The time that each has been dealt.
    loads: Vec<Duration>,
    timeouts: Timeouts,
}

impl Shards {
    pub fn new(shard: Option<Shard>, timeouts: Timeouts) -> Self {
        let Shard { index, count } = shard.unwrap_or(Shard { index: 1, count: 1 });
        Self { own: (index as usize).wrapping_sub(1), loads: vec![Duration::ZERO; count.max(1) as usize], timeouts }
    }

    /// Whether each case is this shard's. The longest goes first, to the shard that has least.
    pub fn deal(&mut self, cases: &[Planned]) -> Vec<bool> {
        let mut longest_first = Vec::from_iter(cases.iter().map(|case| effort::expected(case, self.timeouts)).zip(0..));
        longest_first.sort_by_key(|(expected, at)| (Reverse(*expected), *at));
        let mut own = vec![false; cases.len()];
        for (expected, at) in longest_first {
            let point = cases[at].variant.as_ref().ok().and_then(|variant| variant.point.as_ref());
            if expected.is_zero() || point.is_some_and(|point| point.optional) {
                own[at] = self.is_own_by_id(&cases[at].id);
            } else if let Some((shard, load)) = self.loads.iter_mut().enumerate().min_by_key(|(_, load)| **load) {
                *load += expected;
                own[at] = shard == self.own;
            }
        }
        own
    }

    /// For a case that another shard may lack, and that must then move no other.
    pub fn is_own_by_id(&self, id: &str) -> bool {
        let hash = id.bytes().fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
        (hash >> 8) as usize % self.loads.len() == self.own
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::Phase;
    use crate::run::testing::{at_point, case};

    fn deal(cases: &[Planned], index: u32) -> Vec<&Planned> {
        let own = Shards::new(Some(Shard { index, count: 2 }), Timeouts::default()).deal(cases);
        cases.iter().zip(own).filter_map(|(case, is_own)| is_own.then_some(case)).collect()
    }

    #[test]
    fn shards_get_the_same_time_and_not_the_same_number_of_cases() {
        let cases = Vec::from_iter(["siblings"].into_iter().chain(["orphan"; 8]).map(|id| case(id, "a")));
        let seconds = |own: &[&Planned]| -> u64 {
            own.iter().map(|case| effort::expected(case, Timeouts::default()).as_secs()).sum()
        };
        let shards = [1, 2].map(|index| deal(&cases, index));
        assert_eq!(shards.map(|own| (own.len(), seconds(&own))), [(1, 16), (8, 16)]);
    }

    #[test]
    fn a_point_that_timing_decides_moves_no_other_case() {
        let writes = ["a", "b", "c"].map(|name| at_point("crash", Phase::Cleanup, name, false));
        let with_status = [&[at_point("crash", Phase::Cleanup, "status", true)], &writes[..]].concat();
        let ids =
            |cases| Vec::from_iter(deal(cases, 1).into_iter().map(|case| &case.id).filter(|id| !id.contains("status")));
        assert_eq!(ids(&with_status), ids(&writes));
    }
}
