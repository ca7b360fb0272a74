use orphanproof_harness::kube::object::Object;
use orphanproof_harness::teardown::force::HOLD;

use crate::case::{Case, Flow, Propagation, Quiet, Stop};
use crate::plan::{Variant, Way};
use crate::scenarios::{Cases, Profile, Scenario};

pub const SCENARIO: Scenario = Scenario {
    id: "foreign-finalizer",
    profile: Profile::Resilience,
    description: "Put another controller's finalizer on the owner, before and after the operator's, and on dependents.",
    cases: Cases::Declared(|_, _| Ok([Way::Before, Way::After, Way::Dependents].map(Variant::of).into())),
    script: |case| Box::pin(run(case)),
};

async fn run(case: &mut Case<'_>) -> Flow {
    let mut manifest = case.set_up_sample().await?;
    if case.variant.way == Way::Before {
        manifest["metadata"]["finalizers"] = [HOLD].into_iter().chain(manifest.finalizers()).collect();
    }
    let owner = case.create_ready(manifest).await?;
    if case.variant.way == Way::Dependents {
        case.hold_dependents(&owner).await?;
        // A reconcile that replaces its objects erases the finalizer even before any deletion.
        case.nudge(&owner).await?;
        case.settle().await;
        case.delete(&owner, Propagation::Background).await?;
        case.settle().await;
        case.release_in_turn(&owner).await?;
        return case.await_cleanup().await;
    }
    case.hold(&owner.uid, &owner.name).await?;
    if !case.until(&owner.uid, |owner| owner.is_some_and(|owner| owner.finalizers().contains(&HOLD))).await {
        return Err(Stop::Doubt("the foreign finalizer did not stay on the owner".to_owned()));
    }
    case.delete(&owner, Propagation::Background).await?;
    // Behind a foreign finalizer the operator may rightly wait its turn.
    let patience =
        if case.variant.way == Way::Before { case.length_of(Quiet::OpenEnded) } else { case.timeouts().cleanup };
    case.within(patience, || case.is_released(&owner.uid)).await;
    case.settle().await;
    case.await_cleanup().await
}
