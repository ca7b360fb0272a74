//! The history of each object in a journal.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use orphanproof_harness::kube::api::Propagation;
use orphanproof_harness::kube::object::{Object, ObjectRef};
use orphanproof_harness::record::{Actor, Evidence, Op, Party, Request};
use serde_json::Value;

use super::classify::Class;
use super::names::Names;
use crate::journal::{Checkpoint, Header, Journal, Role, Step, What};

/// The API server gives up on etcd after about this long.
pub(crate) const LONG_STALL_MS: u64 = 5000;

/// The index of an entry in the journal.
pub(crate) type Position = usize;
/// The index of an [`ObjectHistory`].
pub(crate) type Id = usize;

/// The group, kind, namespace and name of an object, which a later UID may have again.
pub(crate) type ObjectKey<'a> = (&'a str, &'a str, Option<&'a str>, &'a str);

pub(crate) fn key_of(name: &ObjectRef) -> ObjectKey<'_> {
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
pub(crate) struct ObjectHistory<'a> {
    pub id: Id,
    pub name: ObjectRef,
    pub class: Class,
    pub versions: Vec<Version<'a>>,
    /// Set if the harness made it.
    pub role: Option<Role>,
    pub supplied: Option<&'a BTreeSet<String>>,
    /// For an owner: when the harness found it ready.
    pub ready: Option<Position>,
    /// For an owner: when the harness stopped waiting for that, whether or not it was ready.
    pub settled: Option<Position>,
    /// For a copy of the sample: whether the operator refused it, or made nothing for it.
    pub ignored: bool,
    /// When the harness began to remove it by force, after a checkpoint had found it.
    pub cleared: Option<Position>,
    /// When and how the harness deleted it, or, for an owner, its namespace.
    pub delete_requested: Option<(Position, Propagation)>,
    /// The owner for which the harness made it from a backup.
    pub restored_for: Option<Id>,
    /// Why the installer leaves it behind.
    pub kept: Option<&'a str>,
}

impl<'a> ObjectHistory<'a> {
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

