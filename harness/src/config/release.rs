//! Checks a release: its install steps and its controllers.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::shapes::EMPTY_COMMAND;
use super::source::{Source, is_label, slug};
use super::{BundleStep, Controller, HelmChart, InstallStep, Manifest, Release, file, kustomization_in};
use crate::Result;
use crate::kube::object::ObjectRef;
use crate::yaml::{Content, Node};

impl Source<'_> {
    pub(super) fn operator(&self, written: file::Release, node: &Node) -> Result<Release> {
        if let Some(samples) = node.get("samples") {
            let cause = "the operator's `samples` belong at the top level, beside `operator`";
            return Err(self.error(samples, cause));
        }
        if let Some(git) = node.get("git") {
            return Err(self.error(git, "`git` belongs under `previous`; the operator is tested as its files are now"));
        }
        if written.name.is_none() {
            return Err(self.error(node, "`name` is missing"));
        }
        self.release(written, node, "")
    }

    pub(super) fn previous(&self, written: file::Release, node: &Node, operator: &Release) -> Result<Release> {
        let mut release = self.release(written, node, &operator.name)?;
        if release.install.is_empty() {
            let install = release.version.as_ref().and_then(|version| with_chart_version(&operator.install, version));
            let cause = "a previous release needs `git`, `install`, or a `version` of a chart that the operator has from a \
                         repository or a registry";
            release.install = install.ok_or_else(|| self.error(node, cause))?;
            // The operator's programs are today's, so that release runs from its images.
            let from_image = |it: &Controller| Controller { run: None, entrypoint: None, build: None, ..it.clone() };
            if release.controllers.is_empty() && operator.controllers.iter().all(|it| it.workload.is_some()) {
                release.controllers = operator.controllers.iter().map(from_image).collect();
            }
        }
        Ok(release)
    }

    /// An image's name may also be that of a folder, so a path must look like one or hold images.
    fn is_image_file(&self, entry: &str) -> bool {
        let is_archive = self.join(entry).is_file() && (entry.contains(".tar") || entry.ends_with(".tgz"));
        entry.starts_with(['.', '/']) || is_archive || self.join(entry).join("oci-layout").exists()
    }

    pub(super) fn release(&self, written: file::Release, node: &Node, name: &str) -> Result<Release> {
        let controllers = self.each(written.controllers, node, "controllers", Self::controller)?;
        for (index, controller) in controllers.iter().enumerate() {
            let same_container = |other: &Controller| {
                other.container.as_ref().zip(controller.container.as_ref()).is_none_or(|(one, other)| one == other)
            };
            if let Some(workload) = &controller.workload
                && controllers[..index]
                    .iter()
                    .any(|other| other.workload == controller.workload && same_container(other))
            {
                let cause =
                    format!("{workload} is listed twice; to run several of its containers, give each a `container`");
                return Err(self.error(node.key("controllers").item(index), cause));
            }
        }
        let (files, images): (Vec<_>, _) = written.images.0.into_iter().partition(|entry| self.is_image_file(entry));
        Ok(Release {
            name: match written.name {
                Some(name) => self.filled(name, node, "name")?,
                None => name.to_owned(),
            },
            version: written.version,
            install: self.steps(written.install, node, "install")?,
            images,
            image_files: files.iter().map(|path| self.absolute(path, node.key("images"))).collect::<Result<_>>()?,
            controllers,
            samples: self.samples(written.samples, Vec::new(), node)?,
            field_managers: written.field_managers.0,
            checkout: None,
        })
    }

    pub(super) fn steps(&self, written: Vec<file::Step>, parent: &Node, key: &str) -> Result<Vec<InstallStep>> {
        let steps = self.each(written, parent, key, Self::step)?;
        let mut releases = std::collections::BTreeSet::new();
        for (index, step) in steps.iter().enumerate() {
            if let InstallStep::Helm(chart) = step
                && !releases.insert((&chart.namespace, &chart.release))
            {
                let cause = format!(
                    "the Helm release {}/{} is listed twice; give each its own `release`",
                    chart.namespace, chart.release
                );
                return Err(self.error(parent.key(key).item(index), cause));
            }
        }
        Ok(steps)
    }

    fn step(&self, written: file::Step, node: &Node) -> Result<InstallStep> {
        match (written.manifests, written.kustomize, written.helm, written.bundle, written.command) {
            (None, None, None, None, None) if let Some(name) = written.namespace => self.namespace(&name, node),
            _ if written.namespace.is_some() => {
                let cause = "`namespace` is a step of its own, which creates a Namespace; begin it with `- `, \
                             or indent it to put it under `helm` or `bundle`";
                Err(self.error(node.key("namespace"), cause))
            }
            (Some(paths), None, None, None, None) if paths.0.is_empty() => {
                Err(self.error(node, "`manifests` is empty"))
            }
            (Some(paths), None, None, None, None) => {
                let manifests = self.all_manifests(paths.0, node, "manifests")?;
                Ok(InstallStep::Manifests(manifests))
            }
            (None, Some(path), None, None, None) => {
                let folder = self.kustomize(&path, node.key("kustomize"))?;
                Ok(InstallStep::Kustomize(folder))
            }
            (None, None, Some(helm), None, None) => self.helm(helm, node.key("helm")).map(InstallStep::Helm),
            (None, None, None, Some(bundle), None) => self.bundle(bundle, node.key("bundle")).map(InstallStep::Bundle),
            (None, None, None, None, Some(commands)) => Ok(InstallStep::Command {
                install: commands.install.0,
                uninstall: commands.uninstall.map(|command| command.0),
                dir: self.absolute(".", node)?,
            }),
            _ => Err(self.error(
                node,
                "a step needs exactly one of `manifests`, `kustomize`, `helm`, `bundle`, `command` and `namespace`; \
                 begin each step with `- `",
            )),
        }
    }

    fn namespace(&self, name: &str, node: &Node) -> Result<InstallStep> {
        self.check_namespace(name, node)?;
        let object = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        Ok(InstallStep::Manifests(vec![Manifest { origin: self.origin(node), object }]))
    }

    fn kustomize(&self, written: &str, node: &Node) -> Result<PathBuf> {
        if written.contains("://") {
            return Ok(written.into());
        }
        let folder = folder_of(self.absolute(written, node)?);
        if kustomization_in(&folder).is_none() {
            let cause =
                format!("{} has no kustomization.yaml; for plain files use `manifests:`", self.join(written).display());
            return Err(self.error(node, cause));
        }
        Ok(folder)
    }

    fn helm(&self, written: HelmChart, node: &Node) -> Result<HelmChart> {
        let mut chart = self.filled(written.chart, node, "chart")?;
        if written.repo.is_none() && !self.is_remote_chart(&chart) {
            chart = self.local_chart(&chart, node.key("chart"))?;
        }
        let release = if node.get("release").is_some() { written.release } else { chart_name(&chart) };
        if release.len() > 53 || !release.split('.').all(is_label) {
            let cause = "`release` must be at most 53 of `a-z`, `0-9`, `-` and `.`";
            return Err(self.error(node.key("release"), cause));
        }
        let namespace = if node.get("namespace").is_some() { written.namespace } else { "default".into() };
        self.check_namespace(&namespace, node)?;
        let find = |_: &Self, path: PathBuf, node: &Node| self.or_todays().absolute(&path.to_string_lossy(), node);
        let values = self.each(written.values, node, "values", find)?;
        let set = node.get("set").into_iter().flat_map(Node::entries);
        let set = set.map(|entry| (entry.key.clone(), helm_value(&entry.value))).collect();
        Ok(HelmChart { chart, release, namespace, values, set, ..written })
    }

    fn bundle(&self, mut bundle: BundleStep, node: &Node) -> Result<BundleStep> {
        bundle.namespace.iter().try_for_each(|name| self.check_namespace(name, node))?;
        if !bundle.path.starts_with("oci://") {
            bundle.path = self.absolute(&bundle.path, node.key("path"))?.to_string_lossy().into_owned();
        }
        Ok(bundle)
    }

    /// Whether this is a URL, or `repository/name` with no such folder here.
    fn is_remote_chart(&self, chart: &str) -> bool {
        let in_repository = chart.split_once('/').is_some_and(|(repository, name)| {
            !repository.is_empty()
                && !repository.starts_with(['.', '~'])
                && is_label(name)
                && !self.join(repository).exists()
        });
        in_repository || chart.contains("://")
    }

    fn local_chart(&self, written: &str, node: &Node) -> Result<String> {
        let mut path = self.absolute(written, node)?;
        if path.ends_with("Chart.yaml") {
            path = folder_of(path);
        }
        if path.is_dir() && !path.join("Chart.yaml").exists() {
            let cause = format!("{} has no Chart.yaml", self.join(written).display());
            return Err(self.error(node, cause));
        }
        Ok(path.to_string_lossy().into_owned())
    }

    fn controller(&self, written: Controller, node: &Node) -> Result<Controller> {
        let workload = match (&written.deployment, &written.stateful_set) {
            (Some(name), None) => Some(self.workload("Deployment", name, node, "deployment")?),
            (None, Some(name)) => Some(self.workload("StatefulSet", name, node, "statefulSet")?),
            (None, None) if written.run.is_some() || written.entrypoint.is_some() => None,
            (None, None) => {
                let cause = "a controller needs `deployment`, `statefulSet`, `entrypoint` or `run`";
                return Err(self.error(node, cause));
            }
            (Some(_), Some(_)) => {
                let cause = "a controller has `deployment` or `statefulSet`, not both";
                return Err(self.error(node.key("statefulSet"), cause));
            }
        };
        let (run, entrypoint) = (written.run.is_some(), written.entrypoint.is_some());
        for (key, is_given) in [("run", run), ("entrypoint", entrypoint), ("build", written.build.is_some())] {
            if let Some(empty) = node.entries().iter().find(|entry| *entry.key == *key && !is_given) {
                return Err(empty.at.error(EMPTY_COMMAND).in_file(self.file.display()));
            }
        }
        if run && entrypoint {
            return Err(self.error(node.key("run"), "a controller has `entrypoint` or `run`, not both"));
        }
        if node.get("network").is_some() && run {
            let cause = "`network` is for an `entrypoint` or an image; a `run` always has this machine's network";
            return Err(self.error(node.key("network"), cause));
        }
        if written.build.is_some() && !run && !entrypoint {
            let cause = "`build` makes the program of an `entrypoint` or a `run`, and this controller has neither";
            return Err(self.error(node.key("build"), cause));
        }
        let variables = node.get("env").map_or(&[][..], Node::entries);
        if let Some(bad) = (variables.iter()).find(|v| v.key.is_empty() || v.key.contains('=')) {
            let cause = "write each variable as `NAME: value`";
            return Err(bad.at.error(cause).in_file(self.file.display()));
        }
        for name in &written.pass_env {
            let cause = if name.is_empty() || name.contains(|c: char| !c.is_ascii_alphanumeric() && c != '_') {
                "`passEnv` takes the whole names of variables; give a value under `env`".to_owned()
            } else if name == "KUBECONFIG" || name == "KUBERNETES_MASTER" || name.starts_with("KUBERNETES_SERVICE_") {
                format!("`passEnv` cannot pass {name}, which would send the controller to your own cluster")
            } else {
                continue;
            };
            return Err(self.error(node.key("passEnv"), cause));
        }
        Ok(Controller { origin: self.origin(node), workload, ..written })
    }

    fn workload(&self, kind: &str, written: &str, node: &Node, key: &str) -> Result<ObjectRef> {
        let (namespace, name) = written
            .split_once('/')
            .filter(|(namespace, name)| is_label(namespace) && name.split('.').all(is_label))
            .ok_or_else(|| {
                let cause = format!("`{key}` must be `namespace/name`, such as `system/manager`");
                self.error(node.key(key), cause)
            })?;
        Ok(ObjectRef::new("apps/v1", kind, Some(namespace), name))
    }
}

