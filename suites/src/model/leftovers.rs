//! What should be gone at a point of a journal, and is not.

use std::collections::{BTreeMap, BTreeSet};

use orphanproof_harness::kube::api::Propagation;
use orphanproof_harness::kube::object::Object;
use orphanproof_harness::record::Party;
use serde_json::Value;

use super::Model;
use super::attribution::{Addition, Subject};
use super::classify::Class;
use super::history::{Id, ObjectHistory, Position};
use crate::journal::{Checkpoint, Role};

/// A surviving object, and the survivors that hang from it.
pub(crate) struct Tree {
    pub root: Id,
    pub rest: Vec<Id>,
}

impl Tree {
    pub fn all(&self) -> impl Iterator<Item = Id> {
        std::iter::once(self.root).chain(self.rest.iter().copied())
    }
}

impl<'a> Model<'a> {
    /// Whether nothing of this owner may be left. Orphan propagation asks for the opposite.
    pub fn must_be_clean(&self, owner: &ObjectHistory, at: Position) -> bool {
        owner.delete_requested.is_some_and(|(when, how)| when < at && how != Propagation::Orphan)
    }

    /// Whether a part is declared to stay, or hangs from one that is.
    pub fn stays(&self, id: Id) -> bool {
        let stays = |id: Id| {
            self.attribution
                .parts
                .get(&id)
                .is_some_and(|part| part.kept_by_policy || self.is_retained(&self.objects[id]))
        };
        // A StatefulSet's claims stay although it goes, and the reverse is never asked.
        stays(id) || self.attribution.ancestors(id).any(stays)
    }

    /// Whether an object is a part that no live owner needs.
    pub fn is_due(&self, id: Id, at: Position) -> bool {
        let Some(part) = self.attribution.parts.get(&id) else { return false };
        // The operator had no chance to clean up after an owner that the harness removed by force.
        part.owners()
            .map(|owner| &self.objects[owner])
            .all(|owner| self.must_be_clean(owner, at) && !owner.is_cleared(at))
    }

