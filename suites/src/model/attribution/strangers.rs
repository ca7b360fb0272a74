//! On a shared cluster the operator also works for other people's resources. That is not judged.

use orphanproof_harness::kube::groups::is_built_in;
use orphanproof_harness::kube::object::{Object, RUN_LABEL};
use orphanproof_harness::record::Party;

use super::Subject;
use crate::model::history::{Histories, ObjectHistory};
use crate::model::names::{BY_NAME, BY_UID};

/// The resources of the operator that neither the harness nor the operator has made.
pub(super) struct Strangers<'h, 'a> {
    histories: &'h Histories<'a>,
    resources: Vec<&'h ObjectHistory<'a>>,
}

impl<'h, 'a> Strangers<'h, 'a> {
    pub fn of(histories: &'h Histories<'a>) -> Self {
        let resources = histories.objects.iter().filter(|_| !histories.header().exclusive);
        Self { histories, resources: resources.filter(|history| is_stranger(histories, history)).collect() }
    }

    /// The subject of an object that is, or may be, a stranger's.
    pub fn claim_object(&self, history: &ObjectHistory) -> Option<Subject> {
        let (histories, first) = (self.histories, history.first());
        if self.resources.binary_search_by_key(&history.id, |resource| resource.id).is_ok() {
            return Some(Subject::Stranger);
        }
        let is_beside =
            |other: &ObjectHistory| history.name.namespace.is_some() && other.name.namespace == history.name.namespace;
        let beside_ours = histories.owners().any(is_beside);
        let beside_theirs = self.resources.iter().any(|resource| is_beside(resource));
        if self.resources.is_empty() || (beside_ours && !beside_theirs) {
            return None;
        }
        if history.creation().is_none() {
            // It may be shared by all, unless it belongs to one of them.
            let owners = first.object.owner_references();
            let owned = self.resources.iter().any(|resource| owners.iter().any(|owner| owner["uid"] == resource.uid()));
            return owned.then_some(Subject::Stranger);
        }
        if !first.by_operator() || histories.current_owner(first.at).is_none() || histories.is_startup(history) {
            return None;
        }
        let text = first.object.to_string();
        let is_theirs = beside_theirs && !beside_ours && !histories.owners().any(|owner| histories.names(&text, owner));
        self.claim(&text).map(|subject| if is_theirs { Subject::Stranger } else { subject })
    }

    /// The subject of a text that the operator wrote, or may have written, for a stranger.
    pub fn claim(&self, text: &str) -> Option<Subject> {
        let mention = |owner| self.histories.mention(text, owner);
        let (theirs, active) = self.resources.iter().map(|resource| (mention(resource), is_active(resource))).max()?;
        let ours = self.histories.owners().map(mention).max().unwrap_or_default();
        if theirs > ours && (theirs >= BY_UID || (theirs >= BY_NAME && active)) {
            Some(Subject::Stranger)
        } else if ours > theirs || (theirs < BY_NAME && !self.resources.iter().any(|resource| is_active(resource))) {
            None
        } else {
            Some(Subject::Ambiguous)
        }
    }
}

fn is_stranger(histories: &Histories, history: &ObjectHistory) -> bool {
    let (first, group) = (history.first(), history.name.group());
    let is_ours =
        |uid: &str| histories.by_uid(uid).is_some_and(|owner| owner.is_owner() || owner.first().by_operator());
    // One that names an owner may be the operator's after all, under another field manager.
    let is_of_the_group = |owner: &ObjectHistory| !is_built_in(group) && owner.name.group() == group;
    history.role.is_none()
        && (histories.owners().any(|owner| owner.name.same_kind(&history.name))
            || (histories.owners().any(is_of_the_group) && !histories.names_an_owner(&first.object.to_string())))
        && !histories.namespaces().any(|namespace| history.name.namespace.as_ref() == Some(&namespace.name.name))
        && !matches!(first.party(), Some(Party::Operator | Party::Harness | Party::Installer))
        && first.object["metadata"]["labels"][RUN_LABEL].is_null()
        && !first.object.owner_references().iter().any(|owner| is_ours(owner.text("/uid")))
}

/// Whether somebody gave the operator work by creating, changing or deleting this resource.
fn is_active(resource: &ObjectHistory) -> bool {
    let generation = |object: &serde_json::Value| object["metadata"]["generation"].as_u64();
    resource.creation().is_some()
        || resource.deletion().is_some()
        || resource.writes().any(|(old, new)| generation(old.object) != generation(new.object))
}
