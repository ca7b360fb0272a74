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
    let work = crate::evidence::Evidence::of(&story.journal).work_for_needs();
    assert_eq!(Vec::from_iter(work), ["ClusterRole {namespace}-site-*", "Sprocket site"]);
}

#[test]
fn a_survivor_that_is_named_after_the_work_for_a_need_may_be_late_work_for_it() {
    let leaving = |left: Value| {
        let mut story = Story::new();
        story.make(Role::Need, object("Sprocket", "ns/site"));
        story.create(Operator, object("ConfigMap", "ns/site-agent"));
        let web = story.owner("ns/web");
        story.create(Operator, left);
        story.doom(web);
        story.look();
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
        story.doom(web);
        story.look();
        story
    };
    let left = "residue ConfigMap system/table: still has";
    leaving(&["site-agent"]).is_inconclusive("late, for a need", &[&format!("warning {left}")]);
    for keys in [&["other"][..], &["site-agent-web"], &["site-agent", "other"]] {
        leaving(keys).fails(&[&format!("error {left}")]);
    }
}
