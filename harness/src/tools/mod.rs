//! Finds the programs that a run needs, and downloads those that are missing.

mod download;
mod pins;
#[cfg(test)]
mod tests;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use pins::{PINS, Pin};

use crate::cluster_options::ClusterOptions;
use crate::progress::Progress;
use crate::{Context, Error, Result};

/// The first etcd that can report a watch's progress, which streaming lists need.
const ETCD_WITH_STREAMING_LISTS: [u32; 3] = [3, 5, 13];

/// A program that the harness runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tool {
    Etcd,
    ApiServer,
    ControllerManager,
    Kubectl,
    Helm,
    Kustomize,
    Kind,
    /// Makes the namespaces of an `entrypoint`.
    Bubblewrap,
}

impl Tool {
    const ALL: [Self; 8] = [
        Self::Etcd,
        Self::ApiServer,
        Self::ControllerManager,
        Self::Kubectl,
        Self::Helm,
        Self::Kustomize,
        Self::Kind,
        Self::Bubblewrap,
    ];

    /// The name of the executable.
    pub fn program(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::ApiServer => "kube-apiserver",
            Self::ControllerManager => "kube-controller-manager",
            Self::Kubectl => "kubectl",
            Self::Helm => "helm",
            Self::Kustomize => "kustomize",
            Self::Kind => "kind",
            Self::Bubblewrap => "bwrap",
        }
    }

    fn package(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::ApiServer | Self::ControllerManager => "kubernetes-server",
            Self::Kubectl => "kubernetes-client",
            Self::Helm => "kubernetes-helm",
            Self::Kustomize => "kustomize",
            Self::Kind => "kubernetes-kind",
            Self::Bubblewrap => "bubblewrap",
        }
    }

    fn follows_kubernetes_version(self) -> bool {
        matches!(self, Self::ApiServer | Self::ControllerManager | Self::Kubectl)
    }
}

/// Where programs come from: `--bin-dir`, then `PATH`, then the cache, then conda-forge.
#[derive(Clone)]
pub struct Tools {
    bin_dir: Option<PathBuf>,
    search_path: Vec<PathBuf>,
    cache: Option<PathBuf>,
    kubernetes_version: &'static str,
    own_program: Option<PathBuf>,
    progress: Progress,
}

impl Tools {
    /// Checks the options. Nothing is downloaded yet.
    pub fn new(options: &ClusterOptions, progress: Progress) -> Result<Self> {
        let search_path = std::env::var_os("PATH").unwrap_or_default();
        Ok(Self {
            bin_dir: options.bin_dir.as_deref().map(check_bin_dir).transpose()?,
            search_path: std::env::split_paths(&search_path).filter(|dir| dir.is_absolute()).collect(),
            cache: cache_dir(),
            kubernetes_version: pick_version(options.kubernetes_version.as_deref())?,
            own_program: options.own_program.clone(),
            progress,
        })
    }

    /// The Kubernetes releases that can be downloaded, oldest first.
    pub fn pinned_versions() -> Vec<&'static str> {
        let servers = PINS.iter().filter(|pin| pin.package == Tool::ApiServer.package());
        let mut versions: Vec<_> = servers.map(|pin| pin.version).collect();
        versions.sort_by_key(|version| numbers(version));
        versions.dedup();
        versions
    }

    /// The pinned release that was chosen, such as `1.34.3`. Programs in `--bin-dir` may differ.
    pub fn kubernetes_version(&self) -> &str {
        self.kubernetes_version
    }

    /// The program, if it is on this machine already.
    pub fn find(&self, tool: Tool) -> Option<PathBuf> {
        let within = |dir: &PathBuf| Some(dir.join(tool.program())).filter(|p| is_executable(p));
        let installed = || {
            let mut found = self.search_path.iter().filter_map(within);
            match tool {
                Tool::ApiServer | Tool::ControllerManager => None,
                Tool::Etcd => found.find(|etcd| etcd_streams_lists(etcd)),
                _ => found.next(),
            }
        };
        let cached = || within(&download::folder(self.cache.as_ref()?, self.pin(tool)?));
        let given = self.bin_dir.as_ref().and_then(within);
        given.or_else(installed).or_else(cached)
    }

    /// The `orphanproof` program, which is the agent of each `entrypoint`.
    pub(crate) fn own_program(&self) -> Result<PathBuf> {
        let installed = self.search_path.iter().map(|dir| dir.join("orphanproof")).find(|path| is_executable(path));
        let missing =
            "`entrypoint:` needs the program `orphanproof`: put it on PATH, or set `ClusterOptions::own_program`";
        self.own_program.clone().or(installed).context(missing)
    }

    /// The program, downloaded first if need be.
    pub async fn path(&self, tool: Tool) -> Result<PathBuf> {
        let tools = self.clone();
        let (sender, receiver) = tokio::sync::oneshot::channel();
        // A runtime that shuts down waits for its blocking tasks, so Ctrl-C would wait for ours.
        std::thread::spawn(move || sender.send(tools.find(tool).map_or_else(|| tools.download(tool), Ok)));
        receiver.await.context(format_args!("cannot get {}", tool.program()))?
    }

    fn download(&self, tool: Tool) -> Result<PathBuf> {
        let program = tool.program();
        let pin = self.pin(tool).context(format_args!(
            "{program} was not found, and no download is pinned for {}: \
             put it in a folder and pass --bin-dir",
            platform()
        ))?;
        let cache = self
            .cache
            .as_ref()
            .context(format_args!("there is no home folder to keep {program} in: set ORPHANPROOF_CACHE"))?;
        let programs: Vec<_> =
            Tool::ALL.into_iter().filter(|other| other.package() == pin.package).map(Tool::program).collect();
        download::install(&download::channel_url(), pin, &programs, cache, &self.progress)
            .map(|folder| folder.join(program))
    }

    fn pin(&self, tool: Tool) -> Option<&'static Pin<'static>> {
        PINS.iter().rev().find(|pin| {
            pin.platform == platform()
                && pin.package == tool.package()
                && (!tool.follows_kubernetes_version() || pin.version == self.kubernetes_version)
        })
    }
}

