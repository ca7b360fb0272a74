//! Names the cause of each violation by what the maintainer must change, and picks the advice that fits.

use std::collections::{BTreeSet, HashMap};

use super::circumstances::{self, Circumstance, EARLY, LIVE_UNINSTALL, word};
use super::consequences;
use super::signatures::Counter;
use crate::model::history::{Id, ObjectHistory, Position};
use crate::model::{Model, list};
use crate::outcome::{Diagnosis, Severity};
use crate::rules::{Cause, Rule, Violation, Wording};

/// The diagnosis and the remedy of each violation.
pub(super) fn of(model: &Model, weighed: &[(&'static Rule, Violation, Severity)]) -> Vec<(Diagnosis, &'static str)> {
    let fired: Vec<_> = weighed.iter().map(|(rule, violation, _)| (*rule, violation)).collect();
    let leaks = fired.iter().filter(|(rule, _)| rule.id == "orphaned");
    let leaked_kinds = leaks.map(|(_, violation)| violation.object.kind.as_str()).collect();
    let mut case = Case { model, leaked_kinds, cleaned_up: HashMap::new(), counter: Counter::new(model) };
    let own: Vec<_> =
        weighed.iter().map(|(rule, violation, severity)| case.diagnose(rule, violation, *severity)).collect();
    let under_its_root = |(at, root): (usize, usize)| {
        let (Diagnosis { id, title, racy, .. }, remedy) = own[root].clone();
        (Diagnosis { id, title, racy, consequence: at != root, ..own[at].0.clone() }, remedy)
    };
    consequences::roots(model, &fired).into_iter().enumerate().map(under_its_root).collect()
}

struct Case<'m, 'a> {
    model: &'m Model<'a>,
    leaked_kinds: BTreeSet<&'m str>,
    /// By owner and checkpoint, whether the operator did any cleanup.
    cleaned_up: HashMap<(Id, Position), bool>,
    counter: Counter<'m, 'a>,
}

/// `title` with "an" in place of "a" before a kind such as Ingress.
fn with_articles(title: &str) -> String {
    let mut words: Vec<_> = title.split(' ').map(str::to_owned).collect();
    for at in 1..words.len() {
        if words[at - 1].eq_ignore_ascii_case("a") && words[at].starts_with(['A', 'E', 'I', 'O', 'o']) {
            words[at - 1].push('n');
        }
    }
    words.join(" ")
}

impl<'m, 'a> Case<'m, 'a> {
    fn diagnose(&mut self, rule: &Rule, violation: &Violation, severity: Severity) -> (Diagnosis, &'static str) {
        use Cause::*;
        let owner = self.owner(violation);
        let circumstances = circumstances::of(self.model, violation, owner);
        let cause = match violation.cause {
            // The reconcile that made it was under way, and no finalizer held the owner meanwhile.
            CameBack
                if circumstances.iter().any(|it| it.id == EARLY) && owner.is_some_and(|it| it.release().is_none()) =>
            {
                Leak
            }
            cause => cause,
        };
        // The cleanup exists, or the finalizer comes off, in other cases. So the circumstances are the cause.
        let by_circumstance = matches!(cause, Leak | LeakOrWorkForANeed | Hang)
            && !circumstances.is_empty()
            && !self.is_always_left(violation);
        let narrow = match cause {
            Leak | LeakOrWorkForANeed if by_circumstance => LeakUnderCircumstances,
            Leak | LeakOrWorkForANeed => self.missing_cleanup(rule, violation, owner),
            Hang if violation.mechanism.is_empty() => HangWithNoFinalizer,
            HangWithNoController if circumstances.iter().all(|it| it.id != LIVE_UNINSTALL) => HangAfterUninstall,
            Damage | PossibleDamage => damage(self.model, violation),
            RecreatedOnce if severity == Severity::Warning => RecreatedHarmlessly,
            cause => cause,
        };
        let Wording { id, title, remedy } = narrow.wording();
        let fill = |text: &str| self.fill(text, rule, violation, owner);
        let mut id = Vec::from_iter(id.split('/').map(|part| word(&fill(part)))).join("/");
        let mut title = fill(title);
        let mut remedy = remedy.or_else(|| remedy_by_place(rule, violation, owner?));
        let ids: BTreeSet<_> = circumstances.iter().map(|it| it.id.clone()).collect();
        if by_circumstance {
            id = format!("{id}:{}", Vec::from_iter(ids.iter().cloned()).join("+"));
            let clauses = circumstances.iter().map(|it| &*it.clause).filter(|clause| !clause.is_empty());
            title = format!("{title} when {}", Vec::from_iter(clauses).join(" and "));
            let advice = |it: &Circumstance| if cause == Hang { it.for_a_hang } else { it.for_a_leak };
            remedy = circumstances.iter().find_map(advice).or(remedy);
        }
        let diagnosis = Diagnosis {
            id,
            title: with_articles(&title),
            circumstances: ids.into_iter().chain(circumstances.iter().filter_map(|it| it.detail.clone())).collect(),
            mechanism: mechanism(rule, violation, narrow),
            signatures: self.counter.count(rule, violation, owner.map(|owner| owner.id)),
            consequence: false,
            racy: matches!(cause, RecreatedOnce | RecreatedRepeatedly | OrphanOwnedAgain | Resurrected),
        };
        (diagnosis, remedy.unwrap_or(rule.remedy))
    }

    /// Whether both lifecycles of the reference have left the same.
    fn is_always_left(&self, violation: &Violation) -> bool {
        let Some(plain) = &self.model.header().plain_lifecycle else { return false };
        let (object, names) = (self.model.signature(&violation.object), &self.model.header().names);
        match violation.cause {
            Cause::Hang => !plain.finishes && plain.leaves.contains_key(&object),
            _ if violation.entries.is_empty() => plain.finishes && plain.leaves.contains_key(&object),
            _ => violation
                .entries
                .iter()
                .all(|path| plain.leaves.contains_key(&format!("{object} {}", names.mask(path)))),
        }
    }

    fn owner(&self, violation: &Violation) -> Option<&'m ObjectHistory<'a>> {
        let model = self.model;
        let owner_of = |id: &Id| {
            let history = &model.objects[*id];
            let of_part = model.attribution.parts.get(id).map(|part| &model.objects[part.owner]);
            of_part.or(history.is_owner().then_some(history))
        };
        let current = || model.current_owner(violation.at).or_else(|| model.owners().next());
        violation.objects.iter().find_map(owner_of).or_else(current)
    }

    /// `text` from the table of causes, with its words in braces replaced.
    fn fill(&self, text: &str, rule: &Rule, violation: &Violation, owner: Option<&ObjectHistory>) -> String {
        let kind = &violation.object.kind;
        // A role and its binding are made, and forgotten, together.
        let stem = |kind: &str| kind.replace("RoleBinding", "Role");
        let kinds = self.leaked_kinds.iter().filter(|other| stem(other) == stem(kind));
        text.replace("{rule}", rule.id)
            .replace("{owner}", owner.map_or("owner", |owner| &owner.name.kind))
            .replace("{kind}", kind)
            .replace("{stem}", &stem(kind))
            .replace("{kinds}", &list(kinds).replace(", ", " and "))
            .replace("{name}", &violation.object.name)
            // This comes last, since the masked name of a finalizer may have braces of its own.
            .replace("{mechanism}", &list(&violation.mechanism))
    }

    /// Each kind takes a step of its own in cleanup, unless there is no finalizer and no cleanup at all.
    fn missing_cleanup(&mut self, rule: &Rule, violation: &Violation, owner: Option<&ObjectHistory>) -> Cause {
        let (model, at) = (self.model, violation.at);
        let has_cleanup = owner.is_none_or(|owner| {
            owner.release().is_some()
                || *self.cleaned_up.entry((owner.id, at)).or_insert_with(|| model.has_cleaned_up_after(owner, at))
        });
        let namespaces = owner.and_then(|owner| owner.name.namespace.as_ref()).zip(violation.object.namespace.as_ref());
        match rule.id {
            "external-leak" => Cause::LeakOutside,
            _ if !has_cleanup => Cause::NoCleanup,
            "residue" => Cause::LeakOfAnEntry,
            _ if namespaces.is_some_and(|(owners, own)| owners != own) => Cause::LeakInAnotherNamespace,
            _ => Cause::Leak,
        }
    }
}

/// Sorts damage by the write that should not have happened.
fn damage(model: &Model, violation: &Violation) -> Cause {
    let history = violation.objects.first().map(|id| &model.objects[*id]);
    match history.and_then(ObjectHistory::deletion).filter(|deletion| deletion.at == violation.happened) {
        None => Cause::DamageByChange,
        Some(deletion) if deletion.by_operator() || deletion.by.is_none() => Cause::Damage,
        // The garbage collector took it, with one of the owners that use it or although the operator had not made it.
        Some(_) if history.is_some_and(|it| model.attribution.parts.contains_key(&it.id)) => Cause::DamageBySharing,
        Some(_) => Cause::DamageByAdoption,
    }
}

fn mechanism(rule: &Rule, violation: &Violation, cause: Cause) -> BTreeSet<String> {
    let how = match cause {
        Cause::HangWithNoController | Cause::HangAfterUninstall => "no controller",
        Cause::CameBack => "made too late",
        Cause::LeakByOrphanDeletion => "orphan deletion",
        Cause::Damage => "deleted",
        Cause::DamageByChange | Cause::ChangeNotUndone => "changed",
        Cause::DamageBySharing => "shared",
        Cause::DamageByAdoption => "adopted",
        _ if ["orphaned", "residue"].contains(&rule.id) => "not removed",
        _ => return violation.mechanism.clone(),
    };
    [how.to_owned()].into()
}

/// The advice for a leak depends on whether an owner reference could reach it.
fn remedy_by_place(rule: &Rule, violation: &Violation, owner: &ObjectHistory) -> Option<&'static str> {
    let is_in_reach = owner.name.namespace.is_none() || owner.name.namespace == violation.object.namespace;
    (rule.id == "orphaned").then_some(if is_in_reach {
        "Give it an owner reference when you create it, so that the garbage collector removes it."
    } else {
        "It is outside its owner's namespace, so an owner reference cannot remove it. Delete it in a finalizer that is \
         saved before the object is made."
    })
}
