//! The namespaces of one `entrypoint` container: its files, its variables, and the node's end of the link to its agent.

use std::convert::Infallible;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;
use tokio::process::Command;
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::environment::{Variables, expand};
use super::mirror::RETRY_PAUSE;
use super::network;
use super::pod::Pod;
use super::volumes::below;
use crate::cluster::ControllerProcess;
use crate::cluster::local::files::make_dir;
use crate::config::Network;
use crate::entrypoint::link::{Call, Listener, NODE_SOCKET, Orders, SOCKETS_IN_POD, Sockets, Stream};
use crate::entrypoint::mounts::Mounts;
use crate::entrypoint::{NAMESPACE_FLAGS, OWN_NETWORK_FLAG, agent};
use crate::object::Object;
use crate::process::program_in;
use crate::tools::Tool;
use crate::{Context, Result};

const AGENT_IN_POD: &str = "/run/orphanproof/agent";
const LONGEST_HOSTNAME: usize = 63;

pub(super) struct Isolation<'a> {
    pod: &'a Pod,
    pub network: Network,
    /// The container's private folder.
    dir: PathBuf,
    pub sockets: Arc<Sockets>,
    listener: Listener,
    orders: watch::Sender<Orders>,
}

impl<'a> Isolation<'a> {
    pub fn new(pod: &'a Pod, network: Network, dir: &Path) -> Result<Self> {
        let step = format!("cannot make a socket in {}", dir.display());
        make_dir(&dir.join("sockets"))?;
        let sockets = Arc::new(Sockets::open(&dir.join("sockets")).context(&step)?);
        let listener = sockets.listen(NODE_SOCKET).context(&step)?;
        Ok(Self { pod, network, dir: dir.to_owned(), sockets, listener, orders: watch::Sender::default() })
    }

    /// The command that starts `process` in the folder `project`, inside the namespaces.
    pub async fn command(
        &self,
        container: &Value,
        process: &ControllerProcess,
        variables: Variables,
        project: &Path,
    ) -> Result<Command> {
        let tools = &self.pod.node.tools;
        let mut mounts = self.mounts(container)?;
        mounts.add(AGENT_IN_POD, tools.own_program()?);
        // Only what the user names is kept in sight. The container's own paths are places in its image.
        let search_paths = ["PATH", "LD_LIBRARY_PATH"].into_iter().filter_map(std::env::var_os);
        let named = process.command.iter().chain(process.env.values()).map(OsString::from).chain(search_paths);
        for list in named {
            std::env::split_paths(&list).for_each(|path| mounts.keep(&project.join(path), false));
        }
        if let Some(home) = std::env::home_dir() {
            mounts.keep(&home, true);
            // Some clients prefer a kubeconfig there to their ServiceAccount.
            mounts.hide(&home.join(".kube"));
        }
        mounts.keep(project, true);

        let hostname = String::from_iter(self.pod.first.name().chars().take(LONGEST_HOSTNAME));
        let mut command = Command::new(tools.path(Tool::Bubblewrap).await?);
        command.env_clear().args(NAMESPACE_FLAGS).args((self.network == Network::Pod).then_some(OWN_NETWORK_FLAG));
        command.args(mounts.arguments()).args(["--hostname", &hostname]).arg("--chdir").arg(project);
        command.args([AGENT_IN_POD, agent::SUBCOMMAND]);
        let mut words = command_line(&process.command, container, &variables);
        if let Some(program) = words.first_mut() {
            *program = program_in(project, program).display().to_string();
        }
        self.orders.send_replace(Orders { command: words, variables, ..Orders::default() });
        self.publish_addresses()?;
        Ok(command)
    }

