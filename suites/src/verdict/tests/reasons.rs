//! An inconclusive case quotes the operator once, and its advice fits the cause.

use super::*;

fn reason_after(work: impl FnOnce(&mut Story, Handle)) -> String {
    let mut story = Story::new();
    story.journal.header.stub_kinds.insert(("example.com/v1".to_owned(), "Sprocket".to_owned()));
    let web = story.make(Role::Owner, object_with("Widget", "ns/web", json!({"spec": {"login": "account"}})));
    work(&mut story, web);
    story.step(Step::Unfinished { owner: story.uid(web), cause: "it is unfinished".to_owned() });
    story.judge().reason.unwrap()
}

fn complain(story: &mut Story, text: &str) {
    story.step(Step::Complaint { quotes: vec![text.to_owned()] });
}

#[rstest]
#[case::a_404(|story: &mut Story, _| story.request("get", "secrets", &object("Secret", "ns/account"), 404), "Secret ns/account, which does not exist")]
#[case::an_unserved_kind(|story: &mut Story, _| story.request("list", "gateways", &json!({}), 404), "`standIns.kinds`")]
#[case::a_stub(|story: &mut Story, web| _ = story.create_under(Operator, web, object("Sprocket", "ns/web")), "`standIns.updates`")]
#[case::a_stream(|story: &mut Story, web| story.refuse("watch", web, 422, "sendInitialEvents is forbidden"), "etcd 3.5.13")]
#[case::a_complaint(|story: &mut Story, web| { story.create_under(Operator, web, object("ConfigMap", "ns/web")); complain(story, "no such unit") }, "Mend what the operator complains of")]
#[case::a_file_of_the_image(|story: &mut Story, _| complain(story, "open /charts: No such file or directory"), "run the image")]
#[case::a_complaint_and_nothing_made(|story: &mut Story, _| complain(story, "no such unit"), "Unless that is the cause, choose a sample")]
#[case::nothing_made(|_: &mut Story, _| {}, "give it a `probe`")]
#[case::a_get_before_a_create(|story: &mut Story, _| story.request("get", "secrets", &object("Secret", "ns/web"), 404), "give it a `probe`")]
fn the_advice_fits_the_cause(#[case] work: fn(&mut Story, Handle), #[case] advice: &str) {
    let reason = reason_after(work);
    assert!(reason.lines().last().unwrap().contains(advice) && !reason.contains("ready:"), "{reason}");
}

#[test]
fn an_owner_that_a_fault_has_stopped_gets_no_advice_about_the_sample() {
    assert!(reason_after(|_, _| {}).contains("a sample"));
    let reason = reason_after(|story, _| story.step(Step::Fault { what: "the controller dies".to_owned() }));
    assert!(!reason.contains("a sample"), "{reason}");
}

#[test]
fn a_case_that_did_not_wait_again_has_the_advice_of_the_plain_lifecycle() {
    let reason = reason_after(|story, web| {
        story.journal.header.simulated_node = true;
        story.journal.header.plain_lifecycle =
            Some(crate::journal::PlainLifecycle { waits_for_pods: true, ..Default::default() });
        story.create_under(Operator, web, object("Pod", "ns/web-0"));
        complain(story, "not yet");
    });
    assert!(reason.ends_with("Use --cluster kind."), "{reason}");
}

#[test]
fn a_reason_says_each_thing_once_and_has_no_endless_line() {
    let reason = reason_after(|story, _| {
        complain(story, &"and so on ".repeat(500));
        story.step(Step::limitation("Widget op-1a2b3c-1/web is late"));
        story.step(Step::limitation("Widget op-1a2b3c-1-b2/web-b2 is late"));
    });
    assert_eq!((reason.matches("is late").count(), reason.lines().count()), (1, 4), "{reason}");
    assert!(reason.lines().all(|line| line.len() < 1300));
}
