//! Proves that the watches have missed nothing, by listing afresh each kind that may have changed.

use std::collections::HashMap;
use std::time::Duration;

use futures::StreamExt;

use super::Recorder;
use super::kinds::{Unwatched, is_recorded, key_of};
use super::store::KindCache;
use crate::kube::api::{ApiResult, Query, Resource};
use crate::kube::object::Object;
use crate::{Error, Result};

/// How long a watch may lag behind a list.
const CATCH_UP: Duration = Duration::from_secs(20);

/// One kind, as a list showed it.
struct Count {
    version: u64,
    objects: HashMap<String, u64>,
}

impl Count {
    /// Whether the watch has seen all that the list did. It may have seen more.
    fn is_covered_by(&self, cache: &KindCache) -> bool {
        let number = |uid: &String| cache.objects.get(uid).map(|o| o.version.parse().unwrap_or_default());
        let all_seen =
            || self.objects.iter().all(|(uid, version)| number(uid).is_some_and(|seen: u64| seen >= *version));
        let none_stale = || cache.objects.keys().all(|uid| self.objects.contains_key(uid));
        cache.listed && ((self.version > 0 && cache.seen >= self.version) || (all_seen() && none_stale()))
    }
}

impl Recorder {
    /// Waits until the recorder has seen every change made before this call.
    ///
    /// A kind that cannot be listed, or whose watch does not catch up, is a gap on the tape.
    pub async fn sync_watches(&self) -> Result<()> {
        self.catch_up().await.map(drop)
    }

    /// Syncs the watches, and returns the gaps of the watches that are still behind.
    pub(super) async fn catch_up(&self) -> Result<Vec<String>> {
        self.read_audit().await?;
        let written = std::mem::take(&mut self.shared.state.lock().written);
        let is_unsure = |cache: &KindCache| {
            // An aggregated API has storage of its own, which changes with no request.
            let is_followed = self.is_audited() && cache.shares_clock && cache.listed && cache.trouble.is_none();
            !is_followed || written.contains(&format!("{}.{}", cache.resource.plural, cache.resource.group()))
        };
        // CRDs and APIServices come first, since they say which other kinds there are.
        let defines_kinds = |r: &Resource| matches!(r.group(), "apiextensions.k8s.io" | "apiregistration.k8s.io");
        let mut behind = self.count(|cache| is_unsure(cache) && defines_kinds(&cache.resource)).await?;
        let unwatched = self.supervisor.lock().await.refresh(&self.shared).await?;
        behind.extend(self.count(|cache| is_unsure(cache) && !defines_kinds(&cache.resource)).await?);
        self.blind_spots(&unwatched).into_iter().for_each(|cause| self.shared.state.lock().gap(cause));
        Ok(behind)
    }

    fn blind_spots(&self, Unwatched { stale, kinds }: &Unwatched) -> Vec<String> {
        // Metrics are computed on request, so no object can be left among them.
        let stale = stale.iter().filter(|version| !version.contains("metrics.k8s.io/"));
        let mut gaps = Vec::from_iter(stale.map(|version| format!("the API {version} does not answer")));
        for resource @ Resource { kind, api_version, plural, .. } in kinds {
            let users = Vec::from_iter(self.operator_users());
            for (user, rights) in users.iter().zip(self.rights(users.chunks(1))) {
                let scopes = rights.scopes("create", resource.group(), plural);
                // A RoleBinding grants nothing on a kind that is in no namespace.
                if scopes.iter().any(|namespace| resource.namespaced || namespace.is_none()) {
                    gaps.push(format!("{kind} in {api_version} cannot be watched, and {user} may create it"));
                }
            }
        }
        gaps
    }

    async fn count(&self, wanted: impl Fn(&KindCache) -> bool) -> Result<Vec<String>> {
        let resources: Vec<_> = {
            let state = self.shared.state.lock();
            state.store.caches.values().filter(|cache| wanted(cache)).map(|cache| cache.resource.clone()).collect()
        };
        let checks = futures::stream::iter(resources).map(|resource| self.check(resource));
        let results: Vec<_> = checks.buffer_unordered(8).collect().await;
        results.into_iter().filter_map(Result::transpose).collect()
    }

    async fn check(&self, resource: Resource) -> Result<Option<String>> {
        let key = key_of(&resource);
        let listed = self.list_versions(&resource).await;
        let is_listed = listed.is_ok();
        let is_aggregated = self.shared.state.lock().store.caches.get(&key).is_some_and(|cache| !cache.shares_clock);
        let cause = match listed {
            Ok(count) => {
                let covered = || {
                    let state = self.shared.state.lock();
                    state.store.caches.get(&key).is_none_or(|cache| count.is_covered_by(cache))
                };
                if self.until(CATCH_UP, covered).await {
                    return Ok(None);
                }
                format!("the watch on {} fell behind", resource.kind)
            }
            // Its CRD has just gone, and its objects went first.
            Err(error) if error.code == Some(404) => return Ok(None),
            // An aggregated API that hangs says nothing about the API server.
            Err(error) if error.code.is_none() && !is_aggregated => return Err(Error::from(error)),
            Err(error) => format!("{} in {} cannot be listed: {error}", resource.kind, resource.api_version),
        };
        let mut state = self.shared.state.lock();
        state.written.insert(format!("{}.{}", resource.plural, resource.group()));
        state.gap(cause.clone());
        Ok(is_listed.then_some(cause))
    }

    async fn list_versions(&self, resource: &Resource) -> ApiResult<Count> {
        let mut objects = HashMap::new();
        let version = self.shared.api.for_each(resource, Query { metadata_only: true, ..Query::default() }, |object| {
            if is_recorded(&object) {
                objects.insert(object.uid().to_owned(), object.resource_version().parse().unwrap_or_default());
            }
        });
        Ok(Count { version: version.await?.parse().unwrap_or_default(), objects })
    }
}
