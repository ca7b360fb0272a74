use crate::case::{Case, Flow, Propagation, Role};
use crate::plan::{Variant, Way};
use crate::scenarios::{Cases, Profile, Scenario};

pub const SCENARIO: Scenario = Scenario {
    id: "recreate",
    profile: Profile::Resilience,
    description: "Delete the owner and create it under the same name, with the controller up and down.",
    cases: Cases::Declared(|_, _| Ok(vec![Variant::of(Way::Up), Variant::of(Way::Down)])),
    script: |case| Box::pin(run(case)),
};

async fn run(case: &mut Case<'_>) -> Flow {
    let mut manifest = case.set_up_sample().await?;
    let first = case.create_ready(manifest.clone()).await?;
    manifest["metadata"]["name"] = first.name.name.as_str().into();
    let kinds = case.ask(|model| model.kinds_at(model.end())).await?;

    let mut successor = None;
    if case.variant.way == Way::Down {
        case.stop_controllers().await?;
        let deleted = case.delete_in_outage(&first).await?;
        // A finalizer or a webhook keeps the name taken until the controller is back.
        if deleted && case.current(&first.uid).is_none() {
            successor = case.make(manifest.clone(), Role::Owner).await?.ok();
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

    case.await_successor(&successor, kinds).await?;
    case.delete_and_await_cleanup(&successor).await
}
