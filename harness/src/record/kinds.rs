//! Finds the kinds to watch, and the version at which to watch each.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::kube::api::{Api, Resource};
use crate::kube::inventory::is_page;
use crate::kube::object::Object;
use crate::{Context, Result};

/// The end of the groups of the throwaway kinds that prove the garbage collector awake.
pub(crate) const CANARY_GROUP: &str = ".canary.orphanproof.dev";

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
    application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList";

/// A group and a kind.
pub(super) type KindKey = (String, String);

pub(super) fn key_of(resource: &Resource) -> KindKey {
    (resource.group().to_owned(), resource.kind.clone())
}

/// What the API server says that it serves.
#[derive(Default)]
pub(crate) struct Discovery {
    pub kinds: BTreeMap<KindKey, Resource>,
    pub(super) unwatched: Unwatched,
}

/// Where a leak could hide.
#[derive(Default)]
pub(super) struct Unwatched {
    /// Group versions whose server does not answer.
    pub stale: Vec<String>,
    /// Kinds that hold objects and have no watch, as some of OpenShift's do.
    pub kinds: Vec<Resource>,
}

pub(crate) async fn discover(api: &Api) -> Result<Discovery> {
    let mut discovery = Discovery::default();
    for path in ["/api", "/apis"] {
        let request = http::Request::get(path).header(http::header::ACCEPT, AGGREGATED);
        let text = api.request_text(request, Vec::new()).await.context("discovery failed")?;
        let groups: Value = serde_json::from_str(&text).context("discovery failed")?;
        groups.get("items").context("the API server lacks aggregated discovery; use Kubernetes 1.29 or later")?;
        for group in groups.items("/items") {
            group.items("/versions").iter().for_each(|version| discovery.add(group.name(), version));
        }
    }
    Ok(discovery)
}

impl Discovery {
    /// Versions come in order of preference, so the first that has a kind wins.
    fn add(&mut self, group: &str, version: &Value) {
        let api_version = format!("{group}/{}", version.text("/version")).trim_start_matches('/').to_owned();
        if version["freshness"] == "Stale" {
            self.unwatched.stale.push(api_version);
            return;
        }
        for entry in version.items("/resources") {
            let can = |verb: &str| entry.items("/verbs").iter().any(|v| v == verb);
            let resource = Resource {
                api_version: api_version.clone(),
                kind: entry.text("/responseKind/kind").to_owned(),
                plural: entry.text("/resource").to_owned(),
                namespaced: entry["scope"] == "Namespaced",
            };
            if can("list") && can("watch") {
                self.kinds.entry(key_of(&resource)).or_insert(resource);
            } else if can("create") && can("delete") {
                self.unwatched.kinds.push(resource);
            }
        }
    }
}

/// The kind that an established CRD serves, at its storage version, which needs no conversion.
pub(super) fn custom_kind(crd: &Value) -> Option<Resource> {
    if crd.condition("Established")?["status"] != "True" {
        return None;
    }
    let served = || crd.items("/spec/versions").iter().filter(|version| version["served"] == true);
    let version = served().find(|version| version["storage"] == true).or_else(|| served().next())?;
    Some(Resource {
        api_version: format!("{}/{}", crd.text("/spec/group"), version.text("/name")),
        kind: crd.text("/spec/names/kind").to_owned(),
        plural: crd.text("/spec/names/plural").to_owned(),
        namespaced: crd["spec"]["scope"] == "Namespaced",
    })
}

/// Events are nobody's footprint, and canaries are the harness's own.
pub(super) fn is_ignored((group, kind): &KindKey) -> bool {
    (kind == "Event" && (group.is_empty() || group == "events.k8s.io")) || group.ends_with(CANARY_GROUP)
}

/// Whether an object is recorded. The inventory's pages and the canaries' definitions are the harness's own.
pub(super) fn is_recorded(object: &Value) -> bool {
    !object.uid().is_empty() && !is_page(object) && !object.name().ends_with(CANARY_GROUP)
}
