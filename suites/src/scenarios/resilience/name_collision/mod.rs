mod namesakes;

use orphanproof_harness::teardown::infrastructure::is_volume;
use serde_json::json;

use super::inert;
use crate::case::{Case, Flow, Propagation, Role, Stop};
use crate::plan::{Trace, UsedName, Variant, Variants, unless_empty};
use crate::scenarios::{Cases, Profile, Scenario};

pub const SCENARIO: Scenario = Scenario {
    id: "name-collision",
    profile: Profile::Resilience,
    description: "Before the owner exists, plant a user's object at each name that the operator uses.",
    cases: Cases::Traced(|trace, _| variants(trace)),
    script: |case| Box::pin(run(case)),
};

/// A name has a case of its own, since an operator that stops at one collision never comes to the next.
fn variants(trace: &Trace) -> Variants {
    let variants = trace.names.iter().map(Variant::at_name);
    unless_empty(variants, "the operator uses no name that a user could have taken")
}

async fn run(case: &mut Case<'_>) -> Flow {
    let used = case.variant.used_name.clone().ok_or_else(|| Stop::Skip("this case has no name".to_owned()))?;
    let UsedName { name, made, home, of_its_kind: usually, .. } = used;
    let kind = json!({"apiVersion": name.api_version, "kind": name.kind});
    // The copy would name the same disk or snapshot as the operator's volume, and its deletion could destroy that.
    if case.may_have_infrastructure() && is_volume(&kind) {
        return Err(Stop::Skip("a volume is not planted in a cluster that may have real disks".to_owned()));
    }
    case.return_to(&home).await?;
    let manifest = case.stage().await?;
    let mut object = inert::of_any_kind(made.as_ref().unwrap_or(&kind), case.schema_of(&name).as_ref());
    object["metadata"] = json!({"name": name.name, "namespace": name.namespace});
    let planted = case.plant(object, if made.is_some() { Role::AtOwnName } else { Role::AtUnmadeName }).await?;

    let owner = match case.make(manifest, Role::Owner).await {
        Err(refusal) if refusal.code.is_some() => {
            return Err(Stop::Inapplicable(format!(
                "the owner is refused while {name} exists, which is safe: {refusal}"
            )));
        }
        other => other?,
    };
    let is_finished = case.await_attempt(&owner).await?;
    let of_its_kind = case.dependents(&owner).await?.iter().filter(|(_, other)| other.same_kind(&name)).count();
    case.tolerate_hangs(format!("the harness had planted {name}, which may lack what the cleanup reads from it."));
    case.delete(&owner, Propagation::Background).await?;
    case.await_cleanup().await?;
    let has_own = made.is_some() && is_finished && of_its_kind >= usually;
    let uses_another = has_own || (made.is_none() && case.has_missed_a_name_like(&name).await?);
    if uses_another && !case.has_operator_touched(&planted).await? {
        return Err(Stop::Inapplicable(format!("the operator gives each owner's {} another name", name.kind)));
    }
    Ok(())
}
