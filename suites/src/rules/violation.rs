//! A rule firing. How much it counts is for the verdict to say.

use std::collections::BTreeSet;
use std::fmt::Display;

use orphanproof_harness::kube::object::ObjectRef;

use super::Cause;
use crate::model::Model;
use crate::model::history::{Id, ObjectHistory, Position};

pub(crate) struct Violation {
    pub cause: Cause,
    pub object: ObjectRef,
    /// The objects whose histories tell the story. The first is `object`, if that was recorded.
    pub objects: Vec<Id>,
    pub related: Vec<ObjectRef>,
    /// What is left behind a hang: objects, and the paths of entries in objects.
    pub behind: Vec<(Id, Option<String>)>,
    pub message: String,
    /// Where in the journal it was established.
    pub at: Position,
    /// The write that did the harm. For what should have happened and did not, the same as `at`.
    pub happened: Position,
    /// The write that a maintainer should look at, if that is not the one in `happened`.
    pub decisive: Option<Position>,
    /// The finalizers that block a deletion, the request that was refused, or what is left outside the cluster.
    pub mechanism: BTreeSet<String>,
    /// The write that only a name or its timing ties to an owner. A control run can overrule that.
    pub by_timing: Option<Position>,
    pub retain: Option<String>,
    /// The paths of the entries that it is about, with owners masked. They tell two findings on one object apart.
    pub entries: BTreeSet<String>,
}

impl Violation {
    /// About an object that has no history in the journal.
    pub fn about(cause: Cause, object: ObjectRef, at: Position, message: String) -> Self {
        Self {
            cause,
            object,
            objects: Vec::new(),
            related: Vec::new(),
            behind: Vec::new(),
            message,
            at,
            happened: at,
            decisive: None,
            mechanism: BTreeSet::new(),
            by_timing: None,
            retain: None,
            entries: BTreeSet::new(),
        }
    }

    /// `predicate` reads after the object's name.
    pub fn on(cause: Cause, history: &ObjectHistory, at: Position, predicate: impl Display) -> Self {
        let message = format!("{} {predicate}", history.name);
        Self { objects: vec![history.id], ..Self::about(cause, history.name.clone(), at, message) }
    }

    pub fn because(self, cause: Cause) -> Self {
        Self { cause, ..self }
    }

    pub fn at_entries(self, model: &Model, paths: &[&str]) -> Self {
        Self { entries: paths.iter().map(|path| model.mask_owners(path)).collect(), ..self }
    }

    pub fn with<'h, 'a: 'h>(mut self, related: impl IntoIterator<Item = &'h ObjectHistory<'a>>) -> Self {
        for history in related {
            self.objects.push(history.id);
            self.related.push(history.name.clone());
        }
        self
    }
}
