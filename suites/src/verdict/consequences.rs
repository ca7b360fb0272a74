//! Finds the violations of a case that only follow from another.

use orphanproof_harness::kube::object::{Object, defines};
use orphanproof_harness::record::Request;

use crate::journal::Role;
use crate::model::Model;
use crate::model::classify::{Class, own_finalizers};
use crate::model::history::{Id, ObjectHistory, Position, Version};
use crate::model::leaves::{covers, leaves};
use crate::rules::{Cause, Rule, Violation};

type Fired<'v> = (&'static Rule, &'v Violation);

/// For each violation, the index of the one that explains it, which is its own if none does.
pub(super) fn roots(model: &Model, fired: &[Fired]) -> Vec<usize> {
    // Few causes explain others, and a case may have thousands of leaks.
    let mut candidates: Vec<_> = (0..fired.len()).filter_map(|at| Some((depth(model, fired[at].1)?, at))).collect();
    candidates.sort_unstable();
    let root = |own: usize| {
        let deeper =
            candidates.iter().take_while(|(other, _)| depth(model, fired[own].1).is_none_or(|depth| *other < depth));
        deeper.map(|(_, at)| *at).find(|at| explains(model, fired[*at].1, fired[own]))
    };
    let direct: Vec<_> = (0..fired.len()).map(root).collect();
    (0..fired.len()).map(|own| std::iter::successors(Some(own), |at| direct[*at]).last().unwrap_or(own)).collect()
}

/// For a violation that can explain others: only one with a lower number can explain it in turn.
fn depth(model: &Model, violation: &Violation) -> Option<u8> {
    use Cause::*;
    Some(match violation.cause {
        Resurrected => 0,
        InvalidOwnerReference | RequestDenied | ControllerExited => 1,
        RecreatedOnce | RecreatedRepeatedly => 2,
        LeakAfterUninstall | InstallLeftBehind if is_served_by_a_service(violation) => 2,
        Damage if violation.object.kind.ends_with("RoleBinding") => 4,
        RemovedWithCrd => 4,
        HangWithNoController | Damage => 3,
        Hang | HangBelowCrd if model.objects[*violation.objects.first()?].role == Some(Role::Instance) => 3,
        _ => return None,
    })
}

fn is_served_by_a_service(violation: &Violation) -> bool {
    violation.object.kind.ends_with("WebhookConfiguration") || violation.object.kind == "APIService"
}

