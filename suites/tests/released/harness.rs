//! The types of `orphanproof-harness` that the interface names, apart from the configuration.

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::path::{Path, PathBuf};

use orphanproof_harness::cluster::{ClusterOptions, Provider, Simulated, Simulation};
use orphanproof_harness::kube::api::{Api, ApiError, ApiResult, Resource};
use orphanproof_harness::kube::object::ObjectRef;
use orphanproof_harness::progress::Update;
use orphanproof_suites::{Error, Propagation};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::pins::gives;

traits!(Error => Clone + std::error::Error + From<ApiError>);
variants!(Error { Input(String), Environment(String) });
const _: fn(orphanproof_harness::Error) -> String = |(Error::Input(text) | Error::Environment(text))| text;

traits!(Propagation => Copy + Debug + Eq + Serialize + DeserializeOwned);
all_variants!(Propagation { Background, Foreground, Orphan });

traits!(ObjectRef, Simulation, Simulated => Clone + Debug + Ord + Serialize + DeserializeOwned + JsonSchema);
traits!(ObjectRef => Default + Display + Hash);
all_fields!(ObjectRef { api_version: String, kind: String, namespace: Option<String>, name: String });
const _: fn(&str, &str, Option<&str>, &str) -> ObjectRef = ObjectRef::new;
const _: fn(&ObjectRef) -> &str = ObjectRef::group;
const _: [fn(&ObjectRef, &ObjectRef) -> bool; 2] = [ObjectRef::same_place, ObjectRef::same_kind];

all_fields!(Simulation { what: Simulated, object: ObjectRef });
traits!(Simulated => Copy);
variants!(Simulated {
    ProcessForImage,
    PodReady,
    JobCompleted,
    ClaimBound,
    LoadBalancer,
    WebhookBypassed,
    CertificateIssued,
});

traits!(Update => Clone + Debug);
const _: fn(Update) -> (String, u64, u64) = |update| match update {
    Update::Step(text) => (text, 0, 0),
    Update::Download { name, done, total } => (name, done, total),
};

traits!(Provider => Copy + Debug + Default + Eq);
variants!(Provider { Local, Kind, K3s, Existing });
const _: fn(Provider) -> &'static str = Provider::name;

traits!(ClusterOptions => Clone + Debug + Default);
fields!(ClusterOptions {
    provider: Provider,
    kubernetes_version: Option<String>,
    bin_dir: Option<PathBuf>,
    node_image: Option<String>,
    kind_config: Option<PathBuf>,
    kubeconfig: Option<PathBuf>,
    context: Option<String>,
    disposable: bool,
});
const _: fn(&ClusterOptions) -> Result<(), Error> = ClusterOptions::check;

// What follows is reached through `Case::api`.
traits!(ApiError => Clone + std::error::Error + From<kube::Error>);
all_fields!(ApiError { code: Option<u16>, message: String });
const _: fn(&ApiError) -> bool = ApiError::is_webhook_outage;
const _: fn(ApiResult<u8>) -> Result<u8, ApiError> = |result| result;

traits!(Resource => Clone + Debug + Eq);
all_fields!(Resource { api_version: String, kind: String, plural: String, namespaced: bool });
const _: fn(&Resource) -> &str = Resource::group;
const _: fn(&Resource, Option<&str>) -> String = Resource::path;

traits!(Api => Clone);
const _: fn(&Api) -> &kube::Client = Api::client;
const _: fn(&Api, &ObjectRef, &Value, &str) = |api, name, object, text| {
    gives::<Result<Api, Error>>(Api::connect(Path::new(text), "agent"));
    gives::<ApiResult<String>>(api.request_text(http::Request::get(text), Vec::new()));
    gives::<ApiResult<Value>>(api.send(http::Method::PUT, text, text, object));
    gives::<ApiResult<Value>>(api.get_path(text));
    gives::<ApiResult<Resource>>(api.resource(text, text));
    gives::<ApiResult<String>>(api.path_of(name));
    gives::<ApiResult<Option<Value>>>(api.get(name));
    gives::<ApiResult<Vec<Value>>>(api.list(text, text, Some(text)));
    gives::<ApiResult<Value>>(api.create(object));
    gives::<ApiResult<Value>>(api.create_dry(object));
    gives::<ApiResult<Value>>(api.replace(object));
    gives::<ApiResult<Value>>(api.apply(object));
    gives::<ApiResult<Value>>(api.merge(name, text, object));
    gives::<ApiResult<bool>>(api.delete(name, Propagation::Orphan));
    gives::<ApiResult<bool>>(api.delete_with(name, object.clone()));
};

#[test]
fn the_default_cluster_is_local_and_no_cluster_is_disposable_unasked() {
    let options = orphanproof_suites::Options::default().cluster;
    assert_eq!((options.provider, options.disposable), (Provider::Local, false));
}
