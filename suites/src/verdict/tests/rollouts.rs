//! What must survive when the controllers' Pods are replaced.

use super::*;

/// A live owner with a ClusterRole, and an object that the operator made at start-up, as a rollout begins.
fn rolling(own: Value) -> (Story, [Handle; 3]) {
    let mut story = Story::new();
    story.journal.header.startup.objects.insert(own.reference());
    let own = story.existing(own);
    let web = story.owner("ns/web");
    let role = story.create(Operator, object("ClusterRole", "ns-web"));
    story.ready(web);
    story.step(Step::Replacing);
    (story, [own, web, role])
}

fn finish(story: &mut Story, web: Handle, role: Handle) -> &mut Story {
    story.checkpoint_at(Checkpoint::Survival);
    story.request_delete(web);
    story.delete(Operator, role);
    story.checkpoint()
}

#[rstest]
#[case::under_its_name(Some("system/registration"))]
#[case::under_a_new_name(Some("system/registration-7f9c2b1d"))]
#[case::not_at_all(None)]
fn what_a_process_takes_along_must_be_made_again(#[case] again: Option<&str>) {
    let (mut story, [own, web, role]) = rolling(object("ConfigMap", "system/registration"));
    story.delete(Operator, own);
    let Some(name) = again else {
        finish(&mut story, web, role).fails(&["error collateral ConfigMap system/registration: did not make it again"]);
        return;
    };
    let made = story.create(Operator, object("ConfigMap", name));
    let made = story[made].reference();
    story.journal.header.startup.objects.insert(made);
    finish(&mut story, web, role).passes();
}

#[test]
fn what_the_old_pod_owns_goes_with_it() {
    let owned =
        json!({"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": "old", "uid": "old"}]}});
    let (mut story, [own, web, role]) = rolling(object_with("ConfigMap", "system/lock", owned));
    story.delete(Collector, own);
    finish(&mut story, web, role).passes();
}

#[rstest]
#[case::removed(json!({"first": null}), true)]
#[case::replaced(json!({"first": null, "second": "up"}), false)]
fn an_entry_of_the_start_up_must_stay_or_be_replaced(#[case] data: Value, #[case] is_lost: bool) {
    let members = object_with("ConfigMap", "system/members", json!({"data": {"first": "up", "other": "up"}}));
    let (mut story, [own, web, role]) = rolling(members.clone());
    let entries = ["data.first", "data.second"].map(|path| (members.reference(), path.to_owned()));
    story.journal.header.startup.entries.extend(entries);
    story.edit(Operator, own, json!({"data": data}));
    let story = finish(&mut story, web, role);
    _ = if is_lost {
        story.fails(&["error collateral ConfigMap system/members: has lost data.first"])
    } else {
        story.passes()
    };
}

#[test]
fn a_live_owner_loses_nothing_even_for_a_moment() {
    let (mut story, [_, web, role]) = rolling(object("ConfigMap", "system/registration"));
    story.delete(Operator, role);
    let again = story.create(Operator, object("ClusterRole", "ns-web"));
    finish(&mut story, web, again).fails(&["error collateral ClusterRole ns-web: belongs to the live"]);
}

#[test]
fn the_old_process_must_not_empty_the_operators_own_object() {
    let (mut story, [own, web, role]) = rolling(object_with("ConfigMap", "system/rules", json!({"data": {"a": "on"}})));
    story.edit(Operator, own, json!({"data": null}));
    finish(&mut story, web, role).fails(&["error collateral ConfigMap system/rules: has lost data.a"]);
}

#[rstest]
#[case::beside_the_new_pod(true)]
#[case::before_the_new_pod(false)]
fn an_object_that_is_absent_while_the_new_pod_runs_draws_a_warning(#[case] overlaps: bool) {
    let (mut story, [own, web, role]) = rolling(object("ConfigMap", "system/registration"));
    story.journal.header.controllers.insert(object("StatefulSet", "system/controller").reference());
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "controller", "uid": "set", "controller": true});
    let pod = object_with("Pod", "system/controller-1", json!({"metadata": {"ownerReferences": [owner]}}));
    if overlaps {
        story.create(Harness, pod);
    }
    story.delete(Operator, own);
    let gone = story.journal.entries.len();
    story.create(Operator, object("ConfigMap", "system/registration"));
    let story = finish(&mut story, web, role);
    story.journal.entries[gone..].iter_mut().for_each(|entry| entry.at_ms += 6000);
    _ = if overlaps {
        story.warns(&["warning collateral ConfigMap system/registration: only later"])
    } else {
        story.passes()
    };
}
