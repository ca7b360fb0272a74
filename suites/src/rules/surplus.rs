use super::retain::retain_lines;
use super::{Cause, Rule, Violation};
use crate::journal::Step;
use crate::model::Model;

pub(super) const RULE: Rule = Rule {
    id: "surplus",
    summary: "A live owner keeps an object that a fresh owner in the same state does not get.",
    remedy: "In each reconcile, list what the owner has by its label or owner reference, and delete what the spec no \
             longer asks for.",
    check,
};

fn duplicates(model: &Model) -> Vec<Violation> {
    let mut violations = Vec::new();
    for (at, step) in &model.steps {
        let Step::Duplicated { objects } = step else { continue };
        for history in objects.iter().filter_map(|uid| model.by_uid(uid)) {
            let story =
                "is one more than an owner usually gets. The operator made it while its cache was behind, and kept it.";
            violations.push(Violation {
                decisive: Some(history.first().at),
                ..Violation::on(Cause::Duplicate, history, *at, story)
            });
        }
    }
    violations
}

fn check(model: &Model) -> Vec<Violation> {
    let mut violations = duplicates(model);
    for (at, uid, fresh) in model.comparisons() {
        let Some(changed) = model.changed(uid) else { continue };
        let is_switch = model.has_step(changed.began..changed.deleted, |step| matches!(step, Step::Switching { .. }));
        let cause = match is_switch {
            false => Cause::SurplusAfterChange,
            true if model.version_at(at) == model.header().previous_release() => Cause::SurplusAfterDowngrade,
            true => Cause::SurplusAfterUpgrade,
        };
        for history in model.surplus(uid, fresh) {
            let story = format!(
                "stayed after {} until {} was deleted. A fresh {} in the same state does not get it.",
                changed.what, changed.owner.name, changed.owner.name.kind
            );
            let retain = retain_lines(model, &history.name, &[]);
            let violation = Violation::on(cause, history, at, story);
            violations.push(Violation { retain, decisive: Some(history.first().at), ..violation });
        }
    }
    violations
}
