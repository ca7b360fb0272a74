//! Spares a run the API server's wait after a new CRD.
//!
//! For five seconds after a CRD is established, the server holds back each new object of its kind
//! for two, so that its peers can learn of the kind. The local cluster's server has no peers.

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::kube::api::{Api, ApiResult};
use crate::kube::object::Object;

const OLD_ENOUGH: jiff::SignedDuration = jiff::SignedDuration::from_secs(10);

/// On the local cluster, moves back the time at which `crd` was established.
pub(crate) async fn backdate(cluster: &dyn Cluster, api: &Api, crd: &Value) -> ApiResult<()> {
    let mut conditions = crd.items("/status/conditions").to_vec();
    let established = conditions.iter_mut().find(|condition| condition["type"] == "Established");
    let Some(established) = established.filter(|_| cluster.node().is_some()) else { return Ok(()) };
    let past = jiff::Timestamp::now() - OLD_ENOUGH;
    if established.text("/lastTransitionTime").parse().is_ok_and(|time: jiff::Timestamp| time <= past) {
        return Ok(());
    }
    established["lastTransitionTime"] = format!("{past:.0}").into();
    let patch = json!({"metadata": {"resourceVersion": crd.resource_version()}, "status": {"conditions": conditions}});
    match api.merge(&crd.reference(), "/status", &patch).await {
        // A CRD that has changed meanwhile only costs the wait.
        Err(error) if matches!(error.code, Some(404 | 409)) => Ok(()),
        other => other.map(drop),
    }
}
