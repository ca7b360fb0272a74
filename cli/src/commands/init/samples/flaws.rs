//! Recognises the files that cannot be applied as they are, or are not meant to work.

use std::collections::BTreeSet;

use orphanproof_harness::kube::groups::is_built_in;
use orphanproof_harness::kube::object::Object;
use serde_json::Value;

use crate::commands::init::install::Install;
use crate::commands::init::paths;
use crate::commands::init::repository::{ManifestFile, Repository, read_yaml};

const INVALID: [&str; 9] = ["bad", "broken", "error", "fail", "failing", "illegal", "invalid", "malformed", "wrong"];
/// What kubebuilder and the Operator SDK put in the samples that they scaffold.
const SCAFFOLDS: [&str; 2] = ["Add fields here", "foo: bar"];

pub fn of(repository: &Repository, install: &Install, file: &ManifestFile) -> Option<String> {
    let objects = file.objects();
    if paths::has_word(&file.path, &INVALID) || objects.iter().any(|object| paths::has_word(object.name(), &INVALID)) {
        return Some("its name says that it is invalid on purpose".to_owned());
    }
    if is_patch(repository, file) {
        return Some("it is a patch of a kustomization".to_owned());
    }
    let is_bare = |object: &Value| object["spec"].as_object().is_none_or(|spec| spec.keys().all(|key| key == "foo"));
    if objects.iter().all(is_bare) && SCAFFOLDS.iter().any(|mark| repository.text(&file.path).contains(mark)) {
        return Some("it is a scaffold that was never filled in".to_owned());
    }
    let mut seen = BTreeSet::new();
    objects.iter().find_map(|object| {
        let is_served = is_built_in(object.group()) || install.is_partial || install.definition_of(object).is_some();
        if !is_served {
            Some(format!("the install has no kind {} in {}", object.kind(), object.group()))
        } else {
            (!seen.insert(object.reference())).then(|| format!("it holds {} twice", object.reference()))
        }
    })
}

fn is_patch(repository: &Repository, file: &ManifestFile) -> bool {
    paths::kustomization_in(&repository.root.join(file.folder())).is_some_and(|path| {
        let content = read_yaml(&path);
        let patches = content.items("/patches").iter().chain(content.items("/patchesStrategicMerge"));
        let mut names = patches.filter_map(|patch| patch.as_str().or(patch["path"].as_str()));
        names.any(|name| name.trim_start_matches("./") == paths::file_name(&file.path))
    })
}

/// An operator may expand one itself, so it only counts against a sample.
pub fn has_placeholder(value: &Value) -> bool {
    match value {
        Value::String(text) => {
            let is_between = |start, end| text.starts_with(start) && text.ends_with(end) && !text.contains('\n');
            let is_marked =
                || ["changeme", "replaceme", "todo"].contains(&paths::words(text).collect::<String>().as_str());
            (is_between("<", ">") && !text.contains("</"))
                || is_between("${", "}")
                || is_between("($", ")")
                || is_marked()
        }
        Value::Array(items) => items.iter().any(has_placeholder),
        Value::Object(fields) => fields.values().any(has_placeholder),
        _ => false,
    }
}
