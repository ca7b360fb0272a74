use super::missing;
use crate::case::{Case, Flow};
use crate::plan::{Trace, Variant, Variants, unless_empty};
use crate::scenarios::{Cases, Profile, Scenario};

pub const SCENARIO: Scenario = Scenario {
    id: "delete-dependent",
    profile: Profile::Resilience,
    description: "Delete directly a dependent that carries the operator's finalizer.",
    cases: Cases::Traced(|trace, _| variants(trace)),
    script: |case| Box::pin(run(case)),
};

fn variants(trace: &Trace) -> Variants {
    let finalized = trace.targets.iter().filter(|target| target.has_finalizer && !target.shared);
    unless_empty(finalized.map(|target| Variant::about(&target.label)), "no dependent carries a finalizer")
}

async fn run(case: &mut Case<'_>) -> Flow {
    let owner = case.create_owner().await?;
    let (_, object) = missing::target(case).await?;
    missing::remove(case, &object).await?;
    case.await_cleanup().await?;
    case.delete_and_await_cleanup(&owner).await
}
