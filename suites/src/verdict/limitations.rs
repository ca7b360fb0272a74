//! The reasons for which a journal proves less than a pass.

use orphanproof_harness::record::Party;

use crate::journal::Doubt::{self, LacksControlRun, MayCauseErrors, MayHideErrors};
use crate::journal::{Step, What};
use crate::model::Model;
use crate::model::attribution::Subject;
use crate::model::classify::{Class, own_finalizers};
use crate::model::history::ObjectHistory;
use crate::model::requests::reaches_a_pod;
use crate::rules::{Cause, Rule, Violation};

/// How Go, Python, Java, Node and Rust say that a dial failed, in lower case.
const FAILED_DIALS: [&str; 13] = [
    "dial tcp",
    "connection refused",
    "econnrefused",
    "network is unreachable",
    "no route to host",
    "no such host",
    "name or service not known",
    "name resolution",
    "failed to lookup address",
    "cannot connect to host",
    "unknownhostexception",
    "enotfound",
    "connection timed out",
];

type Violations = [(&'static Rule, Violation)];

pub(super) struct Limitation {
    /// What is lacking and, after a semicolon, what to try.
    pub cause: String,
    /// Whether it may have caused a violation, which is then only a warning.
    pub may_cause: fn(&Rule, &Violation) -> bool,
}

impl Doubt {
    fn because(self, cause: impl Into<String>) -> Limitation {
        let may_cause: fn(&Rule, &Violation) -> bool = match self {
            MayHideErrors => |_, _| false,
            MayCauseErrors => |rule, _| needs_a_fair_wait(rule),
            LacksControlRun => |_, violation| violation.by_timing.is_some(),
        };
        Limitation { cause: cause.into(), may_cause }
    }
}

/// Whether a rule is about something that did not happen in time, and so needs a fair wait on a working cluster.
fn needs_a_fair_wait(rule: &Rule) -> bool {
    ["orphaned", "residue", "surplus", "stuck", "external-leak", "unmet"].contains(&rule.id)
}

pub(super) fn find(model: &Model, violations: &Violations) -> Vec<Limitation> {
    let recorded = model.journal.entries.iter().filter_map(|entry| match &entry.what {
        What::Gap(cause) => Some(MayHideErrors.because(format!("{cause}, so a leak may have been missed"))),
        What::Step(Step::Limitation { cause, doubt }) => Some(doubt.because(cause)),
        What::Step(Step::Unfinished { cause, .. }) => Some(MayHideErrors.because(cause)),
        What::Step(Step::EndedEarly) => {
            Some(MayHideErrors.because("the case ended at a missed deadline, so its later steps were not run"))
        }
        _ => None,
    });
    let mut limitations: Vec<_> = recorded.collect();
    if model.header().simulated_node {
        limitations.extend(simulated_job(model).or_else(|| simulated_pod(model, violations)));
    }
    limitations.extend(isolated_network(model, violations));
    limitations.extend(stub_finalizer(model, violations));
    limitations.extend(stall(model, violations));
    limitations.extend(within_grace(model, violations));
    limitations.extend(earlier_reconcile(model, violations));
    limitations.extend(under_another_manager(model));
    limitations.extend(ambiguous(model));
    limitations.extend(with_no_control_run(model, violations));
    limitations.extend(late_finish(model, violations));
    limitations.extend(unawaited_surplus(model));
    limitations
}

/// Why a case has shown nothing, as a scenario of the user's own may.
pub(super) fn emptiness(model: &Model) -> Option<&'static str> {
    let since = |at, wanted: fn(&Step) -> bool| model.has_step(at..model.end(), wanted);
    let Some((judged, _)) = model.checkpoints().filter(|(_, checkpoint)| checkpoint.ends_deletion()).last() else {
        return Some("the case ended before any deletion was judged");
    };
    let uninstalled = since(0, |step| matches!(step, Step::Uninstalling));
    if since(judged, |step| matches!(step, Step::Deleting { .. })) {
        Some("the case ended before its last deletion was judged")
    } else if !model.owners().any(|owner| uninstalled || owner.is_delete_requested(judged)) {
        Some("the case deleted no owner")
    } else {
        None
    }
}

/// A cleanup that missed its deadline has not passed, although its checkpoint then found nothing to report.
fn late_finish(model: &Model, violations: &Violations) -> Option<Limitation> {
    let mut missed = model.steps.iter().filter(|(_, step)| matches!(step, Step::DeadlineExceeded { .. }));
    let reports_a_survivor =
        |(rule, violation): &(&Rule, Violation)| needs_a_fair_wait(rule) || violation.cause == Cause::Resurrected;
    // The wait may have been for something that a control run has since shown to be no owner's.
    let is_explained = |at, checkpoint| {
        let mut journal = model.journal.clone();
        journal.header.control.take().is_some() && !Model::of(&journal).pending(at, checkpoint).is_empty()
    };
    let is_unreported = missed.any(|(missed, _)| {
        let Some((at, checkpoint)) = model.checkpoints().find(|(at, _)| at > missed) else { return true };
        match model.pending(at, checkpoint).is_empty() {
            true => !is_explained(at, checkpoint),
            false => !violations.iter().any(reports_a_survivor),
        }
    });
    is_unreported.then(|| MayHideErrors.because("the cleanup ended just after its deadline; raise timeouts.cleanup"))
}

/// The run repeats such a case with a wait, so this stands only if it was cut short.
fn unawaited_surplus(model: &Model) -> Option<Limitation> {
    let cause = "the operator did not get a whole deadline to remove the surplus; run the case again";
    model
        .has_unawaited_surplus()
        .then(|| Limitation { cause: cause.to_owned(), may_cause: |rule, _| rule.id == "surplus" })
}

/// An owner reference may have been written back by a reconcile that could not know of the deletion.
fn earlier_reconcile(model: &Model, violations: &Violations) -> Option<Limitation> {
    let may_cause = |_: &Rule, violation: &Violation| violation.cause == Cause::OrphanOwnedAgain;
    let (_, violation) = violations.iter().find(|(rule, violation)| may_cause(rule, violation))?;
    let cause = "the operator never stopped sending writes, so a reconcile may have been under way at the deletion; \
                 raise timeouts.cleanup, or run again with less load";
    let was_reconciling = model.has_step(0..violation.at, |step| matches!(step, Step::StillReconciling));
    was_reconciling.then(|| Limitation { cause: cause.to_owned(), may_cause })
}

/// The deadline does not count a stall, but the operator may still be backing off from the errors that it caused.
fn stall(model: &Model, violations: &Violations) -> Option<Limitation> {
    let missed = violations.iter().filter(|(rule, _)| needs_a_fair_wait(rule)).map(|(_, violation)| violation.at);
    let last =
        missed.max().filter(|_| model.has_step(0..model.end(), |s| matches!(s, Step::DeadlineExceeded { .. })))?;
    let (_, length) = model.long_stalls().find(|(at, _)| *at < last)?;
    Some(
        MayCauseErrors.because(format!(
            "the control plane did not answer for {length:.0?}; run again on a machine with less load"
        )),
    )
}

/// A Pod may take all of its grace period, and the harness does not wait for one that is hours long.
fn within_grace(model: &Model, violations: &Violations) -> Option<Limitation> {
    let hangs = violations.iter().filter(|(rule, _)| rule.id == "stuck");
    let mut objects = hangs.flat_map(|(_, hang)| hang.objects.iter().map(|id| (&model.objects[*id], hang.at)));
    objects.find_map(|(history, at)| {
        let grace = history.at(at)?["metadata"]["deletionGracePeriodSeconds"].as_u64()?;
        (model.time_between(history.deletion()?.at, at).as_secs() < grace).then(|| {
            MayCauseErrors.because(format!(
                "{} was still within its grace period of {grace} s; give the sample a shorter one",
                history.name
            ))
        })
    })
}

/// A Job that only seemed to run may have hidden a leak, or caused one.
fn simulated_job(model: &Model) -> Option<Limitation> {
    let jobs = || model.judged().filter(|history| history.class == Class::RunsOnce && history.creation().is_some());
    let is_for_a_live_owner = |job: &ObjectHistory| match model.attribution.subject(job.id) {
        Some(Subject::Owner(owner)) => !model.objects[owner].is_delete_requested(job.first().at),
        _ => job.first().by_operator(),
    };
    // A reconcile that is under way at the deletion may still start the Job that a live owner gets.
    let is_ordinary = |job: &ObjectHistory| {
        let signature = model.signature(&job.name);
        model.header().ordinary_jobs.contains(&signature)
            || jobs().any(|other| is_for_a_live_owner(other) && model.signature(&other.name) == signature)
    };
    let job = jobs().find(|job| {
        let created = job.first();
        matches!(created.party(), Some(Party::Operator | Party::Installer))
            && model.in_cleanup(created.at)
            && !is_ordinary(job)
    })?;
    let cause =
        format!("the cleanup relies on {}, which the simulated node did not really run; use --cluster kind", job.name);
    Some(MayCauseErrors.because(cause))
}

/// The simulated Pod that a hanging object may be waiting for, unless the hang has a cause that the journal shows.
fn pod_behind_a_hang<'m, 'a>(model: &'m Model<'a>, violations: &Violations) -> Option<&'m ObjectHistory<'a>> {
    let has = |cause| violations.iter().any(|(_, violation)| violation.cause == cause);
    if !model.header().simulated_node || has(Cause::RequestDenied) || has(Cause::ControllerExited) {
        return None;
    }
    violations.iter().filter(|(_, violation)| violation.cause == Cause::Hang).find_map(|(_, hang)| {
        let mut below = hang.objects.iter().map(|id| &model.objects[*id]);
        below.find(|history| history.class == Class::LongRunningPod && history.is_live(hang.at))
    })
}

/// A hang may come from a Pod that is not really there: if the operator tried to reach one, or if no deletion has
/// been seen to finish beside such Pods.
fn simulated_pod(model: &Model, violations: &Violations) -> Option<Limitation> {
    violations.iter().find(|(rule, hang)| rule.id == "stuck" && hang.cause != Cause::HangWithNoController)?;
    model.footprint().find(|(history, _)| history.is("", "Pod") || history.is("", "Service"))?;
    if has_failed_dial(model) || model.requests().any(|(at, request)| model.in_cleanup(at) && reaches_a_pod(request)) {
        let cause =
            "the operator failed to reach a Pod or a Service, and the simulated node runs none; use --cluster kind";
        return Some(MayCauseErrors.because(cause));
    }
    model.header().plain_lifecycle.as_ref().filter(|plain| !plain.finishes)?;
    let pod = &pod_behind_a_hang(model, violations)?.name;
    Some(MayCauseErrors.because(format!(
        "the operator may be waiting for {pod}, which the simulated node does not really run; use --cluster kind"
    )))
}

/// Whether the operator's log at a missed deadline, or an owner's status, tells of a connection that failed.
fn has_failed_dial(model: &Model) -> bool {
    let logs = model.steps.iter().filter_map(|(_, step)| match step {
        Step::DeadlineExceeded { logs } => Some(logs.clone()),
        _ => None,
    });
    let statuses = model.owners().filter_map(|owner| owner.at(model.end())).map(|owner| owner["status"].to_string());
    let mut texts = logs.chain(statuses).map(|text| text.to_lowercase());
    texts.any(|text| FAILED_DIALS.iter().any(|words| text.contains(words)))
}

/// A cleanup may need what lies outside the cluster, which the harness keeps from an `entrypoint`.
fn isolated_network(model: &Model, violations: &Violations) -> Option<Limitation> {
    violations.iter().find(|(rule, _)| ["stuck", "external-leak"].contains(&rule.id))?;
    let cause = "the operator failed to reach something, and its `entrypoint` reaches only the cluster; \
                 for a local database or an emulator, set `network: host`";
    (model.header().isolated_network && has_failed_dial(model)).then(|| MayCauseErrors.because(cause))
}

/// An object of a stand-in kind may carry the finalizer of the controller that is not installed.
fn stub_finalizer(model: &Model, violations: &Violations) -> Option<Limitation> {
    let is_the_operators = |finalizer: &str| {
        model.owners().any(|owner| {
            finalizer.contains(owner.name.group())
                || owner.versions.iter().any(|it| it.finalizers().contains(&finalizer))
        })
    };
    let hangs = violations.iter().filter(|(rule, _)| rule.id == "stuck");
    let mut objects = hangs.flat_map(|(_, hang)| hang.objects.iter().map(|id| (&model.objects[*id], hang.at)));
    objects.find_map(|(history, at)| {
        let (name, object) = (&history.name, history.at(at).filter(|_| !history.is_live(at))?);
        model.header().stub_kinds.get(&(name.api_version.clone(), name.kind.clone()))?;
        let finalizer = own_finalizers(object).into_iter().find(|finalizer| !is_the_operators(finalizer))?;
        Some(MayCauseErrors.because(format!(
            "{name} keeps {finalizer}, and its kind is a stand-in with no controller; install that under `prerequisites`"
        )))
    })
}

/// A survivor that the operator made while it also worked for somebody else, and that names neither.
fn ambiguous(model: &Model) -> Option<Limitation> {
    let is_ambiguous = |history: &&ObjectHistory| model.attribution.subject(history.id) == Some(Subject::Ambiguous);
    let survivor = model.objects.iter().filter(is_ambiguous).find(|history| history.at(model.end()).is_some())?;
    Some(MayHideErrors.because(format!(
        "the operator made {} either for an owner or for somebody else's resource that changed meanwhile; \
         run again while nobody else uses the operator",
        survivor.name
    )))
}

fn with_no_control_run(model: &Model, violations: &Violations) -> Option<Limitation> {
    let (_, violation) = violations.iter().find(|(_, violation)| violation.cause == Cause::LeakOrWorkForANeed)?;
    let entry = if violation.entries.is_empty() { "" } else { "an entry in " };
    let made = violation.by_timing.unwrap_or(violation.at);
    let when = if model.has_switched(made) { "after the change of version" } else { "late" };
    Some(MayHideErrors.because(format!(
        "the operator made {entry}{} either for an owner or, {when}, for a need, and the journal has no control run \
         to tell which; run the case again",
        violation.object
    )))
}

/// On a shared cluster, a survivor that names an owner may be the operator's under another manager.
fn under_another_manager(model: &Model) -> Option<Limitation> {
    let (at, _) =
        model.checkpoints().filter(|(at, checkpoint)| checkpoint.ends_deletion() && model.all_gone(*at)).last()?;
    let mut strays = model.strays(at).filter(|_| !model.header().exclusive);
    let stray = strays.find(|history| model.names_an_owner(&history.first().object.to_string()))?;
    Some(MayHideErrors.because(format!(
        "{} names an owner and outlived it, but was created by {}; if that is the operator, list it under `fieldManagers`",
        stray.name,
        stray.first().author()
    )))
}
