//! What the probe shows: leaks, and damage.

use super::*;
use crate::model::Model;

fn probe(story: &mut Story, items: &[&str]) {
    story.step(Step::Probed { items: items.iter().map(|item| (*item).to_owned()).collect() });
}

#[test]
fn the_probe_must_list_nothing_new_once_the_last_owner_has_gone() {
    let mut story = Story::new();
    probe(&mut story, &["older"]);
    let [web, second] = ["ns/web", "ns/web-b2"].map(|name| story.owner(name));
    probe(&mut story, &["older", "a", "b"]);
    story.request_delete(web);
    story.checkpoint().passes();
    story.request_delete(second);
    probe(&mut story, &["older", "a"]);
    story.clone().checkpoint().fails(&["error external-leak Widget ns/web: is gone, and the probe still lists a."]);
    probe(&mut story, &["older"]);
    story.checkpoint().passes();
}

#[test]
fn what_was_made_outside_for_a_need_is_not_the_owners() {
    let mut story = Story::new();
    probe(&mut story, &[]);
    story.make(Role::Need, object("Sprocket", "ns/site"));
    probe(&mut story, &["server"]);
    let web = story.owner("ns/web");
    probe(&mut story, &["server", "database"]);
    story.request_delete(web);
    story.clone().checkpoint().fails(&["error external-leak Widget ns/web: still lists database."]);
    probe(&mut story, &["server"]);
    story.checkpoint().passes();
}

#[rstest]
#[case::taken_over("bucket-web", "queue-7f3a9", true)]
#[case::anothers("bucket-shop", "queue-7f3a9", false)]
#[case::of_another_run("op-1a2b3c-4_web", "queue-7f3a9", false)]
#[case::made_anew_under_another_id("bucket-web-11111", "bucket-web-22222", false)]
fn an_older_line_that_names_the_owner_could_hide_a_leak(#[case] older: &str, #[case] new: &str, #[case] hides: bool) {
    let mut story = Story::new();
    story.journal.header.made_outside.insert("db-web".to_owned());
    probe(&mut story, &[older]);
    story.owner("ns/web");
    probe(&mut story, &[older, new]);
    assert_eq!(Model::of(&story.journal).masking(), Vec::from_iter(hides.then_some(older)));
}

/// Two owners get a line each, and the first is deleted.
fn deleting_one_of_two([firsts, seconds]: [&str; 2], afterwards: &[&str]) -> Story {
    let mut story = Story::new();
    probe(&mut story, &[]);
    let first = story.owner("ns/web");
    story.ready(first);
    probe(&mut story, &[firsts]);
    let second = story.make(Role::Copy, object("Widget", "ns/web-b2"));
    story.ready(second);
    probe(&mut story, &[firsts, seconds]);
    story.request_delete(first);
    probe(&mut story, afterwards);
    story.checkpoint();
    story
}

#[test]
fn a_live_owner_must_keep_what_it_has_outside() {
    let named = ["db-web", "db-web-b2"];
    deleting_one_of_two(named, &["db-web-b2"]).passes();
    deleting_one_of_two(named, &[]).fails(&["error collateral Widget ns/web-b2: stopped listing db-web-b2 when"]);
}

#[test]
fn a_loss_that_only_timing_ties_to_a_live_owner_is_a_warning() {
    let unnamed = ["id-1", "id-2"];
    deleting_one_of_two(unnamed, &["id-2"]).passes();
    deleting_one_of_two(unnamed, &[]).warns(&["warning collateral Widget ns/web-b2: stopped listing id-2 when"]);
}

#[test]
fn a_line_that_shows_a_new_state_is_no_loss() {
    deleting_one_of_two(["web up", "web-b2 starting"], &["web-b2 up"]).passes();
}

#[rstest]
#[case::anothers("payroll", true)]
#[case::an_earlier_owners("db-web", false)]
#[case::an_earlier_cases("op-1a2b3c-4_shop", false)]
fn the_loss_of_what_was_there_before_is_a_warning(#[case] older: &str, #[case] warns: bool) {
    let mut story = Story::new();
    probe(&mut story, &[older]);
    let web = story.owner("ns/web");
    probe(&mut story, &[older, "own"]);
    story.request_delete(web);
    probe(&mut story, &[]);
    story
        .checkpoint()
        .warns(&Vec::from_iter(warns.then_some("warning collateral Widget ns/web: no longer lists payroll")));
}

#[test]
fn a_successor_gets_something_outside_if_its_predecessor_did() {
    let mut story = Story::new();
    probe(&mut story, &[]);
    let first = story.owner("ns/web");
    probe(&mut story, &["id-1"]);
    let second = story.succeed(first, |story| probe(story, &[]));
    story
        .clone()
        .checkpoint_at(Checkpoint::Survival)
        .fails(&["error unmet Widget ns/web: lacks its resources outside"]);
    probe(&mut story, &["id-2"]);
    story.checkpoint_at(Checkpoint::Survival).request_delete(second);
    probe(&mut story, &[]);
    story.checkpoint().passes();
}
