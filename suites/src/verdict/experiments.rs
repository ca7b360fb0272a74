//! What a control run could still settle about a case's findings.

use crate::model::Model;
use crate::model::history::Position;
use crate::rules::{self, Violation};

/// The writes behind findings that only a name or timing ties to an owner, with their signatures.
pub(crate) fn writes_in_doubt(model: &Model) -> Vec<(Position, String)> {
    let write = |(_, violation): (_, Violation)| {
        let entries = violation.entries.iter().map(|path| format!(" {}", model.header().names.mask(path)));
        Some((violation.by_timing?, model.signature(&violation.object) + &entries.collect::<String>()))
    };
    rules::check(model).into_iter().filter_map(write).collect()
}
