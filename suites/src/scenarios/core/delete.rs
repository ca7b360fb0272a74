use crate::driver::{Case, Flow, Propagation};
use crate::scenarios::Scenario;

pub const SCENARIO: Scenario =
    Scenario::new("delete", "Create the owner, let it settle, and delete it.", |case| Box::pin(run(case)));

pub(in crate::scenarios) async fn run(case: &mut Case<'_>) -> Flow {
    let owner = case.create_owner().await?;
    case.delete(&owner, Propagation::Background).await?;
    case.await_cleanup().await
}
