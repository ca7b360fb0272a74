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

/// Whether each case is this shard's, for cases that come from the configuration. The longest goes first, to the shard
/// that has least.
pub(super) fn deal_by_time(cases: &[Planned], shard: Option<Shard>, timeouts: Timeouts) -> Vec<bool> {
    let mut own = deal_by_id(cases, shard);
    let Some(Shard { index, count }) = shard else { return own };
    let mut longest_first = Vec::from_iter(cases.iter().map(|case| effort::expected(case, timeouts).total()).zip(0..));
    longest_first.retain(|(expected, at)| !expected.is_zero() && cases[*at].purpose() != Purpose::Reference);
    longest_first.sort_by_key(|(expected, at)| (Reverse(*expected), *at));
    let mut loads = vec![Duration::ZERO; count as usize];
    for (expected, at) in longest_first {
        if let Some((load, shard)) = loads.iter_mut().zip(1..).min_by_key(|(load, _)| **load) {
            *load += expected;
            own[at] = shard == index;
        }
    }
    own
}

/// The same for cases that come from a trace. Another shard's trace may have more, fewer or another order, so no such
/// case may move another. They are many and take about the same time each, so a hash spreads them well.
pub(super) fn deal_by_id(cases: &[Planned], shard: Option<Shard>) -> Vec<bool> {
    let is_own = |id: &str| shard.is_none_or(|Shard { index, count }| (fnv(id) >> 8) % count.max(1) + 1 == index);
    cases.iter().map(|case| case.purpose() == Purpose::Reference || is_own(&case.id)).collect()
}

fn fnv(text: &str) -> u32 {
    text.bytes().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::Phase;
    use crate::run::testing::{at_point, case};

    fn dealt(cases: &[Planned], index: u32, deal: impl Fn(&[Planned], Option<Shard>) -> Vec<bool>) -> Vec<&Planned> {
        let own = deal(cases, Some(Shard { index, count: 2 }));
        cases.iter().zip(own).filter_map(|(case, is_own)| is_own.then_some(case)).collect()
    }

    #[test]
    fn shards_get_the_same_time_and_not_the_same_number_of_cases() {
        let cases = Vec::from_iter(["siblings"].into_iter().chain(["orphan"; 13]).map(|id| case(id, "a")));
        let seconds = |own: &[&Planned]| -> u64 {
            own.iter().map(|case| effort::expected(case, Timeouts::default()).total().as_secs()).sum()
        };
        let shards =
            [1, 2].map(|index| dealt(&cases, index, |cases, shard| deal_by_time(cases, shard, Timeouts::default())));
        assert_eq!(shards.map(|own| (own.len(), seconds(&own))), [(1, 26), (13, 26)]);
    }

    #[test]
    fn shards_whose_traces_differ_run_each_common_case_once() {
        let trace = |names: &str| Vec::from_iter(names.split(' ').map(|it| at_point("crash", Phase::Cleanup, it)));
        let (one, other) = (trace("extra a b c d e f"), trace("b a c d f e"));
        let own = [dealt(&one, 1, deal_by_id), dealt(&other, 2, deal_by_id)].concat();
        for case in &other {
            assert_eq!(own.iter().filter(|own| own.id == case.id).count(), 1, "{}", case.id);
        }
    }
}
