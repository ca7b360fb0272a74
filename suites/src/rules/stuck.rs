use std::collections::BTreeSet;

use orphanproof_harness::kube::object::Object;
use serde_json::Value;

use super::denied::last_refusal;
use super::{Cause, Rule, Violation};
use crate::journal::Step;
use crate::model::attribution::Addition;
use crate::model::classify::own_finalizers;
use crate::model::history::{Id, ObjectHistory, Position};
use crate::model::leaves::outermost;
use crate::model::leftovers::Tree;
use crate::model::status::{describe, unfinished_conditions};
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
        trees.iter_mut().for_each(|tree| look_into_namespace(model, tree, at));
        let root = |tree: &Tree| &model.objects[tree.root];
        let crds: Vec<_> = trees.iter().map(root).filter(|history| history.first().object.is_crd()).collect();
        for crd in &crds {
            // The instance may lie below something that is live, such as a leaked Namespace.
            if !trees.iter().any(|tree| waits_for(crd, root(tree), at)) {
                let instance =
                    model.judged().find(|it| it.at(at).is_some() && !it.is_live(at) && waits_for(crd, it, at));
                trees.splice(..0, instance.map(|instance| Tree { root: instance.id, rest: Vec::new() }));
            }
        }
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
            // A quote comes last, since it may not end as a sentence does.
            let said = complaint(model, history, at).filter(|_| !model.is_uninstalled(at));
            violation.message.extend(said.map(|said| format!(" {said}")));
            violations.push(violation);
        }
    }
    violations
}

/// A Namespace only waits for what is in it, so the hang is that of the object whose finalizer stays.
fn look_into_namespace(model: &Model, tree: &mut Tree, at: Position) {
    let is_held =
        |id: Id| model.objects[id].at(at).is_some_and(|it| it.is_terminating() && !own_finalizers(it).is_empty());
    if model.objects[tree.root].is("", "Namespace") && !is_held(tree.root) {
        let held = tree.rest.iter_mut().filter(|id| is_held(**id)).min_by_key(|id| !model.objects[**id].is_owner());
        held.into_iter().for_each(|id| std::mem::swap(id, &mut tree.root));
    }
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
        story.push_str(&format!(" Terminating with it: {}.", list(waiting)));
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
    let behind = Vec::from_iter(objects_behind(model, tree, at).chain(entries_behind(model, tree, at)));
    let versions = across_versions(model, tree, &behind, at);
    story.extend(versions.clone());
    let cause = match versions {
        Some(_) => Cause::HangAcrossVersions,
        None if model.is_uninstalled(at) => Cause::HangWithNoController,
        None => Cause::Hang,
    };
    let decisive = refusal.or(history.deletion().map(|deletion| deletion.at));
    Violation { decisive, mechanism: blocking, behind, ..Violation::on(cause, history, at, story) }
        .with(rest().filter(|history| !history.is_live(at)))
        .with(rest().filter(|history| history.is_live(at)))
}

/// What the operator has said of a hang: in the object's conditions, in its log and in Events.
fn complaint(model: &Model, history: &ObjectHistory, at: Position) -> Option<String> {
    let conditions = unfinished_conditions(history.at(at)?).filter(|it| !it.text("/message").is_empty());
    let conditions = conditions.take(1).map(|condition| format!("It {}.", describe(condition)));
    let said = Vec::from_iter(conditions.chain(model.complaint_before(at).iter().cloned()));
    (!said.is_empty()).then(|| said.join(" "))
}

/// The live objects below a hang that Kubernetes would not remove once it ended.
fn objects_behind(model: &Model, tree: &Tree, at: Position) -> impl Iterator<Item = (Id, Option<String>)> {
    let members: BTreeSet<_> = tree.all().collect();
    let would_stay = move |id: &&Id| {
        let history = &model.objects[**id];
        let references = history.at(at).map_or(&[][..], Object::owner_references);
        let mut owners = references.iter().filter_map(|reference| model.by_uid(reference.text("/uid")));
        let is_collected = !references.is_empty() && owners.all(|owner| members.contains(&owner.id));
        let mut namespaces =
            history.name.namespace.iter().flat_map(|name| model.with_key(("", "Namespace", None, name)));
        // What another controller derives from an object, as Endpoints from a Service, goes with that object.
        let is_derived = model.attribution.parts.get(id).is_some_and(|it| !it.direct && members.contains(&it.parent));
        history.is_live(at) && !is_collected && !is_derived && !namespaces.any(|it| members.contains(&it.id))
    };
    tree.rest.iter().filter(would_stay).map(|id| (*id, None))
}

/// The entries that a hanging owner still has in shared objects. `residue` waits for the owner to go.
fn entries_behind(model: &Model, tree: &Tree, at: Position) -> Vec<(Id, Option<String>)> {
    let owners: Vec<_> = tree.all().filter(|id| model.must_be_clean(&model.objects[*id], at)).collect();
    if !owners.iter().any(|id| model.objects[*id].is_owner()) {
        return Vec::new();
    }
    let must_go = |addition: &Addition| {
        addition.owner.is_some_and(|owner| owners.contains(&owner))
            && !model.is_due(addition.object, at)
            && !model.is_entry_retained(&model.objects[addition.object].name, &addition.path)
            && !model.may_be_bookkeeping(addition, at)
    };
    let mut behind = Vec::new();
    for (id, entries) in model.entries_at(at, must_go) {
        let left = entries.iter().filter(|(_, value)| value.is_some()).map(|(addition, _)| addition.path.as_str());
        behind.extend(outermost(left).into_iter().map(|path| (id, Some(path.to_owned()))));
    }
    behind
}

/// Which version added the finalizer, which ignores it, and what stripping it would leave.
fn across_versions(model: &Model, tree: &Tree, behind: &[(Id, Option<String>)], at: Position) -> Option<String> {
    let history = &model.objects[tree.root];
    let running = model.version_at(at)?;
    let (finalizer, adder) = own_finalizers(history.at(at)?).into_iter().find_map(|finalizer| {
        let added = history.versions.iter().find(|version| version.finalizers().contains(&finalizer))?;
        Some((finalizer, model.version_at(added.at).filter(|adder| *adder != running)?))
    })?;
    let name = |(id, entry): &(Id, Option<String>)| match entry {
        Some(_) => format!("its entry in {}", model.objects[*id].name),
        None => model.objects[*id].name.to_string(),
    };
    let mut leaks = Vec::from_iter(behind.iter().map(name));
    leaks.dedup();
    let leaks = if leaks.is_empty() { "nothing in the cluster".to_owned() } else { list(leaks) };
    Some(format!(
        " Version {adder} added {finalizer}, and version {running} ignores it. Stripping it by hand would leak {leaks}."
    ))
}
