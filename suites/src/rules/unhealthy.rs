use super::{Hit, Rule};
use crate::evidence::Evidence;
use crate::journal::Step;

pub(super) const RULE: Rule = Rule {
    id: "unhealthy",
    summary: "After an uninstall, discovery, creating a Pod or deleting a namespace fails.",
    remedy: "Remove webhook configurations and APIServices with the operator: each points at a Service that is now gone.",
    check,
};

fn check(evidence: &Evidence) -> Vec<Hit> {
    let failures = evidence.steps.iter().filter_map(|(at, step)| match step {
        Step::Unhealthy { object, cause } => {
            Some(Hit::about(object.clone(), *at, format!("After the uninstall, {cause}")))
        }
        _ => None,
    });
    failures.collect()
}
