//! The life of each object in a journal.

use std::collections::{BTreeSet, HashMap};

use orphanproof_harness::api::Propagation;
use orphanproof_harness::force::HOLD;
use orphanproof_harness::object::{Object, ObjectRef};
use orphanproof_harness::record::{Actor, Evidence, Op, Party, Request};
use serde_json::Value;

use super::names::Names;
use crate::journal::{Header, Journal, Look, Role, Step, What};

/// The index of an entry in the journal.
pub(crate) type Position = usize;
/// The index of a [`Life`].
pub(crate) type Id = usize;

/// The group, kind, namespace and name of an object, which a later UID may have again.
pub(crate) type Place<'a> = (&'a str, &'a str, Option<&'a str>, &'a str);

pub(crate) fn place_of(name: &ObjectRef) -> Place<'_> {
    (name.group(), &name.kind, name.namespace.as_deref(), &name.name)
}

/// One state of an object.
pub(crate) struct Version<'a> {
    pub at: Position,
    /// `None` for the state in which the object was found.
    pub op: Option<Op>,
    pub object: &'a Value,
    pub by: Option<&'a Actor>,
}

impl Version<'_> {
    pub fn party(&self) -> Option<Party> {
        self.by.map(|actor| actor.party)
    }

    pub fn by_operator(&self) -> bool {
        self.party() == Some(Party::Operator)
    }

    /// The last event of an object may still show the finalizer whose removal ended it.
    pub fn finalizers(&self) -> Vec<&str> {
        if self.op == Some(Op::Deleted) { Vec::new() } else { self.object.finalizers() }
    }

    /// Who made this version, for a message.
    pub fn author(&self) -> String {
        let Some(actor) = self.by else { return "somebody unknown".to_owned() };
        match (actor.party, &actor.impersonated) {
            (Party::Operator, Some(user)) => format!("the operator as {user}"),
            (Party::Operator, None) => "the operator".to_owned(),
            (Party::Harness, _) => "the harness".to_owned(),
            (Party::Installer, _) => "the installer".to_owned(),
            (Party::Collector, _) => "the garbage collector".to_owned(),
            (Party::Kubernetes, _) => "Kubernetes".to_owned(),
            (Party::Background | Party::Other, _) => actor.name.clone(),
        }
    }
}

/// Every recorded state of one UID. There is at least one.
pub(crate) struct Life<'a> {
    pub id: Id,
    pub name: ObjectRef,
    pub versions: Vec<Version<'a>>,
    /// Set if the harness made it.
    pub role: Option<Role>,
    pub supplied: Option<&'a BTreeSet<String>>,
    /// For an owner: when the harness found it ready.
    pub ready: Option<Position>,
    pub ignored: bool,
    /// When and how the harness deleted it, or, for an owner, its namespace.
    pub doomed: Option<(Position, Propagation)>,
    /// Why the installer leaves it behind.
    pub kept: Option<&'a str>,
}

