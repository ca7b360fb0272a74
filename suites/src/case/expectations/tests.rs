//! Each wait goes through the real loop, on a paused clock.

use std::cell::{Cell, RefCell};

use orphanproof_fixtures::Project;
use orphanproof_harness::config::{Config, Readiness, Sample, Timeouts};
use orphanproof_harness::fault::INJECTED;
use orphanproof_harness::record::Party::{Kubernetes, Operator};
use rstest::rstest;
use serde_json::{Value, json};

use super::cleanup::Delays;
use super::*;
use crate::journal::{Checkpoint, Step, millis};
use crate::reference::pace::Silences;
use crate::reference::{Lifecycle, Reference};
use crate::verdict::tests::{Handle, Story, object, object_with};

const SILENCES: Silences = Silences { brief: Duration::from_millis(200), reaction: seconds(1), open_ended: seconds(2) };
const READY: Duration = seconds(60);
const SETTLING: Duration = seconds(10);

const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn now() -> Instant {
    tokio::time::Instant::now().into_std()
}

/// A case whose operator has a turn at each full second.
struct Scripted<'s, F> {
    began: Instant,
    story: RefCell<&'s mut Story>,
    operator: RefCell<F>,
    next_turn: Cell<u64>,
    last_work: Cell<Instant>,
    news: RefCell<Vec<String>>,
}

impl<F: FnMut(&mut Story, u64)> Scripted<'_, F> {
    /// As in the recorder, a write of a status ends no silence.
    fn take_turns(&self) {
        let story = &mut **self.story.borrow_mut();
        while self.began + seconds(self.next_turn.get()) <= now() {
            let second = self.next_turn.replace(self.next_turn.get() + 1);
            assert!(second < 400, "the wait did not end");
            let (entries, objects) = (story.journal.entries.len(), Model::of(&story.journal).objects.len());
            self.operator.borrow_mut()(story, second);
            story.journal.entries[entries..].iter_mut().for_each(|entry| entry.at_ms = 1000 * (second + 1));
            if Model::of(&story.journal).objects.len() > objects {
                self.last_work.set(self.began + seconds(second));
            }
        }
    }
}

impl<F: FnMut(&mut Story, u64)> Observer for Scripted<'_, F> {
    fn working_time(&self, since: Instant) -> Duration {
        now() - since
    }

    fn last_work(&self) -> Instant {
        self.take_turns();
        self.last_work.get()
    }

    fn now_ms(&self) -> u64 {
        millis(now() - self.began) + 1000
    }

    async fn journal(&self, _: bool) -> Flow<Journal> {
        // A probe is a command of the user's, which may be slow.
        if self.story.borrow().journal.header.case == "slow-probe" {
            tokio::time::sleep(seconds(3)).await;
            self.take_turns();
        }
        Ok(self.story.borrow().journal.clone())
    }

    async fn sleep(&self, length: Duration, _: Instant) {
        tokio::time::sleep(length).await;
    }

    fn tell(&self, what_is_left: String, _: Duration) {
        self.news.borrow_mut().push(what_is_left);
    }
}

/// The second in which the wait ended, its outcome, and what it told the user meanwhile.
fn wait_with_news<E: Expectation>(
    story: &mut Story,
    mut expectation: E,
    operator: impl FnMut(&mut Story, u64),
) -> (u64, E::Outcome, Vec<String>) {
    let clock = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    clock.block_on(async {
        let (story, operator, next_turn, news) = (story.into(), operator.into(), 0.into(), RefCell::default());
        let case = Scripted { began: now(), story, operator, next_turn, last_work: now().into(), news };
        let outcome = wait_for(&case, &mut expectation).await.unwrap();
        ((now() - case.began).as_secs(), outcome, case.news.take())
    })
}

fn wait<E: Expectation>(story: &mut Story, expectation: E, operator: impl FnMut(&mut Story, u64)) -> (u64, E::Outcome) {
    let (second, outcome, _) = wait_with_news(story, expectation, operator);
    (second, outcome)
}

fn sample(ready: Readiness) -> Sample {
    let dir = tempfile::tempdir().unwrap();
    let project = Project { command: vec!["true".to_owned()], ..Project::default() };
    let mut sample = Config::load(&project.write(dir.path()).unwrap()).unwrap().samples.remove(0);
    (sample.ready, sample.produces) = (ready, Vec::new());
    sample
}

