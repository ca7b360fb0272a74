//! What a maintainer does with a cause: reads how often it shows, pastes its lines, and stops at it.

use nix::sys::signal::Signal;
use orphanproof_fixtures::Switch;

use crate::running::{Running, eventually};
use crate::{edit, operator};

const REPORT: &str = "orphanproof-out/report.json";

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn a_leak_is_one_cause_that_is_run_again_and_whose_lines_declare_it() {
    let desk = operator(&[Switch::LeaksClusterRbac]);
    desk.run("run --scenario foreground --scenario delete").exits(1).says("delete/widget, failed 2 of 2");
    let causes = desk.json(REPORT)["causes"].clone();
    assert_eq!(causes.as_array().unwrap().len(), 1, "{causes:#}");
    desk.run("judge orphanproof-out").exits(1);
    assert_eq!(desk.json(REPORT)["causes"], causes);

    desk.write("orphanproof.yaml", desk.read("orphanproof.yaml") + causes[0]["retain"].as_str().unwrap());
    desk.run("run --scenario delete --scenario siblings --out declared").exits(0).says("no findings");

    let journal = "journals/delete_widget.jsonl";
    desk.write(&format!("orphanproof-out/{journal}"), desk.read(&format!("declared/{journal}")));
    desk.run("judge orphanproof-out").exits(2).says("is the journal of another run");
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn a_leak_that_does_not_show_again_is_a_race_and_still_fails() {
    let desk = operator(&[Switch::LeaksClusterRbac]);
    // Only the first process has the defect.
    desk.write("once.sh", "mkdir started 2>/dev/null && exec \"$@\"\nexec \"$1\" \"$2\"\n");
    edit(&desk, "orphanproof.yaml", "run: [", r#"run: ["sh", "once.sh", "#);
    desk.run("run --scenario delete").exits(1).says("a race: failed 1 of 4").says("--case delete/widget --repeat 8");
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn keep_stops_at_a_warning_if_that_fails_the_run() {
    let desk = operator(&[Switch::StampsSecret]);
    let run = Running::start(&desk, "run --keep --fail-on warning");
    eventually("the kept cluster", || desk.read("stdout").contains("The cluster is still up"));
    run.signal(Signal::SIGINT);
    run.finish().exits(1).says("warning[residue]").says("--keep stopped the run");
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn a_cluster_scoped_owner_does_not_lack_the_namespace_scenario() {
    let desk = operator(&[Switch::ClusterOwner]);
    desk.run("run --scenario namespace --scenario orphan --scenario upgrade").exits(0);
    let summaries = desk.json(REPORT)["profiles"].to_string();
    assert!(summaries.contains("skipped: upgrade") && !summaries.contains("namespace"), "{summaries}");
}
