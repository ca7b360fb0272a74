use orphanproof_harness::kube::object::Object;

use super::denied::last_refusal;
use super::retain::retain_lines;
use super::{Cause, Rule, Violation};
use crate::journal::Checkpoint;
use crate::model::Model;
use crate::model::attribution::Basis;
use crate::model::classify::certificate_of;
use crate::model::history::{ObjectHistory, Position, key_of};
use crate::model::leftovers::Tree;

pub(super) const RULE: Rule = Rule {
    id: "orphaned",
    summary: "An object of the footprint outlives the deadline.",
    remedy: "Give it an owner reference if it is in its owner's namespace. Otherwise delete it in a finalizer \
             that is saved before the object is made.",
    check,
};

fn check(model: &Model) -> Vec<Violation> {
    let mut violations = Vec::new();
    for (at, checkpoint) in model.checkpoints().filter(|(_, checkpoint)| checkpoint.ends_deletion()) {
        let trees = model.leftovers(at, checkpoint);
        let is_leak = |root: &ObjectHistory| root.is_live(at) && model.resurrects(root).is_none();
        let live = trees.iter().filter(|tree| is_leak(&model.objects[tree.root]));
        violations.extend(live.map(|tree| survivor(model, tree, at, checkpoint)));
        violations.extend(kept_by_policy(model, at));
        if model.header().exclusive && model.all_gone(at) {
            violations.extend(model.strays(at).map(|history| stray(model, history, at)));
        }
    }
    violations
}

fn survivor(model: &Model, tree: &Tree, at: Position, checkpoint: Checkpoint) -> Violation {
    let history = &model.objects[tree.root];
    let (created, part) = (history.first(), model.attribution.parts.get(&history.id));
    let owner = part.map(|part| &model.objects[part.owner]);
    let need = model.pruned_need_of(history, at);
    let outlived = owner.or(need).map_or("the uninstall".to_owned(), |owner| owner.name.to_string());
    let mut story = match history.restored_for {
        Some(_) => format!("outlived {outlived}. It came back from a backup"),
        None => format!("outlived {outlived}. It was created by {}", created.author()),
    };
    let version = model.header().previous_release().and(model.version_at(created.at));
    story.extend(version.map(|version| format!(" in version {version}")));
    let references = history.at(at).map_or(&[][..], Object::owner_references);
    story.push_str(if references.is_empty() { " and has no owner reference." } else { "." });
    let departure = owner.filter(|owner| owner.at(created.at).is_none()).and_then(|owner| owner.versions.last());
    story.extend(departure.map(|gone| {
        let again =
            if model.with_key(key_of(&history.name)).any(|other| other.id < history.id) { " again" } else { "" };
        format!(
            " It was created{again} {:.1} s after its owner had gone.",
            model.time_between(gone.at, created.at).as_secs_f64()
        )
    }));
    let orphaning = model.orphaned_by_operator(history);
    let refusal = last_refusal(model, at, Some(&history.name.kind));
    let release = owner.and_then(ObjectHistory::release).filter(|release| *release > created.at);
    story.push_str(&match (orphaning, refusal, owner) {
        (Some((parent, _)), ..) => {
            format!(" The operator deleted {} with orphan propagation, which removed the owner reference.", parent.name)
        }
        (_, Some(refusal), _) => refusal,
        _ if release.is_some() => " The operator removed its finalizer without deleting it.".to_owned(),
        (.., Some(owner)) if model.has_ignored(owner, at) => {
            " The owner had no finalizer, and the operator never acted on the deletion.".to_owned()
        }
        _ => String::new(),
    });
    let is_a_needs = references.iter().any(|owner| model.created_needs().any(|need| need.uid() == owner["uid"]));
    let was_owned = |saved: &ObjectHistory| saved.owner_references().next().is_some();
    let is_unadopted =
        history.restored_for.is_some() && references.is_empty() && model.with_key(key_of(&history.name)).any(was_owned);
    let cause = match (part, checkpoint) {
        _ if is_unadopted => Cause::LeakAfterRestore,
        _ if need.is_some() => Cause::LeakOfANeed,
        (Some(part), Checkpoint::Cleanup) if model.may_be_made_for_a_need(history, part) => Cause::LeakOrWorkForANeed,
        (Some(_), _) if model.is_named_after_a_peer(history, at) => Cause::MadeForAPeer,
        _ if orphaning.is_some() => Cause::LeakByOrphanDeletion,
        (Some(_), _) if is_a_needs => Cause::LeakBelowANeed,
        (Some(_), _) if departure.is_some() => Cause::CameBack,
        (Some(_), _) if certificate_of(created.object).is_some() && references.is_empty() => Cause::LeakOfACertificate,
        (None, Checkpoint::Uninstall) if certificate_of(created.object).is_some() => Cause::CertificateAfterUninstall,
        (None, Checkpoint::Uninstall) if created.by_operator() => Cause::LeakAfterUninstall,
        (None, Checkpoint::Uninstall) => Cause::InstallLeftBehind,
        _ if model.version_at(created.at) != model.version_at(at) => Cause::LeakAcrossVersions,
        _ => Cause::Leak,
    };
    Violation {
        decisive: orphaning.map(|(_, at)| at).or(release).or(Some(created.at)),
        retain: retain_lines(model, &history.name, &[]),
        by_timing: part.filter(|part| part.direct && part.basis < Basis::ControlRun).map(|_| created.at),
        ..Violation::on(cause, history, at, story).with(tree.rest.iter().map(|id| &model.objects[*id]))
    }
}

fn kept_by_policy(model: &Model, at: Position) -> Vec<Violation> {
    let kept = model.footprint().filter(|(_, part)| part.kept_by_policy);
    kept.map(|(history, part)| (history, &model.objects[part.parent]))
        .filter(|(history, source)| {
            history.is_live(at)
                && source.at(at).is_none()
                && model.is_due(history.id, at)
                && !model.is_retained(history)
        })
        .map(|(history, source)| {
            let (cause, why) = match history.first().object.is_crd() {
                true => (Cause::CrdForAllOwners, "and is not particular to it"),
                false => (Cause::KeptByRetentionPolicy, "as its retention policy asks"),
            };
            let story = format!("outlived {}, {why}.", source.name);
            let retain = retain_lines(model, &history.name, &[]);
            Violation { retain, ..Violation::on(cause, history, at, story) }
        })
        .collect()
}

fn stray(model: &Model, history: &ObjectHistory, at: Position) -> Violation {
    let author = history.first().author();
    let story = format!("is new and outlived every owner. It was created by {author}, perhaps for the operator.");
    let retain = retain_lines(model, &history.name, &[]);
    Violation { retain, ..Violation::on(Cause::UnattributedSurvivor, history, at, story) }
}