/// Waits for an owner that has a finalizer and a ClusterRole, and whose status `operator` writes.
fn create_in(
    story: &mut Story,
    ready: Readiness,
    reference: Option<&Reference>,
    mut operator: impl FnMut(&mut Story, Handle, u64),
) -> (u64, Created) {
    let web = story.finalized_owner("ns/web");
    story.create(Operator, object("ClusterRole", "web"));
    let (sample, uid) = (sample(ready), story.uid(web));
    let creation = Creation::new(&sample, &uid, SILENCES, READY, SETTLING).like(reference);
    wait(story, creation, |story, second| operator(story, web, second))
}

fn create(
    ready: Readiness,
    reference: Option<&Reference>,
    operator: impl FnMut(&mut Story, Handle, u64),
) -> (u64, Created) {
    create_in(&mut Story::on_simulated_node(), ready, reference, operator)
}

fn reference_of(operator: impl FnMut(&mut Story, Handle, u64)) -> Reference {
    let mut story = Story::on_simulated_node();
    let Created { progress, timing } = create_in(&mut story, Readiness::Auto, None, operator).1;
    progress.signs.into_iter().for_each(|cause| story.step(Step::Unfinished { owner: String::new(), cause }));
    Reference::of(vec![Lifecycle { journal: story.journal, creation: Some(timing), ..Lifecycle::default() }; 2], None)
}

fn watch_status(mut status: impl FnMut(u64) -> Value) -> (u64, Created) {
    create(Readiness::Auto, None, |story, web, second| story.edit(Operator, web, json!({"status": status(second)})))
}

fn condition(name: &str, holds: bool) -> Value {
    json!({"conditions": [{"type": name, "status": if holds { "True" } else { "False" }, "reason": "Because"}]})
}

#[rstest]
#[case("Ready", false, true)]
#[case("Available", false, true)]
#[case("ReconcileSuccess", false, true)]
#[case("DatabaseReady", false, true)]
#[case("Degraded", true, true)]
#[case("Progressing", true, true)]
#[case("InstallFailed", true, true)]
#[case("NoErrors", true, false)]
#[case("Available", true, false)]
#[case("Degraded", false, false)]
#[case("Progressing", false, false)]
#[case("BackupEnabled", false, false)]
fn a_condition_counts_by_its_usual_meaning(#[case] name: &str, #[case] holds: bool, #[case] is_unfinished: bool) {
    let (second, Created { progress, .. }) = watch_status(|_| condition(name, holds));
    let status = if holds { "True" } else { "False" };
    if is_unfinished {
        assert_eq!((second, progress.signs), (60, vec![format!("shows {name}={status} (Because)")]));
    } else {
        assert_eq!((second, progress.signs), (10, Vec::new()));
    }
}

#[rstest]
#[case::a_condition(|second| condition("Available", second >= 20), 30)]
#[case::a_phase(|second| json!({"phase": if second >= 20 { "Running" } else { "Provisioning" }}), 30)]
#[case::a_phase_by_another_name(|second| json!({"ClusterStatus": if second >= 20 { "Up" } else { "Creating" }}), 30)]
#[case::an_error(|second| json!({"stage": if second >= 20 { "started" } else { "error" }}), 30)]
#[case::a_percentage(|second: u64| json!({"progress": format!("{}%", 5 * second.min(20))}), 32)]
#[case::a_count(|second: u64| json!({"migrated": second.min(20)}), 32)]
fn the_window_begins_once_the_status_shows_no_more_work(#[case] status: fn(u64) -> Value, #[case] end: u64) {
    let (second, created) = watch_status(status);
    assert_eq!((second, created.progress.signs), (end, Vec::new()));
}

#[test]
fn progress_that_has_stopped_short_is_unfinished() {
    let (second, created) = watch_status(|second| json!({"progress": if second < 2 { "0%" } else { "40%" }}));
    assert_eq!((second, created.progress.signs), (60, vec!["shows 40% at status.progress".to_owned()]));
    assert!(watch_status(|_| json!({"threshold": "40%"})).1.progress.signs.is_empty());
}

#[test]
fn a_generation_that_is_not_observed_is_unfinished() {
    let (second, _) = create(Readiness::Auto, None, |story, web, second| {
        let patch = json!({"metadata": {"generation": 2}, "spec": {"a": 1}, "status": {"observedGeneration": 1 + u64::from(second >= 20)}});
        story.edit(Operator, web, patch);
    });
    assert_eq!(second, 30);
}

/// An operator whose controller exits in each of these seconds.
fn exiting(seconds: &'static [u64]) -> impl FnMut(&mut Story, Handle, u64) {
    let mut pod = None;
    move |story, _, second| {
        let pod = *pod.get_or_insert_with(|| story.pod_of("manager"));
        if let Some(earlier) = seconds.iter().position(|it| *it == second) {
            story.edit(Kubernetes, pod, json!({"status": {"containerStatuses": [{"restartCount": earlier + 1}]}}));
        }
    }
}

