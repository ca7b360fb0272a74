//! What must survive, with one owner. See `siblings` for several.

use super::*;

/// An owner beside an object that the harness made in this role.
fn beside(role: Role) -> (Story, Handle, Handle) {
    let mut story = Story::new();
    let users = story.make(role, object_with("Secret", "ns/users", json!({"data": {"a": "hash1"}, "extra": {}})));
    let web = story.owner("ns/web");
    story.ready(web);
    (story, web, users)
}

#[rstest]
#[case(Role::Need, "is the user's, and was deleted by the operator")]
#[case(Role::Bystander, "has nothing to do with the owner, and was deleted by the operator")]
fn making_a_destroyed_object_again_does_not_undo_the_damage(#[case] role: Role, #[case] words: &str) {
    let (mut story, web, users) = beside(role);
    story.request_delete(web);
    story.clone().checkpoint().passes();
    story.delete(Operator, users);
    story.create(Harness, story[users].clone());
    story.checkpoint().fails(&[&format!("error collateral Secret ns/users: {words}")]);
}

#[test]
fn an_adopted_need_goes_with_the_owner() {
    let (mut story, web, users) = beside(Role::Need);
    story.set_owners(Operator, users, &[web]);
    story.request_delete(web);
    story.delete(Collector, users);
    story.checkpoint().fails(&["error collateral Secret ns/users: was deleted by the garbage collector"]);
}

#[test]
fn a_need_keeps_the_fields_that_the_user_supplied() {
    let (mut story, web, users) = beside(Role::Need);
    story.edit(Operator, users, json!({"data": {"a": null}}));
    story.request_delete(web);
    story.clone().checkpoint().fails(&["error collateral Secret ns/users: is the user's, and data.a changed"]);
    story.edit(Operator, users, json!({"data": {"a": "hash1"}}));
    story.checkpoint().passes();
}

#[test]
fn another_controller_may_fill_in_a_need() {
    let (mut story, web, users) = beside(Role::Need);
    story.edit(Kubernetes, users, json!({"data": {"token": "hash2"}, "extra": {"a": 1}}));
    story.request_delete(web);
    story.checkpoint().passes();
}

#[test]
fn what_the_harness_deleted_is_no_damage() {
    let (mut story, web, users) = beside(Role::Need);
    story.request_delete(users);
    story.request_delete(web);
    story.checkpoint().passes();
}

#[test]
fn what_went_with_a_namespace_that_the_harness_deleted_is_no_damage() {
    let (mut story, web, users) = beside(Role::Need);
    let namespace = story.make(Role::Scaffold, object("Namespace", "ns"));
    story.request_delete_with(namespace, Propagation::Background, &[web]);
    story.delete(Kubernetes, users);
    story.delete(Kubernetes, web);
    story.checkpoint().passes();
}

#[test]
fn what_is_declared_to_stay_must_stay() {
    let mut story = Story::new();
    story.retain("PersistentVolumeClaim", "data-*", None);
    let web = story.owner("ns/web");
    let claim = story.create_under(Operator, web, object("PersistentVolumeClaim", "ns/data-web"));
    story.request_delete(web);
    story.delete(Collector, claim);
    story
        .checkpoint()
        .fails(&["error collateral PersistentVolumeClaim ns/data-web: is declared to stay, and was deleted"]);
}

#[test]
fn what_was_there_before_is_not_the_operators_to_delete() {
    let mut story = Story::new();
    let [role, other] = ["web-admin", "other"].map(|name| story.existing(object("ClusterRole", name)));
    let web = story.finalized_owner("ns/web");
    story.request_delete(web);
    story.delete(Operator, role);
    story.delete(Other, other);
    story.release(web);
    story
        .checkpoint()
        .fails(&["error collateral ClusterRole web-admin: was there before any owner, and was deleted by"]);
}

#[test]
fn the_operator_may_replace_what_it_made_when_it_started_if_it_does_so_with_no_owner_too() {
    let mut story = Story::new();
    let tls = story.existing(object("Secret", "system/tls"));
    story.journal.header.startup.objects.insert(story[tls].reference());
    let web = story.finalized_owner("ns/web");
    story.request_delete(web);
    story.delete(Operator, tls);
    story.create(Operator, object("Secret", "system/tls"));
    story.release(web);
    story.checkpoint().fails(&["error collateral Secret system/tls: is the operator's own"]);
    story.journal.header.control.get_or_insert_default().removed.insert("Secret system/tls".to_owned());
    story.passes();
}

