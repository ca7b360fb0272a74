//! Turns what the watches see into the store and the tape.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Instant;

use serde_json::Value;

use super::attribution::Attribution;
use super::edits::Edit;
use super::heartbeat::{FieldChanges, Modification};
use super::kinds::{KindKey, is_recorded};
use super::managers::last_manager;
use super::stalls::Stalls;
use super::store::{Store, Stored};
use super::types::{Change, Op, Record, Request};
use crate::kube::object::Object;
use crate::secrets::Secrets;

/// The most JSON that one tape holds. Parsed, it takes about eight times as much.
const TAPE_LIMIT: usize = 24 << 20;

/// A change on the tape.
pub(super) struct Seen {
    pub at: Instant,
    /// Sorts changes of different kinds, whose watches race each other.
    pub order: u64,
    pub change: Change,
    pub manager: Option<String>,
    /// Whether this change set the deletion timestamp, or removed an object that had none.
    pub begins_deletion: bool,
    /// Whether it changed the finalizers or the status.
    pub controls: bool,
}

/// All that happened since recording began.
#[derive(Default)]
pub(super) struct Tape {
    pub changes: Vec<Seen>,
    pub requests: Vec<(Instant, Request)>,
    pub gaps: BTreeSet<String>,
    /// By UID, each object that the tape touches, as it was before; `None` if it is new.
    pub before: HashMap<String, Option<Stored>>,
    pub existing: Vec<Arc<Value>>,
    field_changes: HashMap<String, FieldChanges>,
    bytes: usize,
}

pub(super) struct State {
    pub store: Store,
    /// Absent until the first [`super::Recorder::turn`].
    pub tape: Option<Tape>,
    pub secrets: Secrets,
    pub attribution: Attribution,
    pub exclusive: bool,
    /// When something other than churn or a stranger's write was last seen.
    pub last_work: Instant,
    pub stalls: Stalls,
    /// Whether CRDs or APIServices changed since the watches were last matched to them.
    pub kinds_changed: bool,
    /// As `plural.group`, the kinds that the audit log shows writes to since the watches were last synced.
    pub written: BTreeSet<String>,
    /// The highest resource version seen on the API server's own storage.
    pub clock: u64,
    /// By UID, on a cluster that is not exclusive. Unlike the tape, they last for the whole run.
    pub edits: HashMap<String, Vec<Edit>>,
}

impl State {
    /// Takes in the present state of an object, or its end.
    pub fn observe(&mut self, key: &KindKey, mut object: Value, deleted: bool) {
        let uid = object.uid().to_owned();
        if !is_recorded(&object) {
            return;
        }
        let Some(cache) = self.store.caches.get_mut(key) else { return };
        let version = object.resource_version().to_owned();
        if !deleted && cache.objects.get(&uid).is_some_and(|old| old.version == version) {
            return;
        }
        let number = version.parse().ok().filter(|_| cache.shares_clock);
        let new = Stored {
            namespace: object.namespace().map(str::to_owned),
            name: object.name().to_owned(),
            version,
            json: object.to_string().into(),
        };
        let old = if deleted { cache.objects.remove(&uid) } else { cache.objects.insert(uid.clone(), new) };
        self.clock = self.clock.max(number.unwrap_or_default());
        self.kinds_changed |= object.is_crd() || object.is("apiregistration.k8s.io", "APIService");
        self.secrets.learn(&object);
        if self.tape.is_none() || (deleted && old.is_none()) {
            return;
        }
        let mut previous = old.as_ref().map(Stored::parse);
        let manager = last_manager(previous.as_ref(), &object);
        self.trim(&mut object);
        previous.iter_mut().for_each(|previous| self.trim(previous));
        let was_terminating = previous.as_ref().is_some_and(Object::is_terminating);
        let seen = Seen {
            at: Instant::now(),
            order: number.unwrap_or(self.clock),
            begins_deletion: !was_terminating && (deleted || object.is_terminating()),
            controls: previous.as_ref().is_some_and(|previous| {
                previous.finalizers() != object.finalizers() || previous["status"] != object["status"]
            }),
            change: Change {
                op: match (&old, deleted) {
                    (_, true) => Op::Deleted,
                    (Some(_), _) => Op::Modified,
                    (None, _) => Op::Added,
                },
                object: Arc::new(object),
                by: None,
            },
            manager,
        };
        self.record(seen, old, previous);
    }