#[rstest]
#[case::once(&[2], |_: &mut Story, _| {}, false)]
#[case::and_goes_on(&[2], |story: &mut Story, _| _ = story.create(Operator, object("ClusterRole", "more")), true)]
#[case::after_more_work(&[2, 6], |story: &mut Story, _| _ = story.create(Operator, object("ClusterRole", "more")), false)]
#[case::and_reports_ready(&[2], report_ready, true)]
#[case::again_although_ready(&[2, 6], report_ready, false)]
#[case::on_a_fault(&[2, 6], |story: &mut Story, _| story.step(Step::Fault { what: String::new() }), true)]
fn an_owner_is_unfinished_if_its_controller_exits(
    #[case] exits: &'static [u64],
    #[case] then: fn(&mut Story, Handle),
    #[case] is_finished: bool,
) {
    let mut controller = exiting(exits);
    let (_, created) = create(Readiness::Auto, None, |story, web, second| {
        controller(story, web, second);
        if second == 4 {
            then(story, web);
        }
    });
    let sign = (!is_finished).then_some("has got nothing new since its controller exited");
    assert_eq!(created.progress.signs, Vec::from_iter(sign));
}

fn report_ready(story: &mut Story, owner: Handle) {
    story.edit(Operator, owner, json!({"status": condition("Ready", true)}));
}

#[test]
fn having_what_an_unfinished_reference_has_does_not_finish_an_owner() {
    let reference = reference_of(exiting(&[2]));
    let (_, created) = create(Readiness::Auto, Some(&reference), exiting(&[2]));
    assert_eq!(created.progress.signs, ["has got nothing new since its controller exited"]);
}

#[test]
fn a_workload_that_is_not_available_is_unfinished() {
    let (_, created) = create(Readiness::Auto, None, |story, web, second| {
        if second == 0 {
            story.create_under(Operator, web, object_with("Deployment", "ns/web", json!({"spec": {"replicas": 2}})));
        }
    });
    assert_eq!(created.progress.signs, ["waits for Deployment ns/web, which has 0 of 2 Pods available"]);
}

#[rstest]
#[case::a_gauge(|second| json!({"latency": second * 7919 % 1000}))]
#[case::a_counter_beside_a_summary(|second| json!({"syncs": second, "conditions": condition("Ready", true)["conditions"]}))]
#[case::a_condition_that_comes_and_goes(|second| condition("Progressing", second % 2 == 1))]
fn a_status_that_never_rests_does_not_prevent_settling(#[case] status: fn(u64) -> Value) {
    let (second, created) = watch_status(status);
    assert!(second < 15 && created.progress.signs.is_empty(), "{second}: {created:?}");
}

#[test]
fn a_counter_is_told_from_progress_once() {
    let count = |story: &mut Story, web, second: u64| story.edit(Operator, web, json!({"status": {"syncs": second}}));
    let (second, first) = create(Readiness::Auto, None, count);
    assert!(second > 60 && first.progress.signs.is_empty(), "{second}: {first:?}");
    assert_eq!(create(Readiness::Auto, Some(&reference_of(count)), count).0, 0);
}

#[rstest]
#[case(404, "no such resource", true)]
#[case(422, "is invalid", true)]
#[case(409, "already exists", false)]
#[case(500, INJECTED, false)]
#[case(504, "Timeout: request did not complete within requested timeout - context canceled", false)]
#[case(504, "Timeout: request did not complete within requested timeout - context deadline exceeded", true)]
fn a_create_that_keeps_failing_is_unfinished_work(
    #[case] code: u16,
    #[case] message: &str,
    #[case] is_unfinished: bool,
) {
    let refuse = |until: u64| {
        create(Readiness::Auto, None, |story, _, second| {
            if second < until {
                let wanted = story.existing(object("ConfigMap", "ns/wanted"));
                story.journal.entries.pop();
                story.refuse("create", wanted, code, message);
            } else if second == until {
                story.create(Operator, object("ConfigMap", "ns/wanted"));
            }
        })
    };
    let sign = format!("has a request that keeps failing: create configmaps wanted ({code}: {message})");
    let progress = refuse(u64::MAX).1.progress;
    assert_eq!(progress.signs, Vec::from_iter(is_unfinished.then_some(sign)));
    assert!(refuse(5).1.progress.signs.is_empty());
}

