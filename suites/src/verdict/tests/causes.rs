//! What a finding says of its cause, and how the findings of several cases are grouped.

use super::*;
use crate::causes::group;
use crate::outcome::{CaseResult, Finding};

fn in_scenario(scenario: &str) -> Story {
    let mut story = Story::new();
    (story.journal.header.scenario, story.journal.header.case) = (scenario.to_owned(), format!("{scenario}/widget"));
    story
}

/// The operator makes these cluster-scoped objects and a Secret, and deletes only the Secret.
fn leaking(scenario: &str, leaks: &[(&str, &str)]) -> CaseResult {
    let mut story = in_scenario(scenario);
    let web = story.finalized_owner("ns/web");
    let secret = story.create(Operator, object("Secret", "ns/web"));
    leaks.iter().for_each(|(kind, name)| _ = story.create(Operator, object(kind, name)));
    if scenario != "early-delete" {
        story.ready(web);
    }
    if matches!(scenario, "controller-down" | "upgrade") {
        story.step(Step::ControllersDown { killed: false });
    }
    story.request_delete(web);
    story.step(Step::ControllersUp);
    story.delete(Operator, secret);
    story.release(web);
    story.checkpoint().judge()
}

/// Each cause's id, with how many findings it has.
fn causes(cases: &[CaseResult]) -> Vec<String> {
    let findings = cases.iter().flat_map(|case| case.findings.iter().map(|finding| (&*case.id, finding)));
    group(&Vec::from_iter(findings)).into_iter().map(|it| format!("{} {}", it.id, it.findings.len())).collect()
}

fn decisive(finding: &Finding) -> &str {
    &finding.timeline[finding.decisive.unwrap()].text
}

const ROLE: (&str, &str) = ("ClusterRole", "web-a");

#[test]
fn a_leak_of_every_deletion_is_one_cause_for_each_kind() {
    let leaks = [ROLE, ("ClusterRole", "web-b"), ("ClusterRoleBinding", "web-a"), ("Ingress", "edge/web")];
    let cases = ["controller-down", "delete", "early-delete"].map(|scenario| leaking(scenario, &leaks));
    assert_eq!(causes(&cases), ["orphaned/widget/clusterrole 9", "orphaned/widget/ingress/other-namespace 3"]);
    let finding = &cases[1].findings[0];
    assert!(finding.message.ends_with("The operator removed its finalizer without deleting it."));
    assert_eq!(decisive(finding), format!("finalizer {FINALIZER} removed by the operator"));
}

#[test]
fn leaks_that_take_an_outage_are_one_cause_whatever_else_happens() {
    let cases = [
        leaking("delete", &[]),
        leaking("controller-down", &[ROLE, ("Ingress", "edge/web")]),
        leaking("upgrade", &[ROLE, ("ClusterRole", "web-only-here")]),
    ];
    assert_eq!(causes(&cases), ["orphaned/widget:controller-down 4"]);
    assert!(cases[1].findings[0].remedy.contains("Do not rely on seeing the delete event"));
}

#[test]
fn two_ways_to_leak_one_object_stay_apart() {
    let cases = ["controller-down", "early-delete"].map(|scenario| leaking(scenario, &[ROLE]));
    assert_eq!(causes(&cases), ["orphaned/widget:controller-down 1", "orphaned/widget:deleted-early 1"]);
}

#[test]
fn a_hang_without_a_need_is_not_the_hang_of_a_live_uninstall() {
    let hang = |scenario, before: &dyn Fn(&mut Story, Handle)| {
        let mut story = in_scenario(scenario);
        let need = story.make(Role::Need, object("Secret", "ns/login"));
        let web = story.finalized_owner("ns/web");
        story.ready(web);
        before(&mut story, need);
        story.request_delete(web);
        story.checkpoint().judge()
    };
    let cases = [
        hang("dependency-first", &|story, need| story.request_delete(need)),
        hang("uninstall", &|story, _| story.step(Step::Uninstalling)),
    ];
    let found = causes(&cases);
    assert!(found[0].ends_with(":without-secret-login 1") && found[1] == "stuck/live-uninstall 1", "{found:?}");
    assert!(cases[0].findings[0].message.contains("never acted on the deletion"));
    assert!(!cases[1].findings[0].message.contains("never acted"));
}

#[rstest]
#[case::a_denial(403, 1, true)]
#[case::a_routine_conflict(409, 1, false)]
#[case::a_conflict_that_keeps_coming(409, 3, true)]
fn a_hang_quotes_only_a_refusal_that_explains_it(#[case] code: u16, #[case] times: usize, #[case] quoted: bool) {
    let mut story = in_scenario("delete");
    let web = story.finalized_owner("ns/web");
    story.ready(web);
    story.request_delete(web);
    (0..times).for_each(|_| story.refuse("update", web, code, "no"));
    let result = story.checkpoint().judge();
    let hang = result.findings.iter().find(|finding| finding.rule == "stuck").unwrap();
    assert_eq!(hang.message.contains("last refused request"), quoted);
    assert!(!hang.message.contains("never acted"));
    assert_eq!(hang.diagnosis.consequence, code == 403);
    assert_eq!(causes(&[result]).len(), 1);
}

