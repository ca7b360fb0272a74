//! The last seen state of every object in the cluster.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde_json::Value;

use super::kinds::KindKey;
use crate::kube::api::Resource;

/// An object, kept as text because that takes a tenth of the memory.
#[derive(Clone)]
pub(super) struct Stored {
    pub namespace: Option<String>,
    pub name: String,
    pub version: String,
    pub json: Arc<str>,
}

impl Stored {
    pub fn parse(&self) -> Value {
        serde_json::from_str(&self.json).unwrap_or_default()
    }
}

/// The objects of one kind, and the health of their watch.
pub(super) struct KindCache {
    pub resource: Resource,
    pub objects: HashMap<String, Stored>,
    /// The resource version up to which every change has been seen.
    pub seen: u64,
    pub listed: bool,
    pub trouble: Option<String>,
    /// Whether its resource versions can be compared with those of other kinds.
    pub shares_clock: bool,
}

#[derive(Default)]
pub(super) struct Store {
    pub caches: BTreeMap<KindKey, KindCache>,
}

impl Store {
    pub fn by_uid(&self, uid: &str) -> Option<&Stored> {
        self.caches.values().find_map(|cache| cache.objects.get(uid))
    }

    pub fn of_kind(&self, group: &str, kind: &str) -> impl Iterator<Item = (&String, &Stored)> {
        let cache = self.caches.get(&(group.to_owned(), kind.to_owned()));
        cache.into_iter().flat_map(|cache| &cache.objects)
    }

    pub fn resource(&self, group: &str, plural: &str) -> Option<&Resource> {
        let mut resources = self.caches.values().map(|cache| &cache.resource);
        resources.find(|resource| resource.plural == plural && resource.group() == group)
    }
}
