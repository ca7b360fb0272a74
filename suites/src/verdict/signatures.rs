//! Names objects and entries as they would be in any run, and counts those that one owner has under one name.

use std::collections::{BTreeMap, HashMap};

use orphanproof_harness::kube::object::ObjectRef;

use crate::model::Model;
use crate::model::history::Id;
use crate::outcome::Leftover;
use crate::rules::{Rule, Violation};

/// An object, or the path of an entry in it.
type Place = (ObjectRef, Option<String>);

/// The places that have each signature, with the number of each.
#[derive(Default)]
struct Numbers(HashMap<String, HashMap<Place, usize>>);

impl Numbers {
    /// The signature of a place, and its number among those that have it. The first is 1.
    fn of(&mut self, model: &Model, object: &ObjectRef, entry: Option<&String>) -> (String, usize) {
        let path = entry.map(|path| format!(" {}", model.header().names.mask(path))).unwrap_or_default();
        let signature = model.signature(object) + &path;
        let places = self.0.entry(signature.clone()).or_default();
        let next = places.len() + 1;
        (signature, *places.entry((object.clone(), entry.cloned())).or_insert(next))
    }
}

/// Counts the violations of one case by rule and owner, so that the number of owners changes no count.
pub(super) struct Counter<'m, 'a> {
    model: &'m Model<'a>,
    numbers: HashMap<(&'static str, Option<Id>), Numbers>,
    /// By object and path. One violation may be about the entries of several owners.
    entry_owners: Option<HashMap<(Id, String), Id>>,
}

impl<'m, 'a> Counter<'m, 'a> {
    pub fn new(model: &'m Model<'a>) -> Self {
        Self { model, numbers: HashMap::new(), entry_owners: None }
    }

    /// The signature and the number of a violation's object, or of each of its entries.
    pub fn count(&mut self, rule: &Rule, violation: &Violation, owner: Option<Id>) -> Vec<(String, usize)> {
        let (model, object) = (self.model, &violation.object);
        if rule.id == "external-leak" {
            // The probe does not say whose each line is.
            let owners = model.owners().filter(|owner| owner.first().at < violation.at).count().max(1);
            let lines = model.external(violation.at).len().div_ceil(owners);
            return (1..=lines).map(|number| (model.signature(object), number)).collect();
        }
        if violation.entries.is_empty() {
            return vec![self.numbers.entry((rule.id, owner)).or_default().of(model, object, None)];
        }
        let entry_owners = self.entry_owners.get_or_insert_with(|| {
            let additions = model.attribution.additions.iter();
            additions.filter_map(|it| Some(((it.object, model.mask_owners(&it.path)), it.owner?))).collect()
        });
        let count = |path: &String| {
            let own = violation.objects.first().and_then(|id| entry_owners.get(&(*id, path.clone())).copied());
            self.numbers.entry((rule.id, own.or(owner))).or_default().of(model, object, Some(path))
        };
        violation.entries.iter().map(count).collect()
    }
}

/// What is left behind a hang.
pub(super) fn behind(model: &Model, violation: &Violation) -> Vec<Leftover> {
    let mut numbers = Numbers::default();
    let leftover = |(id, entry): &(Id, Option<String>)| {
        let object = model.objects[*id].name.clone();
        let (signature, count) =
            numbers.of(model, &object, entry.as_ref().map(|path| model.mask_owners(path)).as_ref());
        Leftover { object, entry: entry.clone(), signature, count }
    };
    violation.behind.iter().map(leftover).collect()
}

/// How many objects and entries of each signature the owners of a case have had.
pub(super) fn of_footprint(model: &Model) -> BTreeMap<String, usize> {
    let mut numbers = Numbers::default();
    for (history, _) in model.footprint() {
        numbers.of(model, &history.name, None);
    }
    for (id, entries) in model.entries_at(model.end(), |addition| {
        addition.owner.is_some() && !model.attribution.parts.contains_key(&addition.object)
    }) {
        for (addition, _) in entries {
            numbers.of(model, &model.objects[id].name, Some(&model.mask_owners(&addition.path)));
        }
    }
    numbers.0.into_iter().map(|(signature, places)| (signature, places.len())).collect()
}