#[test]
fn a_refusal_that_the_operator_goes_on_from_explains_no_hang() {
    let mut story = in_scenario("delete");
    let legacy = story.existing(object("Service", "ns/legacy"));
    let web = story.owner("ns/web");
    story.set_finalizers(Operator, web, &[FINALIZER, "example.com/backup"]);
    story.ready(web);
    story.request_delete(web);
    story.refuse("delete", legacy, 403, "forbidden");
    story.set_finalizers(Operator, web, &["example.com/backup"]);
    assert_eq!(causes(&[story.checkpoint().judge()]), ["stuck/example.com-backup 1", "denied/delete-services 1"]);
}

#[test]
fn a_leak_that_a_plain_lifecycle_has_too_is_not_blamed_on_the_outage() {
    let mut story = in_scenario("controller-down");
    let leaves = [("ClusterRole {owner}-a".to_owned(), 1)].into();
    story.journal.header.plain_lifecycle =
        Some(crate::journal::PlainLifecycle { finishes: true, leaves, waits_for_pods: false });
    let web = story.finalized_owner("ns/web");
    story.create(Operator, object(ROLE.0, ROLE.1));
    story.ready(web);
    story.step(Step::ControllersDown { killed: false });
    story.request_delete(web);
    story.release(web);
    assert_eq!(causes(&[story.checkpoint().judge()]), ["orphaned/widget/clusterrole 1"]);
}

#[test]
fn a_word_that_only_looks_random_is_retained_until_lifecycles_are_compared() {
    let mut story = in_scenario("delete");
    story.retain("ClusterRole", "{owner}-{random}", None);
    let web = story.owner("ns/web");
    story.create(Operator, object("ClusterRole", "web-https"));
    story.request_delete(web);
    story.checkpoint().passes();
    story.journal.header.names.stable.insert("https".to_owned());
    story.fails(&["error orphaned ClusterRole web-https: outlived"]);
}

#[test]
fn the_operators_own_orphan_deletion_is_named() {
    let mut story = in_scenario("delete");
    let web = story.owner("ns/web");
    let job = story.create(Operator, object("Job", "ns/setup"));
    let pod = story.create_under(Kubernetes, job, object("Pod", "ns/setup-a"));
    story.ready(web);
    story.request_delete(web);
    story.edit(
        Operator,
        job,
        json!({"metadata": {"finalizers": ["orphan"], "deletionTimestamp": "2030-01-01T00:00:00Z"}}),
    );
    story.set_owners(Collector, pod, &[]);
    story.set_finalizers(Collector, job, &[]);
    let result =
        story.checkpoint().fails(&["error orphaned Pod ns/setup-a: deleted Job ns/setup with orphan propagation"]);
    assert_eq!(decisive(&result.findings[0]), "owner reference to Job setup removed by the garbage collector");
    assert!(result.findings[0].remedy.contains("propagationPolicy Background"));
}

#[test]
fn a_timeline_has_the_write_that_changed_a_users_object() {
    let mut story = in_scenario("delete");
    let need = story.make(Role::Need, object_with("ConfigMap", "ns/settings", json!({"data": {"mode": "fast"}})));
    let web = story.owner("ns/web");
    story.ready(web);
    story.request_delete(web);
    story.edit(Operator, need, json!({"data": {"mode": null}}));
    let result = story.checkpoint().fails(&["error collateral ConfigMap ns/settings: data.mode changed"]);
    assert!(decisive(&result.findings[0]).contains("changed by the operator"));
}

#[rstest]
#[case::after_the_last_reconcile(false, Verdict::Fail, "error")]
#[case::perhaps_during_one(true, Verdict::Inconclusive, "warning")]
fn an_orphan_is_owned_again(#[case] is_busy: bool, #[case] verdict: Verdict, #[case] severity: &str) {
    let mut story = in_scenario("orphan");
    let web = story.finalized_owner("ns/web");
    let service = story.create_under(Operator, web, object("Service", "ns/web"));
    story.ready(web);
    if is_busy {
        story.step(Step::StillReconciling);
    }
    story.request_delete_with(web, Propagation::Orphan, &[]);
    story.set_owners(Collector, service, &[]);
    story.set_owners(Operator, service, &[web]);
    story.release(web);
    story.delete(Collector, service);
    let result = story.checkpoint().gives(verdict, &[&format!("{severity} collateral Service ns/web: to be orphaned")]);
    assert_eq!(decisive(&result.findings[0]), "owner reference to Widget web added by the operator");
}
