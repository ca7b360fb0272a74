//! Runs the experiments that a case's findings call for. A correct operator seldom needs one.

use orphanproof_harness::Result;
use orphanproof_harness::config::Sample;

use super::planning;
use crate::driver::{CaseRun, Planned, Setup, Worker};
use crate::verdict::{judge, open_questions};

/// Settles what a case has left open, and writes the answers into its journal. Returns whether its result stands.
/// If not, the case must run again with what is known now.
pub(super) async fn follow_up(
    setup: &Setup,
    worker: &mut Worker,
    planned: &Planned,
    case_run: &mut CaseRun,
) -> Result<bool> {
    let sample = &planned.sample;
    let annotate = |case_run: &mut CaseRun| {
        setup.knowledge.lock().annotate(&mut case_run.journal.header, &case_run.releases, &sample.name);
    };
    let still_open = |case_run: &mut CaseRun| {
        annotate(case_run);
        open_questions(&case_run.journal).by_timing
    };
    let before = open_questions(&case_run.journal);
    let mut questions = before.by_timing.clone();
    questions.retain(|(_, signature)| !setup.knowledge.lock().has_settled(&case_run.releases, &sample.name, signature));
    let mut has_experimented = !questions.is_empty();
    if has_experimented {
        // The write may have been for an earlier case's owner.
        if worker.abandon_watches() {
            return Ok(false);
        }
        // This comes first: in any other run the operator might make the object again, and then keep it.
        setup.progress.step(format!("running the operator with no owner, to explain {}", planned.id));
        worker.run_control(sample, case_run, &questions).await?;
        // The control run's objects are matched by name.
        if still_open(case_run).len() == before.by_timing.len() {
            compare_names(setup, worker, sample, case_run.key.0).await?;
        }
        let settled = still_open(case_run).into_iter().map(|(_, signature)| signature);
        setup.knowledge.lock().settle(&case_run.releases, &sample.name, settled);
    }
    annotate(case_run);
    // Another worker's control run may have ended meanwhile, too.
    if !before.by_timing.is_empty() && still_open(case_run).len() < before.by_timing.len() {
        setup.knowledge.lock().forget(&case_run.key);
        return Ok(false);
    }
    if before.plain_lifecycle && case_run.journal.header.plain_lifecycle.is_none() && !planned.is_plain {
        run_unreported(setup, worker, sample, case_run.releases[case_run.releases.len() - 1]).await?;
        annotate(case_run);
        has_experimented = true;
    }
    // An operator may remove what an owner no longer needs only after a pause, so the case runs again and waits.
    if before.surplus && setup.knowledge.lock().note_surplus(&planned.id) {
        setup.progress.step(format!("running {} again, with a whole deadline to remove the surplus", planned.id));
        return Ok(false);
    }
    if case_run.has_ended_early() {
        let findings = judge(&case_run.journal).findings;
        if setup.knowledge.lock().must_wait_after_all(planned, case_run, &findings) {
            setup.progress.step(format!("running {} again, with a whole deadline for its own cause", planned.id));
            return Ok(false);
        }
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
            run_unreported(setup, worker, sample, release).await?;
        }
    }
    Ok(())
}

async fn run_unreported(setup: &Setup, worker: &mut Worker, sample: &Sample, release: usize) -> Result<()> {
    setup.progress.step(format!("creating and deleting {} once more, for comparison", sample.name));
    worker.run_unreported(&planning::plain_lifecycle(sample, release)).await.map(drop)
}
