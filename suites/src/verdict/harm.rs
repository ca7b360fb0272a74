//! Sorts damage by the write that should not have happened.

use crate::model::Model;
use crate::model::history::ObjectHistory;
use crate::rules::Violation;

#[derive(Clone, Copy)]
pub(super) enum Harm {
    Changed,
    Deleted,
    /// The garbage collector took it with one of the owners that use it.
    Shared,
    /// The garbage collector took it, although the operator had not made it.
    Adopted,
}

impl Harm {
    pub fn of(model: &Model, violation: &Violation) -> Self {
        let history = violation.objects.first().map(|id| &model.objects[*id]);
        match history.and_then(ObjectHistory::deletion).filter(|deletion| deletion.at == violation.happened) {
            None => Self::Changed,
            Some(deletion) if deletion.by_operator() || deletion.by.is_none() => Self::Deleted,
            Some(_) if history.is_some_and(|history| model.attribution.parts.contains_key(&history.id)) => Self::Shared,
            Some(_) => Self::Adopted,
        }
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Changed => "changed",
            Self::Deleted => "deleted",
            Self::Shared => "shared",
            Self::Adopted => "adopted",
        }
    }

    pub fn title(self, kind: &str) -> String {
        match self {
            Self::Changed => format!("The operator changes or takes out what others need in a {kind}"),
            Self::Deleted => format!("The operator deletes a {kind} that must stay"),
            Self::Shared => format!("A {kind} that a live owner needs goes with another owner"),
            Self::Adopted => {
                format!("The operator adopts a {kind} that is not its own, which then goes with the owner")
            }
        }
    }

    pub fn remedy(self) -> &'static str {
        match self {
            Self::Changed => {
                "Take out only this owner's entries, in a write that names the resourceVersion that was read."
            }
            Self::Deleted => {
                "Delete only what carries this owner's UID, with a UID precondition. Delete a shared object only with \
                 its last user."
            }
            Self::Shared => {
                "Give a shared object an owner reference for each owner that uses it, or give each its own."
            }
            Self::Adopted => {
                "Put no owner reference on an object that the operator did not create. Report the conflict in the \
                 owner's status."
            }
        }
    }
}
