//! Whole runs with `standIns`.

use orphanproof_fixtures::Switch;

use crate::{edit, operator};

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn stand_ins_are_reported_and_cause_no_finding() {
    let desk = operator(&[]);
    desk.use_stand_ins();
    edit(&desk, "orphanproof.yaml", "  updates:\n", "  updates:\n    - {kind: Pods, setLabels: {a: b}}\n");
    desk.run("run").exits(0).says("a stub stood in for the CRD").says("changed no Pods");
    desk.assert_stand_ins_were_harmless();
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn an_object_that_the_harness_has_updated_is_still_the_operators_to_remove() {
    let desk = operator(&[Switch::NamespacedOwner]);
    desk.use_stand_ins();
    desk.run("run --scenario delete").exits(1).says("orphaned").says("status set by the harness");
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn a_refused_update_is_inconclusive_and_says_why() {
    let desk = operator(&[]);
    let update = "standIns: {updates: [{kind: Deployment, name: '*-server', status: {replicas: -1}}]}";
    desk.write("orphanproof.yaml", desk.read("orphanproof.yaml") + update);
    desk.run("run --scenario delete").exits(3).says("the API server refused it").says("status.replicas");
}
