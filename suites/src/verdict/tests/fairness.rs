//! Nothing passes that was not judged, and no error is one that a maintainer would not fix.

use super::*;

fn deleted_owner(story: &mut Story) -> Handle {
    let web = story.finalized_owner("ns/web");
    story.ready(web);
    story.request_delete(web);
    web
}

#[rstest]
#[case(false, Verdict::Inconclusive, &[])]
#[case(true, Verdict::Fail, &["error orphaned ClusterRole ns-web: outlived"])]
fn an_owner_that_never_finishes_cannot_pass_and_its_errors_stand(
    #[case] leaks: bool,
    #[case] verdict: Verdict,
    #[case] findings: &[&str],
) {
    let mut story = Story::new();
    let web = story.owner("ns/web");
    let role = story.create(Operator, object("ClusterRole", "ns-web"));
    story.step(Step::Unfinished { owner: story.uid(web), cause: "shows Synced=False".to_owned() });
    story.request_delete(web);
    if !leaks {
        story.delete(Operator, role);
    }
    assert!(story.checkpoint().gives(verdict, findings).reason.unwrap().starts_with("shows Synced=False\n"));
}

#[test]
fn an_inconclusive_case_labels_nothing_left_or_retained() {
    let mut story = Story::new();
    story.owner("ns/web");
    story.create(Operator, object("ClusterRole", "ns-web"));
    story.step(Step::limitation("the run was interrupted"));
    let result = story.gives(Verdict::Inconclusive, &[]);
    assert_eq!(result.footprint, []);
    assert_eq!(result.notes, ["Still there when the case ended, and not judged: Widget ns/web, ClusterRole ns-web."]);
}

#[test]
fn what_the_harness_clears_away_is_reported_once_and_hides_nothing_later() {
    let mut story = Story::new();
    let [(first, known), (second, _)] = ["a", "b"].map(|name| {
        let owner = story.owner(&format!("ns/{name}"));
        let role = story.create(Operator, object("ClusterRole", &format!("ns-{name}")));
        story.ready(owner);
        (owner, role)
    });
    story.request_delete(first);
    story.step(Step::DeadlineExceeded);
    story.checkpoint();
    story.step(Step::Clearing { objects: [story.uid(known)].into(), entries: [].into(), outside: [].into() });
    story.delete(Harness, known);
    story.request_delete(second);
    let result = story
        .checkpoint()
        .fails(&["error orphaned ClusterRole ns-a: outlived", "error orphaned ClusterRole ns-b: outlived"]);
    assert_eq!(result.footprint.iter().filter(|item| item.fate == Fate::Left).count(), 2);
}

#[rstest]
#[case(1500, Verdict::Fail, "error")]
#[case(40_000, Verdict::Inconclusive, "warning")]
fn a_hang_after_a_long_stall_is_not_held_against_the_operator(
    #[case] length_ms: u64,
    #[case] verdict: Verdict,
    #[case] severity: &str,
) {
    let mut story = Story::new();
    deleted_owner(&mut story);
    story.step(Step::Stalled { length_ms });
    story.step(Step::DeadlineExceeded);
    story.checkpoint().gives(verdict, &[&format!("{severity} stuck Widget ns/web: still terminating")]);
}

#[rstest]
#[case("create", &[])]
#[case("delete", &["warning denied ClusterRoleBinding ns-web: was not allowed to delete"])]
fn only_a_request_of_cleanup_is_denied(#[case] verb: &str, #[case] findings: &[&str]) {
    let mut story = Story::new();
    let web = story.finalized_owner("ns/web");
    let binding = story.create(Operator, object("ClusterRoleBinding", "ns-web"));
    story.request_delete(web);
    story.refuse(verb, binding, 403, "forbidden");
    story.delete(Collector, binding);
    story.release(web);
    story.checkpoint().warns(findings);
}

#[rstest]
#[case::a_time("example.com/last-used", "1893456000", Verdict::Pass, "warning")]
#[case::a_time_that_names_the_owner("example.com/web", "1893456000", Verdict::Fail, "error")]
#[case::no_time("example.com/state", "taken", Verdict::Fail, "error")]
fn a_stamp_on_a_need_or_on_what_was_made_for_it_is_at_most_a_warning(
    #[case] key: &str,
    #[case] value: &str,
    #[case] verdict: Verdict,
    #[case] severity: &str,
    #[values(false, true)] is_made_for_it: bool,
) {
    let mut story = Story::new();
    let secret = if is_made_for_it {
        let account = story.make(Role::Need, object("Account", "ns/app"));
        story.create_under(Operator, account, object("Secret", "ns/login"))
    } else {
        story.make(Role::Need, object("Secret", "ns/login"))
    };
    let web = story.finalized_owner("ns/web");
    story.edit(Operator, secret, json!({"metadata": {"annotations": {key: value}}}));
    story.request_delete(web);
    story.release(web);
    story.checkpoint().gives(verdict, &[&format!("{severity} residue Secret ns/login: {key}")]);
}

#[test]
fn a_stand_in_kind_has_nobody_to_remove_its_own_finalizer() {
    let hanging = |finalizer: &str| {
        let mut story = Story::new();
        story.journal.header.stub_kinds.insert(("example.com/v1".to_owned(), "Certificate".to_owned()));
        let web = story.owner("ns/web");
        let certificate = story.create_under(Operator, web, held_by(finalizer, "Certificate", "ns/web"));
        story.request_delete(web);
        story.delete(Collector, certificate);
        story.checkpoint();
        story
    };
    let stuck = "stuck Certificate ns/web: still terminating";
    hanging("issuer.test/revoke").is_inconclusive("a stand-in with no controller", &[&format!("warning {stuck}")]);
    hanging(FINALIZER).fails(&[&format!("error {stuck}")]);
}
