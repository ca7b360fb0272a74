//! The pages that a new user of the operator reads first.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use orphanproof_harness::kube::object::Object;

use crate::commands::init::paths;
use crate::commands::init::repository::{Repository, read_yaml};

pub struct Guides {
    /// The README and the quick starts, each with its text.
    pages: Vec<(PathBuf, String)>,
    /// The manifests that they name.
    mentioned: BTreeSet<PathBuf>,
}

impl Guides {
    pub fn read(repository: &Repository) -> Self {
        let pages = repository.files.iter().filter(|path| {
            let is_readme = paths::depth(path) == 1 && paths::has_word(path, &["readme"]);
            paths::has_extension(path, &["md", "mdx", "adoc", "rst"]) && (is_readme || is_introductory(path))
        });
        let pages: Vec<_> = pages.map(|path| (path.clone(), repository.text(path))).collect();
        let mentioned = pages.iter().flat_map(|(page, text)| {
            let words = text.split(|c: char| !c.is_alphanumeric() && !"-_./".contains(c));
            let named = words.map(|word| Path::new(word.trim_matches(['.', '/']))).filter(|path| paths::is_data(path));
            named.filter_map(|path| meant(repository, page, path))
        });
        // Kubebuilder lists there the samples that the project keeps working.
        let samples = Path::new("config/samples");
        let listed =
            paths::kustomization_in(&repository.root.join(samples)).map(|file| read_yaml(&file)).unwrap_or_default();
        let listed =
            listed.items("/resources").iter().filter_map(|it| Some(paths::normalize(&samples.join(it.as_str()?))));
        Self { mentioned: mentioned.chain(listed).collect(), pages }
    }

    pub fn mention(&self, file: &Path) -> bool {
        self.mentioned.contains(file)
    }

    /// A page with a manifest of one of the kinds in its text.
    pub fn showing(&self, kinds: &[&str]) -> Option<&Path> {
        let shows = |line: &str| line.trim().strip_prefix("kind: ").is_some_and(|kind| kinds.contains(&kind));
        self.pages.iter().find(|(_, text)| text.lines().any(shows)).map(|(path, _)| path.as_path())
    }
}

/// The one manifest that a page can mean by the end of a path, or by a URL that ends in it.
fn meant(repository: &Repository, page: &Path, named: &Path) -> Option<PathBuf> {
    let files = repository.manifests.iter().map(|file| &file.path);
    let mut fitting = files.filter(|file| (named.ends_with(file) || file.ends_with(named)) && !paths::is_test(file));
    let only = fitting.next().filter(|_| fitting.next().is_none())?;
    // A bare name far from the page is more likely a file that the reader is told to write.
    let is_near = paths::depth(page) == 1 || paths::depth(only) == 1 || paths::shared_depth(page, only) > 0;
    (is_near || paths::depth(named) > 1).then(|| only.clone())
}

pub fn is_introductory(path: &Path) -> bool {
    let letters: String = paths::words(&path.to_string_lossy()).collect();
    ["quickstart", "gettingstarted", "getstarted", "helloworld"].iter().any(|name| letters.contains(name))
}
