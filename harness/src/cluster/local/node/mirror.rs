//! The present state of the kinds that the node acts on.
//!
//! The node acts on states and not on events, so a watch that ends costs only a new list.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::runtime::watcher::{self, Event, watcher};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::kube::api::{Api, ApiResult};
use crate::kube::object::Object;

/// The pause before a failed request is sent again.
pub(super) const RETRY_PAUSE: Duration = Duration::from_millis(250);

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
    /// The kinds that make the API server call a Service: webhook configurations, APIServices and CRDs.
    pub callers: [Mirror; 4],
    /// Only their versions and `spec.conversion`.
    pub crds: Mirror,
    /// Only their versions.
    pub config_maps: Mirror,
    /// Only their versions.
    pub secrets: Mirror,
}

impl Mirrors {
    pub fn start(api: &Api, tasks: &mut JoinSet<()>) -> Self {
        let mut mirror = |group, kind, trim: fn(Value) -> Value| Mirror::start(api, tasks, group, kind, trim);
        let admission = "admissionregistration.k8s.io";
        let crds = mirror("apiextensions.k8s.io", "CustomResourceDefinition", outline);
        Self {
            pods: mirror("", "Pod", whole),
            services: mirror("", "Service", whole),
            claims: mirror("", "PersistentVolumeClaim", whole),
            volumes: mirror("", "PersistentVolume", whole),
            callers: [
                mirror(admission, "MutatingWebhookConfiguration", whole),
                mirror(admission, "ValidatingWebhookConfiguration", whole),
                mirror("apiregistration.k8s.io", "APIService", whole),
                crds.clone(),
            ],
            crds,
            config_maps: mirror("", "ConfigMap", outline),
            secrets: mirror("", "Secret", outline),
        }
    }
}

pub(super) fn whole(mut object: Value) -> Value {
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
    /// Follows version `v1` of a kind, in one of `tasks`.
    pub fn start(api: &Api, tasks: &mut JoinSet<()>, group: &str, kind: &str, trim: fn(Value) -> Value) -> Self {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind));
        let (objects, receiver) = watch::channel(Objects::new());
        tasks.spawn(follow(api.client().clone(), resource, trim, objects));
        Self(receiver)
    }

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

/// Keeps `objects` as the API server has them. kube's own store cannot say when it has changed.
async fn follow(
    client: kube::Client,
    resource: ApiResource,
    trim: fn(Value) -> Value,
    objects: watch::Sender<Objects>,
) {
    let entry = |object: DynamicObject| {
        let mut object = trim(json!(object));
        // The items of a list have neither.
        object["apiVersion"] = resource.api_version.as_str().into();
        object["kind"] = resource.kind.as_str().into();
        (key_of(&object), Arc::new(object))
    };
    let mut events = watcher(kube::Api::all_with(client, &resource), watcher::Config::default()).boxed();
    let mut listed = Objects::new();
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init) => listed.clear(),
            Ok(Event::InitApply(object)) => listed.extend([entry(object)]),
            Ok(Event::InitDone) => drop(objects.send_replace(std::mem::take(&mut listed))),
            Ok(Event::Apply(object)) => objects.send_modify(|objects| objects.extend([entry(object)])),
            Ok(Event::Delete(object)) => objects.send_modify(|objects| drop(objects.remove(&entry(object).0))),
            Err(error) => {
                tracing::debug!(kind = resource.kind, %error, "the node will watch again");
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        }
    }
}
