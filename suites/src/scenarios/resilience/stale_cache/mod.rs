mod views;

use std::collections::BTreeSet;

use orphanproof_harness::fault::Staleness;
use orphanproof_harness::kube::object::Object;

use crate::case::{Case, Flow, Owner, Propagation, Stop};
use crate::plan::{Phase, Trace, Variant, Variants, Way, Written, unless_empty};
use crate::scenarios::{Cases, Profile, Scenario};

pub const SCENARIO: Scenario = Scenario {
    id: "stale-cache",
    profile: Profile::Resilience,
    description: "Hold back the watch events of one kind, and restart the controller on an old view of the cluster.",
    cases: Cases::Traced(|trace, _| variants(trace)),
    script: |case| Box::pin(run(case)),
};

/// A lag begins with a write that the operator expects to see in its cache: the first of each sort to a watched kind.
fn variants(trace: &Trace) -> Variants {
    trace.no_proxy.clone().map_or(Ok(()), Err)?;
    let writes = || trace.points.iter().filter_map(|point| Some((point, point.written.as_ref()?)));
    let (mut variants, mut sorts) = (Vec::new(), BTreeSet::new());
    for (point, written) in writes().filter(|(_, written)| trace.watched.contains(&written.resource)) {
        let is_creation = point.phase == Phase::Creation;
        // The garbage collector needs no cache of the operator to find a dependent that has an owner reference.
        let needs_cleanup = is_creation && written.verb == "create" && !written.has_owner_reference;
        let ways =
            [(Way::Only, true), (Way::Unseen, needs_cleanup), (Way::Midway, !is_creation && written.is_release())];
        for (index, (way, _)) in ways.into_iter().enumerate().filter(|(_, (_, applies))| *applies) {
            if sorts.insert((is_creation, &written.resource, &written.verb, written.is_owner, index)) {
                variants.push(Variant::at(point, way));
            }
        }
    }
    variants.extend((!trace.watched.is_empty()).then(|| Variant::of(Way::Deletion)));
    variants.extend(writes().any(|(_, written)| written.is_release()).then(|| Variant::of(Way::BackInTime)));
    unless_empty(variants, "the operator watches nothing, and its owner is never terminating")
}

async fn run(case: &mut Case<'_>) -> Flow {
    match case.variant.way {
        Way::BackInTime => back_in_time(case).await,
        Way::Deletion => {
            let owner = case.create_owner().await?;
            case.delete_unseen(&owner).await?;
            finish_cleanup(case, &owner).await
        }
        _ if case.variant.is_in(Phase::Creation) => lag_in_creation(case).await,
        _ => lag_in_cleanup(case).await,
    }
}

fn written<'c>(case: &'c Case) -> Option<&'c Written> {
    case.variant.point.as_ref()?.written.as_ref()
}

async fn lag_in_creation(case: &mut Case<'_>) -> Flow {
    let owner = case.lag_from_point(Staleness::Lag).await?;
    case.let_operator_act().await?;
    if case.variant.way == Way::Unseen {
        case.delete(&owner, Propagation::Background).await?;
        return finish_cleanup(case, &owner).await;
    }
    if written(case).is_some_and(|written| !written.is_owner) {
        // One more reconcile, whose cache still lacks what the last one made.
        case.nudge(&owner).await?;
        case.let_operator_act().await?;
    }
    case.catch_up().await?;
    if case.shows_ready(&owner) != Some(true) {
        case.nudge(&owner).await?;
    }
    case.await_recovery(&owner).await?;
    case.note_duplicates().await?;
    case.delete_and_await_cleanup(&owner).await
}

async fn lag_in_cleanup(case: &mut Case<'_>) -> Flow {
    let is_midway = case.variant.way == Way::Midway;
    let owner = case.lag_from_point(if is_midway { Staleness::LagUntilNextRequest } else { Staleness::Lag }).await?;
    if is_midway {
        case.let_operator_act().await?;
        if case.is_view_stale() {
            finish_cleanup(case, &owner).await?;
            return Err(Stop::Inapplicable("the operator made no request after it had released the owner".to_owned()));
        }
    }
    finish_cleanup(case, &owner).await
}

/// Lets the operator act on its stale view of a deleted owner, and then on the true one.
async fn finish_cleanup(case: &mut Case<'_>, owner: &Owner) -> Flow {
    if case.is_view_stale() {
        case.let_operator_act().await?;
    }
    case.catch_up().await?;
    if case.current(&owner.uid).is_some() {
        // It may be backing off from the errors that its stale view has caused.
        case.nudge(owner).await?;
    } else if case.variant.way == Way::Only && written(case).is_some_and(Written::is_release) {
        // A reconcile that began on the stale view may be waiting for something, with no request.
        case.within(case.settling_time(), || case.named(&owner.name).is_some()).await;
    }
    case.await_cleanup().await
}

async fn back_in_time(case: &mut Case<'_>) -> Flow {
    case.require_old_lists_of(&case.sample.owner.object.reference()).await?;
    let mut manifest = case.set_up_sample().await?;
    let first = case.create_ready(manifest.clone()).await?;
    case.delete_and_await_cleanup(&first).await?;
    let versions = case.terminating_versions(&first).await?;
    if versions.is_empty() {
        return Err(Stop::Doubt("the owner went at once this time, so no view has it terminating".to_owned()));
    }

    manifest["metadata"]["name"] = first.name.name.as_str().into();
    let successor = case.create(manifest).await?;
    case.await_second_owner(&successor).await?;
    let kinds = case.ask(|model| model.kinds_at(model.end())).await?;
    for version in versions {
        case.restart_in_the_past(&first, version).await?;
        case.catch_up().await?;
    }
    case.await_successor(&successor, kinds).await?;
    case.delete_and_await_cleanup(&successor).await
}
