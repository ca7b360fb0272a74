//! The scenarios: scripts that act on a cluster. They judge nothing.

mod core;
mod lifecycle;
mod resilience;
#[cfg(test)]
mod tests;

use orphanproof_harness::config::{Config, Sample};

pub use crate::case::Script;
use crate::plan::{Trace, Variant, Variants};

/// The scenarios that have the plain lifecycles of the release under test, and of previous ones.
pub(crate) const WITH_REFERENCES: [Scenario; 2] = [core::delete::SCENARIO, lifecycle::upgrade::SCENARIO];

/// A group of scenarios that is reported as one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Profile {
    /// The ways of deleting that every operator meets.
    Core,
    /// Deleting across versions, and removing the operator itself.
    Lifecycle,
    /// Deleting under faults, and in awkward orders.
    Resilience,
}

impl Profile {
    /// The value of `--profile`.
    pub fn id(self) -> &'static str {
        match self {
            Self::Core => "core",
            Self::Lifecycle => "lifecycle",
            Self::Resilience => "resilience",
        }
    }
}

/// One way of deleting an owner.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Scenario {
    /// Its name in `--scenario` and in reports.
    pub id: &'static str,
    /// The group that it is reported in.
    pub profile: Profile,
    /// What it does, in a sentence.
    pub description: &'static str,
    pub(crate) cases: Cases,
    pub(crate) script: Script,
}

impl Scenario {
    /// A scenario of your own, which runs once for each sample, among those of `core`.
    pub const fn new(id: &'static str, description: &'static str, script: Script) -> Self {
        Self {
            id,
            profile: Profile::Core,
            description,
            cases: Cases::Declared(|_, _| Ok(vec![Variant::default()])),
            script,
        }
    }
}

/// Where a scenario's variants come from.
#[derive(Clone, Copy)]
pub(crate) enum Cases {
    Declared(fn(&Config, &Sample) -> Variants),
    Traced(fn(&Trace, &Sample) -> Variants),
    /// These paths, for each previous release and each of its samples.
    Releases(fn() -> Vec<Variant>),
}

/// Every scenario, in the order in which reports list them.
pub static ALL: &[Scenario] = &[
    core::delete::SCENARIO,
    core::controller_down::SCENARIO,
    core::foreground::SCENARIO,
    core::slow_dependent::SCENARIO,
    core::siblings::SCENARIO,
    lifecycle::upgrade::SCENARIO,
    lifecycle::downgrade::SCENARIO,
    lifecycle::uninstall::SCENARIO,
    lifecycle::restore::SCENARIO,
    lifecycle::rollout::SCENARIO,
    resilience::crash::SCENARIO,
    resilience::api_errors::SCENARIO,
    resilience::stale_cache::SCENARIO,
    resilience::early_delete::SCENARIO,
    resilience::already_gone::SCENARIO,
    resilience::dependency_first::SCENARIO,
    resilience::namespace::SCENARIO,
    resilience::orphan::SCENARIO,
    resilience::foreign_finalizer::SCENARIO,
    resilience::recreate::SCENARIO,
    resilience::change_then_delete::SCENARIO,
    resilience::delete_dependent::SCENARIO,
    resilience::bystanders::SCENARIO,
    resilience::name_collision::SCENARIO,
    resilience::outside_down::SCENARIO,
];
