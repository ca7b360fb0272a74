use crate::scenarios::{Cases, Profile, Scenario, Variant};
use crate::session::CURRENT;
use crate::{Case, Flow, Propagation};

pub const SCENARIO: Scenario = Scenario {
    id: "upgrade",
    profile: Profile::Lifecycle,
    description: "Create the owner on a previous release, and delete it on this one.",
    cases: Cases::Releases(|| vec![Variant::keyed("live"), Variant::keyed("down")]),
    script: |case| Box::pin(run(case)),
};

async fn run(case: &mut Case<'_>) -> Flow {
    case.announce(case.session.release);
    let owner = case.create_owner().await?;
    delete_on(case, &owner, CURRENT).await
}

/// Switches to `release` and deletes an owner: after the switch or, in the `down` variant, while no
/// controller runs before it.
pub(super) async fn delete_on(case: &mut Case<'_>, owner: &crate::Owner, release: usize) -> Flow {
    let mut deleted = false;
    if case.variant.key == "down" {
        case.stop_controllers().await?;
        deleted = case.delete_in_outage(owner).await?;
        case.check_outage().await?;
    }
    case.carry_over_to(release).await?;
    if !deleted {
        case.delete(owner, Propagation::Background).await?;
    }
    case.await_cleanup().await
}
