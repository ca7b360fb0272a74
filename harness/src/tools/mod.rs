//! Finds the programs that a run needs, and downloads those that are missing.

mod download;
pub(crate) mod node_images;
mod package;
mod pins;
mod platform;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use package::{ETCD_VERSION, Package, Source};
use platform::Platform;

use crate::config::{ClusterOptions, Provider};
use crate::image::Images;
use crate::image::mirror::Mirrors;
use crate::kube::version::Version;
use crate::os::cache;
use crate::progress::Progress;
use crate::{Context, Error, Result};

/// The first etcd that can report a watch's progress, which streaming lists need.
const ETCD_WITH_STREAMING_LISTS: [u32; 3] = [3, 5, 13];

/// The first bubblewrap that can make a throwaway overlay.
const BUBBLEWRAP_WITH_OVERLAYS: [u32; 2] = [0, 11];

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

/// Where programs come from: `--bin-dir`, then `PATH`, then the cache, then a download.
#[derive(Clone)]
pub struct Tools {
    bin_dir: Option<PathBuf>,
    search_path: OsString,
    cache: Result<PathBuf>,
    platform: Platform,
    version: String,
    /// If not, `version` is only the default, and the cluster may run any other.
    is_version_known: bool,
    needs_newer_etcd: bool,
    own_program: Option<PathBuf>,
    images: Images,
    progress: Progress,
}

impl Tools {
    /// Checks the options. Nothing is downloaded yet.
    pub fn new(options: &ClusterOptions, progress: Progress) -> Result<Self> {
        let known = match options.provider {
            Provider::Local => Some(pick_version(options.kubernetes_version.as_deref())?),
            Provider::Kind | Provider::K3s => node_images::release(options)?,
            Provider::Existing => None,
        };
        let version = known.clone().map_or_else(|| pick_version(None), Ok)?;
        Ok(Self {
            bin_dir: options.bin_dir.as_deref().map(check_bin_dir).transpose()?,
            search_path: std::env::var_os("PATH").unwrap_or_default(),
            cache: cache::locate(),
            platform: Platform::current(),
            version: version.to_string(),
            is_version_known: known.is_some(),
            needs_newer_etcd: false,
            own_program: options.own_program.clone(),
            images: Images::new(cache::locate(), Mirrors::from_environment()?, progress.clone()),
            progress,
        })
    }

    /// The run's container images, which every clone shares.
    pub fn images(&self) -> &Images {
        &self.images
    }

