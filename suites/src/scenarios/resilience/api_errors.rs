use orphanproof_harness::fault::Answer;
use orphanproof_harness::object::Object;

use crate::points::{Phase, Trace};
use crate::scenarios::{Cases, Profile, Scenario, Variant, Variants};
use crate::{Case, Flow, Propagation, Stop};

pub const SCENARIO: Scenario = Scenario {
    id: "api-errors",
    profile: Profile::Resilience,
    description: "Refuse each write once; on the local cluster, also fail each read of cleanup and lose each reply.",
    cases: Cases::Traced(|trace, _| variants(trace)),
    script: |case| Box::pin(run(case)),
};

fn variants(trace: &Trace) -> Variants {
    let keys = if trace.has_proxy { &["conflict", "error", "lost-reply"][..] } else { &["conflict", "error"][..] };
    let writes = trace.writes()?.flat_map(|point| keys.iter().map(|key| Variant::at(point, key)));
    let reads = trace.points.iter().filter(|point| point.is_read).map(|point| Variant::at(point, "error"));
    Ok(writes.chain(reads).collect())
}

async fn run(case: &mut Case<'_>) -> Flow {
    let (answer, what) = match case.variant.key {
        "conflict" => (Answer::Refuse(409), "refused with a conflict"),
        "error" => (Answer::Refuse(500), "refused with a server error"),
        _ => (Answer::LoseReply, "stored, and the reply lost"),
    };
    if case.variant.point.as_ref().is_some_and(|point| point.phase == Phase::Creation) {
        let manifest = case.stage().await?;
        let injection = case.arm(&manifest.reference(), answer)?;
        let owner = case.create(manifest).await?;
        case.await_fault(&injection, what).await?;
        case.await_retry(&injection, &owner).await?;
        case.await_recovery(&owner).await?;
        case.delete(&owner, Propagation::Background).await?;
        let outcome = case.await_cleanup().await;
        // Some frameworks do not look at a deletion until their back-off from creation is over.
        if matches!(outcome, Err(Stop::Overdue)) && case.current(&owner.uid).is_some() {
            case.excuse_backoff(&injection, &owner).await?;
        }
        return outcome;
    }
    let owner = case.create_owner().await?;
    let injection = case.arm(&owner.name, answer)?;
    case.delete(&owner, Propagation::Background).await?;
    case.await_fault(&injection, what).await?;
    case.await_retry(&injection, &owner).await?;
    let outcome = case.await_cleanup().await;
    if matches!(outcome, Err(Stop::Overdue)) {
        case.excuse_backoff(&injection, &owner).await?;
    }
    outcome
}
