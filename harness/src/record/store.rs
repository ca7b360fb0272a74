//! The last seen state of every object in the cluster.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde_json::Value;

use super::kinds::KindKey;
use crate::api::Resource;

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
pub(super) struct Shelf {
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
    pub shelves: BTreeMap<KindKey, Shelf>,
}

impl Store {
    pub fn by_uid(&self, uid: &str) -> Option<&Stored> {
        self.shelves.values().find_map(|shelf| shelf.objects.get(uid))
    }

    pub fn of_kind(&self, group: &str, kind: &str) -> impl Iterator<Item = (&String, &Stored)> {
        let shelf = self.shelves.get(&(group.to_owned(), kind.to_owned()));
        shelf.into_iter().flat_map(|shelf| &shelf.objects)
    }

    pub fn resource(&self, group: &str, plural: &str) -> Option<&Resource> {
        let mut resources = self.shelves.values().map(|shelf| &shelf.resource);
        resources.find(|resource| resource.plural == plural && resource.group() == group)
    }
}
