use orphanproof_fixtures::Project;
use orphanproof_harness::config::{Config, Readiness, Sample};
use orphanproof_harness::fault::INJECTED;
use orphanproof_harness::record::Party::Operator;
use rstest::rstest;
use serde_json::{Value, json};

use super::cleanup::Delays;
use super::*;
use crate::driver::knowledge::UsualWork;
use crate::driver::overdue::{KnownCauses, Left};
use crate::driver::pace::Silences;
use crate::journal::Checkpoint;
use crate::verdict::tests::{Handle, Story, object, object_with};

const SILENCES: Silences = Silences {
    idle: Duration::from_millis(200),
    brief: Duration::from_millis(200),
    reaction: seconds(1),
    open_ended: seconds(2),
};
const READY: Duration = seconds(60);
const LATE_WORK: Duration = seconds(10);

const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Evaluates once a second, after `operator` has had its turn, and returns the second in which the wait ended.
///
/// As in the recorder, a write of a status ends no silence.
fn wait<E: Expectation>(
    story: &mut Story,
    mut expectation: E,
    mut operator: impl FnMut(&mut Story, u64),
) -> (u64, E::Outcome) {
    let mut last_work = 0;
    for second in 0..200 {
        let (entries, objects) = (story.journal.entries.len(), Model::of(&story.journal).objects.len());
        operator(story, second);
        story.journal.entries[entries..].iter_mut().for_each(|entry| entry.at_ms = 1000 * (second + 1));
        let model = Model::of(&story.journal);
        last_work = if model.objects.len() > objects { second } else { last_work };
        let moment = Moment {
            waited: seconds(second),
            silence: seconds(second - last_work),
            idle: Duration::ZERO,
            now_ms: 1000 * (second + 1),
        };
        if let Some(outcome) = expectation.evaluate(&model, moment) {
            return (second, outcome);
        }
    }
    panic!("the wait did not end");
}

fn sample(ready: Readiness) -> Sample {
    let dir = tempfile::tempdir().unwrap();
    let project = Project { command: vec!["true".to_owned()], ..Project::default() };
    let mut sample = Config::load(&project.write(dir.path()).unwrap()).unwrap().samples.remove(0);
    (sample.ready, sample.produces) = (ready, Vec::new());
    sample
}

/// Waits for an owner that has a finalizer and a ClusterRole, and whose status `operator` writes.
fn create(
    ready: Readiness,
    usual: Option<&UsualWork>,
    mut operator: impl FnMut(&mut Story, Handle, u64),
) -> (u64, Created) {
    let mut story = Story::on_simulated_node();
    let web = story.finalized_owner("ns/web");
    story.create(Operator, object("ClusterRole", "web"));
    let (sample, uid) = (sample(ready), story.uid(web));
    let creation = Creation::new(&sample, &uid, SILENCES, READY);
    let creation = match usual {
        Some(usual) => creation.expecting(usual, LATE_WORK),
        None => creation.watching_for(LATE_WORK),
    };
    wait(&mut story, creation, |story, second| operator(story, web, second))
}

fn watch_status(mut status: impl FnMut(u64) -> Value) -> (u64, Created) {
    create(Readiness::Auto, None, |story, web, second| story.edit(Operator, web, json!({"status": status(second)})))
}

fn condition(name: &str, holds: bool) -> Value {
    json!({"conditions": [{"type": name, "status": if holds { "True" } else { "False" }, "reason": "Because"}]})
}

fn usual(created: &Created) -> UsualWork {
    created.as_usual(created.progress.signs.first().cloned())
}

#[rstest]
#[case("Ready", false, true)]
#[case("Available", false, true)]
#[case("ReconcileSuccess", false, true)]
#[case("DatabaseReady", false, true)]
#[case("Degraded", true, true)]
#[case("Progressing", true, true)]
#[case("Available", true, false)]
#[case("Degraded", false, false)]
#[case("Progressing", false, false)]
#[case("BackupEnabled", false, false)]
fn a_condition_counts_by_its_usual_meaning(#[case] name: &str, #[case] holds: bool, #[case] is_unfinished: bool) {
    let (second, Created { progress, .. }) = watch_status(|_| condition(name, holds));
    let status = if holds { "True" } else { "False" };
    if is_unfinished {
        assert_eq!((second, progress.signs), (61, vec![format!("shows {name}={status} (Because)")]));
        assert_eq!(progress.accepted_by, Some(format!("ready: {{condition: {name}, status: \"{status}\"}}")));
    } else {
        assert_eq!((second, progress.signs), (10, Vec::new()));
    }
}

#[rstest]
#[case::a_condition(|second| condition("Available", second >= 20), 30)]
#[case::a_phase(|second| json!({"phase": if second >= 20 { "Running" } else { "Provisioning" }}), 30)]
#[case::a_percentage(|second: u64| json!({"progress": format!("{}%", 5 * second.min(20))}), 33)]
#[case::a_count(|second: u64| json!({"migrated": second.min(20)}), 33)]
fn the_window_begins_once_the_status_shows_no_more_work(#[case] status: fn(u64) -> Value, #[case] end: u64) {
    let (second, created) = watch_status(status);
    assert_eq!((second, created.progress.signs), (end, Vec::new()));
}

