//! The binaries of a repository's Cargo packages.

use std::path::{Path, PathBuf};

use super::{Candidate, Program, command};
use crate::commands::init::paths;
use crate::commands::init::repository::Repository;

pub fn candidates(repository: &Repository) -> Vec<Candidate> {
    let mut all = Vec::new();
    for manifest in repository.files.iter().filter(|path| path.ends_with("Cargo.toml")) {
        let text = repository.text(manifest);
        let uses_kube = text.lines().any(|line| line.starts_with("kube") || line.contains("dependencies.kube"));
        for (name, source) in binaries(repository, paths::folder(manifest), &text) {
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
                builds: Vec::new(),
                source,
                name,
            });
        }
    }
    all
}

/// Each one's name and main file.
fn binaries(repository: &Repository, dir: &Path, manifest: &str) -> Vec<(String, PathBuf)> {
    let manifest = format!("\n{manifest}");
    let tables = |header: &'static str| manifest.split("\n[").filter(move |table| table.starts_with(header));
    let declared = tables("[bin]]").filter_map(|table| {
        Some((field(table, "name")?, dir.join(field(table, "path").unwrap_or_else(|| "src/main.rs".to_owned()))))
    });
    let main = tables("package]").filter_map(|table| Some((field(table, "name")?, dir.join("src/main.rs"))));
    let in_bin = repository.files.iter().filter(|path| paths::folder(path) == dir.join("src/bin"));
    let in_bin = in_bin.filter_map(|path| Some((paths::file_name(path).strip_suffix(".rs")?.to_owned(), path.clone())));
    let mut all: Vec<(String, PathBuf)> = Vec::new();
    for (name, source) in declared.chain(main).chain(in_bin) {
        if repository.root.join(&source).is_file() && !all.iter().any(|(_, other)| *other == source) {
            all.push((name, source));
        }
    }
    all
}

fn field(table: &str, key: &str) -> Option<String> {
    let value = table.lines().find_map(|line| line.strip_prefix(key)?.trim_start().strip_prefix('='))?;
    value.split(['"', '\'']).nth(1).map(str::to_owned)
}
