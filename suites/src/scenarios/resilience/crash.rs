use orphanproof_harness::config::Sample;
use orphanproof_harness::fault::Answer;

use crate::case::{Case, Flow, Propagation, Quiet, Trap};
use crate::plan::{Phase, Trace, Variant, Variants, Way, unless_empty};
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
    let variants = trace.writes()?.flat_map(|point| ways(point.phase).iter().map(|way| Variant::at(point, *way)));
    unless_empty(variants, "the operator made no such request")
}

async fn run(case: &mut Case<'_>) -> Flow {
    let (owner, trap) = case.head_for_point(Answer::AdmitLast, |_| {}).await?;
    crash(case, &trap).await?;
    match case.variant.way {
        Way::Down | Way::LateDown => case.delete_and_restart(&owner).await?,
        Way::Back | Way::LateBack => {
            case.start_controllers().await?;
            case.await_recovery(&owner).await?;
            case.delete(&owner, Propagation::Background).await?;
        }
        _ => case.start_controllers().await?,
    }
    if let Some(patch) = case.sample.after_crash.clone() {
        case.settle().await;
        case.change(&owner, &patch).await?;
    }
    case.await_cleanup().await
}

/// The write at the point is stored, and no later one is: it is held, and then refused.
async fn crash(case: &mut Case<'_>, trap: &Trap) -> Flow {
    case.await_fault(trap, "the controller dies after this write").await?;
    if matches!(case.variant.way, Way::Late | Way::LateDown | Way::LateBack) {
        // What the operator does outside the cluster is then done, and not yet written down.
        case.injector()?.await_held(case.length_of(Quiet::Reaction)).await;
    }
    // The audit log has no result for a write whose client died before the reply.
    case.session.recorder.wait_for_audit().await?;
    case.kill_controllers().await?;
    case.injector()?.drop_held().await;
    Ok(())
}