impl<'a> Life<'a> {
    pub fn first(&self) -> &Version<'a> {
        &self.versions[0]
    }

    pub fn uid(&self) -> &'a str {
        self.first().object.uid()
    }

    /// Its creation, unless it was there before the case.
    pub fn creation(&self) -> Option<&Version<'a>> {
        Some(self.first()).filter(|version| version.op == Some(Op::Added))
    }

    /// The object at a position, if it existed then.
    pub fn at(&self, position: Position) -> Option<&'a Value> {
        let version = self.versions[..self.versions.partition_point(|version| version.at <= position)].last()?;
        (version.op != Some(Op::Deleted)).then_some(version.object)
    }

    /// Whether the operator wrote to it after a position.
    pub fn is_written_after(&self, position: Position) -> bool {
        self.versions.iter().any(|version| version.at > position && version.by_operator())
    }

    /// Whether it existed at a position, and was not terminating.
    pub fn is_whole(&self, position: Position) -> bool {
        self.at(position).is_some_and(|object| !object.is_terminating())
    }

    /// The write that began its deletion.
    pub fn deletion(&self) -> Option<&Version<'a>> {
        self.versions.iter().find(|version| version.op == Some(Op::Deleted) || version.object.is_terminating())
    }

    /// Whether Kubernetes puts it into every namespace.
    pub fn comes_with_namespace(&self) -> bool {
        matches!(
            (&*self.name.kind, &*self.name.name),
            ("ServiceAccount", "default") | ("ConfigMap", "kube-root-ca.crt")
        )
    }

    pub fn is_owner(&self) -> bool {
        self.role.is_some_and(Role::is_owner)
    }

    pub fn is_doomed(&self, position: Position) -> bool {
        self.doomed.is_some_and(|(at, _)| at < position)
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.first().object.is(group, kind)
    }

    /// The write that put a finalizer on it, unless it came with it. The operator's mutating webhook
    /// adds its finalizer inside other people's creates, so those say nothing of whose it is.
    pub fn finalized_by(&self, finalizer: &str) -> Option<&'a Actor> {
        let added = self.versions.iter().find(|version| version.finalizers().contains(&finalizer))?;
        added.by.filter(|_| added.op == Some(Op::Modified))
    }

    /// Whether a controller that is neither the operator nor Kubernetes is known to have added it.
    pub fn has_from_third_party(&self, finalizer: &str) -> bool {
        self.finalized_by(finalizer).is_some_and(|by| by.party == Party::Other && by.evidence == Evidence::Audit)
    }

    /// Each write after the first version, with the version that it replaced.
    pub fn writes(&self) -> impl Iterator<Item = (&Version<'a>, &Version<'a>)> {
        self.versions.iter().zip(&self.versions[1..])
    }
}

/// Whether a finalizer belongs to Kubernetes or to the harness, and so not to the operator.
pub(crate) fn is_foreign(finalizer: &str) -> bool {
    [HOLD, "orphan", "foregroundDeletion", "customresourcecleanup.apiextensions.k8s.io"].contains(&finalizer)
        || ["kubernetes.io/", "batch.kubernetes.io/", "service.kubernetes.io/"].iter().any(|p| finalizer.starts_with(p))
}

/// The finalizers of an object that may be the operator's.
pub(crate) fn own_finalizers(object: &Value) -> Vec<&str> {
    object.finalizers().into_iter().filter(|finalizer| !is_foreign(finalizer)).collect()
}

/// Rules ask their questions for each object, so no answer here may go through all objects.
pub(crate) struct History<'a> {
    pub journal: &'a Journal,
    /// In order of first appearance.
    pub lives: Vec<Life<'a>>,
    /// Less those that only describe an object, of which there may be one for each.
    pub steps: Vec<(Position, &'a Step)>,
    /// What the operator makes when it starts.
    pub startup: Names<'a>,
    owners: Vec<Id>,
    /// The namespaces that the harness made.
    namespaces: Vec<Id>,
    by_uid: HashMap<&'a str, Id>,
    by_place: HashMap<Place<'a>, Vec<Id>>,
}

impl<'a> History<'a> {
    pub fn of(journal: &'a Journal) -> Self {
        let mut history = Self {
            journal,
            lives: Vec::new(),
            steps: Vec::new(),
            startup: Names::of(&journal.header.startup.objects),
            owners: Vec::new(),
            namespaces: Vec::new(),
            by_uid: HashMap::new(),
            by_place: HashMap::new(),
        };
        for (at, entry) in journal.entries.iter().enumerate() {
            match &entry.what {
                What::Existing(object) => history.add(Version { at, op: None, object, by: None }),
                What::Change(change) => {
                    history.add(Version { at, op: Some(change.op), object: &change.object, by: change.by.as_ref() });
                }
                What::Step(step) => history.steps.push((at, step)),
                What::Request(_) | What::Gap(_) => {}
            }
        }
        for (at, step) in history.steps.clone() {
            history.apply(at, step);
        }
        history.steps.retain(|(_, step)| !matches!(step, Step::Created { .. } | Step::Kept { .. }));
        history.find_own();
        history
    }

