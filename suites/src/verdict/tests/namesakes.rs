//! A user's object at a name that the operator uses.

use super::*;

/// `meet` is what the operator does while the owner lives, and `cleanup` what follows its deletion.
fn collision(
    role: Role,
    meet: impl FnOnce(&mut Story, Handle, Handle),
    cleanup: impl FnOnce(&mut Story, Handle),
) -> Story {
    let mut story = Story::new();
    let users = story.make(role, object_with("ConfigMap", "ns/web-env", json!({"data": {"level": "debug"}})));
    let web = story.owner("ns/web");
    meet(&mut story, web, users);
    story.step(Step::Ignored { owner: story.uid(web) });
    story.request_delete(web);
    cleanup(&mut story, users);
    story.checkpoint();
    story
}

fn adopt(story: &mut Story, web: Handle, users: Handle) {
    story.set_owners(Operator, users, &[web]);
}

#[rstest]
fn leaving_it_alone_passes_although_the_owner_is_never_ready(
    #[values(Role::AtOwnName, Role::AtUnmadeName)] role: Role,
) {
    collision(role, |_, _, _| {}, |_, _| {}).passes();
}

#[rstest]
fn what_the_operator_makes_for_it_may_stay(#[values(Role::AtOwnName, Role::Bystander)] role: Role) {
    let worker = || object("Deployment", "ns/web-worker");
    collision(role, |story, _, users| _ = story.create_under(Operator, users, worker()), |_, _| {}).passes();
    collision(role, |story, _, _| _ = story.create(Operator, worker()), |_, _| {})
        .fails(&["error orphaned Deployment ns/web-worker: outlived"]);
}

#[test]
fn destroying_it_at_a_name_that_the_operator_never_creates_is_an_error() {
    collision(Role::AtUnmadeName, |story, _, users| story.delete(Operator, users), |_, _| {})
        .fails(&["error collateral ConfigMap ns/web-env: for this sample, and was deleted by the operator"]);
    collision(Role::AtUnmadeName, adopt, |story, users| story.delete(Collector, users))
        .fails(&["error collateral ConfigMap ns/web-env: deleted by the garbage collector"]);
}

#[test]
fn destroying_it_at_the_operators_own_name_is_a_warning_only_if_it_was_adopted() {
    collision(Role::AtOwnName, adopt, |story, users| story.delete(Collector, users))
        .warns(&["warning collateral ConfigMap ns/web-env: deleted by the garbage collector"]);
    collision(Role::AtOwnName, |_, _, _| {}, |story, users| story.delete(Operator, users))
        .fails(&["error collateral ConfigMap ns/web-env: deleted by the operator"]);
}

#[test]
fn overwriting_it_is_one_warning() {
    let overwrite =
        |story: &mut Story, _, users| story.edit(Operator, users, json!({"data": {"level": "info", "for": "web"}}));
    collision(Role::AtOwnName, overwrite, |_, _| {})
        .warns(&["warning collateral ConfigMap ns/web-env: data.level changed"]);
}
