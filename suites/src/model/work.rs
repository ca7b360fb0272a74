//! How much the operator has done for an owner, and at what pace. Cases wait for what their reference got.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use orphanproof_harness::kube::object::Object;
use orphanproof_harness::record::Party;

use super::Model;
use super::classify::{Class, own_finalizers};
use super::history::{ObjectHistory, Position};
use super::leaves::{is_below, leaves};
use crate::journal::{Step, What};

/// The operator's work for one owner.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Work {
    /// How many objects of each kind it wrote, and how many entries, pieces of metadata and resources outside it added.
    pub counts: BTreeMap<String, usize>,
    /// From the owner's creation to the last of them.
    pub took: Duration,
    /// The words that the owner's status ended with. See [`Model::status_words`].
    pub status: BTreeSet<String>,
}

impl Work {
    pub fn covers(&self, other: &Self) -> bool {
        has_as_many(&self.counts, &other.counts) && self.status.is_superset(&other.status)
    }

    /// What two owners both got, in the time of the slower.
    pub fn in_common(self, other: Self) -> Self {
        let (took, status) = (self.took.max(other.took), &self.status & &other.status);
        Self { counts: common_counts(self.counts, &other.counts), took, status }
    }
}

type Counts = BTreeMap<String, usize>;

pub(crate) fn has_as_many(have: &Counts, wanted: &Counts) -> bool {
    wanted.iter().all(|(kind, count)| have.get(kind).unwrap_or(&0) >= count)
}

pub(crate) fn common_counts(one: Counts, other: &Counts) -> Counts {
    one.into_iter().filter_map(|(kind, count)| other.get(&kind).map(|other| (kind, count.min(*other)))).collect()
}

/// Where the operator gave an object each finalizer, owner reference and label, on which its cleanup may depend.
fn marks_added<'h>(history: &'h ObjectHistory) -> impl Iterator<Item = Position> + 'h {
    let mut seen = BTreeSet::new();
    history.versions.iter().flat_map(move |version| {
        let object = version.object;
        let finalizers = own_finalizers(object).into_iter().map(|finalizer| ("finalizer", finalizer));
        let owners = object.owner_references().iter().map(|reference| ("owner", reference.text("/uid")));
        let labels = object["metadata"]["labels"].as_object().into_iter().flatten().map(|(key, _)| ("label", &**key));
        let added = finalizers.chain(owners).chain(labels).filter(|mark| seen.insert(*mark)).count();
        std::iter::repeat_n(version.at, if version.by_operator() { added } else { 0 })
    })
}

