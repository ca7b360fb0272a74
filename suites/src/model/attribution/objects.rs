//! Gives each new object its subject.

use std::collections::BTreeSet;

use orphanproof_harness::kube::groups::{CERT_MANAGER, is_built_in};
use orphanproof_harness::kube::object::{Object, workload_of};
use orphanproof_harness::record::Party;
use serde_json::Value;

use super::strangers::Strangers;
use super::{Attribution, Basis, Clues, Part, Subject};
use crate::journal::{Role, Step};
use crate::model::classify::{Class, certificate_of};
use crate::model::control::{Candidate, accounted_for};
use crate::model::history::{Histories, Id, ObjectHistory, ObjectKey, key_of};
use crate::model::leaves::strings;
use crate::model::names::{BY_NAMESPACE, has_word};

pub(super) fn attribute(histories: &Histories, strangers: &Strangers, attribution: &mut Attribution) {
    let mut pass = Pass {
        histories,
        attribution,
        in_control_run: in_control_run(histories),
        has_users_object: false,
        orders: Vec::new(),
    };
    for history in &histories.objects {
        if let Some(role) = history.role {
            pass.has_users_object |= role == Role::Need || is_planted(role);
        } else if let Some(subject) = strangers.claim_object(history) {
            pass.attribution.others.insert(history.id, subject);
        } else if history.creation().is_some() {
            pass.attribute(history);
        }
    }
}

/// Whether it is a user's object that the sample does not ask for.
fn is_planted(role: Role) -> bool {
    matches!(role, Role::Bystander | Role::AtOwnName | Role::AtUnmadeName)
}

/// The operator's objects that a control run accounts for.
fn in_control_run(histories: &Histories) -> BTreeSet<Id> {
    let is_weakly_tied = |history: &&ObjectHistory| {
        let text = history.first().object.to_string();
        !histories.owners().any(|owner| text.contains(owner.uid()))
    };
    let created = histories.objects.iter().filter(|history| history.creation().is_some_and(|c| c.by_operator()));
    let candidates = created.filter(is_weakly_tied).map(|history| Candidate {
        description: history.name.to_string(),
        at: history.first().at,
        survives: history.at(histories.end()).is_some(),
        value: history.id,
    });
    accounted_for(histories, candidates)
}

/// Whether it is a CRD that any owner would bring, as a chart's crds/ do. Deleting it would delete others' objects.
fn is_crd_for_all(histories: &Histories, history: &ObjectHistory, owner: &ObjectHistory) -> bool {
    let Some(crd) = history.versions.last().map(|last| last.object).filter(|it| it.is_crd()) else { return false };
    let names = ["/metadata/name", "/spec/group", "/spec/names/kind", "/spec/names/plural"].map(|it| crd.text(it));
    let is_asked_for = strings(&owner.first().object["spec"]).iter().any(|text| names.contains(text));
    !is_asked_for
        && histories.normalize_name(crd.name()) == crd.name()
        && !crd["metadata"].to_string().contains(owner.uid())
}

/// Whether it is a claim, and its owner's spec has the `whenDeleted: Retain` of a StatefulSet's policy.
fn is_kept_as_asked(history: &ObjectHistory, owner: &ObjectHistory) -> bool {
    history.is("", "PersistentVolumeClaim") && {
        let policies = retention_policies(&owner.first().object["spec"], &history.name.name);
        !policies.is_empty() && policies.iter().all(|policy| *policy == "Retain")
    }
}

/// The values of `whenDeleted` that may be about a claim. Of a list, the items that name the claim speak for it.
fn retention_policies<'v>(value: &'v Value, claim: &str) -> Vec<&'v Value> {
    let names_it = |item: &&Value| all_names(item).iter().any(|name| has_word(claim, name, &[]));
    let children = match value {
        Value::Object(fields) => Vec::from_iter(fields.values()),
        Value::Array(items) if items.iter().any(|item| names_it(&item)) => items.iter().filter(names_it).collect(),
        Value::Array(items) => Vec::from_iter(items),
        _ => Vec::new(),
    };
    children.into_iter().flat_map(|child| retention_policies(child, claim)).chain(value.get("whenDeleted")).collect()
}