#[rstest]
#[case(&[], 60, &["got a finalizer from the operator, and nothing to clean up"])]
#[case(&["example.com/cleanup"], 10, &[])]
fn a_finalizer_alone_is_work_only_if_the_sample_says_so(
    #[case] declared: &[&str],
    #[case] end: u64,
    #[case] signs: &[&str],
) {
    let mut story = Story::new();
    let (web, mut sample) = (story.finalized_owner("ns/web"), sample(Readiness::Quiet));
    sample.finalizers = declared.iter().map(ToString::to_string).collect();
    let uid = story.uid(web);
    let (second, created) =
        wait(&mut story, Creation::new(&sample, &uid, SILENCES, READY, SETTLING).like(None), |_, _| {});
    assert_eq!(
        (second, &created.progress.signs[..]),
        (end, &Vec::from_iter(signs.iter().map(ToString::to_string))[..])
    );
}

#[test]
fn the_samples_own_ready_accepts_a_state() {
    let (second, created) = create(Readiness::Quiet, None, |story, web, _| {
        story.edit(Operator, web, json!({"status": condition("Available", false)}))
    });
    assert_eq!((second, created.progress.signs), (10, Vec::new()));
}

#[test]
fn a_later_owner_that_never_finishes_is_not_waited_for_again() {
    let fail = |story: &mut Story, web, _| story.edit(Operator, web, json!({"status": condition("Ready", false)}));
    let (second, later) = create(Readiness::Auto, Some(&reference_of(fail)), fail);
    assert_eq!((second, later.progress.signs), (2, vec!["shows Ready=False (Because)".to_owned()]));
}

#[test]
fn a_later_owner_is_ready_only_once_its_status_says_what_the_references_said() {
    let running_from = |due: u64| {
        move |story: &mut Story, web, second| {
            let word = if second >= due { "Running" } else { "Creating" };
            story.edit(Operator, web, json!({"status": {"WidgetStatus": word}}));
        }
    };
    let reference = reference_of(running_from(4));
    assert_eq!([0, 4, 7].map(|due| create(Readiness::Auto, Some(&reference), running_from(due)).0), [0, 4, 7]);
}

#[test]
fn work_that_came_late_once_is_waited_for_in_later_cases() {
    let role_at = |due: u64| {
        move |story: &mut Story, _, second| {
            if second == due {
                story.create(Operator, object("ClusterRole", "web-late"));
            }
        }
    };
    let (second, first) = create(Readiness::Auto, None, role_at(8));
    assert_eq!(second, 18);
    assert!(first.timing.pause < seconds(2), "late work must not slow every wait: {first:?}");
    let reference = reference_of(role_at(8));
    assert_eq!(create(Readiness::Auto, Some(&reference), role_at(13)).0, 13);
    // What never comes gets the reference's time, and then a whole window.
    assert_eq!(create(Readiness::Auto, Some(&reference), role_at(u64::MAX)).0, 19);
}

/// Waits for the cleanup of an owner that had the ClusterRole `web`, which the operator removes unless it `leaks`.
fn delete(leaks: bool, set_up: impl FnOnce(&mut Cleanup), operator: impl FnMut(&mut Story, u64)) -> (u64, CleanupEnd) {
    let mut story = Story::new();
    let web = story.owner("ns/web");
    let role = story.create(Operator, object("ClusterRole", "web"));
    story.ready(web);
    story.request_delete(web);
    if !leaks {
        story.delete(Operator, role);
    }
    let mut cleanup = Cleanup::new(Checkpoint::Cleanup, seconds(30), SILENCES);
    set_up(&mut cleanup);
    wait(&mut story, cleanup, operator)
}

fn makes(name: &'static str, due: u64) -> impl FnMut(&mut Story, u64) {
    move |story, second| {
        if second == due {
            story.create(Operator, object("ClusterRole", name));
        }
    }
}

