//! What control runs, plain lifecycles and the memory of deleted owners decide.

use super::*;
use crate::journal::{LearnedNames, PlainLifecycle};
use crate::model::Model;
use crate::model::departed::Departed;
use crate::outcome::VersionPair;
use crate::verdict::open_questions;

/// An owner lives and goes. Meanwhile the operator makes these ConfigMaps, which stay.
fn leaving(names: &[&str]) -> Story {
    let mut story = Story::new();
    let web = story.finalized_owner("ns/web");
    names.iter().for_each(|name| _ = story.create(Operator, object("ConfigMap", name)));
    story.ready(web);
    story.request_delete(web);
    story.release(web);
    story.checkpoint();
    story
}

fn with_control_run(mut story: Story, made: &[&str]) -> Story {
    let mut control = Story::new();
    made.iter().for_each(|name| _ = control.create(Operator, object("ConfigMap", name)));
    story.journal.header.control = Some(Model::of(&control.journal).as_control_run(10_000));
    story
}

#[test]
fn only_an_object_that_lacks_its_owners_uid_calls_for_a_control_run() {
    let questions = |name| open_questions(&leaving(&[name]).journal).by_timing.len();
    assert_eq!(["system/usage", "system/ns-web", "system/uid-000000"].map(questions), [1, 1, 0]);
}

#[test]
fn a_control_run_overrules_a_name_that_holds_the_owners_by_chance() {
    with_control_run(leaving(&["ns/web-credentials-index"]), &["ns/web-credentials-index"]).passes();
}

#[test]
fn what_the_operator_makes_with_no_owner_too_is_no_leak() {
    with_control_run(leaving(&["system/usage"]), &["system/usage"]).passes();
    with_control_run(leaving(&["system/usage"]), &["system/other"])
        .fails(&["error orphaned ConfigMap system/usage: outlived"]);
}

#[test]
fn a_control_run_accounts_for_no_more_random_names_than_it_had() {
    let story = with_control_run(leaving(&["system/c-1a2b3c", "system/c-4d5e6f"]), &["system/c-9f8e7d"]);
    story.fails(&["error orphaned ConfigMap system/c-1a2b3c: outlived"]);
}

#[test]
fn words_that_came_again_keep_leaks_apart() {
    let mut story = leaving(&["ns/web-oauth2", "ns/web-route53", "ns/web-https"]);
    story.journal.header.names =
        LearnedNames { stable: ["oauth2", "route53", "https"].map(String::from).into(), ..Default::default() };
    let findings = story.judge().findings;
    let fingerprints: Vec<_> = findings.iter().map(|finding| finding.fingerprint.rsplit('-').next().unwrap()).collect();
    assert_eq!(fingerprints, ["oauth2", "route53", "https"]);
}

const OLD: &str = "op-1a2b3c-1";
const NEW: &str = "op-1a2b3c-2";

/// A clean lifecycle of an owner with one ClusterRole.
fn clean_lifecycle(namespace: &str, meanwhile: impl FnOnce(&mut Story)) -> Story {
    let mut story = Story::new();
    story.make(Role::Scaffold, object("Namespace", namespace));
    let web = story.owner(&format!("{namespace}/web"));
    let role = story.create(Operator, object("ClusterRole", &format!("{namespace}-web")));
    meanwhile(&mut story);
    story.ready(web);
    story.request_delete(web);
    story.delete(Operator, role);
    story.checkpoint();
    story
}

