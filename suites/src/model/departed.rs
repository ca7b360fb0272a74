//! Remembers the owners that earlier cases deleted, and finds what the operator makes for them later.

use std::collections::{BTreeMap, BTreeSet};

use orphanproof_harness::kube::object::ObjectRef;

use super::Model;
use super::attribution::{Addition, Basis, Subject};
use super::classify::Class;
use super::history::{Id, ObjectHistory, Position};
use super::names::{has_made_up_namespace, has_word};

/// An owner that went, with what went with it.
#[derive(Clone, Debug)]
pub(crate) struct Departed {
    pub uid: String,
    pub name: ObjectRef,
    /// Each object that the operator had made for it, with that object's signature.
    pub objects: BTreeMap<ObjectRef, String>,
    /// The same for each entry that it had added, by its object, path and value.
    pub entries: BTreeMap<(ObjectRef, String, String), String>,
}

impl Departed {
    /// Whether a text can speak of no other owner.
    pub fn is_named_in(&self, text: &str) -> bool {
        let namespace = self.name.namespace.as_deref().filter(|namespace| has_made_up_namespace(namespace));
        text.contains(&self.uid)
            || namespace.is_some_and(|namespace| has_word(text, namespace, &[]) && has_word(text, &self.name.name, &[]))
    }

    /// A later owner takes this namespace over, so from now on only a UID tells what is this owner's there.
    pub fn hand_down(&mut self, namespace: &str) {
        let lived_there = self.name.namespace.take_if(|own| own == namespace).is_some();
        self.objects.retain(|name, _| !lived_there && name.namespace.as_deref() != Some(namespace));
    }

    /// Whether another owner of the sample would be given the same objects or entries, and so hide that they come back.
    pub fn has_fixed_names(&self) -> bool {
        let is_fixed = |signature: &String| !signature.contains("{namespace}") && !signature.contains('*');
        !self.name.namespace.as_deref().is_some_and(has_made_up_namespace)
            || self.objects.values().chain(self.entries.values()).any(is_fixed)
    }
}

/// An object or an entry that the operator made for an owner that had gone.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Comeback {
    /// The owner's UID.
    pub owner: String,
    pub object: Id,
    pub entry: Option<String>,
    pub at: Position,
}

