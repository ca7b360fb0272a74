use orphanproof_harness::config::Sample;

use crate::driver::{Case, Flow, Propagation, Stop};
use crate::plan::{NotRun, Variant, Variants};
use crate::scenarios::{Cases, Profile, Scenario};

pub const SCENARIO: Scenario = Scenario {
    id: "change-then-delete",
    profile: Profile::Resilience,
    description: "Apply each change that the sample declares, and then delete the owner.",
    cases: Cases::Declared(|_, sample| variants(sample)),
    script: |case| Box::pin(run(case)),
};

fn variants(sample: &Sample) -> Variants {
    if sample.changes.is_empty() {
        return Err(NotRun::skipped("the sample declares no `changes`"));
    }
    Ok(sample.changes.iter().map(|change| Variant::about(&change.name)).collect())
}

async fn run(case: &mut Case<'_>) -> Flow {
    let change = case.sample.changes.iter().find(|change| change.name == case.variant.subject).cloned();
    let change = change.ok_or_else(|| Stop::Skip("the sample has no such change".to_owned()))?;
    let owner = case.create_owner().await?;
    let before = case.get(&owner.name).await?;
    case.change(&owner, &change.patch).await?;
    if case.get(&owner.name).await? == before {
        return Err(Stop::Doubt(format!("the change {} altered nothing; does the CRD know its fields?", change.name)));
    }
    case.await_change(&owner).await?;
    let Some(lift) = change.lift else {
        case.delete(&owner, Propagation::Background).await?;
        return case.await_cleanup().await;
    };
    let refused = case.try_delete(&owner, Propagation::Background).await?.is_some();
    case.settle().await;
    if case.current(&owner.uid).is_none() {
        case.note(format!("The change {} is declared to block deletion, and did not.", change.name));
    }
    case.change(&owner, &lift).await?;
    if refused {
        case.delete(&owner, Propagation::Background).await?;
    }
    case.await_cleanup().await
}
