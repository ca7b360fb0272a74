//! Runs of an operator that keeps something outside the cluster.

use orphanproof_fixtures::Switch;
use rstest::rstest;

use crate::{edit, operator};

#[rstest]
#[case::the_owners("old_sample", 3)]
#[case::anothers("old_payroll", 0)]
#[ignore = "live run; ci/nightly runs it"]
fn what_an_earlier_run_left_under_the_owners_name_could_hide_a_leak(#[case] left: &str, #[case] code: i32) {
    let desk = operator(&[Switch::External]);
    std::fs::create_dir(desk.path("external")).unwrap();
    desk.write(&format!("external/{left}"), "");
    let ran = desk.run("run --scenario delete").exits(code);
    assert_eq!(ran.out.contains(&format!("the probe listed {left} before")), code == 3, "{}", ran.out);
}

#[rstest]
#[ignore = "live run; ci/nightly runs it"]
fn a_case_that_ends_with_a_live_owner_leaves_nothing_outside(#[values("", "--case orphan/widget")] next: &str) {
    let desk = operator(&[Switch::External]);
    edit(&desk, "orphanproof.yaml", "{secretName: missing}", "{zone: west}");
    desk.run(&format!("run --case early-delete/widget/never-ready {next}")).exits(3).says("in spite of `neverReady`");
    assert_eq!(std::fs::read_dir(desk.path("external")).unwrap().count(), 0);
}