fn all_names(value: &Value) -> Vec<&str> {
    let children = value.as_object().into_iter().flat_map(|fields| fields.values()).chain(value.items(""));
    children.flat_map(all_names).chain(value["name"].as_str()).collect()
}

struct Pass<'p, 'a> {
    histories: &'p Histories<'a>,
    attribution: &'p mut Attribution,
    in_control_run: BTreeSet<Id>,
    /// Whether the harness has made a need or planted an object by now.
    has_users_object: bool,
    /// The install's objects of custom kinds, on which another controller may act, each with all that it came to say.
    orders: Vec<(Id, String)>,
}

impl Pass<'_, '_> {
    fn attribute(&mut self, history: &ObjectHistory) {
        let created = history.first();
        if let Some(part) = self.part(history) {
            self.attribution.parts.insert(history.id, part);
        } else if matches!(created.party(), Some(Party::Installer | Party::Operator)) || self.is_ordered(history) {
            let for_needs = created.by_operator() && self.has_users_object && !self.histories.is_startup(history);
            self.attribution.others.insert(history.id, if for_needs { Subject::Needs } else { Subject::Install });
            if !created.by_operator() && !is_built_in(history.name.group()) {
                self.orders.extend(history.versions.last().map(|last| (history.id, last.object.to_string())));
            }
        }
    }

    /// Whether another controller made an object for one of the install, as OLM does for a Subscription.
    ///
    /// Either names the other. On a cluster that others use, that could be chance.
    fn is_ordered(&self, history: &ObjectHistory) -> bool {
        let created = history.first();
        let is_by_another = created.party() == Some(Party::Other) || certificate_of(created.object).is_some();
        let names_it = |(id, text): &(Id, String)| {
            let own = ["name", "labels", "annotations", "ownerReferences"].map(|key| &created.object["metadata"][key]);
            own.iter().any(|field| has_word(&field.to_string(), &self.histories.objects[*id].name.name, &[]))
                || has_word(text, &history.name.name, &[])
        };
        self.histories.header().exclusive && is_by_another && self.orders.iter().any(names_it)
    }

    fn part(&self, history: &ObjectHistory) -> Option<Part> {
        let (histories, parts, created) = (self.histories, &self.attribution.parts, history.first());
        if let Some(owner) = history.restored_for {
            let (basis, sharers) = (Basis::Uid, Vec::new());
            return Some(Part { owner, basis, parent: owner, direct: true, kept_by_policy: false, sharers });
        }
        let direct = created.by_operator() || created.by.is_some_and(|actor| self.has_account(&actor.name));
        let is_ours =
            |other: &&ObjectHistory| other.id < history.id && (other.is_owner() || parts.contains_key(&other.id));
        let mut referenced =
            history.owner_references().filter_map(|reference| histories.by_uid(reference.text("/uid")));
        let (parent, basis, kept_by_policy) = match (referenced.clone().find(is_ours), self.source(history)) {
            (Some(parent), _) => (parent.id, Basis::OwnerReference, false),
            // The operator also serves a user's object of one of its own kinds.
            (None, _) if referenced.any(|parent| parent.role.is_some_and(is_planted)) => return None,
            (None, _) if matches!(created.party(), Some(Party::Harness | Party::Installer | Party::Background)) => {
                return None;
            }
            (None, _) if histories.stands_in_for(history).is_some() => return None,
            (None, Some((source, kept_by_policy))) => (source, Basis::Name, kept_by_policy),
            (None, None) if !direct || histories.is_startup(history) => return None,
            (None, None) => {
                let (owner, basis) = self.owner(history)?;
                let is_overruled = basis < Basis::ControlRun && self.in_control_run.contains(&history.id);
                (!is_overruled).then_some((owner, basis, false))?
            }
        };
        let owner = parts.get(&parent).map_or(parent, |part| part.owner);
        let made_for = &histories.objects[owner];
        let kept_by_policy =
            kept_by_policy || is_kept_as_asked(history, made_for) || is_crd_for_all(histories, history, made_for);
        Some(Part { owner, basis, parent, direct, kept_by_policy, sharers: Vec::new() })
    }

