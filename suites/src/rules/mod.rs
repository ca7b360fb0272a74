//! The rules. Each is a pure function from a journal to violations.

mod cause;
mod collateral;
mod crashed;
mod denied;
mod external_leak;
mod foreign_finalizer;
mod invalid_owner;
mod orphaned;
mod recreated;
mod released_early;
mod residue;
mod resurrected;
mod retain;
mod stuck;
mod surplus;
mod unhealthy;
mod unmet;
mod violation;

pub(crate) use cause::{Cause, Weight, Wording};
pub(crate) use violation::Violation;

use crate::model::Model;

/// One thing that an operator must not do.
#[non_exhaustive]
pub struct Rule {
    /// Its name in findings and waivers.
    pub id: &'static str,
    /// When it fires.
    pub summary: &'static str,
    pub(crate) remedy: &'static str,
    pub(crate) check: fn(&Model) -> Vec<Violation>,
}

/// Every rule.
pub static ALL: &[Rule] = &[
    orphaned::RULE,
    residue::RULE,
    surplus::RULE,
    stuck::RULE,
    released_early::RULE,
    invalid_owner::RULE,
    collateral::RULE,
    recreated::RULE,
    resurrected::RULE,
    denied::RULE,
    foreign_finalizer::RULE,
    crashed::RULE,
    external_leak::RULE,
    unhealthy::RULE,
    unmet::RULE,
];

/// What every rule finds in a journal.
pub(crate) fn check(model: &Model) -> Vec<(&'static Rule, Violation)> {
    ALL.iter().flat_map(|rule| (rule.check)(model).into_iter().map(move |violation| (rule, violation))).collect()
}