    fn record(&mut self, seen: Seen, old: Option<Stored>, previous: Option<Value>) {
        let Some(tape) = &mut self.tape else { return };
        let object = Arc::clone(&seen.change.object);
        let modification = match (&previous, seen.change.op) {
            (Some(previous), Op::Modified) => {
                tape.field_changes.entry(object.uid().to_owned()).or_default().classify(previous, &object)
            }
            _ => Modification::Work,
        };
        if modification == Modification::Heartbeat {
            return;
        }
        if modification == Modification::Work && (self.exclusive || self.attribution.managers.concerns_us(&seen)) {
            self.last_work = seen.at;
        }
        if !tape.before.contains_key(object.uid()) {
            tape.before.insert(object.uid().to_owned(), old.clone());
            tape.existing.extend(previous.map(Arc::new));
        }
        tape.bytes += object.to_string().len();
        if tape.bytes > TAPE_LIMIT {
            tape.gaps.insert(format!("the case wrote more than the {} MB that a journal holds", TAPE_LIMIT >> 20));
            return;
        }
        let manager = seen.manager.clone();
        tape.changes.push(seen);
        if let Some(before) = old.filter(|_| !self.exclusive) {
            self.note_edit(object.uid(), before, manager);
        }
        for owner in object.owner_references() {
            self.mention(owner.text("/uid"));
        }
    }

    /// Puts an unchanged object on the tape, because a record refers to it.
    pub fn mention(&mut self, uid: &str) {
        let known = self.tape.as_ref().is_none_or(|tape| tape.before.contains_key(uid));
        let Some(stored) = self.store.by_uid(uid).filter(|_| !known).cloned() else { return };
        let mut object = stored.parse();
        self.trim(&mut object);
        if let Some(tape) = &mut self.tape {
            tape.before.insert(uid.to_owned(), Some(stored));
            tape.existing.push(Arc::new(object));
        }
    }

    /// Removes what is bulky or secret.
    fn trim(&self, object: &mut Value) {
        if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.remove("managedFields");
        }
        if object.is_crd() {
            let versions = object.pointer_mut("/spec/versions").and_then(Value::as_array_mut);
            for version in versions.into_iter().flatten().filter_map(Value::as_object_mut) {
                version.remove("schema");
            }
        }
        self.secrets.hash(object);
    }

    /// Ends every object of a kind that is not among `alive`. Returns how many there were.
    pub fn forget_missing(&mut self, key: &KindKey, alive: impl Fn(&str) -> bool) -> usize {
        let objects = self.store.of_kind(&key.0, &key.1);
        let missing: Vec<_> = objects.filter(|(uid, _)| !alive(uid)).map(|(_, o)| o.parse()).collect();
        let count = missing.len();
        for mut object in missing {
            object["metadata"]["resourceVersion"] = self.clock.to_string().into();
            self.observe(key, object, true);
        }
        count
    }

    pub fn gap(&mut self, cause: String) {
        tracing::warn!(%cause, "the recording has a gap");
        self.tape.iter_mut().for_each(|tape| _ = tape.gaps.insert(cause.clone()));
    }
}

impl Tape {
    /// The records in the order in which they happened.
    pub fn records(&self, began: Instant) -> Vec<(Instant, Record)> {
        let mut sorted: Vec<_> = self.changes.iter().collect();
        sorted.sort_by_key(|seen| seen.order);
        // Times stay in arrival order, so that they never run backwards.
        let times = self.changes.iter().map(|seen| seen.at);
        let changes = times.zip(sorted).map(|(at, seen)| (at, Record::Change(seen.change.clone())));
        let existing = self.existing.iter().map(|object| (began, Record::Existing(Arc::clone(object))));
        let requests = self.requests.iter().map(|(at, request)| (*at, Record::Request(request.clone())));
        let gaps = self.gaps.iter().map(|cause| (Instant::now(), Record::Gap(cause.clone())));
        let mut records: Vec<_> = existing.chain(changes).chain(requests).chain(gaps).collect();
        records.sort_by_key(|(at, _)| *at);
        records
    }
}
