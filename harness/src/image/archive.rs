//! Images in files: an OCI layout, as a folder or an archive, or an archive of `docker save`.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use oci_client::manifest::OciImageIndex;
use serde::Deserialize;
use serde_json::json;

use super::store::{self, LARGEST_DOCUMENT, SIZE_LIMIT, Store};
use super::{Image, manifest, rootfs};
use crate::os::process::PrivateDir;
use crate::{Context, Error, Result};

/// The annotations that may hold an image's name. The second often has a tag alone.
const NAME_ANNOTATIONS: [&str; 2] = ["io.containerd.image.name", "org.opencontainers.image.ref.name"];

/// One image of such a file or folder.
#[derive(Clone)]
pub struct SavedImage {
    /// Empty if the files give no name, or only a tag.
    pub(crate) names: Vec<String>,
    configuration: Vec<u8>,
    layers: Vec<PathBuf>,
    /// Holds the layers of an archive.
    _unpacked: Option<Arc<PrivateDir>>,
}

/// An entry of the `manifest.json` that `docker save` writes.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DockerEntry {
    config: PathBuf,
    repo_tags: Option<Vec<String>>,
    layers: Vec<PathBuf>,
}

/// Every image at `path`.
pub(crate) fn read(path: &Path) -> Result<Vec<SavedImage>> {
    read_images(path).map_err(|cause| Error::Input(format!("cannot read the images in {}: {cause}", path.display())))
}

fn read_images(path: &Path) -> Result<Vec<SavedImage>> {
    let unpacked = path.is_file().then(PrivateDir::new).transpose()?.map(Arc::new);
    let dir = unpacked.as_ref().map_or(path, |dir| dir.path());
    if unpacked.is_some() {
        let tar = File::open(path).and_then(store::decompress);
        tar.and_then(|tar| rootfs::apply_layer(tar.take(SIZE_LIMIT), dir))
            .ok()
            .context(format_args!("it is not a whole tar archive of at most {} GiB", SIZE_LIMIT >> 30))?;
    }
    let inside = |file: &Path| rootfs::resolve(dir, file).map(|file| dir.join(file)).context("cannot follow a link");
    let read = |file: &Path| {
        let mut bytes = Vec::new();
        let read = File::open(inside(file)?).and_then(|file| file.take(LARGEST_DOCUMENT).read_to_end(&mut bytes));
        read.context(format_args!("cannot read {}", file.display())).map(|_| bytes)
    };
    let image = |names, configuration, layers: Vec<PathBuf>| {
        let layers = layers.iter().map(|layer| inside(layer)).collect::<Result<_>>()?;
        Ok(SavedImage { names, configuration, layers, _unpacked: unpacked.clone() })
    };
    if let Ok(list) = read(Path::new("manifest.json")) {
        let entries = manifest::parse::<Vec<DockerEntry>>(&list, "manifest.json")?.into_iter();
        return entries.map(|it| image(it.repo_tags.unwrap_or_default(), read(&it.config)?, it.layers)).collect();
    }
    let index = read(Path::new("index.json")).ok();
    let index =
        index.context("it has neither the index.json of an OCI layout nor the manifest.json of `docker save`")?;
    let blob = |digest: &str| Ok(Path::new("blobs/sha256").join(store::digits(digest)?));
    let document = |digest: &str| {
        let bytes = read(&blob(digest)?)?;
        store::check(&store::digest_of(&bytes), digest).map(|()| bytes)
    };
    // The entries that share a name are one image, for several platforms.
    let mut by_name = std::collections::BTreeMap::<_, Vec<_>>::new();
    for entry in manifest::parse::<OciImageIndex>(&index, "index.json")?.manifests {
        let name = NAME_ANNOTATIONS.iter().find_map(|key| entry.annotations.as_ref()?.get(*key).cloned());
        by_name.entry(name).or_default().push(entry);
    }
    let images = by_name.into_iter().map(|(name, entries)| {
        let index = json!({"schemaVersion": 2, "manifests": entries}).to_string();
        let manifest = manifest::for_this_machine(index.into(), document)?;
        let layers = manifest.layers.iter().map(|layer| blob(&layer.digest)).collect::<Result<_>>()?;
        image(Vec::from_iter(name.filter(|it| it.contains([':', '/']))), document(&manifest.config.digest)?, layers)
    });
    images.collect()
}

impl SavedImage {
    /// What a container engine calls the image's ID.
    pub(crate) fn digest(&self) -> String {
        store::digest_of(&self.configuration)
    }

    pub(super) fn unpack(&self, store: &Store) -> Result<Image> {
        let open = |layer: &PathBuf| File::open(layer).context(format_args!("cannot read {}", layer.display()));
        // With this in the cache, an engine's image is known by its ID, and need not be exported again.
        store.document(&self.digest(), || Ok(self.configuration.clone()))?;
        store.unpack(self.digest(), &self.configuration, self.layers.iter().map(open))
    }

    /// Writes it as `docker save` would, which is what a node's containerd imports.
    pub(crate) fn write_archive(&self, path: &Path) -> io::Result<()> {
        let mut archive = tar::Builder::new(File::create(path)?);
        let layers = Vec::from_iter((0..self.layers.len()).map(|index| format!("{index}.tar")));
        let list = json!([{"Config": "config.json", "RepoTags": self.names, "Layers": layers}]).to_string();
        for (name, content) in [("manifest.json", list.as_bytes()), ("config.json", &self.configuration)] {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            archive.append_data(&mut header, name, content)?;
        }
        layers.iter().zip(&self.layers).try_for_each(|(name, layer)| archive.append_path_with_name(layer, name))?;
        archive.finish()
    }
}