    /// Every owner reference that it ever had, since one may be added after creation, or taken away again.
    pub fn owner_references(&self) -> impl Iterator<Item = &'a Value> + Clone {
        self.versions.iter().flat_map(|version| version.object.owner_references())
    }

    /// Whether it existed at a position, and was not terminating.
    pub fn is_live(&self, position: Position) -> bool {
        self.at(position).is_some_and(|object| !object.is_terminating())
    }

    /// The write that began its deletion.
    pub fn deletion(&self) -> Option<&Version<'a>> {
        self.versions.iter().find(|version| version.op == Some(Op::Deleted) || version.object.is_terminating())
    }

    pub fn is_owner(&self) -> bool {
        self.role.is_some_and(Role::is_owner)
    }

    pub fn is_delete_requested(&self, position: Position) -> bool {
        self.delete_requested.is_some_and(|(at, _)| at < position)
    }

    /// Whether the harness had begun to remove it by force.
    pub fn is_cleared(&self, position: Position) -> bool {
        self.cleared.is_some_and(|at| at < position)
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

/// Rules ask their questions for each object, so no answer here may go through all objects.
pub(crate) struct Histories<'a> {
    pub journal: &'a Journal,
    /// In order of first appearance.
    pub objects: Vec<ObjectHistory<'a>>,
    /// Less those that only describe an object or a wait, of which there may be very many.
    pub steps: Vec<(Position, &'a Step)>,
    /// What the operator makes when it starts.
    pub startup: Names<'a>,
    owners: Vec<Id>,
    needs: Vec<Id>,
    /// The namespaces that the harness made.
    namespaces: Vec<Id>,
    by_uid: HashMap<&'a str, Id>,
    by_key: HashMap<ObjectKey<'a>, Vec<Id>>,
}

impl<'a> Histories<'a> {
    pub fn of(journal: &'a Journal) -> Self {
        let mut histories = Self {
            journal,
            objects: Vec::new(),
            steps: Vec::new(),
            startup: Names::of(&journal.header.startup.objects),
            owners: Vec::new(),
            needs: Vec::new(),
            namespaces: Vec::new(),
            by_uid: HashMap::new(),
            by_key: HashMap::new(),
        };
        for (at, entry) in journal.entries.iter().enumerate() {
            match &entry.what {
                What::Existing(object) => histories.add(Version { at, op: None, object, by: None }),
                What::Change(change) => {
                    histories.add(Version { at, op: Some(change.op), object: &change.object, by: change.by.as_ref() });
                }
                What::Step(step) => histories.steps.push((at, step)),
                What::Request(_) | What::Dial(_) | What::Gap(_) => {}
            }
        }
        for (at, step) in histories.steps.clone() {
            histories.apply(at, step);
        }
        histories.steps.retain(|(_, step)| !matches!(step, Step::Created { .. } | Step::Kept { .. }));
        let made = histories.objects.iter().filter(|history| history.role.is_some());
        let ids = |wanted: fn(&ObjectHistory) -> bool| made.clone().filter(|it| wanted(it)).map(|it| it.id).collect();
        (histories.owners, histories.needs, histories.namespaces) = (
            ids(|history| history.is_owner()),
            ids(|history| history.role == Some(Role::Need)),
            ids(|history| history.role == Some(Role::Scaffold) && history.is("", "Namespace")),
        );
        histories
    }

    fn add(&mut self, version: Version<'a>) {
        let id = self.by_uid.get(version.object.uid()).copied().unwrap_or(self.objects.len());
        if id == self.objects.len() {
            let object = version.object;
            self.by_uid.insert(object.uid(), id);
            self.by_key.entry((object.group(), object.kind(), object.namespace(), object.name())).or_default().push(id);
            let name = version.object.reference();
            self.objects.push(ObjectHistory {
                id,
                name,
                class: Class::of(object),
                versions: Vec::new(),
                role: None,
                supplied: None,
                ready: None,
                settled: None,
                ignored: false,
                cleared: None,
                delete_requested: None,
                restored_for: None,
                kept: None,
            });
        }
        self.objects[id].versions.push(version);
    }

    fn apply(&mut self, at: Position, step: &'a Step) {
        let mut edit = |uid: &str, edit: &dyn Fn(&mut ObjectHistory<'a>)| {
            self.by_uid.get(uid).into_iter().for_each(|id| edit(&mut self.objects[*id]));
        };
        match step {
            Step::Created { uid, role, supplied } => {
                edit(uid, &|history| (history.role, history.supplied) = (Some(*role), Some(supplied)))
            }
            Step::Ready { owner } => edit(owner, &|history| {
                (history.ready, history.settled) = (history.ready.or(Some(at)), history.settled.or(Some(at)))
            }),
            Step::Unfinished { owner, .. } => edit(owner, &|history| history.settled = history.settled.or(Some(at))),
            Step::Clearing { objects, .. } => {
                objects.iter().for_each(|uid| edit(uid, &|history| history.cleared = Some(at)))
            }
            Step::Ignored { owner } => edit(owner, &|history| (history.ignored, history.settled) = (true, Some(at))),
            Step::Deleting { uid, propagation, owners } => {
                for uid in owners.iter().chain([uid]) {
                    edit(uid, &|history| {
                        history.delete_requested = history.delete_requested.or(Some((at, *propagation)))
                    });
                }
            }
            Step::Fresh { owner, .. } => edit(owner, &|history| history.settled = Some(at)),
            Step::Restored { owner, objects } => {
                let owner = self.by_uid.get(owner.as_str()).copied();
                objects.iter().for_each(|uid| edit(uid, &|history| history.restored_for = owner))
            }
            Step::Kept { object, reason } => {
                for id in self.by_key.get(&key_of(object)).into_iter().flatten() {
                    self.objects[*id].kept.get_or_insert(reason);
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

    /// How long after the case began an entry was recorded.
    pub fn millis_at(&self, position: Position) -> u64 {
        self.journal.entries.get(position).or(self.journal.entries.last()).map_or(0, |entry| entry.at_ms)
    }

    pub fn by_uid(&self, uid: &str) -> Option<&ObjectHistory<'a>> {
        self.by_uid.get(uid).map(|id| &self.objects[*id])
    }

    /// The objects that have had a key, in the order in which they appeared.
    pub fn with_key<'h>(&'h self, key: ObjectKey<'h>) -> impl DoubleEndedIterator<Item = &'h ObjectHistory<'a>> {
        self.by_key.get(&key).into_iter().flatten().map(|id| &self.objects[*id])
    }

    /// The object from before the case that the harness removed, and whose key this one has taken.
    pub fn stands_in_for<'h>(&'h self, history: &'h ObjectHistory) -> Option<&'h ObjectHistory<'a>> {
        let first = self.with_key(key_of(&history.name)).next()?;
        Some(first).filter(|first| {
            first.id != history.id && first.creation().is_none() && first.is_delete_requested(history.first().at)
        })
    }

    /// The sample's needs that the harness made.
    pub fn created_needs(&self) -> impl Iterator<Item = &ObjectHistory<'a>> {
        self.needs.iter().map(|id| &self.objects[*id])
    }

    /// The namespaces that the harness made.
    pub fn namespaces(&self) -> impl Iterator<Item = &ObjectHistory<'a>> {
        self.namespaces.iter().map(|id| &self.objects[*id])
    }

    /// The owners, in the order in which they appeared.
    pub fn owners(&self) -> impl DoubleEndedIterator<Item = &ObjectHistory<'a>> {
        self.owners.iter().map(|id| &self.objects[*id])
    }

    /// The owners that exist at a position, and that the harness has not deleted.
    pub fn live_owners(&self, at: Position) -> impl Iterator<Item = &ObjectHistory<'a>> {
        self.owners().filter(move |owner| owner.first().at <= at && !owner.is_delete_requested(at))
    }

    /// The owner that the harness last created or deleted. It settles after each, so that is the
    /// one for which the operator works.
    pub fn current_owner(&self, at: Position) -> Option<&ObjectHistory<'a>> {
        let last_touched = |owner: &&ObjectHistory| {
            [Some(owner.first().at), owner.delete_requested.map(|(at, _)| at)]
                .into_iter()
                .flatten()
                .filter(|p| *p <= at)
                .max()
        };
        let (touched, owner) =
            self.owners().filter_map(|owner| Some((last_touched(&owner)?, owner))).max_by_key(|(p, _)| *p)?;
        let reinstalled =
            self.has_step(touched..at, |step| matches!(step, Step::Uninstalling)) && owner.is_delete_requested(at);
        (!reinstalled).then_some(owner)
    }

    pub fn has_step(&self, range: std::ops::Range<Position>, matches: impl Fn(&Step) -> bool) -> bool {
        self.steps.iter().any(|(at, step)| range.contains(at) && matches(step))
    }

    /// What the operator said in the wait that ends at a position.
    pub fn complaint_before(&self, position: Position) -> &'a [String] {
        let earlier = self.steps.iter().rev().filter(|(at, _)| *at < position);
        let said = earlier.map(|(_, step)| step).find_map(|step| match step {
            Step::Complaint { quotes } => Some(&quotes[..]),
            Step::Deleting { .. } | Step::Checkpoint { .. } => Some(&[][..]),
            _ => None,
        });
        said.unwrap_or_default()
    }

    /// When the harness began to replace the controllers' Pods with no outage.
    pub fn replacement(&self) -> Option<Position> {
        self.steps.iter().find(|(_, step)| matches!(step, Step::Replacing)).map(|(at, _)| *at)
    }

    pub fn checkpoints(&self) -> impl Iterator<Item = (Position, Checkpoint)> {
        self.steps.iter().filter_map(|(position, step)| match step {
            Step::Checkpoint { at } => Some((*position, *at)),
            _ => None,
        })
    }

    /// Whether a position lies between a deletion and the checkpoint that judges it.
    pub fn in_cleanup(&self, position: Position) -> bool {
        let opens_or_closes = |(_, step): &(Position, &Step)| match step {
            Step::Deleting { .. } | Step::Uninstalling => Some(true),
            Step::Checkpoint { at } if at.ends_deletion() => Some(false),
            Step::Restored { .. } => Some(false),
            _ => None,
        };
        self.steps.iter().rev().filter(|(at, _)| *at < position).find_map(opens_or_closes).unwrap_or(false)
    }

    /// The stalls of the control plane that are long enough for an operator's requests to fail.
    pub fn long_stalls(&self) -> impl Iterator<Item = (Position, Duration)> {
        self.steps.iter().filter_map(|(at, step)| match step {
            Step::Stalled { length_ms } if *length_ms >= LONG_STALL_MS => {
                Some((*at, Duration::from_millis(*length_ms)))
            }
            _ => None,
        })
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
    pub fn removed_by_harness(&self, history: &ObjectHistory, at: Position) -> bool {
        let is_its_namespace = |other: &ObjectHistory| {
            other.is("", "Namespace") && history.name.namespace.as_ref() == Some(&other.name.name)
        };
        let mut deleted = self.steps.iter().filter_map(|(position, step)| match step {
            Step::Deleting { uid, .. } if *position < at => self.by_uid(uid),
            _ => None,
        });
        history.is_cleared(at) || deleted.any(|other| other.id == history.id || is_its_namespace(other))
    }
}
