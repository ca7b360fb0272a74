//! What a path says about its file.

use std::path::{Component, Path, PathBuf};

pub use orphanproof_harness::config::kustomization_in;

const TESTS: [&str; 9] = ["test", "tests", "testing", "testdata", "e2e", "hack", "ci", "benchmark", "fixtures"];
const EXAMPLES: [&str; 9] =
    ["example", "examples", "sample", "samples", "demo", "demos", "doc", "docs", "documentation"];

/// The lower-case runs of letters and digits.
pub fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase)
}

pub fn has_word(path: impl AsRef<Path>, wanted: &[&str]) -> bool {
    words(&path.as_ref().to_string_lossy()).any(|word| wanted.contains(&word.as_str()))
}

pub fn is_test(path: &Path) -> bool {
    has_word(path, &TESTS)
}

pub fn is_example(path: &Path) -> bool {
    has_word(path, &EXAMPLES)
}

/// Whether it belongs to tests, examples or documentation, and so not to what is shipped.
pub fn is_auxiliary(path: &Path) -> bool {
    is_test(path) || is_example(path)
}

pub fn folder(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

pub fn file_name(path: &(impl AsRef<Path> + ?Sized)) -> &str {
    path.as_ref().file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

pub fn has_extension(path: &Path, wanted: &[&str]) -> bool {
    path.extension().is_some_and(|extension| wanted.iter().any(|one| extension == *one))
}

pub fn is_data(path: &Path) -> bool {
    has_extension(path, &["yaml", "yml", "json"])
}

pub fn depth(path: &Path) -> usize {
    path.components().count()
}

/// How many leading components two paths share.
pub fn shared_depth(one: &Path, other: &Path) -> usize {
    one.iter().zip(other).take_while(|(a, b)| a == b).count()
}

/// Resolves `.` and `..` by the text alone.
pub fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if normal.file_name().is_some() => _ = normal.pop(),
            other => normal.push(other),
        }
    }
    normal
}

/// The path as text, with `.` for the root.
pub fn shown(path: &Path) -> String {
    if depth(path) == 0 { ".".to_owned() } else { path.display().to_string() }
}

/// The path in a form that no program takes for a flag, a package or a chart's name.
pub fn explicit(path: &Path) -> String {
    if depth(path) == 0 { shown(path) } else { shown(&Path::new(".").join(path)) }
}
