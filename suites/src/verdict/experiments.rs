//! What an experiment could still settle about a case's findings.

use super::limitations::pod_behind_a_hang;
use crate::journal::Journal;
use crate::model::Model;
use crate::model::history::Position;
use crate::rules::{self, Violation};

#[derive(Debug, Default, PartialEq)]
pub(crate) struct OpenQuestions {
    /// The writes that only a name or timing ties to an owner, with their signatures. Does the operator make them anyway?
    pub by_timing: Vec<(Position, String)>,
    /// Whether a finding, or what `retain` excuses, has a name of the operator's choice, which may be random in part.
    pub names: bool,
    /// Whether it matters what a plain lifecycle gives on the release that ran last.
    pub plain_lifecycle: bool,
    /// Whether a changed owner had surplus. Would the operator have removed it by the deadline?
    pub surplus: bool,
}

pub(crate) fn open_questions(journal: &Journal) -> OpenQuestions {
    let model = Model::of(journal);
    let violations = rules::check(&model);
    let all = || violations.iter().map(|(_, violation)| violation);
    let signature = |violation: &Violation| {
        let entries = violation.entries.iter().map(|path| format!(" {}", journal.header.names.mask(path)));
        model.signature(&violation.object) + &entries.collect::<String>()
    };
    // An object that the operator made has a name of the operator's choice. The paths of entries always do.
    let is_named_by_operator = |violation: &&Violation| {
        let is_made = |id: &usize| model.attribution.parts.contains_key(id);
        violation.objects.first().is_some_and(is_made) || !violation.entries.is_empty()
    };
    let ends_on_previous =
        model.version_at(model.end()).is_some_and(|last| Some(last) == journal.header.previous_release());
    OpenQuestions {
        by_timing: all().filter_map(|violation| Some((violation.by_timing?, signature(violation)))).collect(),
        names: all().filter(is_named_by_operator).count() > 0 || model.retains_by_a_random_word(),
        surplus: model.comparisons().any(|(_, changed, fresh)| !model.surplus(changed, fresh).is_empty()),
        plain_lifecycle: pod_behind_a_hang(&model, &violations).is_some()
            || (ends_on_previous && !violations.is_empty()),
    }
}
