use crate::scenarios::{Cases, Profile, Scenario, Variant};
use crate::{Case, Flow, Propagation};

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
    case.delete(&owner, Propagation::Orphan).await?;
    // Nothing is awaited to go, so the collector gets its turn before the look.
    if case.until(&owner.uid, |owner| owner.is_none()).await {
        case.settle().await;
        case.prime_collector().await?;
    }
    case.await_cleanup().await
}