impl Model<'_> {
    pub fn work_for(&self, owner: &ObjectHistory) -> Work {
        let created = owner.first().at;
        let mut items: Vec<(String, Position)> = Vec::new();
        for (history, _) in self.footprint().filter(|(history, _)| history.class != Class::Lease) {
            let written = history.versions.iter().find(|version| version.at > created && version.by_operator());
            items.extend(written.map(|version| (history.name.kind.clone(), version.at)));
            let marked = marks_added(history).filter(|at| *at > created);
            items.extend(marked.map(|at| (format!("metadata of {}", history.name.kind), at)));
        }
        let mut seen = BTreeSet::new();
        for addition in self.attribution.additions.iter().filter(|addition| addition.owner == Some(owner.id)) {
            // What a part holds counts as an entry only once it is shared, which depends on the case.
            if !self.attribution.parts.contains_key(&addition.object) && seen.insert((addition.object, &addition.path))
            {
                items.push((format!("entry in {}", self.objects[addition.object].name.kind), addition.at));
            }
        }
        let finalized = owner.versions.iter().find(|version| !own_finalizers(version.object).is_empty());
        items.extend(finalized.map(|version| ("finalizer".to_owned(), version.at)));
        let probed = self.steps.iter().rfind(|(_, step)| matches!(step, Step::Probed { .. })).map_or(0, |(at, _)| *at);
        items.extend(self.listed_since(created).iter().map(|_| ("outside".to_owned(), probed)));
        let last = items.iter().map(|(_, at)| *at).max().unwrap_or(created);
        let (took, status) = (self.time_between(created, last), self.status_words(owner));
        let mut work = Work { counts: Counts::new(), took, status };
        items.into_iter().for_each(|(kind, _)| *work.counts.entry(kind).or_default() += 1);
        work
    }

    /// Each path of an owner's status with its value, if that has no digit. Such a value is one of few, as a phase or
    /// a reason is, while times, counts and addresses differ from owner to owner.
    pub fn status_words(&self, owner: &ObjectHistory) -> BTreeSet<String> {
        let status = owner.at(self.end()).map(leaves).unwrap_or_default().into_iter();
        let fields = status.filter(|(path, _)| is_below(path, "status"));
        let fields = fields.map(|(path, value)| self.mask_owners(&format!("{path}={value}")));
        fields.filter(|field| !field.contains(|c: char| c.is_ascii_digit())).collect()
    }

    /// The signatures of the objects that the operator has made for owners, and of the entries that it has added for them.
    pub fn forms_made(&self) -> BTreeSet<String> {
        let objects =
            self.footprint().filter(|(_, part)| part.direct).map(|(history, _)| self.signature(&history.name));
        let entries = self.attribution.additions.iter().filter(|addition| addition.owner.is_some());
        objects.chain(entries.map(|addition| self.entry_signature(addition))).collect()
    }

    pub fn time_between(&self, from: Position, to: Position) -> Duration {
        Duration::from_millis(self.millis_at(to).saturating_sub(self.millis_at(from)))
    }

    /// The time from the start of a span to the operator's first write in it.
    pub fn reaction_to(&self, span: Range<Position>) -> Duration {
        let writes =
            self.objects.iter().filter(|history| history.class != Class::Lease).flat_map(|history| &history.versions);
        let first = writes.filter(|write| span.contains(&write.at) && write.by_operator()).map(|write| write.at).min();
        self.time_between(span.start, first.unwrap_or(span.start))
    }

    /// The longest time in a span that passed with no write before one of the operator's.
    pub fn longest_pause(&self, span: Range<Position>) -> Duration {
        let entries = self.journal.entries[span].iter().filter(|it| matches!(it.what, What::Step(_) | What::Change(_)));
        let by_operator = |what: &What| matches!(what, What::Change(change) if change.by.as_ref().is_some_and(|by| by.party == Party::Operator));
        let pauses = entries.clone().zip(entries.skip(1)).filter(|(_, next)| by_operator(&next.what));
        Duration::from_millis(pauses.map(|(last, next)| next.at_ms - last.at_ms).max().unwrap_or_default())
    }

    /// Whether the operator copies an object, or adds an entry, to namespaces that have nothing to do with the owner.
    pub fn writes_to_every_namespace(&self) -> bool {
        let objects = self.footprint().filter(|(_, part)| part.direct).filter_map(|(history, part)| {
            Some(((part.owner, &history.name.kind, &history.name.name), history.name.namespace.as_ref()?))
        });
        let entries = self.attribution.additions.iter().filter_map(|addition| {
            let name = &self.objects[addition.object].name;
            let namespace = name.namespace.as_ref().or((name.kind == "Namespace").then_some(&name.name))?;
            Some(((addition.owner?, &name.kind, &addition.path), namespace))
        });
        let mut namespaces: BTreeMap<_, BTreeSet<&String>> = BTreeMap::new();
        objects.chain(entries).for_each(|(what, namespace)| _ = namespaces.entry(what).or_default().insert(namespace));
        namespaces.values().any(|all| all.len() > 2 || (all.len() == 2 && all.iter().any(|name| *name == "default")))
    }

    /// By kind, how many objects that the operator made are live at `at`. Each other kind of trace counts once.
    pub fn kinds_at(&self, at: Position) -> BTreeMap<String, usize> {
        let parts = self.footprint().filter(|(_, part)| part.direct).map(|(history, _)| history);
        let mut kinds = BTreeMap::new();
        for history in parts.filter(|history| history.is_live(at) && history.class != Class::RunsOnce) {
            *kinds.entry(history.name.kind.clone()).or_default() += 1;
        }
        let entries = self.entries_at(at, |addition| {
            !self.attribution.parts.contains_key(&addition.object)
                && self.names_an_owner(&format!("{} {}", addition.path, addition.value))
        });
        let entries = entries.into_iter().filter(|(_, entries)| entries.iter().any(|(_, value)| value.is_some()));
        let entries = entries.map(|(id, _)| format!("entry in {}", self.objects[id].name));
        let owners = self.live_owners(at).filter_map(|owner| owner.at(at));
        let finalizers = owners.flat_map(own_finalizers).map(|finalizer| format!("finalizer {finalizer}"));
        let outside = (!self.external(at).is_empty()).then(|| "resources outside the cluster".to_owned());
        kinds.extend(entries.chain(finalizers).chain(outside).map(|trace| (trace, 1)));
        kinds
    }

    /// The kinds of which there are fewer objects at `at` than `wanted`.
    pub fn missing_kinds<'k>(&self, wanted: &'k BTreeMap<String, usize>, at: Position) -> Vec<&'k String> {
        let have = self.kinds_at(at);
        let missing = wanted.iter().filter(|(kind, count)| have.get(*kind).is_none_or(|have| have < count));
        missing.map(|(kind, _)| kind).collect()
    }
}

#[cfg(test)]
mod tests {
    use orphanproof_harness::record::Party::{Kubernetes, Operator};
    use serde_json::{Value, json};

    use super::*;
    use crate::verdict::tests::{Story, object};

    #[rstest::rstest]
    #[case::a_finalizer(Operator, json!({"finalizers": ["example.com/keep"]}), true)]
    #[case::a_label(Operator, json!({"labels": {"app": "web"}}), true)]
    #[case::a_timestamp(Operator, json!({"annotations": {"checked": "12:00"}}), false)]
    #[case::a_label_of_kubernetes(Kubernetes, json!({"labels": {"app": "web"}}), false)]
    fn late_metadata_on_a_dependent_is_work(#[case] by: Party, #[case] metadata: Value, #[case] is_work: bool) {
        let work = |story: &Story| {
            let model = Model::of(&story.journal);
            model.work_for(model.owners().next().unwrap())
        };
        let mut story = Story::new();
        let web = story.finalized_owner("ns/web");
        let settings = story.create_under(Operator, web, object("ConfigMap", "ns/web"));
        let early = work(&story);
        story.edit(by, settings, json!({"metadata": metadata}));
        assert_eq!(!early.covers(&work(&story)), is_work);
    }
}
