//! Starts a container in its namespaces, whether its program is its image's or an `entrypoint`.

use std::path::{Path, PathBuf};

use serde_json::Value;
use tokio::process::Command;

use super::agent_link::AgentLink;
use super::environment::Variables;
use super::pod::Pod;
use super::pod_network::PodNetwork;
use super::volumes::{below, is_projected, part_of, shared_folder, volume_of};
use crate::Result;
use crate::cluster::local::files::make_dir;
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

pub(super) struct Isolation<'a> {
    pod: &'a Pod,
    network: Network,
    /// The folder below which the node writes the container's volumes.
    volumes: PathBuf,
    pub link: AgentLink,
}

impl<'a> Isolation<'a> {
    /// `dir` is the container's private folder.
    pub fn new(pod: &'a Pod, network: Network, dir: &Path) -> Result<Self> {
        Ok(Self { pod, network, volumes: dir.join("root"), link: AgentLink::new(pod, dir)? })
    }

    pub fn mount_volumes(&self, container: &Value, variables: &Variables, mounts: &mut Mounts) -> Result<()> {
        for mount in container.items("/volumeMounts") {
            let (path, volume) = (mount.text("/mountPath"), volume_of(&self.pod.first, mount.text("/name")));
            match shared_folder(self.pod, volume, &part_of(mount, variables))? {
                // A `subPath` may name a file that an init container has written.
                Some(shared) if shared.is_file() => mounts.add(path, shared),
                Some(shared) => make_dir(&shared).map(|()| mounts.add(path, shared))?,
                None if is_projected(volume) => mounts.add_read_only(path, below(&self.volumes, path)?),
                None => mounts.add(path, below(&self.volumes, path)?),
            }
        }
        Ok(())
    }

    /// The command that starts `program` among `mounts`. The first container to start makes the Pod's network.
    pub async fn command(&self, program: Program, mut mounts: Mounts, log: &Log) -> Result<Command> {
        let holder = match self.network {
            Network::Pod => {
                let network = self.pod.network.get_or_try_init(|| PodNetwork::start(self.pod, log)).await?;
                network.admit(self.pod, &mut mounts).map(|()| Some(network.holder))?
            }
            Network::Host => {
                let files = ["/etc/hosts", "/etc/resolv.conf"].map(Path::new).into_iter().filter(|file| file.exists());
                files.for_each(|file| mounts.add_read_only(file, file));
                None
            }
        };
        let Program { command, variables, mut flags } = program;
        flags.extend(["--hostname".to_owned(), self.pod.first.name().chars().take(LONGEST_HOSTNAME).collect()]);
        self.link.orders.send_replace(Orders { command, variables, ..Orders::default() });
        self.link.command(mounts, &flags, holder).await
    }

    /// The program and its arguments, as they were last started.
    pub fn command_line(&self) -> String {
        self.link.orders.borrow().command.join(" ")
    }

    /// Has the agent send SIGTERM. One sent from outside would end bubblewrap, and with it the grace period.
    pub fn terminate(&self) {
        self.link.orders.send_modify(|orders| orders.terminate = true);
    }
}
