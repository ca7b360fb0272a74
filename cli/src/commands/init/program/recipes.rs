//! Reads the `go build` commands of Dockerfiles, Makefiles and GoReleaser's settings. It runs none.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use orphanproof_harness::kube::object::Object;

use super::dockerfile::is_dockerfile;
use crate::commands::init::paths;
use crate::commands::init::repository::{Repository, read_yaml};

/// Variables may be defined by each other, or by themselves.
const DEEPEST_VARIABLE: usize = 3;
const LONGEST_LINE: usize = 1 << 14;

pub struct Recipe {
    pub file: PathBuf,
    /// The folder of the main package, as it is written.
    pub package: PathBuf,
    /// The binary's file name, if the command sets it.
    pub output: Option<String>,
    pub tags: Option<String>,
}

pub fn all(repository: &Repository) -> Vec<Recipe> {
    let of_file = |path: &PathBuf| match paths::file_name(path) {
        name if name.starts_with(".goreleaser.") => goreleaser(&repository.root, path),
        name if name == "Makefile" || name.ends_with(".mk") || is_dockerfile(path) => {
            commands(path, &repository.text(path))
        }
        _ => Vec::new(),
    };
    repository.files.iter().filter(|path| !paths::is_example(path)).flat_map(of_file).collect()
}

/// Joins continued lines, and drops comments.
fn logical_lines(text: &str) -> Vec<String> {
    let code: Vec<&str> = text.lines().filter(|line| !line.trim_start().starts_with('#')).map(str::trim_end).collect();
    code.join("\n").replace("\\\n", " ").lines().map(str::to_owned).collect()
}

fn commands(file: &Path, text: &str) -> Vec<Recipe> {
    let lines = logical_lines(text);
    let variables: BTreeMap<&str, &str> = lines.iter().rev().filter_map(|line| assignment(line)).collect();
    let mut recipes = Vec::new();
    let mut target = "";
    for line in &lines {
        if let Some((name, _)) = line.split_once(':').filter(|_| !line.starts_with(char::is_whitespace)) {
            target = name;
        }
        if line.to_lowercase().contains("build") && assignment(line).is_none() {
            let expanded = expand(line, &variables).replace("$@", target);
            recipes.extend(expanded.split("&&").filter_map(|command| go_build(file, command)));
        }
    }
    recipes
}

fn assignment(line: &str) -> Option<(&str, &str)> {
    let line = ["ARG ", "ENV ", "export "].iter().find_map(|start| line.strip_prefix(start)).unwrap_or(line);
    let (name, value) = line.split_once('=')?;
    let name = name.trim_end_matches(['?', ':']).trim_end();
    (!name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')).then_some((name, value.trim()))
}

fn expand(line: &str, variables: &BTreeMap<&str, &str>) -> String {
    let mut line = line.to_owned();
    for (name, value) in std::iter::repeat_n(variables, DEEPEST_VARIABLE).flatten() {
        // What a shell computes is unknown, and would only split into stray words.
        if line.len() < LONGEST_LINE && value.len() < LONGEST_LINE && !value.contains("$(shell") {
            line = line.replace(&format!("$({name})"), value).replace(&format!("${{{name}}}"), value);
        }
    }
    line
}

fn go_build(file: &Path, command: &str) -> Option<Recipe> {
    let words: Vec<&str> = command.split_whitespace().map(|word| word.trim_matches(['"', '\'', ';'])).collect();
    let is_go = |word: &str| paths::words(word).last().is_some_and(|last| last == "go");
    let start = words.windows(2).position(|pair| is_go(pair[0]) && pair[1] == "build")?;
    let arguments = &words[start + 2..];
    let value = |flag: &str| {
        let apart = arguments.windows(2).find(|pair| pair[0] == flag).map(|pair| pair[1]);
        apart.or_else(|| arguments.iter().find_map(|word| word.strip_prefix(flag)?.strip_prefix('=')))
    };
    let output = value("-o");
    let is_package =
        |word: &str| word == "." || word.starts_with("./") || word.starts_with("cmd/") || word.ends_with(".go");
    let after = |(index, word): (usize, &&'_ str)| is_package(word) && (index == 0 || arguments[index - 1] != "-o");
    let position = arguments.iter().enumerate().rposition(after);
    let is_tags = |tags: &&str| tags.chars().all(|c| c.is_ascii_alphanumeric() || "_,.".contains(c));
    Some(Recipe {
        file: file.to_owned(),
        package: package(position.map_or(".", |index| arguments[index])),
        output: output.map(|path| paths::file_name(path).to_owned()),
        tags: value("-tags").filter(|tags| !tags.is_empty()).filter(is_tags).map(str::to_owned),
    })
}

fn goreleaser(root: &Path, file: &Path) -> Vec<Recipe> {
    let settings = read_yaml(&root.join(file));
    let recipes = settings.items("/builds").iter().map(|build| Recipe {
        file: file.to_owned(),
        package: Path::new(build.text("/dir")).join(package(build.text("/main"))),
        output: build["binary"]
            .as_str()
            .or(settings["project_name"].as_str())
            .map(|path| paths::file_name(path).to_owned()),
        tags: None,
    });
    recipes.collect()
}

fn package(written: &str) -> PathBuf {
    let path = Path::new(written.trim_end_matches("..."));
    paths::normalize(if written.ends_with(".go") { paths::folder(path) } else { path })
}
