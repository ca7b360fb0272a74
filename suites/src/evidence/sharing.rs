//! Finds the objects that were made for one owner, and that a later owner uses too.

use std::collections::{BTreeSet, HashMap};

use orphanproof_harness::object::Object;
use serde_json::Value;

use super::footprint::{Footprint, Sharer};
use super::history::{History, Id, Life};
use crate::journal::Role;

pub(super) fn mark(history: &History, footprint: &mut Footprint) {
    for later in history.owners().filter(|owner| owner.role != Some(Role::Instance)) {
        for earlier in history.owners().take_while(|owner| owner.id < later.id) {
            let (theirs, ours) = (direct_parts(history, footprint, earlier), direct_parts(history, footprint, later));
            let unpaired = unpaired(history, &theirs, &ours);
            let mut strings = BTreeSet::new();
            ours.iter()
                .filter_map(|life| life.at(later.ready?))
                .for_each(|object| collect_strings(object, &mut strings));
            let namespaces: BTreeSet<_> = ours.iter().filter_map(|life| life.name.namespace.as_deref()).collect();
            for life in theirs {
                let owned =
                    life.versions.iter().flat_map(|v| v.object.owner_references()).any(|r| r["uid"] == later.uid());
                if owned
                    || (unpaired.contains(&life.id) && !later.ignored && is_within_reach(history, life, earlier, later))
                {
                    let window = later.first().at..later.ready.unwrap_or(history.end());
                    let written =
                        life.versions.iter().any(|version| version.by_operator() && window.contains(&version.at));
                    let same_name = life.name.namespace != earlier.name.namespace
                        && later.name.name == earlier.name.name
                        && history.names(&life.name.name, later);
                    let lived_in = life.is("", "Namespace") && namespaces.contains(life.name.name.as_str());
                    let seen = owned || written || same_name || lived_in || strings.contains(life.name.name.as_str());
                    footprint
                        .parts
                        .entry(life.id)
                        .and_modify(|part| part.sharers.push(Sharer { owner: later.id, seen }));
                }
            }
        }
    }
    // What other controllers made from a shared object stays for as long as it does.
    for id in footprint.parts.keys().copied().collect::<Vec<_>>() {
        let inherited = footprint.parts.get(&footprint.parts[&id].parent).map(|parent| parent.sharers.clone());
        footprint.parts.entry(id).and_modify(|part| part.sharers.extend(inherited.into_iter().flatten()));
    }
}

/// Whether `later` could be using an object at all.
fn is_within_reach(history: &History, life: &Life, earlier: &Life, later: &Life) -> bool {
    let in_other_namespace = life.name.namespace.is_some()
        && life.name.namespace == earlier.name.namespace
        && earlier.name.namespace != later.name.namespace;
    let owned_alone = life.first().object.owner_references().iter().any(|reference| reference["uid"] == earlier.uid())
        && history.names(&life.name.name, earlier)
        && earlier.name.name != later.name.name;
    life.at(later.first().at).is_some() && !in_other_namespace && !owned_alone
}

fn direct_parts<'h, 'a>(history: &'h History<'a>, footprint: &Footprint, owner: &Life) -> Vec<&'h Life<'a>> {
    let parts = footprint.parts.iter().filter(|(_, part)| part.owner == owner.id && part.direct);
    let settled = owner.ready.unwrap_or(history.end());
    parts.map(|(id, _)| &history.lives[*id]).filter(|life| life.at(settled).is_some()).collect()
}

/// Those of `theirs` for which `ours` has no counterpart of the same kind.
fn unpaired(history: &History, theirs: &[&Life], ours: &[&Life]) -> BTreeSet<Id> {
    /// How many names on each side, in alphabetical order, are compared with a name that has no equal.
    const NEIGHBOURS: usize = 8;
    let mut free: HashMap<&str, BTreeSet<(String, Id)>> = HashMap::new();
    for life in theirs {
        free.entry(&life.name.kind).or_default().insert((history.steady(&life.name.name), life.id));
    }
    // Equal names pair first, so that a near miss cannot take another's counterpart.
    let mut loose = Vec::new();
    for life in ours {
        let key = (history.steady(&life.name.name), 0);
        let Some(candidates) = free.get_mut(life.name.kind.as_str()) else { continue };
        match candidates.range(&key..).next().filter(|(name, _)| *name == key.0).cloned() {
            Some(equal) => _ = candidates.remove(&equal),
            None => loose.push((life, key)),
        }
    }
    for (life, key) in loose {
        let Some(candidates) = free.get_mut(life.name.kind.as_str()) else { continue };
        let near = candidates.range(..&key).rev().take(NEIGHBOURS).chain(candidates.range(&key..).take(NEIGHBOURS));
        let nearest = near.min_by_key(|(name, id)| (strsim::levenshtein(name, &key.0), *id)).cloned();
        nearest.inspect(|nearest| _ = candidates.remove(nearest));
    }
    free.into_values().flatten().map(|(_, id)| id).collect()
}

/// Every string outside the metadata: where an object names those that it uses.
pub(crate) fn collect_strings<'a>(value: &'a Value, strings: &mut BTreeSet<&'a str>) {
    match value {
        Value::String(text) => _ = strings.insert(text),
        Value::Array(items) => items.iter().for_each(|item| collect_strings(item, strings)),
        Value::Object(map) => {
            map.iter().filter(|(key, _)| *key != "metadata").for_each(|(_, v)| collect_strings(v, strings))
        }
        _ => {}
    }
}

impl super::Evidence<'_> {
    /// Whether a copy of the sample shares an object only because the sample spells out its name.
    pub fn collides(&self, life: &Life, sharer: &Life) -> bool {
        let mut strings = BTreeSet::new();
        collect_strings(sharer.first().object, &mut strings);
        let owned_by_both =
            life.versions.iter().any(|version| version.object.items("/metadata/ownerReferences").len() > 1);
        sharer.role == Some(Role::Copy) && strings.contains(life.name.name.as_str()) && !owned_by_both
    }
}