#[test]
fn an_object_that_comes_back_is_a_finding_of_the_case_that_deleted_its_owner() {
    let mut first = clean_lifecycle(OLD, |_| {});
    let departed = Departed { uid: "earlier".to_owned(), ..Model::of(&first.journal).departed().remove(0) };
    assert!(!departed.has_fixed_names());
    assert_eq!(Model::of(&clean_lifecycle(NEW, |_| {}).journal).comebacks(&[&departed], 0), []);

    let mut next =
        clean_lifecycle(NEW, |story| _ = story.create(Operator, object("ClusterRole", &format!("{OLD}-web"))));
    let model = Model::of(&next.journal);
    let [comeback] = &model.comebacks(&[&departed], 0)[..] else { panic!("not one comeback") };
    let (object, uid) = (model.objects[comeback.object].name.clone(), model.objects[comeback.object].uid().to_owned());
    next.journal.header.of_earlier_owners.insert((uid, None));
    next.passes();

    let owner = Model::of(&first.journal).owners().next().unwrap().uid().to_owned();
    first.journal.append(Step::CameBack { owner, object, entry: None, after_ms: 7500 });
    first.fails(&[&format!("error orphaned ClusterRole {OLD}-web: 7.5 s after Widget {OLD}/web had gone")]);
}

#[rstest]
#[case::the_same_for_every_owner("web", true)]
#[case::with_its_namespace(OLD, false)]
fn an_entry_that_the_next_owner_would_get_too_cannot_be_watched_beside_it(#[case] key: &str, #[case] is_fixed: bool) {
    let with_entry = |namespace, key: &str| {
        clean_lifecycle(namespace, |story| {
            let table = story.existing(object_with("ConfigMap", "system/table", json!({"data": {"a": "b"}})));
            story.edit(Operator, table, json!({"data": {key: "on"}}));
            story.edit(Operator, table, json!({"data": {key: null}}));
        })
    };
    let departed = Model::of(&with_entry(OLD, key).journal).departed().remove(0);
    assert_eq!(departed.has_fixed_names(), is_fixed);
    assert!(Model::of(&with_entry(NEW, key).journal).repeats_an_entry_of(&departed, 0));
    assert!(!Model::of(&with_entry(NEW, NEW).journal).repeats_an_entry_of(&departed, 0));
}

/// The owner hangs while its Pod runs, and the operator logs nothing.
fn silent_hang(plain_finishes: bool) -> Story {
    let mut story = Story::on_simulated_node();
    story.journal.header.plain_lifecycle = Some(PlainLifecycle { finishes: plain_finishes, ..Default::default() });
    let web = story.finalized_owner("ns/web");
    story.create_under(Operator, web, object("Pod", "ns/server"));
    story.request_delete(web);
    story.step(Step::DeadlineExceeded { logs: String::new() });
    story.checkpoint();
    story
}

#[test]
fn a_silent_hang_behind_a_simulated_pod_counts_only_if_a_plain_deletion_finishes() {
    silent_hang(false)
        .is_inconclusive("may be waiting for Pod ns/server", &["warning stuck Widget ns/web: still terminating"]);
    silent_hang(true).fails(&["error stuck Widget ns/web: still terminating"]);
}

/// An upgrade in which `version` gives a ClusterRole an invalid owner reference, and that cleans up unless it `leaks`.
fn upgrade(version: &str, leaks: bool) -> Story {
    let mut story = Story::new();
    let header = &mut story.journal.header;
    (header.scenario, header.versions) = ("upgrade".to_owned(), Some(VersionPair { from: "1".into(), to: "2".into() }));
    story.switch_to("1");
    let web = story.finalized_owner("ns/web");
    let role = story.create(Operator, object("ClusterRole", "ns-web"));
    for running in ["1", "2"] {
        if running == "2" {
            story.switch_to(running);
        }
        if running == version {
            story.set_owners(Operator, role, &[web]);
        }
    }
    story.request_delete(web);
    if !leaks {
        story.delete(Operator, role);
    }
    story.release(web);
    story.checkpoint();
    story
}

#[test]
fn a_defect_of_the_previous_release_does_not_fail_an_upgrade_that_cleans_up() {
    upgrade("1", false).warns(&["warning invalid-owner ClusterRole ns-web: a defect of the previous release, 1"]);
    upgrade("2", false).fails(&["error invalid-owner ClusterRole ns-web: "]);
    upgrade("1", true).fails(&[
        "error orphaned ClusterRole ns-web: outlived",
        "error invalid-owner ClusterRole ns-web: previous release",
    ]);
}
