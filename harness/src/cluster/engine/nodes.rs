//! What kind and k3s have in common: nodes that are containers, and a folder shared with them.

use std::fs;
use std::net::{IpAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::task::JoinSet;

use super::{Claim, Engine};
use crate::cluster::{AUDIT_POLICY, Cluster};
use crate::image::SavedImage;
use crate::os::process::{CleanupGuard, PrivateDir};
use crate::os::write::write_private;
use crate::{Context, Error, Result};

/// Where each node sees the shared folder.
pub(crate) const SHARED: &str = "/orphanproof";

const IMAGE_ARCHIVE: &str = "images.tar";

/// The API server's flags. The size, in megabytes, is one at which the log never rotates: a new
/// file would belong to the container's root, and the user could not read it.
pub(crate) const AUDIT_FLAGS: [(&str, &str); 3] = [
    ("audit-policy-file", "/orphanproof/audit-policy.yaml"),
    ("audit-log-path", "/orphanproof/audit.log"),
    ("audit-log-maxsize", "1000000"),
];

/// For a step that pulls or copies images.
pub(crate) const TRANSFER_LIMIT: Duration = Duration::from_secs(20 * 60);

/// The containers of one cluster, from before the first exists until the last is removed.
pub(crate) struct Nodes {
    pub engine: Engine,
    /// The containers' names. The first runs the control plane.
    pub names: Vec<String>,
    pub kubeconfig: PathBuf,
    pub audit_log: PathBuf,
    /// The private folder, which the nodes do not see.
    pub dir: PathBuf,
    /// The folder that the nodes see at [`SHARED`].
    pub shared: String,
    /// A script that restarts the controller manager, where that is a process of its own.
    pub manager_restart: Option<&'static str>,
    /// The socket of containerd in each node.
    containerd: &'static str,
    gateway: Option<IpAddr>,
    claim: Claim,
    // In this order: the watchers end, then the containers, then the folder that they mount.
    watchers: JoinSet<()>,
    cleanup: Mutex<Option<(CleanupGuard, PrivateDir)>>,
    broken: Arc<OnceLock<String>>,
}

/// A name that no other cluster has.
pub(crate) fn unique_name() -> Result<String> {
    let random = ring::rand::generate::<[u8; 4]>(&ring::rand::SystemRandom::new());
    let number = u32::from_le_bytes(random.context("cannot get random bytes")?.expose());
    Ok(format!("orphanproof-{number:08x}"))
}

impl Nodes {
    /// Prepares the files, and the removal of `claim`. The caller then makes the containers.
    pub fn prepare(engine: Engine, claim: Claim, containerd: &'static str) -> Result<Self> {
        let private = PrivateDir::new()?;
        // The engine wants an absolute path, and Docker Desktop one without links.
        let dir = fs::canonicalize(private.path()).context("cannot find the temporary folder")?;
        let shared = dir.join("shared");
        write_private(&shared.join("audit-policy.yaml"), AUDIT_POLICY)?;
        // The API server appends to a file that exists, so the file stays the user's.
        let audit_log = shared.join("audit.log");
        write_private(&audit_log, "")?;
        let shared = (shared.to_str().map(str::to_owned))
            .context("the temporary folder's path is not UTF-8: set TMPDIR to another")?;
        Ok(Self {
            cleanup: Mutex::new(Some((engine.removal(&claim)?, private))),
            engine,
            names: Vec::new(),
            kubeconfig: dir.join("kubeconfig"),
            audit_log,
            shared,
            manager_restart: None,
            containerd,
            gateway: None,
            dir,
            claim,
            watchers: JoinSet::new(),
            broken: Arc::default(),
        })
    }

    /// Adds a running container. If it stops, the cluster has broken down.
    pub fn add(&mut self, name: String) {
        self.names.push(name.clone());
        let engine = self.engine.clone();
        self.watch(async move {
            match engine.ask_within(Duration::MAX, &["wait", &name]).await {
                Ok(status) => {
                    format!("the node {name} exited with status {status}\n{}", engine.last_words(&name).await)
                }
                Err(cause) => format!("lost sight of the node {name}: {cause}"),
            }
        });
    }

    /// Takes the result of `failure`, if it ever has one, as the cluster's breakdown.
    pub fn watch(&mut self, failure: impl Future<Output = String> + Send + 'static) {
        let broken = self.broken.clone();
        self.watchers.spawn(async move {
            // The first failure is the cause of any later one.
            let _ = broken.set(failure.await.trim_end().to_owned());
        });
    }

    /// Finds the gateway of the control plane's network, unless the engine is in a VM or a namespace.
    pub async fn find_gateway(&mut self) -> Result<()> {
        let format = "{{range .NetworkSettings.Networks}}{{.Gateway}} {{end}}";
        let inspect = ["container", "inspect", "-f", format, self.control_plane()?];
        self.gateway = first_bindable(&self.engine.ask(&inspect).await?);
        Ok(())
    }

    fn control_plane(&self) -> Result<&String> {
        self.names.first().context("the cluster has no node")
    }

    /// Loads the archive in the shared folder into each node, and removes it.
    async fn import(&self, archive: &str) -> Result<()> {
        let inside = format!("{SHARED}/{IMAGE_ARCHIVE}");
        for node in &self.names {
            // Left packed, they are unpacked on first use, by whichever snapshotter the node has.
            let ctr = ["exec", node, "ctr", "--address", self.containerd, "--namespace=k8s.io"];
            let import = [&ctr[..], &["images", "import", "--no-unpack", &inside]].concat();
            (self.engine.ask_within(TRANSFER_LIMIT, &import).await)
                .context(format_args!("cannot load images into the node {node}"))?;
        }
        fs::remove_file(archive).context("cannot remove an image archive")
    }

    /// Writes a file that each node sees below [`SHARED`].
    pub fn share(&self, name: &str, text: &str) -> Result<()> {
        write_private(&Path::new(&self.shared).join(name), text)
    }

    async fn digest(&self, image: &str) -> Result<String> {
        let inspect = ["image", "inspect", "-f", "{{.Id}}", "--", image];
        match self.engine.ask(&inspect).await {
            Err(cause) if self.engine.ask(&["version"]).await.is_ok() => Err(Error::Input(format!(
                "the container engine has no image {image:?}, which `images` names: {cause}\n\
                     Build or pull it first."
            ))),
            result => result,
        }
    }
}

#[async_trait]
impl Cluster for Nodes {
    fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    fn audit_log(&self) -> Option<&Path> {
        Some(&self.audit_log)
    }

    fn harness_address(&self) -> Option<IpAddr> {
        self.gateway
    }

    async fn wake_collector(&self) -> Result<bool> {
        let Some(script) = self.manager_restart else { return Ok(false) };
        let restart = ["exec", self.control_plane()?, "bash", "-c", script];
        self.engine.ask(&restart).await.context("cannot restart kind's controller manager")?;
        Ok(true)
    }

    /// Copies images into the containerd of each node.
    async fn load_images(&self, images: &[String], saved: &[SavedImage]) -> Result<Vec<(String, String)>> {
        let mut digests = Vec::new();
        for image in images {
            digests.push((image.clone(), self.digest(image).await?));
        }
        let archive = format!("{}/{IMAGE_ARCHIVE}", self.shared);
        if !images.is_empty() {
            let mut save = vec!["save", "-o", &archive, "--"];
            save.extend(images.iter().map(String::as_str));
            (self.engine.ask_within(TRANSFER_LIMIT, &save).await).context("cannot export images")?;
            self.import(&archive).await?;
        }
        for image in saved {
            image.write_archive(archive.as_ref()).context("cannot export images")?;
            self.import(&archive).await?;
            digests.extend(image.names.iter().map(|name| (name.clone(), image.digest())));
        }
        Ok(digests)
    }

    fn breakdown(&self) -> Option<String> {
        self.broken.get().cloned()
    }

    /// Calls off the removal, and returns the command that does it by hand.
    fn detach(&self) -> Option<String> {
        if let Some((removal, dir)) = self.cleanup.lock().take() {
            removal.revoke();
            dir.keep();
        }
        Some(removal_command(&self.names, self.claim.network.as_deref(), &self.dir))
    }
}

fn first_bindable(addresses: &str) -> Option<IpAddr> {
    addresses
        .split_whitespace()
        .filter_map(|address| address.parse().ok())
        .find(|address| TcpListener::bind((*address, 0)).is_ok())
}

fn removal_command(containers: &[String], network: Option<&str>, dir: &Path) -> String {
    let network = network.map(|name| format!(" && docker network rm {name}"));
    let dir = dir.to_string_lossy();
    format!(
        "docker rm -f -v {}{} && rm -rf {}",
        containers.join(" "),
        network.unwrap_or_default(),
        // Only a NUL cannot be quoted, and no path has one.
        shlex::try_quote(&dir).unwrap_or_default()
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gateway_that_is_not_this_machine_is_no_address() {
        assert_eq!(first_bindable("192.0.2.1 "), None);
        assert_eq!(first_bindable(""), None);
        assert_eq!(first_bindable("192.0.2.1 127.0.0.1 "), Some([127, 0, 0, 1].into()));
    }

    #[test]
    fn the_removal_command_keeps_a_path_as_text() {
        let containers = ["a".to_owned(), "b".to_owned()];
        assert_eq!(
            removal_command(&containers, Some("net"), Path::new("/tmp/x $y")),
            "docker rm -f -v a b && docker network rm net && rm -rf '/tmp/x $y'"
        );
    }
}
