//! What a Pod reaches from its own network: the API server, and the Services of controllers that are not a `run`.
//!
//! That network has only loopback, where the addresses of Services lie too. The Pod's agent listens on each.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::net::{IpAddr, SocketAddr};

use serde_json::Value;

use super::services::{address, selects_pod};
use super::tunnel::{self, Caller, Connection};
use super::{Node, probe};
use crate::Result;
use crate::cluster::Dial;
use crate::cluster::local::sandbox::link::Miss;
use crate::kube::object::{Object, containers, selects};
use crate::kube::pki::{API_SERVICE_ADDRESS, API_SERVICE_NAMES};

const API_SERVICE: SocketAddr = SocketAddr::new(IpAddr::V4(API_SERVICE_ADDRESS), 443);

/// The network as one Pod sees it.
pub(super) struct View {
    pub addresses: BTreeSet<SocketAddr>,
    /// Its `/etc/hosts`.
    pub hosts: String,
}

impl View {
    pub fn of(node: &Node, pod: &Value) -> Self {
        let mut hosts = format!("127.0.0.1 localhost {}\n::1 ip6-localhost\n", pod.name());
        let _ = writeln!(hosts, "{API_SERVICE_ADDRESS} {}", API_SERVICE_NAMES.join(" "));
        let mut addresses = BTreeSet::from([API_SERVICE]);
        let mut services = node.mirrors.services.all();
        services.retain(|service| has_entrypoint(node, service));
        let mut own_ports = declared_ports(pod);
        let own_services = services.iter().filter(|service| selects_pod(service, pod));
        own_ports.extend(own_services.flat_map(|service| ports(service, "targetPort")));
        for service in &services {
            let address = IpAddr::V4(address(service));
            addresses.extend(ports(service, "port").map(|port| SocketAddr::new(address, port)));
            // On a port of its own, the Pod would answer its own call.
            if selects_pod(service, pod) || ports(service, "port").any(|port| !own_ports.contains(&port)) {
                let short = if service.namespace() == pod.namespace() { service.name() } else { "" };
                let long = format!("{}.{}", service.name(), service.namespace().unwrap_or_default());
                let _ = writeln!(hosts, "{address} {long}.svc.cluster.local {long}.svc {long} {short}");
            }
        }
        // A listener on one address would keep the program from listening on that port of all of them.
        addresses.retain(|address| !own_ports.contains(&address.port()));
        Self { addresses, hosts }
    }
}

fn ports<'s>(service: &'s Value, field: &'s str) -> impl Iterator<Item = u16> + 's {
    service.items("/spec/ports").iter().filter_map(move |port| number(&port[field]))
}

fn number(port: &Value) -> Option<u16> {
    port.as_u64()?.try_into().ok()
}

fn declared_ports(pod: &Value) -> BTreeSet<u16> {
    let of_container = |container: &Value| {
        let ports = container.items("/ports").iter().filter_map(|port| number(&port["containerPort"]));
        Vec::from_iter(ports.chain(probe::port(pod, container)))
    };
    containers(pod).flat_map(of_container).collect()
}

/// Whether a Service selects, or has selected, a Pod that runs its image or an `entrypoint`.
fn has_entrypoint(node: &Node, service: &Value) -> bool {
    let entrypoints = node.programs.lock();
    let mut entrypoints = entrypoints.iter().filter(|program| program.network.is_some());
    entrypoints.any(|program| {
        let name = &program.workload;
        let labels = node.workload(name).into_iter().flat_map(|workload| workload.labels());
        labels.into_iter().any(|labels| selects(service, name.namespace.as_deref(), &labels))
    })
}

/// What a Pod has failed to reach. `None` if it has reached it, or would fail on any cluster.
pub(super) fn target_of(node: &Node, pod: &Value, miss: Miss) -> Option<Dial> {
    let services = node.mirrors.services.all();
    let service = match miss {
        Miss::NoRoute => return Some(Dial::Address),
        Miss::Connection(target) => services.iter().find(|service| address(service) == target.ip())?,
        Miss::Name(name) => match services.iter().find(|service| has_name(service, &name, pod.namespace())) {
            Some(service) => service,
            None if format!("{name}.").contains(".svc.") || name.ends_with(".arpa") => return None,
            None if name.ends_with(".pod.cluster.local") => return Some(Dial::Address),
            None => return Some(Dial::Outside(name)),
        },
    };
    let has_pod = node.mirrors.pods.all().iter().any(|pod| selects_pod(service, pod));
    (has_pod && !has_entrypoint(node, service)).then(|| Dial::Service(service.reference()))
}

/// Whether cluster DNS would take a name, asked for in `namespace`, for that of a Service or of a Pod behind it.
fn has_name(service: &Value, name: &str, namespace: Option<&str>) -> bool {
    let labels = Vec::from_iter(name.split('.').take_while(|label| *label != "svc"));
    labels.ends_with(&[service.name(), service.namespace().unwrap_or_default()])
        || (service.namespace() == namespace && labels.len() <= 2 && labels.ends_with(&[service.name()]))
}

/// Connects a Pod to one of the addresses that it was given. Any other is refused.
pub(super) async fn connect(node: &Node, address: SocketAddr) -> Result<Box<dyn Connection>> {
    if address == API_SERVICE {
        return tunnel::dial(node.endpoint().address).await;
    }
    if node.endpoints.lock().iter().any(|endpoint| endpoint.address == address) {
        return tunnel::dial(address).await;
    }
    tunnel::connect(node, address, Caller::Pod).await
}

#[cfg(test)]
mod tests {
    #[rstest::rstest]
    #[case("db", "shop", true)]
    #[case("db", "system", false)]
    #[case("db-0.db", "shop", true)]
    #[case("db.shop", "system", true)]
    #[case("db-0.db.shop.svc.cluster.local", "system", true)]
    #[case("db.other.svc", "shop", false)]
    #[case("eu.example.db", "shop", false)]
    fn a_service_has_the_names_of_cluster_dns(#[case] name: &str, #[case] from: &str, #[case] is_its: bool) {
        let service = serde_json::json!({"metadata": {"name": "db", "namespace": "shop"}});
        assert_eq!(super::has_name(&service, name, Some(from)), is_its);
    }
}
