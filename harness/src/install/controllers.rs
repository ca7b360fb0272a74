//! Matches the controllers of the configuration with the workloads of an install.

use std::path::Path;

use serde_json::Value;

use crate::cluster::{ControllerProcess, Provider};
use crate::config::{Controller, Release};
use crate::kube::object::{Object, ObjectRef};
use crate::suggest::advice;
use crate::{Error, Result};

/// A controller, and the workload that runs it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ResolvedController {
    /// A Deployment or a StatefulSet.
    pub workload: ObjectRef,
    /// On the local cluster, its image or what stands in for that.
    pub process: Option<ControllerProcess>,
    /// Whether the install has no workload for it, so that it runs as `cluster-admin` in ours.
    pub standalone: bool,
}

pub(super) struct Setting<'a> {
    pub release: &'a Release,
    pub provider: Provider,
    pub dir: &'a Path,
    /// Whether all the workloads are known. They are not before a command has run.
    pub complete: bool,
    /// The workloads that are no part of the install, and that a controller may name all the same.
    pub others: &'a [&'a Value],
}

pub(super) fn resolve(setting: &Setting, workloads: &[&Value]) -> Result<Vec<ResolvedController>> {
    let listed = &setting.release.controllers;
    let mut unclaimed: Vec<_> = (workloads.iter().map(|workload| workload.reference()))
        .filter(|workload| !listed.iter().any(|c| c.workload.as_ref() == Some(workload)))
        .collect();
    unclaimed.sort();
    unclaimed.dedup();
    if listed.is_empty() {
        return setting.every_workload(unclaimed);
    }
    let mut resolved = Vec::new();
    for (index, controller) in listed.iter().enumerate() {
        let error = |cause: String| Error::Input(format!("{}: {cause}", controller.origin));
        let placed = match &controller.workload {
            Some(named) => setting.named(controller, named, workloads, &unclaimed).map(Some),
            None => setting.unnamed(index, &unclaimed),
        };
        let Some((workload, standalone)) = placed.map_err(error)? else {
            continue;
        };
        if let Some(found) = workloads.iter().chain(setting.others).find(|w| w.reference() == workload) {
            check_container(controller, found).map_err(error)?;
        }
        let process = setting.process(controller, &workload);
        resolved.push(ResolvedController { workload, process, standalone });
    }
    Ok(resolved)
}

/// A workload, and whether it is standalone.
type Placement = (ObjectRef, bool);

impl Setting<'_> {
    fn local(&self) -> bool {
        self.provider == Provider::Local
    }

    fn preinstalled(&self) -> bool {
        self.provider == Provider::Existing && self.release.install.is_empty()
    }

    fn process(&self, controller: &Controller, workload: &ObjectRef) -> Option<ControllerProcess> {
        self.local().then(|| ControllerProcess {
            workload: workload.clone(),
            container: controller.container.clone(),
            command: controller.command().cloned().unwrap_or_default(),
            env: controller.env.clone(),
            pass_env: controller.pass_env.clone(),
            dir: self.dir.to_owned(),
            network: controller.run.is_none().then_some(controller.network),
        })
    }

    fn every_workload(&self, workloads: Vec<ObjectRef>) -> Result<Vec<ResolvedController>> {
        let name = &self.release.name;
        let cause: String = match workloads.first() {
            None if self.local() && self.complete => "the install has no Deployment or StatefulSet whose image could \
                 run; give the operator's program under `controllers`, as `- entrypoint: ./bin/manager`"
                .into(),
            None if self.preinstalled() => "with no `install`, name the installed workload under `controllers`, \
                 as `- deployment: namespace/name`"
                .into(),
            None if self.complete => {
                "the install has no Deployment or StatefulSet, so there is no controller to test".into()
            }
            _ => {
                let resolved = workloads.into_iter().map(|workload| ResolvedController {
                    process: self.process(&Controller::default(), &workload),
                    workload,
                    standalone: false,
                });
                return Ok(resolved.collect());
            }
        };
        Err(Error::Input(format!("{name}: {cause}")))
    }

    fn named(
        &self,
        controller: &Controller,
        named: &ObjectRef,
        workloads: &[&Value],
        unclaimed: &[ObjectRef],
    ) -> Result<Placement, String> {
        let installed = workloads.iter().chain(self.others).any(|w| w.reference() == *named);
        if installed || !self.complete || self.preinstalled() {
            return Ok((named.clone(), false));
        }
        if !unclaimed.is_empty() {
            let others: Vec<_> = unclaimed.iter().map(as_written).collect();
            let advice = advice(&as_written(named), &others, "it has");
            return Err(format!("the install has no {named}; {advice}"));
        }
        let entries = self.release.controllers.iter().filter(|c| c.workload.as_ref() == Some(named));
        if entries.count() > 1 {
            return Err(format!("the install has no {named}, whose containers these would be"));
        }
        match controller.command() {
            Some(_) if self.local() => Ok((named.clone(), true)),
            None if self.local() => Err(format!("the install has no {named}, whose image this controller would run")),
            _ => Err(format!("the install has no {named}; {ONLY_LOCAL}")),
        }
    }

    fn unnamed(&self, index: usize, unclaimed: &[ObjectRef]) -> Result<Option<Placement>, String> {
        let controllers = self.release.controllers.iter();
        let alone = controllers.filter(|c| c.workload.is_none()).count() == 1;
        match unclaimed {
            _ if !self.complete => Ok(None),
            [] if self.local() => {
                let name = format!("controller-{}", index + 1);
                Ok(Some((ObjectRef::new("apps/v1", "Deployment", Some("orphanproof-system"), &name), true)))
            }
            [] => Err(format!("this controller has no workload; name one with `deployment:`, since {ONLY_LOCAL}")),
            [only] if alone => Ok(Some((only.clone(), false))),
            several => Err(format!(
                "say which workload this process stands in for: `{}`",
                (several.iter().map(as_written).collect::<Vec<_>>()).join("` or `")
            )),
        }
    }
}

const ONLY_LOCAL: &str = "a controller with no workload works on the local cluster alone";

fn as_written(workload: &ObjectRef) -> String {
    let key = match &*workload.kind {
        "StatefulSet" => "statefulSet",
        _ => "deployment",
    };
    let namespace = workload.namespace.as_deref().unwrap_or_default();
    format!("{key}: {namespace}/{}", workload.name)
}

fn check_container(controller: &Controller, workload: &Value) -> Result<(), String> {
    let containers = workload.items("/spec/template/spec/containers").iter();
    let names: Vec<_> = containers.map(|c| c.text("/name")).collect();
    match controller.container.as_deref() {
        Some(wanted) if !names.contains(&wanted) => {
            Err(format!("{} has no container `{wanted}`; {}", workload.reference(), advice(wanted, &names, "it has")))
        }
        _ => Ok(()),
    }
}
