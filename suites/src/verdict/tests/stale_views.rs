//! What an operator makes from a stale view.

use super::*;

/// The owner is gone, and the operator makes its ConfigMap twice more.
fn remade(is_view_stale: bool) -> (Story, Handle) {
    let mut story = Story::new();
    let web = story.owner("ns/web");
    let mut settings = story.create_under(Operator, web, object("ConfigMap", "ns/settings"));
    story.ready(web);
    if is_view_stale {
        story.step(Step::StaleView);
    }
    story.request_delete(web);
    for _ in 0..2 {
        story.delete(Collector, settings);
        settings = story.create_under(Operator, web, object("ConfigMap", "ns/settings"));
    }
    (story, settings)
}

#[test]
fn a_dependent_that_the_collector_removes_is_a_finding_only_if_the_operator_could_have_known() {
    let [mut stale, mut informed] = [true, false].map(remade).map(|(mut story, settings)| {
        story.delete(Collector, settings);
        story
    });
    stale.checkpoint().passes();
    informed.checkpoint().fails(&["error recreated ConfigMap ns/settings: made again"]);
}

#[test]
fn one_that_stays_is_a_leak() {
    remade(true).0.checkpoint().fails(&["error orphaned ConfigMap ns/settings: outlived"]);
}
