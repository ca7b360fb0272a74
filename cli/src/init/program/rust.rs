//! The binaries of a repository's Cargo packages.

use std::path::Path;

use cargo_toml::Manifest;

use super::{Candidate, Program, command};
use crate::init::paths;
use crate::init::repository::Repository;

pub fn candidates(repository: &Repository) -> Vec<Candidate> {
    let mut all = Vec::new();
    for manifest in repository.files.iter().filter(|path| path.ends_with("Cargo.toml")) {
        let Some(package) = read(repository, paths::folder(manifest)) else { continue };
        let uses_kube = package.dependencies.keys().any(|name| name.starts_with("kube"));
        for (name, source) in package.bin.into_iter().filter_map(|binary| binary.name.zip(binary.path)) {
            let source = paths::normalize(&paths::folder(manifest).join(source));
            let mut build = command(["cargo", "build", "--bin", &name]);
            if paths::depth(manifest) > 1 {
                build.extend(["--manifest-path".to_owned(), paths::explicit(manifest)]);
            }
            // The user's settings may send the output elsewhere.
            build.extend(command(["--target-dir", "target"]));
            let is_main = source.ends_with("src/main.rs");
            all.push(Candidate {
                starts_controller: (uses_kube && is_main) || repository.text(&source).contains("Controller::new"),
                program: Program { build: Some(build), entrypoint: vec![format!("./target/debug/{name}")] },
                source,
                name,
            });
        }
    }
    all
}

/// A manifest, with the binaries that Cargo finds by itself.
fn read(repository: &Repository, dir: &Path) -> Option<Manifest> {
    let parse = |dir: &Path| Manifest::from_str(&repository.text(&dir.join("Cargo.toml"))).ok();
    let mut manifest = parse(dir)?;
    // The library would look for the workspace itself, and read whatever has the name.
    let workspace = dir.ancestors().filter_map(parse).find(|above| above.workspace.is_some());
    let workspace = (&workspace.unwrap_or_else(|| manifest.clone()), repository.root.as_path());
    manifest.complete_from_path_and_workspace(&repository.root.join(dir).join("Cargo.toml"), Some(workspace)).ok()?;
    Some(manifest)
}
