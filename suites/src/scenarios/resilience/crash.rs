use orphanproof_harness::config::Sample;
use orphanproof_harness::fault::Answer;
use orphanproof_harness::object::Object;

use crate::case::Injection;
use crate::points::{Phase, Trace};
use crate::scenarios::{Cases, Profile, Scenario, Variant, Variants};
use crate::{Case, Flow, Owner, Propagation};

pub const SCENARIO: Scenario = Scenario {
    id: "crash",
    profile: Profile::Resilience,
    description: "Kill the controller after each write of creation and of cleanup.",
    cases: Cases::Traced(variants),
    script: |case| Box::pin(run(case)),
};

fn variants(trace: &Trace, sample: &Sample) -> Variants {
    // A late crash leaves the same cluster as an early one, so only a probe can tell them apart.
    let keys = |phase| match (phase, sample.probe.is_some()) {
        (Phase::Creation, false) => &["down", "back"][..],
        (Phase::Creation, true) => &["down", "back", "late-down", "late-back"],
        (Phase::Cleanup, false) => &[""],
        (Phase::Cleanup, true) => &["", "late"],
    };
    Ok(trace.writes()?.flat_map(|point| keys(point.phase).iter().map(|key| Variant::at(point, key))).collect())
}

async fn run(case: &mut Case<'_>) -> Flow {
    if case.variant.point.as_ref().is_some_and(|point| point.phase == Phase::Cleanup) {
        let owner = case.create_owner().await?;
        let injection = case.arm(&owner.name, Answer::AdmitLast)?;
        case.delete(&owner, Propagation::Background).await?;
        crash(case, &injection).await?;
        case.start_controllers().await?;
        lift_halt(case, &owner).await?;
        return case.await_cleanup().await;
    }
    let manifest = case.stage().await?;
    let injection = case.arm(&manifest.reference(), Answer::AdmitLast)?;
    let owner = case.create(manifest).await?;
    crash(case, &injection).await?;
    if case.variant.key.ends_with("down") {
        case.delete_and_restart(&owner).await?;
    } else {
        case.start_controllers().await?;
        case.await_recovery(&owner).await?;
        case.delete(&owner, Propagation::Background).await?;
    }
    lift_halt(case, &owner).await?;
    case.await_cleanup().await
}

/// The write at the point is stored, and no later one is: it is held, and then refused.
async fn crash(case: &mut Case<'_>, injection: &Injection) -> Flow {
    case.await_fault(injection, "the controller dies after this write").await?;
    if case.variant.key.starts_with("late") {
        // What the operator does outside the cluster is then done, and not yet written down.
        case.injector()?.await_held(case.session.pace.watching()).await;
    }
    // The audit log has no result for a write whose client died before the reply.
    case.session.recorder.await_makers().await?;
    case.kill_controllers().await?;
    case.injector()?.drop_held().await;
    Ok(())
}

async fn lift_halt(case: &mut Case<'_>, owner: &Owner) -> Flow {
    let Some(patch) = case.sample.after_crash.clone() else { return Ok(()) };
    case.settle().await;
    case.change(owner, &patch).await
}
