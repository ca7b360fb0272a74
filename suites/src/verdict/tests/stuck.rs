use super::*;

/// An owner that still has its finalizer, and the child that it has.
fn hang(mut story: Story) -> (Story, Handle, Handle) {
    let web = story.finalized_owner("ns/web");
    let child = story.create_under(Operator, web, held_by("example.com/child", "Sprocket", "ns/child"));
    story.ready(web);
    story.request_delete(web);
    (story, web, child)
}

#[test]
fn a_hanging_owner_is_one_finding_that_names_what_holds_it() {
    let (mut story, _, child) = hang(Story::new());
    story.create(Operator, object("ClusterRole", "r"));
    story.delete(Operator, child);
    story.refuse("update", child, 500, "etcd is slow");
    story.refuse("get", child, 404, "not found");
    let result = story.checkpoint().fails(&[
        "error stuck Widget ns/web: is still terminating after 30 s, held by example.com/cleanup. \
         Terminating with it: Sprocket ns/child (example.com/child). \
         The last refused request was update sprockets (500): etcd is slow",
    ]);
    assert_eq!(result.findings[0].related.len(), 2);
}

#[test]
fn a_conflict_is_quoted_only_until_the_operator_has_overcome_it() {
    let (mut story, _, child) = hang(Story::new());
    story.delete(Operator, child);
    (0..3).for_each(|_| story.refuse("update", child, 409, "the object has been modified"));
    story.clone().checkpoint().fails(&["error stuck Widget ns/web: last refused request was update sprockets (409)"]);
    story.release(child);
    let result = story.checkpoint().fails(&["error stuck Widget ns/web: still terminating"]);
    assert!(!result.findings[0].message.contains("refused"), "{}", result.findings[0].message);
}

#[test]
fn a_dependent_can_hang_after_its_owner_has_gone() {
    let (mut story, web, child) = hang(Story::new());
    story.release(web);
    story.delete(Collector, child);
    story.checkpoint().fails(&["error stuck Sprocket ns/child: held by example.com/child"]);
}

#[test]
fn a_last_event_that_still_shows_the_finalizer_is_no_hang() {
    let (mut story, web, child) = hang(Story::new());
    story.delete(Operator, child);
    story.release(child);
    story.release(web);
    story.checkpoint().passes();
}

#[test]
fn a_dependent_that_is_deleted_directly_must_go_while_its_owner_lives() {
    let mut story = Story::new();
    let web = story.finalized_owner("ns/web");
    let child = story.create_under(Operator, web, held_by(FINALIZER, "Sprocket", "ns/child"));
    story.ready(web);
    story.request_delete(child);
    story.checkpoint().fails(&["error stuck Sprocket ns/child: still terminating"]);
}

#[test]
fn a_terminating_namespace_is_not_reported_beside_the_owner_that_holds_it() {
    let mut story = Story::new();
    let namespace = story.make(Role::Scaffold, held_by("kubernetes", "Namespace", "ns"));
    let web = story.finalized_owner("ns/web");
    story.request_delete_with(namespace, Propagation::Background, &[web]);
    story.delete(Kubernetes, web);
    story.checkpoint().fails(&["error stuck Widget ns/web: held by example.com/cleanup"]);
}

#[test]
fn a_hang_after_a_switch_names_both_versions_and_what_would_leak() {
    let mut story = Story::new();
    story.switch_to("2.0");
    let web = story.finalized_owner("ns/web");
    story.create(Operator, object("ClusterRole", "r"));
    story.create_under(Operator, web, object("Deployment", "ns/server"));
    story.switch_to("1.0");
    story.request_delete(web);
    let result = story
        .checkpoint()
        .fails(&["error stuck Widget ns/web: Version 2.0 added example.com/cleanup, and version 1.0 ignores it. \
         Stripping it by hand would leak ClusterRole r."]);
    assert!(result.findings[0].remedy.starts_with("Stage the change"));
}

#[test]
fn where_nothing_was_promised_a_hang_is_a_warning_and_a_leak_is_still_an_error() {
    let (mut story, web, _) = hang(Story::new());
    story.step(Step::Lenient { reason: "nothing was promised.".to_owned(), everything: false });
    story.clone().checkpoint().warns(&["warning stuck Widget ns/web: Only a warning: nothing was promised."]);
    story.release(web);
    story.checkpoint().fails(&["error orphaned Sprocket ns/child: outlived"]);
}

