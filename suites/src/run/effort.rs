//! How long a case is expected to take.

use std::collections::BTreeMap;
use std::time::Duration;

use orphanproof_harness::config::Timeouts;

use super::planning::Planned;
use crate::plan::Way;
use crate::reference::pace::settling_time;

/// What the reference operator needs to create an owner and to delete it.
const LIFECYCLE: Duration = Duration::from_secs(2);
const INSTALL: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Default)]
pub(super) struct Effort {
    /// What depends on the operator and the machine.
    work: Duration,
    /// What the timeouts fix.
    waits: Duration,
}

impl Effort {
    pub fn total(self) -> Duration {
        self.work + self.waits
    }
}

/// From the configuration alone, so that every shard comes to the same figure.
pub(super) fn expected(planned: &Planned, timeouts: Timeouts) -> Effort {
    let Ok(variant) = &planned.variant else { return Effort::default() };
    let Timeouts { late_work, cleanup, .. } = timeouts;
    let settling = settling_time(timeouts);
    let (lifecycles, installs, waits) = match (planned.scenario.id, variant.way) {
        (_, Way::LongLived | Way::StaysGone) => (1, 0, settling + late_work),
        (_, Way::Alone | Way::AloneSecond) => (1, 1, settling),
        ("delete" | "foreground" | "rollout" | "bystanders", _) => (1, 0, settling),
        ("siblings", _) => (3, 0, 2 * settling),
        ("outside-down", _) => (2, 0, cleanup),
        ("recreate", _) => (2, 0, settling),
        ("upgrade" | "downgrade", Way::Live) => (2, 1, 2 * settling),
        ("upgrade" | "downgrade", _) => (2, 1, Duration::ZERO),
        ("uninstall", Way::LiveOwners) => (1, 1, cleanup),
        ("uninstall", _) => (2, 2, late_work),
        ("slow-dependent" | "namespace" | "change-then-delete" | "dependency-first", _) => (3, 0, Duration::ZERO),
        ("restore" | "stale-cache" | "name-collision" | "foreign-finalizer", _) => (2, 0, Duration::ZERO),
        _ => (1, 0, Duration::ZERO),
    };
    Effort { work: lifecycles * LIFECYCLE + installs * INSTALL, waits }
}

/// Corrects those figures by what this operator's cases have taken on this machine.
#[derive(Default)]
pub(super) struct Experience {
    /// By scenario, the time of work that was expected and that was taken.
    sums: BTreeMap<&'static str, (Duration, Duration)>,
}

impl Experience {
    pub fn add(&mut self, scenario: &'static str, expected: Effort, taken: Duration) {
        if !expected.work.is_zero() {
            let sums = self.sums.entry(scenario).or_default();
            *sums = (sums.0 + expected.work, sums.1 + taken.saturating_sub(expected.waits));
        }
    }

    /// A scenario that has not run yet goes by all the others.
    pub fn correct(&self, scenario: &str, Effort { work, waits }: Effort) -> Duration {
        let of_all = || self.sums.values().copied().reduce(|all, one| (all.0 + one.0, all.1 + one.1));
        let sums = self.sums.get(scenario).copied().or_else(of_all);
        waits + sums.map_or(work, |(planned, taken)| work.mul_f64(taken.div_duration_f64(planned)))
    }
}
