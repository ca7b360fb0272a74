//! Keeps each folder to its job, by what it may import.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use rstest::rstest;

type Imports = BTreeMap<String, BTreeSet<String>>;

fn sources(dir: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.filter(|path| path.file_stem().is_some_and(|stem| stem != "tests"));
    paths.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] }).collect()
}

/// By top-level module of a crate, the others that it names outside its tests.
fn imports(package: &str) -> Imports {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(package).join("src");
    let module =
        |path: &Path| path.strip_prefix(&root).unwrap().iter().next().unwrap().to_str().unwrap().replace(".rs", "");
    let files: Vec<_> =
        sources(&root).into_iter().filter(|path| path.extension().is_some_and(|end| end == "rs")).collect();
    let modules: BTreeSet<_> = files.iter().map(|path| module(path)).collect();
    let mut imports = Imports::new();
    for path in &files {
        let text = fs::read_to_string(path).unwrap();
        let code = text
            .split("#[cfg(test)]\nmod tests {")
            .next()
            .unwrap()
            .lines()
            .filter(|line| !line.trim().starts_with("//"));
        let code = Vec::from_iter(code).join("\n");
        let is_named = |other: &&String| {
            let words = |text: &str| {
                text.split(|c: char| !c.is_alphanumeric() && c != '_').map(str::to_owned).collect::<Vec<_>>()
            };
            code.split("crate::").skip(1).any(|rest| match rest.strip_prefix('{') {
                Some(list) => words(list.split(';').next().unwrap()).contains(other),
                None => words(rest.lines().next().unwrap())[0] == **other,
            })
        };
        let own = module(path);
        let named: Vec<_> = modules.iter().filter(|other| **other != own).filter(is_named).cloned().collect();
        imports.entry(own).or_default().extend(named);
    }
    imports
}

#[rstest]
#[case("plan", &[])]
#[case("journal", &["outcome"])]
#[case("model", &["journal"])]
#[case("rules", &["journal", "model"])]
#[case("verdict", &["journal", "model", "outcome", "rules"])]
#[case("reference", &["journal", "model", "plan"])]
#[case("cluster", &["identity", "journal", "model", "plan", "reference"])]
#[case("case", &["cluster", "journal", "model", "outcome", "plan", "reference"])]
#[case("scenarios", &["case", "journal", "model", "plan", "reference"])]
fn a_folder_imports_only_what_lies_below_it(#[case] folder: &str, #[case] expected: &[&str]) {
    assert_eq!(Vec::from_iter(&imports("suites")[folder]), expected);
}

#[rstest]
fn no_import_circle_crosses_a_folder(#[values("cli", "fixtures", "harness", "suites")] package: &str) {
    let mut imports = imports(package);
    assert!(imports.values().any(|named| !named.is_empty()), "no import was found");
    while let Some(leaf) = imports.iter().find(|(_, named)| named.iter().all(|other| !imports.contains_key(other))) {
        imports.remove(&leaf.0.clone());
    }
    // Files side by side in a crate's root may refer to each other.
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(package).join("src");
    let reaches_itself = |start: &String| {
        let mut reached = imports[start].clone();
        for _ in 0..imports.len() {
            reached.extend(reached.clone().iter().filter_map(|module| imports.get(module)).flatten().cloned());
        }
        reached.contains(start)
    };
    let circular: Vec<_> =
        imports.keys().filter(|module| root.join(module).is_dir() && reaches_itself(module)).collect();
    assert!(circular.is_empty(), "{circular:?} are in a circle of {imports:#?}");
}
