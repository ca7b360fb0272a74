//! When a cluster in containers really works: nodes, add-ons, DNS and the audit log.

use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::nodes::Nodes;
use crate::cluster::{Cluster, ClusterOptions};
use crate::kube::api::{Api, HARNESS_AGENT};
use crate::kube::object::Object;
use crate::tools::node_images::check_version;
use crate::{Error, Result};

/// Long enough for k3s to pull the images of its add-ons.
const LIMIT: Duration = Duration::from_secs(10 * 60);
const POLL: Duration = Duration::from_millis(250);

/// What to do when the nodes cannot see the shared folder.
pub(crate) const SHARING_REMEDY: &str =
    "If Docker runs in a VM or as a snap, set TMPDIR to a folder that it shares with containers.";

/// Repeats `attempt` until it succeeds. Its error says what is still missing.
pub(crate) async fn until<T, F>(nodes: &Nodes, mut attempt: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let deadline = Instant::now() + LIMIT;
    loop {
        let missing = match attempt().await {
            Ok(value) => return Ok(value),
            Err(missing) => missing,
        };
        if let Some(cause) = nodes.breakdown() {
            return Err(Error::Environment(cause));
        }
        if Instant::now() > deadline {
            return Err(Error::Environment(format!(
                "the cluster was not ready within {}: {missing}",
                humantime::format_duration(LIMIT)
            )));
        }
        tokio::time::sleep(POLL).await;
    }
}

/// Waits until the cluster works. Without a Pod network, that is the control plane alone.
pub(crate) async fn wait(nodes: &Nodes, options: &ClusterOptions, has_pod_network: bool) -> Result<()> {
    let api = Api::connect(&nodes.kubeconfig, HARNESS_AGENT).await?;
    let version = until(nodes, || async { Ok(api.get_path("/version").await?) }).await?;
    check_version(options, version["gitVersion"].as_str().unwrap_or_default())?;
    until(nodes, || async {
        (api.get_path("/api/v1/namespaces/default/serviceaccounts/default")).await?;
        if has_pod_network {
            check_workloads(&api, nodes.names.len()).await?;
        }
        Ok(())
    })
    .await?;
    if std::fs::metadata(&nodes.audit_log).is_ok_and(|log| log.len() > 0) {
        return Ok(());
    }
    Err(Error::Environment(format!(
        "the API server's audit log does not reach {}\n{SHARING_REMEDY}",
        nodes.audit_log.display()
    )))
}

async fn check_workloads(api: &Api, node_count: usize) -> Result<()> {
    const DNS: &str = "/apis/discovery.k8s.io/v1/namespaces/kube-system/endpointslices\
                       ?labelSelector=kubernetes.io/service-name%3Dkube-dns";
    let fail = |missing: Option<String>| missing.map_or(Ok(()), |m| Err(Error::Environment(m)));
    fail(unready_node(&api.get_path("/api/v1/nodes").await?, node_count))?;
    fail(unready_pod(&api.get_path("/api/v1/pods").await?))?;
    fail(unready_dns(&api.get_path(DNS).await?))
}

fn is_ready(object: &Value) -> bool {
    object.condition("Ready").is_some_and(|ready| ready["status"] == "True")
}

fn unready_node(nodes: &Value, expected: usize) -> Option<String> {
    let ready = nodes.items("/items").iter().filter(|n| is_ready(n)).count();
    (ready < expected).then(|| format!("{ready} of {expected} nodes are ready"))
}

/// Add-ons must have settled, or their last writes would fall into the first scenario.
fn unready_pod(pods: &Value) -> Option<String> {
    let pod = pods.items("/items").iter().find(|pod| !is_ready(pod) && pod["status"]["phase"] != "Succeeded")?;
    let waiting = pod
        .items("/status/containerStatuses")
        .iter()
        .find_map(|container| container["state"]["waiting"]["reason"].as_str())
        .or(pod["status"]["phase"].as_str());
    Some(format!("the Pod {} is not ready ({})", pod.name(), waiting.unwrap_or_default()))
}

/// CoreDNS is ready only once it has read the API through a Service, so this proves Services too.
fn unready_dns(slices: &Value) -> Option<String> {
    let served = slices
        .items("/items")
        .iter()
        .flat_map(|slice| slice.items("/endpoints"))
        .any(|endpoint| endpoint["conditions"]["ready"] == true);
    (!served).then(|| "the DNS Service has no ready endpoint".to_owned())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn with_ready(status: &str) -> Value {
        json!({"status": {"conditions": [{"type": "Ready", "status": status}]}})
    }

    #[test]
    fn a_node_that_has_not_registered_is_waited_for() {
        let nodes = json!({"items": [with_ready("True"), with_ready("Unknown")]});
        assert_eq!(unready_node(&nodes, 1), None);
        assert_eq!(unready_node(&nodes, 3).unwrap(), "1 of 3 nodes are ready");
    }

    #[test]
    fn an_unready_pod_is_named_with_its_reason() {
        let finished = json!({"status": {"phase": "Succeeded"}});
        let pulling = json!({"metadata": {"name": "coredns"}, "status": {"phase": "Pending",
            "containerStatuses": [{"state": {"waiting": {"reason": "ErrImagePull"}}}]}});
        assert_eq!(unready_pod(&json!({"items": [with_ready("True"), finished]})), None);
        assert_eq!(unready_pod(&json!({"items": [pulling]})).unwrap(), "the Pod coredns is not ready (ErrImagePull)");
    }

    #[test]
    fn dns_needs_a_ready_endpoint() {
        let slices = |ready| json!({"items": [{"endpoints": [{"conditions": {"ready": ready}}]}]});
        assert_eq!(unready_dns(&slices(true)), None);
        assert!(unready_dns(&slices(false)).is_some());
        assert!(unready_dns(&json!({"items": [{"endpoints": null}]})).is_some());
    }
}
