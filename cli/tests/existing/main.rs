//! `--cluster existing` and `clean`, where no kubelet is needed.

mod cloud;
#[path = "../desk/mod.rs"]
mod desk;
mod managed;
mod others;
mod site;

use std::collections::BTreeSet;

use desk::{PROGRAM, Ran};
use nix::sys::signal::Signal;
use orphanproof_fixtures::{Project, Switch};
use orphanproof_harness::config::read_manifests;
use orphanproof_harness::kube::object::Object;
use orphanproof_harness::teardown::webhooks;
use rstest::rstest;
use serde_json::{Value, json};
use site::{Install, Run, Site, WIDGETS, controller, eventually};

/// The long silence keeps an outage going until a test has seen it.
fn unhurried(switches: &[Switch]) -> Project {
    Project { switches: switches.to_vec(), timeouts: Some("{quiet: 3s}".into()), ..Project::default() }
}

/// Starts `controller-down`, and returns once the controller is down and the owner terminating.
async fn in_outage(site: &Site) -> Run<'_> {
    let mut run = site.start("run --disposable --scenario controller-down");
    run.until(async || site.desk.read("err.txt").contains("running controller-down").then_some(())).await;
    run.until(async || site.widgets().await.into_iter().find(Object::is_terminating)).await;
    run
}

async fn frozen_in_outage(site: &Site) -> Run<'_> {
    let run = in_outage(site).await;
    run.signal(Signal::SIGSTOP);
    assert_eq!(site.api.get(&controller()).await.unwrap().unwrap()["spec"]["replicas"], 0);
    run
}

#[rstest]
#[tokio::test(flavor = "multi_thread")]
#[ignore = "live run; ci/nightly runs it"]
async fn an_interrupt_in_an_outage_leaves_the_cluster_as_it_was(
    #[values(Install::ByTheRun, Install::Beforehand)] install: Install,
) {
    let site = Site::new(unhurried(&[Switch::External]), install).await;
    let before = site.listing().await;
    let run = frozen_in_outage(&site).await;
    let outside = || site.desk.run("reference-operator list-external").exits(0).out;
    assert_ne!(outside(), "");
    run.signal(Signal::SIGINT);
    run.signal(Signal::SIGCONT);
    run.ended().await.exits(3).says("interrupted");
    site.assert_as_before(&before).await;
    assert_eq!(outside(), "", "the operator's finalizer was stripped");
}

#[rstest]
#[tokio::test(flavor = "multi_thread")]
async fn clean_restores_the_cluster_after_a_kill(#[values(Install::ByTheRun, Install::Beforehand)] install: Install) {
    let site = Site::new(Project { helm: install == Install::ByTheRun, ..unhurried(&[]) }, install).await;
    let before = site.listing().await;
    let run = frozen_in_outage(&site).await;
    run.signal(Signal::SIGKILL);
    assert_eq!(run.ended().await.code, None);
    let copy = site.add_labelled_copy().await;
    site.start("clean").ended().await.exits(0).says("scaled Deployment widget-system/widget-controller back to 1");
    assert!(site.api.delete_with(&copy.reference(), json!({})).await.unwrap(), "a user's object was deleted");
    site.assert_as_before(&before).await;
    site.start("clean").ended().await.exits(0).says("nothing to restore");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live run; ci/nightly runs it"]
async fn clean_closes_opened_webhooks_and_spares_what_took_an_installed_objects_place() {
    let site = Site::new(Project::default(), Install::ByTheRun).await;
    let mut run = site.start("run --disposable");
    run.until(async || site.desk.read("err.txt").contains("starting the controllers").then_some(())).await;
    run.signal(Signal::SIGKILL);
    run.ended().await;

    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole",
        "metadata": {"name": "shared-widget-readers"}});
    assert!(site.api.delete_with(&role.reference(), json!({})).await.unwrap());
    let role = site.api.create(&role).await.unwrap();
    let webhook = site.add_webhook("strict", &site.controller_labels().await).await;
    assert_eq!(webhooks::open(&site.api, &site.recorder().await, [&controller()]).await.unwrap().len(), 1);

    site.start("clean").ended().await.exits(0).says("deleted Namespace widget-system");
    assert_eq!(site.now(&role).await.uid(), role.uid());
    assert_eq!(others::settings(&site.now(&webhook).await), others::settings(&webhook));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live run; ci/nightly runs it"]
