//! Follows an owner's references to the files that hold their targets, and on from there.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use orphanproof_harness::kube::groups::is_built_in;
use orphanproof_harness::kube::object::Object;
use serde_json::Value;

use super::references::{self, Fit, Reference, Target};
use super::{flaws, schema};
use crate::commands::init::install::Install;
use crate::commands::init::paths;
use crate::commands::init::repository::{ManifestFile, Repository};
use crate::words;

pub struct Needs<'a> {
    repository: &'a Repository,
    install: &'a Install,
    owner: &'a Value,
    /// What is needed comes before what needs it.
    pub files: Vec<PathBuf>,
    /// Those of the owner's file and of `files`.
    pub objects: Vec<&'a Value>,
    /// The kinds of the objects that references led to.
    pub referred_kinds: Vec<String>,
    /// The references that must resolve, and do not.
    pub missing: Vec<String>,
    /// How many others do not. They may name what the operator creates.
    pub doubts: usize,
    /// Those that a field names, and nothing creates.
    pub namespaces: Vec<String>,
}

impl<'a> Needs<'a> {
    pub fn follow(repository: &'a Repository, install: &'a Install, file: &'a ManifestFile, owner: &'a Value) -> Self {
        let (files, objects, referred_kinds, missing, namespaces) = Default::default();
        let mut needs =
            Self { repository, install, owner, files, objects, referred_kinds, missing, doubts: 0, namespaces };
        needs.add(file);
        let is_made = |name: &String| {
            let mut objects = needs.objects.iter();
            install.provides_namespace(name)
                || objects.any(|o| o.namespace() == Some(name) || (o.is("", "Namespace") && o.name() == name))
        };
        needs.namespaces = words::distinct(needs.namespaces.iter().filter(|name| !is_made(name)).cloned());
        needs.missing = words::distinct(needs.missing);
        needs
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
        if let ("namespace", Target::Name(name)) = (reference.field, &reference.target) {
            let is_label =
                name.len() < 64 && name.split('-').all(|part| paths::words(part).eq([part]) && part.is_ascii());
            self.namespaces.extend(is_label.then(|| (*name).to_owned()));
            return;
        }
        let kind_of = |object: &Value| reference.fit(object).map(|_| object.kind().to_owned());
        let mut present = self.objects.iter().copied().filter(|object| *object != from).chain(&self.install.objects);
        if let Some(kind) = present.find_map(kind_of) {
            self.referred_kinds.push(kind);
        } else if let Some(found) = self.nearest(reference, from, &file.path) {
            self.referred_kinds.extend(found.objects().iter().find_map(kind_of));
            self.add(found);
            self.files.push(found.path.clone());
        } else if !reference.is_optional && !is_built_in(from.group()) {
            if self.must_resolve(reference, from) {
                self.missing.push(reference.to_string());
            } else if self.should_resolve(reference, from) {
                self.doubts += 1;
            }
        }
    }

    fn should_resolve(&self, reference: &Reference, from: &Value) -> bool {
        let custom =
            self.install.definitions().map(|crd| crd.text("/spec/names/kind")).filter(|kind| *kind != from.kind());
        let mut kinds = custom.chain(["Secret", "ConfigMap", "PersistentVolumeClaim"]);
        let is_required =
            reference.field.ends_with("Name") && schema::is_required_in_spec(self.install, from, reference.field);
        !reference.is_by_label() && (is_required || kinds.any(|kind| reference.names_kind(kind)))
    }

    fn must_resolve(&self, reference: &Reference, from: &Value) -> bool {
        let mut kinds = self.install.definitions().map(|crd| crd.text("/spec/names/kind"));
        let is_required = schema::is_required_in_spec(self.install, from, reference.field);
        match reference.target {
            Target::Labels(_) => is_required,
            Target::Name("default") => false,
            Target::Name(_) => {
                reference.field.ends_with("Ref")
                    || reference.field == "serviceAccountName"
                    || (is_required && kinds.any(|kind| kind != from.kind() && reference.names_kind(kind)))
            }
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
        schema::is_cluster_scoped(self.install, from)
            || schema::is_cluster_scoped(self.install, object)
            || own == reference.namespace.or(from.namespace()).or(self.owner.namespace())
    }

    fn can_add(&self, file: &ManifestFile) -> bool {
        let is_taken = |new: &Value| {
            let mut present = self.objects.iter().copied().chain(&self.install.objects);
            present.any(|old| old.kind() == new.kind() && old.name() == new.name())
        };
        !file.objects().iter().any(is_taken) && flaws::of(self.repository, self.install, file).is_none()
    }
}
