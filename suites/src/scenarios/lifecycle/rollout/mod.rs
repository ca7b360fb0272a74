mod pods;

use crate::case::{Case, Checkpoint, Flow, Quiet, Stop};
use crate::plan::{Variant, Way};
use crate::scenarios::{Cases, Profile, Scenario};

pub const SCENARIO: Scenario = Scenario {
    id: "rollout",
    profile: Profile::Lifecycle,
    description: "Roll the controller while the owner lives, and hand the lead to another replica during its cleanup.",
    cases: Cases::Declared(|_, _| Ok(vec![Variant::of(Way::Restart), Variant::of(Way::HandOver)])),
    script: |case| Box::pin(run(case)),
};

async fn run(case: &mut Case<'_>) -> Flow {
    if case.config().operator.install.is_empty() && !case.session.cluster.is_exclusive() {
        return Err(Stop::Skip(
            "the operator was already installed, and a rollout would change its workload".to_owned(),
        ));
    }
    if case.variant.way == Way::HandOver { hand_over(case).await } else { restart(case).await }
}

async fn restart(case: &mut Case<'_>) -> Flow {
    let owner = case.create_owner().await?;
    case.roll_controllers().await?;
    case.await_takeover(&owner, "the rollout").await?;
    case.checkpoint(Checkpoint::Survival).await?;
    case.delete_and_await_cleanup(&owner).await
}

async fn hand_over(case: &mut Case<'_>) -> Flow {
    let workloads = case.electing_controllers().await?;
    case.injector()?;
    let owner = case.create_owner().await?;
    let standby = case.add_standby(workloads).await?;
    let was_handed_over = case.hand_over_in_cleanup(&owner, standby).await?;
    // The new leader must first be through with its start-up.
    case.rest(Quiet::OpenEnded).await;
    case.await_cleanup().await?;
    let reason = "the operator's cleanup has no write in the middle of which the lead could change";
    was_handed_over.then_some(()).ok_or_else(|| Stop::Inapplicable(reason.to_owned()))
}
