use orphanproof_harness::config::{Promise, Sample};
use orphanproof_harness::fault::Answer;
use orphanproof_harness::object::Object;

use crate::evidence::Evidence;
use crate::journal::{Role, Step};
use crate::points::{Phase, Trace};
use crate::scenarios::{Cases, Profile, Scenario, Variant, Variants};
use crate::{Case, Flow, Owner, Propagation, Stop};

pub const SCENARIO: Scenario = Scenario {
    id: "early-delete",
    profile: Profile::Resilience,
    description: "Delete the owner between each two writes of creation, and when it can never be ready.",
    cases: Cases::Traced(variants),
    script: |case| Box::pin(run(case)),
};

fn variants(trace: &Trace, sample: &Sample) -> Variants {
    let never_ready = (sample.never_ready.is_some() || !sample.needs.is_empty()).then(|| Variant::keyed("never-ready"));
    // With no injector there are no points, and `at-once` stays in the report, as skipped.
    let creation = trace.writes().into_iter().flatten().filter(|point| point.phase == Phase::Creation);
    let writes = creation.map(|point| Variant::at(point, ""));
    Ok([Variant::keyed("at-once")].into_iter().chain(writes).chain(never_ready).collect())
}

async fn run(case: &mut Case<'_>) -> Flow {
    if case.variant.key == "never-ready" {
        return never_ready(case).await;
    }
    case.injector()?;
    let manifest = case.stage().await?;
    let owner = if case.variant.key == "at-once" {
        case.injector()?.hold();
        let owner = case.create(manifest).await?;
        if !case.injector()?.await_held(case.timeouts().ready).await {
            return Err(Stop::Doubt("the operator wrote nothing that could be held".to_owned()));
        }
        owner
    } else {
        let injection = case.arm(&manifest.reference(), Answer::AdmitLast)?;
        let owner = case.create(manifest).await?;
        case.await_fault(&injection, "the owner is deleted after this write").await?;
        // After the last write there is no next one to wait for.
        case.injector()?.await_held(case.session.pace.short()).await;
        owner
    };
    case.delete(&owner, Propagation::Background).await?;
    case.injector()?.open();
    case.await_cleanup().await
}

async fn never_ready(case: &mut Case<'_>) -> Flow {
    let owner = create_never_ready(case).await?;
    let readiness = case.shows_ready(&owner);
    case.delete(&owner, Propagation::Background).await?;
    case.await_cleanup().await?;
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

fn has_worked_for_an_owner(evidence: &Evidence) -> bool {
    let mut made = evidence.footprint.parts.iter().filter(|(_, part)| part.direct).map(|(id, _)| &evidence.lives[*id]);
    evidence.owners().any(|owner| owner.is_written_after(owner.first().at))
        || made.any(|life| !life.is("coordination.k8s.io", "Lease"))
        || evidence.additions.iter().any(|addition| addition.owner.is_some())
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
                let reason =
                    "the owner's needs never existed, and the sample does not promise `withoutNeeds: finishes`."
                        .to_owned();
                case.step(Step::Lenient { reason, everything: false });
            }
            case.home().await?;
            if case
                .api()
                .resource(case.sample.owner.object.text("/apiVersion"), case.sample.owner.object.kind())
                .await
                .is_err()
            {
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
    case.rest(case.session.pace.learning()).await;
    Ok(owner)
}

#[cfg(test)]
mod tests {
    use orphanproof_harness::record::Party::Operator;
    use rstest::rstest;
    use serde_json::json;

    use super::*;
    use crate::judge::tests::{Story, object};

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
        assert!(!has_worked_for_an_owner(&Evidence::of(&story.journal)));
        match work {
            "status" => story.edit(Operator, web, json!({"status": {"phase": "Waiting"}})),
            "entry" => story.edit(Operator, ports, json!({"data": {"web": "8080"}})),
            _ => _ = story.create(Operator, object("ConfigMap", "ns/web")),
        }
        assert!(has_worked_for_an_owner(&Evidence::of(&story.journal)));
    }
}
