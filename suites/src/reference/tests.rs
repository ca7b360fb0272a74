use orphanproof_harness::record::Party::Operator;
use serde_json::{Value, json};

use super::*;
use crate::verdict::tests::{Story, object};

/// An owner gets these ClusterRoles and this status. Its cleanup removes the roles that do not end in `leak`.
fn lifecycle(roles: &[&str], status: Value) -> Lifecycle {
    let mut story = Story::new();
    let web = story.finalized_owner("ns/web");
    let made = Vec::from_iter(roles.iter().map(|name| (name, story.create(Operator, object("ClusterRole", name)))));
    story.edit(Operator, web, json!({"status": status}));
    story.ready(web);
    story.request_delete(web);
    made.into_iter().filter(|(name, _)| !name.ends_with("leak")).for_each(|(_, role)| story.delete(Operator, role));
    story.release(web);
    story.checkpoint();
    Lifecycle { journal: story.journal, creation: Some(Timing::default()), ..Lifecycle::default() }
}

#[test]
fn a_reference_has_what_both_owners_got() {
    let one = lifecycle(&["web"], json!({"state": "Running", "zone": "east", "address": "10.0.0.1"}));
    let other = lifecycle(&["web", "web-extra"], json!({"state": "Running", "zone": "west", "address": "10.0.0.1"}));
    let reference = Reference::of(vec![one, other], None);
    assert_eq!((reference.work.counts["ClusterRole"], reference.most["ClusterRole"]), (1, 2));
    assert_eq!(Vec::from_iter(reference.work.status), ["status.state=Running"]);
}

#[test]
fn only_what_both_lifecycles_leave_is_left_whatever_a_case_does() {
    let lifecycles = [&["web", "web-leak", "web-rare-leak"][..], &["web", "web-leak"]];
    let reference = Reference::of(lifecycles.map(|roles| lifecycle(roles, json!({}))).into(), None);
    assert_eq!(Vec::from_iter(reference.plain.unwrap().leaves.into_keys()), ["ClusterRole {owner}-leak"]);
    assert_eq!(Vec::from_iter(reference.removed), ["ClusterRole {owner}"]);
}

#[test]
fn what_the_operator_makes_with_no_owner_is_no_part_of_a_reference() {
    let mut control = Story::new();
    control.create(Operator, object("ClusterRole", "usage-leak"));
    let control = Model::of(&control.journal).as_control_run(1000);
    let roles = |control| Reference::of(vec![lifecycle(&["web", "usage-leak"], json!({})); 2], control).work.counts["ClusterRole"];
    assert_eq!([roles(None), roles(Some(&control))], [2, 1]);
}

#[test]
fn a_reference_never_changes() {
    let (key, mut experiments) = (SampleKey { release: 0, sample: "widget".to_owned() }, Experiments::default());
    for roles in [&["web"][..], &["web", "web-extra"]] {
        experiments.add_reference(key.clone(), Reference::of(vec![lifecycle(roles, json!({})); 2], None).into());
    }
    assert_eq!(experiments.reference(&key).unwrap().work.counts["ClusterRole"], 1);
}
