use super::*;

fn released() -> (Story, Handle) {
    let mut story = Story::new();
    let web = story.finalized_owner("ns/web");
    story.ready(web);
    story.request_delete(web);
    story.release(web);
    (story, web)
}

#[test]
fn an_owner_that_the_operator_creates_again_explains_what_is_made_for_it() {
    let (mut story, _) = released();
    let again = story.create(Operator, object("Widget", "ns/web"));
    story.create_under(Operator, again, object("Service", "ns/web"));
    story.create(Operator, object("ClusterRole", "web"));
    let result = story.checkpoint().fails(&[
        "error resurrected Widget ns/web: The operator created Widget ns/web again",
        "error orphaned ClusterRole web: after its owner had gone",
    ]);
    let ids: Vec<_> = result.findings.iter().map(|it| it.diagnosis.id.as_str()).collect();
    assert_eq!(ids, ["resurrected/widget"; 2]);
    let own = result.findings.iter().find(|finding| finding.rule == "resurrected").unwrap();
    assert_eq!(own.related[0].to_string(), "Service ns/web");
}

#[test]
fn it_explains_the_deadline_that_it_outlives() {
    let (mut story, _) = released();
    story.create(Operator, object("Widget", "ns/web"));
    story.step(Step::DeadlineExceeded);
    assert_eq!(story.checkpoint().fails(&["error resurrected Widget ns/web: again"]).reason, None);
}

#[test]
fn deleting_it_again_does_not_undo_that() {
    let (mut story, _) = released();
    let again = story.create(Operator, object("Widget", "ns/web"));
    story.delete(Operator, again);
    story.checkpoint().fails(&["error resurrected Widget ns/web: again"]);
}

#[test]
fn it_may_come_back_after_a_clean_checkpoint() {
    let (mut story, _) = released();
    story.checkpoint().create(Operator, object("Widget", "ns/web"));
    story.checkpoint().fails(&["error resurrected Widget ns/web: again"]);
}

#[test]
fn a_users_successor_is_not_the_operators_doing() {
    let (mut story, _) = released();
    let successor = story.checkpoint().owner("ns/web");
    story.request_delete(successor);
    story.checkpoint().passes();
}

#[test]
fn a_default_instance_that_the_operator_always_keeps_is_its_own() {
    let (mut story, web) = released();
    let name = story[web].reference();
    story.journal.header.startup.objects.insert(name);
    story.create(Operator, object("Widget", "ns/web"));
    story.checkpoint().passes();
}
