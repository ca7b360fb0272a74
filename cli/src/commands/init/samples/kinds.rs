//! Tells the kinds that an operator reconciles from those that it only reads.

use std::collections::BTreeSet;

use orphanproof_harness::kube::object::Object;
use serde_json::Value;

use crate::commands::init::install::Install;
use crate::commands::init::paths;
use crate::commands::init::permissions::may_update;
use crate::commands::init::repository::Repository;

/// The kinds whose deletion leaves the operator nothing to do. They are never all of its kinds.
pub fn only_configuration<'a>(repository: &Repository, install: &'a Install) -> Vec<&'a str> {
    let crds: Vec<&Value> = install.definitions().collect();
    if crds.len() < 2 {
        return Vec::new();
    }
    let reconciled = reconciled(repository);
    let is_known = crds.iter().any(|crd| reconciled.contains(kind(crd)));
    let is_read_only = |crd: &Value| !may_update(&install.objects, crd);
    let updates_some = !crds.iter().copied().all(is_read_only);
    let is_passive = |crd: &&&Value| match is_known {
        true => !reconciled.contains(kind(crd)),
        false => (updates_some && is_read_only(crd)) || looks_passive(crd, &crds),
    };
    let passive: Vec<&str> = crds.iter().filter(is_passive).map(|crd| kind(crd)).collect();
    if passive.len() == crds.len() { Vec::new() } else { passive }
}

fn kind(crd: &Value) -> &str {
    crd.text("/spec/names/kind")
}

/// The types in controller-runtime's `For(&v1.Widget{})`, or in the `Watches` of a controller that has no `For`.
fn reconciled(repository: &Repository) -> BTreeSet<String> {
    let mut kinds = BTreeSet::new();
    for path in repository.files.iter().filter(|path| paths::has_extension(path, &["go"]) && !paths::is_test(path)) {
        let text = repository.text(path);
        if !text.contains("controller-runtime") && !text.contains("ControllerManagedBy(") {
            continue;
        }
        let calls = |method: &'static str| {
            let starts = text.match_indices(method).filter(|(at, _)| !text[..*at].ends_with(char::is_alphanumeric));
            Vec::from_iter(starts.map(|(at, _)| &text[at + method.len()..]))
        };
        let mut arguments = calls("For(");
        if arguments.is_empty() && text.contains("ControllerManagedBy(") {
            arguments = calls("Watches(");
        }
        let types = arguments.iter().filter_map(|call| call.trim_start().strip_prefix('&')?.split_once('{'));
        kinds.extend(types.filter_map(|(name, _)| name.rsplit('.').next()).map(str::to_owned));
    }
    kinds
}

fn fields<'a>(crd: &'a Value, part: &'a str) -> impl Iterator<Item = &'a String> {
    let schemas = crd.items("/spec/versions").iter().map(|version| &version["schema"]["openAPIV3Schema"]);
    schemas.filter_map(move |schema| schema["properties"][part]["properties"].as_object()).flat_map(|all| all.keys())
}

fn has_status(crd: &Value) -> bool {
    let mut versions = crd.items("/spec/versions").iter();
    versions.any(|version| version["subresources"].get("status").is_some()) || fields(crd, "status").next().is_some()
}

fn looks_passive(crd: &Value, all: &[&Value]) -> bool {
    if fields(crd, "status").any(|field| field == "conditions") {
        return false;
    }
    let name = kind(crd).to_lowercase();
    // As a Prometheus picks its PrometheusRules with `ruleSelector`.
    let mut selectors = all.iter().flat_map(|other| fields(other, "spec")).filter_map(|f| f.strip_suffix("Selector"));
    selectors.any(|stem| !stem.is_empty() && name.ends_with(&stem.to_lowercase()))
        || ["config", "configuration", "settings"].iter().any(|end| name.ends_with(end))
        || (!has_status(crd) && all.iter().any(|other| has_status(other)))
}
