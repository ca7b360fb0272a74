//! What a bundle needs OLM to install first. With no catalog to take it from, the configuration must bring it.

use serde_json::Value;

use super::Bundle;
use crate::config::Manifest;
use crate::install::step::Step;
use crate::kube::groups::is_built_in;
use crate::kube::object::Object;
use crate::{Error, Result};

#[derive(Clone)]
pub(super) enum Dependency {
    Api {
        group: String,
        version: String,
        kind: String,
    },
    /// A package, or a rule that some package must meet, in words.
    Package(String),
}

impl Bundle {
    pub(super) fn dependencies(&self) -> Vec<Dependency> {
        let api = |group: &str, of: &Value| Dependency::Api {
            group: group.to_owned(),
            version: of.text("/version").to_owned(),
            kind: of.kind().to_owned(),
        };
        let crds = self.csv.object.items("/spec/customresourcedefinitions/required").iter();
        let crds = crds.map(|crd| api(crd.text("/name").split_once('.').unwrap_or_default().1, crd));
        let services = self.csv.object.items("/spec/apiservicedefinitions/required").iter();
        let listed = self.required.iter().map(|required| match &required["value"] {
            value if required.text("/type").starts_with("olm.gvk") => api(value.text("/group"), value),
            value if required.text("/type").starts_with("olm.package") => {
                Dependency::Package(format!("the package {}", value.text("/packageName")))
            }
            _ => Dependency::Package(format!("a package that meets its `{}`", required.text("/type"))),
        });
        crds.chain(services.map(|service| api(service.text("/group"), service))).chain(listed).collect()
    }
}

/// Refuses a bundle among `steps` whose dependency is sure to be missing when its turn comes.
///
/// Only OLM knows packages, so any earlier step that installs more than a Namespace is taken for the one that is needed.
pub(in crate::install) fn check_dependencies(steps: &[&Step], stubs: &[Manifest]) -> Result<()> {
    for (index, step) in steps.iter().enumerate().take_while(|(_, step)| !step.is_opaque()) {
        let Some(bundle) = step.bundle() else { continue };
        let objects = |steps| Vec::from_iter(<[&Step]>::iter(steps).flat_map(|step| step.objects()));
        let (earlier, so_far) = (objects(&steps[..index]), objects(&steps[..=index]));
        for dependency in &bundle.dependencies {
            let (what, remedy) = match dependency {
                Dependency::Api { group, version, kind } => {
                    let serves = |Manifest { object, .. }: &Manifest| {
                        let spec = &object["spec"];
                        spec["group"] == **group && (object.kind() == "APIService" || spec["names"]["kind"] == **kind)
                    };
                    if is_built_in(group) || so_far.iter().copied().chain(stubs).any(serves) {
                        continue;
                    }
                    (format!("{kind} in {group}/{version}"), ", or list the kind under `standIns.kinds`")
                }
                Dependency::Package(_) if earlier.iter().any(|it| it.object.kind() != "Namespace") => continue,
                Dependency::Package(what) => (what.clone(), ""),
            };
            return Err(Error::Input(format!(
                "{}: the bundle depends on {what}, and orphanproof installs no dependency by itself; \
                 install it under `prerequisites` in a configuration file{remedy}",
                bundle.origin
            )));
        }
    }
    Ok(())
}
