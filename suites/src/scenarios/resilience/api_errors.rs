use orphanproof_harness::fault::Answer;
use orphanproof_harness::kube::object::Object;

use crate::case::{Case, Flow, Propagation};
use crate::plan::{Injection, Phase, Trace, Variant, Variants, Way};
use crate::scenarios::{Cases, Profile, Scenario};

pub const SCENARIO: Scenario = Scenario {
    id: "api-errors",
    profile: Profile::Resilience,
    description: "Refuse each write once; unless the cluster is an existing one, also fail each read of cleanup and lose each reply.",
    cases: Cases::Traced(|trace, _| variants(trace)),
    script: |case| Box::pin(run(case)),
};

fn variants(trace: &Trace) -> Variants {
    let has_proxy = trace.injection == Injection::WritesAndReads;
    let ways = || [Way::Conflict, Way::Error].into_iter().chain(has_proxy.then_some(Way::LostReply));
    let writes = trace.writes()?.flat_map(|point| ways().map(|way| Variant::at(point, way)));
    let reads = trace.points.iter().filter(|point| point.is_read).map(|point| Variant::at(point, Way::Error));
    let mut variants = Vec::from_iter(writes.chain(reads));
    let is_failed_step_of_cleanup = |variant: &&mut Variant| {
        let is_a_step = variant.point.as_ref().is_some_and(|point| !point.optional);
        variant.way == Way::Error && variant.is_in(Phase::Cleanup) && is_a_step
    };
    variants.iter_mut().find(is_failed_step_of_cleanup).into_iter().for_each(|first| first.awaits_own_retry = true);
    Ok(variants)
}

async fn run(case: &mut Case<'_>) -> Flow {
    let (answer, what) = match case.variant.way {
        Way::Conflict => (Answer::Refuse(409), "refused with a conflict"),
        Way::Error => (Answer::Refuse(500), "refused with a server error"),
        _ => (Answer::LoseReply, "stored, and the reply lost"),
    };
    if case.variant.is_in(Phase::Creation) {
        let manifest = case.stage().await?;
        let trap = case.arm(&manifest.reference(), answer)?;
        let owner = case.create(manifest).await?;
        case.await_fault(&trap, what).await?;
        case.await_retry(&trap, &owner).await?;
        case.await_recovery(&owner).await?;
        case.delete(&owner, Propagation::Background).await?;
        case.await_cleanup().await?;
        // Some frameworks do not look at a deletion until their back-off from creation is over.
        if case.has_missed_deadline() && case.current(&owner.uid).is_some() {
            case.excuse_backoff(&trap, &owner).await?;
        }
        return Ok(());
    }
    let owner = case.create_owner().await?;
    let trap = case.arm(&owner.name, answer)?;
    case.delete(&owner, Propagation::Background).await?;
    case.await_fault(&trap, what).await?;
    case.await_retry(&trap, &owner).await?;
    case.await_cleanup().await?;
    if case.has_missed_deadline() {
        case.excuse_backoff(&trap, &owner).await?;
    }
    Ok(())
}
