use orphanproof_harness::kube::object::Object;

use super::{Cause, Rule, Violation};
use crate::journal::{Checkpoint, Role, Step};
use crate::model::history::{ObjectHistory, Position};
use crate::model::status::shows;
use crate::model::{Model, list};

pub(super) const RULE: Rule = Rule {
    id: "unmet",
    summary: "An owner lacks a finalizer or a condition that its sample promises, or what its predecessor of the same name had.",
    remedy: "Make the operator keep the promise, or correct the sample's `finalizers` or `terminating`.",
    check,
};

fn check(model: &Model) -> Vec<Violation> {
    let owners = || model.owners().filter(|owner| owner.role != Some(Role::Instance) && !owner.ignored);
    let mut violations: Vec<_> = owners().filter_map(|owner| missing_finalizers(model, owner)).collect();
    for (at, checkpoint) in model.checkpoints() {
        match checkpoint {
            Checkpoint::Hold => violations.extend(owners().filter_map(|owner| silent_wait(model, owner, at))),
            Checkpoint::Survival => violations.extend(incomplete_successor(model, at)),
            _ => {}
        }
    }
    violations
}

fn missing_finalizers(model: &Model, owner: &ObjectHistory) -> Option<Violation> {
    let at = owner.ready?;
    let carried = owner.at(at)?.finalizers();
    let missing: Vec<_> =
        model.header().finalizers.iter().filter(|promised| !carried.contains(&promised.as_str())).collect();
    (!missing.is_empty()).then(|| {
        Violation::on(
            Cause::PromiseUnmet,
            owner,
            at,
            format_args!("is ready and does not carry the finalizer {}.", list(missing)),
        )
    })
}

fn silent_wait(model: &Model, owner: &ObjectHistory, at: Position) -> Option<Violation> {
    let wanted = model.header().terminating.as_ref()?;
    let since = owner.deletion().filter(|deletion| deletion.at < at)?.at;
    let shown = owner.versions.iter().any(|version| (since..at).contains(&version.at) && shows(version.object, wanted));
    let reason = wanted.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
    let story =
        format!("never showed {}={}{reason} while its dependents were held.", wanted.condition_type, wanted.status);
    (!shown).then(|| Violation::on(Cause::PromiseUnmet, owner, at, story))
}

fn incomplete_successor(model: &Model, at: Position) -> Option<Violation> {
    let (owner, kinds) = model.steps.iter().rev().find_map(|(position, step)| match step {
        Step::Expecting { owner, kinds } if *position < at => Some((model.by_uid(owner)?, kinds)),
        _ => None,
    })?;
    let missing = model.missing_kinds(kinds, at);
    let violation = Violation::on(
        Cause::SuccessorIncomplete,
        owner,
        at,
        format_args!("was made again under its old name, and lacks its {}.", list(&missing)),
    );
    (!missing.is_empty()).then_some(violation)
}
