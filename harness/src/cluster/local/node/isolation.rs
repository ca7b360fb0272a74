//! Starts a container in its namespaces, whether its program is its image's or an `entrypoint`.

use std::path::Path;

use tokio::process::Command;

use super::agent_link::AgentLink;
use super::environment::Variables;
use super::pod::Pod;
use super::pod_network::PodNetwork;
use crate::Result;
use crate::cluster::local::log::Log;
use crate::cluster::local::sandbox::link::Orders;
use crate::cluster::local::sandbox::mounts::Mounts;
use crate::config::Network;
use crate::kube::object::Object;

const LONGEST_HOSTNAME: usize = 63;

/// What a container runs.
pub(super) struct Program {
    pub command: Vec<String>,
    pub variables: Variables,
    /// For bubblewrap: the user and the working folder.
    pub flags: Vec<String>,
}

/// The command that starts `program` among `mounts`. The first container to start makes the Pod's network.
pub(super) async fn command(
    pod: &Pod,
    network: Network,
    link: &AgentLink,
    Program { command, variables, mut flags }: Program,
    mut mounts: Mounts,
    log: &Log,
) -> Result<Command> {
    let holder = match network {
        Network::Pod => {
            let network = pod.network.get_or_try_init(|| PodNetwork::start(pod, log)).await?;
            network.admit(pod, &mut mounts).map(|()| Some(network.holder))?
        }
        Network::Host => {
            let files = ["/etc/hosts", "/etc/resolv.conf"].map(Path::new).into_iter().filter(|file| file.exists());
            files.for_each(|file| mounts.add_read_only(file, file));
            None
        }
    };
    flags.extend(["--hostname".to_owned(), pod.first.name().chars().take(LONGEST_HOSTNAME).collect()]);
    link.orders.send_replace(Orders { command, variables, ..Orders::default() });
    link.command(mounts, &flags, holder).await
}
