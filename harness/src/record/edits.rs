//! The operator's edits to objects on a shared cluster, kept in the clear so that each can be taken back.

use serde_json::Value;

use super::Recorder;
use super::state::State;
use super::store::Stored;
use super::types::Party;

/// One write to an object that existed.
pub(super) struct Edit {
    before: Stored,
    after: Stored,
    manager: Option<String>,
}

impl State {
    pub(super) fn note_edit(&mut self, uid: &str, before: Stored, manager: Option<String>) {
        let Some(after) = self.store.by_uid(uid).cloned() else { return };
        let edits = self.edits.entry(uid.to_owned()).or_default();
        // A manager's second write to the same fields within a second leaves the managed fields as they were.
        let last = edits.last().filter(|last| last.after.version == before.version);
        let manager = manager.or_else(|| last?.manager.clone());
        edits.push(Edit { before, after, manager });
    }

    /// It waits for the end of a tape, since a manager may only later turn out to be the operator's.
    pub(super) fn forget_others_edits(&mut self) {
        let managers = &self.attribution.managers;
        self.edits.retain(|uid, edits| {
            edits.retain(|edit| edit.manager.as_ref().is_some_and(|it| managers.party(it) == Party::Operator));
            !edits.is_empty() && self.store.by_uid(uid).is_some()
        });
    }
}

impl Recorder {
    /// The object before and after each of the operator's writes since the resource version `since`, oldest first.
    pub(crate) fn operator_edits(&self, uid: &str, since: &str) -> Vec<(Value, Value)> {
        let mut state = self.shared.state.lock();
        state.attribute(false);
        let edits = state.edits.get(uid).into_iter().flatten().filter(|edit| {
            let party = edit.manager.as_ref().map(|manager| state.attribution.managers.party(manager));
            party == Some(Party::Operator) && is_since(edit, since)
        });
        edits.map(|edit| (edit.before.parse(), edit.after.parse())).collect()
    }

    /// Drops the edits that have been taken back.
    pub(crate) fn forget_edits(&self, uid: &str, since: &str) {
        if let Some(edits) = self.shared.state.lock().edits.get_mut(uid) {
            edits.retain(|edit| !is_since(edit, since));
        }
    }
}

fn is_since(edit: &Edit, version: &str) -> bool {
    edit.before.version.parse::<u64>().ok() >= version.parse().ok()
}
