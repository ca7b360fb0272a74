//! Where something that the local cluster only simulates could have changed the outcome, the case decides nothing.
//!
//! That is known from a Pod's rights, and from the requests and connections that were aimed at it. A log never decides.

use orphanproof_harness::cluster::Dial;
use orphanproof_harness::kube::object::ObjectRef;

use super::limitations::{Limitation, Violations, needs_a_fair_wait};
use crate::journal::Doubt::{MayCauseErrors, MayHideErrors};
use crate::journal::Step;
use crate::model::Model;
use crate::model::classify::own_finalizers;
use crate::model::history::Position;

const USE_KIND: &str = "use --cluster kind";

pub(super) fn doubts(model: &Model, violations: &Violations) -> Vec<Limitation> {
    let attempt = attempt_at_a_pod(model);
    let is_excused = attempt.as_ref().is_some_and(|(_, may_cause)| *may_cause);
    let wait = if is_excused { None } else { wait_for_a_pod(model, violations) };
    let attempt =
        attempt.map(|(cause, may_cause)| if may_cause { MayCauseErrors } else { MayHideErrors }.because(cause));
    let others = [attempt, wait, outside(model, violations), stub_finalizer(model, violations)];
    let of_install = model.header().startup.jobs_not_run.iter().map(|job| MayHideErrors.because(not_run(job)));
    jobs(model, violations).chain(of_install).chain(others.into_iter().flatten()).collect()
}

/// Whether the operator may have something to remove: after a deletion, or after a change such as a scale-down.
fn may_be_removing(model: &Model, at: Position) -> bool {
    let mut changes = model.owners().filter_map(|owner| model.changed(owner.uid()));
    model.in_cleanup(at) || changes.any(|change| (change.began..change.deleted).contains(&at))
}

/// A Job that may write could have leaked. One of a deletion, an uninstall or a change could have cleaned up.
fn jobs<'m>(model: &'m Model, violations: &'m Violations) -> impl Iterator<Item = Limitation> + 'm {
    let has_outside_leak = violations.iter().any(|(rule, _)| rule.id == "external-leak");
    model.simulated_jobs().filter_map(move |(job, pod)| {
        let at = pod.first().at;
        let is_switch = |step: &Step| matches!(step, Step::Switching { .. });
        let migrates =
            model.owners().any(|owner| owner.at(at).is_some() && model.has_step(owner.first().at..at, is_switch));
        if model.has_rights(pod) {
            let doubt = if may_be_removing(model, at) || migrates { MayCauseErrors } else { MayHideErrors };
            Some(doubt.because(not_run(&job)))
        } else {
            // What lies outside the cluster takes no rights in it.
            let cause = format!("the cleanup may rely on {job}, which the simulated node did not run; {USE_KIND}");
            (has_outside_leak && model.in_cleanup(at))
                .then_some(Limitation { cause, may_cause: |rule, _| rule.id == "external-leak" })
        }
    })
}

fn not_run(job: &ObjectRef) -> String {
    format!(
        "{job} may write to the API, and the simulated node did not run it; list its image under `operator.images`, or {USE_KIND}"
    )
}

/// The reason, and whether the operator may have left something for want of an answer.
fn attempt_at_a_pod(model: &Model) -> Option<(String, bool)> {
    let attempts = model.attempts_at_pods();
    let is_for_a_removal = attempts.iter().any(|(at, _)| may_be_removing(model, *at));
    let (_, attempt) = attempts.first()?;
    let cause = format!("the operator {attempt}, and the simulated node runs no Pod that could answer; {USE_KIND}");
    Some((cause, is_for_a_removal || model.unfinished_at().is_some()))
}

/// A wait that never ended, and that a real Pod might have ended.
fn wait_for_a_pod(model: &Model, violations: &Violations) -> Option<Limitation> {
    let (rule, missed) =
        violations.iter().filter(|(rule, _)| needs_a_fair_wait(rule)).min_by_key(|(rule, _)| rule.id != "stuck")?;
    let owner = model.current_owner(missed.at).filter(|_| !model.is_uninstalled(missed.at))?;
    // A plain lifecycle has the same Pods, so what works there does not depend on them.
    let plain = model.header().plain_lifecycle.as_ref();
    let is_hang = rule.id == "stuck";
    let always_misses = plain.is_none_or(|plain| if is_hang { !plain.finishes } else { !plain.leaves.is_empty() });
    let (span, is_waiting) = match model.unfinished_at() {
        Some(at) => (model.owners().next()?.first().at..at, true),
        None => (owner.delete_requested.filter(|_| always_misses)?.0..missed.at, is_hang),
    };
    let cause = if let Some(pod) = model.polled_pod(span.clone()) {
        format!("the operator kept reading Pods, and may be waiting for {}, which does not run; {USE_KIND}", pod.name)
    } else if let Some(pod) = model.usually_awaited_pod(span.end) {
        format!("a plain lifecycle has waited for a Pod, and {} does not run; {USE_KIND}", pod.name)
    } else if !is_waiting {
        return None;
    } else if let Some(pod) = (model.simulated_pods(span.end).chain(model.simulated_jobs().map(|(_, pod)| pod)))
        .find(|pod| model.has_rights(pod) && model.attribution.parts.contains_key(&pod.id))
    {
        format!("the operator may be waiting for {}, which may write to the API and did not run; {USE_KIND}", pod.name)
    } else {
        let pod = &model.pod_with_unseen_callers(span.end)?.name;
        format!(
            "the operator may be dialling {pod}, which does not run; use an `entrypoint` with `network: pod`, whose \
             connections are seen, or --cluster kind"
        )
    };
    // A refusal or a crash explains the wait on any cluster.
    let is_explained = violations.iter().any(|(rule, _)| ["denied", "crashed"].contains(&rule.id));
    (!is_explained).then(|| MayCauseErrors.because(cause))
}

/// A cleanup may need what lies outside the cluster, which the harness keeps from an `entrypoint`.
fn outside(model: &Model, violations: &Violations) -> Option<Limitation> {
    violations.iter().find(|(rule, _)| ["stuck", "external-leak"].contains(&rule.id))?;
    let mut dials = model.dials().filter(|(at, _)| model.in_cleanup(*at));
    let target = dials.find_map(|(at, dial)| match dial {
        Dial::Outside(name) => Some(name.as_str()),
        Dial::Address if model.simulated_pods(at).next().is_none() => Some("an address outside the cluster"),
        Dial::Address | Dial::Service(_) => None,
    })?;
    Some(MayCauseErrors.because(format!(
        "the operator dialled {target}, and it reaches only the cluster; for a local database or an emulator, set \
         `network: host`"
    )))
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
