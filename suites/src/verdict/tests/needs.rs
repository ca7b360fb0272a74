//! The work for a need is told from the work for an owner.

use super::*;

#[test]
fn the_work_for_needs_is_what_would_come_again_ahead_of_any_owner() {
    let mut story = Story::new();
    let stale = story.existing(object("ConfigMap", "system/for-an-earlier-site"));
    story.make(Role::Scaffold, object("Namespace", "ns"));
    story.create(Operator, object("ConfigMap", "system/before-any-need"));
    let [site, keys] =
        [("Sprocket", "ns/site"), ("Secret", "ns/keys")].map(|(kind, name)| story.make(Role::Need, object(kind, name)));
    story.edit(Operator, site, json!({"status": {"namespace": "for-site"}}));
    story.create(Operator, object("ClusterRole", "ns-site-1a2b3c"));
    story.create(Operator, object("Lease", "system/leader"));
    story.delete(Operator, stale);
    story.owner("ns/web");
    story.set_finalizers(Operator, keys, &[FINALIZER]);
    let model = crate::model::Model::of(&story.journal);
    assert_eq!(model.work_for_needs(), [("ClusterRole".to_owned(), 1), ("Sprocket".to_owned(), 1)].into());
    assert_eq!(Vec::from_iter(model.needs(true)), ["Sprocket site"]);
    assert_eq!(Vec::from_iter(model.needs(false)), ["Secret keys"]);
}

#[test]
fn a_survivor_that_is_named_after_the_work_for_a_need_may_be_late_work_for_it() {
    let leaving = |left: Value| {
        let mut story = Story::new();
        story.make(Role::Need, object("Sprocket", "ns/site"));
        story.create(Operator, object("ConfigMap", "ns/site-agent"));
        let web = story.owner("ns/web");
        story.create(Operator, left);
        story.request_delete(web);
        story.checkpoint();
        story
    };
    leaving(object("ClusterRole", "site-agent"))
        .is_inconclusive("late, for a need", &["warning orphaned ClusterRole site-agent: outlived"]);
    leaving(object("ClusterRole", "other")).fails(&["error orphaned ClusterRole other: outlived"]);
    leaving(object_with("ClusterRole", "site-agent", json!({"metadata": {"labels": {"for": "web"}}})))
        .fails(&["error orphaned ClusterRole site-agent: outlived"]);
}

#[test]
fn so_may_an_entry() {
    let leaving = |keys: &[&str]| {
        let mut story = Story::new();
        let table = story.existing(object_with("ConfigMap", "system/table", json!({"data": {"a": "1"}})));
        story.make(Role::Need, object("Sprocket", "ns/site"));
        story.create(Operator, object("ConfigMap", "ns/site-agent"));
        let web = story.owner("ns/web");
        keys.iter().for_each(|key| story.edit(Operator, table, json!({"data": {*key: "x"}})));
        story.request_delete(web);
        story.checkpoint();
        story
    };
    let left = "residue ConfigMap system/table: still has";
    leaving(&["site-agent"]).is_inconclusive("late, for a need", &[&format!("warning {left}")]);
    for keys in [&["other"][..], &["site-agent-web"], &["site-agent", "other"]] {
        leaving(keys).fails(&[&format!("error {left}")]);
    }
}

/// An owner beside a need, the agent that was made for that need, and a Secret; then `act`, and the owner's deletion.
fn beside_a_site(switches: bool, act: impl FnOnce(&mut Story, [Handle; 3])) -> Story {
    let mut story = Story::new();
    let [site, keys] =
        [("Sprocket", "ns/site"), ("Secret", "ns/keys")].map(|(kind, name)| story.make(Role::Need, object(kind, name)));
    let agent = story.create(Operator, object("ConfigMap", "ns/agent"));
    let web = story.owner("ns/web");
    story.ready(web);
    if switches {
        story.switch_to("2");
    }
    act(&mut story, [site, agent, keys]);
    story.request_delete(web);
    story.checkpoint();
    story
}

