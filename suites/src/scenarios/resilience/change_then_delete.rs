use orphanproof_harness::config::Sample;
use serde_json::{Value, json};

use crate::case::{Case, Flow, Owner, Propagation, Stop};
use crate::plan::{DerivedChange, Trace, Variant, Variants, pauses};
use crate::reference::trace::changes::MOST_CHANGES;
use crate::scenarios::{Cases, Profile, Scenario};

pub const SCENARIO: Scenario = Scenario {
    id: "change-then-delete",
    profile: Profile::Resilience,
    description: "Apply each declared or derived change, delete the owner, and compare it with a fresh one.",
    cases: Cases::Traced(variants),
    script: |case| Box::pin(run(case)),
};

fn variants(trace: &Trace, sample: &Sample) -> Variants {
    let declared = sample.changes.iter().map(|change| Variant::about(&change.name));
    let mut undeclared = trace.changes.iter().filter(|it| sample.changes.iter().all(|change| change.patch != it.patch));
    let mut derived: Vec<_> = undeclared.by_ref().take(MOST_CHANGES).map(Variant::with_change).collect();
    let names = Vec::from_iter(undeclared.map(|change| change.name.as_str())).join(", ");
    if !names.is_empty() {
        let note = format!("More changes could be derived than are tried. Declare those that matter of: {names}.");
        derived[0].note = Some(note);
    }
    derived.retain(|variant| sample.changes.iter().all(|change| change.name != variant.name));
    let variants = Some(Vec::from_iter(declared.chain(derived))).filter(|variants| !variants.is_empty());
    variants.ok_or_else(|| Stop::Skip("the sample declares no `changes`, and none could be derived".to_owned()))
}

async fn run(case: &mut Case<'_>) -> Flow {
    if let Some(change) = case.variant.derived.clone() {
        return derived(case, &change).await;
    }
    let change = case.sample.changes.iter().find(|change| change.name == case.variant.subject).cloned();
    let change = change.ok_or_else(|| Stop::Skip("the sample has no such change".to_owned()))?;
    let owner = case.create_owner().await?;
    if !apply(case, &owner, &change.name, &change.patch).await? {
        return Err(Stop::Doubt(format!("the change {} altered nothing; does the CRD know its fields?", change.name)));
    }
    delete_and_compare(case, &owner, &change.patch, change.lift.as_ref()).await
}

async fn derived(case: &mut Case<'_>, change: &DerivedChange) -> Flow {
    let DerivedChange { name, patch } = change;
    case.variant.note.take().into_iter().for_each(|note| case.note(note));
    let owner = case.create_owner().await?;
    case.tolerate_everything(format!(
        "the change was derived from the sample. To declare it, give the sample `changes: [{}]`.",
        json!({"name": name, "patch": patch})
    ));
    match apply(case, &owner, name, patch).await {
        Ok(true) => {}
        Ok(false) => return Err(Stop::Inapplicable(format!("the change {name} altered nothing"))),
        Err(Stop::Doubt(refusal)) => return Err(Stop::Inapplicable(refusal)),
        Err(other) => return Err(other),
    }
    delete_and_compare(case, &owner, patch, None).await?;
    match case.ask(|model| model.has_altered_footprint(&owner.uid)).await? {
        true => Ok(()),
        false => Err(Stop::Inapplicable(format!("the change {name} neither adds an object nor makes one needless"))),
    }
}

/// Returns whether the owner is different afterwards.
async fn apply(case: &mut Case<'_>, owner: &Owner, name: &str, patch: &Value) -> Flow<bool> {
    let before = case.get(&owner.name).await?;
    case.begin_change(owner, format!("the change `{name}`"));
    case.change(owner, patch).await?;
    Ok(case.get(&owner.name).await? != before)
}

async fn delete_and_compare(case: &mut Case<'_>, owner: &Owner, patch: &Value, lift: Option<&Value>) -> Flow {
    let has_finished = case.await_change(owner).await?;
    let final_state = if pauses(patch) {
        case.note("`surplus` was not judged, since a paused owner keeps what one that is created paused never gets.");
        None
    } else {
        case.final_state(owner, patch).await?
    };
    delete(case, owner, lift).await?;
    let Some(fresh) = case.create_fresh(final_state, owner, has_finished).await? else { return Ok(()) };
    if let Some(lift) = lift {
        case.change(&fresh, lift).await?;
    }
    case.delete_and_await_cleanup(&fresh).await
}

async fn delete(case: &mut Case<'_>, owner: &Owner, lift: Option<&Value>) -> Flow {
    let Some(lift) = lift else { return case.delete_and_await_cleanup(owner).await };
    let refused = case.try_delete(owner, Propagation::Background).await?.is_some();
    case.settle().await;
    if case.current(&owner.uid).is_none() {
        case.note(format!("The change {} is declared to block deletion, and did not.", case.variant.subject));
    }
    case.change(owner, lift).await?;
    if refused {
        case.delete(owner, Propagation::Background).await?;
    }
    case.await_cleanup().await
}
