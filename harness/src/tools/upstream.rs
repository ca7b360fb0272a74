//! Takes programs from the Kubernetes and etcd projects' own downloads, checked against the digests beside them.

use std::path::{Path, PathBuf};

use super::cache::{Entry, extract, write_program};
use super::download::{Download, Site};
use super::platform::Platform;
use crate::kube::version::Version;
use crate::progress::Progress;
use crate::{Context, Error, Result};

/// Kubernetes 1.37 asks for etcd 3.5.24 or later.
pub(super) const ETCD_VERSION: &str = "3.6.14";

pub(super) fn kubernetes_site() -> Site {
    Site::new("the Kubernetes project", "ORPHANPROOF_KUBERNETES_MIRROR", "https://dl.k8s.io/release")
}

pub(super) fn etcd_site() -> Site {
    Site::new("the etcd project", "ORPHANPROOF_ETCD_MIRROR", "https://github.com/etcd-io/etcd/releases/download")
}

/// The release that `version` stands for: itself, or the newest patch of a minor version.
pub(super) fn release_of(site: &Site, version: &Version) -> Result<Version> {
    if version.is_release() {
        return Ok(version.clone());
    }
    let path = format!("stable-{version}.txt");
    let text = site.text(&path)?.ok_or_else(|| no_such_release(site, version))?;
    let release = Version::parse(text.trim()).filter(|release| release.is_release() && version.admits(release));
    release.context(format_args!("{path} of {} does not name a release of Kubernetes {version}", site.name))
}

/// The newest release of `version` of which the cache has this package.
pub(super) fn cached_release(cache: &Path, platform: Platform, package: &str, version: &Version) -> Option<Version> {
    let names = cache.join(platform.conda).read_dir().ok()?.flatten().map(|entry| entry.file_name());
    let releases = names.filter_map(|name| Version::parse(name.to_str()?.strip_prefix(package)?.strip_prefix('-')?));
    releases.filter(|release| version.admits(release)).max_by_key(Version::patch)
}

fn no_such_release(site: &Site, version: impl std::fmt::Display) -> Error {
    Error::Input(format!(
        "--kubernetes-version {version}: there is no such release to download from {}, or from the mirror in {}",
        site.name, site.mirror_variable
    ))
}

/// Returns the folder that holds `programs` of the Kubernetes release of `entry`.
pub(super) fn install_kubernetes(
    site: &Site,
    entry: &Entry,
    platform: Platform,
    programs: &[&str],
    progress: &Progress,
) -> Result<PathBuf> {
    entry.install(programs, progress, |folder| {
        programs.iter().try_for_each(|program| {
            let path = format!("v{}/bin/{}/{}/{program}", entry.version, platform.os, platform.arch);
            let listed = site.text(&format!("{path}.sha256"))?.ok_or_else(|| no_such_release(site, entry.version))?;
            let sha256 = digest_in(&listed).context(format_args!("{path}.sha256 of {} holds no digest", site.name))?;
            let download = Download { path, title: format!("{program} {}", entry.version), sha256, size: None };
            let file = site.fetch(&download, entry.scratch_file()?, progress)?;
            write_program(file, &folder.join(program)).context(format_args!("cannot write to {}", folder.display()))
        })
    })
}

/// Returns the folder that holds the etcd of `entry`.
pub(super) fn install_etcd(site: &Site, entry: &Entry, platform: Platform, progress: &Progress) -> Result<PathBuf> {
    let stem = format!("etcd-v{}-{}-{}", entry.version, platform.os, platform.arch);
    let file_name = format!("{stem}.tar.gz");
    entry.install(&["etcd"], progress, |folder| {
        let list = format!("v{}/SHA256SUMS", entry.version);
        let listed = site.text(&list)?.unwrap_or_default();
        let line = listed.lines().find(|line| line.split_whitespace().nth(1) == Some(&file_name));
        let sha256 = line.and_then(digest_in);
        let download = Download {
            sha256: sha256.context(format_args!("{list} of {} has no digest for {file_name}", site.name))?,
            path: format!("v{}/{file_name}", entry.version),
            title: format!("etcd {}", entry.version),
            size: None,
        };
        let archive = flate2::read::GzDecoder::new(site.fetch(&download, entry.scratch_file()?, progress)?);
        extract(archive, &stem, &["etcd"], folder)
            .context(format_args!("cannot unpack {file_name} into {}", entry.cache.display()))
    })
}

fn digest_in(line: &str) -> Option<&str> {
    line.split_whitespace().next().filter(|word| word.len() == 64 && word.bytes().all(|byte| byte.is_ascii_hexdigit()))
}
