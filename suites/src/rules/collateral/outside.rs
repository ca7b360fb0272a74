//! Damage outside the cluster, as the user's probe shows it.

use crate::evidence::Evidence;
use crate::evidence::history::Position;
use crate::rules::{Hit, list};

const REMEDY: &str = "Delete outside the cluster by an exact id, or by a tag that holds the owner's UID.";

pub(super) fn check(evidence: &Evidence, at: Position) -> Vec<Hit> {
    let deleted = evidence.owners().filter_map(|owner| Some((owner.doomed?.0, owner))).filter(|(when, _)| *when < at);
    let Some((since, deleted)) = deleted.max_by_key(|(when, _)| *when) else { return Vec::new() };
    let mut hits = Vec::new();
    for owner in evidence.live_owners(at).filter(|owner| !owner.ignored) {
        hits.extend(evidence.lost_of(owner, since, at).map(|(lost, is_sure)| {
            let story =
                format!("is live, and the probe stopped listing {} when {} was deleted.", list(lost), deleted.name);
            Hit::on(owner, at, story).warning_if(!is_sure).remedy(REMEDY)
        }));
    }
    let lost = evidence.lost_of_others(at);
    if !lost.is_empty() {
        // Nothing shows who removed it.
        let story = format!("was deleted, and the probe no longer lists {}, which was there before it.", list(lost));
        hits.push(Hit::on(deleted, at, story).warning_if(true).remedy(REMEDY));
    }
    hits
}
