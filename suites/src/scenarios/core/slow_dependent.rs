use crate::case::{Case, Flow, Owner, Propagation, Turn};
use crate::scenarios::Scenario;

pub const SCENARIO: Scenario = Scenario::new(
    "slow-dependent",
    "Hold the dependents with a finalizer, delete the owner, see whether it waits, and release them.",
    |case| Box::pin(run(case)),
);

async fn run(case: &mut Case<'_>) -> Flow {
    let owner = case.create_owner().await?;
    let dependents = case.dependents(&owner).await?;
    let has = |turn| dependents.iter().any(|(uid, _)| case.turn_of(uid) == turn);
    let has_both = has(Turn::Finalized) && has(Turn::Crd);
    case.hold_each(&dependents).await?;
    delete_slowly(case, &owner).await?;
    if !has_both {
        return Ok(());
    }
    // Waiting for the CRD has hidden whether the operator waits for the others.
    let owner = case.create_owner().await?;
    let mut dependents = case.dependents(&owner).await?;
    dependents.retain(|(uid, _)| case.turn_of(uid) == Turn::Finalized);
    case.hold_each(&dependents).await?;
    delete_slowly(case, &owner).await
}

async fn delete_slowly(case: &mut Case<'_>, owner: &Owner) -> Flow {
    case.delete(owner, Propagation::Background).await?;
    case.release_in_turn(owner).await?;
    case.await_cleanup().await
}
