//! Reads a bundle's `manifests/` and `metadata/`.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::Bundle;
use crate::config::parse_rendered;
use crate::image::rootfs;
use crate::kube::object::Object;
use crate::tools::Tools;
use crate::{Error, Result, yaml};

const PACKAGE: &str = "operators.operatorframework.io.bundle.package.v1";
const FORMAT: &str = "operators.operatorframework.io.bundle.mediatype.v1";

/// The folder of a bundle, or the files of its image.
pub(super) struct Files<'a> {
    pub root: &'a Path,
    /// What messages call it.
    pub shown: &'a str,
    pub is_image: bool,
}

impl Files<'_> {
    /// A link in an image leads to another of its files, and never to one of this machine.
    fn path(&self, file: &str) -> Result<PathBuf> {
        let inside = if self.is_image { rootfs::resolve(self.root, Path::new(file)) } else { Ok(file.into()) };
        Ok(self.root.join(inside.map_err(|error| self.unreadable(file, error))?))
    }

    fn text(&self, file: &str) -> Result<String> {
        let text = yaml::read_text(&self.path(file)?, yaml::MAX_BYTES).map_err(|error| self.unreadable(file, error))?;
        text.map_err(|error| error.in_file(self.name(file)))
    }

    fn name(&self, file: &str) -> String {
        format!("{}/{file}", self.shown.trim_end_matches('/'))
    }

    fn unreadable(&self, file: &str, error: std::io::Error) -> Error {
        Error::Input(format!("cannot read {}: {error}", self.name(file)))
    }
}

impl Bundle {
    /// Reads the bundle in a folder, or in the image of an `oci://` reference.
    pub async fn open(path: &str, tools: &Tools) -> Result<Self> {
        if path.starts_with("oci://") {
            Self::read(&Files { root: &tools.images().pull(path).await?.root, shown: path, is_image: true })
        } else {
            Self::read(&Files { root: Path::new(path), shown: path, is_image: false })
        }
    }

    /// As in OLM, the last of repeated keys counts.
    pub(super) fn read(files: &Files) -> Result<Self> {
        let refuse = |cause: &str| Error::Input(format!("{}: {cause}", files.shown));
        let folder = files.path("manifests")?;
        if !folder.is_dir() || !files.path("metadata/annotations.yaml")?.is_file() {
            return Err(refuse("this is no OLM bundle, which has manifests/ and metadata/annotations.yaml"));
        }
        let mut metadata = Vec::new();
        for file in ["annotations.yaml", "dependencies.yaml", "properties.yaml"] {
            let file = format!("metadata/{file}");
            if files.path(&file)?.exists() {
                metadata.extend(yaml::values(&files.text(&file)?).map_err(|error| error.in_file(files.name(&file)))?);
            }
        }
        let annotation = |key: &str| metadata.iter().find_map(|document| document["annotations"][key].as_str());
        if let Some(format) = annotation(FORMAT).filter(|format| *format != "registry+v1") {
            return Err(refuse(&format!("the bundle's format is {format}, and only registry+v1 can be installed")));
        }
        let package = annotation(PACKAGE).filter(|name| !name.is_empty());
        let package = package.ok_or_else(|| refuse(&format!("metadata/annotations.yaml has no `{PACKAGE}`")))?;

        let entries = folder.read_dir().and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let mut entries = entries.map_err(|error| files.unreadable("manifests", error))?;
        entries.retain(|entry| !entry.file_name().to_string_lossy().starts_with('.'));
        entries.sort_by_key(|entry| entry.file_name());
        let mut manifests = Vec::new();
        for entry in entries {
            let file = format!("manifests/{}", entry.file_name().to_string_lossy());
            if files.path(&file)?.is_dir() {
                return Err(refuse(&format!("{file} is a folder, and OLM reads only the files of manifests/")));
            }
            manifests.extend(parse_rendered(&files.text(&file)?, &files.name(&file))?);
        }
        let csvs = Vec::from_iter(manifests.extract_if(.., |it| it.object.kind() == "ClusterServiceVersion"));
        let [csv] = csvs.try_into().map_err(|all: Vec<_>| {
            refuse(&format!("a bundle has one ClusterServiceVersion, and manifests/ has {}", all.len()))
        })?;

        let annotated = csv.object["metadata"]["annotations"]["olm.properties"].text("");
        let annotated: Value = serde_json::from_str(annotated).unwrap_or_default();
        let properties = metadata.iter().flat_map(|it| it.items("/properties")).chain(annotated.items(""));
        let is_requirement = |it: &&Value| it.text("/type").ends_with(".required") || it["type"] == "olm.constraint";
        let dependencies = metadata.iter().flat_map(|it| it.items("/dependencies"));
        let required = dependencies.chain(properties.filter(is_requirement)).cloned().collect();
        Ok(Self { package: package.to_owned(), csv, manifests, required })
    }
}