#[test]
fn progress_that_has_stopped_short_is_unfinished() {
    let (second, created) = watch_status(|second| json!({"progress": if second < 2 { "0%" } else { "40%" }}));
    assert_eq!((second, created.progress.signs), (61, vec!["shows 40% at status.progress".to_owned()]));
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
    assert_eq!(usual(&first).counters, ["status.syncs".to_owned()].into());
}

#[rstest]
#[case(404, "no such resource", true)]
#[case(422, "is invalid", true)]
#[case(409, "already exists", false)]
#[case(500, INJECTED, false)]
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
    assert_eq!(progress.accepted_by.as_deref(), is_unfinished.then_some("ready: quiet"));
    assert!(refuse(5).1.progress.signs.is_empty());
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
    let (_, first) = create(Readiness::Auto, None, fail);
    let (second, later) = create(Readiness::Auto, Some(&usual(&first)), fail);
    assert_eq!((second, later.progress.signs), (2, first.progress.signs));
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
    assert_eq!((second, first.work.counts["ClusterRole"]), (18, 2));
    assert!(first.pause < seconds(2), "late work must not slow every wait: {first:?}");
    let usual = usual(&first);
    assert_eq!(create(Readiness::Auto, Some(&usual), role_at(13)).0, 14);
    assert_eq!(create(Readiness::Auto, Some(&usual), role_at(u64::MAX)).0, 19);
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
    let watch = |cleanup: &mut Cleanup| cleanup.window = LATE_WORK;
    assert_eq!(delete(false, |_| {}, makes("web", 8)), (1, CleanupEnd::Clean));
    assert_eq!(delete(false, watch, |_, _| {}), (10, CleanupEnd::Clean));
    assert_eq!(delete(false, watch, makes("web", 8)), (39, CleanupEnd::Overdue));
}

fn the_role() -> Left {
    [("ClusterRole {owner}".to_owned(), 1)].into()
}

#[test]
fn a_known_state_ends_a_wait_only_as_a_whole_and_after_the_operators_usual_time() {
    let know = |states: Left| {
        move |cleanup: &mut Cleanup| {
            let known = KnownCauses { states: vec![states.clone()], patience: seconds(6), ..KnownCauses::default() };
            cleanup.known_causes = Box::new(move || known.clone());
        }
    };
    assert_eq!(delete(true, know(the_role()), |_, _| {}), (8, CleanupEnd::KnownState));
    let more = the_role().into_iter().chain([("Secret {owner}".to_owned(), 1)]).collect();
    assert_eq!(delete(true, know(more), |_, _| {}), (31, CleanupEnd::Overdue));
}

#[rstest]
#[case::idle(0, 300, true)]
#[case::with_a_request_in_flight(0, 0, false)]
#[case::the_watched_owner_got_a_write_after_a_pause(400, 300, false)]
fn complete_work_needs_no_long_pause_if_the_proxy_is_idle(
    #[case] trailing_ms: u64,
    #[case] idle_ms: u64,
    #[case] ends: bool,
) {
    let mut story = Story::on_simulated_node();
    let web = story.finalized_owner("ns/web");
    story.create(Operator, object("ClusterRole", "web"));
    let mut usual = usual(&create(Readiness::Auto, None, |_, _, _| {}).1);
    usual.work.trailing_pause = Duration::from_millis(trailing_ms);
    let (sample, uid, slow) = (sample(Readiness::Auto), story.uid(web), Silences { brief: seconds(2), ..SILENCES });
    let (silence, idle) = (Duration::from_millis(300), Duration::from_millis(idle_ms));
    let moment = Moment { waited: silence, silence, idle, now_ms: 1000 };
    let mut creation = Creation::new(&sample, &uid, slow, READY).expecting(&usual, LATE_WORK);
    assert_eq!(creation.evaluate(&Model::of(&story.journal), moment).is_some(), ends);
}

#[test]
fn only_a_leak_that_has_had_its_deadline_ends_a_wait_early() {
    let know = |cleanup: &mut Cleanup| {
        cleanup.known_causes = Box::new(|| KnownCauses { leaks: the_role(), ..KnownCauses::default() });
    };
    assert_eq!(delete(true, |_| {}, |_, _| {}), (31, CleanupEnd::Overdue));
    assert_eq!(delete(true, know, |_, _| {}), (2, CleanupEnd::OnlyKnownLeaks));
    assert_eq!(delete(true, know, makes("web-other", 0)), (31, CleanupEnd::Overdue));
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

#[rstest]
#[case::it_comes_late(8, 9, true)]
#[case::it_never_comes(100, 10, false)]
fn missing_work_gets_a_whole_window_before_it_is_given_up(#[case] comes: u64, #[case] ends: u64, #[case] has: bool) {
    let mut usual = usual(&create(Readiness::Auto, None, |_, _, _| {}).1);
    assert_eq!(usual.work.counts.insert("ClusterRole".to_owned(), 2), Some(1));
    let mut story = Story::on_simulated_node();
    let web = story.finalized_owner("ns/web");
    story.create(Operator, object("ClusterRole", "web"));
    let (sample, uid) = (sample(Readiness::Auto), story.uid(web));
    let creation = Creation::new(&sample, &uid, SILENCES, READY).awaiting_the_rest_of(&usual, LATE_WORK);
    let (second, created) = wait(&mut story, creation, makes("web-late", comes));
    assert_eq!((second, created.work.covers(&usual.work)), (ends, has));
}
