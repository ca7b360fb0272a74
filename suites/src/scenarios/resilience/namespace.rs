use std::time::Duration;

use orphanproof_harness::config::Promise;
use orphanproof_harness::kube::object::{Object, ObjectRef};
use serde_json::Value;

use crate::case::{Case, Flow, Propagation, Stop};
use crate::plan::{Variant, Way};
use crate::scenarios::{Cases, Profile, Scenario};

pub const SCENARIO: Scenario = Scenario {
    id: "namespace",
    profile: Profile::Resilience,
    description: "Delete the owner's namespace instead of the owner, with the controller up and down.",
    cases: Cases::Declared(|_, _| Ok(vec![Variant::of(Way::Up), Variant::of(Way::Down)])),
    script: |case| Box::pin(run(case)),
};

/// The namespace controller starts its work 5 s after the deletion.
const NAMESPACE_CONTROLLER: Duration = Duration::from_secs(60);

async fn run(case: &mut Case<'_>) -> Flow {
    let manifest = case.set_up_sample().await?;
    let name = ObjectRef::new(
        "v1",
        "Namespace",
        None,
        manifest.namespace().ok_or_else(|| Stop::Inapplicable("the owner is cluster-scoped".to_owned()))?,
    );
    let uid = case
        .named(&name)
        .map(|namespace| namespace.uid().to_owned())
        .filter(|uid| case.session.own_namespaces.contains(uid));
    let uid = uid.ok_or_else(|| {
        Stop::Skip(format!("{name} is not the harness's to delete; leave the namespace out of the sample"))
    })?;
    let owner = case.create_ready(manifest).await?;
    // Losing the needs is `dependency-first`, so here they last for as long as the operator wants.
    if case.sample.without_needs != Some(Promise::Finishes) {
        for (uid, need) in case.needs.clone() {
            case.hold(&uid, &need.reference()).await?;
        }
    }
    let down = case.variant.way == Way::Down;
    if down {
        case.stop_controllers().await?;
    }
    if let Some(refusal) = case.remove(&name, &uid, Propagation::Background, vec![owner.uid.clone()]).await? {
        return Err(Stop::Inapplicable(format!("the deletion of {name} was refused, which is safe: {refusal}")));
    }
    let is_reached = |case: &Case| case.current(&owner.uid).is_none_or(|owner| owner.is_terminating());
    let is_blocked = || {
        let has_failed = |namespace: Value| {
            namespace.condition("NamespaceDeletionContentFailure").is_some_and(|it| it["status"] == "True")
        };
        case.current(&uid).is_some_and(has_failed)
    };
    case.within(NAMESPACE_CONTROLLER, || is_reached(case) || (down && is_blocked())).await;
    if down {
        case.start_controllers().await?;
    }
    if !case.within(NAMESPACE_CONTROLLER, || is_reached(case)).await {
        return Err(Stop::Doubt("the namespace controller did not get to the owner".to_owned()));
    }
    case.await_cleanup_behind_holds().await?;
    case.await_cleanup().await
}
