//! What should be gone at a point of a journal, and is not.

use std::collections::{BTreeMap, BTreeSet};

use orphanproof_harness::api::Propagation;
use orphanproof_harness::object::Object;
use orphanproof_harness::record::Party;

use super::Evidence;
use super::history::{Id, Life, Position};
use crate::journal::{Look, Role};

/// A surviving object, and the survivors that hang from it.
pub(crate) struct Tree {
    pub root: Id,
    pub rest: Vec<Id>,
}

impl<'a> Evidence<'a> {
    /// Whether nothing of this owner may be left. Orphan propagation asks for the opposite.
    pub fn must_be_clean(&self, owner: &Life, at: Position) -> bool {
        owner.doomed.is_some_and(|(when, how)| when < at && how != Propagation::Orphan)
    }

    /// Whether a part is declared to stay, or hangs from one that is.
    pub fn stays(&self, id: Id) -> bool {
        let stays = |id: Id| {
            self.footprint.parts.get(&id).is_some_and(|part| part.kept_by_policy || self.is_retained(&self.lives[id]))
        };
        // A StatefulSet's claims stay although it goes, and the reverse is never asked.
        stays(id) || self.footprint.ancestors(id).any(stays)
    }

    /// Whether an object is a part that no live owner needs.
    pub fn is_due(&self, id: Id, at: Position) -> bool {
        let Some(part) = self.footprint.parts.get(&id) else { return false };
        let clean = |owner: Id| self.must_be_clean(&self.lives[owner], at);
        clean(part.owner) && part.sharers.iter().all(|sharer| clean(sharer.owner))
    }

    /// Why the installer leaves an object behind, if it does so by design.
    pub fn kept(&self, life: &Life<'a>) -> Option<&'a str> {
        life.kept.or((life.is("coordination.k8s.io", "Lease") && !self.footprint.parts.contains_key(&life.id))
            .then_some("a leader's Lease"))
    }

    /// Whether the install, or the operator for itself, made an object.
    pub(super) fn came_with_install(&self, life: &Life<'a>) -> bool {
        life.creation().is_some_and(|creation| matches!(creation.party(), Some(Party::Installer | Party::Operator)))
            && life.role.is_none()
            && !self.footprint.parts.contains_key(&life.id)
            && self.kept(life).is_none()
            && !self.is_retained(life)
    }

    /// The object that another hangs from.
    fn above(&self, id: Id) -> Option<Id> {
        let by_reference =
            || self.life(self.lives[id].first().object.owner_references().first()?.text("/uid")).map(|life| life.id);
        // Owner references can form a cycle; ids that only go down cannot.
        self.footprint.parts.get(&id).map(|part| part.parent).or_else(by_reference).filter(|above| *above < id)
    }

    /// Everything that must be gone at a look and is not, a tree for each cause.
    pub fn leftovers(&self, at: Position, look: Look) -> Vec<Tree> {
        let mut left = BTreeSet::new();
        for life in self.lives.iter().filter(|life| life.at(at).is_some()) {
            // The harness's namespaces go when their content does, which is judged by itself.
            let deleted = life.is_doomed(at) && life.role != Some(Role::Scaffold);
            let from_install = look == Look::Uninstall
                && (self.came_with_install(life)
                    || std::iter::successors(self.above(life.id), |id| self.above(*id))
                        .any(|id| self.came_with_install(&self.lives[id])));
            let is_declared = self.is_retained(life);
            // What may stay must still finish a deletion that has begun.
            let from_owner = self.is_due(life.id, at) && !(self.stays(life.id) && life.is_whole(at));
            if deleted || (!is_declared && (from_install || from_owner)) {
                left.insert(life.id);
            }
        }
        let mut trees: BTreeMap<Id, Vec<Id>> = BTreeMap::new();
        for id in &left {
            let above = std::iter::successors(self.above(*id), |id| self.above(*id));
            let top = above.filter(|id| left.contains(id)).last().unwrap_or(*id);
            let namespace = self.lives[top].name.namespace.as_deref();
            let namespaces = namespace.into_iter().flat_map(|name| self.in_place(("", "Namespace", None, name)));
            let root = namespaces.map(|namespace| namespace.id).find(|id| left.contains(id)).unwrap_or(top);
            trees.entry(root).or_default().extend(Some(*id).filter(|id| *id != root));
        }
        trees.into_iter().map(|(root, rest)| Tree { root, rest }).collect()
    }

    /// Whether an entry, or something outside the cluster, is left at a look and stands in the way of a pass.
    pub fn has_traces(&self, at: Position, look: Look) -> bool {
        let residues = self.residues(at, look == Look::Uninstall);
        residues.values().flatten().any(|addition| !self.is_doubtful(addition, at))
            || (self.all_gone(at) && !self.external(at).is_empty())
    }

    /// New objects that are alive at `at`, and that nothing explains.
    pub fn strays(&self, at: Position) -> impl Iterator<Item = &Life<'a>> {
        // While the operator is installed, what others made for the install is in use.
        let uninstalled = self.is_uninstalled(at);
        self.lives.iter().filter(move |life| {
            let (Some(creation), Some(object)) = (life.creation(), life.at(at)) else { return false };
            let is_furniture = life.comes_with_namespace()
                || matches!(life.name.kind.as_str(), "APIService" | "IPAddress" | "Lease" | "Endpoints");
            let explained = match creation.party() {
                Some(Party::Operator | Party::Harness | Party::Installer | Party::Background) => true,
                Some(Party::Kubernetes | Party::Collector) | None => is_furniture,
                Some(Party::Other) => false,
            };
            let volume_of_a_need =
                self.life(object.text("/spec/claimRef/uid")).is_some_and(|claim| claim.at(at).is_some());
            let owned = object
                .owner_references()
                .iter()
                .any(|owner| self.life(owner.text("/uid")).is_some_and(|owner| owner.at(at).is_some()));
            !explained
                && !owned
                && !volume_of_a_need
                && life.role.is_none()
                && !self.footprint.parts.contains_key(&life.id)
                && !self.is_retained(life)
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
