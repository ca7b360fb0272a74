use std::time::Duration;

use orphanproof_harness::config::Promise;
use orphanproof_harness::object::{Object, ObjectRef};

use crate::journal::Look;
use crate::scenarios::{Cases, Profile, Scenario, Variant};
use crate::{Case, Flow, Propagation, Stop};

pub const SCENARIO: Scenario = Scenario {
    id: "namespace",
    profile: Profile::Resilience,
    description: "Delete the owner's namespace instead of the owner, with the controller up and down.",
    cases: Cases::Declared(|_, _| Ok(vec![Variant::keyed("up"), Variant::keyed("down")])),
    script: |case| Box::pin(run(case)),
};

/// The namespace controller starts its work 5 s after the deletion.
const NAMESPACE_CONTROLLER: Duration = Duration::from_secs(60);

async fn run(case: &mut Case<'_>) -> Flow {
    let manifest = case.stage().await?;
    let name = ObjectRef::new(
        "v1",
        "Namespace",
        None,
        manifest.namespace().ok_or_else(|| Stop::Skip("the owner is cluster-scoped".to_owned()))?,
    );
    let uid = case
        .session
        .recorder
        .named(&name)
        .map(|namespace| namespace.uid().to_owned())
        .filter(|uid| case.session.own_namespaces.contains(uid));
    let uid = uid.ok_or_else(|| {
        Stop::Skip(format!("{name} is not the harness's to delete; leave the namespace out of the sample"))
    })?;
    let owner = case.create(manifest).await?;
    case.await_ready(&owner).await?;
    // Losing the needs is `dependency-first`, so here they last for as long as the operator wants.
    if case.sample.without_needs != Some(Promise::Finishes) {
        for (uid, need) in case.needs.clone() {
            case.hold(&uid, &need.reference()).await?;
        }
    }
    let down = case.variant.key == "down";
    if down {
        case.stop_controllers().await?;
    }
    if let Some(refusal) = case.remove(&name, &uid, Propagation::Background, vec![owner.uid.clone()]).await? {
        return Err(Stop::Skip(format!("the deletion of {name} was refused, which is safe: {refusal}")));
    }
    let recorder = case.session.recorder.clone();
    let reached = || recorder.object(&owner.uid).is_none_or(|owner| owner.is_terminating());
    let blocked = || {
        recorder
            .object(&uid)
            .is_some_and(|ns| ns.condition("NamespaceDeletionContentFailure").is_some_and(|c| c["status"] == "True"))
    };
    recorder.until(NAMESPACE_CONTROLLER, || reached() || (down && blocked())).await;
    if down {
        case.start_controllers().await?;
    }
    if !recorder.until(NAMESPACE_CONTROLLER, reached).await {
        return Err(Stop::Doubt("the namespace controller did not get to the owner".to_owned()));
    }
    if case.has_holds() {
        case.await_clean(Look::Cleanup).await?;
    }
    case.await_cleanup().await
}