/// Whether this etcd is new enough for streaming lists.
pub(crate) fn etcd_streams_lists(etcd: &Path) -> bool {
    reported_version(etcd).is_some_and(|version| version[..] >= ETCD_WITH_STREAMING_LISTS[..])
}

/// The first dotted number that `program --version` prints.
fn reported_version(program: &Path) -> Option<Vec<u32>> {
    let output = std::process::Command::new(program).arg("--version").output().ok()?;
    let text = String::from_utf8_lossy(&output.stdout);
    text.split_whitespace().map(numbers).find(|numbers| numbers.len() >= 2)
}

fn numbers(version: &str) -> Vec<u32> {
    let parts = version.trim_start_matches('v').split(['.', '-', '+']);
    parts.map_while(|part| part.parse().ok()).collect()
}

fn pick_version(wanted: Option<&str>) -> Result<&'static str> {
    let pinned = Tools::pinned_versions();
    let fits = |version: &str| {
        wanted.is_none_or(|wanted| {
            let wanted = wanted.strip_prefix('v').unwrap_or(wanted);
            version == wanted || version.rsplit_once('.').is_some_and(|(minor, _)| minor == wanted)
        })
    };
    pinned.iter().rev().copied().find(|version| fits(version)).ok_or_else(|| {
        Error::Input(format!(
            "--kubernetes-version {:?} is not pinned: choose one of {}, \
             or bring your own programs with --bin-dir",
            wanted.unwrap_or_default(),
            pinned.join(", ")
        ))
    })
}

/// The result is absolute, because children start in other folders.
fn check_bin_dir(dir: &Path) -> Result<PathBuf> {
    let refuse = |cause: String| Error::Input(format!("--bin-dir {}: {cause}", dir.display()));
    std::fs::read_dir(dir).map_err(|cause| refuse(cause.to_string()))?;
    let programs = Tool::ALL.map(Tool::program);
    let present: Vec<_> = programs.iter().filter(|name| dir.join(name).exists()).collect();
    if let Some(name) = present.iter().find(|name| !is_executable(&dir.join(name))) {
        return Err(refuse(format!("{name} is not an executable file")));
    }
    if present.is_empty() {
        return Err(refuse(format!("it holds none of {}", programs.join(", "))));
    }
    std::path::absolute(dir).map_err(|cause| refuse(cause.to_string()))
}

fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

fn cache_dir() -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|v| !v.is_empty()).map(PathBuf::from);
    let shared = || {
        let xdg = variable("XDG_CACHE_HOME").filter(|dir| dir.is_absolute());
        xdg.or_else(|| Some(std::env::home_dir()?.join(".cache")))
    };
    let dir = variable("ORPHANPROOF_CACHE").or_else(|| Some(shared()?.join("orphanproof")))?;
    std::path::absolute(dir).ok()
}

/// This machine, by conda's name for it.
fn platform() -> &'static str {
    match (std::env::consts::OS, std::env::consts::ARCH) {
        ("linux", "x86_64") => "linux-64",
        ("linux", "aarch64") => "linux-aarch64",
        ("macos", "x86_64") => "osx-64",
        ("macos", "aarch64") => "osx-arm64",
        _ => "this platform",
    }
}
