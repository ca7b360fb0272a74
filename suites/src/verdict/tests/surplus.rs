//! What a changed owner has beyond a fresh one.

use orphanproof_harness::cluster::Dial;

use super::*;
use crate::outcome::VersionPair;

/// An owner gets `before`, is changed, and is deleted. A fresh one then gets `fresh`.
fn compared(
    mut story: Story,
    before: &[Value],
    change: impl FnOnce(&mut Story, Handle, &mut Vec<Handle>),
    fresh: &[Value],
) -> Story {
    let owned = |story: &mut Story, owner, objects: &[Value]| -> Vec<_> {
        objects.iter().map(|object| story.create_under(Operator, owner, object.clone())).collect()
    };
    let collect = |story: &mut Story, owner, objects: Vec<Handle>| {
        story.request_delete(owner);
        objects.into_iter().for_each(|object| story.delete(Collector, object));
        story.checkpoint();
    };
    let web = story.owner("ns/web");
    let mut objects = owned(&mut story, web, before);
    story.ready(web);
    story.step(Step::Changing { owner: story.uid(web), what: "the change `shrink`".to_owned(), has_deadline: true });
    change(&mut story, web, &mut objects);
    collect(&mut story, web, objects);
    let again = story.owner("ns/web");
    let objects = owned(&mut story, again, fresh);
    story.step(Step::Fresh { owner: story.uid(again), like: story.uid(web) });
    collect(&mut story, again, objects);
    story
}

fn services(names: &[&str]) -> Vec<Value> {
    names.iter().map(|name| object("Service", &format!("ns/{name}"))).collect()
}

fn shrunk(story: Story, change: impl FnOnce(&mut Story, Handle, &mut Vec<Handle>)) -> Story {
    compared(story, &services(&["web-0", "web-1"]), change, &services(&["web-0"]))
}

#[rstest]
#[case::refused(422, false, Some("Service"))]
#[case::mended(422, true, None)]
#[case::there_already(409, false, None)]
fn a_fresh_owner_may_ask_for_an_invalid_object(#[case] code: u16, #[case] made: bool, #[case] kind: Option<&str>) {
    let mut story = Story::new();
    let (web, service) = (story.owner("ns/web"), object("Service", "ns/web"));
    story.request("create", "services", &service, code);
    if made {
        story.create_under(Operator, web, service);
    }
    assert_eq!(crate::model::Model::of(&story.journal).invalid_kind(&story.uid(web)), kind);
}

#[test]
fn a_pod_that_cannot_be_drained_excuses_surplus_and_an_earlier_dial_does_not() {
    let dial = What::Dial(Dial::Service(object("Service", "ns/web-1").reference()));
    let mut story = shrunk(Story::on_simulated_node(), |story, _, _| story.push(dial));
    story.is_inconclusive("dialled Service ns/web-1", &["warning surplus Service ns/web-1: stayed"]);

    let entries = &mut story.journal.entries;
    let change = entries.iter().position(|it| matches!(it.what, What::Step(Step::Changing { .. }))).unwrap();
    entries.swap(change, change + 1);
    story.fails(&["error surplus Service ns/web-1: stayed"]);
}

#[test]
fn what_only_the_final_deletion_removes_is_surplus() {
    let result =
        shrunk(Story::new(), |_, _, _| {}).fails(&["error surplus Service ns/web-1: stayed after the change `shrink`"]);
    assert!(result.findings[0].retain.as_ref().unwrap().contains("mayGo: true"));
    shrunk(Story::new(), |story, _, objects| story.delete(Operator, objects.pop().unwrap())).passes();
}

#[test]
fn names_with_a_random_part_are_counted() {
    let (before, fresh) = (services(&["web-x2k4p", "web-b7n9q"]), services(&["web-m3c8z", "web-t5w6r"]));
    compared(Story::new(), &before, |_, _, _| {}, &fresh).passes();
    compared(Story::new(), &before, |_, _, _| {}, &fresh[..1]).fails(&["error surplus Service ns/web-x2k4p: stayed"]);
}

#[rstest]
#[case("PersistentVolumeClaim")]
#[case("Job")]
#[case("ReplicaSet")]
#[case("ControllerRevision")]
fn data_runs_and_revisions_are_no_surplus(#[case] kind: &str) {
    compared(Story::new(), &[object(kind, "ns/web-1")], |_, _, _| {}, &[]).passes();
}

