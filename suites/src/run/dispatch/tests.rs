//! The dispatcher and the ledger on a paused clock. The workers write journals from a script, with no cluster.

use std::cell::RefCell;

use orphanproof_harness::record::Party::Operator;
use rstest::rstest;
use tokio::time::Instant;

use super::*;
use crate::journal::{Checkpoint, Step, millis};
use crate::model::Model;
use crate::outcome::{Outcome, RunInfo, Severity, Shard};
use crate::reference::Timing;
use crate::run::queue::Order;
use crate::run::testing;
use crate::verdict::tests::{Story, object};

const LIFECYCLE: u64 = 2;
const LATE_WORK: u64 = 70;
const DEADLINE: u64 = 90;

/// What the operator leaves in an attempt at a case, or in the `control` run: the names of ClusterRoles. One that
/// starts with `uid` holds the owner's UID, and `hang` keeps the finalizer.
type Leaves = fn(&str) -> &'static str;

struct Scripted<'t> {
    leaves: Leaves,
    began: Instant,
    /// The id of each attempt, with the seconds in which it began and ended.
    log: &'t RefCell<Vec<(String, u64, u64)>>,
}

impl Scripted<'_> {
    async fn spend(&self, id: &str, since: Instant, seconds: u64) {
        tokio::time::sleep(Duration::from_secs(seconds)).await;
        self.log.borrow_mut().push((id.to_owned(), (since - self.began).as_secs(), self.began.elapsed().as_secs()));
    }
}

impl Work for Scripted<'_> {
    async fn run(&mut self, planned: &Planned, variant: &Variant, briefing: &Briefing<'_>) -> Result<CaseRun> {
        let (since, stages, left) = (Instant::now(), planned.references.clone(), (self.leaves)(&planned.id));
        let mut story = Story::new();
        planned.describe(&mut story.journal.header);
        let web = story.finalized_owner("ns/web");
        let role = story.create(Operator, object("ClusterRole", "ns-web"));
        for name in left.split_whitespace().filter(|word| *word != "hang") {
            story.create(Operator, object("ClusterRole", &name.replace("uid", &story.uid(web))));
        }
        story.ready(web);
        story.request_delete(web);
        story.delete(Operator, role);
        if !left.contains("hang") {
            story.release(web);
        }
        let lifetime = if variant.purpose == Purpose::LateWork { LATE_WORK } else { LIFECYCLE };
        tokio::time::sleep(Duration::from_secs(lifetime)).await;
        let mut waited = 0;
        if !left.is_empty() {
            while waited < DEADLINE && !(briefing.is_known)(story.journal.clone(), &stages, Checkpoint::Cleanup) {
                tokio::time::sleep(Duration::from_secs(1)).await;
                waited += 1;
            }
            story.step(Step::DeadlineExceeded);
        }
        self.spend(&planned.id, since, 0).await;
        story.checkpoint();
        let lifecycle = Lifecycle { journal: story.journal, creation: Some(Timing::default()), ..Lifecycle::default() };
        Ok(CaseRun { lifecycle, stages, controller_age: Duration::ZERO })
    }

    async fn run_control(&mut self, question: &Question, _: &Options) -> Result<Option<ControlRun>> {
        let mut story = Story::new();
        (self.leaves)("control")
            .split_whitespace()
            .for_each(|name| _ = story.create(Operator, object("ClusterRole", name)));
        self.spend("control", Instant::now(), question.window.as_secs()).await;
        Ok(Some(Model::of(&story.journal).as_control_run(millis(question.window))))
    }
}

struct Ran {
    outcome: Outcome,
    log: Vec<(String, u64, u64)>,
}

impl Ran {
    fn span_of(&self, id: &str) -> (u64, u64) {
        self.log.iter().find(|(other, ..)| other == id).map(|(_, began, ended)| (*began, *ended)).expect(id)
    }

    fn with_verdict(&self, verdict: Verdict) -> Vec<&str> {
        self.outcome.cases.iter().filter(|case| case.verdict == verdict).map(|case| case.id.as_str()).collect()
    }

    fn attempts_at(&self, id: &str) -> usize {
        self.log.iter().filter(|(attempt, ..)| attempts::case_of(attempt) == id).count()
    }
}

fn asking_for(scenarios: &[&str]) -> Options {
    Options { scenarios: scenarios.iter().map(|id| (*id).to_owned()).collect(), ..Options::default() }
}

async fn run(options: Options, clusters: usize, leaves: Leaves) -> Ran {
    let mut config = testing::config();
    config.timeouts.late_work = Duration::from_secs(LATE_WORK);
    let (scenarios, declared) = (planning::selected(&options).unwrap(), planning::declared(&config, &options).unwrap());
    let info = RunInfo { scenarios: scenarios.iter().map(|it| it.id.to_owned()).collect(), ..RunInfo::default() };
    let order = if clusters > 1 { Order::LongestFirst } else { Order::AsPlanned };
    let (ledger, queue) = (Ledger::new(&options, info).unwrap(), Queue::new(order, config.timeouts, None));
    let dispatcher = Dispatcher::new(&config, &options, &scenarios, declared, ledger, queue);
    let (began, log) = (Instant::now(), RefCell::default());
    let mut workers = Vec::from_iter((0..clusters).map(|_| Scripted { leaves, began, log: &log }));
    try_join_all(workers.iter_mut().enumerate().map(|(index, worker)| dispatcher.serve(index, worker))).await.unwrap();
    dispatcher.conclude(&mut Vec::from_iter(&mut workers)).await.unwrap();
    Ran { outcome: dispatcher.into_ledger().finish(&config, &scenarios).unwrap(), log: log.take() }
}

