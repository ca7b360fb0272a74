//! Says for whom the operator made each object and added each entry, and on what basis.
//!
//! The strongest basis decides. Names and timing are weak, so a control run overrules them.

mod entries;
mod objects;
mod sharing;
mod strangers;

use std::collections::BTreeMap;

pub(crate) use entries::{Addition, Form};
use strangers::Strangers;

use super::history::{Histories, Id, ObjectHistory, Position};
use super::leaves::strings;
use super::names::{BY_NAME, BY_NAMESPACE, has_word};

/// For whom something was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Subject {
    /// The installer made it, or the operator did for itself.
    Install,
    /// The operator made it for the sample's needs, or for their namespace.
    Needs,
    Owner(Id),
    /// Somebody else's resource, on a cluster that others use.
    Stranger,
    /// Either an owner or a stranger's resource.
    Ambiguous,
}

/// What shows the [`Subject`], weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Basis {
    /// The harness had last created or deleted this owner.
    Timing,
    /// It holds the owner's name and namespace.
    Name,
    /// The operator does the same with no owner.
    ControlRun,
    Uid,
    OwnerReference,
}

/// An object whose subjects are owners.
#[derive(Clone)]
pub(crate) struct Part {
    /// The owner for which it was made.
    pub owner: Id,
    pub basis: Basis,
    /// The part that it came from, or else its owner.
    pub parent: Id,
    /// Whether the operator made it, and not another controller from the operator's objects.
    pub direct: bool,
    /// Whether a retention policy keeps it, or the custom that a CRD stays once it is installed.
    pub kept_by_policy: bool,
    /// The other owners that use it too.
    pub sharers: Vec<Sharer>,
}

impl Part {
    /// Every owner that may need it.
    pub fn owners(&self) -> impl Iterator<Item = Id> {
        std::iter::once(self.owner).chain(self.sharers.iter().map(|sharer| sharer.owner))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Sharer {
    pub owner: Id,
    /// Whether its use was seen. Otherwise it only got no such object of its own.
    pub seen: bool,
}

#[derive(Default)]
pub(crate) struct Attribution {
    /// The footprint. A part's parent has a lower id than the part.
    pub parts: BTreeMap<Id, Part>,
    /// The objects whose subject is no owner of this case.
    others: BTreeMap<Id, Subject>,
    /// By object, and then in order.
    pub additions: Vec<Addition>,
}

impl Attribution {
    pub fn of(histories: &Histories) -> Self {
        let strangers = Strangers::of(histories);
        let mut attribution = Self::default();
        objects::attribute(histories, &strangers, &mut attribution);
        sharing::mark(histories, &mut attribution);
        attribution.additions = entries::additions(histories, &strangers, &attribution);
        attribution
    }

    /// `None` for what was there before, what the harness made, and what a third party made for no known reason.
    pub fn subject(&self, id: Id) -> Option<Subject> {
        self.parts.get(&id).map(|part| Subject::Owner(part.owner)).or_else(|| self.others.get(&id).copied())
    }

    pub fn is_judged(&self, id: Id) -> bool {
        !matches!(self.others.get(&id), Some(Subject::Stranger | Subject::Ambiguous))
    }

    /// The parts above one, nearest first, and then their owner.
    pub fn ancestors(&self, id: Id) -> impl Iterator<Item = Id> {
        let parent = |id: &Id| self.parts.get(id).map(|part| part.parent);
        std::iter::successors(parent(&id), parent)
    }

    /// What the operator added to one object.
    pub fn additions_to(&self, id: Id) -> &[Addition] {
        entries::of_object(&self.additions, id)
    }
}

/// What one write of the operator says about its subject.
struct Clues<'t> {
    at: Position,
    /// What tells the object or the entry from others of its kind: its name and labels, or its path and value.
    identity: &'t str,
    /// The same as it was before this write. An owner that it named already is not the reason for the write.
    before: &'t str,
    /// All that was written.
    content: &'t str,
}

impl Clues<'_> {
    /// The owner for which the write was made. `by_timing` is the one for which the operator should be working.
    fn owner(&self, histories: &Histories, by_timing: &ObjectHistory) -> (Id, Basis) {
        let owners = || histories.owners().filter(|owner| owner.first().at < self.at);
        let has_uid = |owner: &&ObjectHistory| self.content.contains(owner.uid()) && !self.before.contains(owner.uid());
        if let Some(owner) = owners().rfind(has_uid) {
            return (owner.id, Basis::Uid);
        }
        // An operator that serves one owner at a time turns to a copy that it had ignored, once the first has gone.
        let next_in_line = histories.live_owners(self.at).find(|owner| owner.ignored && owner.settled < Some(self.at));
        let by_timing = next_in_line.filter(|_| by_timing.at(self.at).is_none()).unwrap_or(by_timing);
        let mention = |owner: &ObjectHistory| {
            let mention = histories.mention(self.identity, owner);
            let is_new = mention & !histories.mention(self.before, owner) != 0;
            if is_new && mention & BY_NAME != 0 { mention } else { 0 }
        };
        // A copy of the sample may repeat the first owner's name in its spec, and so in its own objects.
        let is_quoted = |owner: &ObjectHistory| {
            strings(&by_timing.first().object["spec"]).iter().any(|text| has_word(text, &owner.name.name, &[]))
        };
        let named = owners().filter(|owner| mention(owner) > mention(by_timing) && !is_quoted(owner));
        let owner = named.max_by_key(|owner| mention(owner)).unwrap_or(by_timing);
        (owner.id, if is_named_for(histories, self.content, owner) { Basis::Name } else { Basis::Timing })
    }
}

/// Whether a text holds an owner's name and namespace, and no need has the same. A name alone occurs by chance.
fn is_named_for(histories: &Histories, text: &str, owner: &ObjectHistory) -> bool {
    let both = BY_NAME | BY_NAMESPACE;
    histories.mention(text, owner) & both == both
        && histories.created_needs().all(|need| need.name.name != owner.name.name)
}
