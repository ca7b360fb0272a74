use orphanproof_harness::config::InstallStep;
use orphanproof_harness::object::Object;

use super::health;
use crate::journal::{Look, Step};
use crate::scenarios::core::delete;
use crate::scenarios::{Cases, Profile, Scenario, Start, Variant, Variants};
use crate::session::Setup;
use crate::{Case, Flow, Propagation, Stop};

pub const SCENARIO: Scenario = Scenario {
    id: "uninstall",
    profile: Profile::Lifecycle,
    description: "Uninstall as shipped, compare with the cluster before the install, and install again.",
    cases: Cases::Declared(|setup, _| variants(setup)),
    script: |case| Box::pin(run(case)),
};

fn variants(setup: &Setup) -> Variants {
    let install = &setup.config.operator.install;
    if install.is_empty() {
        return Err("the operator was already installed, so there is no uninstall to run".to_owned());
    }
    if install.iter().any(|step| matches!(step, InstallStep::Command { uninstall: None, .. })) {
        return Err("an install command has no `uninstall`".to_owned());
    }
    Ok(["clean", "live-owners"].map(|key| Variant { start: Start::Bare, ..Variant::keyed(key) }).into())
}

async fn run(case: &mut Case<'_>) -> Flow {
    case.install().await?;
    if case.variant.key == "live-owners" {
        return with_live_owners(case).await;
    }
    delete::run(case).await?;
    remove_custom_needs(case).await?;
    case.uninstall().await?;
    let outcome = case.await_look(Look::Uninstall).await;
    if matches!(outcome, Ok(()) | Err(Stop::Overdue)) {
        health::check(case).await?;
    }
    outcome?;
    case.install().await?;
    delete::run(case).await
}

/// A need of one of the operator's own kinds is a live owner too.
async fn remove_custom_needs(case: &mut Case<'_>) -> Flow {
    let mut removed = false;
    for (uid, need) in std::mem::take(&mut case.needs).into_iter().rev() {
        if case.session.kinds_installed.contains(&format!("{}.{}", need.kind(), need.group())) {
            let refusal = case.remove(&need.reference(), &uid, Propagation::Background, Vec::new()).await?;
            refusal.map_or(Ok(()), Err)?;
            removed = true;
            case.await_cleanup().await?;
        }
    }
    if !removed {
        return Ok(());
    }
    // What the operator made for these needs is no owner's footprint, so nothing has waited for it.
    let made =
        case.ask(|evidence| evidence.made_for_needs().map(|life| life.uid().to_owned()).collect::<Vec<_>>()).await?;
    let recorder = &case.session.recorder;
    recorder.until(case.timeouts().cleanup, || !made.iter().any(|uid| recorder.exists(uid))).await;
    Ok(())
}

async fn with_live_owners(case: &mut Case<'_>) -> Flow {
    let owner = case.create_owner().await?;
    if !case.session.setup.config.lifecycle.uninstall_with_live_owners {
        let reason = "the configuration does not promise an uninstall with live owners. \
                      Tell users to delete theirs first, or do that in a pre-delete hook.";
        case.step(Step::Lenient { reason: reason.to_owned(), everything: true });
    }
    case.uninstall().await?;
    case.settle().await;
    case.look(Look::Survival).await?;
    // An owner that the uninstall spared is deleted by its user sooner or later.
    if let Some(refusal) = case.try_delete(&owner, Propagation::Background).await? {
        case.step(Step::Unhealthy { object: owner.name, cause: format!("the owner cannot be deleted: {refusal}") });
    }
    case.await_look(Look::Uninstall).await
}
