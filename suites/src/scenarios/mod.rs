//! The scenarios: scripts that act on a cluster. They judge nothing.

mod core;
mod lifecycle;
mod resilience;
#[cfg(test)]
mod tests;

use futures::future::BoxFuture;
use orphanproof_harness::config::Sample;

use crate::case::{Case, Flow};
use crate::points::{Point, Trace};
use crate::session::Setup;

/// A group of scenarios that is reported as one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Profile {
    Core,
    Lifecycle,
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

/// The steps of a scenario: `|case| Box::pin(my_async_fn(case))`.
pub type Script = for<'a, 's> fn(&'a mut Case<'s>) -> BoxFuture<'a, Flow>;

/// One way of deleting an owner.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Scenario {
    pub id: &'static str,
    pub profile: Profile,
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

/// A scenario's variants for one sample, or the reason for which it has none.
pub(crate) type Variants = Result<Vec<Variant>, String>;

/// Where a scenario's variants come from.
#[derive(Clone, Copy)]
pub(crate) enum Cases {
    Declared(fn(&Setup, &Sample) -> Variants),
    Traced(fn(&Trace, &Sample) -> Variants),
    /// These paths, for each previous release and each of its samples.
    Releases(fn() -> Vec<Variant>),
}

/// What a case expects to find on the cluster.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Start {
    /// The release under test.
    #[default]
    Installed,
    /// This previous release, freshly installed.
    Previous(usize),
    /// No trace of the operator.
    Bare,
}

/// One case of a scenario.
#[derive(Clone, Debug, Default)]
pub(crate) struct Variant {
    /// The end of the case's id; empty for a scenario's only case.
    pub name: String,
    /// Tells the script which way to go.
    pub key: &'static str,
    /// Which change, need or target the case is about.
    pub subject: String,
    pub point: Option<Point>,
    pub start: Start,
}

impl Variant {
    pub fn keyed(key: &'static str) -> Self {
        Self { name: key.to_owned(), key, ..Self::default() }
    }

    pub fn about(key: &'static str, subject: &str) -> Self {
        Self { name: subject.to_owned(), key, subject: subject.to_owned(), ..Self::default() }
    }

    pub fn at(point: &Point, key: &'static str) -> Self {
        let name = if key.is_empty() { point.id() } else { format!("{}-{key}", point.id()) };
        Self { name, key, point: Some(point.clone()), ..Self::default() }
    }
}

/// Every scenario, in the order in which they run.
pub static ALL: &[Scenario] = &[
    core::delete::SCENARIO,
    core::controller_down::SCENARIO,
    core::foreground::SCENARIO,
    core::slow_dependent::SCENARIO,
    core::siblings::SCENARIO,
    lifecycle::upgrade::SCENARIO,
    lifecycle::downgrade::SCENARIO,
    lifecycle::uninstall::SCENARIO,
    resilience::crash::SCENARIO,
    resilience::api_errors::SCENARIO,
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
];