/// The same steps, with another version of the last remote chart, and of each that has the same version as that.
fn with_chart_version(steps: &[InstallStep], version: &str) -> Option<Vec<InstallStep>> {
    let mut steps = steps.to_vec();
    let mut remote = Vec::from_iter(steps.iter_mut().filter_map(|step| match step {
        InstallStep::Helm(chart) if !chart.chart.starts_with('/') && !chart.chart.ends_with(".tgz") => Some(chart),
        _ => None,
    }));
    let last = remote.pop()?;
    // A chart in a registry may have its version or its digest in its name.
    let name_at = last.chart.rfind('/').unwrap_or_default();
    last.chart.truncate(last.chart[name_at..].find([':', '@']).map_or(last.chart.len(), |at| name_at + at));
    remote.retain(|chart| chart.version.is_some() && chart.version == last.version);
    remote.into_iter().chain([last]).for_each(|chart| chart.version = Some(version.to_owned()));
    Some(steps)
}

fn folder_of(mut path: PathBuf) -> PathBuf {
    if path.is_file() {
        path.pop();
    }
    path
}

/// The name that a chart gives itself, so that two versions of it default to one release.
fn chart_name(chart: &str) -> String {
    let path = Path::new(chart);
    let own = crate::os::file::read_to_string(&path.join("Chart.yaml"))
        .ok()
        .filter(|_| path.is_absolute())
        .and_then(|text| crate::yaml::parse_embedded(&text))
        .and_then(|chart| chart["name"].as_str().map(str::to_owned));
    let name = own.unwrap_or_else(|| {
        let last = chart.rsplit('/').next().unwrap_or_default();
        let before_version = last.split(['.', ':', '@']).next().unwrap_or_default();
        match before_version.rsplit_once('-') {
            Some((name, _)) if last.ends_with(".tgz") => name.to_owned(),
            _ => before_version.to_owned(),
        }
    });
    slug(&name, "operator")
}

/// As with `helm --set`, `1.10` and `007` stay text: as numbers they would be other image tags.
fn helm_value(node: &Node) -> Value {
    match &node.content {
        Content::Scalar(text, Some(Value::Number(number))) if *number.to_string() != **text => (**text).into(),
        _ => node.to_value(),
    }
}
