use orphanproof_harness::yaml::parse_embedded;

use super::*;
use crate::outcome::MomentKind;

/// The operator makes `object` for an owner, and the owner goes.
fn leak(mut story: Story, object: Value) -> (Story, Handle) {
    let web = story.owner("ns/web");
    let made = story.create(Operator, object);
    story.ready(web);
    story.request_delete(web);
    (story, made)
}

#[test]
fn an_object_with_no_label_and_no_owner_is_found_by_who_made_it() {
    let (mut story, _) = leak(Story::new(), object("ClusterRole", "r-9f8e7d6c"));
    let result = story.checkpoint().fails(&[
        "error orphaned ClusterRole r-9f8e7d6c: outlived Widget ns/web. It was created by the operator and has no owner",
    ]);
    let finding = &result.findings[0];
    assert_eq!(finding.fingerprint, "orphaned:ClusterRole:r-*");
    let moments: Vec<_> = finding.timeline.iter().map(|moment| moment.kind).collect();
    assert_eq!(moments, [MomentKind::Created, MomentKind::Created, MomentKind::Gone, MomentKind::Judged]);
    assert_eq!(result.footprint.iter().map(|item| item.fate).collect::<Vec<_>>(), [Fate::Removed, Fate::Left]);
}

#[rstest]
fn only_the_outcome_counts(#[values(Operator, Collector)] remover: Party) {
    let (mut story, role) = leak(Story::new(), object("ClusterRole", "r"));
    story.delete(remover, role);
    story.checkpoint().passes();
}

#[test]
fn a_removal_after_the_deadline_is_too_late() {
    let (mut story, role) = leak(Story::new(), object("ClusterRole", "r"));
    story.checkpoint().delete(Operator, role);
    story.fails(&["error orphaned ClusterRole r: outlived"]);
}

#[test]
fn what_is_made_after_the_owner_has_gone_is_still_its_footprint() {
    let (mut story, role) = leak(Story::new(), object("ClusterRole", "r"));
    story.delete(Operator, role);
    story.create(Operator, object("ConfigMap", "ns/late"));
    story.checkpoint().fails(&["error orphaned ConfigMap ns/late: outlived Widget ns/web"]);
}

#[test]
fn a_surviving_tree_is_one_finding_on_its_root() {
    let (mut story, server) = leak(Story::new(), object("Deployment", "ns/server"));
    let replicas = story.create_under(Kubernetes, server, object("ReplicaSet", "ns/server-1"));
    story.create_under(Kubernetes, replicas, object("Pod", "ns/server-1-a"));
    let result = story.checkpoint().fails(&["error orphaned Deployment ns/server: outlived"]);
    let related: Vec<_> = result.findings[0].related.iter().map(ToString::to_string).collect();
    assert_eq!(related, ["ReplicaSet ns/server-1", "Pod ns/server-1-a"]);
}

#[test]
fn what_another_controller_made_from_the_footprint_is_part_of_it() {
    let (mut story, job) = leak(Story::new(), object("Job", "ns/setup"));
    let pod = story.create_under(Kubernetes, job, object("Pod", "ns/setup-a"));
    story.set_owners(Collector, pod, &[]);
    story.delete(Operator, job);
    story.checkpoint().fails(&["error orphaned Pod ns/setup-a: created by Kubernetes and has no owner reference"]);
}

#[test]
fn the_lines_that_a_finding_prints_declare_the_object() {
    let (mut story, _) = leak(Story::new(), object("ClusterRole", "web-reader-9f8e7d6c"));
    let lines = story.checkpoint().judge().findings[0].retain.clone().unwrap();
    let declared = &parse_embedded(&lines).unwrap()["retain"][0];
    assert_eq!(declared["name"], "{owner}-reader-{random}");
    story.retain(declared.kind(), declared.text("/name"), None);
    assert_eq!(story.passes().footprint[1].fate, Fate::Retained);
}

#[rstest]
#[case::another_kind("Secret", "data", None)]
#[case::another_name("ConfigMap", "data-*", None)]
#[case::only_an_entry("ConfigMap", "data", Some("*"))]
fn retain_covers_nothing_else(#[case] kind: &str, #[case] name: &str, #[case] entry: Option<&str>) {
    let (mut story, _) = leak(Story::new(), object("ConfigMap", "ns/data"));
    story.retain(kind, name, entry);
    story.checkpoint().fails(&["error orphaned ConfigMap ns/data: outlived"]);
}

#[test]
fn what_hangs_from_a_retained_object_stays_with_it() {
    let (mut story, server) = leak(Story::new(), object("Deployment", "ns/server"));
    story.create_under(Kubernetes, server, object("ReplicaSet", "ns/server-1"));
    story.retain("Deployment", "server", None);
    story.checkpoint().passes();
}

