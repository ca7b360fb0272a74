//! The example of `docs/library.md`, on the reference operator.

mod desk;

use std::path::Path;

use desk::{Desk, in_repository};
use orphanproof_fixtures::{Project, Switch};

// Example begins.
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
    assert_eq!(outcome.cases.len(), 2);
}

#[tokio::test]
async fn the_rules_judge_a_custom_scenario() {
    let timeouts = Some("{cleanup: 4s}".into());
    let desk = Desk::with(Project { switches: vec![Switch::ForgetsOldRoute], timeouts, ..Project::default() });
    let outcome = judge(&desk.path("orphanproof.yaml")).await;
    let [delete, moved] = &outcome.cases[..] else { panic!("{outcome:#?}") };
    assert_eq!((delete.verdict, moved.verdict), (Verdict::Pass, Verdict::Fail), "{outcome:#?}");
    assert_eq!((&*moved.findings[0].rule, &*moved.findings[0].object.kind), ("orphaned", "ClusterRoute"));
}

#[test]
fn the_manual_shows_this_example() {
    let (_, rest) = include_str!("library.rs").split_once("// Example begins.\n").unwrap();
    let (example, _) = rest.split_once("// Example ends.").unwrap();
    assert!(std::fs::read_to_string(in_repository("docs/library.md")).unwrap().contains(example));
}
