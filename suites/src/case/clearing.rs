//! Clears away what a checkpoint has found, so that one finding does not hide the rest of a case.

use super::{Case, Flow, Stop};
use crate::journal::{Checkpoint, Step};
use crate::model::Model;
use crate::model::leftovers::Tree;

impl Case<'_> {
    /// Each verb that changes the cluster calls this first. A case that has ended leaves the work to the reset.
    pub(crate) async fn clear_findings(&mut self) -> Flow {
        let Some(checkpoint) = self.uncleared.take() else { return Ok(()) };
        if self.session.setup.keep {
            return Err(Stop::Overdue);
        }
        let clearing = self.ask(|model| clearing(model, checkpoint)).await?;
        self.step(clearing.clone());
        if let Step::Clearing { objects, .. } = clearing {
            self.session.force_remove(objects).await?;
        }
        self.rest(super::Quiet::Brief).await;
        Ok(())
    }
}

fn clearing(model: &Model, checkpoint: Checkpoint) -> Step {
    let at = model.end();
    let trees = model.leftovers(at, checkpoint);
    let residues = model.residues(at, checkpoint == Checkpoint::Uninstall);
    let outside = if model.all_gone(at) { model.external(at) } else { Vec::new() };
    Step::Clearing {
        objects: trees.iter().flat_map(Tree::all).map(|id| model.objects[id].uid().to_owned()).collect(),
        entries: residues.values().flatten().map(|addition| model.as_cleared(addition)).collect(),
        outside: outside.into_iter().map(str::to_owned).collect(),
    }
}
