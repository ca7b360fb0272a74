//! Refusing one kind of dependent for good, as a quota or an admission policy does.

use std::collections::BTreeSet;
use std::time::Instant;

use orphanproof_harness::fault::{Answer, Attempt};
use orphanproof_harness::kube::object::Object;
use tokio::sync::watch;

use crate::case::{Case, Flow, Stop};
use crate::journal::Step;
use crate::model::names::normalize_name;

/// A standing refusal of the operator's creates of one kind.
pub(super) struct Quota {
    kind: String,
    state: watch::Sender<State>,
}

#[derive(Default)]
struct State {
    first_refusal: Option<Instant>,
    /// The names that were refused, less their random parts.
    refused: BTreeSet<String>,
    is_cleaning_up: bool,
    has_written_in_cleanup: bool,
}

impl Quota {
    /// From here on only what was refused before is refused. A cleanup may need an object of its own, such as a Job.
    pub fn spare_the_cleanup(&self) {
        self.state.send_modify(|state| state.is_cleaning_up = true);
    }
}

impl Case<'_> {
    /// `kind` is in lower case.
    pub(super) fn refuse_creates(&self, kind: &str) -> Flow<Quota> {
        let quota = Quota { kind: kind.to_owned(), state: watch::Sender::default() };
        let (state, kind, recorder) = (quota.state.clone(), quota.kind.clone(), self.session.recorder.clone());
        self.injector()?.set_trap(move |attempt| {
            let Attempt::Write(write) = attempt else { return Answer::Admit };
            let is_new = write.verb == "create"
                && write.subresource.is_empty()
                && write.new.kind().eq_ignore_ascii_case(&kind)
                && recorder.named(&write.new.reference()).is_none();
            let mut answer = Answer::Admit;
            state.send_modify(|state| {
                state.has_written_in_cleanup |= state.is_cleaning_up;
                let name = normalize_name(write.new.name(), []);
                if is_new && (!state.is_cleaning_up || state.refused.contains(&name)) {
                    state.first_refusal.get_or_insert_with(Instant::now);
                    state.refused.insert(name);
                    answer = Answer::Refuse(403);
                }
            });
            answer
        });
        Ok(quota)
    }

    /// Waits until the operator has been refused once.
    pub(super) async fn await_refusal(&self, quota: &Quota) -> Flow {
        let mut state = quota.state.subscribe();
        let limit = self.timeouts().ready + self.settling_time();
        let refused = tokio::time::timeout(limit, state.wait_for(|state| state.first_refusal.is_some())).await;
        let at = refused.ok().and_then(|state| state.ok()?.first_refusal).ok_or_else(|| {
            Stop::Doubt(format!("the operator created no {} this time, so nothing was refused", quota.kind))
        })?;
        self.record_fault(at, format!("create-{}: refused for good", quota.kind));
        Ok(())
    }

    /// After an overdue cleanup: some frameworks do not look at a deletion until their back-off from creation is over.
    pub(super) fn excuse_silence(&self, quota: &Quota) {
        if !quota.state.borrow().has_written_in_cleanup {
            let cause = "the operator sent no write after the deletion, and may still be backing off from the refusal; \
                         raise timeouts.cleanup above its back-off";
            self.step(Step::unfair_wait(cause));
        }
    }
}
