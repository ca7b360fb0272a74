use orphanproof_harness::yaml::parse_embedded;

use super::*;

fn subjects(names: &[&str]) -> Value {
    json!({"subjects": names.iter().map(|name| json!({"kind": "User", "name": name})).collect::<Vec<_>>()})
}

fn data(text: &str) -> Value {
    json!({"data": {"table": text}})
}

/// The operator patches a shared object for an owner, and the owner goes.
fn enter(kind: &str, before: Value, patch: Value) -> (Story, Handle) {
    let mut story = Story::new();
    let shared = story.existing(object_with(kind, "shared", before));
    let web = story.owner("ns/web");
    story.edit(Operator, shared, patch);
    story.ready(web);
    story.request_delete(web);
    (story, shared)
}

#[rstest]
#[case::list_item(subjects(&["admin"]), subjects(&["admin", "h-9f8e7d6c"]), "subjects[kind=User,name=h-9f8e7d6c]")]
#[case::map_key(json!({"data": null}), json!({"data": {"30001": "taken"}}), "data.30001")]
#[case::json_in_a_string(data("{}"), data(r#"{"30001": "ns/web"}"#), "data.table.30001")]
#[case::yaml_in_a_string(data("ports:\n- 80\n"), data("ports:\n- 80\n- 30001\n"), "data.table.ports[30001]")]
#[case::json_in_yaml(data("a: '[1]'"), data("a: '[1, 2]'"), "data.table.a[2]")]
#[case::name_in_plain_text(data("a,b"), data("a,b,web"), "data.table")]
#[case::beside_a_neighbour(data("ns/db"), data("ns/db,ns/web"), "data.table")]
#[case::label(json!({"metadata": {"labels": null}}), json!({"metadata": {"labels": {"used": "yes"}}}), "metadata.labels.used")]
#[case::finalizer(json!({"metadata": {"finalizers": []}}), json!({"metadata": {"finalizers": ["x"]}}), "metadata.finalizers[x]")]
#[case::status_that_names_it(json!({"status": {"users": []}}), json!({"status": {"users": ["web"]}}), "status.users[web]")]
#[case::member_of_a_set(data(r#"{"a": {}}"#), data(r#"{"a": {}, "b": {}}"#), "data.table.b")]
fn an_entry_must_go_with_its_owner(#[case] before: Value, #[case] added: Value, #[case] path: &str) {
    let (mut story, shared) = enter("ConfigMap", before.clone(), added);
    let message =
        format!("error residue ConfigMap shared: still has {path}, which the operator added for Widget ns/web");
    story.clone().checkpoint().fails(&[&message]);
    story.edit(Operator, shared, before);
    story.checkpoint().passes();
}

#[rstest]
#[case::counter(json!({"data": {"next": "1"}}), json!({"data": {"next": "2"}}))]
#[case::clock(json!({"data": {"synced": "2029-01-01T00:00:00Z"}}), json!({"data": {"synced": "2030-01-01T00:00:00Z"}}))]
#[case::status(json!({}), json!({"status": {"phase": "Active"}}))]
#[case::empty_table(json!({}), data("{}"))]
#[case::condition(json!({}), json!({"status": {"conditions": [{"type": "InUse", "status": "False"}]}}))]
#[case::empty_struct(json!({"spec": {"size": 1}}), json!({"spec": {"resources": {}}}))]
#[case::reordered(subjects(&["a", "b"]), subjects(&["b", "a"]))]
#[case::reformatted(data(r#"{"a": 1, "b": 2}"#), data("b: 2\na: 1\n"))]
fn a_write_that_adds_nothing_for_the_owner_leaves_nothing(#[case] before: Value, #[case] patch: Value) {
    enter("ConfigMap", before, patch).0.checkpoint().passes();
}

#[rstest]
#[case::switched("normal", "maintenance")]
#[case::emptied("10.0.0.0/8", "")]
#[case::longer_word_than_the_owners_name("a", "webhook")]
fn a_value_that_does_not_come_back_is_a_warning(#[case] before: &str, #[case] after: &str) {
    let (mut story, shared) = enter("ConfigMap", data(before), data(after));
    story.clone().checkpoint().warns(&["warning residue ConfigMap shared: has not got back its value at data.table"]);
    story.edit(Operator, shared, data(before));
    story.checkpoint().passes();
}

#[test]
fn a_value_that_keeps_a_string_of_the_owners_spec_is_an_error() {
    let mut story = Story::new();
    let shared = story.existing(object_with("ConfigMap", "shared", data("localhost")));
    let web = story.make(Role::Owner, object_with("Widget", "ns/web", json!({"spec": {"host": "shop.test"}})));
    story.edit(Operator, shared, data("localhost shop.test"));
    story.ready(web);
    story.request_delete(web);
    story.checkpoint().fails(&["error residue ConfigMap shared: has not got back its value at data.table"]);
}

