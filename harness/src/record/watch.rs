//! Follows one kind. Unlike kube's `watcher`, it reports the deletions that a relist reveals.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures::{AsyncBufReadExt, TryStreamExt};
use serde_json::Value;

use super::Shared;
use super::kinds::{KindKey, key_of};
use crate::kube::api::{ApiError, ApiResult, Query, Resource, escape};
use crate::kube::object::Object;

pub(super) async fn follow(shared: Arc<Shared>, resource: Resource) {
    let mut watch = Watch { key: key_of(&resource), shared, resource, version: None, is_starting: true };
    let mut pause = Duration::ZERO;
    loop {
        let result = match watch.version.clone() {
            None => watch.relist().await,
            Some(version) => {
                let result = watch.stream(&version).await;
                watch.is_starting &= result.as_ref().is_err_and(|error| matches!(error.code, Some(410 | 429)));
                result
            }
        };
        if let Err(error) = &result {
            tracing::debug!(kind = watch.resource.kind, %error, "a watch broke");
            if matches!(error.code, Some(404 | 410 | 504)) {
                watch.version = None;
            }
            watch.report(Some(error.message.clone()));
            pause = (pause * 2).clamp(Duration::from_millis(20), Duration::from_secs(1));
            tokio::time::sleep(pause).await;
        } else {
            pause = Duration::ZERO;
        }
    }
}

struct Watch {
    shared: Arc<Shared>,
    resource: Resource,
    key: KindKey,
    version: Option<String>,
    /// Whether the API server has yet to serve a watch from the first list. It fills the watch cache of a new kind only
    /// then, and may find that list too old.
    is_starting: bool,
}

impl Watch {
    async fn relist(&mut self) -> ApiResult<()> {
        let mut alive = HashSet::new();
        let mut missed = 0;
        let version = self.shared.api.for_each(&self.resource, Query::default(), |object| {
            alive.insert(object.uid().to_owned());
            let mut state = self.shared.state.lock();
            let recorded = |state: &super::State| state.tape.as_ref().map_or(0, |tape| tape.changes.len());
            let before = recorded(&state);
            state.observe(&self.key, object, false);
            missed += recorded(&state) - before;
        });
        let version = version.await?;
        {
            let mut state = self.shared.state.lock();
            missed += state.forget_missing(&self.key, |uid| alive.contains(uid));
            let was_listed = state.store.caches.get(&self.key).is_some_and(|cache| cache.listed);
            // Objects of a kind that was just defined are new, not missed.
            let was_followed = was_listed && !std::mem::take(&mut self.is_starting);
            if missed > 0 && was_followed && state.exclusive {
                state.gap(format!("the watch on {} expired and missed changes", self.resource.kind));
            }
        }
        self.version = Some(version);
        self.report(None);
        Ok(())
    }

    async fn stream(&mut self, version: &str) -> ApiResult<()> {
        let path = self.resource.path(None);
        let path = format!("{path}?watch=1&allowWatchBookmarks=true&resourceVersion={}", escape(version));
        let request = http::Request::get(path).body(Vec::new()).map_err(ApiError::unanswered)?;
        let client = self.shared.api.client().clone();
        let mut lines = std::pin::pin!(client.request_stream(request).await?.lines());
        self.report(None);
        while let Some(line) = lines.try_next().await.map_err(ApiError::unanswered)? {
            let mut event: Value = serde_json::from_str(&line).map_err(ApiError::unanswered)?;
            let object = event["object"].take();
            if event["type"] == "ERROR" {
                let code = object["code"].as_u64().and_then(|code| code.try_into().ok());
                return Err(ApiError { code, message: object.text("/message").to_owned() });
            }
            (self.version, self.is_starting) = (Some(object.resource_version().to_owned()), false);
            if event["type"] != "BOOKMARK" {
                self.shared.state.lock().observe(&self.key, object, event["type"] == "DELETED");
            }
            self.report(None);
        }
        // A server that ends watches at once must not be asked in a tight loop.
        tokio::time::sleep(Duration::from_millis(10)).await;
        Ok(())
    }

    fn report(&self, trouble: Option<String>) {
        if let Some(cache) = self.shared.state.lock().store.caches.get_mut(&self.key) {
            cache.listed |= trouble.is_none();
            cache.trouble = trouble;
            if let Some(version) = self.version.as_ref().and_then(|version| version.parse().ok()) {
                cache.seen = version;
            }
        }
        self.shared.news.send_replace(());
    }
}
