use std::collections::BTreeSet;

use orphanproof_harness::fault::Write;
use orphanproof_harness::record::Party;
use rstest::rstest;
use serde_json::{Value, json};

use super::naming::{describe_read, describe_write};
use super::*;
use crate::verdict::tests::{FINALIZER, Story, held_by, object, object_with};

/// `verb` may be `verb/subresource`.
fn write(verb: &str, old: Value, new: Value) -> Option<Action> {
    let (verb, subresource) = verb.split_once('/').unwrap_or((verb, ""));
    let write = Write { verb: verb.to_owned(), resource: String::new(), subresource: subresource.to_owned(), new, old };
    describe_write(&write, &object("Widget", "ns/web").reference())
}

fn create(kind: &str, name: &str) -> Option<Action> {
    write("create", Value::Null, object(kind, name))
}

fn widget(patch: Value) -> Value {
    object_with("Widget", "ns/web", patch)
}

fn status(status: Value) -> Option<Action> {
    write("update/status", widget(json!({})), widget(json!({"status": status})))
}

/// The ids of the points that two lifecycles with these creations and cleanups give.
fn ids(lifecycles: [[Vec<Option<Action>>; 2]; 2]) -> Vec<String> {
    let [one, other] = lifecycles.map(|phases| {
        let [creation, cleanup] = phases.map(|actions| actions.into_iter().flatten().collect());
        Requests { creation, cleanup, trace: Trace::default() }
    });
    compare(&one, other, Vec::new()).points.iter().map(Point::id).collect()
}

fn ids_of_creations(one: &[&str], other: &[&str]) -> Vec<String> {
    ids([one, other].map(|names| [names.iter().map(|name| create("ConfigMap", name)).collect(), Vec::new()]))
}

#[rstest]
#[case(create("ClusterRole", "r-9f8e7d6c"), "create-clusterrole")]
#[case(write("delete", object("Secret", "ns/a"), Value::Null), "delete-secret")]
#[case(write("update", widget(json!({})), held_by(FINALIZER, "Widget", "ns/web")), "add-finalizer-owner")]
#[case(write("update", held_by(FINALIZER, "Widget", "ns/web"), widget(json!({}))), "remove-finalizer-owner")]
#[case(write("update", held_by(FINALIZER, "Widget", "ns/b"), object("Widget", "ns/b")), "remove-finalizer-widget")]
#[case(write("update", widget(json!({"spec": {"a": 1}})), widget(json!({}))), "update-owner")]
#[case(status(json!({"id": "9f8e7d6c", "phase": "Running"})), "status-owner-running")]
#[case(write("update", widget(json!({})), widget(json!({"status": {"n": 1}}))), "status-owner")]
#[case(describe_read("get", "clusterroles"), "get-clusterroles")]
fn a_point_is_named_by_what_its_request_does(#[case] action: Option<Action>, #[case] name: &str) {
    assert_eq!(Namer::new(BTreeSet::new()).name(&action.unwrap()).unwrap(), name);
}

#[rstest]
#[case::no_change(write("update", widget(json!({})), widget(json!({"metadata": {"resourceVersion": "2"}}))))]
#[case::a_clock(write(
    "update/status",
    widget(json!({"status": {"seen": "2030-01-01T00:00:00Z"}})),
    widget(json!({"status": {"seen": "2030-01-01T00:00:01Z"}})),
))]
#[case::deleting_again(write("delete", widget(json!({"metadata": {"deletionTimestamp": "now"}})), Value::Null))]
#[case::a_token(write("create/token", Value::Null, object("TokenRequest", "ns/a")))]
#[case::an_event(create("Event", "ns/web.17a"))]
#[case::a_lease(write("update", object("Lease", "ns/a"), object_with("Lease", "ns/a", json!({"spec": {"holder": "b"}}))))]
#[case::reading_events(describe_read("list", "events"))]
#[case::reading_a_lease(describe_read("get", "leases"))]
fn a_request_that_cannot_alter_the_outcome_is_no_point(#[case] action: Option<Action>) {
    assert_eq!(action, None);
}

#[test]
fn names_survive_reordering_and_random_suffixes() {
    let (one, other) = (["ns/web-env", "ns/web-tls-x7k2p"], ["ns/web-tls-9qz4m", "ns/web-env"]);
    let (env, tls) = ("creation-create-configmap-owner-env", "creation-create-configmap-owner-tls");
    assert_eq!(ids_of_creations(&one, &other), [tls, env]);
    assert_eq!(ids_of_creations(&other, &one), [env, tls]);
}

#[test]
fn objects_with_no_stable_name_are_counted_and_repeats_are_pruned() {
    let ids = ids_of_creations(&["plum", "fig"], &["apple", "apple", "pear", "apple"]);
    assert_eq!(ids, ["creation-create-configmap", "creation-create-configmap-2"]);
}

#[test]
fn a_request_that_timing_decides_and_a_read_of_creation_are_no_points() {
    let usual = || vec![describe_read("get", "secrets"), create("Secret", "ns/a")];
    let with = |extra| usual().into_iter().chain([extra]).collect();
    let cycles = [[with(status(json!({"phase": "Pending"}))), usual()], [usual(), with(create("Job", "ns/a"))]];
    assert_eq!(ids(cycles), ["creation-create-secret", "cleanup-get-secrets", "cleanup-create-secret"]);
}

#[test]
fn targets_have_the_same_labels_in_every_life_cycle() {
    let labels = |names: [&str; 2]| {
        let mut story = Story::new();
        story.retain("PersistentVolumeClaim", "*", None);
        let [table, node] =
            [("ConfigMap", "system/ports"), ("Node", "node")].map(|(k, n)| story.existing(object(k, n)));
        let web = story.owner("ns/web");
        names.iter().for_each(|name| _ = story.create(Party::Operator, object("Secret", name)));
        story.create(Party::Operator, object("PersistentVolumeClaim", "ns/data"));
        let child = story.create_under(Party::Operator, web, held_by(FINALIZER, "Sprocket", "ns/web-child"));
        story.create_under(Party::Kubernetes, child, object("Pod", "ns/pod"));
        story.edit(Party::Operator, table, json!({"data": {"web": "1"}}));
        story.edit(Party::Operator, node, json!({"metadata": {"labels": {"web": "1"}}}));
        let describe = |t: Target| format!("{} {} {}", t.label, &t.name.name[..5], t.has_finalizer);
        targets(&Model::of(&story.journal)).into_iter().map(describe).collect::<Vec<_>>()
    };
    let expected =
        ["shared-configmap-ports ports false", "sprocket web-c true", "secret web-e false", "secret-2 web-t false"];
    assert_eq!(labels(["ns/web-env", "ns/web-tls-x7k2p"]), expected);
    assert_eq!(labels(["ns/web-tls-9qz4m", "ns/web-env"]), expected);
}

#[test]
fn replicas_and_copies_in_other_namespaces_are_targets_of_one_form() {
    use orphanproof_harness::record::Party::Operator;

    use crate::verdict::tests::{Story, object};

    let mut story = Story::new();
    story.owner("ns/web");
    for name in ["a/web-roots", "b/web-roots", "ns/web-0", "ns/web-1", "ns/web-config", "ns/web-roots"] {
        story.create(Operator, object("ConfigMap", name));
    }
    let targets = targets(&Model::of(&story.journal));
    let forms: BTreeSet<_> = targets.iter().map(|target| &target.form).collect();
    assert_eq!((targets.len(), forms.len()), (6, 4), "{targets:#?}");
}