    /// Why the installer leaves an object behind, if it does so by design.
    pub fn kept(&self, history: &ObjectHistory<'a>) -> Option<&'a str> {
        let created = history.first();
        match history.kept {
            None if self.attribution.parts.contains_key(&history.id) => None,
            None if history.class == Class::Lease => Some("a leader's Lease"),
            None if created.object.is_crd() && created.party() == Some(Party::Other) => {
                Some("a CRD that another controller installed")
            }
            kept => kept,
        }
    }

    /// Whether the install, or the operator for itself, made an object.
    pub(super) fn came_with_install(&self, history: &ObjectHistory<'a>) -> bool {
        matches!(self.attribution.subject(history.id), Some(Subject::Install | Subject::Needs))
            && self.kept(history).is_none()
            && !self.is_retained(history)
    }

    /// The objects from which one hangs, nearest first. An adoption counts, since after a restore nothing else shows it.
    fn above(&self, id: Id, at: Position) -> Vec<Id> {
        let owner_in = |object: &Value| Some(self.by_uid(object.owner_references().first()?.text("/uid"))?.id);
        let parent = |id: Id| {
            let (history, parts) = (&self.objects[id], &self.attribution.parts);
            let adopter = history.at(at).and_then(owner_in).filter(|owner| parts.contains_key(owner));
            adopter.or(parts.get(&id).map(|part| part.parent)).or_else(|| owner_in(history.first().object))
        };
        let mut chain = vec![id];
        while let Some(next) = parent(chain[chain.len() - 1]) {
            // Owner references can form a cycle, whose oldest object is then its top.
            if let Some(start) = chain.iter().position(|id| *id == next) {
                chain.truncate((start..chain.len()).min_by_key(|at| chain[*at]).unwrap_or(start) + 1);
                break;
            }
            chain.push(next);
        }
        chain.split_off(1)
    }

    /// Everything that must be gone at a checkpoint and is not, a tree for each cause.
    pub fn leftovers(&self, at: Position, checkpoint: Checkpoint) -> Vec<Tree> {
        let mut left = BTreeSet::new();
        for history in self.judged().filter(|history| history.at(at).is_some()) {
            // The harness's namespaces go when their content does, which is judged by itself.
            let deleted = history.is_delete_requested(at) && history.role != Some(Role::Scaffold);
            let from_install = checkpoint == Checkpoint::Uninstall
                && (self.came_with_install(history)
                    || self.above(history.id, at).into_iter().any(|id| self.came_with_install(&self.objects[id])));
            let is_declared = self.is_retained(history);
            // What may stay must still finish a deletion that has begun.
            let from_owner = self.is_due(history.id, at) && !(self.stays(history.id) && history.is_live(at));
            if deleted || (!is_declared && (from_install || from_owner || self.pruned_need_of(history, at).is_some())) {
                left.insert(history.id);
            }
        }
        let mut trees: BTreeMap<Id, Vec<Id>> = BTreeMap::new();
        for id in &left {
            let top = self.above(*id, at).into_iter().rfind(|id| left.contains(id)).unwrap_or(*id);
            let namespace = self.objects[top].name.namespace.as_deref();
            let namespaces = namespace.into_iter().flat_map(|name| self.with_key(("", "Namespace", None, name)));
            let root = namespaces.map(|namespace| namespace.id).find(|id| left.contains(id)).unwrap_or(top);
            trees.entry(root).or_default().extend(Some(*id).filter(|id| *id != root));
        }
        trees.into_iter().map(|(root, rest)| Tree { root, rest }).collect()
    }

    /// The signature of each object, entry and resource outside that stands in the way of a pass at a checkpoint,
    /// with how many have it.
    pub fn pending(&self, at: Position, checkpoint: Checkpoint) -> BTreeMap<String, usize> {
        let trees = self.leftovers(at, checkpoint);
        let objects = trees.iter().flat_map(Tree::all).map(|id| self.signature(&self.objects[id].name));
        let residues = self.residues(at, checkpoint == Checkpoint::Uninstall);
        let entries = residues.values().flatten().filter(|addition| !self.may_be_bookkeeping(addition, at));
        let entries = entries.map(|addition| self.entry_signature(addition));
        let outside = if self.all_gone(at) { self.external(at) } else { Vec::new() };
        let outside = outside.into_iter().map(|line| self.outside_signature(line));
        let mut pending = BTreeMap::new();
        objects.chain(entries).chain(outside).for_each(|signature| *pending.entry(signature).or_default() += 1);
        pending
    }

    /// An entry's object and path as they would be in any run, for any owner.
    pub fn entry_signature(&self, addition: &Addition) -> String {
        format!("{} {}", self.signature(&self.objects[addition.object].name), self.normalize_name(&addition.path))
    }

    /// The same for a line of the probe.
    pub fn outside_signature(&self, line: &str) -> String {
        format!("outside {}", self.normalize_name(line))
    }

    /// New objects that are alive at `at`, and that nothing explains.
    pub fn strays(&self, at: Position) -> impl Iterator<Item = &ObjectHistory<'a>> {
        // While the operator is installed, what others made for the install is in use.
        let uninstalled = self.is_uninstalled(at);
        self.judged().filter(move |history| {
            let (Some(creation), Some(object)) = (history.creation(), history.at(at)) else { return false };
            let is_kubernetes_own = matches!(history.class, Class::NamespaceDefault | Class::Derived | Class::Lease);
            let explained = match creation.party() {
                Some(Party::Operator | Party::Harness | Party::Installer | Party::Background) => true,
                Some(Party::Kubernetes | Party::Collector) | None => is_kubernetes_own,
                Some(Party::Other) => false,
            };
            let volume_of_a_need =
                self.by_uid(object.text("/spec/claimRef/uid")).is_some_and(|claim| claim.at(at).is_some());
            let owned = object
                .owner_references()
                .iter()
                .any(|owner| self.by_uid(owner.text("/uid")).is_some_and(|owner| owner.at(at).is_some()));
            !explained
                && !owned
                && !volume_of_a_need
                && history.role.is_none()
                && !self.attribution.parts.contains_key(&history.id)
                && !self.is_retained(history)
                && (uninstalled || self.current_owner(creation.at).is_some())
        })
    }

    /// Whether every owner so far was deleted for good, and is gone.
    pub fn all_gone(&self, at: Position) -> bool {
        self.owners()
            .filter(|owner| owner.first().at < at)
            .all(|owner| self.must_be_clean(owner, at) && owner.at(at).is_none())
    }
}
