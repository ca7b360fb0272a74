//! Follows an owner's references to the files that hold their targets, and on from there.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use orphanproof_harness::config::plural_of;
use orphanproof_harness::kube::object::Object;
use serde_json::Value;

use super::references::{self, Reference};
use crate::init::install::Install;
use crate::init::paths;
use crate::init::repository::{ManifestFile, Repository};

pub struct Needs<'a> {
    repository: &'a Repository,
    install: &'a Install,
    /// What is needed comes before what needs it.
    pub files: Vec<PathBuf>,
    /// Those of the owner's file and of `files`.
    pub objects: Vec<&'a Value>,
}

/// Whether a word of a message, such as `secrets` or `Widget.example.com`, means a kind.
pub fn is_kind(word: &str, kind: &str) -> bool {
    let (word, kind) = (word.split('.').next().unwrap_or_default().to_lowercase(), kind.to_lowercase());
    word == kind || word == plural_of(&kind)
}

impl<'a> Needs<'a> {
    pub fn follow(repository: &'a Repository, install: &'a Install, file: &'a ManifestFile) -> Self {
        let mut needs = Self { repository, install, files: Vec::new(), objects: Vec::new() };
        needs.add(file);
        needs
    }

    /// Adds a file and what it refers to, unless it cannot be applied or repeats an object.
    pub fn take(&mut self, file: &'a ManifestFile) -> bool {
        let repeats = |new: &Value| self.present().any(|old| old.kind() == new.kind() && old.name() == new.name());
        let objects = file.objects();
        let can_add = !objects.is_empty() && !objects.iter().any(repeats) && self.install.refusal(objects).is_none();
        if can_add {
            self.add(file);
            self.files.push(file.path.clone());
        }
        can_add
    }

    /// Adds the file nearest to `home` that holds an object, wherever in the repository it is.
    pub fn take_named(&mut self, kind: &str, name: &str, home: &Path) -> bool {
        self.take_nearest(home, |file| {
            file.kinds.iter().any(|own| is_kind(kind, own))
                && file.objects().iter().any(|it| it.name() == name && is_kind(kind, it.kind()))
        })
    }

    fn take_nearest(&mut self, home: &Path, is_wanted: impl Fn(&ManifestFile) -> bool) -> bool {
        let mut files = Vec::from_iter(self.repository.manifests.iter().filter(|it| !it.has_crd() && is_wanted(it)));
        files.sort_by_key(|it| {
            (Reverse(paths::shared_depth(&it.path, home)), it.kinds.len(), it.path.as_os_str().len())
        });
        files.into_iter().any(|file| self.take(file))
    }

    fn present(&self) -> impl Iterator<Item = &'a Value> {
        self.objects.iter().copied().chain(&self.install.objects)
    }

    fn add(&mut self, file: &'a ManifestFile) {
        self.objects.extend(file.objects());
        for object in file.objects() {
            references::of(object).iter().for_each(|reference| self.resolve(reference, object, &file.path));
        }
    }

    /// Prefers the kind that the reference is for. A name alone could be chance, so it counts only beside `home`.
    fn resolve(&mut self, reference: &Reference, from: &Value, home: &Path) {
        let is_meant = |object: &Value| object.kind() != from.kind() && reference.may_mean(object);
        let holds_it = |file: &ManifestFile| file.objects().iter().any(is_meant);
        // As deploy/cluster.yaml is to deploy/backup/backup.yaml.
        let is_beside = |file: &ManifestFile| paths::folder(home).ancestors().take(2).any(|dir| dir == file.folder());
        let is_near = |file: &ManifestFile| {
            let is_related = home.is_relative() && paths::shared_depth(&file.path, home) > 0;
            is_beside(file) || (is_related && !paths::is_test(file.folder()))
        };
        let is_sure = |file: &ManifestFile| is_near(file) && file.kinds.iter().any(|kind| reference.is_for(kind));
        let is_likely = |file: &ManifestFile| is_beside(file) || (reference.is_selector() && is_near(file));
        if !self.present().any(is_meant) && !self.take_nearest(home, |file| is_sure(file) && holds_it(file)) {
            self.take_nearest(home, |file| is_likely(file) && holds_it(file));
        }
    }
}
