//! Which objects exist because of which owner.

use std::collections::BTreeMap;

use orphanproof_harness::object::{Object, workload_of};
use orphanproof_harness::record::Party;

use super::history::{History, Id, Life, Place, place_of};
use super::names::BY_NAMESPACE;
use crate::journal::Step;

/// An object of the footprint.
#[derive(Clone)]
pub(crate) struct Part {
    pub owner: Id,
    /// The part that it came from, or else its owner.
    pub parent: Id,
    /// Whether the operator made it, and not another controller from the operator's objects.
    pub direct: bool,
    /// Whether Kubernetes keeps it by a policy that the operator chose.
    pub kept_by_policy: bool,
    /// The later owners that use it too.
    pub sharers: Vec<Sharer>,
}

#[derive(Clone, Copy)]
pub(crate) struct Sharer {
    pub owner: Id,
    /// Whether its use was seen. Otherwise it only got no such object of its own.
    pub seen: bool,
}

#[derive(Default)]
pub(crate) struct Footprint {
    /// A part's parent has a lower id than the part.
    pub parts: BTreeMap<Id, Part>,
}

impl Footprint {
    pub fn of(history: &History) -> Self {
        let mut footprint = Self::default();
        for life in history.lives.iter().filter(|life| life.creation().is_some() && life.role.is_none()) {
            if let Some(part) = footprint.place(history, life) {
                footprint.parts.insert(life.id, part);
            }
        }
        footprint
    }

    /// The parts above one, nearest first, and then their owner.
    pub fn ancestors(&self, id: Id) -> impl Iterator<Item = Id> {
        let parent = |id: &Id| self.parts.get(id).map(|part| part.parent);
        std::iter::successors(parent(&id), parent)
    }

    /// The latest part in a place.
    fn find(&self, history: &History, place: Place) -> Option<Id> {
        history.in_place(place).map(|life| life.id).rfind(|id| self.parts.contains_key(id))
    }

    fn place(&self, history: &History, life: &Life) -> Option<Part> {
        let created = life.first();
        let direct = created.by_operator() || created.by.is_some_and(|actor| self.has_account(history, &actor.name));
        let is_ours = |other: &&Life| other.id < life.id && (other.is_owner() || self.parts.contains_key(&other.id));
        // A reference may be added after creation, or taken away again.
        let references = life.versions.iter().flat_map(|version| version.object.owner_references());
        let referenced = references.filter_map(|reference| history.life(reference.text("/uid"))).find(is_ours);
        let (parent, kept_by_policy) = match (referenced, self.source(history, life)) {
            (Some(parent), _) => (parent.id, false),
            (None, _) if matches!(created.party(), Some(Party::Harness | Party::Installer | Party::Background)) => {
                return None;
            }
            (None, _) if history.stands_in_for(life).is_some() => return None,
            (None, Some(source)) => source,
            (None, None) if direct && !is_startup(history, life) => (self.owner_by_time(history, life)?, false),
            (None, None) => return None,
        };
        let owner = self.parts.get(&parent).map_or(parent, |part| part.owner);
        Some(Part { owner, parent, direct, kept_by_policy, sharers: Vec::new() })
    }

    fn owner_by_time(&self, history: &History, life: &Life) -> Option<Id> {
        let created = life.first();
        let current = history.current_owner(created.at)?;
        if history.owners().nth(1).is_none() {
            return Some(current.id);
        }
        let text = created.object.to_string();
        let by_uid = history.owners().rfind(|owner| owner.id < life.id && text.contains(owner.uid()));
        // What is made during a deletion, while other owners live, is made for them, unless it is new
        // and speaks most of the deleted one.
        let is_new = self.find(history, place_of(&life.name)).is_none();
        let closeness = |owner: &Life| history.mention(&text, owner);
        let survivor = history
            .live_owners(created.at)
            .max_by_key(|owner| closeness(owner))
            .filter(|survivor| current.is_doomed(created.at) && !(is_new && closeness(current) > closeness(survivor)));
        Some(by_uid.or(survivor).unwrap_or(current).id)
    }

    /// Whether a user is a ServiceAccount of the footprint, whose Pods act for the operator.
    fn has_account(&self, history: &History, user: &str) -> bool {
        let account = user.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split_once(':'));
        account.is_some_and(|(namespace, name)| {
            self.find(history, ("", "ServiceAccount", Some(namespace), name)).is_some()
        })
    }

    /// The part that an object with no owner reference follows from, and whether it outlives it.
    fn source(&self, history: &History, life: &Life) -> Option<(Id, bool)> {
        let (object, namespace) = (life.first().object, life.name.namespace.as_deref());
        let made_from = match (life.name.group(), life.name.kind.as_str()) {
            _ if life.first().by_operator() => None,
            ("", "Endpoints") => self.find(history, ("", "Service", namespace, object.name())).map(|id| (id, false)),
            ("", "PersistentVolume") => history
                .life(object.text("/spec/claimRef/uid"))
                .filter(|claim| self.parts.contains_key(&claim.id))
                .map(|claim| (claim.id, object["spec"]["persistentVolumeReclaimPolicy"] == "Retain")),
            ("", "PersistentVolumeClaim") => {
                // A StatefulSet names its claims template-set-ordinal.
                let stem = object.name().rsplit_once('-').map_or("", |(stem, _)| stem);
                let mut sets = stem.match_indices('-').map(|(at, _)| &stem[at + 1..]);
                sets.find_map(|set| self.find(history, ("apps", "StatefulSet", namespace, set))).map(|id| (id, true))
            }
            _ => None,
        };
        made_from.or_else(|| Some((self.enclosing(history, life)?, false)))
    }

    /// The namespace of the footprint that an object follows from. One that is not named after its
    /// owner may serve all owners, so it does not say for whom the operator made something in it.
    fn enclosing(&self, history: &History, life: &Life) -> Option<Id> {
        let name = life.name.namespace.as_deref()?;
        let id = self.find(history, ("", "Namespace", None, name))?;
        let is_one_owners = history.mention(name, &history.lives[self.parts[&id].owner]) > BY_NAMESPACE;
        (is_one_owners || !life.first().by_operator()).then_some(id)
    }
}

/// Whether the operator makes this object when it starts, whatever owners there are.
pub(crate) fn is_startup(history: &History, life: &Life) -> bool {
    let header = history.header();
    let restarted =
        history.has_step(0..life.first().at, |step| matches!(step, Step::ControllersUp | Step::Switching { .. }));
    let is_controller = |other: &Life| {
        (header.controllers.contains(&other.name) && life.is("coordination.k8s.io", "Lease"))
            || workload_of(other.first().object).is_some_and(|w| header.controllers.contains(&w))
    };
    let mut owners = life.first().object.owner_references().iter().filter_map(|owner| history.life(owner.text("/uid")));
    history.startup.has(&life.name)
        || (restarted && history.startup.has_alike(&life.name))
        // A lock that goes with a controller's Pod is the controller's, however it is named.
        || (restarted && owners.any(is_controller))
}
