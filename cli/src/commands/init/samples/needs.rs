//! Follows an owner's references to the files that hold their targets, and on from there.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use orphanproof_harness::config::plural_of;
use orphanproof_harness::kube::groups::is_built_in;
use orphanproof_harness::kube::object::Object;
use serde_json::Value;

use super::flaws;
use super::references::{self, Fit, Reference};
use crate::commands::init::install::Install;
use crate::commands::init::paths;
use crate::commands::init::repository::{ManifestFile, Repository};

pub struct Needs<'a> {
    repository: &'a Repository,
    install: &'a Install,
    owner: &'a Value,
    /// What is needed comes before what needs it.
    pub files: Vec<PathBuf>,
    /// Those of the owner's file and of `files`.
    pub objects: Vec<&'a Value>,
    /// How many explicit references lead to no file. They may name what the operator creates.
    pub unresolved: usize,
}

/// Whether a word of a message, such as `secrets` or `Widget.example.com`, means a kind.
pub fn is_kind(word: &str, kind: &str) -> bool {
    let (word, kind) = (word.split('.').next().unwrap_or_default().to_lowercase(), kind.to_lowercase());
    word == kind || word == plural_of(&kind)
}

impl<'a> Needs<'a> {
    pub fn follow(repository: &'a Repository, install: &'a Install, file: &'a ManifestFile, owner: &'a Value) -> Self {
        let mut needs = Self { repository, install, owner, files: Vec::new(), objects: Vec::new(), unresolved: 0 };
        needs.add(file);
        needs
    }

    /// Adds a file and what it refers to, unless it has a flaw or repeats an object.
    pub fn take(&mut self, file: &'a ManifestFile) -> bool {
        let can_add = self.can_add(file);
        if can_add {
            self.add(file);
            self.files.push(file.path.clone());
        }
        can_add
    }

    /// Adds the file nearest to `home` that holds an object, wherever in the repository it is.
    pub fn take_named(&mut self, kind: &str, name: &str, home: &Path) -> bool {
        let files = self.repository.manifests.iter();
        let files = files.filter(|file| !file.has_crd() && file.kinds.iter().any(|own| is_kind(kind, own)));
        let holds_it =
            |file: &&ManifestFile| file.objects().iter().any(|it| it.name() == name && is_kind(kind, it.kind()));
        let mut files = Vec::from_iter(files.filter(holds_it));
        files.sort_by_key(|file| (Reverse(paths::shared_depth(&file.path, home)), file.kinds.len()));
        files.into_iter().any(|file| self.take(file))
    }

    fn add(&mut self, file: &'a ManifestFile) {
        self.objects.extend(file.objects());
        for object in file.objects() {
            for reference in references::of(object) {
                self.resolve(&reference, object, file);
            }
        }
    }

    fn resolve(&mut self, reference: &Reference, from: &Value, file: &ManifestFile) {
        let mut present = self.objects.iter().copied().filter(|object| *object != from).chain(&self.install.objects);
        if present.any(|object| reference.fit(object).is_some()) {
            return;
        }
        if let Some(found) = self.nearest(reference, from, &file.path) {
            self.take(found);
        } else if reference.is_explicit() && !reference.is_optional && !is_built_in(from.group()) {
            self.unresolved += 1;
        }
    }

    fn nearest(&self, reference: &Reference, from: &Value, home: &Path) -> Option<&'a ManifestFile> {
        // As deploy/cluster.yaml is to deploy/backup/backup.yaml.
        let is_beside = |file: &ManifestFile| paths::folder(home).ancestors().take(2).any(|dir| dir == file.folder());
        let is_near = |file: &&ManifestFile| {
            let is_related = paths::shared_depth(&file.path, home) > 0 && !paths::is_test(file.folder());
            !file.has_crd()
                && (is_beside(file) || (is_related && home.is_relative() && reference.may_be_in(&file.kinds)))
        };
        let fits = self.repository.manifests.iter().filter(is_near).filter_map(|file| {
            let fits = file.objects().iter().filter_map(|object| {
                let fit = reference.fit(object)?;
                // A name alone could be chance, unless the file lies beside and the kinds differ.
                let is_sure = fit == Fit::KindAndName
                    || (object.kind() != from.kind() && (is_beside(file) || reference.is_by_label()));
                (is_sure && self.is_visible(object, reference, from)).then_some(fit)
            });
            Some((fits.min()?, file))
        });
        let mut fits: Vec<_> = fits.collect();
        fits.sort_by_key(|(fit, file)| {
            let alike = paths::words(paths::file_name(home))
                .filter(|word| paths::has_word(paths::file_name(&file.path), &[word]));
            let nearness = (paths::shared_depth(&file.path, home), Reverse(file.kinds.len()), alike.count());
            (*fit, Reverse(nearness), file.path.as_os_str().len())
        });
        fits.into_iter().map(|(_, file)| file).find(|file| self.can_add(file))
    }

    /// Whether the object would be in the namespace in which the reference is looked up.
    fn is_visible(&self, object: &Value, reference: &Reference, from: &Value) -> bool {
        let own = object.namespace().or(self.owner.namespace());
        self.install.is_cluster_scoped(from)
            || self.install.is_cluster_scoped(object)
            || own == reference.namespace.or(from.namespace()).or(self.owner.namespace())
    }

    fn can_add(&self, file: &ManifestFile) -> bool {
        let is_taken = |new: &Value| {
            let mut present = self.objects.iter().copied().chain(&self.install.objects);
            present.any(|old| old.kind() == new.kind() && old.name() == new.name())
        };
        !file.objects().is_empty()
            && !file.objects().iter().any(is_taken)
            && flaws::of(self.repository, self.install, file).is_none()
    }
}
