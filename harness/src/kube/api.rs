//! A client that speaks JSON to any kind, and the discovery that it needs.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::{Method, header};
use kube::config::{KubeConfigOptions, Kubeconfig};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::kube::inventory::Inventory;
use crate::kube::object::{Object, ObjectRef, RUN_LABEL, group_of, merge_patch};
use crate::{Context, Error, Result};

/// The user agent, and so the field manager, of scenarios' own requests.
pub const HARNESS_AGENT: &str = "orphanproof";
/// The user agent of the simulated node.
pub const NODE_AGENT: &str = "orphanproof-node";
/// The user agent of the installer.
pub const INSTALLER_AGENT: &str = "orphanproof-installer";

/// In the message of every request that got no reply.
pub const UNANSWERED: &str = "the API server did not answer";

const REQUEST_LIMIT: Duration = Duration::from_secs(60);
/// How long a request is sent again while the server sheds load, as a managed cluster does under many lists.
const THROTTLED_LIMIT: Duration = Duration::from_secs(45);
/// The same while it says that it is unavailable. An aggregated API that is down says so for good.
const UNAVAILABLE_LIMIT: Duration = Duration::from_secs(2);

/// A request that failed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    /// The HTTP status; `None` when the server did not answer.
    pub code: Option<u16>,
    pub message: String,
}

impl From<ApiError> for Error {
    fn from(error: ApiError) -> Self {
        Self::Environment(error.message)
    }
}

impl ApiError {
    /// Whether the request failed because a webhook could not be reached, rather than said no.
    pub fn is_webhook_outage(&self) -> bool {
        self.message.contains("failed calling webhook") || self.message.contains("conversion webhook for")
    }

    /// Whether RBAC, an admission webhook or an admission policy has forbidden the request.
    pub(crate) fn is_denial(&self) -> bool {
        self.code == Some(403) || ["denied the request", "denied request"].iter().any(|it| self.message.contains(it))
    }

    pub(crate) fn unanswered(message: impl ToString) -> Self {
        Self { code: None, message: message.to_string() }
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self { code: Some(status.code), message: status.message },
            other => {
                let causes = std::iter::successors(Some(&other as &dyn std::error::Error), |error| error.source());
                Self::unanswered(format!("{UNANSWERED}: {}", causes.last().unwrap_or(&other)))
            }
        }
    }
}

/// The result of a request.
pub type ApiResult<T> = Result<T, ApiError>;

/// A kind at one version, and where it is served.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resource {
    pub api_version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
}

impl Resource {
    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }

    /// The URL path of the collection; with no namespace, across all of them.
    pub fn path(&self, namespace: Option<&str>) -> String {
        let root = version_path(&self.api_version);
        match namespace.filter(|_| self.namespaced) {
            Some(namespace) => format!("{root}/namespaces/{}/{}", escape(namespace), self.plural),
            None => format!("{root}/{}", self.plural),
        }
    }
}

/// The URL path of a group version.
pub fn version_path(api_version: &str) -> String {
    let root = if api_version.contains('/') { "apis" } else { "api" };
    format!("/{root}/{api_version}")
}

/// Percent-encodes one segment of a URL. RBAC names may hold almost any character.
pub fn escape(segment: &str) -> String {
    let encode = |byte: u8| match byte {
        b'-' | b'.' | b'_' | b':' => char::from(byte).to_string(),
        _ if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    segment.bytes().map(encode).collect()
}

/// How a deletion treats dependents. One is always sent, since some kinds default to orphan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Propagation {
    Background,
    Foreground,
    Orphan,
}

/// Which objects a list has, and how much of each. By default, all of all.
#[derive(Default)]
pub(crate) struct Query<'a> {
    pub namespace: Option<&'a str>,
    /// A label selector.
    pub labels: &'a str,
    pub metadata_only: bool,
}

/// A connection to the API server. Clones share it.
#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    agent: &'static str,
    resources: Arc<Mutex<BTreeMap<(String, String), Resource>>>,
    inventory: Option<Arc<Inventory>>,
}

