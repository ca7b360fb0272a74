use super::{Cause, Rule, Violation};
use crate::journal::Step;
use crate::model::Model;
use crate::model::history::{ObjectHistory, Position};

pub(super) const RULE: Rule = Rule {
    id: "resurrected",
    summary: "The operator created an owner again after its deletion.",
    remedy: "Write to the owner only with an update or a patch that names its resourceVersion or UID, and take NotFound \
             for success. Create-or-update and server-side apply create it when a reconcile starts from a stale cache.",
    check,
};

fn check(model: &Model) -> Vec<Violation> {
    let story = |owner: &ObjectHistory, seconds: f64| {
        format!("The operator created {} again, {seconds:.1} s after it had gone.", owner.name)
    };
    let in_the_case = model.judged().filter_map(|history| {
        let (owner, created) = (model.resurrects(history)?, history.first().at);
        let message = story(owner, model.time_between(owner.versions.last()?.at, created).as_secs_f64());
        let is_below_it = |part: &&ObjectHistory| model.attribution.ancestors(part.id).any(|id| id == history.id);
        let violation = Violation::about(Cause::Resurrected, history.name.clone(), created, message);
        let violation = Violation { objects: vec![history.id, owner.id], ..violation };
        Some(violation.with(model.footprint().map(|(part, _)| part).filter(is_below_it)))
    });
    let after_the_case = |(at, step): &(Position, &Step)| {
        let Step::CameBack { owner, object, entry: None, after_ms } = step else { return None };
        let owner = model.by_uid(owner).filter(|owner| owner.name.same_place(object))?;
        let message = story(owner, *after_ms as f64 / 1000.0);
        Some(Violation {
            objects: vec![owner.id],
            ..Violation::about(Cause::Resurrected, object.clone(), *at, message)
        })
    };
    in_the_case.chain(model.steps.iter().filter_map(after_the_case)).collect()
}
