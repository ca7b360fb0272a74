//! What is simulated cannot decide, in either direction, and its mere presence changes nothing.

use orphanproof_harness::cluster::Dial;

use super::*;
use crate::journal::PlainLifecycle;

const LEAK: &str = "orphaned ClusterRole r: outlived";
const HANG: &str = "stuck Widget ns/web: still terminating";

/// An owner with a ClusterRole and a Pod that does not run, whose connections are seen.
fn with_pod() -> (Story, Handle, Handle) {
    let mut story = Story::on_simulated_node();
    story.journal.header.shows_dials = true;
    let web = story.finalized_owner("ns/web");
    story.create(Operator, object("ClusterRole", "r"));
    let pod = story.create_under(
        Operator,
        web,
        object_with("Pod", "ns/web-0", json!({"metadata": {"labels": {"app": "web"}}})),
    );
    (story, web, pod)
}

fn leak(story: &mut Story, web: Handle, pod: Handle, in_cleanup: impl FnOnce(&mut Story)) {
    story.request_delete(web);
    in_cleanup(story);
    story.release(web);
    story.delete(Collector, pod);
    story.checkpoint();
}

fn hang(story: &mut Story, web: Handle, in_cleanup: impl FnOnce(&mut Story)) {
    story.request_delete(web);
    in_cleanup(story);
    story.step(Step::DeadlineExceeded);
    story.checkpoint();
}

fn poll(story: &mut Story) {
    (0..9).for_each(|_| story.request("list", "pods", &object("Pod", "ns/"), 200));
}

fn run_job(story: &mut Story, has_rights: bool) {
    let job = story.create(Installer, object("Job", "system/hook"));
    let pod = story.create_under(
        Kubernetes,
        job,
        object_with("Pod", "system/hook-x", json!({"spec": {"restartPolicy": "Never"}})),
    );
    let uid = story.uid(pod);
    story.journal.header.pods_with_rights.extend(has_rights.then_some(uid));
    [pod, job].into_iter().for_each(|object| story.delete(Installer, object));
}

#[rstest]
fn a_request_to_a_simulated_pod_spoils_a_pass(#[values("pods/log", "pods/exec", "pods/proxy")] resource: &str) {
    let with_answer = |code| {
        let mut story = Story::on_simulated_node();
        let web = story.owner("ns/web");
        story.request("get", resource, &object("Pod", "ns/web-0"), code);
        story.request_delete(web);
        story.checkpoint().clone()
    };
    with_answer(500).is_inconclusive(&format!("sent get {resource} for ns/web-0"), &[]);
    with_answer(403).passes();
}

#[rstest]
#[case::of_a_finished_owner(false, false, "error")]
#[case::of_an_unfinished_owner(true, false, "warning")]
#[case::of_the_cleanup(false, true, "warning")]
fn such_a_request_excuses_a_leak_only_if_it_could_have_caused_it(
    #[case] is_unfinished: bool,
    #[case] is_in_cleanup: bool,
    #[case] severity: &str,
) {
    let (mut story, web, pod) = with_pod();
    let exec = |story: &mut Story| story.request("create", "pods/exec", &object("Pod", "ns/web-0"), 500);
    exec(&mut story);
    let owner = story.uid(web);
    story.step(if is_unfinished {
        Step::Unfinished { owner, cause: "it is unfinished".to_owned() }
    } else {
        Step::Ready { owner }
    });
    leak(&mut story, web, pod, |story| {
        if is_in_cleanup {
            exec(story)
        }
    });
    story.gives(
        if severity == "error" { Verdict::Fail } else { Verdict::Inconclusive },
        &[&format!("{severity} {LEAK}")],
    );
}

#[rstest]
#[case(Dial::Service(object("Service", "ns/web").reference()), "dialled Service ns/web")]
#[case(Dial::Address, "may be that of Pod ns/web-0")]
#[case(Dial::Outside("db.invalid".to_owned()), "`network: host`")]
fn a_dial_excuses_a_hang_unless_the_operator_makes_it_with_no_owner_too(#[case] dial: Dial, #[case] reason: &str) {
    let (mut story, web, _) = with_pod();
    hang(&mut story, web, |story| story.push(What::Dial(dial.clone())));
    story.is_inconclusive(reason, &[&format!("warning {HANG}")]);
    story.journal.header.startup.dials.insert(dial);
    story.fails(&[&format!("error {HANG}")]);
}

#[test]
fn neither_a_pod_nor_a_log_line_excuses_a_hang_and_the_hang_quotes_the_line() {
    let (mut story, web, _) = with_pod();
    hang(&mut story, web, |story| {
        story.step(Step::Complaint { quotes: vec!["dial tcp: connection refused".to_owned()] })
    });
    story.fails(&["error stuck Widget ns/web: dial tcp: connection refused"]);
}

#[rstest]
#[case::polls(|story: &mut Story, _| poll(story), "kept reading Pods")]
#[case::awaited_in_the_reference(|story: &mut Story, _| story.journal.header.plain_lifecycle = Some(PlainLifecycle { waits_for_pods: true, ..PlainLifecycle::default() }), "has waited for a Pod")]
#[case::rights(|story: &mut Story, pod| _ = story.journal.header.pods_with_rights.insert(story.uid(pod)), "may write to the API")]
#[case::unseen_dials(|story: &mut Story, _| story.journal.header.shows_dials = false, "may be dialling Pod ns/web-0")]
#[case::hidden_dials(|story: &mut Story, _| story.journal.header.startup.dials.extend([Dial::Address]), "may be dialling Pod ns/web-0")]
fn a_wait_for_a_pod_excuses_a_hang_unless_a_plain_deletion_finishes(
    #[case] sign: fn(&mut Story, Handle),
    #[case] reason: &str,
) {
    let (mut story, web, pod) = with_pod();
    story.create_under(Operator, web, object_with("Service", "ns/web", json!({"spec": {"selector": {"app": "web"}}})));
    hang(&mut story, web, |story| sign(story, pod));
    story.is_inconclusive(reason, &[&format!("warning {HANG}")]);
    story.journal.header.plain_lifecycle = Some(PlainLifecycle { finishes: true, ..PlainLifecycle::default() });
    story.fails(&[&format!("error {HANG}")]);
}

