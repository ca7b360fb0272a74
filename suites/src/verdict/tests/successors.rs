//! An owner that is made again under its old name.

use super::*;

/// An owner has gone with its ClusterRole, and another has taken its name.
fn successor() -> (Story, Handle) {
    let mut story = Story::new();
    let first = story.owner("ns/web");
    let role = story.create(Operator, object("ClusterRole", "web-reader"));
    story.ready(first);
    let second = story.succeed(first, |story| story.delete(Operator, role));
    (story, second)
}

#[test]
fn a_successor_gets_what_its_predecessor_had() {
    let (mut story, second) = successor();
    story
        .clone()
        .checkpoint_at(Checkpoint::Survival)
        .fails(&["error unmet Widget ns/web: under its old name, and lacks its ClusterRole"]);
    let role = story.create(Operator, object("ClusterRole", "web-reader"));
    story.checkpoint_at(Checkpoint::Survival).request_delete(second);
    story.delete(Operator, role);
    story.checkpoint().passes();
}

#[test]
fn a_late_cleanup_must_spare_the_successors_objects() {
    let (mut story, _) = successor();
    let role = story.create(Operator, object("ClusterRole", "web-reader"));
    story.delete(Operator, role);
    story.create(Operator, object("ClusterRole", "web-reader"));
    story
        .checkpoint_at(Checkpoint::Survival)
        .fails(&["error collateral ClusterRole web-reader: belongs to the live Widget ns/web"]);
}

#[test]
fn a_successor_gets_the_finalizer_and_the_entries_too() {
    let mut story = Story::new();
    let table = story.existing(object_with("ConfigMap", "system/ports", json!({"data": {"other": "1"}})));
    let first = story.finalized_owner("ns/web");
    story.edit(Operator, table, json!({"data": {"web": "2"}}));
    story.ready(first);
    let second = story.succeed(first, |story| {
        story.edit(Operator, table, json!({"data": {"web": null}}));
        story.release(first);
    });
    let lacks = |story: &Story, what: &str| {
        story.clone().checkpoint_at(Checkpoint::Survival).fails(&[&format!("error unmet Widget ns/web: {what}")]);
    };
    lacks(&story, &format!("finalizer {FINALIZER}"));
    story.set_finalizers(Operator, second, &[FINALIZER]);
    lacks(&story, "lacks its entry in ConfigMap system/ports.");
    story.edit(Operator, table, json!({"data": {"web": "3"}}));
    story.checkpoint_at(Checkpoint::Survival).request_delete(second);
    story.edit(Operator, table, json!({"data": {"web": null}}));
    story.release(second);
    story.checkpoint().passes();
}

#[test]
fn a_retained_object_that_a_successor_takes_over_is_not_a_shared_one() {
    let rewriting = |name: &str| {
        let mut story = Story::new();
        story.retain("ConfigMap", "*", None);
        let first = story.owner("ns/web");
        let kept = story.create(Operator, object_with("ConfigMap", name, json!({"data": {"state": "new"}})));
        story.ready(first);
        let second = story.succeed(first, |_| {});
        story.edit(Operator, kept, json!({"data": {"state": "restored"}}));
        story.ready(second);
        story.request_delete(second);
        story.checkpoint();
        story
    };
    rewriting("ns/web-backup").passes();
    rewriting("system/common").warns(&["warning residue ConfigMap system/common: has not got back"]);
}