#[test]
fn a_checksum_that_cleanup_rewrites_is_a_warning() {
    let checksum = |value| json!({"metadata": {"annotations": {"checksum": value}}});
    let (mut story, shared) = enter("ConfigMap", json!({}), checksum("aa"));
    story.clone().checkpoint().fails(&["error residue ConfigMap shared: metadata.annotations.checksum"]);
    story.edit(Operator, shared, checksum("bb"));
    story.checkpoint().warns(&["warning residue ConfigMap shared: metadata.annotations.checksum"]);
}

#[test]
fn another_entry_in_the_same_object_is_another_finding() {
    let fingerprint = |key: &str| {
        let (mut story, _) = enter("ConfigMap", json!({}), json!({"data": {key: "x"}}));
        story.checkpoint().judge().findings.remove(0).fingerprint
    };
    assert_ne!(fingerprint("port"), fingerprint("host"));
    assert_eq!(fingerprint("port-9f8e7d6c"), fingerprint("port-1a2b3c4d"));
}

#[test]
fn the_printed_lines_retain_no_more_than_they_must() {
    let mut story = Story::new();
    let web = story.owner("ns/web");
    story.create(Operator, object("ConfigMap", "system/x7k2p9-web"));
    story.request_delete(web);
    let lines = story.checkpoint().judge().findings.remove(0).retain.unwrap();
    assert!(lines.contains(r#"name: "{random}-{owner}", namespace: "system","#), "{lines}");
}

#[test]
fn an_emptied_table_may_stay() {
    let (mut story, shared) = enter("ConfigMap", json!({}), data(r#"{"30001": "ns/web"}"#));
    story.edit(Operator, shared, data("{}"));
    story.checkpoint().passes();
}

#[test]
fn an_entry_is_not_due_while_its_owner_hangs() {
    let mut story = Story::new();
    let shared = story.existing(object("ClusterRoleBinding", "shared"));
    let web = story.finalized_owner("ns/web");
    story.edit(Operator, shared, subjects(&["web"]));
    story.request_delete(web);
    story.checkpoint().fails(&["error stuck Widget ns/web: still terminating"]);
}

#[test]
fn the_lines_that_a_finding_prints_declare_the_entry_and_no_other() {
    let (mut story, shared) = enter("ClusterRoleBinding", json!({}), subjects(&["web-reader", "web-auditor"]));
    let lines = story.clone().checkpoint().judge().findings[0].retain.clone().unwrap();
    for declared in parse_embedded(&lines).unwrap().items("/retain") {
        story.retain(declared.kind(), declared.text("/name"), Some(declared.text("/entry")));
    }
    story.clone().checkpoint().passes();
    story.edit(Operator, shared, subjects(&["web-reader", "web-auditor", "web-writer"]));
    story
        .checkpoint()
        .fails(&["error residue ClusterRoleBinding shared: still has subjects[kind=User,name=web-writer],"]);
}

#[test]
fn an_entry_that_the_operator_adds_when_it_starts_is_no_owners() {
    let (mut story, shared) = enter("Namespace", json!({}), json!({"metadata": {"labels": {"watched": "yes"}}}));
    let entry = (story[shared].reference(), "metadata.labels.watched".to_owned());
    story.journal.header.startup.entries.insert(entry);
    story.checkpoint().passes();
}

#[test]
fn entries_in_a_retained_object_are_still_judged() {
    let mut story = Story::new();
    story.retain("ConfigMap", "ports", None);
    let web = story.owner("ns/web");
    let table =
        story.create(Operator, object_with("ConfigMap", "system/ports", json!({"data": {"web": "1", "max": "9"}})));
    story.request_delete(web);
    story.clone().checkpoint().fails(&["error residue ConfigMap system/ports: still has data.web, which"]);
    story.edit(Operator, table, json!({"data": {"web": null}}));
    story.checkpoint().passes();
}

#[test]
fn a_retained_object_with_a_hashed_name_may_speak_of_its_owner() {
    let mut story = Story::new();
    story.retain("ConfigMap", "*", None);
    let web = story.owner("ns/web");
    story.create(Operator, object_with("ConfigMap", "system/record-9f8e7d6c", json!({"data": {"web": "1"}})));
    story.request_delete(web);
    story.checkpoint().passes();
}

#[test]
fn a_retained_object_must_lose_the_operators_finalizer() {
    let mut story = Story::new();
    story.retain("PersistentVolumeClaim", "*", None);
    let web = story.owner("ns/web");
    let claim = story.create(Operator, held_by(FINALIZER, "PersistentVolumeClaim", "ns/data-web"));
    story.request_delete(web);
    story
        .clone()
        .checkpoint()
        .fails(&["error residue PersistentVolumeClaim ns/data-web: finalizers[example.com/cleanup]"]);
    story.release(claim);
    story.checkpoint().passes();
}

#[test]
fn a_secret_value_that_does_not_come_back_is_a_warning() {
    let (mut story, secret) = enter("Secret", data("hash1"), data("hash2"));
    story.clone().checkpoint().warns(&["warning residue Secret shared: has not got back its value at data.table"]);
    story.edit(Operator, secret, data("hash1"));
    story.checkpoint().passes();
}

/// Two owners, each with a subject of its own and one in common; the first has been deleted.
fn two_owners() -> (Story, Handle, Handle) {
    let mut story = Story::new();
    let shared = story.existing(object("ClusterRoleBinding", "shared"));
    let web = story.owner("ns/web");
    story.edit(Operator, shared, subjects(&["common", "web"]));
    story.ready(web);
    let second = story.owner("ns/web-b2");
    story.edit(Operator, shared, subjects(&["common", "web", "web-b2"]));
    story.ready(second);
    story.request_delete(web);
    (story, shared, second)
}

#[test]
fn an_entry_that_names_its_owner_is_due_while_a_sibling_lives() {
    two_owners()
        .0
        .checkpoint()
        .fails(&["error residue ClusterRoleBinding shared: still has subjects[kind=User,name=web],"]);
}

#[test]
fn an_entry_that_may_be_shared_is_due_when_the_last_owner_has_gone() {
    let (mut story, shared, second) = two_owners();
    story.edit(Operator, shared, subjects(&["common", "web-b2"]));
    story.checkpoint().passes();
    story.request_delete(second);
    story.edit(Operator, shared, subjects(&["common"]));
    story.checkpoint().fails(&["error residue ClusterRoleBinding shared: still has subjects[kind=User,name=common],"]);
}

#[test]
fn taking_out_a_siblings_entry_is_damage() {
    let (mut story, shared, _) = two_owners();
    story.edit(Operator, shared, subjects(&["common"]));
    story.checkpoint().fails(&[
        "error collateral ClusterRoleBinding shared: has lost subjects[kind=User,name=web-b2], which was added for the live",
    ]);
}

#[rstest]
#[case::put_back(|story: &mut Story, shared| {
    story.edit(Operator, shared, subjects(&[]));
    story.edit(Operator, shared, subjects(&["common", "web-b2"]));
}, "has lost subjects[kind=User,name=web-b2]")]
#[case::with_its_object(|story: &mut Story, shared| story.delete(Operator, shared), "was deleted by the operator")]
fn a_siblings_entry_must_stay_throughout_even_in_the_operators_own_object(
    #[case] cleanup: fn(&mut Story, Handle),
    #[case] words: &str,
) {
    let (mut story, shared, _) = two_owners();
    let name = orphanproof_harness::kube::object::Object::reference(&story[shared]);
    story.journal.header.startup.objects.insert(name);
    cleanup(&mut story, shared);
    story.checkpoint().fails(&[&format!("error collateral ClusterRoleBinding shared: {words}")]);
}

#[test]
fn taking_out_an_entry_that_was_there_first_is_damage() {
    let (mut story, shared) = enter("ClusterRoleBinding", subjects(&["admin"]), subjects(&["admin", "web"]));
    story.edit(Operator, shared, subjects(&[]));
    story
        .clone()
        .checkpoint()
        .fails(&["error collateral ClusterRoleBinding shared: has lost subjects[kind=User,name=admin]"]);
    story.edit(Operator, shared, subjects(&["admin"]));
    story.checkpoint().passes();
}

#[rstest]
fn a_shared_object_that_is_put_back_is_judged_by_its_entries(#[values(Harness, Operator)] by: Party) {
    let (mut story, shared) = enter("ClusterRoleBinding", subjects(&["admin"]), subjects(&["admin", "web"]));
    story.request_delete(shared);
    let again = story.create(by, story[shared].clone());
    story
        .clone()
        .checkpoint()
        .fails(&["error residue ClusterRoleBinding shared: still has subjects[kind=User,name=web],"]);
    story.edit(Operator, again, subjects(&["admin"]));
    story.checkpoint().passes();
}

#[test]
fn an_item_in_a_status_is_an_error_if_the_owner_held_it_too() {
    let leaking = |owners_status: Value| {
        let mut story = Story::new();
        let pool = story.existing(object_with("Sprocket", "pool", json!({"status": {"taken": []}})));
        let web = story.owner("ns/web");
        story.edit(Operator, pool, json!({"status": {"taken": ["10.0.0.7"]}}));
        story.edit(Operator, web, json!({"status": owners_status}));
        story.ready(web);
        story.request_delete(web);
        story.checkpoint();
        story
    };
    leaking(json!({"address": "10.0.0.7"})).fails(&["error residue Sprocket pool: still has status.taken[10.0.0.7]"]);
    leaking(json!({"phase": "Bound"})).warns(&["warning residue Sprocket pool: still has status.taken[10.0.0.7]"]);
}

#[test]
fn cleanup_must_leave_the_lines_that_a_text_had_before() {
    let (mut story, shared) = enter("ConfigMap", data("10.0.0.1 db\n"), data("10.0.0.1 db\n10.0.0.2 web\n"));
    let mut wiped = story.clone();
    story.edit(Operator, shared, data("10.0.0.1 db\n"));
    story.checkpoint().passes();
    wiped.edit(Operator, shared, data(""));
    wiped.checkpoint().fails(&[
        "error collateral ConfigMap shared: has lost text at data.table",
        "warning residue ConfigMap shared: has not got back its value at data.table",
    ]);
}

#[test]
fn a_secret_value_must_not_go_on_naming_the_owner() {
    let (mut story, secret) = enter("Secret", data("hash1"), data("hash2 (web)"));
    story.clone().checkpoint().fails(&["error residue Secret shared: still has data.table"]);
    story.edit(Operator, secret, data("hash1"));
    story.checkpoint().passes();
}

#[test]
fn a_retained_table_must_not_name_the_owner_in_a_value_but_its_own_record_may() {
    let retaining = |name: &str| {
        let mut story = Story::new();
        story.retain("ConfigMap", "ports", None);
        let web = story.owner("ns/web");
        story.create(Operator, object_with("ConfigMap", name, json!({"data": {"30001": "ns/web"}})));
        story.request_delete(web);
        story.checkpoint();
        story
    };
    retaining("system/ports").fails(&["error residue ConfigMap system/ports: still has data.30001"]);
    retaining("ns/ports").passes();
}

#[test]
fn a_status_that_names_only_its_own_namespace_is_no_entry() {
    let reporting = |holder: &str| {
        let mut story = Story::new();
        let pool = story.existing(object("Sprocket", holder));
        let web = story.owner("ns/web");
        story.edit(Operator, pool, json!({"status": {"message": "waiting for ns/edge"}}));
        story.request_delete(web);
        story.checkpoint();
        story
    };
    reporting("ns/pool").passes();
    reporting("system/pool").fails(&["error residue Sprocket system/pool: still has status.message"]);
}

#[rstest]
#[case::with_the_owners_name("op-1a2b3c-1.web", Verdict::Fail, "error")]
#[case::in_capitals("OP_1A2B3C_1_WEB_SYNCED_AT", Verdict::Fail, "error")]
#[case::with_the_name_alone("WEB_SYNCED_AT", Verdict::Fail, "error")]
#[case::the_same_for_every_owner("lastSync", Verdict::Pass, "warning")]
fn an_entry_whose_value_is_a_time_is_an_entry(#[case] key: &str, #[case] verdict: Verdict, #[case] severity: &str) {
    let mut story = Story::new();
    let table = story.existing(object_with("ConfigMap", "system/table", json!({"data": {"a": "b"}})));
    let web = story.owner("op-1a2b3c-1/web");
    story.edit(Operator, table, json!({"data": {key: "2030-01-01T00:00:00Z"}}));
    story.request_delete(web);
    story.clone().checkpoint().gives(verdict, &[&format!("{severity} residue ConfigMap system/table: {key}")]);
    story.edit(Operator, table, json!({"data": {key: null}}));
    story.checkpoint().passes();
}

#[rstest]
#[case::it_had_it_before(true, Verdict::Pass, &[])]
#[case::it_came_with_the_owner(false, Verdict::Fail, &["error residue Namespace ns: still has metadata.finalizers"])]
fn a_finalizer_that_a_restart_puts_back_is_not_the_owners(
    #[case] had_it: bool,
    #[case] verdict: Verdict,
    #[case] found: &[&str],
) {
    let mut story = Story::new();
    let namespace = story.make(Role::Scaffold, object("Namespace", "ns"));
    if had_it {
        story.set_finalizers(Operator, namespace, &[FINALIZER]);
    }
    let web = story.owner("ns/web");
    story.release(namespace);
    story.request_delete(web);
    story.set_finalizers(Operator, namespace, &[FINALIZER]);
    story.checkpoint().gives(verdict, found);
}