async fn a_kept_run_prints_the_command_that_restores_the_cluster() {
    let project = Project { switches: vec![Switch::Idle], timeouts: Some("{ready: 3s}".into()), ..Project::default() };
    let site = Site::new(project, Install::ByTheRun).await;
    let before = site.listing().await;
    let ran = site.start("run --disposable --scenario delete --keep").ended().await.exits(3);
    assert_eq!(site.widgets().await.len(), 1);
    let command = ran.out.lines().last().unwrap().replacen("orphanproof", "\"$0\"", 1);
    Ran::of(std::process::Command::new("sh").args(["-c", &command, PROGRAM])).exits(0);
    site.assert_as_before(&before).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_written_without_a_context_and_the_users_word() {
    let site = Site::new(Project::default(), Install::ByTheRun).await;
    let before = site.listing().await;
    site.start("run").ended().await.exits(2).says("pass --disposable");
    let (unnamed, _) = site.flags.split_once(" --context").unwrap();
    for line in ["run --disposable", "clean"] {
        site.desk.run(&format!("{line} {unnamed}")).exits(2).says("needs --context");
        site.desk.run(&format!("{line} {unnamed} --context other")).exits(2).says("no context \"other\"");
    }
    site.start("run --disposable --dry-run").ended().await.exits(0).says("scale down and up");
    site.assert_as_before(&before).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live run; ci/nightly runs it"]
async fn a_controller_that_is_scaled_back_up_is_inconclusive() {
    let site = Site::new(unhurried(&[]), Install::Beforehand).await;
    let before = site.listing().await;
    let run = in_outage(&site).await;
    site.api.merge(&controller(), "", &json!({"spec": {"replicas": 1}})).await.unwrap();
    run.ended().await.exits(3).says("something scaled the controllers back up");
    assert_eq!(site.desk.json("orphanproof-out/report.json")["scenarios"][0]["verdict"], "inconclusive");
    site.assert_as_before(&before).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "each install waits for the garbage collector's next round, so `ci/nightly` runs it"]
async fn the_lifecycle_profile_passes_and_leaves_the_cluster_as_it_was() {
    let project = Project { helm: true, previous: vec![Vec::new()], ..Project::default() };
    let site = Site::new(project, Install::ByTheRun).await;
    let before = site.listing().await;
    let ran = site.start("run --disposable --profile lifecycle").ended().await.exits(3);
    let report = site.desk.json("orphanproof-out/report.json");
    assert_eq!(report["profiles"][0]["summary"], "inconclusive: restore", "{}", ran.out);
    site.assert_as_before(&before).await;
}

/// With a finalizer, the operator makes objects that name no Widget, so whose they are stays open.
#[rstest]
#[case(Switch::OwnerReferences, 0, "pass")]
#[case(Switch::Finalizer, 3, "somebody else's resource")]
#[tokio::test(flavor = "multi_thread")]
#[ignore = "live run; ci/nightly runs it"]
async fn what_the_operator_makes_for_somebody_else_is_neither_blamed_nor_deleted(
    #[case] style: Switch,
    #[case] status: i32,
    #[case] said: &str,
) {
    let site = Site::new(unhurried(&[style]), Install::Beforehand).await;
    let theirs = |file: &str| {
        let mut object = read_manifests(&site.desk.path(file)).unwrap().remove(0).object;
        object["metadata"]["namespace"] = "default".into();
        object
    };
    site.api.create(&theirs("samples/credentials.yaml")).await.unwrap();
    let mut run = site.start("run --disposable --scenario delete");
    run.until(async || site.widgets().await.pop()).await;
    let mut widget = theirs("samples/widget.yaml");
    widget["metadata"]["name"] = "neighbour".into();
    site.api.create(&widget).await.unwrap();
    let is_ready = |widget: &Value| widget.condition("Ready").is_some_and(|ready| ready["status"] == "True");
    eventually(async || site.api.get(&widget.reference()).await.unwrap().filter(is_ready)).await;
    // By name and UID alone, since a shared binding loses the run's own subject.
    let their_objects = async || -> BTreeSet<String> {
        let lines =
            site.listing().await.into_iter().filter(|line| line.contains("neighbour") || line.contains(" default/"));
        lines.map(|line| line.split(',').next().unwrap().to_owned()).collect()
    };
    let made = their_objects().await;

    run.ended().await.exits(status).says(said);
    assert_eq!(site.desk.json("orphanproof-out/report.json")["scenarios"][0]["findings"], json!([]));
    assert!(made.iter().any(|line| line.starts_with("Deployment")), "{made:#?}");
    assert_eq!(&made - &their_objects().await, [].into());
    let left = site.api.list(WIDGETS, "Widget", None).await.unwrap();
    assert_eq!(Vec::from_iter(left.iter().map(Object::name)), ["neighbour"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live run; ci/nightly runs it"]
async fn stand_ins_go_with_the_run_and_touch_nobody_elses_objects() {
    let site = Site::new(Project::default(), Install::ByTheRun).await;
    site.desk.use_stand_ins();
    let theirs = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "theirs", "namespace": "default"}});
    let theirs = site.api.create(&theirs).await.unwrap();
    let before = site.listing().await;
    site.start("run --disposable --scenario delete").ended().await.exits(0);
    site.desk.assert_stand_ins_were_harmless();
    site.assert_as_before(&before).await;
    assert_eq!(site.api.get(&theirs.reference()).await.unwrap(), Some(theirs));
}
