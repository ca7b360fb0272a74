//! No empty pass, and simulation is no evidence.

use super::*;

/// A lifecycle up to the deadline. With `leaks`, a ClusterRole is left.
fn cycle(mut story: Story, leaks: bool) -> Story {
    let web = story.owner("ns/web");
    let role = story.create(Operator, object("ClusterRole", "r"));
    story.ready(web);
    story.request_delete(web);
    if !leaks {
        story.delete(Operator, role);
    }
    story
}

fn doubt(undermines: bool) -> Step {
    if undermines { Step::unfair_wait("the collector slept") } else { Step::limitation("the collector slept") }
}

#[test]
fn a_case_that_judged_no_deletion_is_inconclusive() {
    Story::new().is_inconclusive("before any deletion was judged", &[]);
    cycle(Story::new(), false)
        .checkpoint_at(Checkpoint::Survival)
        .is_inconclusive("before any deletion was judged", &[]);
}

#[rstest]
#[case(What::Gap("cannot list Gadgets".to_owned()), "cannot list Gadgets, so a leak may have been missed")]
#[case(What::Step(doubt(false)), "the collector slept")]
fn short_evidence_spoils_a_pass_but_not_a_failure(#[case] what: What, #[case] cause: &str) {
    let (mut clean, mut leaky) = (cycle(Story::new(), false), cycle(Story::new(), true));
    clean.checkpoint().push(what.clone());
    clean.is_inconclusive(cause, &[]);
    leaky.checkpoint().push(what);
    assert_eq!(leaky.fails(&["error orphaned ClusterRole r: outlived"]).reason.unwrap(), cause);
}

#[test]
fn an_unfair_wait_is_not_held_against_the_operator() {
    let mut story = cycle(Story::new(), true);
    story.step(doubt(true));
    story.checkpoint().is_inconclusive(
        "slept",
        &["warning orphaned ClusterRole r: Reported as a warning, because the collector slept."],
    );
}

#[test]
fn an_unfair_wait_excuses_no_damage() {
    let mut story = Story::new();
    let secret = story.make(Role::Need, object("Secret", "ns/credentials"));
    let mut story = cycle(story, false);
    story.delete(Operator, secret);
    story.step(doubt(true));
    story.checkpoint().fails(&["error collateral Secret ns/credentials: is the user's"]);
}

#[test]
fn a_skip_hides_neither_a_doubt_nor_a_failure() {
    let skipped = |mut story: Story| {
        story.step(Step::Skipped { reason: "it is a singleton".to_owned() });
        story
    };
    let mut story = skipped(Story::new());
    assert_eq!(story.gives(Verdict::Skipped, &[]).reason.unwrap(), "it is a singleton");
    story.step(doubt(false));
    story.is_inconclusive("slept", &[]);
    skipped(cycle(Story::new(), true)).checkpoint().fails(&["error orphaned ClusterRole r: outlived"]);
}

#[test]
fn a_case_at_a_fault_point_says_whether_the_fault_fired() {
    let mut story = cycle(Story::new(), false);
    assert_eq!(story.judge().fault_fired, None);
    story.journal.header.at_fault_point = true;
    assert_eq!(story.judge().fault_fired, Some(false));
    story.step(Step::Fault { what: "refused".to_owned() });
    assert_eq!(story.checkpoint().passes().fault_fired, Some(true));
}

#[test]
fn a_case_that_deleted_no_owner_is_inconclusive() {
    Story::new().checkpoint().is_inconclusive("deleted no owner", &[]);
    let mut story = Story::new();
    story.finalized_owner("ns/web");
    story.checkpoint().is_inconclusive("deleted no owner", &[]);
}

#[test]
fn a_deletion_after_the_last_look_was_not_judged() {
    let mut story = cycle(Story::new(), false);
    story.checkpoint();
    cycle(story, true).is_inconclusive("before its last deletion was judged", &[]);
}

#[test]
fn a_cleanup_that_ends_between_the_deadline_and_the_look_is_no_pass() {
    let mut story = Story::new();
    let web = story.owner("ns/web");
    let role = story.create(Operator, object("ClusterRole", "r"));
    story.request_delete(web);
    story.step(Step::DeadlineExceeded);
    story.delete(Operator, role);
    story.checkpoint().is_inconclusive("just after its deadline", &[]);
}

#[test]
fn a_warning_about_something_else_does_not_hide_a_late_cleanup() {
    let mut story = Story::new();
    let keys = story.existing(object_with("Secret", "system/keys", json!({"data": {"a": "hash1"}})));
    let web = story.owner("ns/web");
    let role = story.create(Operator, object("ClusterRole", "r"));
    story.edit(Operator, keys, json!({"data": {"a": "hash2"}}));
    story.request_delete(web);
    story.step(Step::DeadlineExceeded);
    story.delete(Operator, role);
    story
        .checkpoint()
        .is_inconclusive("just after its deadline", &["warning residue Secret system/keys: has not got back"]);
}
