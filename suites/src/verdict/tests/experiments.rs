//! What control runs and plain lifecycles decide.

use super::*;
use crate::journal::{Doubt, LearnedNames};
use crate::model::Model;
use crate::outcome::VersionPair;
use crate::verdict::writes_in_doubt;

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
    let questions = |name| writes_in_doubt(&Model::of(&leaving(&[name]).journal)).len();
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

#[test]
fn a_deadline_that_was_missed_for_start_up_work_spoils_no_pass() {
    let mut story = leaving(&["system/usage"]);
    story.journal.entries.pop();
    story.step(Step::DeadlineExceeded);
    story.checkpoint();
    with_control_run(story, &["system/usage"]).passes();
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

#[test]
fn a_control_run_that_did_not_take_place_weakens_only_what_it_could_have_cleared() {
    let mut story = leaving(&["system/usage", "system/uid-000000"]);
    story.step(Step::Limitation { cause: "the run was interrupted".to_owned(), doubt: Doubt::LacksControlRun });
    story.fails(&[
        "warning orphaned ConfigMap system/usage: interrupted",
        "error orphaned ConfigMap system/uid-000000: outlived",
    ]);
}
