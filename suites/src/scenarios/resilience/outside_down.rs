use orphanproof_harness::config::{Config, Controller, Network, Sample};

use crate::case::{Case, Flow, Propagation, Stop};
use crate::journal::Step;
use crate::plan::{Variant, Variants};
use crate::scenarios::{Cases, Profile, Scenario};

pub const SCENARIO: Scenario = Scenario {
    id: "outside-down",
    profile: Profile::Resilience,
    description: "Delete the owner while the controller has no route out of the cluster, and then bring the route back.",
    cases: Cases::Declared(variants),
    script: |case| Box::pin(run(case)),
};

const NO_WAY: &str =
    "the route can be taken only from an image or an `entrypoint` with `network: host`, on the local cluster";

fn variants(config: &Config, sample: &Sample) -> Variants {
    let has_route = |controller: &Controller| controller.run.is_none() && controller.network == Network::Host;
    match sample.probe {
        None => Err(Stop::Inapplicable("the sample has no `probe`".to_owned())),
        Some(_) if config.operator.controllers.iter().any(has_route) => Ok(vec![Variant::default()]),
        Some(_) => Err(Stop::Skip(NO_WAY.to_owned())),
    }
}

async fn run(case: &mut Case<'_>) -> Flow {
    case.session.cluster.node().ok_or_else(|| Stop::Skip(NO_WAY.to_owned()))?;
    let owner = case.create_owner().await?;
    match restart(case, true, "the route out of the cluster is taken away").await {
        // An operator that cannot start so is waiting, which is right.
        Err(Stop::Broke(_)) if case.session.cluster.breakdown().is_none() => {
            case.note("The operator did not start without a route out of the cluster.");
        }
        other => other?,
    }
    let is_deleted = case.delete_in_outage(&owner).await?;
    // An operator may give up only after some tries.
    case.until(&owner.uid, |owner| owner.is_none() || !is_deleted).await;
    case.settle().await;
    case.probe().await?;
    let needed_no_route = case.ask(|model| model.external(model.end()).is_empty()).await?;
    restart(case, false, "the route comes back").await?;
    if !is_deleted {
        case.delete(&owner, Propagation::Background).await?;
    }
    case.await_cleanup().await?;
    let reason = "the operator cleaned up outside the cluster with no route";
    if needed_no_route { Err(Stop::Inapplicable(reason.to_owned())) } else { Ok(()) }
}

/// Only new processes get another network.
async fn restart(case: &mut Case<'_>, is_cut_off: bool, what: &str) -> Flow {
    case.session.cluster.node().inspect(|node| node.set_cut_off(is_cut_off));
    case.step(Step::Fault { what: what.to_owned() });
    case.restart_controllers().await
}
