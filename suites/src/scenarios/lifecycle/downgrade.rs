use super::upgrade::delete_on;
use crate::case::{Case, Flow};
use crate::plan::{CURRENT, Variant, Way};
use crate::scenarios::{Cases, Profile, Scenario};

pub const SCENARIO: Scenario = Scenario {
    id: "downgrade",
    profile: Profile::Lifecycle,
    description: "Create or reconcile the owner on this release, and delete it on a previous one.",
    cases: Cases::Releases(|| vec![Variant::of(Way::Live), Variant::of(Way::Down), Variant::of(Way::RoundTrip)]),
    script: |case| Box::pin(run(case)),
};

// Every path starts on the previous release, since a rollback needs something to go back to.
async fn run(case: &mut Case<'_>) -> Flow {
    let previous = case.session.release;
    case.announce(previous);
    let owner = if case.variant.way == Way::RoundTrip {
        let owner = case.create_owner().await?;
        case.carry_over_to(CURRENT, &owner).await?;
        owner
    } else {
        case.switch_to(CURRENT).await?;
        case.create_owner().await?
    };
    delete_on(case, &owner, previous).await
}
