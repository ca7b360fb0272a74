//! The namespaces of one `entrypoint` container: its files, its variables, and the node's end of the link to its agent.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use nix::unistd::{Uid, User};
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
use crate::cluster::local::credentials::write;
use crate::cluster::local::files::make_dir;
use crate::cluster::local::sandbox::installation::Installation;
use crate::cluster::local::sandbox::link::{Call, Listener, NODE_SOCKET, Orders, SOCKETS_IN_POD, Sockets, Stream};
use crate::cluster::local::sandbox::misses::NAME_SERVER;
use crate::cluster::local::sandbox::mounts::Mounts;
use crate::cluster::local::sandbox::{NAMESPACE_FLAGS, OWN_NETWORK_FLAG, agent};
use crate::config::Network;
use crate::kube::object::Object;
use crate::os::process::program_in;
use crate::tools::Tool;
use crate::{Context, Result};

const AGENT_IN_POD: &str = "/run/orphanproof/agent";
const LONGEST_HOSTNAME: usize = 63;

pub(super) struct Isolation<'a> {
    pod: &'a Pod,
    network: Network,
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
        let own = Vec::from_iter(process.command.iter().map(|word| expand(word, &variables)));
        let mut installation = Installation::of(&own, project, variables.get("PATH").map_or("", String::as_str));
        let named = process.env.keys().chain(&process.pass_env).filter_map(|name| variables.get(name).cloned());
        named.chain(std::env::var("LD_LIBRARY_PATH")).for_each(|value| installation.add_value(&value));
        installation.paths.iter().for_each(|path| mounts.keep(path));
        if let Some(home) = std::env::home_dir() {
            installation.below_home.iter().for_each(|path| mounts.overlay(&home.join(path)));
        }
        mounts.overlay(project);

        let hostname = String::from_iter(self.pod.first.name().chars().take(LONGEST_HOSTNAME));
        let mut command = Command::new(tools.path(Tool::Bubblewrap).await?);
        command.env_clear().args(NAMESPACE_FLAGS).args((self.network == Network::Pod).then_some(OWN_NETWORK_FLAG));
        command.args(mounts.arguments()).args(["--hostname", &hostname]);
        command.arg("--chdir").arg(working_folder(container).unwrap_or(project));
        command.args([AGENT_IN_POD, agent::SUBCOMMAND]);
        let mut words = command_line(&process.command, container, &variables);
        if working_folder(container).is_some() {
            let files = words.iter_mut().take(process.command.len()).filter(|word| project.join(&**word).is_file());
            files.for_each(|word| *word = project.join(&*word).display().to_string());
        }
        if let Some(program) = words.first_mut() {
            *program = program_in(project, program).display().to_string();
        }
        self.orders.send_replace(Orders { command: words, variables, ..Orders::default() });
        self.publish_addresses()?;
        Ok(command)
    }

    fn mounts(&self, container: &Value) -> Result<Mounts> {
        let (root, mut mounts) = (self.dir.join("root"), Mounts::new());
        // The machine's /run has the sockets of its daemons, and its temporary folder the cluster's credentials.
        let temporary = ["/run", "/tmp", "/var/tmp"].map(PathBuf::from).into_iter().chain([std::env::temp_dir()]);
        // Java and OpenSSH take the home from the user's account, whatever `HOME` says.
        let account = User::from_uid(Uid::current()).ok().flatten().map(|user| user.dir);
        temporary.chain(std::env::home_dir()).chain(account).for_each(|folder| mounts.hide(&folder));
        for mount in container.items("/volumeMounts") {
            let path = mount.text("/mountPath");
            mounts.add(path, self.shared_folder(mount)?.unwrap_or(below(&root, path)?));
        }
        mounts.add(SOCKETS_IN_POD, self.dir.join("sockets"));
        match self.network {
            Network::Pod => {
                write(&self.dir, "resolv.conf", format!("nameserver {NAME_SERVER}\n"))?;
                ["hosts", "resolv.conf"]
                    .iter()
                    .for_each(|file| mounts.add(format!("/etc/{file}"), self.dir.join(file)));
            }
            // It is often a link into /run.
            Network::Host => mounts.keep(Path::new("/etc/resolv.conf")),
        }
        Ok(mounts)
    }

    /// The folder of a volume that outlasts its container: an emptyDir is the Pod's, and a claim outlives that too.
    fn shared_folder(&self, mount: &Value) -> Result<Option<PathBuf>> {
        let (pod, node) = (&self.pod.first, &self.pod.node);
        let volume =
            pod.items("/spec/volumes").iter().find(|volume| volume["name"] == mount["name"]).unwrap_or(&Value::Null);
        let claim = (
            pod.namespace().unwrap_or_default().to_owned(),
            volume.text("/persistentVolumeClaim/claimName").to_owned(),
        );
        let name = match node.mirrors.claims.get(&claim) {
            Some(claim) => claim.uid().to_owned(),
            None if volume["emptyDir"].is_object() => format!("{}-{}", pod.uid(), volume.text("/name")),
            None => return Ok(None),
        };
        let folder = below(&node.dir.join("volumes").join(name), mount.text("/subPath"))?;
        make_dir(&folder).map(|()| Some(folder))
    }

    /// The program and its arguments, as they were last started.
    pub fn command_line(&self) -> String {
        self.orders.borrow().command.join(" ")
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
                    calls.spawn(answer(self.pod.node.clone(), self.pod.first.clone(), stream, self.orders.subscribe()));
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
async fn answer(
    node: Arc<super::Node>,
    pod: Arc<Value>,
    mut agent: Stream,
    mut orders: watch::Receiver<Orders>,
) -> Result<()> {
    let step = "the link to a Pod broke";
    match agent.receive().await.context(step)? {
        Call::Connect(address) => {
            let mut peer = network::connect(&node, address).await?;
            tokio::io::copy_bidirectional(&mut agent.0, &mut peer).await.map(drop).context(step)
        }
        Call::Missed(miss) => {
            let dial = network::target_of(&node, &pod, miss);
            node.shared.dials.lock().extend(dial.map(|dial| (Instant::now(), dial)));
            Ok(())
        }
        Call::Orders => loop {
            let latest = orders.borrow_and_update().clone();
            agent.send(&latest).await.context(step)?;
            orders.changed().await.context(step)?;
        },
    }
}

/// The container's `workingDir`, if a volume is mounted there. Any other is a place in its image, for which the project stands.
fn working_folder(container: &Value) -> Option<&Path> {
    let folder = Path::new(container["workingDir"].as_str()?);
    container.items("/volumeMounts").iter().any(|mount| folder == Path::new(mount.text("/mountPath"))).then_some(folder)
}

/// The `entrypoint` in place of the image's program, and then the container's own arguments.
fn command_line(entrypoint: &[String], container: &Value, variables: &Variables) -> Vec<String> {
    let own = container.items("/command").iter().skip(1).chain(container.items("/args"));
    let own = own.map(|word| with_absolute_path(expand(word.text(""), variables), container));
    entrypoint.iter().map(|word| expand(word, variables)).chain(own).collect()
}

/// The process starts in the project, so an argument that names a mount from the container's folder must name it in full.
fn with_absolute_path(argument: String, container: &Value) -> String {
    let (flag, value) = argument.split_at(argument.find('=').map_or(0, |at| at + 1));
    let folder = Path::new("/").join(container.text("/workingDir"));
    let path: PathBuf = folder.join(value).components().collect();
    let mut mounts = container.items("/volumeMounts").iter().map(|mount| mount.text("/mountPath"));
    let is_mounted = mounts.any(|mount| path.starts_with(mount) && !folder.starts_with(mount));
    // A plain word is a subcommand or a setting, even if a volume has that name.
    if is_mounted && value.contains(['.', '/']) && !value.starts_with(['/', '-']) && !value.contains(':') {
        format!("{flag}{}", path.display())
    } else {
        argument
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[rstest::rstest]
    #[case(json!({"args": ["--in=$(NS)"]}), "python main.py --in=system")]
    #[case(json!({"command": ["/manager", "serve"], "args": ["-v"]}), "python main.py serve -v")]
    #[case(json!({"args": ["--config=a.yaml", "b.yaml", "data"], "volumeMounts": [{"mountPath": "/a.yaml"}, {"mountPath": "/data"}]}), "python main.py --config=/a.yaml b.yaml data")]
    #[case(json!({}), "python main.py")]
    fn only_the_program_is_replaced(#[case] container: Value, #[case] expected: &str) {
        let variables = Variables::from([("NS".to_owned(), "system".to_owned())]);
        assert_eq!(command_line(&["python", "main.py"].map(String::from), &container, &variables).join(" "), expected);
    }
}
