//! The reasons for which a journal proves less than a pass.

use super::simulated;
use crate::journal::Doubt::{self, LacksControlRun, MayCauseErrors, MayHideErrors};
use crate::journal::{Step, What};
use crate::model::Model;
use crate::model::attribution::Subject;
use crate::model::history::ObjectHistory;
use crate::rules::{Cause, Rule, Violation};

pub(super) type Violations = [(&'static Rule, Violation)];

pub(super) struct Limitation {
    /// What is lacking and, after a semicolon, what to try.
    pub cause: String,
    /// Whether it may have caused a violation, which is then only a warning.
    pub may_cause: fn(&Rule, &Violation) -> bool,
}

impl Doubt {
    pub(super) fn because(self, cause: impl Into<String>) -> Limitation {
        let may_cause: fn(&Rule, &Violation) -> bool = match self {
            MayHideErrors => |_, _| false,
            MayCauseErrors => |rule, _| needs_a_fair_wait(rule),
            LacksControlRun => |_, violation| violation.by_timing.is_some(),
        };
        Limitation { cause: cause.into(), may_cause }
    }
}

/// Whether a rule is about something that did not happen in time, and so needs a fair wait on a working cluster.
pub(super) fn needs_a_fair_wait(rule: &Rule) -> bool {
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
    limitations.extend(simulated::doubts(model, violations));
    limitations.extend(stall(model, violations));
    limitations.extend(within_grace(model, violations));
    limitations.extend(earlier_reconcile(model, violations));
    limitations.extend(under_another_manager(model));
    limitations.extend(ambiguous(model));
    limitations.extend(beside_an_unfinished_owner(model, violations));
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
    let mut missed = model.steps.iter().filter(|(_, step)| matches!(step, Step::DeadlineExceeded));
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
    let last = missed.max().filter(|_| model.has_step(0..model.end(), |s| matches!(s, Step::DeadlineExceeded)))?;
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

/// Timing points to the latest owner, and misleads while the operator is still at work for an earlier one.
fn beside_an_unfinished_owner(model: &Model, violations: &Violations) -> Option<Limitation> {
    let unfinished = model.steps.iter().filter_map(|(since, step)| match step {
        Step::Unfinished { owner, .. } => Some((*since, model.by_uid(owner)?)),
        _ => None,
    });
    let is_another = |at, owner: &ObjectHistory| model.current_owner(at).is_some_and(|it| it.id != owner.id);
    let at_work = |at| unfinished.clone().find(|(since, it)| *since < at && it.is_live(at) && is_another(at, it));
    // Damage to a user's object is wrong for whichever owner it was done.
    let may_cause = |rule: &Rule, violation: &Violation| needs_a_fair_wait(rule) && violation.by_timing.is_some();
    let leaks = violations.iter().filter(|(rule, violation)| may_cause(rule, violation));
    let (_, owner) = leaks.filter_map(|(_, leak)| leak.by_timing).find_map(at_work)?;
    let cause = format!("the operator may still have been working for {}; raise timeouts.ready", owner.name);
    Some(Limitation { cause, may_cause })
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
