//! On an existing cluster, others' work is never held against the operator.

use super::*;

/// `meanwhile` happens during a clean deletion.
fn during_cleanup(mut story: Story, meanwhile: impl FnOnce(&mut Story)) -> Story {
    let web = story.finalized_owner("ns/web");
    story.request_delete(web);
    meanwhile(&mut story);
    story.release(web);
    story.checkpoint();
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

#[test]
fn a_stranger_may_delete_its_own_object_although_retain_matches_it() {
    let mut story = Story::on_existing_cluster();
    story.retain("PersistentVolumeClaim", "data-*", None);
    let claim = story.existing(object("PersistentVolumeClaim", "team/data-db-0"));
    during_cleanup(story, |story| story.delete(Other, claim)).passes();
}

#[rstest]
#[case(Background, Verdict::Pass, &[])]
#[case(Other, Verdict::Pass, &["warning collateral ConfigMap ns/users: data.a changed in a write of Other-user"])]
#[case(Operator, Verdict::Fail, &["error collateral ConfigMap ns/users: data.a changed in a write of the operator"])]
fn a_changed_need_is_an_error_only_for_the_operator(
    #[case] by: Party,
    #[case] verdict: Verdict,
    #[case] found: &[&str],
) {
    let mut story = Story::on_existing_cluster();
    let users = story.make(Role::Need, object_with("ConfigMap", "ns/users", json!({"data": {"a": "1"}})));
    during_cleanup(story, |story| story.edit(by, users, json!({"data": {"a": "2"}}))).gives(verdict, found);
}

#[rstest]
fn what_the_operator_does_for_a_strangers_resource_is_not_judged(#[values("shop", "web")] name: &str) {
    let mut story = Story::on_existing_cluster();
    let table = story.existing(object("ConfigMap", "system/ports"));
    let story = during_cleanup(story, |story| {
        let theirs = story.create(Other, object("Widget", &format!("team/{name}")));
        story.set_finalizers(Operator, theirs, &[FINALIZER]);
        story.create_under(Operator, theirs, object("Deployment", "team/server"));
        story.create(Operator, object("ServiceAccount", "team/runner"));
        story.create(Operator, object("ClusterRole", &format!("team.{name}")));
        story.edit(Operator, table, json!({"data": {format!("team.{name}"): "8080"}}));
    });
    story.passes();
}

#[test]
fn beside_a_strangers_resource_only_a_leak_that_names_the_owner_is_certain() {
    let leaking = |by, kind, name: &str| {
        during_cleanup(Story::on_existing_cluster(), |story| {
            story.create(Other, object("Widget", "team/shop"));
            story.create(by, object(kind, name));
        })
    };
    leaking(Operator, "ClusterRole", "web-r").fails(&["error orphaned ClusterRole web-r: outlived"]);
    leaking(Operator, "ClusterRole", "r").is_inconclusive("ClusterRole r either for an owner or for somebody", &[]);
    leaking(Other, "Sprocket", "edge/web").is_inconclusive("Sprocket edge/web names an owner", &[]);
}
