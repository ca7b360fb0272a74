//! On a shared cluster the operator also works for other people's resources. That is not judged.

use std::collections::BTreeSet;

use orphanproof_harness::object::{Object, RUN_LABEL};
use orphanproof_harness::record::Party;

use super::footprint::is_startup;
use super::history::{History, Life};

/// What [`History::mention`] gives for a name, and for a UID.
const BY_NAME: u8 = 2;
const BY_UID: u8 = 4;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Whose {
    Ours,
    Theirs,
    Unclear,
}

#[derive(Default)]
pub(crate) struct Strangers<'a> {
    resources: Vec<Life<'a>>,
    /// What the operator made, for an owner or else for one of `resources`.
    pub unclear: Vec<Life<'a>>,
}

impl<'a> Strangers<'a> {
    /// Takes other people's resources, and what the operator made for them, out of `history`.
    pub(super) fn take_from(history: &mut History<'a>) -> Self {
        if history.header().exclusive {
            return Self::default();
        }
        let ids = history.lives.iter().filter(|life| is_stranger(history, life)).map(|life| life.id).collect();
        let mut strangers = Self { resources: history.take(&ids), unclear: Vec::new() };
        let pick = |history: &History, whose: Whose| -> BTreeSet<_> {
            let lives = history.lives.iter().filter(|life| strangers.whose_object(history, life) == whose);
            lives.map(|life| life.id).collect()
        };
        history.take(&pick(history, Whose::Theirs));
        strangers.unclear = history.take(&pick(history, Whose::Unclear));
        strangers
    }

    fn whose_object(&self, history: &History, life: &Life) -> Whose {
        let first = life.first();
        let shares_namespace =
            |other: &Life| life.name.namespace.is_some() && other.name.namespace == life.name.namespace;
        let is_at_home = history.owners().any(shares_namespace) && !self.resources.iter().any(shares_namespace);
        if self.resources.is_empty() || life.role.is_some() || is_at_home {
            return Whose::Ours;
        }
        if life.creation().is_none() {
            // It may be shared by all, unless it belongs to one of them.
            let owners = first.object.owner_references();
            let owned = self.resources.iter().any(|resource| owners.iter().any(|owner| owner["uid"] == resource.uid()));
            return if owned { Whose::Theirs } else { Whose::Ours };
        }
        if !first.by_operator() || history.current_owner(first.at).is_none() || is_startup(history, life) {
            return Whose::Ours;
        }
        let is_at_theirs = self.resources.iter().any(shares_namespace) && !history.owners().any(shares_namespace);
        let text = first.object.to_string();
        match self.whose(history, &text) {
            Whose::Unclear if is_at_theirs && !history.owners().any(|owner| history.names(&text, owner)) => {
                Whose::Theirs
            }
            whose => whose,
        }
    }

    /// For whom the operator wrote this text.
    pub(super) fn whose(&self, history: &History, text: &str) -> Whose {
        if self.resources.is_empty() {
            return Whose::Ours;
        }
        let ours = history.owners().map(|owner| history.mention(text, owner)).max().unwrap_or_default();
        let claims = self.resources.iter().map(|resource| (history.mention(text, resource), is_active(resource)));
        let (theirs, active) = claims.max().unwrap_or_default();
        if theirs > ours && (theirs >= BY_UID || (theirs >= BY_NAME && active)) {
            Whose::Theirs
        } else if ours > theirs || (theirs < BY_NAME && !self.resources.iter().any(is_active)) {
            Whose::Ours
        } else {
            Whose::Unclear
        }
    }
}

/// Whether this is a resource of the operator that neither the harness nor the operator has made.
fn is_stranger(history: &History, life: &Life) -> bool {
    let (first, group) = (life.first(), life.name.group());
    let is_custom = group.contains('.') && !group.ends_with(".k8s.io");
    let is_ours = |uid: &str| history.life(uid).is_some_and(|owner| owner.is_owner() || owner.first().by_operator());
    // One that names an owner may be the operator's after all, under another field manager.
    let is_of_the_group = |owner: &Life| is_custom && owner.name.group() == group;
    let names_an_owner = || history.owners().any(|owner| history.mention(&first.object.to_string(), owner) >= BY_NAME);
    life.role.is_none()
        && (history.owners().any(|owner| owner.name.same_kind(&life.name))
            || (history.owners().any(is_of_the_group) && !names_an_owner()))
        && !history.namespaces().any(|namespace| life.name.namespace.as_ref() == Some(&namespace.name.name))
        && !matches!(first.party(), Some(Party::Operator | Party::Harness | Party::Installer))
        && first.object["metadata"]["labels"][RUN_LABEL].is_null()
        && !first.object.owner_references().iter().any(|owner| is_ours(owner.text("/uid")))
}

/// Whether somebody gave the operator work by creating, changing or deleting this resource.
fn is_active(resource: &Life) -> bool {
    let generation = |object: &serde_json::Value| object["metadata"]["generation"].as_u64();
    resource.creation().is_some()
        || resource.deletion().is_some()
        || resource.writes().any(|(old, new)| generation(old.object) != generation(new.object))
}
