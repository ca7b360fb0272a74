//! What speaks for a file of samples before it is tried.

use std::path::Path;

use crate::init::paths;
use crate::init::repository::Repository;

const PLAIN: [&str; 6] = ["basic", "demo", "fake", "minimal", "sample", "simple"];
const INVALID: [&str; 9] = ["bad", "broken", "error", "fail", "failing", "illegal", "invalid", "malformed", "wrong"];

/// The text of the pages that a new user of the operator reads first.
pub fn guides(repository: &Repository) -> String {
    let pages = repository.files.iter().filter(|path| {
        let is_readme = paths::depth(path) == 1 && paths::has_word(path, &["readme"]);
        paths::has_extension(path, &["md", "mdx", "adoc", "rst"]) && (is_readme || is_introductory(path))
    });
    pages.map(|path| repository.text(path)).collect()
}

pub fn of(path: &Path, repository: &Repository, guides: &str) -> i32 {
    let name = paths::file_name(path);
    // Kubebuilder lists there the samples that the project keeps working.
    let samples = Path::new("config/samples");
    let is_listed = path
        .strip_prefix(samples)
        .is_ok_and(|entry| repository.text(&samples.join("kustomization.yaml")).contains(&paths::shown(entry)));
    let signs = [
        (40, is_listed || guides.contains(&paths::shown(path))),
        (25, is_introductory(path)),
        (15, paths::is_example(path)),
        (12, paths::has_word(name, &PLAIN)),
        (10, paths::folder(path).ends_with(samples)),
        (-60, paths::is_test(path)),
        (-100, paths::has_word(path, &INVALID)),
    ];
    // A long name usually tells of a special case.
    signs.iter().filter(|(_, holds)| *holds).map(|(points, _)| points).sum::<i32>()
        - penalty(paths::words(name).count() + paths::depth(path), 1)
}

pub fn penalty(count: usize, each: i32) -> i32 {
    i32::from(u16::try_from(count).unwrap_or(u16::MAX)) * each
}

fn is_introductory(path: &Path) -> bool {
    let letters: String = paths::words(&path.to_string_lossy()).collect();
    ["quickstart", "gettingstarted", "getstarted", "helloworld"].iter().any(|name| letters.contains(name))
}
