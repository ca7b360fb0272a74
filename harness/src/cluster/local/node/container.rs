//! What a Pod's process finds around it: its folder, credentials, ports and variables.

use std::path::{Path, PathBuf};

use http::Method;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;

use super::agent_link::AgentLink;
use super::environment::{self, Variables, expand};
use super::mirror::insist;
use super::pod::Pod;
use super::sources::Sources;
use super::tunnel::Route;
use super::volumes::{Credentials, Volumes};
use super::{certificates, entrypoint, from_image, isolation, start_order, webhooks};
use crate::cluster::ControllerProcess;
use crate::cluster::local::log::Log;
use crate::cluster::local::ports::Port;
use crate::cluster::local::sandbox::installation::Installation;
use crate::cluster::local::sandbox::mounts::Mounts;
use crate::image::Image;
use crate::kube::api::escape;
use crate::kube::object::{Object, containers, default_container};
use crate::os::process::program_in;
use crate::os::write::{make_dir, write_private};
use crate::{Context, Error, Result};

const TOKEN_SECONDS: u32 = 365 * 24 * 60 * 60;
const PORT_VARIABLES: [&str; 5] = [
    "ORPHANPROOF_WEBHOOK_PORT",
    "ORPHANPROOF_PORT_1",
    "ORPHANPROOF_PORT_2",
    "ORPHANPROOF_PORT_3",
    "ORPHANPROOF_PORT_4",
];

/// The container that the process stands in for.
pub(super) fn main_container<'a>(pod: &'a Value, process: &ControllerProcess) -> Result<&'a Value> {
    let Some(name) = &process.container else { return default_container(pod).context("the Pod has no container") };
    containers(pod).find(|container| container["name"] == **name).ok_or_else(|| {
        let names: Vec<_> = pod.items("/spec/containers").iter().map(|container| container.text("/name")).collect();
        Error::Input(format!("the Pod has no container {name:?}, only {}", names.join(", ")))
    })
}

/// It lasts across restarts, and its folder goes with it.
pub(super) struct ContainerSetup<'a> {
    pod: &'a Pod,
    process: ControllerProcess,
    /// The way to its agent, unless the process is a `run`.
    pub link: Option<AgentLink>,
    pub volumes: Volumes<'a>,
    ports: Vec<Port>,
    /// The home of a `run`, which is new at each start.
    home: Option<TempDir>,
    dir: TempDir,
}

impl<'a> ContainerSetup<'a> {
    pub async fn new(pod: &'a Pod, process: ControllerProcess) -> Result<Self> {
        let dir = TempDir::with_prefix_in("container-", &pod.node.dir).context("cannot make a container's folder")?;
        let own_names = ["localhost", "127.0.0.1"].map(String::from);
        let certificate = certificates::files(&pod.node, pod.first.namespace().unwrap_or_default(), own_names)?;
        let volumes = Volumes {
            pod,
            container: main_container(&pod.first, &process)?,
            root: dir.path().join("root"),
            credentials: Credentials { token: token(pod).await?, api_ca_pem: String::new(), certificate },
            variables: Variables::new(),
            sources: Sources::new(pod),
            written: Default::default(),
        };
        let link = process.network.map(|_| AgentLink::new(pod, dir.path())).transpose()?;
        let ports = PORT_VARIABLES.iter().map(|_| Port::reserve()).collect::<Result<_>>()?;
        Ok(Self { pod, process, link, volumes, ports, home: None, dir })
    }

