//! The variants of a scenario, and the fault points that they come from, as plain values.

mod releases;
mod sites;
mod stop;
mod trace;

pub(crate) use releases::{CURRENT, SampleKey, samples_of, version_of};
pub(crate) use sites::{DerivedChange, UsedName, pauses, speaks_of_pausing};
pub use stop::Stop;
pub(crate) use trace::{Phase, Point, Target, Trace, Written};

/// A scenario's variants for one sample, or the reason for which it has none.
pub(crate) type Variants = Result<Vec<Variant>, Stop>;

/// What a case expects to find on the cluster.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Start {
    /// The release under test.
    #[default]
    Installed,
    /// The same, freshly installed, so that nothing is left of what it made for earlier cases' needs.
    Fresh,
    /// This previous release, freshly installed.
    Previous(usize),
    /// No trace of the operator.
    Bare,
}

impl Start {
    /// An install of this release that has seen no case.
    pub fn on(release: usize) -> Self {
        if release == CURRENT { Self::Fresh } else { Self::Previous(release) }
    }

    pub fn release(self) -> usize {
        if let Self::Previous(release) = self { release } else { CURRENT }
    }
}

/// Which way a script goes. It is displayed as a case's id calls it.
#[derive(Clone, Copy, Debug, Default, PartialEq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Way {
    #[default]
    #[strum(to_string = "")]
    Only,
    /// The second plain lifecycle of a reference.
    Second,
    /// The plain lifecycles of a previous release.
    Alone,
    AloneSecond,
    /// The owner lives for all of `timeouts.lateWork`.
    LongLived,
    /// Its footprint must stay gone for as long.
    StaysGone,
    /// The controllers run when the owner is deleted.
    Up,
    /// They are down at that moment.
    Down,
    /// They have come back from a crash by then.
    Back,
    /// The crash comes just before the next write, and not just after the last.
    Late,
    LateDown,
    LateBack,
    /// The owner lives through a change of version.
    Live,
    RoundTrip,
    /// The owners are deleted before the uninstall.
    Clean,
    LiveOwners,
    Conflict,
    Error,
    LostReply,
    AtOnce,
    NeverReady,
    /// The foreign finalizer comes before the operator's.
    Before,
    After,
    Dependents,
    Instances,
    /// A kind of dependent can never be created.
    Refused,
    /// The needs are deleted together with the owner.
    Together,
    /// The owner is deleted before the operator has seen a dependent that it created.
    Unseen,
    /// The operator's cache catches up in the middle of a reconcile.
    Midway,
    /// The operator does not see the owner's deletion.
    Deletion,
    BackInTime,
    /// The controllers are rolled.
    Restart,
    HandOver,
    /// The siblings go in the reverse order of their creation.
    NewestFirst,
    /// There is a bystander of each kind that the operator may delete.
    EveryKind,
}

/// What a case is for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Purpose {
    /// It reads the references of its sample, and so waits for them.
    #[default]
    Ordinary,
    /// It is one of the two plain lifecycles of a reference.
    Reference,
    /// It spends `timeouts.lateWork` on delayed work. It waits for no case, and no case waits for it.
    LateWork,
}

/// One case of a scenario.
#[derive(Clone, Debug, Default)]
pub(crate) struct Variant {
    /// The end of the case's id; empty for a scenario's only case.
    pub name: String,
    pub way: Way,
    /// Which change, need or target the case is about.
    pub subject: String,
    pub point: Option<Point>,
    pub used_name: Option<UsedName>,
    pub derived: Option<DerivedChange>,
    /// A line for the report about the cases that were left out.
    pub note: Option<String>,
    pub start: Start,
    /// For one of many objects of the footprint: what identical ones have in common. Only the first of them is run,
    /// and `maxPoints` caps the rest.
    pub target_form: Option<String>,
    pub purpose: Purpose,
    /// For a plain lifecycle: whether scenarios of this run take their cases from the operator's requests in it.
    pub is_traced: bool,
    /// Whether the operator gets a whole deadline to try a failed write again, before it is nudged.
    pub awaits_own_retry: bool,
}

impl Variant {
    pub fn of(way: Way) -> Self {
        Self { name: way.to_string(), way, ..Self::default() }
    }

    pub fn about(subject: &str) -> Self {
        Self { name: subject.to_owned(), subject: subject.to_owned(), ..Self::default() }
    }

    pub fn at(point: &Point, way: Way) -> Self {
        let name = if way == Way::Only { point.id() } else { format!("{}-{way}", point.id()) };
        Self { name, way, point: Some(point.clone()), ..Self::default() }
    }

    pub fn with_change(change: &DerivedChange) -> Self {
        let name = format!("derived-{}", change.name);
        Self { derived: Some(change.clone()), target_form: Some(name.clone()), ..Self::about(&name) }
    }

    /// Whether the case injects its fault in this phase.
    pub fn is_in(&self, phase: Phase) -> bool {
        self.point.as_ref().is_some_and(|point| point.phase == phase)
    }
}

/// `variants` or, if there is none, the reason for which the scenario cannot apply.
pub(crate) fn unless_empty(variants: impl IntoIterator<Item = Variant>, reason: &str) -> Variants {
    Some(Vec::from_iter(variants))
        .filter(|variants| !variants.is_empty())
        .ok_or_else(|| Stop::Inapplicable(reason.to_owned()))
}

/// `text` as part of a case's id: lower-case words joined by `-`.
pub(crate) fn slug(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").to_ascii_lowercase()
}
