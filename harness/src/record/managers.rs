//! Attribution where there is no audit log: by field managers, owners and timing.

use std::collections::BTreeSet;

use serde_json::Value;

use super::state::Seen;
use super::types::{Actor, Evidence, Op, Party};
use crate::kube::api::{HARNESS_AGENT, INSTALLER_AGENT, NODE_AGENT};
use crate::kube::object::Object;

/// The field manager whose entry this write made or changed.
pub(super) fn last_manager(old: Option<&Value>, new: &Value) -> Option<String> {
    const FIELDS: &str = "/metadata/managedFields";
    let (old, new) = (old.map_or(&[][..], |old| old.items(FIELDS)), new.items(FIELDS));
    let grown = new.iter().filter(|entry| !old.contains(entry)).max_by_key(|entry| entry.text("/time"));
    // Removing a field drops it from the entry of whoever set it, who is the likeliest remover.
    let shrunk = || old.iter().find(|entry| !new.contains(entry));
    grown.or_else(shrunk).map(|entry| entry.text("/manager").to_owned())
}

#[derive(Default)]
pub(super) struct Managers {
    /// Named by the user, and so never in doubt.
    pub declared: BTreeSet<String>,
    /// Seen to write to an owner, or to make what an owner owns.
    learned: BTreeSet<String>,
    /// Seen to create objects while the operator could not have.
    background: BTreeSet<String>,
    /// Whether the operator is known to be doing nothing: not installed, idle or scaled to zero.
    pub operator_idle: bool,
    /// The UIDs of the owners, and of what they own.
    pub owners: BTreeSet<String>,
    /// The namespaces that the harness made.
    pub namespaces: BTreeSet<String>,
}

impl Managers {
    pub fn party(&self, manager: &str) -> Party {
        match manager {
            _ if self.declared.contains(manager) => Party::Operator,
            HARNESS_AGENT => Party::Harness,
            INSTALLER_AGENT | "helm" | "Helm" => Party::Installer,
            NODE_AGENT | "kubelet" | "k3s" | "kube-apiserver" | "kube-controller-manager" | "kube-scheduler" => {
                Party::Kubernetes
            }
            // The storage provisioner of kind and k3s.
            "local-path-provisioner" => Party::Kubernetes,
            _ if self.background.contains(manager) => Party::Background,
            _ if self.learned.contains(manager) => Party::Operator,
            _ => Party::Other,
        }
    }

    /// Learns from a change, and returns whether it may be the operator's work or follow from it.
    pub fn concerns_us(&mut self, seen: &Seen) -> bool {
        let object = &seen.change.object;
        let party = seen.manager.as_deref().map(|manager| self.party(manager));
        let owned = object.owner_references().iter().any(|owner| self.owners.contains(owner.text("/uid")));
        let ours = object.namespace().is_some_and(|namespace| self.namespaces.contains(namespace));
        if let (Some(manager), Some(Party::Other), Op::Added, true) =
            (&seen.manager, party, seen.change.op, self.operator_idle)
            && !self.learned.contains(manager)
        {
            self.background.insert(manager.clone());
            return false;
        }
        owned
            || self.owners.contains(object.uid())
            || party == Some(Party::Operator)
            || (ours && party != Some(Party::Background))
    }

    pub fn attribute(&mut self, changes: &mut [Seen]) {
        for seen in changes.iter() {
            let object = &seen.change.object;
            let is_owner = |uid: &str| self.owners.contains(uid);
            let telling = match seen.change.op {
                Op::Added => object.owner_references().iter().any(|owner| is_owner(owner.text("/uid"))),
                // Anybody may label an owner; only its operator finalizes it or reports on it.
                _ => is_owner(object.uid()) && seen.manager.is_some() && seen.controls,
            };
            self.learned.extend(seen.manager.clone().filter(|_| telling));
        }
        for seen in changes {
            // A deletion leaves no trace in the managed fields.
            let manager = seen.manager.as_ref().filter(|_| !seen.begins_deletion);
            seen.change.by = manager.map(|manager| Actor {
                party: self.party(manager),
                name: manager.clone(),
                impersonated: None,
                evidence: Evidence::ManagedFields,
            });
        }
    }

    /// The managers that act for the operator, and that somebody else uses too.
    pub fn ambiguous(&self) -> impl Iterator<Item = &String> {
        self.learned.intersection(&self.background).filter(|name| !self.declared.contains(*name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_provisioner_of_kind_is_part_of_kubernetes() {
        assert_eq!(Managers::default().party("local-path-provisioner"), Party::Kubernetes);
    }
}