impl Model<'_> {
    /// The owners of this journal that were deleted for good, and that the operator let go.
    pub fn departed(&self) -> Vec<Departed> {
        let end = self.end();
        let is_gone = |history: &ObjectHistory| history.at(end).is_none() && history.cleared.is_none();
        let departed = |owner: &ObjectHistory| {
            let own =
                self.footprint().filter(|(history, part)| part.direct && part.owner == owner.id && is_gone(history));
            let objects = own.map(|(history, _)| (history.name.clone(), self.signature(&history.name))).collect();
            let entries = self.entries_at(end, |addition| addition.owner == Some(owner.id));
            let entries = entries.into_iter().filter(|(id, _)| self.objects[*id].at(end).is_some());
            let entries = entries.flat_map(|(_, entries)| entries).filter(|(_, value)| value.is_none());
            let entries = entries.map(|(addition, _)| {
                let signature = format!("{} {}", self.entry_signature(addition), self.normalize_name(&addition.value));
                (self.entry_key(addition), signature)
            });
            Departed { uid: owner.uid().to_owned(), name: owner.name.clone(), objects, entries: entries.collect() }
        };
        self.owners().filter(|owner| self.must_be_clean(owner, end) && is_gone(owner)).map(departed).collect()
    }

    /// What the operator has made since `from` for one of `departed`, which are in the order in which they went.
    pub fn comebacks(&self, departed: &[&Departed], from: Position) -> Vec<Comeback> {
        // An owner of this journal that is also among `departed` went before `from`.
        let is_current = |owner: Id| departed.iter().all(|other| other.uid != self.objects[owner].uid());
        let mut found = Vec::new();
        for history in self.made_by_operator(from) {
            let part = self.attribution.parts.get(&history.id).filter(|part| is_current(part.owner));
            let is_explained = self.is_startup(history) || self.is_made_in_control_run(history);
            if is_explained || part.is_some_and(|part| part.basis >= Basis::Name) {
                continue;
            }
            let text = history.first().object.to_string();
            let had_it = |owner: &Departed| {
                let Some(signature) = owner.objects.get(&history.name) else { return false };
                has_made_up_namespace(&history.name.to_string())
                    || part.is_none_or(|part| self.has_its_own(part.owner, owner, signature))
            };
            let owner = departed.iter().rfind(|owner| owner.is_named_in(&text) || had_it(owner));
            let at = history.first().at;
            found.extend(owner.map(|owner| Comeback { owner: owner.uid.clone(), object: history.id, entry: None, at }));
        }
        for addition in self.attribution.additions.iter().filter(|addition| addition.at >= from) {
            let text = format!("{} {}", addition.path, addition.value);
            let was_named = |owner: &Departed| addition.original.as_ref().is_some_and(|old| owner.is_named_in(old));
            let is_weak = addition.basis == Basis::Timing || !addition.owner.is_some_and(is_current);
            let owner = departed.iter().rfind(|owner| is_weak && owner.is_named_in(&text) && !was_named(owner));
            found.extend(owner.map(|owner| Comeback {
                owner: owner.uid.clone(),
                object: addition.object,
                entry: Some(addition.path.clone()),
                at: addition.at,
            }));
        }
        found.retain(|comeback| !self.is_retained(&self.objects[comeback.object]) || comeback.entry.is_some());
        found
    }

    fn made_by_operator(&self, from: Position) -> impl Iterator<Item = &ObjectHistory<'_>> {
        let is_new = move |history: &&ObjectHistory| {
            history.creation().is_some_and(|creation| creation.at >= from && creation.by_operator())
        };
        self.judged().filter(is_new).filter(|history| history.class != Class::Lease)
    }

    /// Whether an owner has as many objects of this form under other names as an earlier owner had in all. If not,
    /// the names may simply be the same for every owner.
    fn has_its_own(&self, owner: Id, earlier: &Departed, signature: &str) -> bool {
        let own = self
            .footprint()
            .filter(|(history, part)| part.owner == owner && !earlier.objects.contains_key(&history.name));
        let own: BTreeSet<_> =
            own.map(|(history, _)| &history.name).filter(|name| self.signature(name) == signature).collect();
        own.len() >= earlier.objects.values().filter(|other| *other == signature).count()
    }

    /// Whether an owner of this journal was given an object that `earlier` had.
    pub fn reuses_names_of(&self, earlier: &Departed) -> bool {
        let mut parts = self.footprint().filter(|(_, part)| self.objects[part.owner].uid() != earlier.uid);
        parts.any(|(history, _)| earlier.objects.contains_key(&history.name))
    }

    /// Whether the operator has added, since `from`, an entry that `earlier` had.
    pub fn repeats_an_entry_of(&self, earlier: &Departed, from: Position) -> bool {
        let mut additions = self.attribution.additions.iter().filter(|addition| addition.at >= from);
        additions.any(|addition| earlier.entries.contains_key(&self.entry_key(addition)))
    }

    fn entry_key(&self, addition: &Addition) -> (ObjectRef, String, String) {
        (self.objects[addition.object].name.clone(), addition.path.clone(), addition.value.clone())
    }

    /// Whether an object names one of the namespaces that the harness made in this journal.
    pub fn names_a_namespace(&self, history: &ObjectHistory) -> bool {
        let text = history.first().object.to_string();
        self.namespaces().any(|namespace| has_word(&text, &namespace.name.name, &[]))
    }

    /// What the operator made since `from` while no owner was live, that is still there, and that neither its
    /// start nor a control run explains.
    pub fn made_with_no_owner(&self, from: Position) -> impl Iterator<Item = &ObjectHistory<'_>> {
        self.made_by_operator(from).filter(move |history| {
            let follows_an_earlier_owner = |id: Id| self.objects[id].first().at < from;
            let is_unowned = match self.attribution.subject(history.id) {
                Some(Subject::Owner(owner)) => {
                    follows_an_earlier_owner(owner) && self.objects[owner].at(history.first().at).is_none()
                }
                _ => true,
            };
            is_unowned
                && history.at(self.end()).is_some()
                && !self.is_startup(history)
                && !self.is_made_in_control_run(history)
        })
    }
}
