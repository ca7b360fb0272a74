use std::time::Instant;

use orphanproof_harness::config::Config;

use crate::case::{Case, Checkpoint, Flow, Propagation};
use crate::plan::{Purpose, Variant, Variants, Way};
use crate::scenarios::{Cases, Scenario};

pub const SCENARIO: Scenario = Scenario {
    cases: Cases::Declared(|config, _| variants(config)),
    ..Scenario::new("delete", "Create the owner, let it settle, and delete it; and look for late work.", |case| {
        Box::pin(run(case))
    })
};

fn variants(config: &Config) -> Variants {
    let lifecycles = [Way::Only, Way::Second].map(|way| Variant { purpose: Purpose::Reference, ..Variant::of(way) });
    let late = [Way::LongLived, Way::StaysGone].map(|way| Variant { purpose: Purpose::LateWork, ..Variant::of(way) });
    Ok(lifecycles.into_iter().chain(late.into_iter().filter(|_| !config.timeouts.late_work.is_zero())).collect())
}

async fn run(case: &mut Case<'_>) -> Flow {
    match case.variant.way {
        Way::LongLived => long_lived(case).await,
        Way::StaysGone => stays_gone(case).await,
        _ => case.record_lifecycle().await,
    }
}

async fn long_lived(case: &mut Case<'_>) -> Flow {
    let manifest = case.set_up_sample().await?;
    let (owner, created) = (case.create(manifest).await?, Instant::now());
    case.await_ready(&owner).await?;
    case.let_pass(case.timeouts().late_work, created, "late work for the owner").await;
    // A touch or a restart brings forward most requeues that are longer still.
    case.nudge(&owner).await?;
    case.settle().await;
    case.restart_controllers().await?;
    case.await_takeover(&owner, "a restart").await?;
    case.delete_and_await_cleanup(&owner).await
}

/// This needs an owner of its own, since a restart drops the timers that could outlive it.
async fn stays_gone(case: &mut Case<'_>) -> Flow {
    let manifest = case.set_up_sample().await?;
    let (owner, created) = (case.create(manifest).await?, Instant::now());
    case.await_ready(&owner).await?;
    case.let_pass(case.settling_time(), created, "the operator to start its timers").await;
    case.delete(&owner, Propagation::Background).await?;
    case.await_checkpoint(Checkpoint::Cleanup, case.timeouts().late_work).await
}
