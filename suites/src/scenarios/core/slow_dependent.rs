use crate::scenarios::Scenario;
use crate::{Case, Flow, Propagation};

pub const SCENARIO: Scenario = Scenario::new(
    "slow-dependent",
    "Hold the dependents with a finalizer, delete the owner, see whether it waits, and release them.",
    |case| Box::pin(run(case)),
);

async fn run(case: &mut Case<'_>) -> Flow {
    let owner = case.create_owner().await?;
    case.hold_dependents(&owner).await?;
    case.delete(&owner, Propagation::Background).await?;
    case.release_in_turn(&owner).await?;
    case.await_cleanup().await
}