/// An owner with a dependent, deleted with orphan propagation.
fn orphaning() -> (Story, Handle, Handle) {
    let mut story = Story::new();
    let web = story.finalized_owner("ns/web");
    let server = story.create_under(Operator, web, object("Deployment", "ns/server"));
    story.request_delete_with(web, Propagation::Orphan, &[]);
    story.set_owners(Collector, server, &[]);
    (story, web, server)
}

#[test]
fn a_reference_that_is_written_back_undoes_the_orphaning() {
    let (mut story, web, server) = orphaning();
    story.set_owners(Operator, server, &[web]);
    story.release(web);
    story.delete(Collector, server);
    story
        .checkpoint()
        .fails(&["error collateral Deployment ns/server: was to be orphaned, and was deleted by the garbage"]);
}

#[test]
fn a_finalizer_that_deletes_orphans_on_purpose_is_a_warning() {
    let (mut story, web, server) = orphaning();
    story.delete(Operator, server);
    story.release(web);
    story
        .checkpoint()
        .warns(&["warning collateral Deployment ns/server: was to be orphaned, and was deleted by the operator"]);
}

/// An owner with a dependent, deleted while the controller is down.
fn outage(finalizers: &[&str]) -> (Story, Handle, Handle) {
    let mut story = Story::new();
    let web = story.owner("ns/web");
    story.set_finalizers(Operator, web, finalizers);
    let server = story.create_under(Operator, web, object("Deployment", "ns/server"));
    story.step(Step::ControllersDown { killed: false });
    story.request_delete(web);
    (story, web, server)
}

#[test]
fn an_owner_with_a_finalizer_keeps_its_footprint_through_an_outage() {
    let (mut story, web, server) = outage(&[FINALIZER]);
    let mut waiting = story.clone();
    waiting.checkpoint_at(Checkpoint::Outage).release(web);
    waiting.delete(Collector, server);
    waiting.checkpoint().passes();
    story.delete(Collector, server);
    story
        .checkpoint_at(Checkpoint::Outage)
        .fails(&["error collateral Deployment ns/server: had to wait for the controller"]);
}

#[test]
fn an_owner_with_no_finalizer_need_not_wait_for_the_controller() {
    let (mut story, _, server) = outage(&[]);
    story.delete(Collector, server);
    story.checkpoint_at(Checkpoint::Outage).checkpoint().passes();
}

#[rstest]
#[case::claim("PersistentVolumeClaim", &["error collateral PersistentVolumeClaim ns/old: holds data of the live Widget"])]
#[case::secret("Secret", &["error collateral Secret ns/old: holds data of the live Widget"])]
#[case::workload("Deployment", &[])]
fn an_upgrade_may_replace_anything_but_data(#[case] kind: &str, #[case] expected: &[&str]) {
    let mut story = Story::new();
    let web = story.owner("ns/web");
    let old = story.create(Operator, object(kind, "ns/old"));
    story.ready(web);
    story.switch_to("2.0");
    story.delete(Operator, old);
    story.checkpoint_at(Checkpoint::Survival).request_delete(web);
    story.checkpoint().gives(if expected.is_empty() { Verdict::Pass } else { Verdict::Fail }, expected);
}

#[test]
fn an_owner_keeps_its_finalizer_through_an_outage() {
    let (mut story, web, server) = outage(&[FINALIZER]);
    story.set_finalizers(Other, web, &[]);
    story.delete(Collector, server);
    story
        .checkpoint_at(Checkpoint::Outage)
        .fails(&["error collateral Widget ns/web: lost example.com/cleanup while the controller"]);
}

#[test]
fn a_third_partys_finalizer_promises_nothing_for_an_outage() {
    let mut story = Story::new();
    let web = story.owner("ns/web");
    let server = story.create_under(Operator, web, object("Deployment", "ns/server"));
    story.set_finalizers(Other, web, &["backup.example.org/snapshot"]);
    story.request_delete(web);
    story.set_finalizers(Other, web, &[]);
    story.delete(Collector, server);
    story.checkpoint_at(Checkpoint::Outage).checkpoint().passes();
}

#[test]
fn a_supplied_field_that_kubernetes_changed_is_not_the_operators_doing() {
    let (mut story, web, users) = beside(Role::Need);
    story.edit(Kubernetes, users, json!({"data": {"a": "hash2"}}));
    story.edit(Operator, users, json!({"status": {"seen": true}}));
    story.request_delete(web);
    story.checkpoint().passes();
}

#[test]
fn what_is_retained_for_a_later_owner_must_stay_too() {
    let (mut story, web, _) = beside(Role::Need);
    story.request_delete(web);
    story.retain("Deployment", "server", None);
    let second = story.checkpoint().owner("ns/second");
    let server = story.create(Operator, object("Deployment", "other/server"));
    story.request_delete(second);
    story.delete(Operator, server);
    story.checkpoint().fails(&["error collateral Deployment other/server: is declared to stay"]);
}