impl Api {
    /// Connects to the current context of a kubeconfig, as the user agent `agent`.
    pub async fn connect(kubeconfig: &Path, agent: &'static str) -> Result<Self> {
        let mut config = read_config(kubeconfig).await?;
        config.headers.push((header::USER_AGENT, header::HeaderValue::from_static(agent)));
        let client = crate::kube::connection::client(config).context("cannot set up a client")?;
        Ok(Self { client, agent, resources: Arc::default(), inventory: None })
    }

    /// Makes the connection record, in the cluster, each object that it creates with the label of `run`.
    /// [`clean`](crate::teardown::clean::clean) deletes those, and no others.
    pub fn with_inventory(self, run: &str) -> Self {
        Self { inventory: Some(Arc::new(Inventory::new(run))), ..self }
    }

    /// Takes the run's label off the copy of an object that the run did not create, so that it is not recorded.
    pub(crate) async fn drop_copied_label(&self, copy: &mut Value) {
        if let Some(inventory) = self.inventory.as_ref().filter(|inventory| inventory.is_for(copy))
            && !inventory.has(copy.uid()).await
        {
            copy["metadata"]["labels"].as_object_mut().map(|labels| labels.remove(RUN_LABEL));
        }
    }

    /// The typed client underneath.
    pub fn client(&self) -> &kube::Client {
        &self.client
    }

