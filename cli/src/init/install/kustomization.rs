//! Finds the kustomizations that hold a workload, and renders them without their remote bases.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use orphanproof_harness::Result;
use orphanproof_harness::kube::object::Object;
use serde_json::Value;

use super::render::Scratch;
use super::{Install, Renderer, Step};
use crate::init::note::Note;
use crate::init::paths;
use crate::init::repository::{Repository, read_yaml, walk};
use crate::words;

const INCLUDES: [&str; 3] = ["resources", "bases", "components"];

/// All that a kustomization includes, at any depth. Paths are absolute.
#[derive(Default)]
struct Contents {
    kustomizations: Vec<PathBuf>,
    files: Vec<PathBuf>,
    remote: Vec<String>,
}

impl Contents {
    fn of(dir: &Path) -> Self {
        let (mut contents, mut seen, mut queue) = (Self::default(), BTreeSet::new(), vec![dir.to_owned()]);
        while let Some(dir) = queue.pop() {
            let is_new = |_: &PathBuf| dir.canonicalize().is_ok_and(|real| seen.insert(real));
            let Some(file) = paths::kustomization_in(&dir).filter(is_new) else { continue };
            let content = read_yaml(&file);
            contents.kustomizations.push(file);
            for entry in INCLUDES.iter().flat_map(|key| content.items(&format!("/{key}"))).filter_map(Value::as_str) {
                match paths::normalize(&dir.join(entry)) {
                    _ if is_remote(entry) => contents.remote.push(entry.to_owned()),
                    path if path.is_dir() => queue.push(path),
                    path => contents.files.push(path),
                }
            }
        }
        contents
    }
}

/// With no network a remote base fails the whole build. Without it, the rest still shows the controller.
fn is_remote(entry: &str) -> bool {
    entry.contains("://") || entry.starts_with("git@") || entry.starts_with("github.com")
}

pub fn folders(repository: &Repository) -> Vec<PathBuf> {
    let root = &repository.root;
    let files =
        repository.files.iter().filter(|path| paths::file_name(path).to_lowercase().starts_with("kustomization"));
    let has_workload = |file: &PathBuf| {
        file.strip_prefix(root).ok().and_then(|path| repository.manifest(path)).is_some_and(|file| file.has_workload())
    };
    let dirs = words::distinct(files.map(|file| paths::folder(file).to_owned())).into_iter();
    dirs.filter(|dir| dir.ends_with("config/default") || Contents::of(&root.join(dir)).files.iter().any(has_workload))
        .collect()
}

/// Whether the kustomization in `dir` is built on the one in `part`.
pub fn includes(root: &Path, dir: &Path, part: &Path) -> bool {
    Contents::of(&root.join(dir)).kustomizations.iter().any(|file| paths::folder(file) == root.join(part))
}

pub async fn examine(dir: &Path, install: &mut Install, renderer: &Renderer) -> Result<Vec<Value>> {
    let dir = renderer.root.join(dir);
    let contents = Contents::of(&dir);
    if contents.remote.is_empty() {
        return renderer.objects(&Step::Kustomize(dir)).await;
    }
    install.is_partial = true;
    install.notes.push(Note::Guess(format!(
        "`validate` and `run` must download what this kustomization includes, and init did not read it: {}. \
         A workload in it does not run on the local cluster.",
        words::some_of(&contents.remote, 3)
    )));
    let scratch = Scratch::new()?;
    for home in contents.kustomizations.iter().map(|file| paths::folder(file)) {
        // Patches and the inputs of generators lie at or below their kustomization.
        walk(home).iter().try_for_each(|file| scratch.copy(&home.join(file)))?;
    }
    for file in &contents.kustomizations {
        let mut content = read_yaml(file);
        for key in INCLUDES {
            if let Some(Value::Array(entries)) = content.get_mut(key) {
                entries.retain(|entry| !entry.as_str().is_some_and(is_remote));
            }
        }
        scratch.write(file, content.to_string())?;
    }
    renderer.objects(&Step::Kustomize(scratch.place(&dir))).await.map_err(|error| scratch.unmask(error))
}