#[test]
fn a_pod_adds_only_the_part_of_its_grace_period_that_it_used() {
    let mut story = Story::new();
    let web = story.owner("ns/web");
    story.create(Operator, object("ClusterRole", "web"));
    let terminating =
        json!({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z", "deletionGracePeriodSeconds": 604_800}});
    let pod = story.create_under(Operator, web, object_with("Pod", "ns/web-0", terminating));
    story.request_delete(web);
    let cleanup = Cleanup::new(Checkpoint::Cleanup, seconds(30), SILENCES);
    let stops_after_50_s = |story: &mut Story, second| {
        if second == 50 {
            story.delete(Operator, pod);
        }
    };
    assert_eq!(wait(&mut story, cleanup, stops_after_50_s), (80, CleanupEnd::Overdue));
}

#[test]
fn what_comes_back_within_the_window_gets_a_deadline_of_its_own() {
    let watch = |cleanup: &mut Cleanup| cleanup.window = SETTLING;
    assert_eq!(delete(false, |_| {}, makes("web", 8)), (0, CleanupEnd::Clean));
    assert_eq!(delete(false, watch, |_, _| {}), (10, CleanupEnd::Clean));
    assert_eq!(delete(false, watch, makes("web", 8)), (38, CleanupEnd::Overdue));
}

/// A deleted owner with these ClusterRoles, each of which the operator removes in the second that stands beside it.
fn remove_in_turn(roles: &[(&str, u64)]) -> (u64, CleanupEnd, Vec<String>) {
    let mut story = Story::new();
    let web = story.owner("ns/web");
    let roles =
        Vec::from_iter(roles.iter().map(|(name, due)| (story.create(Operator, object("ClusterRole", name)), *due)));
    story.request_delete(web);
    wait_with_news(
        &mut story,
        Cleanup::new(Checkpoint::Cleanup, Timeouts::default().cleanup, SILENCES),
        |story, second| {
            roles.iter().filter(|(_, due)| *due == second).for_each(|(role, _)| story.delete(Operator, *role));
        },
    )
}

#[rstest]
#[case::a_requeue_of_a_minute(&[("web", 60)], 60, CleanupEnd::Clean)]
#[case::one_for_each_object(&[("web", 60), ("web-b", 120), ("web-c", 180)], 180, CleanupEnd::Clean)]
#[case::a_leak(&[("web", 999)], 90, CleanupEnd::Overdue)]
#[case::a_leak_after_progress(&[("web", 60), ("web-b", 999)], 150, CleanupEnd::Overdue)]
fn the_deadline_runs_from_the_last_time_that_something_went(
    #[case] roles: &[(&str, u64)],
    #[case] second: u64,
    #[case] end: CleanupEnd,
) {
    let (waited, ended, _) = remove_in_turn(roles);
    assert_eq!((waited, ended), (second, end));
}

#[test]
fn a_wait_ends_although_a_write_comes_during_every_look() {
    let mut story = Story::new();
    story.journal.header.case = "slow-probe".to_owned();
    let write = |story: &mut Story, second| {
        if second % 2 == 0 {
            story.create(Operator, object("ConfigMap", &format!("system/beat-{second}")));
        }
    };
    let (second, end) = wait(&mut story, Cleanup::new(Checkpoint::Cleanup, seconds(30), SILENCES), write);
    assert!(end == CleanupEnd::NeverQuiet && (30..40).contains(&second), "{end:?} after {second} s");
}

#[test]
fn a_wait_says_what_is_left_and_for_how_long() {
    let news = remove_in_turn(&[("web", 3), ("web-b", 7)]).2;
    assert_eq!(news[0], "still there after 2 of 90 s: ClusterRole web, ClusterRole web-b");
    assert_eq!(news[1], "still there after 1 of 90 s: ClusterRole web-b");
}

#[test]
fn what_comes_and_goes_does_not_keep_a_deadline_open() {
    let mut flapping = None;
    let flap = |story: &mut Story, _| match flapping.take() {
        Some(role) => story.delete(Operator, role),
        None => flapping = Some(story.create(Operator, object("ClusterRole", "web-again"))),
    };
    assert_eq!(delete(true, |_| {}, flap), (31, CleanupEnd::Overdue));
}

#[rstest]
#[case::new(false, 0, (30, CleanupEnd::Overdue))]
#[case::known(true, 0, (2, CleanupEnd::KnownLeftovers))]
#[case::known_of_a_slow_operator(true, 6, (8, CleanupEnd::KnownLeftovers))]
fn only_what_has_had_its_deadline_ends_a_wait_early(
    #[case] is_known: bool,
    #[case] patience: u64,
    #[case] expected: (u64, CleanupEnd),
) {
    let know = |cleanup: &mut Cleanup| {
        cleanup.patience = seconds(patience);
        cleanup.is_known = if is_known { &|_| true } else { &|_| false };
    };
    assert_eq!(delete(true, know, |_, _| {}), expected);
}

#[rstest]
#[case::owned("ConfigMap", "ns/child", true)]
#[case::with_an_illegal_owner("ClusterRole", "child", false)]
fn the_collector_gets_time_only_for_what_it_can_collect(#[case] kind: &str, #[case] name: &str, #[case] lags: bool) {
    let mut story = Story::new();
    let web = story.owner("ns/web");
    story.create_under(Operator, web, object(kind, name));
    story.request_delete(web);
    assert_eq!(Delays::of(&Model::of(&story.journal), Checkpoint::Cleanup).has_garbage, lags);
}
