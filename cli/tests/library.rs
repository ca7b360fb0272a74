//! The example of `docs/library.md`, and other scenarios of a user's own, on the reference operator.

mod desk;

use desk::{Desk, in_repository};
use orphanproof_fixtures::{Project, Switch};
use orphanproof_harness::kube::api::{Api, NODE_AGENT};
use orphanproof_harness::kube::object::Object;
use serde_json::json;

// Example begins.
use std::path::Path;

use orphanproof_suites::outcome::{Outcome, Verdict};
use orphanproof_suites::scenarios::Scenario;
use orphanproof_suites::{Case, Config, Flow, Options, Propagation};

async fn moved_in_outage(case: &mut Case<'_>) -> Flow {
    let owner = case.create_owner().await?;
    case.stop_controllers().await?;
    case.change(&owner, &serde_json::json!({"spec": {"zone": "west"}})).await?;
    case.delete(&owner, Propagation::Background).await?;
    case.start_controllers().await?;
    case.await_cleanup().await
}

async fn judge(config: &Path) -> Outcome {
    let mut options = Options::default();
    options.scenarios = vec!["delete".into()];
    options.custom = vec![Scenario::new("moved", "Move it in an outage.", |case| Box::pin(moved_in_outage(case)))];
    orphanproof_suites::run(&Config::load(config).unwrap(), &options).await.unwrap().outcome
}
// Example ends.

#[tokio::test]
#[ignore = "live run; ci/nightly runs it"]
async fn a_correct_operator_passes() {
    let outcome = judge(&Desk::with_project().path("orphanproof.yaml")).await;
    assert_eq!(outcome.verdict(), Verdict::Pass, "{outcome:#?}");
    assert_eq!(outcome.cases.len(), 3);
}

#[tokio::test]
async fn the_rules_judge_a_custom_scenario() {
    let timeouts = Some("{cleanup: 4s}".into());
    let desk = Desk::with(Project { switches: vec![Switch::ForgetsOldRoute], timeouts, ..Project::default() });
    let outcome = judge(&desk.path("orphanproof.yaml")).await;
    let [delete, _, moved] = &outcome.cases[..] else { panic!("{outcome:#?}") };
    assert_eq!((delete.verdict, moved.verdict), (Verdict::Pass, Verdict::Fail), "{outcome:#?}");
    assert_eq!((&*moved.findings[0].rule, &*moved.findings[0].object.kind), ("orphaned", "ClusterRoute"));
}

/// Ends with a component of the cluster that creates ConfigMaps faster than a reset can remove them.
async fn leaves_a_writer(case: &mut Case<'_>) -> Flow {
    let owner = case.create_owner().await?;
    let config_map = |metadata| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
    let own = config_map(json!({"name": "own", "namespace": owner.name.namespace}));
    assert_eq!(case.get(&own.reference()).await?, None);
    case.apply(&own).await?;
    assert!(case.get(&own.reference()).await?.is_some());
    case.delete(&owner, Propagation::Background).await?;
    case.await_cleanup().await?;

    let writer = Api::connect(case.kubeconfig(), NODE_AGENT).await?;
    let endless = config_map(json!({"generateName": "endless-", "namespace": "default"}));
    writer.create(&endless).await?;
    tokio::spawn(async move { while writer.create(&endless).await.is_ok() {} });
    Ok(())
}

#[tokio::test]
#[ignore = "live run; ci/nightly runs it"]
async fn a_reset_that_cannot_end_names_what_keeps_coming() {
    let desk = Desk::with_project();
    let mut options = Options::default();
    options.scenarios.clear();
    options.custom = vec![
        Scenario::new("writer", "Leave a writer behind.", |case| Box::pin(leaves_a_writer(case))),
        Scenario::new("moved", "Move it in an outage.", |case| Box::pin(moved_in_outage(case))),
    ];
    let config = Config::load(&desk.path("orphanproof.yaml")).unwrap();
    let outcome = orphanproof_suites::run(&config, &options).await.unwrap().outcome;
    let cause = outcome.info.broke.as_deref().unwrap_or_default();
    assert!(cause.contains("keeps creating objects such as ConfigMap default/endless-"), "{outcome:#?}");
    assert_eq!(outcome.verdict(), Verdict::Inconclusive);
}

#[test]
fn the_manual_shows_this_example() {
    let (_, rest) = include_str!("library.rs").split_once("// Example begins.\n").unwrap();
    let (example, _) = rest.split_once("// Example ends.").unwrap();
    assert!(std::fs::read_to_string(in_repository("docs/library.md")).unwrap().contains(example));
}
