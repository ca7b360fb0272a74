//! Random lifecycles, for the property tests.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

pub(crate) fn seeded() -> ProptestConfig {
    ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() }
}

/// Something that the operator does for each owner.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Deed {
    /// An object with no reference; or with one to the owner, and a child that Kubernetes makes.
    Object {
        kind: &'static str,
        owned: bool,
    },
    Entry,
}

/// Owners are made one by one, and then deleted one by one.
#[derive(Clone, Debug)]
pub(crate) struct Plot {
    pub audited: bool,
    pub finalizer: bool,
    pub owners: usize,
    /// Each with the number of the owner, if there is one, for which it is never undone.
    pub deeds: Vec<(Deed, Option<usize>)>,
}

pub(crate) fn any_plot() -> impl Strategy<Value = Plot> {
    let kind =
        prop::sample::select(&["ClusterRole", "Secret", "Deployment", "Service", "Lease", "Sprocket", "Job"][..]);
    let deed = prop_oneof![3 => (kind, any::<bool>()).prop_map(|(kind, owned)| Deed::Object { kind, owned }), 1 => Just(Deed::Entry)];
    (any::<bool>(), any::<bool>(), 1..=3_usize).prop_flat_map(move |(audited, finalizer, owners)| {
        prop::collection::vec((deed.clone(), prop::option::weighted(0.2, 0..owners)), 1..6)
            .prop_map(move |deeds| Plot { audited, finalizer, owners, deeds })
    })
}

impl Plot {
    pub fn leaks(&self) -> usize {
        self.deeds.iter().filter(|(_, left_for)| left_for.is_some()).count()
    }

    pub fn story(&self) -> Story {
        let mut story = if self.audited { Story::new() } else { Story::on_existing_cluster() };
        let mut owners = Vec::new();
        let tables: Vec<_> =
            (0..self.deeds.len()).map(|n| story.existing(object("ConfigMap", &format!("system/t{n}")))).collect();
        for (number, name) in ["ns/web", "ns/web-b2", "ns-b2/web"].into_iter().take(self.owners).enumerate() {
            let owner = if self.finalizer { story.finalized_owner(name) } else { story.owner(name) };
            let namespace = story[owner].text("/metadata/namespace").to_owned();
            let mut made = Vec::new();
            for (index, (deed, _)) in self.deeds.iter().enumerate() {
                let hashed = format!("d{index}-{number}f8e7d");
                let inside = format!("{namespace}/{hashed}");
                made.push(match *deed {
                    Deed::Object { kind: "ClusterRole", .. } => {
                        vec![story.create(Operator, object("ClusterRole", &hashed))]
                    }
                    Deed::Object { kind, owned: false } => vec![story.create(Operator, object(kind, &inside))],
                    Deed::Object { kind, owned: true } => {
                        let root = story.create_under(Operator, owner, object(kind, &inside));
                        vec![root, story.create_under(Kubernetes, root, object("Pod", &inside))]
                    }
                    Deed::Entry => {
                        story.edit(Operator, tables[index], json!({"data": {number.to_string(): "taken"}}));
                        Vec::new()
                    }
                });
            }
            story.ready(owner);
            owners.push((owner, made));
        }
        for (number, (owner, made)) in owners.into_iter().enumerate() {
            story.request_delete(owner);
            for (index, (deed, _)) in self.deeds.iter().enumerate().filter(|(_, (_, left))| *left != Some(number)) {
                made[index].iter().for_each(|object| story.delete(Operator, *object));
                if matches!(deed, Deed::Entry) {
                    story.edit(Operator, tables[index], json!({"data": {number.to_string(): null}}));
                }
            }
            if self.finalizer {
                story.release(owner);
            }
            story.checkpoint();
        }
        story
    }
}
