//! How long a silence must be to mean that the operator has finished.
//!
//! The first life cycle of a sample waits long, and shows what the operator makes and how slowly.
//! Later ones wait for that same work, and then only for twice the longest pause seen in it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use orphanproof_harness::config::Timeouts;

/// Longer than the commonest requeue delay, which is a second.
const LEARNING: Duration = Duration::from_secs(2);
const WATCHING: Duration = Duration::from_secs(1);
const SHORTEST: Duration = Duration::from_millis(200);

/// By kind, how many objects the operator writes to for a new owner.
pub(crate) type Shape = BTreeMap<String, usize>;

pub(crate) struct Pace {
    timeouts: Timeouts,
    longest_pause: Duration,
    /// By release and sample.
    pub shapes: BTreeMap<(usize, String), Shape>,
    /// The releases and samples whose deletion has been seen.
    pub deleted: BTreeSet<(usize, String)>,
    /// By release and sample, what the operator last wrote to for the needs.
    pub work_for_needs: BTreeMap<(usize, String), BTreeSet<String>>,
}

impl Pace {
    pub fn new(timeouts: Timeouts) -> Self {
        Self {
            timeouts,
            longest_pause: Duration::ZERO,
            shapes: BTreeMap::new(),
            deleted: BTreeSet::new(),
            work_for_needs: BTreeMap::new(),
        }
    }

    pub fn observe_pause(&mut self, pause: Duration) {
        self.longest_pause = self.longest_pause.max(pause);
    }

    /// For work whose end is not known.
    pub fn learning(&self) -> Duration {
        self.timeouts.quiet.unwrap_or(LEARNING.max(self.short()))
    }

    /// For seeing that the operator does not do something.
    pub fn watching(&self) -> Duration {
        self.timeouts.quiet.unwrap_or(WATCHING).max(self.learned())
    }

    /// For work that is known to be complete.
    pub fn short(&self) -> Duration {
        self.timeouts.quiet.unwrap_or(SHORTEST.max(self.learned().min(LEARNING)))
    }

    fn learned(&self) -> Duration {
        (2 * self.longest_pause).min(self.timeouts.cleanup / 2)
    }
}