    /// Sends a request and returns the body of the reply.
    pub async fn request_text(&self, request: http::request::Builder, body: Vec<u8>) -> ApiResult<String> {
        let request = request.body(body).map_err(ApiError::unanswered)?;
        let what = format!("{} {}", request.method(), request.uri().path());
        let (began, mut pause) = (Instant::now(), Duration::from_millis(5));
        loop {
            let reply = tokio::time::timeout(REQUEST_LIMIT, self.client.request_text(request.clone())).await;
            let reply =
                reply.map_err(|_| ApiError::unanswered(format!("{UNANSWERED} {what}")))?.map_err(ApiError::from);
            let limit = match reply.as_ref().err().and_then(|error| error.code) {
                Some(429) => THROTTLED_LIMIT,
                Some(503 | 504) => UNAVAILABLE_LIMIT,
                _ => return reply,
            };
            if began.elapsed() + pause > limit {
                return reply;
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(Duration::from_secs(2));
        }
    }

    /// Sends `body` to `path` and parses the reply.
    pub async fn send(&self, method: Method, path: &str, content_type: &str, body: &Value) -> ApiResult<Value> {
        let request = http::Request::builder().method(method).uri(path).header(header::CONTENT_TYPE, content_type);
        let text = if body.is_null() { String::new() } else { body.to_string() };
        // Go escapes these. A ControllerRevision's data is compared byte for byte, so no patch would be accepted for
        // one that was created without.
        let text = text.replace('<', r"\u003c").replace('>', r"\u003e").replace('&', r"\u0026");
        let reply = self.request_text(request, text.into_bytes()).await?;
        serde_json::from_str(&reply).map_err(ApiError::unanswered)
    }

    /// Reads a path.
    pub async fn get_path(&self, path: &str) -> ApiResult<Value> {
        self.send(Method::GET, path, JSON, &Value::Null).await
    }

    /// Finds where a kind is served. The error has code 404 when it is not.
    pub async fn resource(&self, api_version: &str, kind: &str) -> ApiResult<Resource> {
        let key = (api_version.to_owned(), kind.to_owned());
        if let Some(known) = self.resources.lock().get(&key) {
            return Ok(known.clone());
        }
        let list = absent_as_none(self.get_path(&version_path(api_version)).await)?.unwrap_or_default();
        let mut known = self.resources.lock();
        for entry in list.items("/resources").iter().filter(|r| !r.text("/name").contains('/')) {
            let resource = Resource {
                api_version: api_version.to_owned(),
                kind: entry.kind().to_owned(),
                plural: entry.text("/name").to_owned(),
                namespaced: entry["namespaced"] == true,
            };
            known.insert((api_version.to_owned(), resource.kind.clone()), resource);
        }
        known.get(&key).cloned().ok_or_else(|| ApiError {
            code: Some(404),
            message: format!("the cluster does not serve {kind} in {api_version}"),
        })
    }

    /// The URL path of an object.
    pub async fn path_of(&self, object: &ObjectRef) -> ApiResult<String> {
        let resource = self.resource(&object.api_version, &object.kind).await?;
        let collection = resource.path(object.namespace.as_deref());
        Ok(format!("{collection}/{}", escape(&object.name)))
    }

    /// Reads an object, if it exists.
    pub async fn get(&self, object: &ObjectRef) -> ApiResult<Option<Value>> {
        absent_as_none(async { self.get_path(&self.path_of(object).await?).await }.await)
    }

    /// Lists a kind in one namespace, or in all.
    pub async fn list(&self, api_version: &str, kind: &str, namespace: Option<&str>) -> ApiResult<Vec<Value>> {
        self.select(api_version, kind, Query { namespace, ..Query::default() }).await
    }

    pub(crate) async fn select(&self, api_version: &str, kind: &str, query: Query<'_>) -> ApiResult<Vec<Value>> {
        let mut items = Vec::new();
        self.for_each(&self.resource(api_version, kind).await?, query, |item| items.push(item)).await?;
        Ok(items)
    }

    /// Lists a page at a time, and gives each item its `apiVersion` and `kind`. Returns the list's resource version.
    pub(crate) async fn for_each(
        &self,
        resource: &Resource,
        Query { namespace, labels, metadata_only }: Query<'_>,
        mut each: impl FnMut(Value),
    ) -> ApiResult<String> {
        // CRDs can be a megabyte each.
        let limit = if resource.kind == "CustomResourceDefinition" && !metadata_only { 10 } else { 500 };
        let path = format!("{}?labelSelector={}&limit={limit}&continue=", resource.path(namespace), escape(labels));
        let (accept, mut token) = (if metadata_only { METADATA_ONLY } else { JSON }, String::new());
        loop {
            let request = http::Request::get(format!("{path}{token}")).header(header::ACCEPT, accept);
            let text = self.request_text(request, Vec::new()).await?;
            let mut page: Value = serde_json::from_str(&text).map_err(ApiError::unanswered)?;
            for item in page["items"].as_array_mut().into_iter().flatten() {
                item["apiVersion"] = resource.api_version.as_str().into();
                item["kind"] = resource.kind.as_str().into();
                each(item.take());
            }
            token = escape(page.text("/metadata/continue"));
            if token.is_empty() {
                return Ok(page.resource_version().to_owned());
            }
        }
    }

    /// Creates an object and returns it as stored.
    pub async fn create(&self, object: &Value) -> ApiResult<Value> {
        let resource = self.resource(object.text("/apiVersion"), object.kind()).await?;
        let path = resource.path(object.namespace());
        let creation = self.send(Method::POST, &path, JSON, object);
        match self.inventory.as_ref().filter(|inventory| inventory.is_for(object)) {
            Some(inventory) => Box::pin(inventory.record(self, object.reference(), creation)).await,
            None => creation.await,
        }
    }

    /// Sends a create through admission, and stores nothing.
    pub async fn create_dry(&self, object: &Value) -> ApiResult<Value> {
        let resource = self.resource(object.text("/apiVersion"), object.kind()).await?;
        self.send(Method::POST, &(resource.path(object.namespace()) + "?dryRun=All"), JSON, object).await
    }

    /// Rewrites an object, unless `edit` leaves it as it is. `edit` is called again after a concurrent write.
    ///
    /// Returns whether the object exists.
    pub(crate) async fn update(&self, name: &ObjectRef, edit: impl Fn(&mut Value)) -> ApiResult<bool> {
        let mut conflicts = 0;
        loop {
            let Some(current) = self.get(name).await? else { return Ok(false) };
            let mut edited = current.clone();
            edit(&mut edited);
            if edited == current {
                return Ok(true);
            }
            // The whole object would come back with its keys sorted, which changes a ControllerRevision's data.
            let mut patch = merge_patch(&current, &edited);
            patch["metadata"]["resourceVersion"] = current.resource_version().into();
            match absent_as_none(self.merge(name, "", &patch).await) {
                Err(error) if error.code == Some(409) && conflicts < 100 => conflicts += 1,
                other => return other.map(|object| object.is_some()),
            }
        }
    }

    /// Creates an object, or overwrites what has its name.
    pub(crate) async fn put(&self, object: &Value) -> ApiResult<()> {
        let overwrite = |live: &mut Value| live.clone_from(object);
        if !self.update(&object.reference(), overwrite).await? {
            match self.create(object).await {
                // Kubernetes makes some objects by itself, such as a namespace's default ServiceAccount.
                Err(error) if error.code == Some(409) && self.update(&object.reference(), overwrite).await? => {}
                created => _ = created?,
            }
        }
        Ok(())
    }

    /// Applies an object on the server, taking over fields that others manage.
    pub async fn apply(&self, object: &Value) -> ApiResult<Value> {
        match self.inventory.as_ref().filter(|inventory| inventory.is_for(object)) {
            Some(inventory) if self.get(&object.reference()).await?.is_none() => {
                Box::pin(inventory.record(self, object.reference(), self.send_apply(object))).await
            }
            _ => self.send_apply(object).await,
        }
    }

    pub(super) async fn send_apply(&self, object: &Value) -> ApiResult<Value> {
        let path = self.path_of(&object.reference()).await?;
        let path = format!("{path}?fieldManager={}&force=true", self.agent);
        self.send(Method::PATCH, &path, "application/apply-patch+yaml", object).await
    }

    /// Sends a JSON merge patch to an object, or to a `subresource` such as `/status`.
    pub async fn merge(&self, object: &ObjectRef, subresource: &str, patch: &Value) -> ApiResult<Value> {
        let path = self.path_of(object).await? + subresource;
        self.send(Method::PATCH, &path, "application/merge-patch+json", patch).await
    }

    /// Asks for a deletion. Returns whether the object existed.
    pub async fn delete(&self, object: &ObjectRef, propagation: Propagation) -> ApiResult<bool> {
        self.delete_with(object, json!({"propagationPolicy": propagation})).await
    }

    /// Deletes this very object in the background, and none that has taken its name.
    pub(crate) async fn delete_exactly(&self, object: &Value, grace_seconds: Option<u32>) -> ApiResult<()> {
        let options = json!({"propagationPolicy": Propagation::Background, "gracePeriodSeconds": grace_seconds,
            "preconditions": {"uid": object.uid()}});
        match self.delete_with(&object.reference(), options).await {
            // It is a namespace that is already terminating, or another object has its name by now.
            Err(error) if error.code == Some(409) => Ok(()),
            other => other.map(drop),
        }
    }

    /// Like [`Api::delete`], with the fields of a `DeleteOptions`.
    pub async fn delete_with(&self, object: &ObjectRef, options: Value) -> ApiResult<bool> {
        let delete = async { self.send(Method::DELETE, &self.path_of(object).await?, JSON, &options).await };
        Ok(absent_as_none(delete.await)?.is_some())
    }
}

const JSON: &str = "application/json";
const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// Turns a 404 into `None`.
pub fn absent_as_none<T>(result: ApiResult<T>) -> ApiResult<Option<T>> {
    match result {
        Err(error) if error.code == Some(404) => Ok(None),
        other => other.map(Some),
    }
}

/// The settings for the current context of a kubeconfig.
pub(crate) async fn read_config(kubeconfig: &Path) -> Result<kube::Config> {
    crate::kube::pki::install_provider();
    let step = format!("cannot use the kubeconfig {}", kubeconfig.display());
    let mut file = Kubeconfig::read_from(kubeconfig).context(&step)?;
    let context = file.contexts.iter().find(|named| Some(&named.name) == file.current_context.as_ref());
    let name = context.and_then(|named| Some(&named.context.as_ref()?.cluster));
    let cluster = file.clusters.iter_mut().find(|named| Some(&named.name) == name).and_then(|it| it.cluster.as_mut());
    // With no proxy in the file kube would read the environment's, and fail on one that does not apply.
    let configured = cluster.and_then(|cluster| cluster.proxy_url.replace("chosen-below".to_owned()));
    let mut config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await.context(&step)?;
    config.proxy_url =
        crate::kube::connection::choose_proxy(&config.cluster_url, configured, |name| std::env::var(name).ok())?;
    config.read_timeout = None;
    Ok(config)
}
