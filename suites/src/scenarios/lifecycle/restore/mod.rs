mod backup;

use crate::case::{Case, Flow, Stop};
use crate::plan::Variant;
use crate::scenarios::{Cases, Profile, Scenario};

pub const SCENARIO: Scenario = Scenario {
    id: "restore",
    profile: Profile::Lifecycle,
    description: "Bring the owner and its footprint back as a backup tool does, start the controllers, and delete.",
    cases: Cases::Declared(|_, _| Ok(vec![Variant::default()])),
    script: |case| Box::pin(run(case)),
};

async fn run(case: &mut Case<'_>) -> Flow {
    if !case.session.cluster.is_exclusive() {
        let cause = "it removes a live owner and its footprint by force, which is not done on a cluster that others \
                     use; use another cluster, or leave this scenario out";
        return Err(Stop::Doubt(cause.to_owned()));
    }
    let owner = case.create_owner().await?;
    let is_promised = case.config().lifecycle.restore_from_backup;
    if !is_promised {
        case.tolerate_everything("the configuration does not promise `lifecycle.restoreFromBackup`.");
    }
    case.stop_controllers().await?;
    let restored = case.restore(&owner).await?;
    case.start_controllers().await?;
    match case.await_adoption(&restored).await? {
        Some(state) if is_promised => {
            case.limit(format!("the operator did not finish its work after the restore: {state}"))
        }
        Some(state) => case.note(format!("After the restore, {state}.")),
        None => {}
    }
    case.delete_and_await_cleanup(&restored.owner).await
}
