//! What a reader is told of a case apart from its findings.

use std::collections::BTreeMap;

use crate::evidence::Evidence;
use crate::evidence::history::Id;
use crate::evidence::leaves::outermost;
use crate::journal::{Look, Step};
use crate::outcome::{Fate, FootprintItem};
use crate::rules::list;

pub(super) fn footprint(evidence: &Evidence) -> Vec<FootprintItem> {
    let at = evidence.end();
    let name = |id: Id| evidence.lives[id].name.clone();
    let orphaned_on_purpose =
        |owner: Id| evidence.lives[owner].is_doomed(at) && !evidence.must_be_clean(&evidence.lives[owner], at);
    let fate = |is_there: bool, stays: bool| match (is_there, stays) {
        (false, _) => Fate::Removed,
        (true, true) => Fate::Retained,
        (true, false) => Fate::Left,
    };
    let item = |id: Id, parent: Option<Id>, stays: bool| FootprintItem {
        object: name(id),
        parent: parent.map(name),
        entries: Vec::new(),
        fate: fate(evidence.lives[id].at(at).is_some(), stays),
    };
    let owners = evidence.owners().map(|owner| item(owner.id, None, !owner.is_doomed(at)));
    let parts = evidence
        .footprint
        .parts
        .iter()
        .map(|(id, part)| item(*id, Some(part.parent), evidence.stays(*id) || !evidence.is_due(*id, at)));
    // An object that was made again appears once, with its last fate.
    let mut items: Vec<FootprintItem> = Vec::new();
    let mut places: BTreeMap<_, usize> = BTreeMap::new();
    for item in owners.chain(parts) {
        match places.get(&item.object) {
            Some(index) => items[*index].fate = item.fate,
            None => {
                places.insert(item.object.clone(), items.len());
                items.push(item);
            }
        }
    }
    let residues = evidence.residues(at, false);
    for (id, entries) in evidence
        .entries_at(at, |addition| addition.owner.is_some() && !evidence.footprint.parts.contains_key(&addition.object))
    {
        let owner = entries.iter().find_map(|(addition, _)| addition.owner);
        let stuck = owner.is_some_and(|owner| {
            evidence.lives[owner].is_doomed(at) && evidence.lives[owner].at(at).is_some() && !orphaned_on_purpose(owner)
        });
        items.push(FootprintItem {
            object: name(id),
            parent: owner.map(name),
            entries: outermost(entries.iter().map(|(addition, _)| addition.path.as_str()))
                .into_iter()
                .map(str::to_owned)
                .collect(),
            fate: fate(entries.iter().any(|(_, value)| value.is_some()), !stuck && !residues.contains_key(&id)),
        });
    }
    items
}

pub(super) fn notes(evidence: &Evidence) -> Vec<String> {
    let mut notes: Vec<_> = evidence
        .steps
        .iter()
        .filter_map(|(_, step)| match step {
            Step::Note { text } => Some(text.clone()),
            _ => None,
        })
        .collect();
    if let Some((at, _)) = evidence.looks().find(|(_, look)| *look == Look::Uninstall) {
        let survivors = evidence.lives.iter().filter(|life| life.creation().is_some() && life.at(at).is_some());
        notes.extend(
            survivors.filter_map(|life| Some(format!("{} stays by design: {}", life.name, evidence.kept(life)?))),
        );
    }
    for (id, part) in &evidence.footprint.parts {
        let life = &evidence.lives[*id];
        if part.direct && part.sharers.iter().any(|sharer| evidence.collides(life, &evidence.lives[sharer.owner])) {
            notes.push(format!(
                "The copies of the sample collide on {}, so its sharing was not judged; give the sample a `sibling`.",
                life.name
            ));
        }
    }
    let strays: Vec<_> =
        evidence.strays(evidence.end()).filter(|_| !evidence.header().exclusive).map(|life| &life.name).collect();
    if !strays.is_empty() {
        notes.push(format!("Made meanwhile by others, and not judged: {}.", list(strays)));
    }
    notes
}
