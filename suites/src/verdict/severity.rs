//! Decides which violations are errors.

use std::collections::BTreeSet;

use super::consequences;
use super::limitations::Limitation;
use crate::journal::Step;
use crate::model::Model;
use crate::outcome::Severity;
use crate::rules::{Rule, Violation, Weight};

/// Gives each violation its severity, and says in its message why an error is only a warning.
pub(super) fn weigh(
    model: &Model,
    violations: Vec<(&'static Rule, Violation)>,
    limitations: &[Limitation],
) -> Vec<(&'static Rule, Violation, Severity)> {
    let weigh = |(rule, mut violation): (&'static Rule, Violation)| {
        let mut weight = violation.cause.weight();
        let unfair = limitations.iter().find(|it| (it.may_cause)(rule, &violation)).map(|limitation| {
            let (cause, _advice) = limitation.cause.split_once("; ").unwrap_or((&limitation.cause, ""));
            format!("Reported as a warning, because {cause}.")
        });
        let excuse = leniency(model, rule, &violation).map(|reason| format!("Only a warning: {reason}")).or(unfair);
        let mut remark = excuse.filter(|_| weight > Weight::Warning).inspect(|_| weight = Weight::Warning);
        if let Some((version, at_most)) = previous_releases_own(model, rule, &violation).filter(|_| remark.is_none()) {
            weight = weight.min(at_most);
            remark = Some(format!("This is a defect of the previous release, {version}."));
        }
        if let Some(remark) = remark {
            violation.message = format!("{}. {remark}", violation.message.trim_end_matches('.'));
        }
        (rule, violation, weight)
    };
    let weighed: Vec<_> = violations.into_iter().map(weigh).collect();
    let fired = Vec::from_iter(weighed.iter().map(|(rule, violation, _)| (*rule, violation)));
    let roots = consequences::roots(model, &fired).into_iter().zip(&weighed);
    // The rules from which the errors follow.
    let behind_errors =
        BTreeSet::from_iter(roots.filter(|(_, it)| it.2 == Weight::Error).map(|(root, _)| fired[root].0.id));
    let with_severity = |(rule, violation, weight): (&'static Rule, Violation, Weight)| {
        // A refusal or a crash may harm in any way. The harm of making an object again can be traced.
        let may_explain = |id: &&str| rule.id != "recreated" || *id == rule.id;
        let is_error =
            weight == Weight::Error || (weight == Weight::Contributing && behind_errors.iter().any(may_explain));
        (rule, violation, if is_error { Severity::Error } else { Severity::Warning })
    };
    weighed.into_iter().map(with_severity).collect()
}

/// Why a scenario has asked that this violation not fail the operator.
fn leniency<'a>(model: &Model<'a>, rule: &Rule, violation: &Violation) -> Option<&'a str> {
    let mut earlier = model.steps.iter().rev().filter(|(at, _)| *at < violation.at);
    earlier.find_map(|(_, step)| match step {
        Step::Lenient { reason, everything } => Some((*everything || rule.id == "stuck").then_some(reason.as_str())),
        _ => None,
    })?
}

/// The previous release, if the violation is that release's alone, and the most that it may then weigh.
///
/// What that release cannot clean up after this one is not its own defect: this release has made the rollback unsafe.
fn previous_releases_own<'a>(model: &Model<'a>, rule: &Rule, violation: &Violation) -> Option<(&'a str, Weight)> {
    let previous = model.header().previous_release();
    let version = model.version_at(violation.happened).filter(|version| Some(*version) == previous)?;
    let is_another = |step: &Step| matches!(step, Step::Switching { version: other } if other != version);
    let ran_alone = !model.has_step(0..violation.happened, is_another);
    let plain = model.header().plain_lifecycle.as_ref();
    let is_always_left = |signature: String| plain.is_some_and(|plain| plain.leaves.contains_key(&signature));
    let is_always_left_outside = |line| is_always_left(model.outside_signature(line));
    let object = model.signature(&violation.object);
    let weight = match rule.id {
        "orphaned" | "stuck" => is_always_left(object).then_some(Weight::Warning),
        "residue" => (violation.entries.iter())
            .all(|path| is_always_left(format!("{object} {}", model.header().names.mask(path))))
            .then_some(Weight::Warning),
        "external-leak" if model.external(violation.at).into_iter().all(is_always_left_outside) => {
            Some(Weight::Warning)
        }
        "collateral" | "unmet" | "external-leak" => ran_alone.then_some(Weight::Contributing),
        _ => Some(Weight::Contributing),
    };
    Some((version, weight?))
}
