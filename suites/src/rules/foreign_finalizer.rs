use orphanproof_harness::object::Object;
use orphanproof_harness::record::{Evidence as Source, Op, Party};

use super::{Hit, Rule, list};
use crate::evidence::Evidence;
use crate::evidence::history::{Life, is_foreign};

pub(super) const RULE: Rule = Rule {
    id: "foreign-finalizer",
    summary: "The operator removed a finalizer that it did not add.",
    remedy: "Remove only your own finalizer, and patch objects instead of replacing them with a fresh copy.",
    check,
};

fn check(evidence: &Evidence) -> Vec<Hit> {
    evidence.lives.iter().filter_map(removal).collect()
}

fn removal(life: &Life) -> Option<Hit> {
    // The operator's mutating webhook adds its finalizer inside other people's requests, so the
    // caller alone does not make a finalizer foreign.
    let added_by_other = |finalizer: &str| {
        let added = life.versions.iter().find(|version| version.finalizers().contains(&finalizer));
        added.is_some_and(|version| {
            version.op == Some(Op::Modified)
                && version.by.is_some_and(|by| by.party == Party::Other && by.evidence == Source::Audit)
        })
    };
    life.writes().filter(|(_, after)| after.by_operator()).find_map(|(before, after)| {
        // Deleting again with another propagation policy drops the collector's finalizers.
        let is_policy = |finalizer: &str| matches!(finalizer, "orphan" | "foregroundDeletion") && !life.is_owner();
        let mut removed = before.finalizers();
        removed.retain(|f| !after.finalizers().contains(f) && !is_policy(f) && (is_foreign(f) || added_by_other(f)));
        let hit = Hit::on(
            life,
            after.at,
            format_args!("lost {} in a write of the operator, which had not added it.", list(&removed)),
        );
        (!removed.is_empty()).then(|| hit.warning_if(!life.is_owner() && !before.object.is_terminating()))
    })
}
