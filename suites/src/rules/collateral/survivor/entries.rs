//! The entries in shared objects that a live owner needs, and that were taken out.

use orphanproof_harness::record::Party;

use super::Survivor;
use crate::model::attribution::{Addition, Form};
use crate::model::history::{ObjectHistory, Position, Version};
use crate::model::leaves::{is_below, leaves, outermost};
use crate::model::list;
use crate::model::names::BY_NAMESPACE;
use crate::rules::{Cause, Violation};

impl Survivor<'_, '_> {
    /// The entries that went after another owner's deletion, alone or with the object that held them.
    pub fn lost_entries(&self) -> Vec<Violation> {
        let Self { model, owner, since, at } = *self;
        let Some(ready) = owner.settled.map(|settled| settled.max(since)) else { return Vec::new() };
        let is_needed =
            |addition: &Addition| addition.at < ready && (addition.owner == Some(owner.id) || self.may_share(addition));
        let mut violations = Vec::new();
        for (id, had) in model.entries_at(ready, is_needed) {
            let holder = &model.objects[id];
            let lost = had.iter().filter(|(addition, value)| value.is_some() && self.is_lost(addition, ready));
            let (own, shared): (Vec<_>, Vec<_>) =
                lost.map(|(addition, _)| *addition).partition(|addition| addition.owner == Some(owner.id));
            let paths = |lost: &[&Addition]| list(outermost(lost.iter().map(|addition| addition.path.as_str())));
            let (cause, story) = if !own.is_empty() {
                (Cause::Damage, format!("has lost {}, which was added for the live", paths(&own)))
            } else if shared.iter().any(|addition| self.is_there(addition, at, ready)) {
                (Cause::Damage, format!("lost {}, and got it back, so it is shared with the live", paths(&shared)))
            } else if !shared.is_empty() {
                (Cause::PossibleDamage, format!("has lost {}, which may be shared with the live", paths(&shared)))
            } else {
                continue;
            };
            violations.push(Violation::on(cause, holder, at, format!("{story} {}.", owner.name)).with([owner]));
        }
        violations
    }

    /// Whether an entry was added for an earlier owner, is not particular to it, and this owner got none in its place.
    fn may_share(&self, addition: &Addition) -> bool {
        let Self { model, owner, .. } = *self;
        let Some(earlier) = addition.owner.map(|id| &model.objects[id]) else { return false };
        let holder = &model.objects[addition.object];
        let text = format!("{} {} {}", holder.name, addition.path, addition.value);
        let got_its_own = model.attribution.additions.iter().any(|other| {
            let is_alike = other.path == addition.path && model.objects[other.object].name.same_kind(&holder.name);
            other.owner == Some(owner.id) && (other.object == addition.object || is_alike)
        });
        addition.form == Form::Path
            && addition.at < owner.first().at
            && !earlier.is_delete_requested(owner.first().at)
            && !owner.ignored
            && model.mention(&text, earlier) & !model.mention(&text, owner) == 0
            && !got_its_own
    }

    fn is_lost(&self, addition: &Addition, ready: Position) -> bool {
        let Self { model, at, .. } = *self;
        let holder = &model.objects[addition.object];
        let is_there = |when| self.is_there(addition, when, ready);
        // A part that goes as a whole is reported as a whole.
        let is_part = model.attribution.parts.contains_key(&holder.id);
        let may_remove = |write: &&Version| {
            matches!(write.party(), Some(Party::Operator | Party::Collector) | None)
                && (holder.at(write.at).is_some() || !is_part)
                && !model.removed_by_harness(holder, write.at)
        };
        let mut removals = holder.versions.iter().filter(|write| (ready..at).contains(&write.at)).filter(may_remove);
        let is_changed_value = matches!(addition.form, Form::Changed(_));
        // Putting an entry back does not undo its removal, unless it has always come and gone.
        let mut earlier = holder.versions.iter().filter(|write| (addition.at..ready).contains(&write.at));
        let is_steady =
            !is_changed_value && !is_below(&addition.path, "status") && earlier.all(|write| is_there(write.at));
        // Outside a Secret, an entry that was added to a value would show.
        let is_missing = holder.at(at).is_some() && !is_there(at) && addition.form != Form::Unnamed;
        let of_owner = |other: &ObjectHistory| {
            let theirs = model.attribution.additions_to(holder.id).iter().filter(|it| it.owner == Some(other.id));
            theirs.map(|it| (it.at, it.path.clone())).collect()
        };
        ((is_missing && (!is_changed_value || holder.is("", "Secret")))
            || (is_steady && removals.any(|write| !is_there(write.at))))
            && !self.joins_a_deleted_owner(&addition.path, of_owner)
    }

    /// Whether an entry is there at `when`, where it was or in a new place. One moves when it gets a new rank or weight.
    fn is_there(&self, addition: &Addition, when: Position, ready: Position) -> bool {
        let Self { model, owner, .. } = *self;
        let entries = model.entries_at(when, |other| std::ptr::eq(other, addition));
        entries.values().flatten().any(|(_, value)| value.is_some()) || {
            let state = |when| model.objects[addition.object].at(when).map(leaves).unwrap_or_default();
            let mention = |path: &str, value: &str| model.mention(&format!("{path} {value}"), owner);
            let (own, before) = (mention(&addition.path, &addition.value), state(ready));
            let is_in_new_place = |(path, value): (&String, &String)| {
                let is_same_field = is_below(path, "status") == is_below(&addition.path, "status");
                is_same_field
                    && before.get(path) != Some(value)
                    && *path != addition.path
                    && own & !mention(path, value) == 0
            };
            own > BY_NAMESPACE && when >= ready && state(when).iter().any(is_in_new_place)
        }
    }
}