    fn find_own(&mut self) {
        self.owners = self.lives.iter().filter(|life| life.is_owner()).map(|life| life.id).collect();
        let is_made_up = |life: &&Life| life.role == Some(Role::Scaffold) && life.is("", "Namespace");
        self.namespaces = self.lives.iter().filter(is_made_up).map(|life| life.id).collect();
    }

    /// Takes lives out, and gives the others new ids.
    pub(super) fn take(&mut self, ids: &BTreeSet<Id>) -> Vec<Life<'a>> {
        let (taken, left): (Vec<_>, Vec<_>) =
            std::mem::take(&mut self.lives).into_iter().partition(|life| ids.contains(&life.id));
        self.by_uid.clear();
        self.by_place.clear();
        for (id, life) in left.into_iter().enumerate() {
            self.index(life.first().object, id);
            self.lives.push(Life { id, ..life });
        }
        self.find_own();
        taken
    }

    fn index(&mut self, object: &'a Value, id: Id) {
        self.by_uid.insert(object.uid(), id);
        self.by_place.entry((object.group(), object.kind(), object.namespace(), object.name())).or_default().push(id);
    }

    fn add(&mut self, version: Version<'a>) {
        let id = self.by_uid.get(version.object.uid()).copied().unwrap_or(self.lives.len());
        if id == self.lives.len() {
            self.index(version.object, id);
            let name = version.object.reference();
            self.lives.push(Life {
                id,
                name,
                versions: Vec::new(),
                role: None,
                supplied: None,
                ready: None,
                ignored: false,
                doomed: None,
                kept: None,
            });
        }
        self.lives[id].versions.push(version);
    }

    fn apply(&mut self, at: Position, step: &'a Step) {
        let mut edit = |uid: &str, edit: &dyn Fn(&mut Life<'a>)| {
            self.by_uid.get(uid).into_iter().for_each(|id| edit(&mut self.lives[*id]));
        };
        match step {
            Step::Created { uid, role, supplied } => {
                edit(uid, &|life| (life.role, life.supplied) = (Some(*role), Some(supplied)))
            }
            Step::Ready { owner } => edit(owner, &|life| life.ready = life.ready.or(Some(at))),
            Step::Ignored { owner } => edit(owner, &|life| life.ignored = true),
            Step::Deleting { uid, propagation, owners } => {
                for uid in owners.iter().chain([uid]) {
                    edit(uid, &|life| life.doomed = life.doomed.or(Some((at, *propagation))));
                }
            }
            Step::Kept { object, reason } => {
                for id in self.by_place.get(&place_of(object)).into_iter().flatten() {
                    self.lives[*id].kept.get_or_insert(reason);
                }
            }
            _ => {}
        }
    }

    pub fn header(&self) -> &'a Header {
        &self.journal.header
    }

    /// The position after the last entry.
    pub fn end(&self) -> Position {
        self.journal.entries.len()
    }

    pub fn life(&self, uid: &str) -> Option<&Life<'a>> {
        self.by_uid.get(uid).map(|id| &self.lives[*id])
    }

    /// The objects that have had a place, in the order in which they appeared.
    pub fn in_place<'h>(&'h self, place: Place<'h>) -> impl DoubleEndedIterator<Item = &'h Life<'a>> {
        self.by_place.get(&place).into_iter().flatten().map(|id| &self.lives[*id])
    }

    /// The object from before the case that the harness removed, and whose place this one has taken.
    pub fn stands_in_for<'h>(&'h self, life: &'h Life) -> Option<&'h Life<'a>> {
        let first = self.in_place(place_of(&life.name)).next()?;
        Some(first)
            .filter(|first| first.id != life.id && first.creation().is_none() && first.is_doomed(life.first().at))
    }

    /// The namespaces that the harness made.
    pub fn namespaces(&self) -> impl Iterator<Item = &Life<'a>> {
        self.namespaces.iter().map(|id| &self.lives[*id])
    }

    /// The owners, in the order in which they appeared.
    pub fn owners(&self) -> impl DoubleEndedIterator<Item = &Life<'a>> {
        self.owners.iter().map(|id| &self.lives[*id])
    }

    /// The owners that exist at a position, and that the harness has not deleted.
    pub fn live_owners(&self, at: Position) -> impl Iterator<Item = &Life<'a>> {
        self.owners().filter(move |owner| owner.first().at <= at && !owner.is_doomed(at))
    }

    /// The owner that the harness last created or deleted. It settles after each, so that is the
    /// one for which the operator works.
    pub fn current_owner(&self, at: Position) -> Option<&Life<'a>> {
        let last_touched = |owner: &&Life| {
            [Some(owner.first().at), owner.doomed.map(|(at, _)| at)].into_iter().flatten().filter(|p| *p <= at).max()
        };
        let (touched, owner) =
            self.owners().filter_map(|owner| Some((last_touched(&owner)?, owner))).max_by_key(|(p, _)| *p)?;
        let reinstalled = self.has_step(touched..at, |step| matches!(step, Step::Uninstalling)) && owner.is_doomed(at);
        (!reinstalled).then_some(owner)
    }

    pub fn has_step(&self, range: std::ops::Range<Position>, matches: impl Fn(&Step) -> bool) -> bool {
        self.steps.iter().any(|(at, step)| range.contains(at) && matches(step))
    }

    pub fn looks(&self) -> impl Iterator<Item = (Position, Look)> {
        self.steps.iter().filter_map(|(position, step)| match step {
            Step::Look { at } => Some((*position, *at)),
            _ => None,
        })
    }

    /// Whether a position lies between a deletion and the look that judges it.
    pub fn in_cleanup(&self, position: Position) -> bool {
        let opens_or_closes = |(_, step): &(Position, &Step)| match step {
            Step::Deleting { .. } | Step::Uninstalling => Some(true),
            Step::Look { at } if at.ends_deletion() => Some(false),
            _ => None,
        };
        self.steps.iter().rev().filter(|(at, _)| *at < position).find_map(opens_or_closes).unwrap_or(false)
    }

    pub fn requests(&self) -> impl DoubleEndedIterator<Item = (Position, &'a Request)> {
        self.journal.entries.iter().enumerate().filter_map(|(at, entry)| match &entry.what {
            What::Request(request) => Some((at, request)),
            _ => None,
        })
    }

    /// The version of the operator that was installed at a position, in a case that switches.
    pub fn version_at(&self, position: Position) -> Option<&'a str> {
        self.steps.iter().rev().find_map(|(at, step)| match step {
            Step::Switching { version } if *at < position => Some(version.as_str()),
            _ => None,
        })
    }

    /// Whether an uninstall has begun by a position, and no install has followed.
    pub fn is_uninstalled(&self, position: Position) -> bool {
        let earlier = self.steps.iter().filter(|(at, _)| *at < position).map(|(_, step)| step);
        let last = earlier.rev().find(|step| matches!(step, Step::Uninstalling | Step::Switching { .. }));
        matches!(last, Some(Step::Uninstalling))
    }

    /// Whether the harness deleted this object, or the namespace that it is in.
    pub fn removed_by_harness(&self, life: &Life, at: Position) -> bool {
        let is_its_namespace =
            |other: &Life| other.is("", "Namespace") && life.name.namespace.as_ref() == Some(&other.name.name);
        let mut deleted = self.steps.iter().filter_map(|(position, step)| match step {
            Step::Deleting { uid, .. } if *position < at => self.life(uid),
            _ => None,
        });
        deleted.any(|other| other.id == life.id || is_its_namespace(other))
    }

    /// Whether the user has declared that this object stays.
    pub fn is_retained(&self, life: &Life) -> bool {
        self.header().retain.iter().any(|retain| retain.entry.is_none() && retain.objects.matches(&life.name))
    }
}
