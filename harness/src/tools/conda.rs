//! Puts the programs of a pinned conda-forge package into the cache.

use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use super::cache::{Entry, extract};
use super::download::{Download, Site};
use super::pins::Pin;
use crate::progress::Progress;
use crate::{Context, Result};

pub(super) fn site() -> Site {
    let config = rattler_conda_types::ChannelConfig::default_with_root_dir(PathBuf::new());
    let url = format!("{}/conda-forge", config.channel_alias.as_str().trim_end_matches('/'));
    Site::new("conda-forge", "ORPHANPROOF_CONDA_MIRROR", &url)
}

pub(super) fn entry<'a>(cache: &'a Path, pin: &Pin<'a>) -> Entry<'a> {
    Entry { cache, platform: pin.platform, package: pin.package, version: pin.version }
}

/// Returns the folder that holds `programs`, after downloading them unless another run has.
pub(super) fn install(site: &Site, pin: &Pin, programs: &[&str], cache: &Path, progress: &Progress) -> Result<PathBuf> {
    let (entry, file_name) = (entry(cache, pin), pin.file_name());
    let download = Download {
        path: format!("{}/{file_name}", pin.platform),
        title: format!("{} {}", pin.package, pin.version),
        sha256: pin.sha256,
        size: Some(pin.size),
    };
    entry.install(programs, progress, |folder| {
        let archive = site.fetch(&download, entry.scratch_file()?, progress)?;
        unpack(archive, &file_name, programs, folder)
            .context(format_args!("cannot unpack {file_name} into {}", cache.display()))
    })
}

fn unpack(archive: File, file_name: &str, programs: &[&str], into: &Path) -> io::Result<()> {
    let archive = BufReader::new(archive);
    match file_name.strip_suffix(".conda") {
        Some(stem) => {
            let mut zip = zip::ZipArchive::new(archive)?;
            let payload = zip.by_name(&format!("pkg-{stem}.tar.zst"))?;
            extract(zstd::Decoder::new(payload)?, "bin", programs, into)
        }
        None => extract(bzip2::bufread::MultiBzDecoder::new(archive), "bin", programs, into),
    }
}