    /// Reads the Pod's configuration afresh, as a kubelet does for each start.
    pub async fn prepare(&mut self, image: Option<&Image>, log: &Log) -> Result<Command> {
        let (pod, endpoint, container) = (self.pod.latest(), self.pod.node.endpoint(), self.volumes.container);
        self.volumes.credentials.api_ca_pem.clone_from(&endpoint.ca_pem);
        self.volumes.sources.forget();
        let mut services = Variables::new();
        if self.link.is_some() {
            services = environment::of_services(&pod, &insist(|| self.pod.node.api.list("v1", "Service", None)).await);
            services.extend(environment::of_api_server(endpoint.address));
        }
        self.volumes.variables =
            environment::of_container(self.pod, container, services, &mut self.volumes.sources).await?;
        let cert_dir = self.volumes.write().await?;
        let ports = PORT_VARIABLES.into_iter().zip(self.ports.iter().map(|p| p.number.to_string()));
        let inherit = |name: &str| std::env::var(name).ok();
        if let Some((link, network)) = self.link.as_ref().zip(self.process.network) {
            let mut own = environment::of_api_server(endpoint.address);
            // A Pod has no such variables, so they are there only for a configuration that uses them.
            own.extend(ports.filter(|(name, _)| self.is_told(name)).map(|(name, value)| (name.to_owned(), value)));
            let variables = environment::combine(inherit, &self.volumes.variables, own, &self.process);
            let mut mounts = image.map_or_else(entrypoint::machine, |image| Mounts::of_image(&image.root));
            self.volumes.mount(&mut mounts)?;
            let program = match image {
                Some(image) => from_image::program(image, &pod, container, variables)?,
                None => entrypoint::program(&self.process, container, variables, &self.project()?, &mut mounts),
            };
            return isolation::command(self.pod, network, link, program, mounts, log).await;
        }
        let root = self.volumes.root.clone();
        make_dir(&root.join("tmp"))?;
        let home = TempDir::with_prefix_in("home-", &self.dir).context("cannot make a home folder")?;
        let home = self.home.insert(home).path().to_owned();
        // Some clients read this path whatever KUBECONFIG says.
        let (kubeconfig, user) = (home.join(".kube/config"), json!({"token": self.volumes.credentials.token}));
        write_private(&kubeconfig, endpoint.kubeconfig(pod.namespace().unwrap_or_default(), user))?;
        let cert_dir = match cert_dir {
            Some(mounted) => mounted,
            None => self.issue_certificate().await?,
        };
        let paths = [
            ("HOME", home.clone()),
            ("KUBECONFIG", kubeconfig),
            ("PWD", self.project()?),
            ("TMPDIR", root.join("tmp")),
            ("ORPHANPROOF_POD_ROOT", root),
            ("ORPHANPROOF_CERT_DIR", cert_dir),
        ];
        let paths = paths.map(|(name, path)| (name, path.display().to_string()));
        let own = paths.into_iter().chain(ports).map(|(name, value)| (name.to_owned(), value)).collect();
        let mut of_container = self.volumes.variables.clone();
        of_container.retain(|name, _| !environment::leads_elsewhere(name));
        self.command(&environment::combine(inherit, &of_container, own, &self.process), &home)
    }

    /// The folder of the configuration, in which the process starts.
    fn project(&self) -> Result<PathBuf> {
        let dir = Path::new(".").join(&self.process.dir);
        dir.canonicalize().context(format_args!("cannot enter {}", dir.display()))
    }

    /// The command of a `run`. It gets a link in `home` to what its program looks for in the user's.
    fn command(&self, variables: &Variables, home: &Path) -> Result<Command> {
        let dir = self.project()?;
        let words = Vec::from_iter(self.process.command.iter().map(|word| expand(word, variables)));
        for path in Installation::of(&words, &dir, variables.get("PATH").map_or("", String::as_str)).below_home {
            if let Some(real) = std::env::home_dir().and_then(|users| users.join(path).canonicalize().ok()) {
                make_dir(home.join(path).parent().unwrap_or(home))?;
                std::os::unix::fs::symlink(real, home.join(path)).context("cannot fill the home folder")?;
            }
        }
        let (program, arguments) = words.split_first().context("the `run:` command is empty")?;
        let mut command = Command::new(program_in(&dir, program));
        command.args(arguments).env_clear().envs(variables).current_dir(dir);
        Ok(command)
    }

    /// Returns the folder of a certificate that the API server trusts, for a `run` that mounts none.
    async fn issue_certificate(&self) -> Result<PathBuf> {
        let dir = self.dir.path().join("certs");
        for (name, content) in &self.volumes.credentials.certificate {
            write_private(&dir.join(name), content)?;
        }
        webhooks::trust(&self.pod.node, &self.pod.latest()).await;
        Ok(dir)
    }

    /// Whether the configuration gives the process a variable whose name begins with this.
    pub fn is_told(&self, variable: &str) -> bool {
        self.process.command.iter().chain(self.process.env.values()).any(|word| word.contains(variable))
    }

    pub fn route(&self) -> Route {
        Route {
            pod: self.pod.first.clone(),
            webhook_port: self.ports[0].number,
            told_to_use_it: self.is_told(PORT_VARIABLES[0]),
            agent: self.link.as_ref().map(|link| link.sockets.clone()),
        }
    }
}

async fn token(pod: &Pod) -> Result<String> {
    let account = pod.first.text("/spec/serviceAccountName");
    let namespace = pod.first.namespace().unwrap_or_default();
    let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{}/token", escape(account));
    // A bound token names its Pod in the audit log, which tells a Job's requests from others of its ServiceAccount.
    let bound = json!({"apiVersion": "v1", "kind": "Pod", "name": pod.first.name(), "uid": pod.first.uid()});
    let bound = start_order::runs_once(&pod.first).then_some(bound);
    let request = json!({
        "apiVersion": "authentication.k8s.io/v1",
        "kind": "TokenRequest",
        "spec": {"expirationSeconds": TOKEN_SECONDS, "boundObjectRef": bound},
    });
    let reply = pod.node.api.send(Method::POST, &path, "application/json", &request).await;
    let reply = reply.context(format_args!("cannot get a token of ServiceAccount {namespace}/{account}"))?;
    Ok(reply.text("/status/token").to_owned())
}
