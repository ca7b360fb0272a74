//! What the scenarios that remove something ahead of the operator have in common.

use orphanproof_harness::config::Promise;
use orphanproof_harness::kube::object::Object;
use orphanproof_harness::teardown::infrastructure::is_volume;
use serde_json::Value;

use crate::case::{Case, Flow, Owner, Propagation, Stop};
use crate::plan::Target;

/// This lifecycle's object for the target that the case is about, if that may be removed.
pub(super) async fn target(case: &Case<'_>) -> Flow<Target> {
    let label = &case.variant.subject;
    let found = case.targets().await?.into_iter().find(|target| target.label == *label);
    let target = found.ok_or_else(|| Stop::Doubt(format!("the operator did not make {label} this time")))?;
    if case.may_have_infrastructure() && case.current(&target.uid).is_some_and(|object| is_volume(&object)) {
        return Err(Stop::Skip("a volume is not deleted from a cluster that may have real disks".to_owned()));
    }
    Ok(target)
}

/// Deletes an object that is not an owner. A refusal means that it is protected, which is safe.
pub(super) async fn remove(case: &mut Case<'_>, object: &Value) -> Flow {
    let refusal = case.remove(&object.reference(), object.uid(), Propagation::Background, Vec::new()).await?;
    refusal.map_or(Ok(()), |refusal| {
        Err(Stop::Inapplicable(format!("{} cannot be deleted first: {refusal}", object.reference())))
    })
}

/// Waits for the cleanup of an owner that has lost `missing`, holding it to what `key` promises.
pub(super) async fn await_cleanup_without(
    case: &mut Case<'_>,
    owner: &Owner,
    missing: &Value,
    promise: Option<Promise>,
    key: &str,
) -> Flow {
    match promise {
        Some(Promise::Finishes) => {}
        Some(Promise::Waits) => {
            case.settle().await;
            if case.current(&owner.uid).is_some() && case.current(missing.uid()).is_none() {
                case.put_back(missing).await?;
                case.nudge(owner).await?;
            }
        }
        None => {
            let reason = format!(
                "{} was removed first, and the sample does not say what `{key}` promises.",
                missing.reference()
            );
            case.tolerate_hangs(reason);
        }
    }
    case.await_cleanup().await
}
