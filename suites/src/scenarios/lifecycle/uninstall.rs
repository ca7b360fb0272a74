use std::time::Duration;

use orphanproof_harness::config::{Config, InstallStep};
use orphanproof_harness::kube::object::Object;

use super::health;
use crate::case::{Case, Checkpoint, Flow, Propagation, Stop};
use crate::model::Model;
use crate::plan::{Start, Variant, Variants, Way};
use crate::scenarios::{Cases, Profile, Scenario};

pub const SCENARIO: Scenario = Scenario {
    id: "uninstall",
    profile: Profile::Lifecycle,
    description: "Uninstall as shipped, compare with the cluster before the install, and install again.",
    cases: Cases::Declared(|config, _| variants(config)),
    script: |case| Box::pin(run(case)),
};

fn variants(config: &Config) -> Variants {
    let install = &config.operator.install;
    if install.is_empty() {
        return Err(Stop::Skip("the operator was already installed, so there is no uninstall to run".to_owned()));
    }
    if install.iter().any(|step| matches!(step, InstallStep::Command { uninstall: None, .. })) {
        return Err(Stop::Skip("an install command has no `uninstall`".to_owned()));
    }
    Ok([Way::Clean, Way::LiveOwners].map(|way| Variant { start: Start::Bare, ..Variant::of(way) }).into())
}

async fn run(case: &mut Case<'_>) -> Flow {
    case.install().await?;
    if case.variant.way == Way::LiveOwners {
        return with_live_owners(case).await;
    }
    // An uninstall must remove late start-up work too.
    case.let_pass(case.timeouts().late_work, case.session.controllers_started, "late start-up work").await;
    case.create_and_delete().await?;
    remove_served_needs(case).await?;
    case.uninstall().await?;
    case.await_checkpoint(Checkpoint::Uninstall, Duration::ZERO).await?;
    health::check(case).await?;
    case.install().await?;
    case.create_and_delete().await
}

/// A need of one of the operator's own kinds is a live owner too. So may any need be, if the operator has made something
/// with no owner since it came.
async fn remove_served_needs(case: &mut Case<'_>) -> Flow {
    let serves_some = await_work_for_needs(case).await?;
    let mut needs = std::mem::take(&mut case.needs);
    needs.retain(|(_, need)| serves_some || case.session.is_of_the_operators_kinds(&need.reference()));
    for (uid, need) in needs.iter().rev() {
        let refusal = case.remove(&need.reference(), uid, Propagation::Background, Vec::new()).await?;
        refusal.map_or(Ok(()), Err)?;
        case.await_cleanup().await?;
    }
    if !needs.is_empty() {
        // What the operator made for these needs is no owner's footprint, so nothing has waited for it.
        let made = case.ask(|model| Vec::from_iter(model.made_for_needs().map(|it| it.uid().to_owned()))).await?;
        case.within(case.timeouts().cleanup, || made.iter().all(|uid| case.current(uid).is_none())).await;
    }
    Ok(())
}

/// Gives the needs the time for delayed work. Returns whether the operator has made anything for them.
async fn await_work_for_needs(case: &Case<'_>) -> Flow<bool> {
    let made_at = |model: &Model| model.created_needs().last().map(|need| model.millis_at(need.first().at));
    let Some(made_at) = case.ask(made_at).await? else { return Ok(false) };
    let age = Duration::from_millis(case.session.millis_now().saturating_sub(made_at));
    let has_work = |model: &Model| model.made_for_needs().next().is_some();
    case.wait_until("the needs get delayed work", case.settling_time().saturating_sub(age), has_work).await?;
    case.ask(has_work).await
}

async fn with_live_owners(case: &mut Case<'_>) -> Flow {
    let owner = case.create_owner().await?;
    if !case.config().lifecycle.uninstall_with_live_owners {
        let reason = "the configuration does not promise `lifecycle.uninstallWithLiveOwners`. \
                      Tell users to delete theirs first, or do that in a pre-delete hook.";
        case.tolerate_everything(reason);
    }
    case.uninstall().await?;
    case.settle().await;
    case.checkpoint(Checkpoint::Survival).await?;
    // An owner that the uninstall spared is deleted by its user sooner or later.
    if let Some(refusal) = case.try_delete(&owner, Propagation::Background).await? {
        case.record_failure(owner.name, format!("the owner cannot be deleted: {refusal}"));
    }
    case.await_checkpoint(Checkpoint::Uninstall, Duration::ZERO).await
}
