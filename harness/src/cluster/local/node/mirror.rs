//! The present state of the kinds that the node acts on.
//!
//! The node acts on states and not on events, so a watch that ends costs only a new list.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{AsyncBufReadExt, TryStreamExt};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::kube::api::{Api, ApiResult, Resource};
use crate::kube::object::Object;
use crate::{Context, Result};

/// The pause before a failed request is sent again.
pub(super) const RETRY_PAUSE: Duration = Duration::from_millis(250);
const WATCH_SECONDS: u32 = 600;

/// Namespace and name.
pub(super) type Key = (String, String);
type Objects = BTreeMap<Key, Arc<Value>>;

pub(super) fn key_of(object: &Value) -> Key {
    (object.namespace().unwrap_or_default().to_owned(), object.name().to_owned())
}

pub(super) struct Mirrors {
    pub pods: Mirror,
    pub services: Mirror,
    pub claims: Mirror,
    pub volumes: Mirror,
    pub mutating_webhooks: Mirror,
    pub validating_webhooks: Mirror,
    pub api_services: Mirror,
    /// Only their versions and `spec.conversion`.
    pub crds: Mirror,
    /// Only their versions.
    pub config_maps: Mirror,
    /// Only their versions.
    pub secrets: Mirror,
}

impl Mirrors {
    pub fn start(api: &Api, tasks: &mut JoinSet<()>) -> Self {
        let mut mirror = |api_version: &str, kind: &str, trim: fn(Value) -> Value| {
            let resource = Resource {
                api_version: api_version.to_owned(),
                kind: kind.to_owned(),
                plural: format!("{}s", kind.to_lowercase()),
                namespaced: false,
            };
            let (feed, mirror) = Feed::new(api, resource, trim);
            tasks.spawn(feed.run(WATCH_SECONDS));
            mirror
        };
        let admission = "admissionregistration.k8s.io/v1";
        Self {
            pods: mirror("v1", "Pod", whole),
            services: mirror("v1", "Service", whole),
            claims: mirror("v1", "PersistentVolumeClaim", whole),
            volumes: mirror("v1", "PersistentVolume", whole),
            mutating_webhooks: mirror(admission, "MutatingWebhookConfiguration", whole),
            validating_webhooks: mirror(admission, "ValidatingWebhookConfiguration", whole),
            api_services: mirror("apiregistration.k8s.io/v1", "APIService", whole),
            crds: mirror("apiextensions.k8s.io/v1", "CustomResourceDefinition", outline),
            config_maps: mirror("v1", "ConfigMap", outline),
            secrets: mirror("v1", "Secret", outline),
        }
    }
}

fn whole(mut object: Value) -> Value {
    object["metadata"]["managedFields"].take();
    object
}

fn outline(object: Value) -> Value {
    json!({
        "metadata": {
            "name": object.name(),
            "namespace": object.namespace(),
            "uid": object.uid(),
            "resourceVersion": object.resource_version(),
        },
        "spec": {"conversion": object["spec"]["conversion"]},
    })
}

/// All objects of one kind. Each clone keeps its own note of which changes it has seen.
#[derive(Clone)]
pub(super) struct Mirror(watch::Receiver<Objects>);

impl Mirror {
    pub fn all(&self) -> Vec<Arc<Value>> {
        self.0.borrow().values().cloned().collect()
    }

    pub fn get(&self, key: &Key) -> Option<Arc<Value>> {
        self.0.borrow().get(key).cloned()
    }

    /// The present state of this very object, unless it is gone.
    pub fn latest(&self, object: &Value) -> Option<Arc<Value>> {
        self.get(&key_of(object)).filter(|found| found.uid() == object.uid())
    }

    pub async fn changed(&mut self) {
        if self.0.changed().await.is_err() {
            std::future::pending().await
        }
    }

    /// Waits until `look` finds something.
    pub async fn until<T>(&self, mut look: impl FnMut(&Self) -> Option<T>) -> T {
        let mut mirror = self.clone();
        loop {
            if let Some(found) = look(&mirror) {
                return found;
            }
            mirror.changed().await;
        }
    }

