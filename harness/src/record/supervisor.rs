//! Keeps one watch running for each kind, as CRDs and APIServices come and go.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use tokio_util::task::AbortOnDropHandle;

use super::kinds::{self, Discovery, KindKey, Unwatched, custom_kind, key_of};
use super::store::KindCache;
use super::{Shared, watch};
use crate::Result;
use crate::kube::api::Resource;
use crate::kube::object::Object;

#[derive(Default)]
pub(super) struct Supervisor {
    /// Each watch, with the UID of its CRD: a CRD that is made again starts from nothing.
    watches: BTreeMap<KindKey, (Resource, String, AbortOnDropHandle<()>)>,
    /// By UID and resource version, the kind of each CRD, so that none is parsed twice.
    custom: HashMap<String, (String, Option<Resource>)>,
    /// Groups that are, or were, a CRD's. Discovery lags behind their CRDs in both directions.
    custom_kinds: HashSet<KindKey>,
}

impl Supervisor {
    /// Returns what cannot be watched.
    pub async fn refresh(&mut self, shared: &Arc<Shared>) -> Result<Unwatched> {
        shared.state.lock().kinds_changed = false;
        let Discovery { kinds: discovered, mut unwatched } = kinds::discover(&shared.api).await?;

        let mut state = shared.state.lock();
        let mut wanted = BTreeMap::new();
        for (uid, crd) in state.store.of_kind("apiextensions.k8s.io", "CustomResourceDefinition") {
            if self.custom.get(uid).is_none_or(|(version, _)| *version != crd.version) {
                self.custom.insert(uid.clone(), (crd.version.clone(), custom_kind(&crd.parse())));
            }
            if let Some((_, Some(resource))) = self.custom.get(uid) {
                self.custom_kinds.insert(key_of(resource));
                wanted.insert(key_of(resource), (resource.clone(), uid.clone()));
            }
        }
        // A CRD that is being deleted loses verbs, and one version of a kind may lack what another has.
        unwatched
            .kinds
            .retain(|kind| !self.custom_kinds.contains(&key_of(kind)) && !discovered.contains_key(&key_of(kind)));
        let built_in = discovered.into_iter().filter(|(key, _)| !self.custom_kinds.contains(key));
        wanted.extend(built_in.map(|(key, resource)| (key, (resource, String::new()))));
        wanted.retain(|key, _| !kinds::is_ignored(key));
        let services = state.store.of_kind("apiregistration.k8s.io", "APIService").map(|(_, s)| s.parse());
        let aggregated: HashSet<_> = services
            .filter(|service| service["spec"]["service"].is_object())
            .map(|service| service.text("/spec/group").to_owned())
            .collect();

        self.watches.retain(|key, (resource, crd, _)| match wanted.get(key) {
            Some((wanted, wanted_crd)) if wanted_crd == crd || crd.is_empty() => {
                wanted_crd.clone_into(crd);
                wanted == resource
            }
            // The objects of an API that has stopped answering are not known to be gone.
            None if aggregated.contains(&key.0) => true,
            _ => {
                state.forget_missing(key, |_| false);
                state.store.caches.remove(key);
                false
            }
        });
        for (key, (resource, crd)) in wanted {
            let cache = state.store.caches.entry(key.clone()).or_insert_with(|| KindCache {
                resource: resource.clone(),
                objects: HashMap::new(),
                seen: 0,
                listed: false,
                trouble: None,
                shares_clock: true,
            });
            cache.shares_clock = !aggregated.contains(&key.0);
            if let Entry::Vacant(place) = self.watches.entry(key) {
                cache.resource = resource.clone();
                cache.listed = false;
                let task = tokio::spawn(watch::follow(Arc::clone(shared), resource.clone()));
                place.insert((resource, crd, AbortOnDropHandle::new(task)));
            }
        }
        drop(state);
        shared.news.send_replace(());
        Ok(unwatched)
    }
}