#[tokio::test(start_paused = true)]
async fn a_case_waits_for_its_reference_and_not_for_late_work() {
    let ran = run(asking_for(&["delete", "foreground"]), 4, |_| "").await;
    assert_eq!(ran.outcome.verdict(), Verdict::Pass);
    assert_eq!(["delete/widget", "delete/widget/second"].map(|id| ran.span_of(id)), [(0, LIFECYCLE); 2]);
    assert_eq!(["delete/widget/long-lived", "delete/widget/stays-gone"].map(|id| ran.span_of(id)), [(0, LATE_WORK); 2]);
    assert_eq!(ran.span_of("foreground/widget").0, LIFECYCLE);
    assert_eq!(
        ran.log.len(),
        ran.outcome.cases.len(),
        "a correct operator needs no control run and no further attempt"
    );
}

#[tokio::test(start_paused = true)]
async fn a_leak_has_its_deadline_in_the_reference_and_a_new_one_gets_its_own() {
    let leaves = |id: &str| if id.starts_with("orphan") { "uid-a uid-b" } else { "uid-a" };
    let ran = run(asking_for(&["foreground", "orphan"]), 1, leaves).await;
    let waited = |(id, began, ended): &(String, u64, u64)| Some(id.clone()).filter(|_| ended - began > LIFECYCLE);
    assert_eq!(
        Vec::from_iter(ran.log.iter().filter_map(waited)),
        ["delete/widget", "delete/widget/second", "orphan/widget"]
    );
    assert_eq!(ran.with_verdict(Verdict::Fail).len(), ran.outcome.cases.len());
}

#[tokio::test(start_paused = true)]
async fn a_known_hang_ends_no_wait_for_a_leak_behind_it() {
    let leaves = |id: &str| if id.starts_with("orphan") { "hang uid-a" } else { "hang" };
    let ran = run(asking_for(&["foreground", "orphan"]), 1, leaves).await;
    let lengths = ["foreground/widget", "orphan/widget"].map(|id| ran.span_of(id)).map(|(began, ended)| ended - began);
    assert_eq!(lengths, [LIFECYCLE, LIFECYCLE + DEADLINE]);
}

#[tokio::test(start_paused = true)]
async fn the_error_of_a_first_attempt_stands() {
    let ran = run(asking_for(&["foreground"]), 2, |id| if id == "delete/widget" { "uid-a" } else { "" }).await;
    assert_eq!((ran.with_verdict(Verdict::Fail), ran.attempts_at("delete/widget")), (vec!["delete/widget"], 4));
    let attempts = ran.outcome.findings().map(|finding| finding.attempts.map(|it| (it.failed, it.of)));
    assert_eq!(Vec::from_iter(attempts), [Some((1, 4))]);
}

#[rstest]
#[case::start_up_work(|_: &str| "usage", Verdict::Pass)]
#[case::a_leak(|id: &str| if id == "control" { "" } else { "usage" }, Verdict::Fail)]
#[case::a_leak_beside_start_up_work(|id: &str| if id == "delete/widget" { "usage other" } else { "usage" }, Verdict::Fail)]
#[tokio::test(start_paused = true)]
async fn a_control_run_has_journals_judged_again(#[case] leaves: Leaves, #[case] verdict: Verdict) {
    let ran = run(asking_for(&["foreground"]), 1, leaves).await;
    assert_eq!((ran.outcome.verdict(), ran.attempts_at("control")), (verdict, 1));
    assert_eq!(ran.attempts_at("delete/widget/second"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_control_run_for_a_later_case_comes_last() {
    let leaves = |id: &str| if id.starts_with("delete") || id.starts_with("orphan") { "" } else { "usage" };
    let ran = run(asking_for(&["foreground", "orphan"]), 1, leaves).await;
    assert_eq!((ran.outcome.verdict(), ran.log.last().unwrap().0.as_str()), (Verdict::Pass, "control"));
}

#[tokio::test(start_paused = true)]
async fn every_shard_reports_the_hang_of_a_plain_lifecycle() {
    for index in 1..=3 {
        let options = Options { shard: Some(Shard { index, count: 3 }), ..asking_for(&["crash"]) };
        let ran = run(options, 1, |_| "hang").await;
        assert_eq!(ran.with_verdict(Verdict::Fail), ["delete/widget", "delete/widget/second"]);
    }
}

#[tokio::test(start_paused = true)]
async fn plain_lifecycles_that_nobody_asked_for_make_no_pass() {
    let mut ran = run(asking_for(&["foreground"]), 1, |_| "").await;
    assert_eq!(ran.outcome.verdict(), Verdict::Pass);
    ran.outcome.cases.retain(|case| case.scenario == "delete");
    assert_eq!((ran.outcome.cases.len(), ran.outcome.verdict()), (2, Verdict::Inconclusive));
}

#[tokio::test(start_paused = true)]
async fn a_kept_cluster_shows_the_first_failure() {
    let options = Options { keep: Some(Severity::Error), ..asking_for(&["foreground", "orphan"]) };
    let ran = run(options, 1, |id| if id.starts_with("delete") { "" } else { "uid-a" }).await;
    assert_eq!(ran.log.last().unwrap().0, "foreground/widget");
    assert_eq!(ran.with_verdict(Verdict::Fail), ["foreground/widget"]);
}
