mod others;
mod outside;
mod owners;

use std::collections::HashMap;

use super::{Hit, Rule};
use crate::evidence::Evidence;
use crate::evidence::history::{Id, Life, Position};

pub(super) const RULE: Rule = Rule {
    id: "collateral",
    summary: "Something that must survive is gone or changed.",
    remedy: "Delete only what carries this owner's UID, with a UID precondition. Take one owner out of a shared \
             object instead of deleting it, and never put an owner reference on a user's object.",
    check,
};

fn check(evidence: &Evidence) -> Vec<Hit> {
    let at_look = |(at, look)| {
        let mut hits = others::check(evidence, at, look);
        hits.extend(owners::check(evidence, at, look));
        hits.extend(outside::check(evidence, at));
        fold_into_namespaces(evidence, hits, at)
    };
    evidence.looks().flat_map(at_look).collect()
}

/// What went with a namespace that was wrongly deleted has no cause of its own.
fn fold_into_namespaces(evidence: &Evidence, hits: Vec<Hit>, at: Position) -> Vec<Hit> {
    let is_lost_namespace = |id: &Id| evidence.lives[*id].is("", "Namespace") && !evidence.lives[*id].is_whole(at);
    let (mut namespaces, mut others): (Vec<_>, Vec<_>) =
        hits.into_iter().partition(|hit| hit.lives.first().is_some_and(is_lost_namespace));
    let index: HashMap<_, _> =
        namespaces.iter().enumerate().map(|(index, hit)| (hit.object.name.clone(), index)).collect();
    others.retain(|hit| {
        let around =
            hit.object.namespace.as_ref().and_then(|name| index.get(name)).map(|index| &mut namespaces[*index]);
        let Some(around) = around.filter(|around| around.weight == hit.weight) else { return true };
        around.related.push(hit.object.clone());
        false
    });
    namespaces.extend(others);
    namespaces
}

/// A hit if an object's deletion began between `since` and `at`, and the harness did not cause it.
///
/// `what` says why it had to stay: "is the user's".
fn destroyed(evidence: &Evidence, life: &Life, since: Position, at: Position, what: &str) -> Option<Hit> {
    let deletion = life.deletion().filter(|deletion| deletion.op.is_some() && (since..at).contains(&deletion.at))?;
    let mut chain = std::iter::once(life.id)
        .chain(evidence.footprint.ancestors(life.id).filter(|id| !evidence.lives[*id].is_owner()));
    if chain.any(|id| evidence.removed_by_harness(&evidence.lives[id], deletion.at)) {
        return None;
    }
    let by = deletion.by.map_or(String::new(), |_| format!(" by {}", deletion.author()));
    Some(Hit::on(life, at, format_args!("{what}, and was deleted{by}.")))
}
