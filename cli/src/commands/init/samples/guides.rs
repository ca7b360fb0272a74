//! The pages that a new user of the operator reads first.

use std::path::{Path, PathBuf};

use crate::commands::init::paths;
use crate::commands::init::repository::Repository;

/// The README and the quick starts, each with its text.
pub struct Guides(Vec<(PathBuf, String)>);

impl Guides {
    pub fn read(repository: &Repository) -> Self {
        let pages = repository.files.iter().filter(|path| {
            let is_readme = paths::depth(path) == 1 && paths::has_word(path, &["readme"]);
            paths::has_extension(path, &["md", "mdx", "adoc", "rst"]) && (is_readme || is_introductory(path))
        });
        Self(pages.map(|path| (path.clone(), repository.text(path))).collect())
    }

    /// Whether a page names the file, by the end of its path or by a longer one such as a URL.
    pub fn mention(&self, file: &Path) -> bool {
        let name = paths::file_name(file);
        let is_in_path = |c: char| c.is_alphanumeric() || "-_./".contains(c);
        self.0.iter().filter(|(_, text)| text.contains(name)).any(|(_, text)| {
            let mut named = text.split(|c| !is_in_path(c)).map(|word| Path::new(word.trim_start_matches(['.', '/'])));
            named.any(|path| paths::file_name(path) == name && (path.ends_with(file) || file.ends_with(path)))
        })
    }

    /// A page with a manifest of one of the kinds in its text.
    pub fn showing(&self, kinds: &[&str]) -> Option<&Path> {
        let shows = |line: &str| line.trim().strip_prefix("kind: ").is_some_and(|kind| kinds.contains(&kind));
        self.0.iter().find(|(_, text)| text.lines().any(shows)).map(|(path, _)| path.as_path())
    }
}

pub fn is_introductory(path: &Path) -> bool {
    let letters: String = paths::words(&path.to_string_lossy()).collect();
    ["quickstart", "gettingstarted", "getstarted", "helloworld"].iter().any(|name| letters.contains(name))
}
