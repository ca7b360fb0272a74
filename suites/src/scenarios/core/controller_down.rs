use crate::case::{Case, Checkpoint, Flow, Propagation, Quiet};
use crate::scenarios::Scenario;

pub const SCENARIO: Scenario =
    Scenario::new("controller-down", "Scale the controllers to zero, delete the owner, and scale them up.", |case| {
        Box::pin(run(case))
    });

async fn run(case: &mut Case<'_>) -> Flow {
    let owner = case.create_owner().await?;
    case.stop_controllers().await?;
    let deleted = case.delete_in_outage(&owner).await?;
    case.rest(Quiet::Brief).await;
    case.check_outage().await?;
    case.checkpoint(Checkpoint::Outage).await?;
    case.start_controllers().await?;
    if !deleted {
        case.delete(&owner, Propagation::Background).await?;
    }
    case.await_cleanup().await
}