#[test]
fn settings_are_history_only_beside_a_newer_edition() {
    let (old, new) = ([object("ConfigMap", "ns/web-5f6a7b8c")], [object("ConfigMap", "ns/web-9d8e7f6a")]);
    let renew =
        |story: &mut Story, web, objects: &mut Vec<_>| objects.push(story.create_under(Operator, web, new[0].clone()));
    compared(Story::new(), &old, renew, &new).passes();
    compared(Story::new(), &old, |_, _, _| {}, &[]).fails(&["error surplus ConfigMap ns/web-5f6a7b8c: stayed"]);
}

#[test]
fn a_secret_for_each_replica_is_no_history() {
    let token =
        |suffix| object_with("Secret", &format!("ns/web-{suffix}"), json!({"metadata": {"generateName": "web-"}}));
    compared(Story::new(), &["x2k4p", "b7n9q"].map(token), |_, _, _| {}, &[token("m3c8z")])
        .fails(&["error surplus Secret ns/web-x2k4p: stayed"]);
}

#[test]
fn a_duplicate_from_a_stale_cache_is_a_warning() {
    let mut story = Story::new();
    let web = story.owner("ns/web");
    let parts =
        ["ns/web-x2k4p", "ns/web-b7n9q"].map(|name| story.create_under(Operator, web, object("Sprocket", name)));
    story.ready(web);
    story.step(Step::Duplicated { objects: [story.uid(parts[1])].into() });
    story.request_delete(web);
    parts.into_iter().for_each(|part| story.delete(Collector, part));
    story.checkpoint().warns(&["warning surplus Sprocket ns/web-b7n9q: while its cache was behind"]);
}

#[test]
fn what_the_change_itself_brought_about_is_no_surplus() {
    let back_up = |story: &mut Story, web, objects: &mut Vec<_>| {
        objects.push(story.create_under(Operator, web, object("Sprocket", "ns/web-backup")))
    };
    compared(Story::new(), &[], back_up, &[]).passes();
}

#[test]
fn what_may_stay_is_no_surplus() {
    let mut story = Story::new();
    story.retain("Service", "web-1", None);
    story.journal.header.retain[0].may_go = true;
    shrunk(story, |_, _, _| {}).passes();
}

#[test]
fn what_outlives_the_owner_is_only_orphaned() {
    shrunk(Story::new(), |_, _, objects| _ = objects.pop()).fails(&["error orphaned Service ns/web-1: outlived"]);
}

#[test]
fn an_error_needs_a_whole_deadline() {
    let mut story = shrunk(Story::new(), |_, _, _| {});
    for entry in &mut story.journal.entries {
        if let What::Step(Step::Changing { has_deadline, .. }) = &mut entry.what {
            *has_deadline = false;
        }
    }
    assert!(crate::model::Model::of(&story.journal).has_unawaited_surplus());
    story.is_inconclusive("whole deadline", &["warning surplus Service ns/web-1: stayed"]);
}

#[test]
fn a_derived_change_gives_a_warning_with_its_lines() {
    let reason = "To declare it, give the sample `changes: []`.".to_owned();
    shrunk(Story::new(), |story, _, _| story.step(Step::Lenient { reason, everything: true }))
        .warns(&["warning surplus Service ns/web-1: give the sample `changes: []`"]);
}

#[rstest]
#[case("upgrade", "1", "2", Verdict::Fail, "error surplus Service ns/web-1: stayed")]
#[case("downgrade", "2", "1", Verdict::Pass, "warning surplus Service ns/web-1: stayed")]
fn only_the_newer_release_can_know_of_the_others_objects(
    #[case] scenario: &str,
    #[case] from: &str,
    #[case] to: &str,
    #[case] verdict: Verdict,
    #[case] finding: &str,
) {
    let mut story = Story::new();
    story.journal.header.scenario = scenario.to_owned();
    story.journal.header.versions = Some(VersionPair { from: from.to_owned(), to: to.to_owned() });
    story.switch_to(from);
    shrunk(story, |story, _, _| story.switch_to(to)).gives(verdict, &[finding]);
}

#[test]
fn a_surplus_with_no_deadline_excuses_no_leak_beside_it() {
    let mut story = shrunk(Story::new(), |story, _, _| _ = story.create(Operator, object("ClusterRole", "ns-web")));
    for entry in &mut story.journal.entries {
        if let What::Step(Step::Changing { has_deadline, .. }) = &mut entry.what {
            *has_deadline = false;
        }
    }
    story.fails(&["warning surplus Service ns/web-1: stayed", "error orphaned ClusterRole ns-web: outlived"]);
}