    fn owner(&self, history: &ObjectHistory) -> Option<(Id, Basis)> {
        let (histories, created) = (self.histories, history.first());
        let current = histories.current_owner(created.at)?;
        let (content, metadata) = (created.object.to_string(), &created.object["metadata"]);
        let closeness = |owner: &ObjectHistory| histories.mention(&content, owner);
        // What is made during a deletion, while other owners live, is made for them, unless it is new
        // and names the deleted owner more specifically than any live one.
        let is_new = self.find(key_of(&history.name)).is_none();
        let survivor = histories.live_owners(created.at).max_by_key(|owner| closeness(owner)).filter(|survivor| {
            current.is_delete_requested(created.at) && !(is_new && closeness(current) > closeness(survivor))
        });
        let identity = if is_new { format!("{} {}", history.name, metadata["labels"]) } else { String::new() };
        let clues = Clues { at: created.at, identity: &identity, before: "", content: &content };
        Some(clues.owner(histories, survivor.unwrap_or(current)))
    }

    /// The latest part with a key.
    fn find(&self, key: ObjectKey) -> Option<Id> {
        self.histories.with_key(key).map(|history| history.id).rfind(|id| self.attribution.parts.contains_key(id))
    }

    /// Whether a user is a ServiceAccount of the footprint, whose Pods act for the operator.
    fn has_account(&self, user: &str) -> bool {
        let account = user.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split_once(':'));
        account.is_some_and(|(namespace, name)| self.find(("", "ServiceAccount", Some(namespace), name)).is_some())
    }

    /// The part that an object with no owner reference follows from, and whether it outlives it.
    fn source(&self, history: &ObjectHistory) -> Option<(Id, bool)> {
        let (object, namespace) = (history.first().object, history.name.namespace.as_deref());
        let made_from = match (history.name.group(), history.name.kind.as_str()) {
            _ if history.first().by_operator() => None,
            _ if let Some(name) = certificate_of(object) => {
                self.find((CERT_MANAGER, "Certificate", namespace, name)).map(|id| (id, false))
            }
            ("", "Endpoints") => self.find(("", "Service", namespace, object.name())).map(|id| (id, false)),
            ("", "PersistentVolume") => (self.histories.by_uid(object.text("/spec/claimRef/uid")))
                .filter(|claim| self.attribution.parts.contains_key(&claim.id))
                .map(|claim| (claim.id, object["spec"]["persistentVolumeReclaimPolicy"] == "Retain")),
            ("", "PersistentVolumeClaim") => {
                // A StatefulSet names its claims template-set-ordinal.
                let stem = object.name().rsplit_once('-').map_or("", |(stem, _)| stem);
                let mut sets = stem.match_indices('-').map(|(at, _)| &stem[at + 1..]);
                sets.find_map(|set| self.find(("apps", "StatefulSet", namespace, set))).map(|id| (id, true))
            }
            _ => None,
        };
        made_from.or_else(|| Some((self.enclosing(history)?, false)))
    }

    /// The namespace of the footprint that an object follows from. One that is not named after its
    /// owner may serve all owners, so it does not say for whom the operator made something in it.
    fn enclosing(&self, history: &ObjectHistory) -> Option<Id> {
        let name = history.name.namespace.as_deref()?;
        let id = self.find(("", "Namespace", None, name))?;
        let owner = &self.histories.objects[self.attribution.parts[&id].owner];
        (self.histories.mention(name, owner) > BY_NAMESPACE || !history.first().by_operator()).then_some(id)
    }
}

impl Histories<'_> {
    /// Whether the operator made this object when it was installed, or makes it each time that it starts.
    pub fn is_startup(&self, history: &ObjectHistory) -> bool {
        let controllers = &self.header().controllers;
        let restarted = self.has_step(0..history.first().at, Step::starts_controllers);
        let is_controller = |other: &ObjectHistory| {
            (controllers.contains(&other.name) && history.class == Class::Lease)
                || workload_of(other.first().object).is_some_and(|workload| controllers.contains(&workload))
        };
        let references = history.first().object.owner_references();
        let mut owners = references.iter().filter_map(|owner| self.by_uid(owner.text("/uid")));
        self.startup.has(&history.name)
            || (restarted && self.startup.has_alike(&history.name))
            // A leader-election lock that the controller's Pod owns belongs to the install, whatever its name.
            || (restarted && owners.any(is_controller))
    }
}
