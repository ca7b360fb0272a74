//! Names the cause of each violation by what the maintainer must change, and picks the advice that fits.

use std::collections::{BTreeSet, HashMap};

use super::circumstances::{self, Circumstance, EARLY, LIVE_UNINSTALL, word};
use super::consequences;
use super::harm::Harm;
use super::signatures::Counter;
use crate::model::history::{Id, ObjectHistory, Position};
use crate::model::{Model, list};
use crate::outcome::{Diagnosis, Severity};
use crate::rules::{Cause, Rule, Violation};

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

/// The parts of a cause's id, and its title.
type Named = (Vec<String>, String);

fn named<const N: usize>(parts: [&str; N], title: String) -> Named {
    (parts.map(word).into(), title)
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
        let (mut parts, mut title) = self.name(rule, violation, cause, owner, by_circumstance);
        let mut remedy = cause.remedy().or_else(|| self.remedy(rule, violation, owner));
        let kind = &violation.object.kind;
        if cause == HangWithNoController && circumstances.iter().all(|it| it.id != LIVE_UNINSTALL) {
            (parts, title) = named(
                [rule.id, "uninstall", kind],
                format!("The uninstall leaves a {kind} with a finalizer and no controller"),
            );
            remedy = Some("Delete it, and wait until it is gone, before the controller goes, as in a pre-delete hook.");
        } else if cause == RecreatedOnce && severity == Severity::Warning {
            title = "A reconcile makes a dependent again, once, while its owner is being deleted".to_owned();
            remedy = Some(
                "If the reconciler returns early when the owner has a deletion timestamp, this one was already under \
                 way. That is harmless as long as the dependent goes with its owner, as it did here.",
            );
        }
        let ids: BTreeSet<_> = circumstances.iter().map(|it| it.id.clone()).collect();
        let mut id = parts.join("/");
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
            mechanism: self.mechanism(rule, violation, cause),
            signatures: self.counter.count(rule, violation, owner.map(|owner| owner.id)),
            consequence: false,
            racy: matches!(cause, RecreatedOnce | RecreatedRepeatedly | OrphanOwnedAgain | Resurrected),
        };
        (diagnosis, remedy.unwrap_or(rule.remedy))
    }

    fn mechanism(&self, rule: &Rule, violation: &Violation, cause: Cause) -> BTreeSet<String> {
        let how = match cause {
            Cause::HangWithNoController => "no controller",
            Cause::CameBack => "made too late",
            Cause::LeakByOrphanDeletion => "orphan deletion",
            Cause::Damage | Cause::PossibleDamage => self.harm(violation).word(),
            _ if ["orphaned", "residue"].contains(&rule.id) => "not removed",
            _ => return violation.mechanism.clone(),
        };
        [how.to_owned()].into()
    }

    /// Whether an unreported plain lifecycle, as a trace or an experiment is, has left the same.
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

    fn name(
        &mut self,
        rule: &Rule,
        violation: &Violation,
        cause: Cause,
        owner: Option<&ObjectHistory>,
        by_circumstance: bool,
    ) -> Named {
        use Cause::*;
        let (kind, mechanism) = (violation.object.kind.as_str(), &*list(&violation.mechanism));
        let of = owner.map_or("owner", |owner| owner.name.kind.as_str());
        let by_kind = |what: &str, title: String| named([rule.id, what, kind], title);
        let once = |what: &str, title: &str| named([rule.id, what], title.to_owned());
        match cause {
            Leak | LeakOrWorkForANeed if by_circumstance => {
                named(["orphaned", of], format!("The cleanup of a {of} is incomplete"))
            }
            Leak | LeakOrWorkForANeed => self.missing_cleanup(rule, violation, owner),
            LeakBelowANeed => by_kind("below-a-need", format!("A {kind} that is made for a {of} stays with a need")),
            LeakAfterUninstall | EntryAfterUninstall => {
                named(["orphaned", "uninstall"], "The uninstall leaves what the operator made for itself".to_owned())
            }
            LeakByOrphanDeletion => by_kind("orphan-deletion", format!("The operator's own delete orphans a {kind}")),
            LeakAcrossVersions => named(
                [rule.id, of, "other-release"],
                format!("One release does not clean up what another made for a {of}"),
            ),
            CameBack => {
                named(["orphaned", of, "too-late"], format!("The operator still works for a {of} that is gone"))
            }
            LeakAfterRestore => named(
                [rule.id, of, "restore"],
                format!("The operator does not adopt the restored dependents of a {of}"),
            ),
            LeakOfANeed => by_kind("of-a-need", format!("A {kind} that is made for a need outlives it")),
            SurplusAfterChange => {
                named([rule.id, of, kind], format!("A changed {of} keeps a {kind} that it no longer needs"))
            }
            SurplusAfterUpgrade => {
                named([rule.id, of, kind, "upgrade"], format!("An upgraded {of} keeps the previous release's {kind}"))
            }
            SurplusAfterDowngrade => {
                named([rule.id, of, "downgrade"], format!("After a rollback, a {of} keeps what this release made"))
            }
            Duplicate => by_kind("duplicate", format!("A stale cache makes the operator create a {kind} twice")),
            DamageAtUnmadeName => {
                by_kind("unmade", format!("The operator deletes a user's {kind} at a name that it never creates"))
            }
            TakenOverByName => named(
                [rule.id, of, "name-collision"],
                format!("The operator takes over a user's object that has the name of a {of}'s dependent"),
            ),
            KeptByRetentionPolicy => by_kind("policy", format!("A retention policy keeps a {kind}")),
            UnattributedSurvivor => by_kind("third-party", format!("A {kind} that another controller made stays")),
            Bookkeeping => by_kind("bookkeeping", format!("A time, a count or a checksum in a {kind} stays changed")),
            Hang if mechanism.is_empty() => named([rule.id, kind], format!("A {kind} never finishes terminating")),
            Hang => named([rule.id, mechanism], format!("The finalizer {mechanism} is never removed")),
            HangBelowCrd => by_kind("below-crd", format!("A {kind} keeps its finalizer, and so blocks its CRD")),
            HangAcrossVersions => named(
                [rule.id, mechanism, "other-release"],
                format!("One release adds the finalizer {mechanism}, and another ignores it"),
            ),
            HangWithNoController => {
                once("live-uninstall", "An uninstall with live owners leaves no controller to remove their finalizers")
            }
            ReleasedBeforeCrd | ReleasedBeforeDependent => {
                named([rule.id, of, kind], format!("The operator releases a {of} before its {kind} is gone"))
            }
            InvalidOwnerReference => named([rule.id, of, kind], format!("A {kind} has an invalid owner reference")),
            Damage | PossibleDamage => {
                let harm = self.harm(violation);
                by_kind(harm.word(), harm.title(kind))
            }
            RemovedByUninstall => once("uninstall", "The uninstall deletes users' objects"),
            RemovedWithCrd => once("crd", "The uninstall deletes the CRDs, and with them every owner"),
            DataLostInSwitch => by_kind("other-release", format!("A change of release deletes a live {of}'s {kind}")),
            LostInRollout => by_kind("rollout", format!("A rollout leaves the operator without its own {kind}")),
            RecreatedOnce | RecreatedRepeatedly | OrphanOwnedAgain => {
                named(["recreated", of], format!("The operator goes on reconciling a {of} that is being deleted"))
            }
            Resurrected => named([rule.id, kind], format!("The operator creates a deleted {kind} again")),
            OrphanDeletedOnPurpose => named(
                [rule.id, of, "orphan"],
                format!("The operator deletes what an orphan deletion of a {of} should keep"),
            ),
            FinalizerLostInOutage => {
                by_kind("outage", format!("A {kind} loses its finalizer while the controller is down"))
            }
            DamageOutside | PossibleDamageOutside => {
                named([rule.id, of, "outside"], format!("The cleanup of a {of} deletes too much outside the cluster"))
            }
            RequestDenied => {
                named([rule.id, mechanism], format!("The operator is not allowed to {mechanism} in cleanup"))
            }
            FinalizerStripped => by_kind("removed", format!("The operator removes others' finalizers from a {kind}")),
            FinalizerOverwritten => once("overwritten", "The operator's updates erase others' finalizers"),
            ControllerExited => named([rule.id, &violation.object.name], "The controller exits by itself".to_owned()),
            ClusterUnhealthy => once("uninstall", "The uninstall leaves the cluster unhealthy"),
            PromiseUnmet => by_kind("promise", format!("A {kind} does not do what its sample promises")),
            SuccessorIncomplete => {
                by_kind("successor", format!("A {kind} that takes a deleted one's name does not get its dependents"))
            }
        }
    }

    /// Each kind takes a step of its own in cleanup, unless there is no finalizer and no cleanup at all.
    fn missing_cleanup(&mut self, rule: &Rule, violation: &Violation, owner: Option<&ObjectHistory>) -> Named {
        let (model, kind, at) = (self.model, violation.object.kind.as_str(), violation.at);
        let of = owner.map_or("owner", |owner| owner.name.kind.as_str());
        let has_cleanup = owner.is_none_or(|owner| {
            owner.release().is_some()
                || *self.cleaned_up.entry((owner.id, at)).or_insert_with(|| model.has_cleaned_up_after(owner, at))
        });
        match rule.id {
            "external-leak" => {
                named([rule.id, of], format!("The cleanup of a {of} leaves resources outside the cluster"))
            }
            _ if !has_cleanup => {
                named(["orphaned", of, "no-cleanup"], format!("Nothing cleans up after a deleted {of}"))
            }
            "residue" => {
                named([rule.id, of, kind], format!("The cleanup of a {of} leaves its entry in a shared {kind}"))
            }
            _ if owner.is_some_and(|it| {
                it.name.namespace.as_ref().zip(violation.object.namespace.as_ref()).is_some_and(|(a, b)| a != b)
            }) =>
            {
                named(
                    [rule.id, of, kind, "other-namespace"],
                    format!("The cleanup of a {of} leaves its {kind} in another namespace behind"),
                )
            }
            _ => {
                // A role and its binding are made, and forgotten, together.
                let stem = |kind: &str| kind.replace("RoleBinding", "Role");
                let kinds = self.leaked_kinds.iter().filter(|other| stem(other) == stem(kind));
                let kinds = list(kinds).replace(", ", " and ");
                named([rule.id, of, &stem(kind)], format!("The cleanup of a {of} leaves its {kinds} behind"))
            }
        }
    }

    fn harm(&self, violation: &Violation) -> Harm {
        Harm::of(self.model, violation)
    }

    /// Advice that depends on where the object is, or on how it was harmed.
    fn remedy(&self, rule: &Rule, violation: &Violation, owner: Option<&ObjectHistory>) -> Option<&'static str> {
        let owner = &owner?.name;
        Some(match rule.id {
            "orphaned" if owner.namespace.is_none() || owner.namespace == violation.object.namespace => {
                "Give it an owner reference when you create it, so that the garbage collector removes it."
            }
            "orphaned" => {
                "It is outside its owner's namespace, so an owner reference cannot remove it. Delete it in a finalizer \
                 that is saved before the object is made."
            }
            "collateral" => self.harm(violation).remedy(),
            _ => return None,
        })
    }
}
