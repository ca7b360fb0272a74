use orphanproof_harness::object::Object;

use super::denied::last_refusal;
use super::{Hit, Rule, list};
use crate::evidence::Evidence;
use crate::evidence::history::{Life, Position, own_finalizers};
use crate::evidence::leftovers::Tree;
use crate::journal::Step;

pub(super) const RULE: Rule = Rule {
    id: "stuck",
    summary: "An object is still terminating at the deadline.",
    remedy: "Handle deletion before anything else in the reconciler, count what is already gone as cleaned up, \
             and then remove the finalizer.",
    check,
};

fn check(evidence: &Evidence) -> Vec<Hit> {
    let mut hits = Vec::new();
    for (at, look) in evidence.looks().filter(|(_, look)| look.ends_deletion()) {
        let mut trees = evidence.leftovers(at, look);
        trees.retain(|tree| !evidence.lives[tree.root].is_whole(at));
        let root = |tree: &Tree| &evidence.lives[tree.root];
        let crds: Vec<_> = trees.iter().map(root).filter(|life| life.first().object.is_crd()).collect();
        for tree in &trees {
            let life = root(tree);
            // The instance is the cause, so its finding speaks for the CRD.
            if life.first().object.is_crd() && trees.iter().any(|other| waits_for(life, root(other), at)) {
                continue;
            }
            let mut hit = hang(evidence, tree, at);
            if let Some(crd) = crds.iter().find(|crd| waits_for(crd, life, at)) {
                hit.message.push_str(&format!(" It keeps {} terminating.", crd.name));
                hit = hit.with([*crd]).remedy(
                    "Keep the controller of a kind running until its instances are gone, and delete its CRD only then.",
                );
            }
            hits.push(hit);
        }
    }
    hits
}

/// Whether nothing but its instances holds a CRD, and this is one of them.
fn waits_for(crd: &Life, instance: &Life, at: Position) -> bool {
    crd.at(at).is_some_and(|crd| {
        crd.finalizers() == ["customresourcecleanup.apiextensions.k8s.io"]
            && instance.is(crd.text("/spec/group"), crd.text("/spec/names/kind"))
    })
}

fn hang(evidence: &Evidence, tree: &Tree, at: Position) -> Hit {
    let life = &evidence.lives[tree.root];
    let rest = || tree.rest.iter().map(|id| &evidence.lives[*id]);
    let held = |life: &Life| match life.at(at).map(Object::finalizers).unwrap_or_default() {
        finalizers if finalizers.is_empty() => "what is in it".to_owned(),
        finalizers => list(finalizers),
    };
    let seconds = evidence.header().cleanup_deadline_ms as f64 / 1000.0;
    let mut story = format!("is still terminating after {seconds} s, held by {}.", held(life));
    let waiting: Vec<_> =
        rest().filter(|life| !life.is_whole(at)).map(|life| format!("{} ({})", life.name, held(life))).collect();
    if !waiting.is_empty() {
        story.push_str(&format!(" Terminating below it: {}.", list(waiting)));
    }
    story.extend(last_refusal(evidence, at, None));
    let versions = across_versions(evidence, tree, at);
    story.extend(versions.clone());
    let hit = Hit::on(life, at, story)
        .with(rest().filter(|life| !life.is_whole(at)))
        .with(rest().filter(|life| life.is_whole(at)));
    match versions {
        Some(_) => hit.remedy(
            "Stage the change: first release a version that removes both the old and the new finalizer, \
             and only in a later one start to add the new.",
        ),
        None if evidence.has_step(life.first().at..at, |step| matches!(step, Step::Uninstalling)) => hit.remedy(
            "No controller is left to remove finalizers. Delete the owners, and wait until they are gone, \
             before the controller goes: in a pre-delete hook, or as the first step of the documented uninstall.",
        ),
        None => hit,
    }
}

/// Which version added the finalizer, which ignores it, and what stripping it would leave.
fn across_versions(evidence: &Evidence, tree: &Tree, at: Position) -> Option<String> {
    let life = &evidence.lives[tree.root];
    let running = evidence.version_at(at)?;
    let (finalizer, adder) = own_finalizers(life.at(at)?).into_iter().find_map(|finalizer| {
        let added = life.versions.iter().find(|version| version.finalizers().contains(&finalizer))?;
        Some((finalizer, evidence.version_at(added.at).filter(|adder| *adder != running)?))
    })?;
    let is_collected = |life: &&Life| life.at(at).is_some_and(|object| !object.owner_references().is_empty());
    let objects = tree.rest.iter().map(|id| &evidence.lives[*id]).filter(|life| !is_collected(life));
    let entries = life.is_owner().then(|| evidence.entries_at(at, |addition| addition.owner == Some(life.id)));
    let entries = entries.iter().flatten().filter(|(_, entries)| entries.iter().any(|(_, value)| value.is_some()));
    let leaks: Vec<_> = objects
        .map(|life| life.name.to_string())
        .chain(entries.map(|(id, _)| format!("its entry in {}", evidence.lives[*id].name)))
        .collect();
    let leaks = if leaks.is_empty() { "nothing in the cluster".to_owned() } else { list(leaks) };
    Some(format!(
        " Version {adder} added {finalizer}, and version {running} ignores it. Stripping it by hand would leak {leaks}."
    ))
}
