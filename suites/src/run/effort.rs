//! How long a case is expected to take.

use std::collections::BTreeMap;
use std::time::Duration;

use orphanproof_harness::config::Timeouts;

use crate::driver::Planned;
use crate::plan::Way;

/// What the reference operator needs to create an owner and to delete it.
const LIFECYCLE: Duration = Duration::from_secs(2);
const INSTALL: Duration = Duration::from_secs(5);

/// From the configuration alone, so that every shard comes to the same figure.
pub(super) fn expected(planned: &Planned, timeouts: Timeouts) -> Duration {
    let Ok(variant) = &planned.variant else { return Duration::ZERO };
    let (lifecycles, installs, watches, deadlines) = match (planned.scenario, variant.way) {
        ("delete" | "foreground" | "rollout" | "bystanders", _) => (1, 0, 1, 0),
        ("siblings", _) => (3, 0, 1, 0),
        ("recreate", _) => (2, 0, 1, 0),
        ("upgrade" | "downgrade", Way::Live) => (2, 1, 2, 0),
        ("upgrade" | "downgrade", _) => (2, 1, 0, 0),
        ("uninstall", Way::LiveOwners) => (1, 1, 0, 1),
        ("uninstall", _) => (2, 2, 1, 0),
        ("slow-dependent" | "namespace" | "change-then-delete" | "dependency-first", _) => (3, 0, 0, 0),
        ("restore" | "stale-cache" | "name-collision" | "foreign-finalizer", _) => (2, 0, 0, 0),
        _ => (1, 0, 0, 0),
    };
    lifecycles * LIFECYCLE + installs * INSTALL + watches * timeouts.late_work + deadlines * timeouts.cleanup
}

/// Corrects those figures by what this operator's cases have taken on this machine.
#[derive(Default)]
pub(super) struct Experience {
    /// By scenario, the time that was expected and the time that was taken.
    sums: BTreeMap<&'static str, (Duration, Duration)>,
}

impl Experience {
    pub fn add(&mut self, scenario: &'static str, expected: Duration, taken: Duration) {
        if !expected.is_zero() {
            let sums = self.sums.entry(scenario).or_default();
            *sums = (sums.0 + expected, sums.1 + taken);
        }
    }

    /// A scenario that has not run yet goes by all the others.
    pub fn correct(&self, scenario: &str, expected: Duration) -> Duration {
        let of_all = || self.sums.values().copied().reduce(|all, one| (all.0 + one.0, all.1 + one.1));
        let sums = self.sums.get(scenario).copied().or_else(of_all);
        sums.map_or(expected, |(planned, taken)| expected.mul_f64(taken.div_duration_f64(planned)))
    }
}