    /// The Kubernetes releases whose digests this program carries, oldest first.
    pub fn pinned_versions() -> Vec<&'static str> {
        pins::of(Tool::ApiServer.package()).map(|(version, _)| version).collect()
    }

    /// The version that was chosen, such as `1.34.3`, or `1.37` for a minor version that is not pinned.
    /// Programs in `--bin-dir`, and a cluster whose version the flags do not tell, may differ.
    pub fn kubernetes_version(&self) -> &str {
        &self.version
    }

    /// Whether the cluster is known to run [`Tools::kubernetes_version`].
    pub(crate) fn knows_kubernetes_version(&self) -> bool {
        self.is_version_known
    }

    /// The program, if it is on this machine already.
    pub fn find(&self, tool: Tool) -> Option<PathBuf> {
        let within = |dir: &PathBuf| Some(dir.join(tool.program())).filter(|p| is_executable(p));
        let installed = || {
            let mut found = self.on_path(tool.program());
            match tool {
                Tool::ApiServer | Tool::ControllerManager => None,
                Tool::Etcd => found.find(|etcd| etcd_streams_lists(etcd)),
                Tool::Bubblewrap => found.find(|bwrap| is_at_least(bwrap, &BUBBLEWRAP_WITH_OVERLAYS)),
                _ => found.next(),
            }
        };
        let cached = || within(&self.package(tool)?.cached(self.cache.as_ref().ok()?)?);
        let given = self.bin_dir.as_ref().and_then(within);
        given.or_else(installed).or_else(cached)
    }

    /// A relative entry of `PATH` is passed over, since the project under test could fill it.
    fn on_path(&self, program: &'static str) -> impl Iterator<Item = PathBuf> {
        which::which_in_global(program, Some(&self.search_path)).into_iter().flatten().filter(|path| path.is_absolute())
    }

    /// The `orphanproof` program, which is the agent of each container on the local cluster.
    pub(crate) fn own_program(&self) -> Result<PathBuf> {
        let missing = "an image or an `entrypoint:` needs the program `orphanproof`: put it on PATH, or set `ClusterOptions::own_program`";
        self.own_program.clone().or_else(|| self.on_path("orphanproof").next()).context(missing)
    }

    /// The program, downloaded first if need be.
    pub async fn path(&self, tool: Tool) -> Result<PathBuf> {
        let tools = self.clone();
        let (sender, receiver) = tokio::sync::oneshot::channel();
        // A runtime that shuts down waits for its blocking tasks, so Ctrl-C would wait for ours.
        std::thread::spawn(move || sender.send(tools.find(tool).map_or_else(|| tools.download(tool), Ok)));
        receiver.await.context(format_args!("cannot get {}", tool.program()))?
    }

    /// Downloads an etcd that serves streaming lists. Every later cluster gets it, since it is then in the cache.
    pub async fn get_newer_etcd(&self) -> Result<()> {
        let etcd = Self { needs_newer_etcd: true, ..self.clone() }.path(Tool::Etcd).await?;
        etcd_streams_lists(&etcd).then_some(()).context(format_args!("{} is older than 3.5.13", etcd.display()))
    }

    /// What the user must do to get a program, if it cannot be downloaded for this machine.
    pub fn how_to_install(&self, tool: Tool) -> Option<String> {
        let program = tool.program();
        self.package(tool).is_none().then(|| match (tool, self.platform.os) {
            (Tool::Helm | Tool::Kustomize | Tool::Kind, "darwin") => {
                format!("install it with `brew install {program}`")
            }
            (Tool::Etcd | Tool::ApiServer | Tool::ControllerManager | Tool::Bubblewrap, "darwin") => {
                "the local cluster's programs are downloaded for Linux only, so use `--cluster kind`".to_owned()
            }
            (Tool::Bubblewrap, _) => "install your distribution's package `bubblewrap`, 0.11 or newer".to_owned(),
            (Tool::ApiServer | Tool::ControllerManager, _) => "put it in a folder and pass --bin-dir".to_owned(),
            _ => "install it and put it on PATH".to_owned(),
        })
    }

    /// The download that has a program, if there is one for this machine.
    fn package(&self, tool: Tool) -> Option<Package> {
        let (platform, name) = (self.platform, tool.package());
        let programs = Vec::from_iter(Tool::ALL.into_iter().filter(|it| it.package() == name).map(Tool::program));
        let from = |source, version: &str| Package {
            source,
            platform,
            name,
            version: version.into(),
            programs: programs.clone(),
        };
        let pin_of = |tool: Tool| {
            let mut pins = pins::of(tool.package()).filter(|_| platform.conda == pins::PLATFORM);
            pins.rfind(|(version, _)| !tool.follows_kubernetes_version() || *version == self.version)
        };
        let pinned = pin_of(tool).map(|(version, pin)| from(Source::Conda(pin), version));
        match (tool, platform.os) {
            (Tool::Etcd, "linux") => {
                let newer = from(Source::EtcdProject, ETCD_VERSION);
                let folder = self.cache.as_ref().ok().and_then(|cache| newer.cached(cache));
                let is_cached = folder.is_some_and(|folder| is_executable(&folder.join(tool.program())));
                // The pinned etcd is too old for the releases that came after the pinned ones.
                if is_cached || self.needs_newer_etcd || pin_of(Tool::ApiServer).is_none() {
                    Some(newer)
                } else {
                    pinned
                }
            }
            (Tool::ApiServer | Tool::ControllerManager, "linux") | (Tool::Kubectl, "linux" | "darwin") => {
                pinned.or_else(|| Some(from(Source::KubernetesProject, &self.version)))
            }
            _ => pinned,
        }
    }

    fn download(&self, tool: Tool) -> Result<PathBuf> {
        let (program, platform) = (tool.program(), self.platform.conda);
        let remedy = self.how_to_install(tool).unwrap_or_default();
        let package = (self.package(tool))
            .context(format_args!("{program} was not found, and has no download for {platform}: {remedy}"))?;
        Ok(package.install(&package.source.site(), &self.cache.clone()?, &self.progress)?.join(program))
    }
}

/// Whether this etcd is new enough for streaming lists.
pub(crate) fn etcd_streams_lists(etcd: &Path) -> bool {
    is_at_least(etcd, &ETCD_WITH_STREAMING_LISTS)
}

fn is_at_least(program: &Path, oldest: &[u32]) -> bool {
    reported_version(program).is_some_and(|version| version[..] >= *oldest)
}

/// The first dotted number that `program --version` prints.
pub(crate) fn reported_version(program: &Path) -> Option<Vec<u32>> {
    let output = std::process::Command::new(program).arg("--version").output().ok()?;
    let text = String::from_utf8_lossy(&output.stdout);
    text.split_whitespace().map(numbers).find(|numbers| numbers.len() >= 2)
}

fn numbers(version: &str) -> Vec<u32> {
    let parts = version.trim_start_matches('v').split(['.', '-', '+']);
    parts.map_while(|part| part.parse().ok()).collect()
}

/// A pinned release where one fits, since its digest does not depend on the site that serves it.
fn pick_version(flag: Option<&str>) -> Result<Version> {
    let wanted = flag.map(Version::of_flag).transpose()?;
    let mut pinned = Tools::pinned_versions().into_iter().rev().filter_map(Version::parse);
    let fitting = pinned.find(|release| wanted.as_ref().is_none_or(|wanted| wanted.admits(release)));
    fitting.or(wanted).context("no release of Kubernetes is pinned")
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
    which::which(path).is_ok()
}