#[rstest]
#[case(0, "Sprocket ns/site")]
#[case(1, "ConfigMap ns/agent")]
fn another_version_may_put_its_finalizer_on_what_it_tends_for_a_need(#[case] target: usize, #[case] name: &str) {
    let adding = |switches, finalizer| {
        beside_a_site(switches, |story, objects| story.set_finalizers(Operator, objects[target], &[finalizer]))
    };
    adding(true, FINALIZER)
        .is_inconclusive("no control run", &[&format!("warning residue {name}: for a need or for Widget")]);
    let left = format!("error residue {name}: added for Widget ns/web");
    adding(false, FINALIZER).fails(&[&left]);
    adding(true, "example.com/web").fails(&[&left]);

    let mut declared = adding(true, FINALIZER);
    declared.retain(name.split(' ').next().unwrap(), "*", Some("metadata.finalizers*"));
    declared.passes();
}

#[test]
fn a_need_that_only_serves_the_owner_is_not_tended() {
    beside_a_site(true, |story, [.., keys]| story.set_finalizers(Operator, keys, &[FINALIZER]))
        .fails(&["error residue Secret ns/keys: added for Widget ns/web"]);
}

#[test]
fn an_entry_that_may_be_for_a_need_excuses_no_leak() {
    let story = beside_a_site(true, |story, [site, ..]| {
        story.set_finalizers(Operator, site, &[FINALIZER]);
        story.create(Operator, object("ClusterRole", "other"));
    });
    story.fails(&["error orphaned ClusterRole other: outlived", "warning residue Sprocket ns/site: for a need or"]);
}

#[test]
fn another_version_may_make_more_for_a_need() {
    let making = |switches, name: &'static str| {
        beside_a_site(switches, |story, _| _ = story.create(Operator, object("ClusterRole", name)))
    };
    making(true, "site-metrics")
        .is_inconclusive("after the change of version", &["warning orphaned ClusterRole site-metrics: outlived"]);
    making(false, "site-metrics").fails(&["error orphaned ClusterRole site-metrics: outlived"]);
    making(true, "site-web").fails(&["error orphaned ClusterRole site-web: outlived"]);
}

#[test]
fn an_entry_that_is_only_a_warning_raises_no_doubt() {
    let mut story = Story::new();
    story.make(Role::Need, object("Sprocket", "ns/site"));
    let agent = story.create(Operator, object_with("Deployment", "ns/agent", json!({"spec": {"image": "agent:1"}})));
    let web = story.owner("ns/web");
    story.switch_to("2");
    story.edit(Operator, agent, json!({"spec": {"image": "agent:2"}}));
    story.request_delete(web);
    story.checkpoint().warns(&["warning residue Deployment ns/agent: has not got back"]);
}

#[test]
fn a_needs_name_in_the_spec_of_a_survivor_excuses_nothing() {
    let leak = object_with("ClusterRole", "r", json!({"rules": [{"resources": ["site"]}]}));
    beside_a_site(true, |story, _| _ = story.create(Operator, leak)).fails(&["error orphaned ClusterRole r: outlived"]);
}

#[test]
fn after_an_uninstall_an_entry_is_an_error_whoever_it_was_for() {
    let mut story = Story::new();
    let table = story.existing(object_with("ConfigMap", "system/table", json!({"data": {"a": "1"}})));
    story.make(Role::Need, object("Sprocket", "ns/site"));
    let agent = story.create(Operator, object("ConfigMap", "ns/site-agent"));
    let web = story.owner("ns/web");
    story.edit(Operator, table, json!({"data": {"site-agent": "x"}}));
    story.request_delete(web);
    story.step(Step::Uninstalling);
    story.delete(Operator, agent);
    story.checkpoint_at(Checkpoint::Uninstall).fails(&["error residue ConfigMap system/table: still has"]);
}

