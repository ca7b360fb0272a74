use crate::case::{Case, Flow, Propagation};
use crate::plan::Variant;
use crate::scenarios::{Cases, Profile, Scenario};

pub const SCENARIO: Scenario = Scenario {
    id: "orphan",
    profile: Profile::Resilience,
    description: "Delete with orphan propagation: what the owner owned must stay.",
    cases: Cases::Declared(|_, _| Ok(vec![Variant::default()])),
    script: |case| Box::pin(run(case)),
};

async fn run(case: &mut Case<'_>) -> Flow {
    let owner = case.create_owner().await?;
    case.prime_collector().await?;
    // A reconcile that began before the deletion writes its owner references back, and is not to blame.
    case.await_end_of_reconcile().await?;
    case.delete(&owner, Propagation::Orphan).await?;
    // Nothing is awaited to go, so the collector gets its turn before the checkpoint.
    if case.until(&owner.uid, |owner| owner.is_none()).await {
        case.settle().await;
        case.prime_collector().await?;
    }
    case.await_cleanup().await
}