fn explains(model: &Model, root: &Violation, (rule, other): Fired) -> bool {
    use Cause::*;
    let (is_hang, is_leak) = (rule.id == "stuck", ["orphaned", "residue"].contains(&rule.id));
    let history = other.objects.first().map(|id| &model.objects[*id]);
    let made = if other.entries.is_empty() { history.map(|history| history.first().at) } else { other.decisive };
    let made = if other.cause == CameBack { Some(other.at) } else { made };
    let is_made_after = |at: Position| made.is_some_and(|made| made >= at);
    let waits_for_collector = || {
        let objects = other.objects.iter().filter_map(|id| model.objects[*id].at(other.at));
        is_hang && objects.filter(|it| it.is_terminating()).all(|it| own_finalizers(it).is_empty())
    };
    let is_in_same_cleanup = || {
        model.in_cleanup(root.at)
            && root.at <= other.at
            && !model.checkpoints().any(|(at, it)| it.ends_deletion() && at > root.at && at < other.at)
    };
    match root.cause {
        // The operator works for the new object as for any owner.
        Resurrected => (is_hang || is_leak || rule.id == "recreated") && is_made_after(root.at),
        InvalidOwnerReference => {
            root.object == other.object && (is_leak || rule.id == "collateral")
                || (waits_for_collector() && other.related.contains(&root.object))
        }
        RequestDenied if is_hang => is_in_same_cleanup() && is_blocked_by(model, root, other),
        RequestDenied => is_in_same_cleanup() && is_leak && root.object.kind == other.object.kind,
        ControllerExited => is_hang && other.cause != HangWithNoController && is_in_same_cleanup(),
        RecreatedOnce | RecreatedRepeatedly => {
            let Some(part) = root.objects.first().and_then(|id| model.attribution.parts.get(id)) else { return false };
            let Some(began) = model.objects[part.owner].deletion().map(|deletion| deletion.at) else { return false };
            (waits_for_collector() && other.objects.contains(&part.owner))
                || (is_leak && is_made_after(began) && had_before(model, other, began))
        }
        LeakAfterUninstall | InstallLeftBehind => {
            other.cause == ClusterUnhealthy || (other.object.kind == "Namespace" && is_hang)
        }
        HangWithNoController => {
            let is_of_an_owner = |it: &ObjectHistory| it.is_owner() || model.attribution.parts.contains_key(&it.id);
            matches!(other.cause, RemovedByUninstall | RemovedWithCrd)
                || (is_leak
                    && model.is_uninstalled(other.at)
                    && other.objects.iter().any(|id| is_of_an_owner(&model.objects[*id])))
        }
        // The uninstall takes the user's objects of the operator's other kinds in the same way.
        RemovedWithCrd => {
            let mut removed = model.judged().filter(|it| it.first().object.is_crd() && it.deletion().is_some());
            other.cause == RemovedByUninstall
                && history.is_some_and(|it| removed.any(|crd| defines(crd.first().object, it.first().object)))
        }
        // A CRD waits for its instances, and whatever waits for the CRD does too.
        Hang | HangBelowCrd => {
            let crds = other.objects.iter().map(|id| model.objects[*id].first().object).filter(|it| it.is_crd());
            is_hang && crds.map(|crd| crd.text("/spec/names/kind")).any(|kind| kind == root.object.kind)
        }
        // A role and its binding are deleted together.
        Damage => {
            let binds_it = |id: &Id| {
                let role = &model.objects[*id].first().object["roleRef"];
                role["kind"] == root.object.kind && role["name"] == root.object.name
            };
            other.cause == SuccessorIncomplete || (other.cause == Damage && other.objects.iter().any(binds_it))
        }
        _ => false,
    }
}

/// Whether the operator stopped at a refused request. One that it ignores and goes on from explains no hang.
fn is_blocked_by(model: &Model, denial: &Violation, hang: &Violation) -> bool {
    let is_later = |write: &Version| write.by_operator() && (denial.at..hang.at).contains(&write.at);
    let mut writes = hang.objects.iter().flat_map(|id| model.objects[*id].writes());
    let has_released =
        writes.any(|(before, after)| is_later(after) && after.finalizers().len() < before.finalizers().len());
    let is_retry = |(at, request): (Position, &Request)| {
        at > denial.at && denial.mechanism.contains(&format!("{} {}", request.verb, request.resource))
    };
    let mut others = model.judged().filter(|history| history.class != Class::Lease && !history.is_owner());
    !has_released && (model.requests().any(is_retry) || !others.any(|history| history.versions.iter().any(is_later)))
}

/// Whether an owner had the like of a leaked object or entry before `at`, so that the leak is a copy that was made again.
fn had_before(model: &Model, leak: &Violation, at: Position) -> bool {
    if leak.entries.is_empty() {
        let signature = model.signature(&leak.object);
        let mut earlier = model.footprint().take_while(|(history, _)| history.first().at < at);
        return earlier.any(|(it, _)| it.name.kind == leak.object.kind && model.signature(&it.name) == signature);
    }
    let holder = leak.objects.first().map(|id| &model.objects[*id]);
    let paths = holder.and_then(|holder| holder.at(at)).map(leaves).unwrap_or_default().into_keys();
    let masked = paths.map(|path| (model.mask_owners(&path), String::new())).collect();
    leak.entries.iter().all(|entry| covers(&masked, entry))
}
