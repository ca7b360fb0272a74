//! What the scenarios that remove something ahead of the operator have in common.

use orphanproof_harness::config::Promise;
use orphanproof_harness::kube::object::Object;
use orphanproof_harness::teardown::force::put_back;
use orphanproof_harness::teardown::infrastructure::is_volume;
use serde_json::Value;

use crate::case::{Case, Flow, Owner, Propagation, Stop};
use crate::plan::Target;
use crate::reference::trace::targets;

/// The target that the case is about, and its object in this lifecycle, if that may be removed.
pub(super) async fn target(case: &Case<'_>) -> Flow<(Target, Value)> {
    let label = &case.variant.subject;
    let found = case.ask(targets).await?.into_iter().find(|target| target.label == *label);
    let target = found.ok_or_else(|| Stop::Doubt(format!("the operator did not make {label} this time")))?;
    let object =
        case.current(&target.uid).ok_or_else(|| Stop::Doubt(format!("{} went away by itself", target.name)))?;
    if case.session.may_have_infrastructure() && is_volume(&object) {
        return Err(Stop::Skip("a volume is not deleted from a cluster that may have real disks".to_owned()));
    }
    Ok((target, object))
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
                put_back(&case.session.api, missing).await?;
                case.get(&missing.reference()).await?.inspect(|again| case.record_scaffold(again.uid()));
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
