use super::upgrade::delete_on;
use crate::scenarios::{Cases, Profile, Scenario, Variant};
use crate::session::CURRENT;
use crate::{Case, Flow};

pub const SCENARIO: Scenario = Scenario {
    id: "downgrade",
    profile: Profile::Lifecycle,
    description: "Create or reconcile the owner on this release, and delete it on a previous one.",
    cases: Cases::Releases(|| vec![Variant::keyed("live"), Variant::keyed("down"), Variant::keyed("round-trip")]),
    script: |case| Box::pin(run(case)),
};

// Every path starts on the previous release, since a rollback needs something to go back to.
async fn run(case: &mut Case<'_>) -> Flow {
    let previous = case.session.release;
    case.announce(previous);
    let owner = if case.variant.key == "round-trip" {
        let owner = case.create_owner().await?;
        case.carry_over_to(CURRENT).await?;
        owner
    } else {
        case.switch_to(CURRENT).await?;
        case.create_owner().await?
    };
    delete_on(case, &owner, previous).await
}