#[test]
fn what_a_sweep_removes_may_stay_or_go() {
    let mut story = Story::new();
    story.retain("ClusterRole", "*", None);
    story.journal.header.retain[0].may_go = true;
    let web = story.owner("ns/web");
    let role = story.create(Operator, object("ClusterRole", "r"));
    story.request_delete(web);
    story.clone().checkpoint().passes();
    story.delete(Operator, role);
    story.checkpoint().passes();
}

#[test]
fn what_an_earlier_cases_need_left_may_go_at_any_time() {
    let mut story = Story::new();
    let namespace = story.existing(object("Namespace", "for-site"));
    let web = story.owner("ns/web");
    story.request_delete(web);
    story.delete(Operator, namespace);
    story.checkpoint().fails(&["error collateral Namespace for-site: was there before any owner"]);
    let uid = story.uid(namespace);
    story.journal.header.made_for_no_owner.insert(uid);
    story.passes();
}

#[rstest]
#[case("for-web", &[])]
#[case("elsewhere", &["error collateral Role elsewhere/reader: has nothing to do with the owner"])]
fn a_bystander_may_go_with_the_namespace_of_an_owner(#[case] namespace: &str, #[case] errors: &[&str]) {
    let mut story = Story::new();
    let web = story.owner("ns/web");
    let own = story.create(Operator, object("Namespace", "for-web"));
    let bystander = story.make(Role::Bystander, object("Role", &format!("{namespace}/reader")));
    story.request_delete(web);
    story.delete(Operator, own);
    story.delete(Kubernetes, bystander);
    story.checkpoint().gives(if errors.is_empty() { Verdict::Pass } else { Verdict::Fail }, errors);
}

/// An owner beside a ClusterRole that the operator made at start-up, and a claim that it made for a need.
fn beside_the_operators_own() -> (Story, Handle, [Handle; 3]) {
    let mut story = Story::new();
    let role = story.existing(object("ClusterRole", "agent"));
    let name = story[role].reference();
    story.journal.header.startup.objects.insert(name);
    let need = story.make(Role::Need, object("Sprocket", "ns/database"));
    let claim = story.create(Operator, object("PersistentVolumeClaim", "ns/data-database"));
    let web = story.owner("ns/web");
    story.ready(web);
    (story, web, [role, need, claim])
}

#[test]
fn an_owners_cleanup_must_spare_what_was_made_for_the_install_or_for_a_live_need() {
    let (mut story, web, [role, _, claim]) = beside_the_operators_own();
    story.request_delete(web);
    story.clone().checkpoint().passes();
    story.delete(Operator, role);
    story.delete(Operator, claim);
    story.create(Operator, object("ClusterRole", "agent"));
    story.checkpoint().fails(&[
        "error collateral ClusterRole agent: is the operator's own, for all owners, and was deleted by the operator",
        "error collateral PersistentVolumeClaim ns/data-database: for a need that lives",
    ]);
}

#[test]
fn what_was_made_for_a_need_may_go_once_its_namespace_is_deleted() {
    let mut story = Story::new();
    let namespace = story.make(Role::Scaffold, object("Namespace", "ns"));
    story.make(Role::Need, object("Sprocket", "ns/database"));
    let agent = story.create(Operator, object("Deployment", "elsewhere/agent"));
    let web = story.owner("ns/web");
    story.request_delete_with(namespace, Propagation::Background, &[web]);
    story.delete(Operator, agent);
    story.delete(Kubernetes, web);
    assert!(!story.checkpoint().judge().findings.iter().any(|finding| finding.rule == "collateral"));
}

#[rstest]
#[case::its_need_has_gone(|story: &mut Story, _, [_, need, claim]: [Handle; 3]| {
    story.request_delete(need);
    claim
})]
#[case::the_owner_has_claimed_it(|story: &mut Story, web, [.., claim]: [Handle; 3]| {
    story.edit(Operator, claim, json!({"metadata": {"labels": {"claimed-by": story.uid(web)}}}));
    claim
})]
#[case::a_new_process_makes_it_anew(|story: &mut Story, _, [role, ..]: [Handle; 3]| {
    story.step(Step::ControllersUp);
    role
})]
fn such_an_object_may_go_for_a_reason_of_its_own(#[case] reason: fn(&mut Story, Handle, [Handle; 3]) -> Handle) {
    let (mut story, web, objects) = beside_the_operators_own();
    let object = reason(&mut story, web, objects);
    story.request_delete(web);
    story.delete(Operator, object);
    story.checkpoint().passes();
}
