//! What the operator does for a sample's needs before there is an owner.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::Model;
use crate::model::work::{common_counts, has_as_many};

#[derive(Clone, Default)]
pub(crate) struct SampleSetup {
    /// The needs that it writes to, each copy of them too.
    answered: BTreeSet<String>,
    /// By kind, how many objects it writes to.
    work: BTreeMap<String, usize>,
}

impl SampleSetup {
    pub(super) fn of(model: &Model) -> Self {
        Self { answered: model.needs(true), work: model.work_for_needs() }
    }

    pub(super) fn in_common(self, other: Self) -> Self {
        Self { answered: &self.answered & &other.answered, work: common_counts(self.work, &other.work) }
    }

    pub fn is_done(&self, model: &Model) -> bool {
        model.needs(false).is_disjoint(&self.answered) && has_as_many(&model.work_for_needs(), &self.work)
    }
}

#[cfg(test)]
mod tests {
    use orphanproof_harness::record::Party::Operator;
    use serde_json::json;

    use super::*;
    use crate::journal::Role;
    use crate::verdict::tests::{Story, object};

    /// A need that the operator has answered, and made these ClusterRoles for.
    fn staged(roles: &[&str]) -> Story {
        let mut story = Story::new();
        let site = story.make(Role::Need, object("Sprocket", "ns/site"));
        story.edit(Operator, site, json!({"status": {"seen": true}}));
        roles.iter().for_each(|name| _ = story.create(Operator, object("ClusterRole", name)));
        story
    }

    #[test]
    fn the_work_that_both_lifecycles_got_is_waited_for_under_any_name() {
        let [full, renamed, less] = [&["a", "b"][..], &["c", "d"], &["e"]].map(staged);
        let [full, renamed, less] = [&full, &renamed, &less].map(|story| Model::of(&story.journal));
        let known = SampleSetup::of(&full);
        assert!(known.is_done(&renamed) && !known.is_done(&less));
        assert!(known.in_common(SampleSetup::of(&less)).is_done(&less));
    }

    #[test]
    fn each_copy_of_a_need_is_waited_for() {
        let mut story = staged(&[]);
        let known = SampleSetup::of(&Model::of(&story.journal));
        let copy = story.make(Role::Need, object("Sprocket", "second/site"));
        assert!(!known.is_done(&Model::of(&story.journal)));
        story.edit(Operator, copy, json!({"status": {"seen": true}}));
        assert!(known.is_done(&Model::of(&story.journal)));
    }
}
