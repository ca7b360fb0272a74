//! Second owners that the harness derives from the sample, and that the operator may rightly refuse.

use orphanproof_harness::kube::object::Object;
use serde_json::Value;

use crate::case::{Case, Flow, Owner};
use crate::journal::{Role, Step};

/// What became of a copy of the sample.
pub(super) enum Copy {
    /// The operator serves it as it does the sample.
    Served(Owner),
    /// The API server refused to create it.
    Rejected,
    /// The operator shows that it does not serve it.
    Declined(Owner),
    /// The operator wrote nothing for it. It may be ignored, or may live on what the sample got.
    Unanswered(Owner),
}

impl Case<'_> {
    /// Creates a copy, and waits until it is clear what the operator makes of it.
    pub(super) async fn create_copy(&mut self, manifest: Value) -> Flow<Copy> {
        self.clear_findings().await?;
        let name = manifest.reference();
        let copy = match self.make(manifest, Role::Copy).await? {
            Ok(copy) => copy,
            Err(refusal) => {
                self.note(format!("The copy {name} was refused: {refusal}"));
                return Ok(Copy::Rejected);
            }
        };
        let progress = self.await_work(&copy, self.patience_for_work()).await?.progress;
        let never_finishes = self.reference().is_some_and(|reference| reference.unfinished.is_some());
        let (owner, signs) = (copy.uid.clone(), progress.signs.join(", and "));
        match self.unfinished(&copy, &progress) {
            None => self.step(Step::Ready { owner }),
            Some(cause) if never_finishes && !progress.untouched => self.step(Step::Unfinished { owner, cause }),
            Some(_) => {
                self.step(Step::Ignored { owner });
                self.note(format!("The copy {name} {signs}."));
                let is_unanswered = progress.untouched && progress.signs.len() == 1;
                return Ok(if is_unanswered { Copy::Unanswered(copy) } else { Copy::Declined(copy) });
            }
        }
        Ok(Copy::Served(copy))
    }

    /// Creates again a copy for which the operator writes nothing, as an owner that may rely on the sample's objects.
    pub(super) async fn create_unanswered_copy(&mut self, manifest: Value) -> Flow<Owner> {
        self.clear_findings().await?;
        let copy = self.make(manifest, Role::Copy).await??;
        self.settle().await;
        self.step(Step::Ignored { owner: copy.uid.clone() });
        Ok(copy)
    }
}
