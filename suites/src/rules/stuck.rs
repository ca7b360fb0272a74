use std::collections::BTreeSet;

use orphanproof_harness::kube::object::Object;
use serde_json::Value;

use super::denied::last_refusal;
use super::{Cause, Rule, Violation};
use crate::journal::Step;
use crate::model::classify::own_finalizers;
use crate::model::history::{ObjectHistory, Position};
use crate::model::leftovers::Tree;
use crate::model::{Model, list};

pub(super) const RULE: Rule = Rule {
    id: "stuck",
    summary: "An object is still terminating at the deadline.",
    remedy: "Handle deletion before anything else in the reconciler, count what is already gone as cleaned up, \
             and then remove the finalizer.",
    check,
};

fn check(model: &Model) -> Vec<Violation> {
    let mut violations = Vec::new();
    for (at, checkpoint) in model.checkpoints().filter(|(_, checkpoint)| checkpoint.ends_deletion()) {
        let mut trees = model.leftovers(at, checkpoint);
        trees.retain(|tree| !model.objects[tree.root].is_live(at));
        let root = |tree: &Tree| &model.objects[tree.root];
        let crds: Vec<_> = trees.iter().map(root).filter(|history| history.first().object.is_crd()).collect();
        for tree in &trees {
            let history = root(tree);
            // The instance is the cause, so its finding speaks for the CRD.
            if history.first().object.is_crd() && trees.iter().any(|other| waits_for(history, root(other), at)) {
                continue;
            }
            let mut violation = hang(model, tree, at);
            if let Some(crd) = crds.iter().find(|crd| waits_for(crd, history, at)) {
                violation.message.push_str(&format!(" It keeps {} terminating.", crd.name));
                let cause = if model.is_uninstalled(at) { Cause::HangWithNoController } else { Cause::HangBelowCrd };
                violation = violation.with([*crd]).because(cause);
            }
            violations.push(violation);
        }
    }
    violations
}

/// Whether nothing but its instances holds a CRD, and this is one of them.
fn waits_for(crd: &ObjectHistory, instance: &ObjectHistory, at: Position) -> bool {
    crd.at(at).is_some_and(|crd| {
        crd.finalizers() == ["customresourcecleanup.apiextensions.k8s.io"]
            && instance.is(crd.text("/spec/group"), crd.text("/spec/names/kind"))
    })
}

fn hang(model: &Model, tree: &Tree, at: Position) -> Violation {
    let history = &model.objects[tree.root];
    let rest = || tree.rest.iter().map(|id| &model.objects[*id]);
    let held = |history: &ObjectHistory| match history.at(at).map(Object::finalizers).unwrap_or_default() {
        finalizers if finalizers.is_empty() => "what is in it".to_owned(),
        finalizers => list(finalizers),
    };
    let seconds = model.header().cleanup_deadline_ms as f64 / 1000.0;
    let since = model.checkpoints().map(|(at, _)| at).filter(|earlier| *earlier < at).last().unwrap_or_default();
    let mut story = match model.has_step(since..at, |step| matches!(step, Step::KnownCause)) {
        true => {
            format!("is still terminating, held by {}, as it was after {seconds} s in another case.", held(history))
        }
        false => format!("is still terminating after {seconds} s, held by {}.", held(history)),
    };
    let waiting: Vec<_> = rest()
        .filter(|history| !history.is_live(at))
        .map(|history| format!("{} ({})", history.name, held(history)))
        .collect();
    if !waiting.is_empty() {
        story.push_str(&format!(" Terminating below it: {}.", list(waiting)));
    }
    // What failed before the controller went does not explain why nobody removes the finalizer now.
    let refusal = model.refusals.last(None, at).filter(|_| !model.is_uninstalled(at)).map(|(at, _)| at);
    story.extend(refusal.and_then(|_| last_refusal(model, at, None)));
    let terminating = || tree.all().map(|id| &model.objects[id]).filter(|history| !history.is_live(at));
    let finalizers = |of: fn(&Value) -> Vec<&str>| -> BTreeSet<String> {
        let finalizers = terminating().filter_map(|history| history.at(at)).flat_map(of);
        finalizers.map(|finalizer| model.with_placeholders(finalizer)).collect()
    };
    // Kubernetes' own finalizers only wait for something else.
    let blocking = Some(finalizers(own_finalizers)).filter(|own| !own.is_empty());
    if blocking.is_some() && !model.is_uninstalled(at) && model.has_ignored(history, at) {
        story.push_str(" The operator never acted on the deletion: it made no write after it.");
    }
    let blocking = blocking.unwrap_or_else(|| finalizers(Object::finalizers));
    let versions = across_versions(model, tree, at);
    story.extend(versions.clone());
    let cause = match versions {
        Some(_) => Cause::HangAcrossVersions,
        None if model.is_uninstalled(at) => Cause::HangWithNoController,
        None => Cause::Hang,
    };
    let decisive = refusal.or(history.deletion().map(|deletion| deletion.at));
    Violation { decisive, mechanism: blocking, ..Violation::on(cause, history, at, story) }
        .with(rest().filter(|history| !history.is_live(at)))
        .with(rest().filter(|history| history.is_live(at)))
}

/// Which version added the finalizer, which ignores it, and what stripping it would leave.
fn across_versions(model: &Model, tree: &Tree, at: Position) -> Option<String> {
    let history = &model.objects[tree.root];
    let running = model.version_at(at)?;
    let (finalizer, adder) = own_finalizers(history.at(at)?).into_iter().find_map(|finalizer| {
        let added = history.versions.iter().find(|version| version.finalizers().contains(&finalizer))?;
        Some((finalizer, model.version_at(added.at).filter(|adder| *adder != running)?))
    })?;
    let is_collected =
        |history: &&ObjectHistory| history.at(at).is_some_and(|object| !object.owner_references().is_empty());
    let objects = tree.rest.iter().map(|id| &model.objects[*id]).filter(|history| !is_collected(history));
    let entries = history.is_owner().then(|| model.entries_at(at, |addition| addition.owner == Some(history.id)));
    let entries = entries.iter().flatten().filter(|(_, entries)| entries.iter().any(|(_, value)| value.is_some()));
    let leaks: Vec<_> = objects
        .map(|history| history.name.to_string())
        .chain(entries.map(|(id, _)| format!("its entry in {}", model.objects[*id].name)))
        .collect();
    let leaks = if leaks.is_empty() { "nothing in the cluster".to_owned() } else { list(leaks) };
    Some(format!(
        " Version {adder} added {finalizer}, and version {running} ignores it. Stripping it by hand would leak {leaks}."
    ))
}
