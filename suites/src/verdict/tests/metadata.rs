//! `invalid-owner`, `foreign-finalizer` and `unmet`: references, finalizers and conditions.

use orphanproof_harness::config::Condition;

use super::*;

#[rstest]
#[case("ns/web", "route", &["error invalid-owner Sprocket route: is cluster-scoped, so the garbage collector never"])]
#[case("ns/web", "edge/route", &["error invalid-owner Sprocket edge/route: is in another namespace"])]
#[case("ns/web", "ns/route", &[])]
#[case("web", "route", &[])]
#[case("web", "edge/route", &[])]
fn a_namespaced_owner_owns_only_within_its_namespace(
    #[case] owner: &str,
    #[case] dependent: &str,
    #[case] expected: &[&str],
) {
    let mut story = Story::new();
    let web = story.owner(owner);
    let route = story.create(Operator, object("Sprocket", dependent));
    story.set_owners(Operator, route, &[web]);
    story.request_delete(web);
    story.delete(Operator, route);
    story.checkpoint().gives(if expected.is_empty() { Verdict::Pass } else { Verdict::Fail }, expected);
}

#[test]
fn an_invalid_reference_that_was_there_before_is_not_the_operators() {
    let mut story = Story::new();
    let old = story.existing(object("ConfigMap", "ns/old"));
    let references = json!({"metadata": {"ownerReferences": [{"uid": story.uid(old)}]}});
    let role = story.existing(object_with("ClusterRole", "shared", references));
    let web = story.finalized_owner("ns/web");
    story.edit(Operator, role, json!({"status": {"seen": 1}}));
    story.request_delete(web);
    story.release(web);
    story.checkpoint().passes();
}

#[rstest]
#[case(Harness, HOLD)]
#[case(Other, "backup.example.org/snapshot")]
fn the_operator_removes_only_its_own_finalizer_from_an_owner(#[case] by: Party, #[case] foreign: &str) {
    let mut story = Story::new();
    let web = story.finalized_owner("ns/web");
    story.set_finalizers(by, web, &[FINALIZER, foreign]);
    story.request_delete(web);
    let mut wiping = story.clone();
    wiping.release(web);
    wiping
        .checkpoint()
        .fails(&[&format!("error foreign-finalizer Widget ns/web: lost {foreign} in a write of the operator")]);
    story.set_finalizers(Operator, web, &[foreign]);
    story.set_finalizers(by, web, &[]);
    story.checkpoint().passes();
}

#[test]
fn erasing_a_dependents_finalizer_is_an_error_only_once_it_terminates() {
    let mut story = Story::new();
    let web = story.owner("ns/web");
    let map = story.create(Operator, object("ConfigMap", "ns/env"));
    story.set_finalizers(Harness, map, &[HOLD]);
    story.request_delete(web);
    let mut replacing = story.clone();
    replacing.release(map);
    replacing.delete(Operator, map);
    replacing.checkpoint().warns(&["warning foreign-finalizer ConfigMap ns/env: lost orphanproof.dev/hold"]);
    story.delete(Operator, map);
    story.release(map);
    story.checkpoint().fails(&["error foreign-finalizer ConfigMap ns/env: lost orphanproof.dev/hold"]);
}

#[test]
fn a_finalizer_that_the_operators_webhook_added_is_its_own() {
    let mut story = Story::new();
    let web = story.make(Role::Owner, held_by(FINALIZER, "Widget", "ns/web"));
    story.request_delete(web);
    story.release(web);
    story.checkpoint().passes();
}

#[test]
fn a_ready_owner_carries_the_finalizers_that_its_sample_promises() {
    let mut story = Story::new();
    story.journal.header.finalizers = vec![FINALIZER.to_owned()];
    let web = story.finalized_owner("ns/web");
    story.ready(web);
    story.request_delete(web);
    story.release(web);
    story.checkpoint().passes();
    story.journal.header.finalizers.push("example.com/other".to_owned());
    story.fails(&["error unmet Widget ns/web: is ready and does not carry the finalizer example.com/other."]);
}

#[rstest]
#[case("False", "Deleting", &[])]
#[case("True", "Deleting", &["error unmet Widget ns/web: never showed Ready=False (Deleting) while its dependents"])]
#[case("False", "Broken", &["error unmet Widget ns/web: never showed Ready=False (Deleting)"])]
fn a_waiting_owner_shows_the_condition_that_its_sample_promises(
    #[case] status: &str,
    #[case] reason: &str,
    #[case] expected: &[&str],
) {
    let mut story = Story::new();
    let promised =
        Condition { condition_type: "Ready".into(), status: "False".into(), reason: Some("Deleting".into()) };
    story.journal.header.terminating = Some(promised);
    let web = story.finalized_owner("ns/web");
    story.request_delete(web);
    story.edit(
        Operator,
        web,
        json!({"status": {"conditions": [{"type": "Ready", "status": status, "reason": reason}]}}),
    );
    story.checkpoint_at(Checkpoint::Hold).release(web);
    // A checkpoint says nothing of an owner that is deleted after it.
    let later = story.owner("ns/later");
    story.request_delete(later);
    story.checkpoint().gives(if expected.is_empty() { Verdict::Pass } else { Verdict::Fail }, expected);
}

#[test]
fn an_operator_may_add_and_remove_a_finalizer_in_a_kubernetes_domain() {
    let mut story = Story::new();
    let web = story.owner("ns/web");
    story.set_finalizers(Operator, web, &["service.kubernetes.io/load-balancer-cleanup"]);
    story.request_delete(web);
    story.release(web);
    story.checkpoint().passes();
}

#[test]
fn an_operator_that_replaces_all_its_objects_gets_one_warning() {
    let mut story = Story::new();
    let web = story.owner("ns/web");
    let parts = ["ConfigMap", "Service"].map(|kind| story.create_under(Operator, web, object(kind, "ns/part")));
    for part in parts {
        story.set_finalizers(Harness, part, &[HOLD]);
        story.set_finalizers(Operator, part, &[]);
    }
    story.request_delete(web);
    parts.into_iter().for_each(|part| story.delete(Collector, part));
    story.checkpoint().warns(&["warning foreign-finalizer ConfigMap ns/part: So did Service ns/part."]);
}
