mod quota;

use std::collections::BTreeSet;

use orphanproof_harness::config::{Promise, Sample};
use orphanproof_harness::fault::Answer;
use orphanproof_harness::kube::object::Object;

use crate::case::{Case, Flow, Owner, Propagation, Quiet, Role, Stop};
use crate::model::Model;
use crate::model::classify::Class;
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
    match case.variant.way {
        Way::NeverReady => never_ready(case).await,
        Way::Refused => refused(case).await,
        _ => between_writes(case).await,
    }
}

async fn between_writes(case: &mut Case<'_>) -> Flow {
    case.injector()?;
    let owner = if case.variant.way == Way::AtOnce {
        let manifest = case.set_up_sample().await?;
        case.injector()?.hold();
        let owner = case.create(manifest).await?;
        if !case.injector()?.await_held(case.timeouts().ready).await {
            return Err(Stop::Doubt("the operator wrote nothing that could be held".to_owned()));
        }
        owner
    } else {
        let (owner, trap) = case.head_for_point(Answer::AdmitLast, |_| {}).await?;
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
    let manifest = case.set_up_sample().await?;
    let quota = case.refuse_creates(&case.variant.subject)?;
    let owner = case.create(manifest).await?;
    case.await_refusal(&quota).await?;
    // The operator may go on with what does not depend on the refused object.
    case.rest(Quiet::Brief).await;
    quota.spare_the_cleanup();
    case.delete_and_await_cleanup(&owner).await?;
    if case.has_missed_deadline {
        case.excuse_silence(&quota);
    }
    Ok(())
}

async fn never_ready(case: &mut Case<'_>) -> Flow {
    let owner = create_never_ready(case).await?;
    let readiness = case.shows_ready(&owner);
    case.delete_and_await_cleanup(&owner).await?;
    let is_touched = case.ask(has_worked_for_an_owner).await?;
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
            let mut manifest = case.set_up_sample().await?;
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
            let owner = case.sample.owner.object.reference();
            if case.session.api.resource(&owner.api_version, &owner.kind).await.is_err() {
                return Err(Stop::Skip("the owner's kind does not exist without its needs".to_owned()));
            }
            case.set_up_without_needs().await?
        }
    };
    let made = case.make(manifest, Role::Owner).await?;
    let owner = made.map_err(|refusal| Stop::Skip(format!("such an owner is refused, which is safe: {refusal}")))?;
    case.rest(Quiet::OpenEnded).await;
    Ok(owner)
}

fn has_worked_for_an_owner(model: &Model) -> bool {
    model.owners().any(|owner| owner.is_written_after(owner.first().at))
        || model.footprint().any(|(history, part)| part.direct && history.class != Class::Lease)
        || model.attribution.additions.iter().any(|addition| addition.owner.is_some())
}

#[cfg(test)]
mod tests {
    use orphanproof_harness::record::Party::Operator;
    use rstest::rstest;
    use serde_json::json;

    use super::*;
    use crate::verdict::tests::{Story, object};

    #[rstest]
    #[case("status")]
    #[case("object")]
    #[case("entry")]
    fn housekeeping_is_no_work_for_an_owner(#[case] work: &str) {
        let mut story = Story::new();
        let ports = story.create(Operator, object("ConfigMap", "system/ports"));
        story.edit(Operator, ports, json!({"data": {"syncs": "1"}}));
        let web = story.owner("ns/web");
        story.create(Operator, object("Lease", "system/leader"));
        story.edit(Operator, ports, json!({"data": {"syncs": "2"}}));
        assert!(!has_worked_for_an_owner(&Model::of(&story.journal)));
        match work {
            "status" => story.edit(Operator, web, json!({"status": {"phase": "Waiting"}})),
            "entry" => story.edit(Operator, ports, json!({"data": {"web": "8080"}})),
            _ => _ = story.create(Operator, object("ConfigMap", "ns/web")),
        }
        assert!(has_worked_for_an_owner(&Model::of(&story.journal)));
    }
}
