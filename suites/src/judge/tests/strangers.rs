//! On an existing cluster, others' work is never held against the operator.

use super::*;

/// `meanwhile` happens during a clean deletion.
fn during_cleanup(mut story: Story, meanwhile: impl FnOnce(&mut Story)) -> Story {
    let web = story.finalized_owner("ns/web");
    story.doom(web);
    meanwhile(&mut story);
    story.release(web);
    story.look();
    story
}

#[rstest]
fn what_strangers_do_is_not_judged(#[values(Other, Background, Kubernetes)] stranger: Party) {
    let mut story = Story::on_existing_cluster();
    let [changed, deleted] = ["team/a", "team/b"].map(|name| story.existing(object("ConfigMap", name)));
    let hanging = story.existing(held_by("team.example.org/x", "ConfigMap", "team/c"));
    let story = during_cleanup(story, |story| {
        let made = story.create(stranger, object("Secret", "team/new"));
        story.create_under(stranger, made, object("ClusterRole", "badly-owned"));
        story.edit(stranger, changed, json!({"data": {"web": "ns/web"}}));
        story.delete(stranger, deleted);
        story.delete(stranger, hanging);
    });
    story.passes();
}

#[test]
fn a_strangers_survivor_is_a_note() {
    let story =
        during_cleanup(Story::on_existing_cluster(), |story| _ = story.create(Other, object("Secret", "team/new")));
    assert_eq!(story.passes().notes, ["Made meanwhile by others, and not judged: Secret team/new."]);
}

#[test]
fn a_survivor_that_names_the_owner_may_be_the_operators_under_another_name() {
    during_cleanup(Story::on_existing_cluster(), |story| _ = story.create(Other, object("ClusterRole", "web-reader")))
        .is_inconclusive("ClusterRole web-reader names an owner and outlived it, but was created by Other-user", &[]);
}

#[test]
fn the_operators_own_leak_is_still_found() {
    during_cleanup(Story::on_existing_cluster(), |story| _ = story.create(Operator, object("ClusterRole", "r")))
        .fails(&["error orphaned ClusterRole r: outlived"]);
}