    /// Calls `act` once for each version of each object, and again if it fails.
    pub async fn reconcile<F>(mut self, act: impl Fn(Arc<Value>) -> F)
    where
        F: Future<Output = ApiResult<()>>,
    {
        let mut done = Objects::new();
        loop {
            let before = std::mem::take(&mut done);
            let mut failed = false;
            for object in self.all() {
                let key = key_of(&object);
                let seen = before.get(&key).is_some_and(|old| Arc::ptr_eq(old, &object));
                if !seen && let Err(error) = act(object.clone()).await {
                    tracing::debug!(object = %object.reference(), %error, "the node will try again");
                    failed = true;
                    continue;
                }
                done.insert(key, object);
            }
            if failed {
                tokio::time::sleep(RETRY_PAUSE).await;
            } else {
                self.changed().await;
            }
        }
    }
}

/// Sends a request until it succeeds: an operator's webhook may refuse it for a while.
pub(super) async fn insist<T, F>(request: impl Fn() -> F) -> T
where
    F: Future<Output = ApiResult<T>>,
{
    loop {
        match request().await {
            Ok(reply) => return reply,
            Err(error) => tracing::debug!(%error, "the node will try again"),
        }
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}

struct Feed {
    api: Api,
    resource: Resource,
    trim: fn(Value) -> Value,
    objects: watch::Sender<Objects>,
}

impl Feed {
    fn new(api: &Api, resource: Resource, trim: fn(Value) -> Value) -> (Self, Mirror) {
        let (objects, receiver) = watch::channel(Objects::new());
        (Self { api: api.clone(), resource, trim, objects }, Mirror(receiver))
    }

    async fn run(self, watch_seconds: u32) {
        loop {
            if let Err(error) = self.list_and_watch(watch_seconds).await {
                tracing::debug!(kind = self.resource.kind, %error, "the node lists again");
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        }
    }

    async fn list_and_watch(&self, seconds: u32) -> Result<()> {
        let step = "the watch failed";
        let path = self.resource.path(None);
        let mut list = self.api.get_path(&path).await?;
        let items = list["items"].as_array_mut().into_iter().flatten();
        self.objects.send_replace(items.map(|item| self.entry(item.take())).collect());

        let version = list.resource_version();
        let uri = format!("{path}?watch=true&resourceVersion={version}&timeoutSeconds={seconds}");
        let request = http::Request::get(uri).body(Vec::new()).context(step)?;
        let stream = self.api.client().request_stream(request).await.context(step)?;
        let mut lines = std::pin::pin!(stream.lines());
        while let Some(line) = lines.try_next().await.context(step)? {
            let mut event: Value = serde_json::from_str(&line).context(step)?;
            if event["type"] == "ERROR" {
                return Err(event.text("/object/message")).context(step);
            }
            let (key, object) = self.entry(event["object"].take());
            self.objects.send_modify(|objects| {
                match event.text("/type") {
                    "DELETED" => objects.remove(&key),
                    _ => objects.insert(key, object),
                };
            });
        }
        Ok(())
    }

    fn entry(&self, object: Value) -> (Key, Arc<Value>) {
        let mut object = (self.trim)(object);
        object["apiVersion"] = self.resource.api_version.as_str().into();
        object["kind"] = self.resource.kind.as_str().into();
        (key_of(&object), Arc::new(object))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::{Cluster, ClusterOptions, local};
    use crate::kube::api::{HARNESS_AGENT, Propagation};
    use crate::progress::Progress;
    use crate::tools::Tools;

    #[tokio::test]
    async fn a_mirror_outlasts_its_watch() {
        let tools = Tools::new(&ClusterOptions::default(), Progress::default()).unwrap();
        let cluster = local::start(&tools, &Progress::default()).await.unwrap();
        let api = Api::connect(cluster.kubeconfig(), HARNESS_AGENT).await.unwrap();
        let map = json!({
            "apiVersion": "v1", "kind": "ConfigMap",
            "metadata": {"name": "watched", "namespace": "default"},
        });
        let map = api.create(&map).await.unwrap();
        let resource = api.resource("v1", "ConfigMap").await.unwrap();
        let (feed, mirror) = Feed::new(&api, resource, whole);
        tokio::spawn(feed.run(1));
        let check = async {
            let first = mirror.until(|m| m.latest(&map)).await;
            // Only a new list makes another copy of an object that has not changed.
            mirror.until(|m| m.latest(&map).filter(|copy| !Arc::ptr_eq(copy, &first))).await;
            api.delete(&map.reference(), Propagation::Background).await.unwrap();
            mirror.until(|m| m.latest(&map).is_none().then_some(())).await;
        };
        tokio::time::timeout(Duration::from_secs(180), check).await.unwrap();
    }
}
