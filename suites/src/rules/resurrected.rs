use super::{Cause, Rule, Violation};
use crate::model::Model;
use crate::model::history::ObjectHistory;

pub(super) const RULE: Rule = Rule {
    id: "resurrected",
    summary: "The operator created an owner again after its deletion.",
    remedy: "Write to the owner only with an update or a patch that names its resourceVersion or UID, and take NotFound \
             for success. Create-or-update and server-side apply create it when a reconcile starts from a stale cache.",
    check,
};

fn check(model: &Model) -> Vec<Violation> {
    let judge = |history: &ObjectHistory| {
        let (owner, created) = (model.resurrects(history)?, history.first().at);
        let seconds = model.time_between(owner.versions.last()?.at, created).as_secs_f64();
        let message = format!("The operator created {} again, {seconds:.1} s after it had gone.", owner.name);
        let is_below_it = |part: &&ObjectHistory| model.attribution.ancestors(part.id).any(|id| id == history.id);
        let violation = Violation::about(Cause::Resurrected, history.name.clone(), created, message);
        let violation = Violation { objects: vec![history.id, owner.id], ..violation };
        Some(violation.with(model.footprint().map(|(part, _)| part).filter(is_below_it)))
    };
    model.judged().filter_map(judge).collect()
}
