//! Finds the manifests in a folder.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::kube::object::Object;
use crate::{Error, Result, yaml};

const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/// Keys of a kustomization without which its files would give another install.
const TRANSFORMERS: [&str; 12] = [
    "bases",
    "components",
    "configMapGenerator",
    "helmCharts",
    "namePrefix",
    "nameSuffix",
    "namespace",
    "patches",
    "patchesJson6902",
    "patchesStrategicMerge",
    "replacements",
    "secretGenerator",
];

pub(crate) fn kustomization_in(folder: &Path) -> Option<PathBuf> {
    let mut paths = KUSTOMIZATIONS.iter().map(|name| folder.join(name));
    paths.find(|path| path.is_file())
}

/// The YAML and JSON files at any depth, by name. Hidden ones and kustomizations are left out.
pub(super) fn manifest_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let refuse = |cause: String| Err(Error::Input(format!("{}: {cause}", folder.display())));
    if folder.join("Chart.yaml").is_file() {
        return refuse("this is a Helm chart; install it with `helm: {chart: ...}`".into());
    }
    if let Some(key) = kustomization_in(folder).and_then(|path| transformer(&path)) {
        return refuse(format!(
            "its kustomization has `{key}`, which plain manifests would lose; \
             install the folder with `kustomize:`, or list its files"
        ));
    }
    let mut files = Vec::new();
    match walk(folder, &mut BTreeSet::new(), &mut files) {
        Ok(()) => Ok(files),
        Err(error) => refuse(format!("cannot read the folder: {error}")),
    }
}

fn transformer(kustomization: &Path) -> Option<&'static str> {
    let text = yaml::read_text(kustomization, 1 << 20).ok()?.ok()?;
    let content = yaml::parse_embedded(&text)?;
    let is_set = |key: &&str| {
        let pointer = format!("/{key}");
        !content.text(&pointer).is_empty() || !content.items(&pointer).is_empty()
    };
    let mut resources = (content.items("/resources").iter()).filter_map(|path| path.as_str());
    let reaches_out = resources.any(|path| path.starts_with("..") || path.contains("://"));
    (TRANSFORMERS.into_iter().find(is_set)).or(reaches_out.then_some("resources"))
}

fn walk(folder: &Path, seen: &mut BTreeSet<PathBuf>, files: &mut Vec<PathBuf>) -> std::io::Result<()> {
    // A link may lead back to a folder above it.
    if !seen.insert(folder.canonicalize()?) {
        return Ok(());
    }
    let names = folder.read_dir()?.map(|entry| Ok(entry?.file_name()));
    for name in names.collect::<std::io::Result<BTreeSet<_>>>()? {
        let (path, name) = (folder.join(&name), name.to_string_lossy());
        if name.starts_with('.') || KUSTOMIZATIONS.contains(&&*name) {
            continue;
        }
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        if path.is_dir() {
            walk(&path, seen, files)?;
        } else if ["yaml", "yml", "json"].iter().any(|e| extension == *e) {
            files.push(path);
        }
    }
    Ok(())
}
