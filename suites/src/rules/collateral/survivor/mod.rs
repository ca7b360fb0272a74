//! What a live owner loses when another owner is deleted, or the controllers' Pods are replaced.

mod entries;
mod objects;

use crate::model::Model;
use crate::model::history::{ObjectHistory, Position};
use crate::model::leaves::strings;
use crate::model::names::has_word;

/// An owner that is live at a checkpoint, although another was deleted or the Pods were replaced.
pub(super) struct Survivor<'m, 'a> {
    pub model: &'m Model<'a>,
    pub owner: &'m ObjectHistory<'a>,
    /// When the first of those began.
    pub since: Position,
    pub at: Position,
}

impl Survivor<'_, '_> {
    /// Whether a name or a path is that of something between this owner and a deleted one, such as a peering, which
    /// must go with either.
    ///
    /// `of_owner` lists those of the same sort that another owner got. If it got one of this form before this owner
    /// existed, its name is only a word that the operator always uses.
    fn joins_a_deleted_owner(&self, text: &str, of_owner: impl Fn(&ObjectHistory) -> Vec<(Position, String)>) -> bool {
        let Self { model, owner, at, .. } = *self;
        let is_named = |other: &ObjectHistory| {
            let is_quoted =
                strings(&owner.first().object["spec"]).iter().any(|text| has_word(text, &other.name.name, &[]));
            let by_name = other.name.name != owner.name.name || {
                let namespace = other.name.namespace.as_deref().unwrap_or_default();
                has_word(text, namespace, &Vec::from_iter(owner.name.namespace.as_deref()))
            };
            text.contains(other.uid()) || (model.names(text, other) && by_name && !is_quoted)
        };
        let had_it_alone = |other: &ObjectHistory| {
            let has_same_form = |theirs: &str| model.normalize_name(theirs) == model.normalize_name(text);
            let second = model.owners().nth(1).map_or(at, |second| second.first().at);
            of_owner(other).iter().any(|(when, theirs)| *when < second && has_same_form(theirs))
        };
        model.owners().any(|other| other.is_delete_requested(at) && is_named(other))
            && !model.owners().any(had_it_alone)
    }
}
