//! Stands in for a cloud's load balancers, and tells which Pods a Service selects.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::net::Ipv4Addr;
use std::sync::Arc;

use serde_json::{Value, json};

use super::Node;
use crate::cluster::Simulated;
use crate::kube::object::{Object, selects};

pub(super) async fn give_addresses(node: Arc<Node>) {
    let node = &*node;
    let act = |service: Arc<Value>| async move {
        // One with a class belongs to another controller, which may be the one under test.
        if service.text("/spec/type") == "LoadBalancer"
            && service.text("/spec/loadBalancerClass").is_empty()
            && service.items("/status/loadBalancer/ingress").is_empty()
            && !service.is_terminating()
        {
            let patch = json!({
                "metadata": {"resourceVersion": service.resource_version()},
                "status": {"loadBalancer": {"ingress": [{"ip": node.next_address()}]}},
            });
            node.api.merge(&service.reference(), "/status", &patch).await?;
            node.record(Simulated::LoadBalancer, service.reference());
        }
        Ok(())
    };
    node.mirrors.services.clone().reconcile(act).await;
}

/// Its cluster IP. A headless Service gets one in 127.97.0.0/16, since the addresses of Pods lead nowhere.
pub(super) fn address(service: &Value) -> Ipv4Addr {
    service.text("/spec/clusterIP").parse().unwrap_or_else(|_| {
        let [a, b, ..] = BuildHasherDefault::<DefaultHasher>::new().hash_one(service.uid()).to_le_bytes();
        Ipv4Addr::new(127, 97, a, b)
    })
}

pub(super) fn selects_pod(service: &Value, pod: &Value) -> bool {
    selects(service, pod.namespace(), &pod["metadata"]["labels"])
}
