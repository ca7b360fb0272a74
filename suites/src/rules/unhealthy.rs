use super::{Cause, Rule, Violation};
use crate::journal::Step;
use crate::model::Model;

pub(super) const RULE: Rule = Rule {
    id: "unhealthy",
    summary: "After an uninstall, discovery, creating a Pod or deleting a namespace fails.",
    remedy: "Remove webhook configurations and APIServices with the operator: each points at a Service that is now gone.",
    check,
};

fn check(model: &Model) -> Vec<Violation> {
    let failures = model.steps.iter().filter_map(|(at, step)| match step {
        Step::Unhealthy { object, cause } => Some(Violation::about(
            Cause::ClusterUnhealthy,
            object.clone(),
            *at,
            format!("After the uninstall, {cause}"),
        )),
        _ => None,
    });
    failures.collect()
}
