//! The entries that the operator added to objects that outlive an owner.

use orphanproof_harness::kube::object::is_timestamp;
use orphanproof_harness::record::Op;

use super::strangers::Strangers;
use super::{Attribution, Basis, Clues, Part, Subject};
use crate::journal::Role;
use crate::model::classify::{Class, is_foreign};
use crate::model::control::{Candidate, accounted_for};
use crate::model::history::{Histories, Id, ObjectHistory, Position};
use crate::model::leaves::{EMPTY, Leaves, covers, is_below, leaves, split_last, strings};
use crate::model::names::{BY_NAMESPACE, quotes};

/// One entry, added by one write.
#[derive(Clone)]
pub(crate) struct Addition {
    pub object: Id,
    pub path: String,
    /// As that write left it.
    pub value: String,
    /// `None` if the operator added it for the install or for the needs.
    pub owner: Option<Id>,
    pub basis: Basis,
    pub at: Position,
    pub form: Form,
    /// The value at this path before any owner, or else when the object was first seen.
    pub original: Option<String>,
}

impl Addition {
    /// Whether a control run can overrule its basis. One that writes the same path says nothing about a value that
    /// has come to name the owner.
    pub fn is_weakly_tied(&self) -> bool {
        self.basis < Basis::ControlRun && !matches!(self.form, Form::Mention(_))
    }
}

#[derive(Clone, PartialEq)]
pub(crate) enum Form {
    /// The path is new.
    Path,
    /// The value came to name the owner, in more ways than these. See [`Histories::mention`].
    Mention(u8),
    /// The value was changed from this one. Whether anything was added cannot be told.
    Changed(String),
    /// A new key or list item that names no owner, where objects keep notes of their own too: in the status, or with
    /// an empty value.
    Unnamed,
}

pub(super) fn additions(histories: &Histories, strangers: &Strangers, attribution: &Attribution) -> Vec<Addition> {
    let mut additions = Vec::new();
    let can_hold_entries = |history: &&ObjectHistory| {
        // The operator takes an object with its own name for its own, and `collateral` judges that.
        let is_taken_for_its_own = history.role == Some(Role::AtOwnName);
        !history.is_owner()
            && !is_taken_for_its_own
            && history.class != Class::Lease
            && attribution.is_judged(history.id)
    };
    for history in histories.objects.iter().filter(can_hold_entries) {
        // An object that is put back may bring along the entries that it had.
        if let Some(removed) = histories.stands_in_for(history) {
            let carried =
                |addition: &Addition| Addition { object: history.id, at: history.first().at, ..addition.clone() };
            additions.extend(of_object(&additions, removed.id).iter().map(carried).collect::<Vec<_>>());
        }
        additions.extend(added_to(histories, history, attribution.parts.get(&history.id)));
    }
    additions.retain(|it| strangers.claim(&format!("{} {}", it.path, it.value)) != Some(Subject::Stranger));
    overrule(histories, additions)
}

fn added_to(histories: &Histories, history: &ObjectHistory, part: Option<&Part>) -> Vec<Addition> {
    let has_sharers = part.is_none_or(|part| !part.sharers.is_empty());
    let outlives = has_sharers || histories.is_retained(history);
    let shared = has_sharers && !part.is_some_and(|part| is_handed_down(histories, history, part));
    if !outlives || !history.versions.iter().any(|version| version.by_operator()) {
        return Vec::new();
    }
    let (mut original, mut before, mut additions) = (leaves(history.first().object), Leaves::new(), Vec::new());
    for version in history.versions.iter().filter(|version| version.op != Some(Op::Deleted)) {
        let (after, at) = (leaves(version.object), version.at);
        let by_timing = histories.current_owner(at);
        let is_creation = version.op == Some(Op::Added);
        let written = after.iter().filter(|_| version.by_operator() && (part.is_some() || !is_creation));
        for (path, value) in written.filter(|(path, value)| before.get(*path) != Some(value)) {
            let text = format!("{path} {value}");
            let old = before.get(path).map(|old| format!("{path} {old}")).unwrap_or_default();
            let clues = Clues { at, identity: &text, before: &old, content: &text };
            let subject = by_timing.map(|owner| clues.owner(histories, owner));
            let owner = subject.map(|(owner, _)| &histories.objects[owner]);
            let write = Write { histories, history, owner, path, value, before: &before };
            let form = if shared && !is_creation { write.in_shared_object() } else { write.in_own_object(shared) };
            additions.extend(form.map(|form| Addition {
                object: history.id,
                path: path.clone(),
                value: value.clone(),
                owner: owner.map(|owner| owner.id),
                basis: subject.map_or(Basis::Timing, |(_, basis)| basis),
                at,
                form,
                original: original.get(path).cloned(),
            }));
        }
        if histories.owners().all(|owner| owner.first().at > at) {
            original.clone_from(&after);
        }
        before = after;
    }
    additions
}