#[test]
fn a_survivor_that_a_need_owns_has_a_remedy_of_its_own() {
    let remedy = |is_owned: bool| {
        let mut story = Story::new();
        let keys = story.make(Role::Need, object("Secret", "ns/keys"));
        let web = story.owner("ns/web");
        let left = story.create(Operator, object("ConfigMap", "ns/web-settings"));
        story.set_owners(Operator, left, &Vec::from_iter(is_owned.then_some(keys)));
        story.request_delete(web);
        story.checkpoint().fails(&["error orphaned ConfigMap ns/web-settings: outlived"]).findings.remove(0).remedy
    };
    assert!(remedy(true).contains("belongs to a need"));
    assert!(!remedy(false).contains("belongs to a need"));
}

/// A Widget and the Sprocket that it needs are deleted together. The operator has made a ClusterRole for the Sprocket.
fn pruned(role: &str, cleanup: impl FnOnce(&mut Story, [Handle; 3])) -> Story {
    let mut story = Story::new();
    let need = story.make(Role::Need, object("Sprocket", "ns/spare"));
    story.set_finalizers(Operator, need, &[FINALIZER]);
    let role = story.create(Operator, object("ClusterRole", role));
    let web = story.finalized_owner("ns/web");
    story.ready(web);
    story.step(Step::Pruning { needs: [story.uid(need)].into() });
    story.request_delete(need);
    story.request_delete(web);
    cleanup(&mut story, [need, web, role]);
    story.checkpoint();
    story
}

#[test]
fn needs_that_are_deleted_with_the_owner_must_go_with_all_that_they_have() {
    let release_both =
        |story: &mut Story, [need, web, _]: [Handle; 3]| [web, need].into_iter().for_each(|it| story.release(it));
    pruned("spare-ns", |story, all| {
        story.delete(Operator, all[2]);
        release_both(story, all);
    })
    .passes();
    pruned("spare-ns", release_both).fails(&["error orphaned ClusterRole spare-ns: outlived Sprocket ns/spare"]);
    // Nothing ties this one to the need, so it may serve every Sprocket.
    pruned("sprocket-reader", release_both).passes();
    pruned("spare-ns", |_, _| {})
        .fails(&["error stuck Sprocket ns/spare: still terminating", "error stuck Widget ns/web: still terminating"]);
}

#[rstest]
#[case::its_own("ns-spare", true)]
#[case::anothers("ns-other", false)]
fn a_need_that_is_deleted_with_the_owner_must_take_its_entries_along(#[case] key: &str, #[case] is_left: bool) {
    let mut story = Story::new();
    let registry = story.existing(object("ConfigMap", "system/registry"));
    let need = story.make(Role::Need, object("Sprocket", "ns/spare"));
    story.edit(Operator, registry, json!({"data": {key: "up"}}));
    let web = story.owner("ns/web");
    let role = story.create(Operator, object("ClusterRole", "ns-web"));
    story.ready(web);
    story.step(Step::Pruning { needs: [story.uid(need)].into() });
    story.request_delete(need);
    story.request_delete(web);
    story.delete(Operator, role);
    let story = story.checkpoint();
    _ = if is_left { story.fails(&["error residue ConfigMap system/registry: data.ns-spare"]) } else { story.passes() };
}

#[test]
fn what_is_named_after_a_need_of_the_owners_kind_may_refer_to_the_owner() {
    let leaving = |need: &str| {
        let mut story = Story::new();
        let site = story.make(Role::Need, object(need, "ns/site"));
        story.set_finalizers(Operator, site, &[FINALIZER]);
        let web = story.owner("ns/web");
        story.create(Operator, object_with("ClusterRoleBinding", "site-admin", json!({"subjects": [{"name": "web"}]})));
        story.request_delete(web);
        story.checkpoint().clone()
    };
    leaving("Widget").warns(&["warning orphaned ClusterRoleBinding site-admin: outlived"]);
    leaving("Sprocket").fails(&["error orphaned ClusterRoleBinding site-admin: outlived"]);
}
