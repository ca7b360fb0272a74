use std::time::Instant;

use orphanproof_harness::kube::object::Object;
use orphanproof_harness::teardown::force::HOLD;
use serde_json::json;

use crate::case::{Case, Flow, Owner, Propagation, Role, Stop};
use crate::scenarios::Scenario;

pub const SCENARIO: Scenario = Scenario::new(
    "foreground",
    "Delete with foreground propagation, while a blocking dependent keeps the owner terminating.",
    |case| Box::pin(run(case)),
);

async fn run(case: &mut Case<'_>) -> Flow {
    let owner = case.create_owner().await?;
    let blocker = block(case, &owner).await?;
    case.prime_collector().await?;
    case.delete(&owner, Propagation::Foreground).await?;
    case.until(&blocker.uid, |blocker| blocker.is_none_or(Object::is_terminating)).await;
    // The moment to watch is the one after the operator has let go, while the owner is still there. Silence does not
    // end it, since an operator that is busy or polls is silent until its next reconcile.
    let window = case.time_to_reconcile();
    case.within(window, || case.is_released(&owner.uid)).await;
    case.let_pass(window, Instant::now(), "a reconcile of the terminating owner").await;
    let blocked = case.current(&blocker.uid).is_some_and(|blocker| blocker.is_terminating())
        && case.current(&owner.uid).is_some();
    case.await_cleanup().await?;
    blocked
        .then_some(())
        .ok_or_else(|| Stop::Doubt("the blocking dependent did not keep the owner terminating".to_owned()))
}

async fn block(case: &mut Case<'_>, owner: &Owner) -> Flow<Owner> {
    let namespace = match &owner.name.namespace {
        Some(own) => own.clone(),
        None => case.sample_namespace().await?,
    };
    let reference = json!({"apiVersion": owner.name.api_version, "kind": owner.name.kind, "name": owner.name.name,
        "uid": owner.uid, "blockOwnerDeletion": true});
    let blocker = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "orphanproof-blocker",
        "namespace": namespace, "finalizers": [HOLD], "ownerReferences": [reference]}});
    let blocker = case.make(blocker, Role::Scaffold).await??;
    case.track_hold(&blocker.uid, &blocker.name);
    Ok(blocker)
}
