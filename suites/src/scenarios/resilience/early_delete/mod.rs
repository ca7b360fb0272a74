mod quota;

use std::collections::BTreeSet;

use orphanproof_harness::config::{Promise, Sample};
use orphanproof_harness::fault::Answer;
use orphanproof_harness::kube::object::Object;

use crate::case::{Case, Flow, Owner, Propagation, Quiet, Role, Stop};
use crate::plan::{Phase, Trace, Variant, Variants, Way};
use crate::scenarios::{Cases, Profile, Scenario};

pub const SCENARIO: Scenario = Scenario {
    id: "early-delete",
    profile: Profile::Resilience,
    description: "Delete the owner between each two writes of creation, when a dependent is refused, and when it is never ready.",
    cases: Cases::Traced(variants),
    script: |case| Box::pin(run(case)),
};

fn variants(trace: &Trace, sample: &Sample) -> Variants {
    let never_ready = (sample.never_ready.is_some() || !sample.needs.is_empty()).then(|| Variant::of(Way::NeverReady));
    // With no injector there are no points, and `at-once` stays in the report to say why.
    let creation = || trace.writes().into_iter().flatten().filter(|point| point.phase == Phase::Creation);
    let writes = creation().map(|point| Variant::at(point, Way::Only));
    let mut kinds = BTreeSet::new();
    let refusals = creation().filter_map(|point| {
        let kind = point.name.strip_prefix("create-")?.split('-').next().filter(|kind| kinds.insert(*kind))?;
        Some(Variant { name: format!("refused-{kind}"), subject: kind.to_owned(), ..Variant::at(point, Way::Refused) })
    });
    Ok([Variant::of(Way::AtOnce)].into_iter().chain(writes).chain(refusals).chain(never_ready).collect())
}

async fn run(case: &mut Case<'_>) -> Flow {
    if case.variant.way == Way::NeverReady {
        return never_ready(case).await;
    }
    if case.variant.way == Way::Refused {
        return refused(case).await;
    }
    case.injector()?;
    let manifest = case.stage().await?;
    let owner = if case.variant.way == Way::AtOnce {
        case.injector()?.hold();
        let owner = case.create(manifest).await?;
        if !case.injector()?.await_held(case.timeouts().ready).await {
            return Err(Stop::Doubt("the operator wrote nothing that could be held".to_owned()));
        }
        owner
    } else {
        let trap = case.arm(&manifest.reference(), Answer::AdmitLast)?;
        let owner = case.create(manifest).await?;
        case.await_fault(&trap, "the owner is deleted after this write").await?;
        // After the last write there is no next one to wait for.
        case.injector()?.await_held(case.length_of(Quiet::Brief)).await;
        owner
    };
    case.delete(&owner, Propagation::Background).await?;
    case.injector()?.open();
    case.await_cleanup().await
}

async fn refused(case: &mut Case<'_>) -> Flow {
    let manifest = case.stage().await?;
    let quota = case.refuse_creates(&case.variant.subject)?;
    let owner = case.create(manifest).await?;
    case.await_refusal(&quota).await?;
    // The operator may go on with what does not depend on the refused object.
    case.rest(Quiet::Brief).await;
    quota.spare_the_cleanup();
    case.delete(&owner, Propagation::Background).await?;
    case.await_cleanup().await?;
    if case.has_missed_deadline() {
        case.excuse_silence(&quota);
    }
    Ok(())
}

async fn never_ready(case: &mut Case<'_>) -> Flow {
    let owner = create_never_ready(case).await?;
    let readiness = case.shows_ready(&owner);
    case.delete(&owner, Propagation::Background).await?;
    case.await_cleanup().await?;
    let is_touched = case.has_operator_worked().await?;
    match (readiness, &case.sample.never_ready) {
        (Some(true), Some(_)) => Err(Stop::Doubt("the owner became ready in spite of `neverReady`".to_owned())),
        (Some(true), None) => {
            Err(Stop::Skip("the owner becomes ready without its needs; give the sample a `neverReady`".to_owned()))
        }
        _ if !is_touched => Err(Stop::Skip("the operator writes nothing for such an owner, which is safe".to_owned())),
        (None, _) => {
            Err(Stop::Skip("the owner does not say whether it is ready; give the sample a `ready`".to_owned()))
        }
        (Some(false), _) => Ok(()),
    }
}

async fn create_never_ready(case: &mut Case<'_>) -> Flow<Owner> {
    let manifest = match case.sample.never_ready.clone() {
        Some(patch) => {
            let mut manifest = case.stage().await?;
            json_patch::merge(&mut manifest, &patch);
            manifest
        }
        None => {
            if case.sample.without_needs != Some(Promise::Finishes) {
                case.tolerate_hangs(
                    "the owner's needs never existed, and the sample does not promise `withoutNeeds: finishes`.",
                );
            }
            case.sample_namespace().await?;
            if !case.is_served(&case.sample.owner.object).await {
                return Err(Stop::Skip("the owner's kind does not exist without its needs".to_owned()));
            }
            case.stage_alone().await?
        }
    };
    let owner = match case.make(manifest, Role::Owner).await {
        Err(refusal) if refusal.code.is_some() => {
            return Err(Stop::Skip(format!("such an owner is refused, which is safe: {refusal}")));
        }
        other => other?,
    };
    case.rest(Quiet::OpenEnded).await;
    Ok(owner)
}
