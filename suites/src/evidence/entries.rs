//! The entries that the operator added to objects that outlive an owner.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use orphanproof_harness::object::is_timestamp;
use orphanproof_harness::record::Op;
use wildmatch::WildMatch;

use super::Evidence;
use super::footprint::{Footprint, Part};
use super::history::{History, Id, Life, Position, is_foreign, place_of};
use super::leaves::{EMPTY, Leaves, covers, is_below, leaves};
use super::sharing::collect_strings;
use super::strangers::{Strangers, Whose};

/// Shorter strings of an owner's spec, such as `true` and `http`, occur anywhere by chance.
const SHORTEST_QUOTE: usize = 6;

/// One entry, added by one write.
#[derive(Clone)]
pub(crate) struct Addition {
    pub object: Id,
    pub path: String,
    /// As that write left it.
    pub value: String,
    /// `None` if the operator added it with no owner in the cluster.
    pub owner: Option<Id>,
    pub at: Position,
    pub form: Form,
    /// The value at this path when the object was first seen.
    original: Option<String>,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Form {
    /// The path is new.
    Path,
    /// The value came to name the owner, in more ways than these. See [`History::mention`].
    Mention(u8),
    /// The value was changed from this one. Whether anything was added cannot be told.
    Changed(String),
}

pub(super) fn additions(history: &History, footprint: &Footprint, strangers: &Strangers) -> Vec<Addition> {
    let mut additions = Vec::new();
    for life in history.lives.iter().filter(|life| !life.is_owner() && !life.is("coordination.k8s.io", "Lease")) {
        // An object that is put back may bring along the entries that it had.
        if let Some(removed) = history.stands_in_for(life) {
            let carried = |addition: &Addition| Addition { object: life.id, at: life.first().at, ..addition.clone() };
            additions.extend(of_object(&additions, removed.id).iter().map(carried).collect::<Vec<_>>());
        }
        let part = footprint.parts.get(&life.id);
        let has_sharers = part.is_none_or(|part| !part.sharers.is_empty());
        let outlives = has_sharers || history.is_retained(life);
        let shared = has_sharers && !part.is_some_and(|part| is_handed_down(history, life, part));
        if !outlives || !life.versions.iter().any(|version| version.by_operator()) {
            continue;
        }
        let (original, mut before) = (leaves(life.first().object), Leaves::new());
        for version in life.versions.iter().filter(|version| version.op != Some(Op::Deleted)) {
            let after = leaves(version.object);
            let owner = history.current_owner(version.at);
            let is_birth = version.op == Some(Op::Added);
            for (path, value) in after.iter().filter(|_| version.by_operator() && (part.is_some() || !is_birth)) {
                let write = Write { history, life, owner, path, value, before: &before };
                let form = if shared && !is_birth { write.in_shared_object() } else { write.in_own_object(shared) };
                let form = form.filter(|_| strangers.whose(history, &format!("{path} {value}")) != Whose::Theirs);
                let Some(form) = form else { continue };
                // A write for one owner may add a reference to another.
                let by_uid = history.owners().find(|other| path.contains(other.uid()));
                additions.push(Addition {
                    object: life.id,
                    path: path.clone(),
                    value: value.clone(),
                    owner: by_uid.or(owner).map(|owner| owner.id),
                    at: version.at,
                    form,
                    original: original.get(path).cloned(),
                });
            }
            before = after;
        }
    }
    additions
}

/// Whether an object is one owner's by its name, and only successors of that name have used it since.
fn is_handed_down(history: &History, life: &Life, part: &Part) -> bool {
    let owner = &history.lives[part.owner];
    history.names(&life.name.name, owner)
        && part.sharers.iter().all(|sharer| history.lives[sharer.owner].name == owner.name)
}

fn of_object(additions: &[Addition], id: Id) -> &[Addition] {
    let start_of = |id: Id| additions.partition_point(|addition| addition.object < id);
    &additions[start_of(id)..start_of(id + 1)]
}

/// One path, as one write of the operator left it.
struct Write<'w, 'a> {
    history: &'w History<'a>,
    life: &'w Life<'a>,
    owner: Option<&'w Life<'a>>,
    path: &'w str,
    value: &'w str,
    before: &'w Leaves,
}

impl Write<'_, '_> {
    fn mentions_owner(&self, text: &str) -> bool {
        self.mention(text) > 0
    }

    fn mention(&self, text: &str) -> u8 {
        self.owner.map_or(0, |owner| self.history.mention(text, owner))
    }

    fn in_shared_object(&self) -> Option<Form> {
        match self.before.get(self.path) {
            Some(old) if old == self.value => None,
            Some(old) if self.life.is("", "Secret") && is_below(self.path, "data") && self.owner.is_some() => {
                Some(Form::Changed(old.clone()))
            }
            Some(old) => {
                let before = self.mention(old);
                if self.mention(self.value) & !before != 0 {
                    return Some(Form::Mention(before));
                }
                let is_counter = [old, self.value].iter().all(|text| text.parse::<f64>().is_ok());
                let ticks = is_counter || is_timestamp(self.value) || is_below(self.path, "status");
                // What the user supplied is judged as damage.
                (!ticks && self.owner.is_some() && self.life.role.is_none()).then(|| Form::Changed(old.clone()))
            }
            None if covers(self.before, self.path) => None,
            None if self.mentions_owner(self.path) => Some(Form::Path),
            // A status, a clock or an empty table is nobody's, unless it says whose it is.
            None if is_below(self.path, "status") || is_timestamp(self.value) || self.value == EMPTY => {
                self.mentions_owner(self.value).then_some(Form::Mention(0))
            }
            None if self.mentions_owner(self.value) => Some(Form::Mention(0)),
            None => Some(Form::Path),
        }
    }