/// Takes from their owners the entries that the operator writes in a control run too.
fn overrule(histories: &Histories, mut additions: Vec<Addition>) -> Vec<Addition> {
    let is_weakly_tied = |(_, addition): &(usize, &Addition)| addition.is_weakly_tied();
    let candidates = additions.iter().enumerate().filter(is_weakly_tied).map(|(index, addition)| {
        let history = &histories.objects[addition.object];
        let survives = history.at(histories.end()).is_some_and(|object| leaves(object).contains_key(&addition.path));
        Candidate {
            description: format!("{} {}", history.name, addition.path),
            at: addition.at,
            survives,
            value: index,
        }
    });
    for index in accounted_for(histories, candidates) {
        (additions[index].owner, additions[index].basis) = (None, Basis::ControlRun);
    }
    // A value that the operator keeps current for its own sake is no entry.
    additions.retain(|addition| addition.owner.is_some() || !matches!(addition.form, Form::Changed(_) | Form::Unnamed));
    additions
}

/// Whether an object is one owner's by its name, and only successors of that name have used it since.
fn is_handed_down(histories: &Histories, history: &ObjectHistory, part: &Part) -> bool {
    let owner = &histories.objects[part.owner];
    histories.names(&history.name.name, owner)
        && part.sharers.iter().all(|sharer| histories.objects[sharer.owner].name == owner.name)
}

pub(super) fn of_object(additions: &[Addition], id: Id) -> &[Addition] {
    let start_of = |id: Id| additions.partition_point(|addition| addition.object < id);
    &additions[start_of(id)..start_of(id + 1)]
}

/// One path, as one write of the operator left it.
struct Write<'w, 'a> {
    histories: &'w Histories<'a>,
    history: &'w ObjectHistory<'a>,
    owner: Option<&'w ObjectHistory<'a>>,
    path: &'w str,
    value: &'w str,
    before: &'w Leaves,
}

impl Write<'_, '_> {
    fn mentions_owner(&self, text: &str) -> bool {
        self.mention(text) > 0
    }

    fn mention(&self, text: &str) -> u8 {
        self.owner.map_or(0, |owner| self.histories.mention(text, owner))
    }

    fn in_shared_object(&self) -> Option<Form> {
        // An object in the owner's namespace has reasons of its own to name that namespace.
        let is_neighbour = self.owner.is_some_and(|owner| owner.name.namespace == self.history.name.namespace);
        let given = if is_neighbour { BY_NAMESPACE } else { 0 };
        match self.before.get(self.path) {
            Some(old) if old == self.value => None,
            Some(old) => {
                let before = self.mention(old) | given;
                if self.mention(self.value) & !before != 0 {
                    return Some(Form::Mention(before));
                }
                if self.history.is("", "Secret") && is_below(self.path, "data") && self.owner.is_some() {
                    return Some(Form::Changed(old.clone()));
                }
                let is_counter = [old, self.value].iter().all(|text| text.parse::<f64>().is_ok());
                let ticks = is_counter || is_timestamp(self.value) || is_below(self.path, "status");
                // What the user supplied is judged as damage.
                (!ticks && self.owner.is_some() && self.history.role.is_none()).then(|| Form::Changed(old.clone()))
            }
            None if covers(self.before, self.path) => None,
            None if self.mention(self.path) > given => Some(Form::Path),
            None if self.mention(self.value) > given => Some(Form::Mention(given)),
            None if is_below(self.path, "status") || self.value == EMPTY => self.in_status_or_empty(),
            None => Some(Form::Path),
        }
    }

    /// Most status fields and empty maps are the shape of an object, and not entries in it.
    fn in_status_or_empty(&self) -> Option<Form> {
        let owner = self.owner.filter(|_| !self.path.contains("conditions["))?;
        let (parent, key) = split_last(self.path);
        let mut neighbours =
            self.before.iter().filter(|(path, _)| *path == parent || is_below(path, parent)).peekable();
        let is_in_a_set = self.value == EMPTY && neighbours.peek().is_some() && neighbours.all(|(_, it)| it == EMPTY);
        let is_list_item = self.value.is_empty() && self.path.ends_with(']');
        // A field's own name may be a word of the owner's by chance.
        let is_quoted = !key.bytes().all(|byte| byte.is_ascii_alphabetic()) && quotes(key, owner);
        if is_quoted || (is_in_a_set && !["status", "spec", "data"].contains(&parent)) {
            Some(Form::Path)
        } else {
            is_list_item.then_some(Form::Unnamed)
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
        let named_after_owner = self.owner.is_some_and(|owner| self.histories.names(&self.history.name.name, owner));
        // Such a name is a hash of the owner's, unless another owner is seen to share the object.
        let is_hashed = !shared && self.histories.normalize_name(&self.history.name.name) != self.history.name.name;
        if describes_it || named_after_owner || is_hashed {
            None
        } else if self.mentions_owner(self.path) {
            Some(Form::Path)
        } else {
            // Every owner would get an object with this name and place, so it is a table for all of them.
            let is_table = self.owner.is_some_and(|owner| {
                self.history.name.namespace != owner.name.namespace
                    && !strings(&owner.first().object["spec"]).contains(&self.history.name.name.as_str())
            });
            ((shared || is_table) && self.mentions_owner(self.value)).then_some(Form::Mention(0))
        }
    }
}
