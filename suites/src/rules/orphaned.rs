use orphanproof_harness::object::Object;

use super::denied::last_refusal;
use super::{Hit, Rule, retain_lines};
use crate::evidence::Evidence;
use crate::evidence::history::{Life, Position};
use crate::evidence::leftovers::Tree;
use crate::journal::Look;

pub(super) const RULE: Rule = Rule {
    id: "orphaned",
    summary: "An object of the footprint outlives the deadline.",
    remedy: "Give it an owner reference if it is in its owner's namespace. Otherwise delete it in a finalizer \
             that is saved before the object is made.",
    check,
};

fn check(evidence: &Evidence) -> Vec<Hit> {
    let mut hits = Vec::new();
    for (at, look) in evidence.looks().filter(|(_, look)| look.ends_deletion()) {
        let trees = evidence.leftovers(at, look);
        let whole = trees.iter().filter(|tree| evidence.lives[tree.root].is_whole(at));
        hits.extend(whole.map(|tree| survivor(evidence, tree, at, look)));
        hits.extend(kept_by_policy(evidence, at));
        if evidence.header().exclusive && evidence.all_gone(at) {
            hits.extend(evidence.strays(at).map(|life| stray(evidence, life, at)));
        }
    }
    hits
}

fn survivor(evidence: &Evidence, tree: &Tree, at: Position, look: Look) -> Hit {
    let life = &evidence.lives[tree.root];
    let part = evidence.footprint.parts.get(&life.id);
    let outlived = part.map_or("the uninstall".to_owned(), |part| evidence.lives[part.owner].name.to_string());
    let mut story = format!("outlived {outlived}. It was created by {}", life.first().author());
    story.extend(evidence.version_at(life.first().at).map(|version| format!(" in version {version}")));
    if life.at(at).is_some_and(|object| object.owner_references().is_empty()) {
        story.push_str(" and has no owner reference");
    }
    story.push('.');
    story.extend(last_refusal(evidence, at, Some(&life.name.kind)));
    let mut hit = Hit::on(life, at, story).with(tree.rest.iter().map(|id| &evidence.lives[*id]));
    hit.retain = Some(retain_lines(evidence, life, &[]));
    let mut references = life.at(at).into_iter().flat_map(Object::owner_references);
    let is_a_needs = references.any(|owner| evidence.all_needs().any(|need| need.uid() == owner["uid"]));
    match (part, look) {
        (Some(_), _) if is_a_needs => hit.remedy(
            "It belongs to a need. Delete it with the last owner that uses it, or declare that it stays with the need.",
        ),
        (None, Look::Uninstall) => hit.remedy(
            "Ship it with the install, give it an owner reference to a cluster-scoped object of the install, \
             or remove it in an uninstall hook that runs after the controller has stopped.",
        ),
        _ => hit,
    }
}

fn kept_by_policy(evidence: &Evidence, at: Position) -> Vec<Hit> {
    let kept = evidence.footprint.parts.iter().filter(|(_, part)| part.kept_by_policy);
    let lives = kept.map(|(id, part)| (&evidence.lives[*id], &evidence.lives[part.parent]));
    lives
        .filter(|(life, source)| {
            life.is_whole(at) && source.at(at).is_none() && evidence.is_due(life.id, at) && !evidence.is_retained(life)
        })
        .map(|(life, source)| Hit {
            retain: Some(retain_lines(evidence, life, &[])),
            ..Hit::on(life, at, format_args!("outlived {}, as its retention policy asks.", source.name))
                .warning_if(true)
                .remedy("Set the policy to Delete, or declare that the data stays.")
        })
        .collect()
}

fn stray(evidence: &Evidence, life: &Life, at: Position) -> Hit {
    let story = format!(
        "is new and outlived every owner. It was created by {}, perhaps for the operator.",
        life.first().author()
    );
    Hit { retain: Some(retain_lines(evidence, life, &[])), ..Hit::on(life, at, story).warning_if(true) }
        .remedy("If it follows from an object that the operator made, have the operator delete it too.")
}