    /// In an object that was made for an owner, most of the content is just the object.
    fn in_own_object(&self, shared: bool) -> Option<Form> {
        if covers(self.before, self.path) {
            return None;
        }
        if let Some(finalizer) = self.path.strip_prefix("metadata.finalizers[") {
            return (!shared && !is_foreign(finalizer.trim_end_matches(']'))).then_some(Form::Path);
        }
        let describes_it =
            is_below(self.path, "metadata") && !(shared && is_below(self.path, "metadata.ownerReferences"));
        let named_after_owner = self.owner.is_some_and(|owner| self.history.names(&self.life.name.name, owner));
        // Such a name is a hash of the owner's, unless another owner is seen to share the object.
        let is_hashed = !shared && self.history.steady(&self.life.name.name) != self.life.name.name;
        if describes_it || named_after_owner || is_hashed {
            None
        } else if self.mentions_owner(self.path) {
            Some(Form::Path)
        } else {
            (shared && self.mentions_owner(self.value)).then_some(Form::Mention(0))
        }
    }
}

impl<'a> Evidence<'a> {
    /// What the operator added to one object.
    pub fn additions_to(&self, id: Id) -> &[Addition] {
        of_object(&self.additions, id)
    }

    /// Whether an entry that is left may be the shared object's own business, as a checksum is.
    pub fn is_doubtful(&self, addition: &Addition, at: Position) -> bool {
        let value_at = |at| self.lives[addition.object].at(at).and_then(|object| leaves(object).remove(&addition.path));
        let Some(owner) = addition.owner.map(|owner| &self.lives[owner]) else { return false };
        match &addition.form {
            Form::Changed(old) => {
                let (now, mut words) = (value_at(at).unwrap_or_default(), BTreeSet::new());
                collect_strings(&owner.first().object["spec"], &mut words);
                !words.iter().any(|word| word.len() >= SHORTEST_QUOTE && now.contains(word) && !old.contains(word))
            }
            Form::Path if addition.path.contains("annotations") && self.mention(&addition.path, owner) == 0 => {
                owner.doomed.is_some_and(|(when, _)| value_at(when).is_some_and(|then| Some(then) != value_at(at)))
            }
            _ => false,
        }
    }

    /// Those of the additions up to `at` that pass `filter`, by object, and whether each is still there.
    pub fn entries_at(
        &self,
        at: Position,
        filter: impl Fn(&Addition) -> bool,
    ) -> BTreeMap<Id, Vec<(&Addition, Option<String>)>> {
        let mut states: BTreeMap<Id, Leaves> = BTreeMap::new();
        let mut found: BTreeMap<Id, Vec<_>> = BTreeMap::new();
        for addition in self.additions.iter().filter(|addition| addition.at <= at && filter(addition)) {
            let state = states
                .entry(addition.object)
                .or_insert_with(|| self.lives[addition.object].at(at).map(leaves).unwrap_or_default());
            let value = state.get(&addition.path).filter(|value| match (&addition.form, addition.owner) {
                (Form::Changed(old), _) => *value != old && addition.original.as_ref() != Some(*value),
                (Form::Mention(before), Some(owner)) => self.mention(value, &self.lives[owner]) & !before != 0,
                _ => true,
            });
            found.entry(addition.object).or_default().push((addition, value.cloned()));
        }
        found
    }

    /// The entries that should be gone at `at` and are not, by object. After an uninstall that
    /// includes those that were made for no owner.
    pub fn residues(&self, at: Position, uninstalled: bool) -> BTreeMap<Id, Vec<&Addition>> {
        let header = self.header();
        let startup: HashSet<_> =
            header.startup.entries.iter().map(|(object, path)| (place_of(object), path.as_str())).collect();
        let is_due = |addition: &Addition| {
            let life = &self.lives[addition.object];
            let retained = header.retain.iter().any(|retain| {
                retain.objects.matches(&life.name)
                    && retain.entry.as_ref().is_some_and(|glob| WildMatch::new(glob).matches(&addition.path))
            });
            let at_startup = startup.contains(&(place_of(&life.name), addition.path.as_str()));
            // An entry that the operator put back was there before any owner.
            let is_part = self.footprint.parts.contains_key(&life.id);
            let restored = addition.form == Form::Path && !is_part && addition.original.is_some();
            let owner_gone = addition
                .owner
                .is_some_and(|owner| self.must_be_clean(&self.lives[owner], at) && self.lives[owner].at(at).is_none());
            !retained
                && !restored
                && ((owner_gone && !at_startup) || (uninstalled && (owner_gone || addition.owner.is_none())))
        };
        let mut residues = BTreeMap::new();
        for (id, entries) in self.entries_at(at, is_due) {
            let is_left = |(addition, value): (&'_ Addition, Option<String>)| {
                let text = format!("{} {}", addition.path, value?);
                let own = addition.owner.map_or(0, |owner| self.mention(&text, &self.lives[owner]));
                // While other owners live, an entry may be theirs as well.
                self.live_owners(at).all(|other| self.mention(&text, other) < own).then_some(())
            };
            let left: Vec<_> =
                entries.into_iter().filter_map(|entry| is_left(entry.clone()).map(|()| entry.0)).collect();
            // An object that must go as a whole is reported as a whole.
            let whole_is_due = self.is_due(id, at)
                || (uninstalled && self.lives[id].creation().is_some() && self.lives[id].role.is_none());
            if !left.is_empty() && (!whole_is_due || self.is_retained(&self.lives[id])) {
                residues.insert(id, left);
            }
        }
        residues
    }
}
