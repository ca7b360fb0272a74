use std::time::Instant;

use crate::journal::{Look, Step};
use crate::rules::missing_kinds;
use crate::scenarios::{Cases, Profile, Scenario, Variant};
use crate::{Case, Flow, Propagation};

pub const SCENARIO: Scenario = Scenario {
    id: "recreate",
    profile: Profile::Resilience,
    description: "Delete the owner and create it under the same name, with the controller up and down.",
    cases: Cases::Declared(|_, _| Ok(vec![Variant::keyed("up"), Variant::keyed("down")])),
    script: |case| Box::pin(run(case)),
};

async fn run(case: &mut Case<'_>) -> Flow {
    let mut manifest = case.stage().await?;
    let first = case.create(manifest.clone()).await?;
    case.await_ready(&first).await?;
    manifest["metadata"]["name"] = first.name.name.as_str().into();
    let kinds = case.ask(|evidence| evidence.kinds_at(evidence.end())).await?;

    let mut successor = None;
    if case.variant.key == "down" {
        case.stop_controllers().await?;
        let deleted = case.delete_in_outage(&first).await?;
        // A finalizer or a webhook keeps the name taken until the controller is back.
        if deleted && case.current(&first.uid).is_none() {
            successor = case.make(manifest.clone(), crate::journal::Role::Owner).await.ok();
        }
        case.start_controllers().await?;
        if !deleted {
            case.delete(&first, Propagation::Background).await?;
        }
    } else {
        case.delete(&first, Propagation::Background).await?;
    }
    let successor = match successor {
        Some(successor) => successor,
        None if case.until(&first.uid, |first| first.is_none()).await => case.create(manifest).await?,
        None => return case.await_cleanup().await,
    };

    case.step(Step::Expecting { owner: successor.uid.clone(), kinds: kinds.clone() });
    let deadline = Instant::now() + case.timeouts().ready;
    let lack = case.try_ready(&successor, case.timeouts().ready).await?;
    case.probe().await?;
    while Instant::now() < deadline
        && case.ask(|evidence| !missing_kinds(evidence, &kinds, evidence.end()).is_empty()).await?
    {
        case.settle().await;
        case.probe().await?;
    }
    case.settle().await;
    case.probe().await?;
    if let Some(lack) = lack {
        let cause = format!("the second {} {lack} (timeouts.ready)", successor.name);
        case.step(Step::Doubt { cause, undermines: false });
    }
    case.look(Look::Survival).await?;
    case.delete(&successor, Propagation::Background).await?;
    case.await_cleanup().await
}
