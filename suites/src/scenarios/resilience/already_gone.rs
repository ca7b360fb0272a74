use super::missing;
use crate::case::{Case, Flow, Propagation, Stop};
use crate::plan::{Trace, Variant, Variants, unless_empty};
use crate::scenarios::{Cases, Profile, Scenario};

pub const SCENARIO: Scenario = Scenario {
    id: "already-gone",
    profile: Profile::Resilience,
    description: "Remove each part of the footprint, and each shared object, before cleanup reaches it.",
    cases: Cases::Traced(|trace, _| variants(trace)),
    script: |case| Box::pin(run(case)),
};

fn variants(trace: &Trace) -> Variants {
    let variants = trace.targets.iter();
    let variants =
        variants.map(|target| Variant { target_form: Some(target.form.clone()), ..Variant::about(&target.label) });
    unless_empty(variants, "the operator makes no object that could be removed")
}

async fn run(case: &mut Case<'_>) -> Flow {
    let owner = case.create_owner().await?;
    let (target, object) = missing::target(case).await?;
    if target.shared && !case.session.cluster.is_exclusive() {
        return Err(Stop::Skip("a shared object is not removed from a cluster that others use".to_owned()));
    }
    // The operator must be kept from both cleaning up and making the object again.
    if let Ok(injector) = case.injector() {
        injector.hold();
        case.delete(&owner, Propagation::Background).await?;
        missing::remove(case, &object).await?;
        case.injector()?.open();
    } else {
        case.stop_controllers().await?;
        missing::remove(case, &object).await?;
        case.delete_and_restart(&owner).await?;
    }
    if target.shared {
        let promise = case.sample.without_shared;
        return missing::await_cleanup_without(case, &owner, &object, promise, "withoutShared").await;
    }
    case.await_cleanup().await
}
