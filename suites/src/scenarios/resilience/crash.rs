use orphanproof_harness::config::Sample;
use orphanproof_harness::fault::Answer;
use orphanproof_harness::kube::object::Object;

use crate::case::{Case, Flow, Owner, Propagation, Quiet, Trap};
use crate::plan::{Phase, Trace, Variant, Variants, Way};
use crate::scenarios::{Cases, Profile, Scenario};

pub const SCENARIO: Scenario = Scenario {
    id: "crash",
    profile: Profile::Resilience,
    description: "Kill the controller after each write of creation and of cleanup.",
    cases: Cases::Traced(variants),
    script: |case| Box::pin(run(case)),
};

fn variants(trace: &Trace, sample: &Sample) -> Variants {
    // A late crash leaves the same cluster as an early one, so only a probe can tell them apart.
    let ways = |phase| match (phase, sample.probe.is_some()) {
        (Phase::Creation, false) => &[Way::Down, Way::Back][..],
        (Phase::Creation, true) => &[Way::Down, Way::Back, Way::LateDown, Way::LateBack],
        (Phase::Cleanup, false) => &[Way::Only],
        (Phase::Cleanup, true) => &[Way::Only, Way::Late],
    };
    Ok(trace.writes()?.flat_map(|point| ways(point.phase).iter().map(|way| Variant::at(point, *way))).collect())
}

async fn run(case: &mut Case<'_>) -> Flow {
    if case.variant.is_in(Phase::Cleanup) {
        let owner = case.create_owner().await?;
        let trap = case.arm(&owner.name, Answer::AdmitLast)?;
        case.delete(&owner, Propagation::Background).await?;
        crash(case, &trap).await?;
        case.start_controllers().await?;
        lift_halt(case, &owner).await?;
        return case.await_cleanup().await;
    }
    let manifest = case.stage().await?;
    let trap = case.arm(&manifest.reference(), Answer::AdmitLast)?;
    let owner = case.create(manifest).await?;
    crash(case, &trap).await?;
    if matches!(case.variant.way, Way::Down | Way::LateDown) {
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
async fn crash(case: &mut Case<'_>, trap: &Trap) -> Flow {
    case.await_fault(trap, "the controller dies after this write").await?;
    if matches!(case.variant.way, Way::Late | Way::LateDown | Way::LateBack) {
        // What the operator does outside the cluster is then done, and not yet written down.
        case.injector()?.await_held(case.length_of(Quiet::Reaction)).await;
    }
    case.kill_controllers_at_gate().await
}

async fn lift_halt(case: &mut Case<'_>, owner: &Owner) -> Flow {
    let Some(patch) = case.sample.after_crash.clone() else { return Ok(()) };
    case.settle().await;
    case.change(owner, &patch).await
}
