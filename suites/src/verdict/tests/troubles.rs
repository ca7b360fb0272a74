//! `denied` and `crashed`.

use orphanproof_harness::fault::INJECTED;

use super::*;

/// An owner and its ClusterRole, before the deletion.
fn cycle() -> (Story, Handle, Handle) {
    let mut story = Story::new();
    let web = story.owner("ns/web");
    let role = story.create(Operator, object("ClusterRole", "r"));
    story.ready(web);
    (story, web, role)
}

#[rstest]
#[case::rbac(403, "cannot delete resource")]
#[case::webhook(400, "admission webhook \"w\" denied the request: no")]
#[case::policy(422, "ValidatingAdmissionPolicy 'p' denied request: no")]
fn a_refusal_is_an_error_only_beside_a_bad_outcome(#[case] code: u16, #[case] message: &str) {
    let (mut story, web, role) = cycle();
    story.request_delete(web);
    story.refuse("delete", role, code, message);
    story.refuse("delete", role, code, message);
    let denied = format!("denied ClusterRole r: was not allowed to delete ClusterRole r: {message}");
    let orphaned = format!("error orphaned ClusterRole r: last refused request was delete clusterroles ({code})");
    story.clone().checkpoint().fails(&[&format!("error {denied}"), &orphaned]);
    story.delete(Operator, role);
    story.checkpoint().warns(&[&format!("warning {denied}")]);
}

#[rstest]
#[case::not_found(404, "not found".to_owned())]
#[case::conflict(409, "the object has been modified".to_owned())]
#[case::injected(500, format!("admission webhook \"faults\" denied the request: {INJECTED}"))]
#[case::namespace_going(403, "namespace ns is being terminated".to_owned())]
fn other_failures_are_no_denials(#[case] code: u16, #[case] message: String) {
    let (mut story, web, role) = cycle();
    story.request_delete(web);
    story.refuse("delete", role, code, &message);
    story.delete(Operator, role);
    story.checkpoint().passes();
}

#[test]
fn a_refusal_outside_cleanup_or_of_a_habitual_read_is_not_judged() {
    let (mut story, web, role) = cycle();
    story.refuse("update", role, 403, "forbidden");
    story.refuse("list", role, 403, "forbidden");
    story.request_delete(web);
    story.refuse("list", role, 403, "forbidden");
    story.delete(Operator, role);
    story.checkpoint().refuse("patch", role, 403, "forbidden");
    story.passes();
}

#[test]
fn a_refusal_in_a_successors_creation_is_no_request_of_cleanup() {
    let (mut story, web, role) = cycle();
    story.request_delete(web);
    story.delete(Operator, role);
    let successor = story.owner("ns/web");
    story.step(Step::Expecting { owner: story.uid(successor), kinds: Default::default() });
    let role = story.create(Operator, object("ClusterRole", "r"));
    story.refuse("patch", role, 403, "forbidden");
    story.ready(successor);
    story.request_delete(successor);
    story.delete(Operator, role);
    story.checkpoint().passes();
}

fn exit(story: &mut Story, pod: Handle) {
    let container = json!({"restartCount": 1, "lastState": {"terminated": {"exitCode": 2}}});
    story.edit(Kubernetes, pod, json!({"status": {"containerStatuses": [container]}}));
}

#[test]
fn a_crash_is_an_error_only_beside_a_bad_outcome() {
    let (mut story, web, role) = cycle();
    let pod = story.pod_of("manager");
    story.request_delete(web);
    exit(&mut story, pod);
    let crashed = "crashed Deployment system/manager: exited by itself with status 2";
    story.clone().checkpoint().fails(&[&format!("error {crashed}"), "error orphaned ClusterRole r: outlived"]);
    story.delete(Operator, role);
    story.checkpoint().warns(&[&format!("warning {crashed}")]);
}

#[rstest]
#[case::killed("manager", Step::ControllersDown { killed: true })]
#[case::uninstalled("manager", Step::Uninstalling)]
#[case::no_controller("database", Step::Note { text: String::new() })]
fn other_exits_are_no_crashes(#[case] deployment: &str, #[case] before: Step) {
    let (mut story, web, role) = cycle();
    let pod = story.pod_of(deployment);
    story.request_delete(web);
    story.delete(Operator, role);
    story.checkpoint().step(before);
    exit(&mut story, pod);
    story.passes();
}

#[test]
fn one_reconcile_in_flight_is_no_error_beside_a_leak_that_it_did_not_cause() {
    let mut story = Story::new();
    let web = story.finalized_owner("ns/web");
    story.create(Operator, object("ClusterRole", "r"));
    let settings = story.create_under(Operator, web, object("ConfigMap", "ns/web"));
    story.request_delete(web);
    story.delete(Collector, settings);
    let again = story.create_under(Operator, web, object("ConfigMap", "ns/web"));
    story.release(web);
    story.delete(Collector, again);
    story.checkpoint().fails(&["error orphaned ClusterRole r: outlived", "warning recreated ConfigMap ns/web: once"]);
}
