//! What a reader is told of a case apart from its findings.

use std::collections::BTreeMap;

use crate::journal::{Checkpoint, Step};
use crate::model::history::Id;
use crate::model::leaves::outermost;
use crate::model::{Model, list};
use crate::outcome::{Fate, FootprintItem, Verdict};

/// The footprint and the notes of a case.
pub(super) fn of(model: &Model, verdict: Verdict) -> (Vec<FootprintItem>, Vec<String>) {
    let (mut footprint, mut notes) = (footprint(model), notes(model));
    // Such a case has not shown whether what is still there was left behind, is retained, or had yet to go.
    if matches!(verdict, Verdict::Inconclusive | Verdict::Skipped) {
        let survivors: Vec<_> =
            footprint.extract_if(.., |item| item.fate != Fate::Removed).map(|item| item.object).collect();
        if !survivors.is_empty() && verdict == Verdict::Inconclusive {
            notes.push(format!("Still there when the case ended, and not judged: {}.", list(survivors)));
        }
    }
    (footprint, notes)
}

fn footprint(model: &Model) -> Vec<FootprintItem> {
    let at = model.end();
    let name = |id: Id| model.objects[id].name.clone();
    let orphaned_on_purpose =
        |owner: Id| model.objects[owner].is_delete_requested(at) && !model.must_be_clean(&model.objects[owner], at);
    let fate = |is_there: bool, stays: bool| match (is_there, stays) {
        (false, _) => Fate::Removed,
        (true, true) => Fate::Retained,
        (true, false) => Fate::Left,
    };
    let item = |id: Id, parent: Option<Id>, stays: bool| FootprintItem {
        object: name(id),
        parent: parent.map(name),
        entries: Vec::new(),
        fate: match &model.objects[id] {
            history if history.is_cleared(at) => Fate::Left,
            history => fate(history.at(at).is_some(), stays),
        },
    };
    let owners = model.owners().map(|owner| item(owner.id, None, !owner.is_delete_requested(at)));
    let parts = model
        .attribution
        .parts
        .iter()
        .map(|(id, part)| item(*id, Some(part.parent), model.stays(*id) || !model.is_due(*id, at)));
    // An object that was made again appears once, with its last fate.
    let mut items: Vec<FootprintItem> = Vec::new();
    let mut indices: BTreeMap<_, usize> = BTreeMap::new();
    for item in owners.chain(parts) {
        match indices.get(&item.object) {
            Some(index) => items[*index].fate = item.fate,
            None => {
                indices.insert(item.object.clone(), items.len());
                items.push(item);
            }
        }
    }
    let checkpoints = model.checkpoints().filter(|(_, checkpoint)| *checkpoint == Checkpoint::Cleanup);
    let residues: BTreeMap<_, _> = checkpoints.flat_map(|(at, _)| model.residues(at, false)).collect();
    for (id, entries) in model
        .entries_at(at, |addition| addition.owner.is_some() && !model.attribution.parts.contains_key(&addition.object))
    {
        let owner = entries.iter().find_map(|(addition, _)| addition.owner);
        let stuck = owner.is_some_and(|owner| {
            model.objects[owner].is_delete_requested(at)
                && (model.objects[owner].at(at).is_some() || model.objects[owner].is_cleared(at))
                && !orphaned_on_purpose(owner)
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

fn notes(model: &Model) -> Vec<String> {
    let mut notes: Vec<_> = model
        .steps
        .iter()
        .filter_map(|(_, step)| match step {
            Step::Note { text } => Some(text.clone()),
            _ => None,
        })
        .collect();
    if let Some((at, _)) = model.checkpoints().find(|(_, checkpoint)| *checkpoint == Checkpoint::Uninstall) {
        let survivors = model.objects.iter().filter(|history| history.creation().is_some() && history.at(at).is_some());
        notes.extend(
            survivors.filter_map(|history| Some(format!("{} stays by design: {}", history.name, model.kept(history)?))),
        );
    }
    let strays: Vec<_> =
        model.strays(model.end()).filter(|_| !model.header().exclusive).map(|history| &history.name).collect();
    if !strays.is_empty() {
        notes.push(format!("Made meanwhile by others, and not judged: {}.", list(strays)));
    }
    notes
}