#[test]
fn what_the_operator_makes_when_it_starts_is_no_footprint() {
    let mut story = Story::new();
    let known = [object("Secret", "system/tls"), object("Lease", "system/leader-x7k2p")];
    story.journal.header.startup.objects.extend(known.iter().map(Object::reference));
    let (mut story, role) = leak(story, object("ClusterRole", "r"));
    story.step(Step::ControllersUp);
    story.create(Operator, object("Secret", "system/tls"));
    story.create(Operator, object("Lease", "system/leader-9qz4m"));
    story.delete(Operator, role);
    story.checkpoint().passes();
}

#[test]
fn what_the_operator_made_before_the_owner_is_no_footprint() {
    let mut story = Story::new();
    story.create(Operator, object("ConfigMap", "ns/ca-bundle"));
    let (mut story, role) = leak(story, object("ClusterRole", "r"));
    story.delete(Operator, role);
    story.checkpoint().passes();
}

/// A StatefulSet that has gone, and the claim that it made.
pub(super) fn claim_of_a_stateful_set() -> (Story, Handle) {
    let mut story = Story::new();
    let web = story.owner("ns/web");
    let set = story.create_under(Operator, web, object("StatefulSet", "ns/web-db"));
    let claim = held_by("kubernetes.io/pvc-protection", "PersistentVolumeClaim", "ns/my-data-web-db-0");
    let claim = story.create(Kubernetes, claim);
    let volume = json!({"spec": {"claimRef": {"uid": story.uid(claim)}, "persistentVolumeReclaimPolicy": "Delete"}});
    story.create(Other, object_with("PersistentVolume", "pv", volume));
    story.ready(web);
    story.request_delete(web);
    story.delete(Collector, set);
    (story, claim)
}

#[test]
fn a_claim_that_its_stateful_set_keeps_is_a_warning_until_it_is_declared() {
    let (mut story, _) = claim_of_a_stateful_set();
    story.checkpoint().warns(&[
        "warning orphaned PersistentVolumeClaim ns/my-data-web-db-0: outlived StatefulSet ns/web-db, as its retention",
    ]);
    story.retain("PersistentVolumeClaim", "my-data-*", None);
    story.passes();
}

#[test]
fn a_claim_that_the_operator_made_itself_is_an_error() {
    let (mut story, _) = leak(Story::new(), object("PersistentVolumeClaim", "ns/data-web-0"));
    story.checkpoint().fails(&["error orphaned PersistentVolumeClaim ns/data-web-0: created by the operator"]);
}

#[test]
fn a_new_survivor_that_nothing_explains_is_a_warning() {
    let (mut story, certificate) = leak(Story::new(), object("Certificate", "ns/tls"));
    story.create(Other, object("Secret", "ns/tls"));
    story.create(Kubernetes, object("ServiceAccount", "ns/default"));
    story.delete(Operator, certificate);
    story
        .checkpoint()
        .warns(&["warning orphaned Secret ns/tls: is new and outlived every owner. It was created by Other"]);
}

#[test]
fn orphan_propagation_asks_for_survivors() {
    let mut story = Story::new();
    let web = story.owner("ns/web");
    story.create_under(Operator, web, object("Deployment", "ns/server"));
    story.request_delete_with(web, Propagation::Orphan, &[]);
    story.checkpoint().passes();
}

#[test]
fn a_retained_namespace_that_all_owners_share_hides_no_leak() {
    let (mut story, _) = leak(Story::new(), object("Namespace", "agents"));
    story.create(Kubernetes, object("ServiceAccount", "agents/default"));
    story.create(Operator, object("Secret", "agents/web-token"));
    story.checkpoint().fails(&["error orphaned Namespace agents: outlived"]);
    story.retain("Namespace", "agents", None);
    story.fails(&["error orphaned Secret agents/web-token: outlived Widget ns/web"]);
}

#[test]
fn an_owners_own_namespace_is_retained_with_its_content() {
    let (mut story, _) = leak(Story::new(), object("Namespace", "tenant-web"));
    story.create(Operator, object("Secret", "tenant-web/token"));
    story.retain("Namespace", "tenant-*", None);
    story.checkpoint().passes();
}

#[test]
fn after_a_restart_only_a_lock_on_the_controllers_pod_is_the_controllers() {
    let mut story = Story::new();
    let manager = story.existing(object("Deployment", "system/manager"));
    story.journal.header.controllers.insert(story[manager].reference());
    story.step(Step::ControllersUp);
    let web = story.owner("ns/web");
    let replicas = story.create_under(Kubernetes, manager, object("ReplicaSet", "system/manager-5d8f"));
    let pod = story.create_under(Kubernetes, replicas, object("Pod", "system/manager-5d8f-a"));
    story.create_under(Operator, pod, object("ConfigMap", "system/lock"));
    story.create_under(Operator, manager, object("Secret", "system/web-token"));
    story.request_delete(web);
    story.checkpoint().fails(&["error orphaned Secret system/web-token: outlived Widget ns/web"]);
}

