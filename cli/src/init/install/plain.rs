//! Finds installs that are plain manifests.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use orphanproof_harness::kube::groups::is_built_in;
use orphanproof_harness::kube::object::Object;

use crate::init::installed::OPERATOR_WORDS;
use crate::init::paths;
use crate::init::repository::{ManifestFile, Repository};
use crate::words;

/// Each folder costs the parsing of its files, and tests can have hundreds with a Deployment.
const MOST_FOLDERS: usize = 12;

/// For each folder with a workload, the files that install it.
pub fn file_sets(repository: &Repository) -> Vec<Vec<PathBuf>> {
    let is_whole = |file: &&ManifestFile| file.has_crd() && has_role(file);
    let with_workload =
        repository.manifests.iter().filter(|file| file.has_workload() && !paths::is_test(file.folder()));

    let mut anchors: Vec<_> = with_workload.filter(|file| is_whole(file) || !is_kustomized(repository, file)).collect();
    anchors.retain(|file| file.path.is_relative());
    anchors.sort_by_key(|file| (paths::is_example(file.folder()), !paths::has_word(&file.path, &["operator"])));
    let dirs = words::distinct(anchors.iter().map(|file| file.folder()));
    let sets = dirs.into_iter().take(MOST_FOLDERS).map(|dir| {
        let whole = anchors.iter().copied().filter(|file| file.folder() == dir).filter(is_whole);
        match whole.max_by_key(|file| {
            (words::numbers(paths::file_name(&file.path)), std::cmp::Reverse(file.path.as_os_str().len()))
        }) {
            Some(file) => vec![file.path.clone()],
            None => {
                let mut files = files_around(repository, dir);
                // A Deployment among the examples is usually an application.
                if paths::is_example(dir)
                    && !(files.iter().any(|file| has_role(file)) && paths::has_word(dir, &OPERATOR_WORDS))
                {
                    files.clear();
                }
                shorten(repository, &files)
            }
        }
    });
    words::distinct(sets.filter(|files| !files.is_empty()))
}

/// The files of a kustomization are not meant to be applied as they are.
fn is_kustomized(repository: &Repository, file: &ManifestFile) -> bool {
    paths::kustomization_in(&repository.root.join(file.folder())).is_some()
}

fn has_role(file: &ManifestFile) -> bool {
    file.has("ClusterRole") || file.has("Role")
}

fn files_around<'a>(repository: &'a Repository, dir: &Path) -> Vec<&'a ManifestFile> {
    let below = |home: &Path| {
        let is_within = |file: &&ManifestFile| match file.folder().strip_prefix(home) {
            Ok(rest) if paths::depth(home) == 0 => paths::depth(rest) == 0,
            Ok(rest) => !paths::is_auxiliary(rest),
            Err(_) => false,
        };
        Vec::from_iter(repository.manifests.iter().filter(is_within))
    };
    let mut files = below(dir);
    // As in deploy/operator beside deploy/rbac.
    if !files.iter().any(|file| has_role(file)) && paths::depth(dir) > 1 && !paths::is_example(dir) {
        let beside = below(paths::folder(dir)).into_iter();
        files.extend(beside.filter(|file| !file.has_workload() && !is_kustomized(repository, file)));
    }
    // Custom resources beside an install are samples, or are for add-ons that may be absent.
    files.retain(|file| {
        file.objects().iter().any(|object| is_built_in(object.group()) || object.group() == "cert-manager.io")
    });
    without_repeats(files)
}

/// A repository often ships the same objects twice, apart and in one file.
pub fn without_repeats(mut files: Vec<&ManifestFile>) -> Vec<&ManifestFile> {
    let mut seen = BTreeSet::new();
    files.retain(|file| {
        let is_new = !file.objects().iter().any(|object| seen.contains(&object.reference()));
        seen.extend(file.objects().iter().map(Object::reference).filter(|_| is_new));
        is_new
    });
    files
}

/// Names a folder in place of its files, where it holds no others.
pub fn shorten(repository: &Repository, files: &[&ManifestFile]) -> Vec<PathBuf> {
    let is_whole = |dir: &&Path| {
        let mut within = repository.files.iter().filter(|path| path.starts_with(dir) && paths::is_data(path));
        paths::depth(dir) > 0 && within.all(|path| files.iter().any(|file| file.path == *path))
    };
    let shortest = |file: &&ManifestFile| {
        let highest = file.folder().ancestors().take_while(is_whole).last();
        highest.filter(|_| files.len() > 1).unwrap_or(&file.path).to_owned()
    };
    words::distinct(files.iter().map(shortest))
}
