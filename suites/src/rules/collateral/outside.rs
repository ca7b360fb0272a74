//! Damage outside the cluster, as the user's probe shows it.

use crate::model::history::Position;
use crate::model::{Model, list};
use crate::rules::{Cause, Violation};

pub(super) fn check(model: &Model, at: Position) -> Vec<Violation> {
    let deleted =
        model.owners().filter_map(|owner| Some((owner.delete_requested?.0, owner))).filter(|(when, _)| *when < at);
    let Some((since, deleted)) = deleted.max_by_key(|(when, _)| *when) else { return Vec::new() };
    let mut violations = Vec::new();
    for owner in model.live_owners(at).filter(|owner| !owner.ignored) {
        violations.extend(model.lost_of(owner, since, at).map(|(lost, is_sure)| {
            let story =
                format!("is live, and the probe stopped listing {} when {} was deleted.", list(lost), deleted.name);
            Violation::on(if is_sure { Cause::DamageOutside } else { Cause::PossibleDamageOutside }, owner, at, story)
        }));
    }
    // Nothing but the owner's name shows who removed it.
    let (named, others): (Vec<_>, Vec<_>) =
        model.lost_of_others(at).into_iter().partition(|it| model.names_an_owner(it));
    let (lost, cause) =
        if named.is_empty() { (others, Cause::PossibleDamageOutside) } else { (named, Cause::DamageOutside) };
    if !lost.is_empty() {
        let story = format!("was deleted, and the probe no longer lists {}, which was there before it.", list(lost));
        violations.push(Violation::on(cause, deleted, at, story));
    }
    violations
}