#[rstest]
#[case(true, Verdict::Inconclusive, "warning")]
#[case(false, Verdict::Fail, "error")]
fn what_an_owner_leaves_while_its_operator_waits_for_a_pod_is_no_error(
    #[case] polls: bool,
    #[case] verdict: Verdict,
    #[case] severity: &str,
) {
    let (mut story, web, pod) = with_pod();
    if polls {
        poll(&mut story);
    }
    story.step(Step::Unfinished { owner: story.uid(web), cause: "it is in the phase Creating".to_owned() });
    leak(&mut story, web, pod, |_| {});
    story.gives(verdict, &[&format!("{severity} {LEAK}")]);
}

#[test]
fn a_job_that_may_write_and_did_not_run_spoils_a_pass() {
    let with_job = |has_rights| {
        let mut story = Story::on_simulated_node();
        let web = story.owner("ns/web");
        run_job(&mut story, has_rights);
        story.request_delete(web);
        story.checkpoint().clone()
    };
    with_job(true).is_inconclusive("Job system/hook may write to the API", &[]);
    with_job(false).passes();
}

#[test]
fn so_does_a_hook_of_the_install_before_the_case() {
    let mut story = Story::on_simulated_node();
    story.journal.header.startup.jobs_not_run.insert(object("Job", "system/hook").reference());
    let web = story.owner("ns/web");
    story.request_delete(web);
    story.checkpoint().is_inconclusive("Job system/hook may write to the API", &[]);
}

#[rstest]
#[case(false, Verdict::Inconclusive, "warning")]
#[case(true, Verdict::Fail, "error")]
fn a_cleanup_job_excuses_a_leak_outside_only_if_it_did_not_run(
    #[case] has_run: bool,
    #[case] verdict: Verdict,
    #[case] severity: &str,
) {
    let mut story = Story::on_simulated_node();
    story.step(Step::Probed { items: [].into() });
    let web = story.owner("ns/web");
    story.request_delete(web);
    run_job(&mut story, true);
    let header = &mut story.journal.header;
    let pods = std::mem::take(&mut header.pods_with_rights);
    header.pods_run.extend(pods.into_iter().filter(|_| has_run));
    story.step(Step::Probed { items: ["bucket".to_owned()].into() });
    story.checkpoint().gives(verdict, &[&format!("{severity} external-leak Widget ns/web: bucket")]);
}

#[rstest]
#[case::of_the_cleanup("cleanup", true, "warning")]
#[case::of_an_upgrade("upgrade", true, "warning")]
#[case::of_the_creation("creation", true, "error")]
#[case::with_no_rights("cleanup", false, "error")]
fn a_job_excuses_a_leak_only_if_it_could_have_removed_it(
    #[case] when: &str,
    #[case] has_rights: bool,
    #[case] severity: &str,
) {
    let (mut story, web, pod) = with_pod();
    if when == "upgrade" {
        story.switch_to("2");
    }
    if when != "cleanup" {
        run_job(&mut story, has_rights);
    }
    leak(&mut story, web, pod, |story| {
        if when == "cleanup" {
            run_job(story, has_rights)
        }
    });
    story.gives(
        if severity == "error" { Verdict::Fail } else { Verdict::Inconclusive },
        &[&format!("{severity} {LEAK}")],
    );
}

#[test]
fn the_secret_of_the_installs_certificate_is_only_a_warning() {
    let mut story = Story::new();
    let certificate = object_with("Certificate", "system/serving", json!({"apiVersion": "cert-manager.io/v1"}));
    let certificate = story.create(Installer, certificate);
    let issued = json!({"metadata": {"annotations": {"cert-manager.io/certificate-name": "serving"}}});
    story.create(Other, object_with("Secret", "system/keys", issued));
    let web = story.owner("ns/web");
    story.request_delete(web);
    story.step(Step::Uninstalling);
    story.delete(Installer, certificate);
    let result = story.checkpoint_at(Checkpoint::Uninstall).warns(&["warning orphaned Secret system/keys: outlived"]);
    assert_eq!(result.findings[0].diagnosis.id, "orphaned/uninstall/certificate");
}

#[test]
fn the_secret_of_a_certificate_is_part_of_the_footprint() {
    let mut story = Story::new();
    let web = story.owner("ns/web");
    let certificate = object_with("Certificate", "ns/web", json!({"apiVersion": "cert-manager.io/v1"}));
    let certificate = story.create_under(Operator, web, certificate);
    let issued = json!({"metadata": {"annotations": {"cert-manager.io/certificate-name": "web"}}});
    story.create(Other, object_with("Secret", "ns/keys", issued));
    story.request_delete(web);
    story.delete(Collector, certificate);
    let result = story.checkpoint().fails(&["error orphaned Secret ns/keys: outlived Widget ns/web"]);
    assert!(result.findings[0].remedy.contains("cert-manager"));
}
