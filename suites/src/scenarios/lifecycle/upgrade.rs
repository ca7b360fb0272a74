use serde_json::Value;

use crate::case::{Case, Flow, Owner, Propagation};
use crate::plan::{CURRENT, Purpose, Variant, Way, version_of};
use crate::scenarios::{Cases, Profile, Scenario};

pub const SCENARIO: Scenario = Scenario {
    id: "upgrade",
    profile: Profile::Lifecycle,
    description: "Create the owner on a previous release, and delete it on this one.",
    cases: Cases::Releases(variants),
    script: |case| Box::pin(run(case)),
};

fn variants() -> Vec<Variant> {
    let alone = [Way::Alone, Way::AloneSecond].map(|way| Variant { purpose: Purpose::Reference, ..Variant::of(way) });
    alone.into_iter().chain([Way::Live, Way::Down].map(Variant::of)).collect()
}

async fn run(case: &mut Case<'_>) -> Flow {
    let previous = case.session.release;
    case.announce(previous);
    if case.variant.purpose == Purpose::Reference {
        case.tolerate_everything(format!(
            "it is a defect of the previous release, {}.",
            version_of(case.config(), previous)
        ));
        return case.create_and_delete().await;
    }
    let owner = case.create_owner().await?;
    delete_on(case, &owner, CURRENT).await
}

/// Switches to `release` and deletes an owner: after the switch or, in the `down` variant, while no
/// controller runs before it. An owner that has lived through one switch is then compared with a fresh one.
pub(super) async fn delete_on(case: &mut Case<'_>, owner: &Owner, release: usize) -> Flow {
    let mut deleted = false;
    if case.variant.way == Way::Down {
        case.stop_controllers().await?;
        deleted = case.delete_in_outage(owner).await?;
        case.check_outage().await?;
    }
    let compares = case.variant.way == Way::Live;
    if compares {
        case.begin_change(owner, format!("the switch to version {}", version_of(case.config(), release)));
    }
    case.carry_over_to(release, owner).await?;
    let is_comparable = compares && !case.is_in_doubt();
    let final_state = if is_comparable { case.final_state(owner, &Value::Null).await? } else { None };
    if !deleted {
        case.delete(owner, Propagation::Background).await?;
    }
    case.await_cleanup().await?;
    let Some(fresh) = case.create_fresh(final_state, owner, true).await? else { return Ok(()) };
    case.delete_and_await_cleanup(&fresh).await
}
