use std::collections::BTreeMap;

use orphanproof_harness::object::Object;

use super::{Hit, Rule};
use crate::evidence::Evidence;
use crate::evidence::history::Life;

pub(super) const RULE: Rule = Rule {
    id: "recreated",
    summary: "The operator made again a dependent that was deleted after the owner's deletion timestamp.",
    remedy: "Return early from the reconciler when the owner has a deletion timestamp, even with no finalizer of yours on it.",
    check,
};

fn check(evidence: &Evidence) -> Vec<Hit> {
    let mut places: BTreeMap<_, Vec<&Life>> = BTreeMap::new();
    for (id, part) in evidence.footprint.parts.iter().filter(|(_, part)| part.direct) {
        let life = &evidence.lives[*id];
        let stem = Some(life.first().object.text("/metadata/generateName")).filter(|stem| !stem.is_empty());
        let place = (part.owner, &life.name.kind, &life.name.namespace, stem.unwrap_or(&life.name.name));
        places.entry(place).or_default().push(life);
    }
    let judge = |owner: &Life, lives: &[&Life]| {
        let doomed = owner.deletion()?.at;
        // A cleanup may run its own Job twice; only what was there before counts.
        let originals = lives.iter().filter(|life| life.first().at < doomed);
        let deleted =
            originals.filter_map(|life| life.deletion()).map(|deletion| deletion.at).filter(|at| *at > doomed).min()?;
        let is_remake =
            |life: &&&Life| life.first().at > deleted && evidence.live_owners(life.first().at).next().is_none();
        let remakes: Vec<_> = lives.iter().filter(is_remake).collect();
        let last = remakes.last()?;
        // One reconcile makes all the replicas of a `generateName`.
        let replicas = lives.iter().filter(|life| life.at(doomed).is_some()).count().max(1);
        let rounds = remakes.len().div_ceil(replicas);
        let times = if rounds == 1 { "once".to_owned() } else { format!("{rounds} times") };
        let mut hit = Hit::on(
            last,
            last.first().at,
            format_args!("was made again {times} while {} was being deleted.", owner.name),
        );
        hit.lives.extend(lives.iter().take(2).map(|life| life.id).filter(|id| *id != last.id));
        // One reconcile may have been in flight.
        Some(if rounds == 1 { hit.circumstantial() } else { hit })
    };
    places.iter().filter_map(|((owner, ..), lives)| judge(&evidence.lives[*owner], lives)).collect()
}
