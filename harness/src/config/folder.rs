//! Finds the manifests in a folder.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::{Error, Result, yaml};

const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

pub fn kustomization_in(folder: &Path) -> Option<PathBuf> {
    let mut paths = KUSTOMIZATIONS.iter().map(|name| folder.join(name));
    paths.find(|path| path.is_file())
}

/// The YAML and JSON files at any depth, by name. Hidden ones are left out.
pub(super) fn manifest_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let refuse = |cause: String| Error::Input(format!("{}: {cause}", folder.display()));
    if folder.join("Chart.yaml").is_file() {
        return Err(refuse("this is a Helm chart; install it with `helm: {chart: ...}`".into()));
    }
    let mut found = Vec::new();
    walk(folder, &mut BTreeSet::new(), &mut found)
        .map_err(|error| refuse(format!("cannot read the folder: {error}")))?;
    let (kustomizations, files): (Vec<_>, Vec<_>) =
        found.into_iter().partition(|path| KUSTOMIZATIONS.iter().any(|name| path.ends_with(name)));
    for kustomization in kustomizations {
        if let Some(difference) = difference(&kustomization, &files) {
            let name = kustomization.strip_prefix(folder).unwrap_or(&kustomization).display();
            return Err(refuse(format!(
                "{name} {difference}, so the folder's files are not what it builds; \
                 install the folder with `kustomize:`, or list its files"
            )));
        }
    }
    Ok(files)
}

/// What a kustomization does beyond listing every one of `files` that lies in its folder.
fn difference(kustomization: &Path, files: &[PathBuf]) -> Option<String> {
    let text = yaml::read_text(kustomization, 1 << 20).ok().and_then(Result::ok);
    let Some(Value::Object(content)) = text.and_then(|text| yaml::parse_embedded(&text)) else {
        return Some("cannot be read as a kustomization".into());
    };
    let is_neutral = |key: &str, value: &Value| {
        ["apiVersion", "kind", "metadata", "resources"].contains(&key)
            || [Value::Null, json!([]), json!({}), json!("")].contains(value)
    };
    if let Some((key, _)) = content.iter().find(|(key, value)| !is_neutral(key, value)) {
        return Some(format!("has `{}`", key.escape_debug()));
    }
    let folder = kustomization.parent()?;
    let files = Vec::from_iter(files.iter().filter_map(|file| file.strip_prefix(folder).ok()));
    let resources = content.get("resources").and_then(Value::as_array).into_iter().flatten();
    let resources = Vec::from_iter(resources.filter_map(Value::as_str).map(|path| path.trim_start_matches("./")));
    if let Some(file) = files.iter().find(|file| !resources.iter().any(|listed| file.starts_with(listed))) {
        return Some(format!("leaves out {}", file.display()));
    }
    let elsewhere = resources.iter().any(|listed| !files.iter().any(|file| file.starts_with(listed)));
    elsewhere.then(|| "has `resources` from elsewhere".into())
}

fn walk(folder: &Path, seen: &mut BTreeSet<PathBuf>, files: &mut Vec<PathBuf>) -> std::io::Result<()> {
    // A link may lead back to a folder above it.
    if !seen.insert(folder.canonicalize()?) {
        return Ok(());
    }
    let names = folder.read_dir()?.map(|entry| Ok(entry?.file_name()));
    for name in names.collect::<std::io::Result<BTreeSet<_>>>()? {
        let (path, name) = (folder.join(&name), name.to_string_lossy());
        if name.starts_with('.') {
            continue;
        }
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        if path.is_dir() {
            walk(&path, seen, files)?;
        } else if ["yaml", "yml", "json"].iter().any(|e| extension == *e) || KUSTOMIZATIONS.contains(&&*name) {
            files.push(path);
        }
    }
    Ok(())
}
