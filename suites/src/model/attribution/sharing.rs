//! Finds the objects that were made for one owner, and that another owner uses too.

use std::collections::{BTreeSet, HashMap};

use orphanproof_harness::kube::object::Object;
use serde_json::Value;

use super::{Attribution, Sharer};
use crate::journal::Role;
use crate::model::history::{Histories, Id, ObjectHistory};
use crate::model::leaves::strings;

pub(super) fn mark(histories: &Histories, attribution: &mut Attribution) {
    let may_share = || histories.owners().filter(|owner| owner.role != Some(Role::Instance));
    // An owner reference shows the use, whenever the object was made and whichever owner came first.
    for (id, part) in &mut attribution.parts {
        let others = may_share().filter(|owner| owner.id != part.owner && owns(owner, &histories.objects[*id]));
        part.sharers = others.map(|owner| Sharer { owner: owner.id, seen: true }).collect();
    }
    for later in may_share() {
        for earlier in histories.owners().take_while(|owner| owner.id < later.id) {
            let (theirs, ours) =
                (direct_parts(histories, attribution, earlier), direct_parts(histories, attribution, later));
            let unpaired = unpaired(histories, &theirs, &ours);
            let used = ours.iter().filter_map(|history| history.at(later.settled?)).flat_map(strings);
            let used: BTreeSet<_> = used.chain(strings(&later.first().object["spec"])).collect();
            let namespaces: BTreeSet<_> = ours.iter().filter_map(|history| history.name.namespace.as_deref()).collect();
            for history in theirs.into_iter().filter(|history| !owns(later, history)) {
                if unpaired.contains(&history.id) && is_within_reach(histories, history, earlier, later) {
                    let window = later.first().at..later.settled.unwrap_or(histories.end());
                    let written =
                        history.versions.iter().any(|version| version.by_operator() && window.contains(&version.at));
                    let same_name = history.name.namespace != earlier.name.namespace
                        && later.name.name == earlier.name.name
                        && histories.names(&history.name.name, later);
                    let lived_in = history.is("", "Namespace") && namespaces.contains(history.name.name.as_str());
                    let seen = written
                        || (!later.ignored && (same_name || lived_in || used.contains(history.name.name.as_str())));
                    // A copy that got nothing may be waiting for a name that the earlier owner controls.
                    let is_controller = |it: &Value| it["uid"] == earlier.uid() && it["controller"] == true;
                    if !seen && ours.is_empty() && history.first().object.owner_references().iter().any(is_controller) {
                        continue;
                    }
                    attribution
                        .parts
                        .entry(history.id)
                        .and_modify(|part| part.sharers.push(Sharer { owner: later.id, seen }));
                }
            }
        }
    }
    // What other controllers made from a shared object stays for as long as it does.
    for id in attribution.parts.keys().copied().collect::<Vec<_>>() {
        let inherited = attribution.parts.get(&attribution.parts[&id].parent).map(|parent| parent.sharers.clone());
        attribution.parts.entry(id).and_modify(|part| part.sharers.extend(inherited.into_iter().flatten()));
    }
}

fn owns(owner: &ObjectHistory, history: &ObjectHistory) -> bool {
    history.owner_references().any(|reference| reference["uid"] == owner.uid())
}

/// Whether `later` could be using an object at all.
fn is_within_reach(
    histories: &Histories,
    history: &ObjectHistory,
    earlier: &ObjectHistory,
    later: &ObjectHistory,
) -> bool {
    let in_other_namespace = history.name.namespace.is_some()
        && history.name.namespace == earlier.name.namespace
        && earlier.name.namespace != later.name.namespace;
    let owned_alone =
        history.first().object.owner_references().iter().any(|reference| reference["uid"] == earlier.uid())
            && histories.names(&history.name.name, earlier)
            && earlier.name.name != later.name.name;
    history.at(later.first().at).is_some() && !in_other_namespace && !owned_alone
}

fn direct_parts<'h, 'a>(
    histories: &'h Histories<'a>,
    attribution: &Attribution,
    owner: &ObjectHistory,
) -> Vec<&'h ObjectHistory<'a>> {
    let parts = attribution.parts.iter().filter(|(_, part)| part.owner == owner.id && part.direct);
    let settled = owner.settled.unwrap_or(histories.end());
    parts.map(|(id, _)| &histories.objects[*id]).filter(|history| history.at(settled).is_some()).collect()
}

/// Those of `theirs` for which `ours` has no counterpart of the same kind.
fn unpaired(histories: &Histories, theirs: &[&ObjectHistory], ours: &[&ObjectHistory]) -> BTreeSet<Id> {
    /// How many names on each side, in alphabetical order, are compared with a name that has no equal.
    const NEIGHBOURS: usize = 8;
    let mut free: HashMap<&str, BTreeSet<(String, Id)>> = HashMap::new();
    for history in theirs {
        free.entry(&history.name.kind).or_default().insert((histories.normalize_name(&history.name.name), history.id));
    }
    // Equal names pair first, so that a near miss cannot take another's counterpart.
    let mut loose = Vec::new();
    for history in ours {
        let key = (histories.normalize_name(&history.name.name), 0);
        let Some(candidates) = free.get_mut(history.name.kind.as_str()) else { continue };
        match candidates.range(&key..).next().filter(|(name, _)| *name == key.0).cloned() {
            Some(equal) => _ = candidates.remove(&equal),
            None => loose.push((history, key)),
        }
    }
    for (history, key) in loose {
        let Some(candidates) = free.get_mut(history.name.kind.as_str()) else { continue };
        let near = candidates.range(..&key).rev().take(NEIGHBOURS).chain(candidates.range(&key..).take(NEIGHBOURS));
        let nearest = near.min_by_key(|(name, id)| (strsim::levenshtein(name, &key.0), *id)).cloned();
        nearest.inspect(|nearest| _ = candidates.remove(nearest));
    }
    free.into_values().flatten().map(|(_, id)| id).collect()
}
