mod others;
mod owners;

use super::{Hit, Rule};
use crate::evidence::Evidence;
use crate::evidence::history::{Life, Position};

pub(super) const RULE: Rule = Rule {
    id: "collateral",
    summary: "Something that must survive is gone or changed.",
    remedy: "Delete only what carries this owner's UID, with a UID precondition. Take one owner out of a shared \
             object instead of deleting it, and never put an owner reference on a user's object.",
    check,
};

fn check(evidence: &Evidence) -> Vec<Hit> {
    let mut hits = Vec::new();
    for (at, look) in evidence.looks() {
        hits.extend(others::check(evidence, at, look));
        hits.extend(owners::check(evidence, at, look));
    }
    hits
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
