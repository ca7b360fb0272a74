//! Holding objects with the harness's own finalizer, to test an order without racing for it.

use orphanproof_harness::kube::object::{Object, ObjectRef};
use orphanproof_harness::teardown::force::{HOLD, edit_finalizers};

use super::{Case, Flow, Owner, Quiet, Stop};
use crate::journal::Checkpoint;
use crate::model::classify::own_finalizers;
use crate::model::list;
use crate::model::status::shows;

/// The order in which held objects are let go. Only the last can show that the operator does not
/// wait for it, so those that are slow to go in real clusters come last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Turn {
    Plain,
    Finalized,
    Crd,
}

#[derive(Clone)]
pub(super) struct Held {
    uid: String,
    name: ObjectRef,
    turn: Turn,
}

impl Case<'_> {
    pub(crate) fn turn_of(&self, uid: &str) -> Turn {
        match self.current(uid) {
            Some(object) if object.is_crd() => Turn::Crd,
            Some(object) if !own_finalizers(&object).is_empty() => Turn::Finalized,
            _ => Turn::Plain,
        }
    }

    /// Puts the harness's finalizer on an object.
    pub(crate) async fn hold(&mut self, uid: &str, name: &ObjectRef) -> Flow {
        self.track_hold(uid, name);
        let add = |finalizers: &mut Vec<String>| {
            if !finalizers.iter().any(|finalizer| finalizer == HOLD) {
                finalizers.push(HOLD.to_owned());
            }
        };
        self.session.admitted(|| edit_finalizers(&self.session.api, name, add)).await?;
        Ok(())
    }

    /// Notes that an object was created with the harness's finalizer.
    pub(crate) fn track_hold(&mut self, uid: &str, name: &ObjectRef) {
        self.held.push(Held { uid: uid.to_owned(), name: name.clone(), turn: self.turn_of(uid) });
    }

    fn is_held(&self, uid: &str) -> bool {
        self.current(uid).is_some_and(|object| object.finalizers().contains(&HOLD))
    }

    /// Holds every object that the operator has made for an owner.
    pub async fn hold_dependents(&mut self, owner: &Owner) -> Flow {
        self.hold_each(&self.dependents(owner).await?).await
    }

    pub(crate) async fn hold_each(&mut self, dependents: &[(String, ObjectRef)]) -> Flow {
        if dependents.is_empty() {
            return Err(Stop::Inapplicable("the operator made no object that could be held".to_owned()));
        }
        for (uid, name) in dependents {
            self.hold(uid, name).await?;
        }
        self.rest(Quiet::Brief).await;
        self.session.recorder.sync_watches().await?;
        // An operator that replaces its objects with a plain update erases the hold.
        let lost: Vec<_> = dependents.iter().filter(|(uid, _)| !self.is_held(uid)).map(|(_, name)| name).collect();
        let cause = format!("the hold on {} was erased, so the order of deletion was not tested there", list(&lost));
        if lost.len() == dependents.len() || lost.iter().any(|name| name.kind == "CustomResourceDefinition") {
            self.limit(cause);
        } else if !lost.is_empty() {
            self.note(cause);
        }
        Ok(())
    }

    /// Lets go of held dependents as the operator comes to wait for them, by their [`Turn`].
    ///
    /// Letting go of all at once would never test an operator that deletes one after the other.
    pub(crate) async fn release_in_turn(&mut self, owner: &Owner) -> Flow {
        let mut first = true;
        loop {
            let waiting = |case: &Self| -> Vec<_> {
                let is_waiting =
                    |uid: &String| case.is_held(uid) && case.current(uid).is_some_and(|object| object.is_terminating());
                case.held.iter().filter(|held| is_waiting(&held.uid)).cloned().collect()
            };
            let recorder = self.session.recorder.clone();
            recorder.until(self.timeouts().cleanup, || !recorder.exists(&owner.uid) || !waiting(self).is_empty()).await;
            if std::mem::take(&mut first) {
                self.await_terminating_condition(owner).await?;
            }
            self.rest(Quiet::Brief).await;
            let mut turn = waiting(self);
            let next = turn.iter().map(|held| held.turn).min();
            turn.retain(|held| Some(held.turn) == next);
            if next.is_none_or(|next| next == Turn::Crd) {
                // Releasing the owner now is an error, so a slow operator gets the time to do it.
                recorder.until(self.length_of(Quiet::Reaction), || !recorder.exists(&owner.uid)).await;
                self.rest(Quiet::Brief).await;
            }
            if turn.is_empty() || !recorder.exists(&owner.uid) {
                return Ok(());
            }
            self.release(&turn).await?;
            recorder.until(self.timeouts().cleanup, || turn.iter().all(|held| !self.is_held(&held.uid))).await;
        }
    }

    async fn await_terminating_condition(&mut self, owner: &Owner) -> Flow {
        let Some(wanted) = self.sample.terminating.clone() else { return Ok(()) };
        self.until(&owner.uid, |object| object.is_none_or(|object| shows(object, &wanted))).await;
        self.checkpoint(Checkpoint::Hold).await
    }

    /// Takes the harness's finalizer off everything.
    pub async fn release_all(&mut self) -> Flow {
        self.release(&self.held.clone()).await
    }

    async fn release(&mut self, objects: &[Held]) -> Flow {
        for Held { uid, name, .. } in objects {
            self.session.release_hold(name).await?;
            self.held.retain(|held| held.uid != *uid);
        }
        Ok(())
    }
}
