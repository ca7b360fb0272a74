//! Puts programs into the cache, from conda-forge or from the Kubernetes and etcd projects' own downloads.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::download::Site;
use super::is_executable;
use super::pins::Pin;
use super::platform::Platform;
use crate::kube::version::Version;
use crate::os::cache;
use crate::progress::Progress;
use crate::{Context, Error, Result};

/// Kubernetes 1.37 asks for etcd 3.5.24 or later.
pub(super) const ETCD_VERSION: &str = "3.6.14";

/// Who publishes a package. What has no pin is checked against the digest that is published beside it.
#[derive(Clone, Copy)]
pub(super) enum Source {
    Conda(Pin),
    KubernetesProject,
    EtcdProject,
}

impl Source {
    pub fn site(self) -> Site {
        match self {
            Self::Conda(_) => {
                let config = rattler_conda_types::ChannelConfig::default_with_root_dir(PathBuf::new());
                let url = format!("{}/conda-forge", config.channel_alias.as_str().trim_end_matches('/'));
                Site::new("conda-forge", "ORPHANPROOF_CONDA_MIRROR", &url)
            }
            Self::KubernetesProject => {
                Site::new("the Kubernetes project", "ORPHANPROOF_KUBERNETES_MIRROR", "https://dl.k8s.io/release")
            }
            Self::EtcdProject => {
                let url = "https://github.com/etcd-io/etcd/releases/download";
                Site::new("the etcd project", "ORPHANPROOF_ETCD_MIRROR", url)
            }
        }
    }
}

/// Some programs that are published together.
pub(super) struct Package {
    pub source: Source,
    pub platform: Platform,
    pub name: &'static str,
    /// For Kubernetes it may be a minor version, which stands for its newest release.
    pub version: String,
    pub programs: Vec<&'static str>,
}

impl Package {
    fn folder(&self, cache: &Path, release: impl std::fmt::Display) -> PathBuf {
        cache.join(self.platform.conda).join(format!("{}-{release}", self.name))
    }

    /// The folder of the newest release in the cache that fits.
    pub fn cached(&self, cache: &Path) -> Option<PathBuf> {
        let Some(minor) = self.minor_version() else { return Some(self.folder(cache, &self.version)) };
        let names = cache.join(self.platform.conda).read_dir().ok()?.flatten().map(|entry| entry.file_name());
        let releases = names.filter_map(|it| Version::parse(it.to_str()?.strip_prefix(self.name)?.strip_prefix('-')?));
        Some(self.folder(cache, releases.filter(|release| minor.admits(release)).max_by_key(Version::patch)?))
    }

    fn minor_version(&self) -> Option<Version> {
        Version::parse(&self.version).filter(|version| !version.is_release())
    }

    /// Returns the folder that holds the programs, after downloading them unless another run has.
    pub fn install(&self, site: &Site, cache: &Path, progress: &Progress) -> Result<PathBuf> {
        let release = self.release(site)?;
        let (folder, title) = (self.folder(cache, &release), format!("{} {release}", self.name));
        let is_whole = |folder: &Path| self.programs.iter().all(|name| is_executable(&folder.join(name)));
        cache::fill_once(&folder, &title, progress, is_whole, |into| self.download(site, &release, into, progress))?;
        Ok(folder)
    }

    fn release(&self, site: &Site) -> Result<String> {
        let Some(minor) = self.minor_version() else { return Ok(self.version.clone()) };
        let path = format!("stable-{minor}.txt");
        let text = site.text(&path)?.ok_or_else(|| no_such_release(site, &self.version))?;
        let release = Version::parse(text.trim()).filter(|release| release.is_release() && minor.admits(release));
        let release = release.map(|release| release.to_string());
        release.context(format_args!("{path} of {} does not name a release of Kubernetes {minor}", site.name))
    }

    fn download(&self, site: &Site, release: &str, into: &Path, progress: &Progress) -> Result<()> {
        let fetch = |name: &str, path: &str, sha256: &str| {
            site.fetch(path, sha256, cache::scratch_file(into)?, &format!("{name} {release}"), progress)
        };
        let Platform { conda, os, arch } = self.platform;
        let step = format!("cannot unpack {} {release} into {}", self.name, into.display());
        match self.source {
            Source::Conda((file, sha256)) => {
                self.unpack_conda(file, fetch(self.name, &format!("{conda}/{file}"), sha256)?, into).context(step)
            }
            Source::KubernetesProject => self.programs.iter().try_for_each(|program| {
                let path = format!("v{release}/bin/{os}/{arch}/{program}");
                let listed = site.text(&format!("{path}.sha256"))?.ok_or_else(|| no_such_release(site, release))?;
                let sha256 =
                    digest_in(&listed).context(format_args!("{path}.sha256 of {} holds no digest", site.name))?;
                write_program(fetch(program, &path, sha256)?, &into.join(program)).context(&step)
            }),
            Source::EtcdProject => {
                let (stem, list) = (format!("etcd-v{release}-{os}-{arch}"), format!("v{release}/SHA256SUMS"));
                let (file, listed) = (format!("{stem}.tar.gz"), site.text(&list)?.unwrap_or_default());
                let sha256 =
                    listed.lines().find(|line| line.split_whitespace().nth(1) == Some(&file)).and_then(digest_in);
                let sha256 = sha256.context(format_args!("{list} of {} has no digest for {file}", site.name))?;
                let archive = fetch(self.name, &format!("v{release}/{file}"), sha256)?;
                self.extract(flate2::read::GzDecoder::new(archive), &stem, into).context(step)
            }
        }
    }

    fn unpack_conda(&self, file_name: &str, archive: File, into: &Path) -> io::Result<()> {
        let archive = BufReader::new(archive);
        match file_name.strip_suffix(".conda") {
            Some(stem) => {
                let mut zip = zip::ZipArchive::new(archive)?;
                let payload = zip.by_name(&format!("pkg-{stem}.tar.zst"))?;
                self.extract(zstd::Decoder::new(payload)?, "bin", into)
            }
            None => self.extract(bzip2::bufread::MultiBzDecoder::new(archive), "bin", into),
        }
    }

    /// Takes the programs out of one folder of a tar archive.
    fn extract(&self, tar: impl Read, folder: &str, into: &Path) -> io::Result<()> {
        let mut wanted = self.programs.clone();
        for entry in tar::Archive::new(tar).entries()? {
            let entry = entry?;
            let path = entry.path()?.into_owned();
            let position = wanted.iter().position(|name| path == Path::new(folder).join(name));
            if let Some(position) = position.filter(|_| entry.header().entry_type().is_file()) {
                write_program(entry, &into.join(wanted.swap_remove(position)))?;
            }
            if wanted.is_empty() {
                return Ok(());
            }
        }
        Err(io::Error::other(format!("it does not hold {}", wanted.join(", "))))
    }
}

fn write_program(mut content: impl Read, target: &Path) -> io::Result<()> {
    let file = File::options().write(true).create_new(true).mode(0o755).open(target)?;
    let mut writer = io::BufWriter::with_capacity(1 << 20, file);
    io::copy(&mut content, &mut writer)?;
    writer.into_inner()?.sync_all()
}

fn no_such_release(site: &Site, version: &str) -> Error {
    Error::Input(format!(
        "--kubernetes-version {version}: there is no such release to download from {}, or from the mirror in {}",
        site.name, site.mirror_variable
    ))
}

fn digest_in(line: &str) -> Option<&str> {
    line.split_whitespace().next().filter(|word| word.len() == 64 && word.bytes().all(|byte| byte.is_ascii_hexdigit()))
}
