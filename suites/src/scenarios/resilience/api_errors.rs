use orphanproof_harness::fault::Answer;

use crate::case::{Case, Flow, Propagation};
use crate::plan::{Phase, Trace, Variant, Variants, Way, unless_empty};
use crate::scenarios::{Cases, Profile, Scenario};

pub const SCENARIO: Scenario = Scenario {
    id: "api-errors",
    profile: Profile::Resilience,
    description: "Refuse each write once; unless the cluster is an existing one, also fail each read of cleanup and lose each reply.",
    cases: Cases::Traced(|trace, _| variants(trace)),
    script: |case| Box::pin(run(case)),
};

fn variants(trace: &Trace) -> Variants {
    let ways = || [Way::Conflict, Way::Error].into_iter().chain(trace.no_proxy.is_none().then_some(Way::LostReply));
    let writes = trace.writes()?.flat_map(|point| ways().map(|way| Variant::at(point, way)));
    let reads = trace.points.iter().filter(|point| point.written.is_none()).map(|point| Variant::at(point, Way::Error));
    let mut variants = Vec::from_iter(writes.chain(reads));
    let is_failed_step_of_cleanup = |variant: &&mut Variant| {
        let is_a_step = variant.point.as_ref().is_some_and(|point| !point.is_optional());
        variant.way == Way::Error && variant.is_in(Phase::Cleanup) && is_a_step
    };
    variants.iter_mut().find(is_failed_step_of_cleanup).into_iter().for_each(|first| first.awaits_own_retry = true);
    unless_empty(variants, "the operator made no such request")
}

async fn run(case: &mut Case<'_>) -> Flow {
    let (answer, what) = match case.variant.way {
        Way::Conflict => (Answer::Refuse(409), "refused with a conflict"),
        Way::Error => (Answer::Refuse(500), "refused with a server error"),
        _ => (Answer::LoseReply, "stored, and the reply lost"),
    };
    let (owner, trap) = case.head_for_point(answer, |_| {}).await?;
    case.await_fault(&trap, what).await?;
    case.await_retry(&trap, &owner).await?;
    let is_in_creation = case.variant.is_in(Phase::Creation);
    if is_in_creation {
        case.await_recovery(&owner).await?;
        case.delete(&owner, Propagation::Background).await?;
    }
    case.await_cleanup().await?;
    // Some frameworks do not look at a deletion until their back-off from creation is over.
    if case.has_missed_deadline && (!is_in_creation || case.current(&owner.uid).is_some()) {
        case.excuse_backoff(&trap, &owner).await?;
    }
    Ok(())
}
