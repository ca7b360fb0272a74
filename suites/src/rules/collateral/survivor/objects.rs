//! The objects of a live owner that were deleted or cut down.

use orphanproof_harness::kube::object::Object;
use serde_json::Value;

use super::Survivor;
use crate::model::attribution::Part;
use crate::model::classify::Class;
use crate::model::history::{ObjectHistory, key_of};
use crate::model::leaves::{EMPTY, covers, is_below, leaves, outermost};
use crate::model::list;
use crate::model::names::normalize_name;
use crate::rules::collateral::destroyed;
use crate::rules::{Cause, Violation};

impl Survivor<'_, '_> {
    /// A violation if this owner needs a part, and it was deleted.
    pub fn lost_object(&self, history: &ObjectHistory, part: &Part) -> Option<Violation> {
        let Self { model, owner, since, at } = *self;
        let deletion = history.deletion().filter(|deletion| (since..at).contains(&deletion.at))?;
        // Jobs come and go while an owner lives, and other controllers replace what they made as they see fit.
        let is_fleeting =
            history.class == Class::RunsOnce || ((!part.direct || history.is("", "Pod")) && !deletion.by_operator());
        let of_its_kind = |other: &ObjectHistory| {
            let parts =
                model.footprint().filter(|(it, part)| part.owner == other.id && it.name.same_kind(&history.name));
            parts.map(|(it, _)| (it.first().at, it.name.name.clone())).collect()
        };
        if is_fleeting || self.is_superseded(history) || self.joins_a_deleted_owner(&history.name.name, of_its_kind) {
            return None;
        }
        let with_same_key =
            || model.with_key(key_of(&history.name)).filter(|other| model.attribution.parts.contains_key(&other.id));
        // Deleting a Pod that is then replaced is also how an operator makes it read new settings.
        let replaces_it = |(other, _): (&ObjectHistory, &Part)| {
            other.first().at > deletion.at
                && other.is_live(at)
                && model.signature(&other.name) == model.signature(&history.name)
        };
        // That is no reason to touch it because another owner is deleted.
        let is_own_affair = model.owners().all(|it| it.name == owner.name || !it.is_delete_requested(deletion.at));
        let is_restart =
            history.is("", "Pod") && (!part.direct || (is_own_affair && model.footprint().any(replaces_it)));
        let cause = |certain: bool| if certain && !is_restart { Cause::Damage } else { Cause::PossibleDamage };
        if part.owner == owner.id {
            // What a predecessor had when it was ready, its successor is not meant to lose either.
            let lasting = with_same_key()
                .any(|other| model.owners().filter_map(|owner| owner.settled).any(|ready| other.at(ready).is_some()));
            let violation = destroyed(model, history, since, at, &format!("belongs to the live {}", owner.name))?;
            return lasting.then(|| violation.because(cause(true)));
        }
        let sharer = part.sharers.iter().find(|sharer| sharer.owner == owner.id)?;
        // A successor under the same name starts afresh, and all owners' Pods restart when shared settings change.
        if is_restart || model.objects[part.owner].is_delete_requested(owner.first().at) {
            return None;
        }
        let needed = sharer.seen || with_same_key().any(|other| other.id > history.id);
        // Nothing shows that the operator works for an ignored copy at all.
        if !needed && owner.ignored {
            return None;
        }
        let what = format!("{} shared with the live {}", if needed { "is" } else { "may be" }, owner.name);
        Some(destroyed(model, history, since, at, &what)?.because(cause(needed)))
    }

    /// A violation if the operator scaled a part of this owner to zero, or took fields out of it, and left it so.
    pub fn lost_content(&self, history: &ObjectHistory, part: &Part) -> Option<Violation> {
        let Self { model, owner, since, at } = *self;
        // The entries of a shared object are judged one by one.
        if part.owner != owner.id || !part.sharers.is_empty() || owner.ignored {
            return None;
        }
        let ready = owner.settled?.max(since);
        let write = history.versions.iter().rfind(|write| (ready..at).contains(&write.at) && write.by_operator())?;
        let (before, now) = (history.at(ready)?, history.at(at)?);
        let violation = |cause, story: String| {
            let when =
                if model.replacement() == Some(since) { "in the rollout" } else { "when another owner was deleted" };
            let story = format!("belongs to the live {}, and {story} {when}.", owner.name);
            Violation { happened: write.at, ..Violation::on(cause, history, at, story).with([owner]) }
        };
        if before["spec"]["replicas"].as_u64() > Some(0) && now["spec"]["replicas"] == 0 {
            return Some(violation(Cause::Damage, "the operator scaled it to zero".to_owned()));
        }
        let (before, now) = (leaves(before), leaves(now));
        let is_lost = |(path, value): &(&String, &String)| {
            let names_another = |other: &ObjectHistory| {
                let text = format!("{path} {value}");
                other.is_delete_requested(at) && model.mention(&text, other) > 0
            };
            !["status", "metadata"].iter().any(|field| is_below(path, field))
                && *value != EMPTY
                && !covers(&now, path)
                && !model.owners().any(names_another)
        };
        // An object that got as much as it lost was rewritten, as when the owners' ranks or weights change.
        let lost = outermost(before.iter().filter(is_lost).map(|(path, _)| path.as_str()));
        let gained =
            now.iter().any(|(path, value)| value != EMPTY && !is_below(path, "status") && !covers(&before, path));
        (!lost.is_empty() && !gained)
            .then(|| violation(Cause::PossibleDamage, format!("the operator took out {}", list(&lost))))
    }

    /// Whether an object went only because the operator has a newer edition of it.
    fn is_superseded(&self, history: &ObjectHistory) -> bool {
        let Self { model, owner, since, at } = *self;
        let Some(deletion) = history.deletion() else { return false };
        let holds_settings =
            history.is("", "ConfigMap") || history.is("", "Secret") || history.is("apps", "ControllerRevision");
        // Another owner's object may have a name of the same form, and replaces nothing.
        let mention =
            |of: &ObjectHistory, when| of.at(when).map_or(0, |object| model.mention(&object.to_string(), owner));
        let is_next_edition = |other: &ObjectHistory| {
            other.first().at >= since
                && other.name.same_kind(&history.name)
                && other.name.namespace == history.name.namespace
                && other.is_live(at)
                && normalize_name(&other.name.name, []) == normalize_name(&history.name.name, [])
                && mention(history, deletion.at - 1) & !mention(other, at) == 0
        };
        let mut editions = model.objects[history.id + 1..].iter().filter(|other| is_next_edition(other));
        if history.is("", "Pod") {
            // A Pod cannot be changed, so a rollout deletes it.
            return editions.any(|other| pod_settings(other.first().object) != pod_settings(history.first().object));
        }
        // Settings that are named by a hash of their content must never be missing.
        holds_settings && editions.any(|other| other.first().by_operator() && other.first().at < deletion.at)
    }
}

/// What a rollout changes in a Pod. The rest of its spec differs from Pod to Pod, as its token's volume does.
fn pod_settings(pod: &Value) -> Vec<&Value> {
    let containers = pod.items("/spec/containers").iter();
    let fields = containers.flat_map(|container| ["image", "command", "args", "env"].map(|field| &container[field]));
    fields.chain([&pod["metadata"]["annotations"]]).collect()
}
