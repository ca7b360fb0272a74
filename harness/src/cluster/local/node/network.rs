//! What an `entrypoint` reaches from its own network: the API server, and the Services of such processes.
//!
//! That network has only loopback, where the addresses of Services lie too. The Pod's agent listens on each.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::net::{IpAddr, SocketAddr};

use serde_json::Value;

use super::services::selects;
use super::tunnel::{self, Caller, Connection};
use super::{Node, probe};
use crate::Result;
use crate::object::Object;
use crate::pki::{API_SERVICE_ADDRESS, API_SERVICE_NAMES};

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
        let mut own_ports = declared_ports(pod);
        for service in node.mirrors.services.all().iter().filter(|service| has_entrypoint(node, service)) {
            let Ok(address) = service.text("/spec/clusterIP").parse::<IpAddr>() else { continue };
            let (name, namespace) = (service.name(), service.namespace().unwrap_or_default());
            let short = if service.namespace() == pod.namespace() { name } else { "" };
            let long = format!("{name}.{namespace}");
            let _ = writeln!(hosts, "{address} {long}.svc.cluster.local {long}.svc {long} {short}");
            let numbers = |field| service.items("/spec/ports").iter().filter_map(move |port| number(&port[field]));
            addresses.extend(numbers("port").map(|port| SocketAddr::new(address, port)));
            own_ports.extend(
                numbers("targetPort").filter(|_| selects(service, pod.namespace(), &pod["metadata"]["labels"])),
            );
        }
        // A listener on one address would keep the program from listening on that port of all of them.
        addresses.retain(|address| !own_ports.contains(&address.port()));
        Self { addresses, hosts }
    }
}

fn number(port: &Value) -> Option<u16> {
    port.as_u64()?.try_into().ok()
}

fn declared_ports(pod: &Value) -> BTreeSet<u16> {
    let of_container = |container: &Value| {
        let ports = container.items("/ports").iter().filter_map(|port| number(&port["containerPort"]));
        Vec::from_iter(ports.chain(probe::port(pod, container)))
    };
    pod.items("/spec/containers").iter().flat_map(of_container).collect()
}

/// Whether a Service selects, or has selected, a Pod that runs an `entrypoint`.
fn has_entrypoint(node: &Node, service: &Value) -> bool {
    let entrypoints = node.shared.programs.lock();
    let mut entrypoints = entrypoints.iter().filter(|program| program.network.is_some());
    entrypoints.any(|program| {
        let name = &program.process.workload;
        let labels = node.shared.workload(name).into_iter().flat_map(|workload| workload.labels());
        labels.into_iter().any(|labels| selects(service, name.namespace.as_deref(), &labels))
    })
}

/// Connects a Pod to one of the addresses that it was given. Any other is refused.
pub(super) async fn connect(node: &Node, address: SocketAddr) -> Result<Box<dyn Connection>> {
    let api_server = node.shared.endpoint.lock().address()?;
    if address == API_SERVICE || node.shared.endpoints.lock().contains(&address) {
        return tunnel::dial(if address == API_SERVICE { api_server } else { address }).await;
    }
    tunnel::connect(node, address, Caller::Pod).await
}