#[rstest]
#[case::a_longer_name("web-reader", "web-reader-admin")]
#[case::a_word_for_a_hash("web-9f8e7d6c", "web-admin")]
#[case::a_word_for_the_owner("web-reader", "admin-reader")]
#[case::another_namespace("system/web-reader", "other/web-reader")]
fn a_suggested_line_matches_nothing_else(#[case] kept: &str, #[case] other: &str) {
    let kind = if kept.contains('/') { "Role" } else { "ClusterRole" };
    let (mut story, _) = leak(Story::new(), object(kind, kept));
    let lines = story.clone().checkpoint().judge().findings.remove(0).retain.unwrap();
    let declared = &parse_embedded(&lines).unwrap()["retain"][0];
    story.retain(kind, declared.text("/name"), None);
    story.journal.header.retain[0].objects.namespace = declared["namespace"].as_str().map(str::to_owned);
    story.clone().checkpoint().passes();
    story.create(Operator, object(kind, other));
    story.checkpoint().fails(&[&format!("error orphaned {kind} {other}: outlived")]);
}

#[rstest]
#[case("Retain", "PersistentVolumeClaim", Verdict::Pass, "warning")]
#[case("Delete", "PersistentVolumeClaim", Verdict::Fail, "error")]
#[case("Retain", "Secret", Verdict::Fail, "error")]
fn a_claim_may_stay_if_the_owner_has_a_policy_to_retain_it(
    #[case] policy: &str,
    #[case] kind: &str,
    #[case] verdict: Verdict,
    #[case] severity: &str,
) {
    let mut story = Story::new();
    let spec = json!({"spec": {"claims": [{"name": "data", "retentionPolicy": {"whenDeleted": policy}}]}});
    let web = story.make(Role::Owner, object_with("Widget", "ns/web", spec));
    story.create(Operator, object(kind, "ns/data-web"));
    story.request_delete(web);
    story.checkpoint().gives(verdict, &[&format!("{severity} orphaned {kind} ns/data-web: outlived")]);
}

#[rstest]
#[case::retained("checkpoints-web", Verdict::Pass, "warning")]
#[case::to_be_deleted("scratch-web", Verdict::Fail, "error")]
#[case::with_no_policy("cache-web", Verdict::Fail, "error")]
fn of_several_retention_policies_the_one_beside_a_claims_template_counts(
    #[case] claim: &str,
    #[case] verdict: Verdict,
    #[case] severity: &str,
) {
    let item = |name: &str, policy: Value| json!({"templates": [{"metadata": {"name": name}}], "retention": policy});
    let claims = [
        item("cache", Value::Null),
        item("scratch", json!({"whenDeleted": "Delete"})),
        item("checkpoints", json!({"whenDeleted": "Retain"})),
    ];
    let mut story = Story::new();
    let web = story.make(Role::Owner, object_with("Widget", "ns/web", json!({"spec": {"claims": claims}})));
    story.create(Operator, object("PersistentVolumeClaim", &format!("ns/{claim}")));
    story.request_delete(web);
    story.checkpoint().gives(verdict, &[&format!("{severity} orphaned PersistentVolumeClaim ns/{claim}: outlived")]);
}

#[rstest]
#[case::any_owner_would_bring_it("routes.example.com", "Route", Verdict::Pass, "warning")]
#[case::named_after_the_owner("routes.web.example.com", "Route", Verdict::Fail, "error")]
#[case::asked_for_in_its_spec("notes.example.com", "Note", Verdict::Fail, "error")]
fn a_crd_must_go_only_if_it_is_particular_to_its_owner(
    #[case] name: &str,
    #[case] kind: &str,
    #[case] verdict: Verdict,
    #[case] severity: &str,
) {
    let mut story = Story::new();
    let web = story.make(Role::Owner, object_with("Widget", "ns/web", json!({"spec": {"defines": "Note"}})));
    story.create(Operator, object_with("CustomResourceDefinition", name, json!({"spec": {"names": {"kind": kind}}})));
    story.request_delete(web);
    story.checkpoint().gives(verdict, &[&format!("{severity} orphaned CustomResourceDefinition {name}: outlived")]);
}

#[test]
fn a_line_for_retain_names_a_namespace_from_before_the_case_in_full() {
    let mut story = Story::new();
    story.existing(object("Namespace", "team-alpha2"));
    let web = story.owner("ns/web");
    story.create(Operator, object("Secret", "team-alpha2/copy"));
    story.request_delete(web);
    let lines = story.checkpoint().judge().findings[0].retain.clone().unwrap();
    assert!(lines.contains(r#"namespace: "team-alpha2""#), "{lines}");
}
