//! The documents that describe an image: its index, its manifest and its configuration.

use oci_client::manifest::{ImageIndexEntry, OciImageManifest, OciManifest};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

/// An index may list further indexes, but no real one goes deeper than this.
const DEEPEST_INDEX: usize = 4;

/// What an image says about how to run it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct Defaults {
    pub entrypoint: Option<Vec<String>>,
    pub cmd: Option<Vec<String>>,
    /// Each is `NAME=value`.
    pub env: Option<Vec<String>>,
    pub user: Option<String>,
    pub working_dir: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Configuration {
    #[serde(default)]
    os: String,
    #[serde(default)]
    architecture: String,
    pub config: Option<Defaults>,
    pub rootfs: Layers,
}

#[derive(Deserialize)]
pub(super) struct Layers {
    /// The digest of each layer once it is decompressed.
    pub diff_ids: Vec<String>,
}

impl Configuration {
    pub fn platform(&self) -> String {
        format!("{}/{}", self.os, self.architecture)
    }
}

/// The platform whose programs this machine runs, such as `linux/amd64`.
pub(super) fn own_platform() -> String {
    format!("linux/{}", oci_client::config::Architecture::default())
}

pub(super) fn wrong_platform(offered: &[String]) -> Error {
    Error::Input(format!("it is built for {}, and this machine needs {}", offered.join(", "), own_platform()))
}

pub(super) fn parse<T: DeserializeOwned>(bytes: &[u8], what: &str) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|cause| Error::Input(format!("its {what} is not that of an image: {cause}")))
}

/// Follows indexes from `document` to the manifest for this machine. `read` gets a document by its digest.
pub(super) fn for_this_machine(
    mut document: Vec<u8>,
    read: impl Fn(&str) -> Result<Vec<u8>>,
) -> Result<OciImageManifest> {
    for _ in 0..DEEPEST_INDEX {
        match parse(&document, "manifest")? {
            OciManifest::Image(manifest) => return Ok(manifest),
            OciManifest::ImageIndex(index) => document = read(&choose(&index.manifests)?.digest)?,
        }
    }
    Err(Error::Input("its indexes lead to no manifest".to_owned()))
}

pub(super) fn platform_of(entry: &ImageIndexEntry) -> Option<String> {
    entry.platform.as_ref().map(|platform| format!("{}/{}", platform.os, platform.architecture))
}

/// An index with one image is taken as it is, since the files of a bundle suit every machine.
fn choose(entries: &[ImageIndexEntry]) -> Result<&ImageIndexEntry> {
    // Attestations are listed as images of an unknown platform.
    let images = Vec::from_iter(entries.iter().filter(|it| platform_of(it).as_deref() != Some("unknown/unknown")));
    match images[..] {
        [] => Err(Error::Input("its index lists no image".to_owned())),
        [only] => Ok(only),
        _ => (images.iter().copied().find(|entry| platform_of(entry).is_none_or(|it| it == own_platform())))
            .ok_or_else(|| wrong_platform(&Vec::from_iter(images.iter().copied().filter_map(platform_of)))),
    }
}
