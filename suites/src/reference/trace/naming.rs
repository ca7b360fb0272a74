//! Names a request by what it does, so that the name survives random names and reordering.

use std::collections::{BTreeMap, BTreeSet};

use orphanproof_harness::fault::{Attempt, GroupResource, Write};
use orphanproof_harness::kube::object::{Object, ObjectRef, is_timestamp};
use orphanproof_harness::record::Recorder;

use crate::model::leaves::{is_below, leaves};
use crate::model::names::normalize_name;
use crate::plan::{Written, slug};

/// What a request does.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Action {
    /// `create`, `add-finalizer`, `status`, `get` and the like.
    verb: String,
    /// In lower case; `owner` for the owner.
    kind: String,
    /// The kind, namespace and name of what it writes, which tell objects apart within one lifecycle.
    pub object: String,
    normalized_name: String,
    /// For a status, the word that it changes to.
    detail: String,
    /// Set for a write.
    pub written: Option<Written>,
}

/// `None` for a request that can change nothing.
pub(crate) fn describe(attempt: &Attempt, owner: &ObjectRef, recorder: &Recorder) -> Option<Action> {
    match attempt {
        Attempt::Read { verb, resource } => describe_read(verb, resource),
        Attempt::Write(write) if write.verb == "create" && recorder.named(&write.new.reference()).is_some() => None,
        Attempt::Write(write) => {
            let action = describe_write(write, owner)?;
            // The word becomes a part of a case's id, which every report shows.
            let is_public = |word: &String| recorder.redactor().is_ok_and(|redactor| redactor.path(word) == *word);
            let detail = Some(action.detail).filter(|word| !word.is_empty() && is_public(word)).unwrap_or_default();
            Some(Action { detail, ..action })
        }
    }
}

pub(super) fn describe_read(verb: &str, resource: &str) -> Option<Action> {
    (!matches!(resource, "events" | "leases")).then(|| Action {
        verb: verb.to_owned(),
        kind: resource.to_owned(),
        object: String::new(),
        normalized_name: String::new(),
        detail: String::new(),
        written: None,
    })
}

pub(super) fn describe_write(write: &Write, owner: &ObjectRef) -> Option<Action> {
    let Write { new, old, .. } = write;
    let name = if new.is_null() { old.reference() } else { new.reference() };
    let (before, after) = (leaves(old), leaves(new));
    let changed: Vec<_> =
        after.iter().filter(|(path, value)| before.get(*path) != Some(value) && !is_timestamp(value)).collect();
    let verb = match write.verb.as_str() {
        _ if matches!(
            (name.group(), name.kind.as_str()),
            ("" | "events.k8s.io", "Event") | ("coordination.k8s.io", "Lease")
        ) =>
        {
            return None;
        }
        // Tokens, evictions and bindings are requests, not objects.
        "create" if !write.subresource.is_empty() => return None,
        "delete" if old.is_terminating() => return None,
        "update" if new.finalizers().len() > old.finalizers().len() => "add-finalizer",
        "update" if new.finalizers().len() < old.finalizers().len() => "remove-finalizer",
        "update" if changed.is_empty() && before.len() == after.len() => return None,
        "update"
            if write.subresource == "status"
                || (!changed.is_empty() && changed.iter().all(|(path, _)| is_below(path, "status"))) =>
        {
            "status"
        }
        verb => verb,
    };
    let is_word = |value: &&str| (2..24).contains(&value.len()) && value.chars().all(char::is_alphabetic);
    let detail = changed.iter().map(|(_, value)| value.as_str()).find(is_word).filter(|_| verb == "status");
    let is_owner = name.same_kind(owner)
        && name.namespace == owner.namespace
        && (name.name == owner.name || owner.name.is_empty());
    let known = [(owner.name.as_str(), "owner"), (owner.namespace.as_deref().unwrap_or_default(), "namespace")];
    Some(Action {
        verb: verb.to_owned(),
        kind: if is_owner { "owner".to_owned() } else { name.kind.to_lowercase() },
        normalized_name: normalize_name(&name.name, known),
        object: name.to_string(),
        detail: detail.unwrap_or_default().to_owned(),
        written: Some(Written {
            resource: GroupResource::new(name.group(), &write.resource),
            verb: verb.to_owned(),
            is_owner,
            has_owner_reference: !new.owner_references().is_empty(),
        }),
    })
}

/// The kinds of which there are several objects, with the same distinct names in both lifecycles.
pub(super) fn kinds_with_stable_names(one: &[Action], other: &[Action]) -> BTreeSet<String> {
    let names = |actions: &[Action]| {
        let mut names: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        actions.iter().for_each(|action| {
            _ = names.entry(action.kind.clone()).or_default().insert(action.normalized_name.clone())
        });
        names
    };
    let other = names(other);
    names(one)
        .into_iter()
        .filter(|(kind, names)| names.len() > 1 && other.get(kind) == Some(names))
        .map(|(kind, _)| kind)
        .collect()
}

/// Names the actions of one phase of one lifecycle.
pub(crate) struct Namer {
    by_name: BTreeSet<String>,
    /// For each name, the objects that have had it.
    taken: BTreeMap<String, BTreeSet<String>>,
}

impl Namer {
    pub fn new(by_name: BTreeSet<String>) -> Self {
        Self { by_name, taken: BTreeMap::new() }
    }

    /// `None` for a repeat.
    pub fn name(&mut self, action: &Action) -> Option<String> {
        let name = if self.by_name.contains(&action.kind) { action.normalized_name.as_str() } else { "" };
        let name = slug(&format!("{} {} {name} {}", action.verb, action.kind, action.detail));
        let objects = self.taken.entry(name.clone()).or_default();
        if !objects.insert(action.object.clone()) {
            return None;
        }
        Some(if objects.len() > 1 { format!("{name}-{}", objects.len()) } else { name })
    }
}
