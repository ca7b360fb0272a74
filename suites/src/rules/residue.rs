use super::retain::retain_lines;
use super::{Cause, Rule, Violation};
use crate::journal::Checkpoint;
use crate::model::attribution::{Addition, Form};
use crate::model::history::{ObjectHistory, Position};
use crate::model::leaves::outermost;
use crate::model::{Model, list};

pub(super) const RULE: Rule = Rule {
    id: "residue",
    summary: "A surviving object keeps a subject, key, entry, label, owner reference or finalizer that was added for the owner.",
    remedy: "Take the entry out in the owner's finalizer, and keep the finalizer until that write has succeeded.",
    check,
};

fn check(model: &Model) -> Vec<Violation> {
    let mut violations = Vec::new();
    for (at, checkpoint) in model.checkpoints().filter(|(_, checkpoint)| checkpoint.ends_deletion()) {
        let cause = |addition: &Addition| match checkpoint {
            _ if model.may_be_bookkeeping(addition, at) => Cause::Bookkeeping,
            // After an uninstall, what was added for a need must be gone too.
            Checkpoint::Cleanup if model.may_be_added_for_a_need(addition) => Cause::LeakOrWorkForANeed,
            _ => Cause::Leak,
        };
        for (id, additions) in model.residues(at, checkpoint == Checkpoint::Uninstall) {
            // An object is reported for the most certain of its entries.
            let causes: Vec<_> = additions.iter().map(|addition| cause(addition)).collect();
            let mut surest = [Cause::Leak, Cause::LeakOrWorkForANeed, Cause::Bookkeeping].into_iter();
            let Some(surest) = surest.find(|cause| causes.contains(cause)) else { continue };
            let left = additions.into_iter().zip(causes).filter(|(_, cause)| *cause == surest);
            let left: Vec<_> = left.map(|(addition, _)| addition).collect();
            let is_for_no_owner = surest == Cause::Leak && left.iter().all(|addition| addition.owner.is_none());
            let cause = if is_for_no_owner && checkpoint == Checkpoint::Uninstall {
                Cause::EntryAfterUninstall
            } else {
                surest
            };
            violations.push(residue(model, &model.objects[id], &left, cause, at));
        }
    }
    violations
}

fn residue(model: &Model, history: &ObjectHistory, additions: &[&Addition], cause: Cause, at: Position) -> Violation {
    let all_paths: Vec<_> = additions.iter().map(|addition| addition.path.as_str()).collect();
    let paths = outermost(all_paths.iter().copied());
    let owner = additions.iter().find_map(|addition| addition.owner);
    let purpose = match owner.map(|owner| &model.objects[owner].name) {
        Some(owner) if cause == Cause::LeakOrWorkForANeed => format!("for a need or for {owner}"),
        Some(owner) => format!("for {owner}"),
        None => "at start-up or for a need".to_owned(),
    };
    let story = if additions.iter().all(|addition| matches!(addition.form, Form::Changed(_))) {
        format!("has not got back its value at {}, which the operator changed {purpose}.", list(&paths))
    } else {
        format!("still has {}, which the operator added {purpose}.", list(&paths))
    };
    let is_weakly_tied = |addition: &&&Addition| addition.owner.is_some() && addition.is_weakly_tied();
    let mut violation = Violation::on(cause, history, at, story).at_entries(model, &paths);
    violation.objects.extend(owner);
    violation.by_timing = additions.iter().filter(is_weakly_tied).map(|addition| addition.at).max();
    violation.retain = retain_lines(model, &history.name, &all_paths);
    violation.decisive = additions.iter().map(|addition| addition.at).max();
    violation
}
