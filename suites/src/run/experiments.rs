//! Runs the experiments that a case's findings call for. A correct operator seldom needs one.

use orphanproof_harness::Result;
use orphanproof_harness::config::Sample;

use super::planning;
use crate::driver::{Planned, Played, Setup, Worker};
use crate::verdict::open_questions;

/// Settles what a case has left open, and writes the answers into its journal. Returns whether its result stands.
/// If not, the case must run again with what is known now.
pub(super) async fn follow_up(
    setup: &Setup,
    worker: &mut Worker,
    planned: &Planned,
    played: &mut Played,
) -> Result<bool> {
    let sample = &planned.sample;
    let annotate = |played: &mut Played| {
        setup.knowledge.lock().annotate(&mut played.journal.header, &played.releases, &sample.name);
        open_questions(&played.journal)
    };
    let unsettled = |played: &Played| {
        let (mut questions, knowledge) = (open_questions(&played.journal).by_timing, setup.knowledge.lock());
        questions.retain(|(_, signature)| !knowledge.has_settled(&played.releases, &sample.name, signature));
        questions
    };
    let before = open_questions(&played.journal);
    let questions = unsettled(played);
    let mut has_experimented = !questions.is_empty();
    if has_experimented {
        // The write may have been for an earlier case's owner.
        if worker.abandon_watches() {
            return Ok(false);
        }
        // This comes first: in any other run the operator might make the object again, and then keep it.
        setup.progress.step(format!("running the operator with no owner, to explain {}", planned.id));
        worker.run_control(sample, played, &questions).await?;
        // The control run's objects are matched by name.
        if annotate(played).by_timing.len() == before.by_timing.len() {
            compare_names(setup, worker, sample, played.key.0).await?;
        }
        let settled = annotate(played).by_timing.into_iter().map(|(_, signature)| signature);
        setup.knowledge.lock().settle(&played.releases, &sample.name, settled);
    }
    // Another worker's control run may have ended meanwhile, too.
    if annotate(played).by_timing.len() < before.by_timing.len() {
        setup.knowledge.lock().forget(&played.key);
        return Ok(false);
    }
    if before.plain_lifecycle && played.journal.header.plain_lifecycle.is_none() && !planned.is_plain {
        rehearse(setup, worker, sample, played.releases[played.releases.len() - 1]).await?;
        annotate(played);
        has_experimented = true;
    }
    // The experiments have removed what the user wants to look at.
    Ok(!(has_experimented && setup.keep))
}

/// Makes sure that two lifecycles of a sample have been compared, which shows the random parts of its names.
pub(super) async fn compare_names(setup: &Setup, worker: &mut Worker, sample: &Sample, release: usize) -> Result<()> {
    let key = (release, sample.name.clone());
    // The case itself may have shown none, if it ended early.
    for _ in 0..2 {
        if setup.knowledge.lock().ask_for_lifecycle(&key) {
            rehearse(setup, worker, sample, release).await?;
        }
    }
    Ok(())
}

async fn rehearse(setup: &Setup, worker: &mut Worker, sample: &Sample, release: usize) -> Result<()> {
    setup.progress.step(format!("creating and deleting {} once more, for comparison", sample.name));
    worker.rehearse(&planning::plain_lifecycle(sample, release)).await.map(drop)
}
