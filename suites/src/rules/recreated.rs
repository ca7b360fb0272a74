use std::collections::BTreeMap;

use orphanproof_harness::kube::object::Object;

use super::{Cause, Rule, Violation};
use crate::journal::Step;
use crate::model::Model;
use crate::model::history::ObjectHistory;

pub(super) const RULE: Rule = Rule {
    id: "recreated",
    summary: "The operator made again a dependent that was deleted after the owner's deletion timestamp.",
    remedy: "Return early from the reconciler when the owner has a deletion timestamp, even with no finalizer of yours on it.",
    check,
};

fn check(model: &Model) -> Vec<Violation> {
    let mut keys: BTreeMap<_, Vec<&ObjectHistory>> = BTreeMap::new();
    for (id, part) in model.attribution.parts.iter().filter(|(_, part)| part.direct) {
        let history = &model.objects[*id];
        let stem = Some(history.first().object.text("/metadata/generateName")).filter(|stem| !stem.is_empty());
        let key = (part.owner, &history.name.kind, &history.name.namespace, stem.unwrap_or(&history.name.name));
        keys.entry(key).or_default().push(history);
    }
    let judge = |owner: &ObjectHistory, objects: &[&ObjectHistory]| {
        let deletion_began = owner.deletion()?.at;
        // A cleanup may run its own Job twice; only what was there before counts.
        let originals = objects.iter().filter(|history| history.first().at < deletion_began);
        let deleted = originals
            .filter(|history| history.cleared.is_none())
            .filter_map(|history| history.deletion())
            .map(|deletion| deletion.at)
            .filter(|at| *at > deletion_began)
            .min()?;
        let is_remake = |history: &&&ObjectHistory| {
            let made = history.first().at;
            // `orphaned` reports what is made after the owner has gone, and stays.
            let came_back = owner.at(made).is_none() && model.checkpoints().any(|(at, _)| history.is_live(at));
            // An operator that has not been shown the deletion is right to make it.
            let was_uninformed = model.has_step(0..made, |step| matches!(step, Step::StaleView));
            made > deleted && !was_uninformed && model.live_owners(made).next().is_none() && !came_back
        };
        let remakes: Vec<_> = objects.iter().filter(is_remake).collect();
        let last = remakes.last()?;
        // One reconcile makes all the replicas of a `generateName`.
        let replicas = objects.iter().filter(|history| history.at(deletion_began).is_some()).count().max(1);
        let rounds = remakes.len().div_ceil(replicas);
        let times = if rounds == 1 { "once".to_owned() } else { format!("{rounds} times") };
        let mut violation = Violation::on(
            if rounds == 1 { Cause::RecreatedOnce } else { Cause::RecreatedRepeatedly },
            last,
            last.first().at,
            format_args!("was made again {times} while {} was being deleted.", owner.name),
        );
        violation.decisive = Some(remakes[0].first().at);
        violation.objects.extend(objects.iter().take(2).map(|history| history.id).filter(|id| *id != last.id));
        Some(violation)
    };
    keys.iter().filter_map(|((owner, ..), objects)| judge(&model.objects[*owner], objects)).collect()
}
