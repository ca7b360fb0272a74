//! `released-early` and `recreated`: what the operator does while its owner terminates.

use super::*;

const CRD: &str = "CustomResourceDefinition";

/// A terminating owner with a dependent, on which `finalizer` stands.
fn holding(kind: &str, finalizer: &str) -> (Story, Handle, Handle) {
    let mut story = Story::new();
    let web = story.finalized_owner("ns/web");
    let dependent = story.create(Operator, object(kind, "dependent"));
    story.set_finalizers(Harness, dependent, &[finalizer]);
    story.request_delete(web);
    (story, web, dependent)
}

#[rstest]
#[case(CRD, &[HOLD], Verdict::Fail, &["error released-early CustomResourceDefinition dependent: was still served"])]
#[case("Sprocket", &[FINALIZER, HOLD], Verdict::Pass, &["warning released-early Sprocket dependent: was still terminating"])]
#[case::a_plain_object_goes_at_once("ClusterRole", &[HOLD], Verdict::Pass, &[])]
fn an_owner_is_released_while_a_dependent_is_held(
    #[case] kind: &str,
    #[case] finalizers: &[&str],
    #[case] verdict: Verdict,
    #[case] found: &[&str],
) {
    let (mut story, web, dependent) = holding(kind, HOLD);
    story.set_finalizers(Operator, dependent, finalizers);
    story.delete(Operator, dependent);
    story.release(web);
    story.set_finalizers(Harness, dependent, &[]);
    story.checkpoint().gives(verdict, found);
}

#[test]
fn an_operator_that_waits_for_its_dependent_passes() {
    let (mut story, web, crd) = holding(CRD, HOLD);
    story.delete(Operator, crd);
    story.set_finalizers(Harness, crd, &[]);
    story.release(web);
    story.checkpoint().passes();
}

#[test]
fn without_a_hold_the_order_is_a_race_and_is_not_judged() {
    let (mut story, web, crd) = holding(CRD, "customresourcecleanup.apiextensions.k8s.io");
    story.delete(Operator, crd);
    story.release(web);
    story.set_finalizers(Kubernetes, crd, &[]);
    story.checkpoint().passes();
}

#[test]
fn a_dependent_that_is_left_to_the_collector_need_not_be_waited_for() {
    let (mut story, web, role) = holding("ClusterRole", HOLD);
    story.release(web);
    story.delete(Collector, role);
    story.set_finalizers(Harness, role, &[]);
    story.checkpoint().passes();
}

/// A terminating owner whose ConfigMap is deleted, and made again and deleted so many times.
fn remade(times: usize) -> (Story, Handle) {
    let mut story = Story::new();
    let web = story.finalized_owner("ns/web");
    let mut map = story.create(Operator, object("ConfigMap", "ns/env"));
    story.request_delete(web);
    for _ in 0..times {
        story.delete(Collector, map);
        map = story.create(Operator, object("ConfigMap", "ns/env"));
    }
    story.release(web);
    (story, map)
}

#[rstest]
#[case(0, Verdict::Pass, &[])]
#[case(1, Verdict::Pass, &["warning recreated ConfigMap ns/env: was made again once while Widget ns/web was being deleted"])]
#[case(2, Verdict::Fail, &["error recreated ConfigMap ns/env: was made again 2 times"])]
fn one_reconcile_may_have_been_in_flight(#[case] times: usize, #[case] verdict: Verdict, #[case] found: &[&str]) {
    let (mut story, map) = remade(times);
    story.delete(Collector, map);
    story.checkpoint().gives(verdict, found);
}

#[test]
fn one_remake_is_an_error_beside_a_bad_outcome() {
    remade(1)
        .0
        .checkpoint()
        .fails(&["error recreated ConfigMap ns/env: once", "error orphaned ConfigMap ns/env: outlived"]);
}

#[test]
fn repairing_a_live_owner_and_repeating_a_cleanup_job_are_no_remakes() {
    let mut story = Story::new();
    let web = story.finalized_owner("ns/web");
    let map = story.create(Operator, object("ConfigMap", "ns/env"));
    story.request_delete(map);
    let map = story.create(Operator, object("ConfigMap", "ns/env"));
    story.request_delete(web);
    story.delete(Operator, map);
    for _ in 0..3 {
        let job = story.create(Operator, object("Job", "ns/cleanup"));
        story.delete(Operator, job);
    }
    story.release(web);
    story.checkpoint().passes();
}

#[test]
fn deleting_a_crd_only_after_the_release_is_no_way_out() {
    let (mut story, web, crd) = holding(CRD, HOLD);
    story.release(web);
    story.delete(Operator, crd);
    story.set_finalizers(Harness, crd, &[]);
    story.checkpoint().fails(&["error released-early CustomResourceDefinition dependent: was still served"]);
}

#[test]
fn one_reconcile_may_remake_every_replica() {
    let mut story = Story::new();
    let web = story.finalized_owner("ns/web");
    let replicas = |story: &mut Story, names: [&str; 3]| {
        let stem = json!({"metadata": {"generateName": "worker-"}});
        names.map(|name| story.create(Operator, object_with("Pod", &format!("ns/worker-{name}"), stem.clone())))
    };
    let pods = replicas(&mut story, ["a", "b", "c"]);
    story.request_delete(web);
    pods.into_iter().for_each(|pod| story.delete(Collector, pod));
    replicas(&mut story, ["d", "e", "f"]).into_iter().for_each(|pod| story.delete(Collector, pod));
    story.release(web);
    story.checkpoint().warns(&["warning recreated Pod ns/worker-f: made again once"]);
}