#[test]
fn a_claim_that_may_stay_must_still_finish_its_deletion() {
    let (mut story, claim) = super::orphaned::claim_of_a_stateful_set();
    story.delete(Operator, claim);
    story
        .checkpoint()
        .fails(&["error stuck PersistentVolumeClaim ns/my-data-web-db-0: held by kubernetes.io/pvc-protection"]);
}

#[test]
fn a_crd_that_waits_for_a_hanging_instance_is_part_of_its_finding() {
    const CLEANUP: &str = "customresourcecleanup.apiextensions.k8s.io";
    let mut story = Story::new();
    let graph = story.owner("graph");
    let spec = json!({"spec": {"group": "example.com", "names": {"kind": "Sprocket"}}});
    let crd = story.create(Operator, object_with("CustomResourceDefinition", "sprockets.example.com", spec));
    let instance = story.make(Role::Instance, held_by(FINALIZER, "Sprocket", "ns/one"));
    story.request_delete_with(graph, Propagation::Background, &[instance]);
    story.edit(
        Operator,
        crd,
        json!({"metadata": {"finalizers": [CLEANUP], "deletionTimestamp": "2030-01-01T00:00:00Z"}}),
    );
    story.delete(Kubernetes, instance);
    let result =
        story.clone().checkpoint().fails(&["error stuck Sprocket ns/one: It keeps CustomResourceDefinition sprockets"]);
    let added = format!("finalizer {CLEANUP} added by the API server");
    assert!(result.findings[0].timeline.iter().any(|moment| moment.text == added));

    story.set_finalizers(Operator, crd, &[CLEANUP, FINALIZER]);
    story.checkpoint().fails(&[
        "error stuck Sprocket ns/one: held by example.com/cleanup",
        "error stuck CustomResourceDefinition sprockets.example.com: example.com/cleanup",
    ]);
}

#[rstest]
#[case::not_found_once("get", 404, "not found", 1, false)]
#[case::not_found_again("get", 404, "not found", 2, true)]
#[case::no_streaming_lists("watch", 422, "sendInitialEvents is forbidden for watch", 2, false)]
#[case::failed_watch("watch", 500, "etcd is slow", 1, true)]
fn a_hang_quotes_only_a_refusal_that_may_be_its_cause(
    #[case] verb: &str,
    #[case] code: u16,
    #[case] message: &str,
    #[case] times: usize,
    #[case] quoted: bool,
) {
    let (mut story, _, child) = hang(Story::new());
    (0..times).for_each(|_| story.refuse(verb, child, code, message));
    let result = story.checkpoint().fails(&["error stuck Widget ns/web: still terminating"]);
    assert_eq!(result.findings[0].message.contains(message), quoted);
}

#[rstest]
#[case::still_running(604_800, Verdict::Inconclusive, "warning")]
#[case::stopped(0, Verdict::Fail, "error")]
fn a_pod_may_use_its_grace_period(#[case] seconds: u64, #[case] verdict: Verdict, #[case] severity: &str) {
    let mut story = Story::new();
    let web = story.finalized_owner("ns/web");
    let pod = story.create_under(Operator, web, held_by("example.com/drain", "Pod", "ns/web-0"));
    story.request_delete(web);
    story.delete(Operator, pod);
    story.edit(Kubernetes, pod, json!({"metadata": {"deletionGracePeriodSeconds": seconds}}));
    story.checkpoint().gives(verdict, &[&format!("{severity} stuck Widget ns/web: still terminating")]);
}

#[test]
fn an_instance_in_a_leaked_namespace_is_named_in_place_of_its_crd() {
    let mut story = Story::new();
    let spec = json!({"spec": {"group": "example.com", "names": {"kind": "Sprocket"}}});
    let crd = story.create(Installer, object_with("CustomResourceDefinition", "sprockets.example.com", spec));
    story.create(Operator, object("Namespace", "agents"));
    let instance = story.create(Operator, held_by(FINALIZER, "Sprocket", "agents/one"));
    let web = story.owner("ns/web");
    story.request_delete(web);
    story.checkpoint();
    story.step(Step::Uninstalling);
    story.set_finalizers(Kubernetes, crd, &["customresourcecleanup.apiextensions.k8s.io"]);
    story.delete(Installer, crd);
    story.delete(Kubernetes, instance);
    story.checkpoint_at(Checkpoint::Uninstall).fails(&[
        "error stuck Sprocket agents/one: It keeps CustomResourceDefinition sprockets",
        "error orphaned Namespace agents: outlived the uninstall",
    ]);
}
