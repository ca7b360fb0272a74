//! The survival rule, where public bug reports have shown it to be needed.

use super::*;

#[rstest]
#[case::never_adopted("ns/web", false, Verdict::Fail, "error")]
#[case::adopted("ns/web", true, Verdict::Pass, "warning")]
#[case::named_for_this_owner_alone("system/ns-web", false, Verdict::Pass, "warning")]
fn deleting_a_users_object_is_an_error_unless_the_operator_had_adopted_it(
    #[case] name: &str,
    #[case] is_written: bool,
    #[case] verdict: Verdict,
    #[case] severity: &str,
) {
    let mut story = Story::new();
    let secret = story.make(Role::AtOwnName, object("Secret", name));
    let web = story.owner("ns/web");
    if is_written {
        story.edit(Operator, secret, json!({"metadata": {"labels": {"managed": "yes"}}}));
    }
    story.request_delete(web);
    story.delete(Operator, secret);
    story
        .checkpoint()
        .gives(verdict, &[&format!("{severity} collateral Secret {name}: the deletion of Widget ns/web")]);
}

#[rstest]
fn a_retained_object_must_outlive_an_upgrade(#[values(Operator, Installer)] by: Party) {
    let mut story = Story::new();
    story.retain("CustomResourceDefinition", "old.*", None);
    let web = story.owner("ns/web");
    let crd = story.create(by, object("CustomResourceDefinition", "old.example.com"));
    story.switch_to("2");
    let mut careful = story.clone();
    story.delete(by, crd);
    [&mut story, &mut careful].into_iter().for_each(|story| story.request_delete(web));
    story.checkpoint().fails(&["error collateral CustomResourceDefinition old.example.com: is declared to stay"]);
    careful.checkpoint().passes();
}

#[test]
fn a_line_of_the_probe_from_before_the_run_must_stay_although_it_has_the_owners_name() {
    let mut story = Story::new();
    story.step(Step::Probed { items: ["bucket web".to_owned()].into() });
    let web = story.owner("ns/web");
    story.request_delete(web);
    story.step(Step::Probed { items: [].into() });
    story.checkpoint().fails(&["error collateral Widget ns/web: no longer lists bucket web"]);
    story.journal.header.made_outside.insert("bucket web".to_owned());
    story.passes();
}

#[test]
fn a_copy_that_got_nothing_shares_nothing_whatever_its_status_says() {
    let mut story = Story::new();
    let first = story.owner("ns/web");
    let owner = json!({"apiVersion": "example.com/v1", "kind": "Widget", "name": "web", "uid": story.uid(first), "controller": true});
    let workload = story
        .create(Operator, object_with("Deployment", "ns/master", json!({"metadata": {"ownerReferences": [owner]}})));
    story.ready(first);
    let status = json!({"status": {"conditions": [{"type": "Available", "status": "True"}]}});
    let copy = story.make(Role::Copy, object_with("Widget", "ns/web-b2", status));
    story.ready(copy);
    story.request_delete(first);
    story.delete(Operator, workload);
    story.checkpoint().passes();
}

#[test]
fn a_role_and_its_binding_are_one_cause_that_names_the_deletion() {
    let mut story = Story::new();
    let first = story.owner("ns/web");
    let binding =
        object_with("ClusterRoleBinding", "engine", json!({"roleRef": {"kind": "ClusterRole", "name": "engine"}}));
    let rbac = [object("ClusterRole", "engine"), binding].map(|object| story.create(Operator, object));
    story.ready(first);
    let copy = story.make(Role::Copy, object("Widget", "ns/web-b2"));
    story.step(Step::Ignored { owner: story.uid(copy) });
    story.request_delete(copy);
    rbac.into_iter().for_each(|object| story.delete(Operator, object));
    let result = story.checkpoint().fails(&[
        "error collateral ClusterRole engine: the deletion of Widget ns/web-b2",
        "error collateral ClusterRoleBinding engine: the deletion of Widget ns/web-b2",
    ]);
    assert!(result.findings.iter().all(|finding| finding.diagnosis.id == "collateral/deleted/clusterrole"));
}

#[rstest]
#[case::controlled_by_the_first(true, Verdict::Pass, &[])]
#[case::meant_for_several(false, Verdict::Fail, &["error collateral ConfigMap ns/settings: is shared with"])]
fn a_copy_that_got_nothing_shares_nothing_that_another_controls(
    #[case] is_controller: bool,
    #[case] verdict: Verdict,
    #[case] findings: &[&str],
) {
    let mut story = Story::new();
    let first = story.owner("ns/web");
    let references = json!([{"kind": "Widget", "uid": story.uid(first), "controller": is_controller}]);
    let settings = object_with("ConfigMap", "ns/settings", json!({"metadata": {"ownerReferences": references}}));
    let settings = story.create(Operator, settings);
    story.ready(first);
    let copy = story.make(Role::Copy, object("Widget", "ns/web-b2"));
    story.ready(copy);
    story.request_delete(first);
    story.delete(Collector, settings);
    story.create_under(Operator, copy, object("ConfigMap", "ns/settings"));
    story.checkpoint().gives(verdict, findings);
}