    fn mounts(&self, container: &Value) -> Result<Mounts> {
        let (root, mut mounts) = (self.dir.join("root"), Mounts::new());
        // The machine's /run has the sockets of its daemons, and its /tmp the cluster's credentials.
        for private in ["/run", "/tmp"] {
            make_dir(&below(&root, private)?)?;
            mounts.add(private, below(&root, private)?);
        }
        for path in container.items("/volumeMounts").iter().map(|mount| mount.text("/mountPath")) {
            mounts.add(path, below(&root, path)?);
        }
        mounts.add(SOCKETS_IN_POD, self.dir.join("sockets"));
        match self.network {
            Network::Pod => mounts.add("/etc/hosts", self.dir.join("hosts")),
            // It is often a link into /run.
            Network::Host => mounts.keep_file(Path::new("/etc/resolv.conf")),
        }
        Ok(mounts)
    }

    /// Tells the agent what the Pod can reach, and gives those addresses their names.
    fn publish_addresses(&self) -> Result<()> {
        if self.network == Network::Pod {
            let mut view = network::View::of(&self.pod.node, &self.pod.first);
            view.addresses.extend(self.pod.node.shared.endpoints.lock().iter());
            let hosts = self.dir.join("hosts");
            // In place, since a mount of a file does not follow a rename.
            if !std::fs::read_to_string(&hosts).is_ok_and(|text| text == view.hosts) {
                std::fs::write(&hosts, view.hosts).context(format_args!("cannot write {}", hosts.display()))?;
            }
            self.orders.send_if_modified(|orders| {
                std::mem::replace(&mut orders.addresses, view.addresses) != orders.addresses
            });
        }
        Ok(())
    }

    /// Answers the agent. It must go on until the process has ended.
    pub async fn serve(&self) -> Infallible {
        let mirrors = &self.pod.node.mirrors;
        let (mut services, mut pods) = (mirrors.services.clone(), mirrors.pods.clone());
        let mut calls = JoinSet::new();
        loop {
            let served = tokio::select! {
                call = self.listener.accept() => call.context("cannot accept a call").map(|stream| {
                    calls.spawn(answer(self.pod.node.clone(), stream, self.orders.subscribe()));
                }),
                Some(_) = calls.join_next() => Ok(()),
                () = services.changed() => self.publish_addresses(),
                () = pods.changed() => self.publish_addresses(),
            };
            if let Err(error) = served {
                tracing::warn!(%error, "cannot serve a Pod's network");
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        }
    }

    /// Has the agent send SIGTERM. One sent from outside would end bubblewrap, and with it the grace period.
    pub fn terminate(&self) {
        self.orders.send_modify(|orders| orders.terminate = true);
    }
}

/// A connection that breaks is the program's to report.
async fn answer(node: Arc<super::Node>, mut agent: Stream, mut orders: watch::Receiver<Orders>) -> Result<()> {
    let step = "the link to a Pod broke";
    match agent.receive().await.context(step)? {
        Call::Connect(address) => {
            let mut peer = network::connect(&node, address).await?;
            tokio::io::copy_bidirectional(&mut agent.0, &mut peer).await.map(drop).context(step)
        }
        Call::Orders => loop {
            let latest = orders.borrow_and_update().clone();
            agent.send(&latest).await.context(step)?;
            orders.changed().await.context(step)?;
        },
    }
}

/// The `entrypoint` in place of the image's program, and then the container's own arguments.
fn command_line(entrypoint: &[String], container: &Value, variables: &Variables) -> Vec<String> {
    let own = container.items("/command").iter().skip(1).chain(container.items("/args"));
    let words = entrypoint.iter().map(String::as_str).chain(own.map(|word| word.text("")));
    words.map(|word| expand(word, variables)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[rstest::rstest]
    #[case(json!({"args": ["--in=$(NS)"]}), "python main.py --in=system")]
    #[case(json!({"command": ["/manager", "serve"], "args": ["-v"]}), "python main.py serve -v")]
    #[case(json!({}), "python main.py")]
    fn only_the_program_is_replaced(#[case] container: Value, #[case] expected: &str) {
        let variables = Variables::from([("NS".to_owned(), "system".to_owned())]);
        assert_eq!(command_line(&["python", "main.py"].map(String::from), &container, &variables).join(" "), expected);
    }
}
