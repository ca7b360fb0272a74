use orphanproof_harness::kube::object::Object;
use orphanproof_harness::record::Party;
use orphanproof_harness::teardown::force::HOLD;

use super::{Cause, Rule, Violation};
use crate::model::Model;
use crate::model::classify::own_finalizers;

pub(super) const RULE: Rule = Rule {
    id: "released-early",
    summary: "The operator removed its finalizer while a CRD, or a dependent with a finalizer, that it had deleted was still there.",
    remedy: "Keep the finalizer until a read of the dependent returns NotFound. An accepted delete is not yet a removal.",
    check,
};

fn check(model: &Model) -> Vec<Violation> {
    let mut violations = Vec::new();
    for owner in model.owners() {
        let Some(at) = owner.release() else { continue };
        for (id, _) in model.attribution.parts.iter().filter(|(_, part)| part.owner == owner.id) {
            let history = &model.objects[*id];
            let (Some(object), Some(deletion)) = (history.at(at), history.deletion()) else { continue };
            // With no audit log the deleter is unknown, but the collector waits for the owner.
            let by_operator = matches!(deletion.party(), Some(Party::Operator) | None);
            // Deleting a CRD only after the release leaves it served for longer still.
            let was_its_task = if deletion.at < at { by_operator } else { object.is_crd() && deletion.by_operator() };
            // A plain object goes as soon as its delete is accepted. Only the harness's finalizer can make it linger.
            let can_linger = object.is_crd() || !own_finalizers(deletion.object).is_empty();
            if was_its_task && can_linger && object.finalizers().contains(&HOLD) {
                let (cause, state) = if object.is_crd() {
                    (Cause::ReleasedBeforeCrd, "was still served")
                } else {
                    (Cause::ReleasedBeforeDependent, "was still terminating")
                };
                let story = format!("{state} when the operator released {}.", owner.name);
                violations.push(Violation::on(cause, history, at, story).with([owner]));
            }
        }
    }
    violations
}