#[rstest]
#[case::named_by_its_label(json!({"metadata": {"labels": {"made-for": "shop-operator"}}}), "error")]
#[case::unrelated(json!({}), "warning")]
fn what_another_controller_makes_for_the_install_is_the_installs(#[case] patch: Value, #[case] severity: &str) {
    let mut story = Story::new();
    let order = story.create(Installer, object("Sprocket", "system/shop-operator"));
    story.create(Other, object_with("ClusterRole", "manager", patch));
    let web = story.owner("ns/web");
    story.request_delete(web);
    story.step(Step::Uninstalling);
    story.delete(Installer, order);
    let verdict = if severity == "error" { Verdict::Fail } else { Verdict::Pass };
    story
        .checkpoint_at(Checkpoint::Uninstall)
        .gives(verdict, &[&format!("{severity} orphaned ClusterRole manager: created by")]);
}

#[test]
fn a_hang_is_the_owners_and_not_that_of_the_installs_namespace() {
    let mut story = Story::new();
    let namespace = story.create(Installer, held_by("kubernetes.io/content", "Namespace", "system"));
    let web = story.finalized_owner("system/web");
    story.step(Step::Uninstalling);
    story.delete(Installer, namespace);
    story.request_delete(web);
    story.checkpoint_at(Checkpoint::Uninstall).fails(&["error stuck Widget system/web: held by example.com/cleanup"]);
}

#[rstest]
#[case(true, Verdict::Pass, "warning")]
#[case(false, Verdict::Fail, "error")]
fn a_bare_pod_that_is_replaced_at_once_is_a_restart(
    #[case] is_replaced: bool,
    #[case] verdict: Verdict,
    #[case] severity: &str,
) {
    let mut story = Story::new();
    let web = story.owner("ns/web");
    let pod = story.create_under(Operator, web, object("Pod", "ns/web"));
    story.ready(web);
    story.step(Step::Replacing);
    story.delete(Operator, pod);
    let successor = is_replaced.then(|| story.create_under(Operator, web, object("Pod", "ns/web")));
    story.checkpoint_at(Checkpoint::Survival);
    story.request_delete(web);
    successor.into_iter().for_each(|pod| story.delete(Collector, pod));
    story.checkpoint().gives(verdict, &[&format!("{severity} collateral Pod ns/web: belongs to the live")]);
}

#[rstest]
#[case("web-viewer", Some("name: \"{owner}-viewer\", mayGo: true,"))]
#[case("5f6a7b8c-9d0e1f2a", None)]
fn a_suggested_line_promises_nothing_and_is_never_all_random(#[case] name: &str, #[case] line: Option<&str>) {
    let mut story = Story::new();
    let web = story.owner("ns/web");
    story.create(Operator, object("ClusterRole", name));
    story.request_delete(web);
    let retain = story.checkpoint().judge().findings.remove(0).retain;
    assert_eq!(retain.is_some(), line.is_some());
    assert!(retain.unwrap_or_default().contains(line.unwrap_or_default()));
}

#[rstest]
fn a_change_to_a_need_must_be_undone_or_declared(#[values(true, false)] is_spelled_out: bool) {
    let mut story = Story::new();
    let app = story.create(Harness, object_with("Deployment", "ns/app", json!({"spec": {"replicas": 1}})));
    let supplied = is_spelled_out.then(|| "spec.replicas".to_owned()).into_iter().collect();
    story.step(Step::Created { uid: story.uid(app), role: Role::Need, supplied });
    let web = story.finalized_owner("ns/web");
    story.edit(Operator, app, json!({"spec": {"replicas": 0}}));
    story.request_delete(web);
    story.release(web);

    let result = story.clone().checkpoint().fails(&["error collateral Deployment ns/app: spec.replicas changed"]);
    assert!(result.findings[0].remedy.contains("put it back"));
    assert!(result.findings[0].retain.as_ref().unwrap().contains("entry: \"spec.replicas\""));
    let mut declared = story.clone();
    declared.retain("Deployment", "app", Some("spec.replicas"));
    declared.checkpoint().passes();
    story.edit(Operator, app, json!({"spec": {"replicas": 1}}));
    story.checkpoint().passes();
}
