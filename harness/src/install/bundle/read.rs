//! Reads a bundle's `manifests/` and `metadata/`.

use std::path::Path;

use serde_json::Value;

use super::Bundle;
use crate::config::parse_rendered;
use crate::kube::object::Object;
use crate::tools::Tools;
use crate::yaml::{self, Dialect, Node};
use crate::{Error, Result};

const PACKAGE: &str = "operators.operatorframework.io.bundle.package.v1";
const FORMAT: &str = "operators.operatorframework.io.bundle.mediatype.v1";

impl Bundle {
    /// Reads the bundle in a folder.
    pub async fn open(path: &str, _tools: &Tools) -> Result<Self> {
        Self::read(Path::new(path), path)
    }

    /// `shown` stands for the folder in messages. As in OLM, the last of repeated keys counts.
    pub(super) fn read(folder: &Path, shown: &str) -> Result<Self> {
        let refuse = |cause: &str| Error::Input(format!("{shown}: {cause}"));
        if !folder.join("manifests").is_dir() || !folder.join("metadata/annotations.yaml").is_file() {
            return Err(refuse("this is no OLM bundle, which has manifests/ and metadata/annotations.yaml"));
        }
        let mut metadata = Vec::new();
        for file in ["annotations.yaml", "dependencies.yaml", "properties.yaml"] {
            let file = format!("metadata/{file}");
            if folder.join(&file).exists() {
                let keep = |node: Node| {
                    metadata.push(node.to_value());
                    Ok(())
                };
                yaml::each_document(&text(folder, shown, &file)?, Dialect::Generated, keep)
                    .map_err(|error| error.in_file(format_args!("{shown}/{file}")))?;
            }
        }
        let annotation = |key: &str| metadata.iter().find_map(|document| document["annotations"][key].as_str());
        if let Some(format) = annotation(FORMAT).filter(|format| *format != "registry+v1") {
            return Err(refuse(&format!("the bundle's format is {format}, and only registry+v1 can be installed")));
        }
        let package = annotation(PACKAGE).filter(|name| !name.is_empty());
        let package = package.ok_or_else(|| refuse(&format!("metadata/annotations.yaml has no `{PACKAGE}`")))?;

        let entries = folder.join("manifests").read_dir().and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let mut entries = entries.map_err(|error| refuse(&format!("cannot read manifests/: {error}")))?;
        entries.retain(|entry| !entry.file_name().to_string_lossy().starts_with('.'));
        entries.sort_by_key(|entry| entry.file_name());
        let mut manifests = Vec::new();
        for entry in entries {
            let file = format!("manifests/{}", entry.file_name().to_string_lossy());
            if entry.path().is_dir() {
                return Err(refuse(&format!("{file} is a folder, and OLM reads only the files of manifests/")));
            }
            manifests.extend(parse_rendered(&text(folder, shown, &file)?, &format!("{shown}/{file}"))?);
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

fn text(folder: &Path, shown: &str, file: &str) -> Result<String> {
    yaml::read_text(&folder.join(file), yaml::MAX_BYTES)
        .map_err(|error| Error::Input(format!("{shown}/{file}: cannot read the file: {error}")))?
        .map_err(|error| error.in_file(format_args!("{shown}/{file}")))
}
