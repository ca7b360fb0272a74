use std::collections::BTreeMap;

use orphanproof_harness::config::Condition;
use orphanproof_harness::object::Object;
use serde_json::Value;

use super::{Hit, Rule, list};
use crate::evidence::Evidence;
use crate::evidence::entries::Addition;
use crate::evidence::history::{Life, Position, own_finalizers};
use crate::journal::{Look, Role, Step};

pub(super) const RULE: Rule = Rule {
    id: "unmet",
    summary: "An owner lacks a finalizer or a condition that its sample promises, or what its predecessor of the same name had.",
    remedy: "Make the operator keep the promise, or correct the sample's `finalizers` or `terminating`.",
    check,
};

fn check(evidence: &Evidence) -> Vec<Hit> {
    let owners = || evidence.owners().filter(|owner| owner.role != Some(Role::Instance) && !owner.ignored);
    let mut hits: Vec<_> = owners().filter_map(|owner| missing_finalizers(evidence, owner)).collect();
    for (at, look) in evidence.looks() {
        match look {
            Look::Hold => hits.extend(owners().filter_map(|owner| silent_wait(evidence, owner, at))),
            Look::Survival => hits.extend(incomplete_successor(evidence, at)),
            _ => {}
        }
    }
    hits
}

/// Whether an object shows a condition.
pub(crate) fn shows(object: &Value, wanted: &Condition) -> bool {
    object.condition(&wanted.condition_type).is_some_and(|shown| {
        shown["status"] == wanted.status && wanted.reason.as_ref().is_none_or(|reason| shown["reason"] == *reason)
    })
}

fn missing_finalizers(evidence: &Evidence, owner: &Life) -> Option<Hit> {
    let at = owner.ready?;
    let carried = owner.at(at)?.finalizers();
    let missing: Vec<_> =
        evidence.header().finalizers.iter().filter(|promised| !carried.contains(&promised.as_str())).collect();
    (!missing.is_empty())
        .then(|| Hit::on(owner, at, format_args!("is ready and does not carry the finalizer {}.", list(missing))))
}

fn silent_wait(evidence: &Evidence, owner: &Life, at: Position) -> Option<Hit> {
    let wanted = evidence.header().terminating.as_ref()?;
    let since = owner.deletion().filter(|deletion| deletion.at < at)?.at;
    let shown = owner.versions.iter().any(|version| (since..at).contains(&version.at) && shows(version.object, wanted));
    let reason = wanted.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
    let story =
        format!("never showed {}={}{reason} while its dependents were held.", wanted.condition_type, wanted.status);
    (!shown).then(|| Hit::on(owner, at, story))
}

impl Evidence<'_> {
    /// By kind, how many objects that the operator made are whole at `at`. Each other kind of trace counts once.
    pub(crate) fn kinds_at(&self, at: Position) -> BTreeMap<String, usize> {
        let parts = self.footprint.parts.iter().filter(|(_, part)| part.direct).map(|(id, _)| &self.lives[*id]);
        let mut kinds = BTreeMap::new();
        for life in parts.filter(|life| life.is_whole(at) && !life.is("batch", "Job")) {
            *kinds.entry(life.name.kind.clone()).or_default() += 1;
        }
        let is_marked = |addition: &Addition| {
            !self.footprint.parts.contains_key(&addition.object)
                && self.names_an_owner(&format!("{} {}", addition.path, addition.value))
        };
        let entries = self.entries_at(at, is_marked).into_iter();
        let entries = entries.filter(|(_, entries)| entries.iter().any(|(_, value)| value.is_some()));
        let entries = entries.map(|(id, _)| format!("entry in {}", self.lives[id].name));
        let owners = self.live_owners(at).filter_map(|owner| owner.at(at));
        let finalizers = owners.flat_map(own_finalizers).map(|finalizer| format!("finalizer {finalizer}"));
        let outside = (!self.external(at).is_empty()).then(|| "resources outside the cluster".to_owned());
        kinds.extend(entries.chain(finalizers).chain(outside).map(|trace| (trace, 1)));
        kinds
    }
}

/// The kinds of which there are fewer objects at `at` than `wanted`.
pub(crate) fn missing_kinds<'k>(
    evidence: &Evidence,
    wanted: &'k BTreeMap<String, usize>,
    at: Position,
) -> Vec<&'k String> {
    let have = evidence.kinds_at(at);
    wanted
        .iter()
        .filter(|(kind, count)| have.get(*kind).is_none_or(|have| have < count))
        .map(|(kind, _)| kind)
        .collect()
}

fn incomplete_successor(evidence: &Evidence, at: Position) -> Option<Hit> {
    let (owner, kinds) = evidence.steps.iter().rev().find_map(|(position, step)| match step {
        Step::Expecting { owner, kinds } if *position < at => Some((evidence.life(owner)?, kinds)),
        _ => None,
    })?;
    let missing = missing_kinds(evidence, kinds, at);
    let hit = Hit::on(owner, at, format_args!("was made again under its old name, and lacks its {}.", list(&missing)));
    (!missing.is_empty())
        .then(|| hit.remedy("Key what you remember of an owner by its UID, and reconcile it when a dependent goes."))
}
