mod namesakes;

use std::collections::BTreeMap;

use orphanproof_harness::kube::object::ObjectRef;
use serde_json::Value;

use crate::case::{Case, Flow, Role, Stop};
use crate::model::Model;
use crate::model::history::key_of;
use crate::plan::{DerivedChange, Trace, UsedName, Variant, Variants, unless_empty};
use crate::reference::trace::{changes, used_names};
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
    let at_name = |used: &UsedName| Variant {
        used_name: Some(used.clone()),
        target_form: Some(used.form.clone()),
        ..Variant::about(&used.label)
    };
    // Those that set a switch to true come last, and are the likeliest to add an object.
    let switches = trace.changes.iter().rev().filter(|change| changes::is_flip(change)).take(changes::MOST_CHANGES);
    let variants = trace.names.iter().map(at_name).chain(switches.map(Variant::with_change));
    unless_empty(variants, "the operator uses no name in the cluster that a user could have taken")
}

async fn run(case: &mut Case<'_>) -> Flow {
    if let Some(change) = case.variant.derived.clone() {
        return with_a_feature_off(case, &change).await;
    }
    let used = case.variant.used_name.clone().ok_or_else(|| Stop::Skip("this case has no name".to_owned()))?;
    let UsedName { name, made, home, of_its_kind: usually, .. } = used;
    case.return_to(&home).await?;
    let manifest = case.set_up_sample().await?;
    let planted =
        case.plant(&name, made.as_ref(), if made.is_some() { Role::AtOwnName } else { Role::AtUnmadeName }).await?;
    let (owner, is_finished) = case.create_beside(manifest, &name).await?;
    let of_its_kind = case.dependents(&owner).await?.iter().filter(|(_, other)| other.same_kind(&name)).count();
    case.delete_and_await_cleanup(&owner).await?;
    let has_own = made.is_some() && is_finished && of_its_kind >= usually;
    let uses_another = has_own || (made.is_none() && case.has_missed_a_name_like(&name).await?);
    if uses_another && !case.has_operator_touched(&planted).await? {
        return Err(Stop::Inapplicable(format!("the operator gives each owner's {} another name", name.kind)));
    }
    Ok(())
}

/// A name that the operator looks up in its cache makes no request. So a first owner has a feature both on and off, and
/// a second one, with the feature off, meets a user's objects at the names that only the feature uses.
async fn with_a_feature_off(case: &mut Case<'_>, change: &DerivedChange) -> Flow {
    let mut manifest = case.set_up_sample().await?;
    let first = case.create_ready(manifest.clone()).await?;
    let before = case.ask(live_names).await?;
    case.tolerate_everything(format!("the change `{}` was derived from the sample.", change.name));
    match case.change(&first, &change.patch).await {
        Err(Stop::Doubt(refusal)) => return Err(Stop::Inapplicable(refusal)),
        other => other?,
    }
    case.await_change(&first).await?;
    let after = case.ask(live_names).await?;
    let is_switched_on = after.keys().any(|name| !before.contains_key(name));
    let (mut names, off) = if is_switched_on { (after, before) } else { (before, after) };
    names.retain(|name, _| !off.contains_key(name));
    case.delete_and_await_cleanup(&first).await?;
    let Some(name) = names.keys().next() else {
        return Err(Stop::Inapplicable(format!("the change {} adds and removes no object", change.name)));
    };
    case.clear_findings().await?;
    for (name, made) in &names {
        case.plant(name, made.as_ref(), Role::AtUnmadeName).await?;
    }
    if !is_switched_on {
        json_patch::merge(&mut manifest, &change.patch);
    }
    let (owner, _) = case.create_beside(manifest, name).await?;
    case.delete_and_await_cleanup(&owner).await
}

fn live_names(model: &Model) -> BTreeMap<ObjectRef, Option<Value>> {
    let is_live = |name: &ObjectRef| model.with_key(key_of(name)).any(|history| history.is_live(model.end()));
    used_names::created(model).filter(|(name, _)| is_live(name)).collect()
}
