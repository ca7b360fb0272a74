//! Renders and checks a release before any cluster starts.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::bundle::{self, Bundle, RenderedBundle};
use super::controllers::{self, ResolvedController, Setting};
use super::shell::Shell;
use super::step::{self, HelmRelease, Step};
use super::{checks, images, stubs};
use crate::cluster::Provider;
use crate::config::{BundleStep, Config, HelmChart, InstallStep, Manifest, Release, Sample, parse_rendered};
use crate::image::SavedImage;
use crate::kube::object::{Object, defines};
use crate::suggest::advice;
use crate::tools::{Tool, Tools};
use crate::{Context, Error, Result};

/// A release that is ready to be installed.
#[derive(Clone)]
pub struct Prepared {
    pub release: Release,
    /// All that could be rendered with no cluster, with namespaces filled in.
    pub objects: Vec<Value>,
    /// Those that are known so far. A command's workloads show only after it has run.
    pub controllers: Vec<ResolvedController>,
    pub(super) saved_images: Vec<SavedImage>,
    pub(super) steps: Vec<Step>,
    pub(super) provider: Provider,
    /// The first object whose Namespace nothing creates.
    pub(super) without_namespace: Option<Manifest>,
}

/// Leaves the objects out, since some may be Secrets.
impl fmt::Debug for Prepared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Prepared({})", self.title())
    }
}

impl Prepared {
    pub(super) fn title(&self) -> String {
        match &self.release.version {
            Some(version) => format!("{} {version}", self.release.name),
            None => self.release.name.clone(),
        }
    }
}

/// Renders `release` and finds its controllers. It touches no cluster.
///
/// A broken chart, a controller that cannot be run and a misspelt kind are [`Error::Input`].
pub async fn prepare(release: &Release, config: &Config, tools: &Tools, provider: Provider) -> Result<Prepared> {
    let shell = Shell::new(tools.clone(), config, None)?;
    // These two come with kinds that only they know of.
    let mut renderer = Renderer::new(&shell, matches!(provider, Provider::Existing | Provider::K3s));
    let prerequisites = renderer.steps(&config.prerequisites).await?;
    renderer.is_in_a_checkout = release.checkout.is_some();
    let stubs = stubs::stubs_of(&config.stand_ins.kinds);
    let needed_stubs = stubs.iter().filter(|stub| stubs::real_crd(stub, &prerequisites).is_none());
    renderer.crds.extend(needed_stubs.map(|stub| stub.object.clone()));
    if !std::ptr::eq(release, &config.operator) {
        renderer.follow(&config.operator).await?;
    }
    let steps = renderer.steps(&release.install).await?;
    if provider != Provider::Existing {
        bundle::check_dependencies(&Vec::from_iter(prerequisites.iter().chain(&steps)), &stubs)?;
    }
    checks::check_stubs(&stubs, &steps)?;
    checks::check_crd_versions(config.samples.iter().chain(&release.samples).flat_map(|sample| &sample.needs))?;
    let objects: Vec<_> = (steps.iter().flat_map(Step::objects)).map(|manifest| manifest.object.clone()).collect();
    let opaque = steps.iter().any(Step::is_opaque);
    let others = prerequisites.iter().flat_map(Step::objects).map(|manifest| &manifest.object);
    let others = Vec::from_iter(others.filter(|object| step::is_workload(object)));
    let setting = Setting { release, provider, dir: config.dir_of(release), complete: !opaque, others: &others };
    let workloads = (objects.iter()).filter(|o| step::is_workload(o) && !step::is_hook(o));
    let controllers = controllers::resolve(&setting, &workloads.collect::<Vec<_>>())?;
    let unseen_crds = provider == Provider::Existing || prerequisites.iter().any(Step::is_opaque);
    if !opaque {
        check_samples(release, config, &renderer.crds, unseen_crds)?;
    }
    checks::check_targets(samples_of(release, config), &steps)?;
    let without_namespace =
        checks::without_namespace(prerequisites.iter().chain(&steps), &renderer.crds, provider).cloned();
    let saved_images = images::read_saved(release, &controllers, &objects)?;
    Ok(Prepared { release: release.clone(), objects, controllers, saved_images, steps, provider, without_namespace })
}

fn samples_of<'a>(release: &'a Release, config: &'a Config) -> &'a [Sample] {
    if release.samples.is_empty() { &config.samples } else { &release.samples }
}

fn check_samples(release: &Release, config: &Config, crds: &[Value], unseen: bool) -> Result<()> {
    let manifests = samples_of(release, config).iter().flat_map(|sample| {
        let others = sample.sibling.iter().chain(&sample.needs);
        std::iter::once(&sample.owner).chain(others)
    });
    for Manifest { origin, object } in manifests {
        let (kind, api_version) = (object.kind(), object.text("/apiVersion"));
        let of_group = (crds.iter()).filter(|crd| crd.text("/spec/group") == object.group());
        let kinds: Vec<_> = of_group.map(|crd| crd.text("/spec/names/kind")).collect();
        let advice = match crds.iter().rfind(|crd| defines(crd, object)) {
            Some(crd) => match step::served_versions(crd) {
                served if served.iter().any(|version| version == api_version) => continue,
                served if served.is_empty() => format!("{} serves no version", crd.reference()),
                served => advice(api_version, &served, "it is served in"),
            },
            None if unseen => continue,
            None if kinds.is_empty() => match misspelt_group(object, crds) {
                Some(meant) => format!("did you mean the group `{meant}`?"),
                None => continue,
            },
            None => advice(kind, &kinds, "its kinds in that group are"),
        };
        let version = release.version.as_ref().map(|version| format!(" {version}")).unwrap_or_default();
        let remedy = if release.version == config.operator.version {
            ""
        } else {
            " (a previous release can have its own `samples`)"
        };
        return Err(Error::Input(format!(
            "{origin}: {}{version} has no kind {kind} in {api_version}{remedy}; {advice}",
            release.name
        )));
    }
    Ok(())
}

/// A group that has the object's kind, and is only a slip of the hand away from the object's own.
fn misspelt_group<'a>(object: &Value, crds: &'a [Value]) -> Option<&'a str> {
    let same_kind = (crds.iter()).filter(|crd| crd.text("/spec/names/kind") == object.kind());
    let mut groups = same_kind.map(|crd| crd.text("/spec/group"));
    groups.find(|group| strsim::damerau_levenshtein(group, object.group()) <= 2)
}

/// Renders steps in order, since a chart may ask which kinds the earlier ones brought.
pub(super) struct Renderer<'a> {
    shell: &'a Shell,
    crds: Vec<Value>,
    /// Whether the cluster will have kinds beyond its own and `crds`.
    unseen_kinds: bool,
    /// By package, the namespace for a bundle whose step names none.
    bundle_namespaces: BTreeMap<String, String>,
    /// Whether the files are in a temporary checkout, where nobody else can fetch a chart's dependencies.
    is_in_a_checkout: bool,
}

impl<'a> Renderer<'a> {
    pub fn new(shell: &'a Shell, unseen_kinds: bool) -> Self {
        Self { shell, crds: Vec::new(), unseen_kinds, bundle_namespaces: BTreeMap::new(), is_in_a_checkout: false }
    }

    /// OLM upgrades in place, so a previous bundle goes where that of `current` will, whatever it suggests itself.
    async fn follow(&mut self, current: &Release) -> Result<()> {
        for step in &current.install {
            let InstallStep::Bundle(step) = step else { continue };
            let bundle = Bundle::open(&step.path, &self.shell.tools).await?;
            let namespace = step.namespace.clone().unwrap_or_else(|| bundle.default_namespace());
            self.bundle_namespaces.insert(bundle.package, namespace);
        }
        Ok(())
    }

    pub async fn steps(&mut self, written: &[InstallStep]) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        for step in written {
            let mut step = match step {
                InstallStep::Manifests(manifests) => Step::Objects(manifests.clone()),
                InstallStep::Kustomize(folder) => Step::Objects(self.kustomize(folder).await?),
                InstallStep::Helm(chart) => Step::Helm(Box::new(self.helm(chart).await?)),
                InstallStep::Bundle(bundle) => Step::Bundle(Box::new(self.bundle(bundle).await?)),
                InstallStep::Command { install, uninstall, dir } => {
                    Step::Command { install: install.clone(), uninstall: uninstall.clone(), dir: dir.clone() }
                }
            };
            self.shell.hide(step.objects());
            checks::check_crd_versions(step.objects())?;
            self.unseen_kinds |= step.is_opaque();
            let objects = step.objects().map(|manifest| &manifest.object);
            self.crds.extend(objects.filter(|o| o.is_crd()).cloned());
            match &mut step {
                Step::Objects(objects) => self.fill_namespaces(objects, "default"),
                Step::Helm(release) => {
                    let objects = release.templates.iter_mut().flatten();
                    self.fill_namespaces(objects.chain(&mut release.crds), &release.chart.namespace);
                }
                Step::Bundle(_) | Step::Command { .. } => {}
            }
            steps.push(step);
        }
        Ok(steps)
    }

    fn fill_namespaces<'m>(&self, all: impl IntoIterator<Item = &'m mut Manifest>, default: &str) {
        for Manifest { object, .. } in all {
            if let Some(namespaced) = step::is_namespaced(object, &self.crds) {
                step::set_scope(object, namespaced, default);
            }
        }
    }

    pub async fn kustomize(&self, folder: &Path) -> Result<Vec<Manifest>> {
        let name = format!("kustomize build {}", folder.display());
        let mut kustomize = self.shell.tool(Tool::Kustomize).await?;
        let output = self.shell.render(kustomize.arg("build").arg(folder)).await;
        let mut objects = parse_rendered(&output.map_err(|e| blame(&name, &e))?, &name)?;
        if objects.is_empty() {
            return Err(Error::Input(format!("{name} gives no object")));
        }
        for manifest in &mut objects {
            manifest.origin = folder.display().to_string();
        }
        Ok(objects)
    }

    async fn bundle(&self, step: &BundleStep) -> Result<RenderedBundle> {
        let bundle = Bundle::open(&step.path, &self.shell.tools).await?;
        let namespace = step.namespace.as_ref().or(self.bundle_namespaces.get(&bundle.package));
        bundle.render(&namespace.cloned().unwrap_or_else(|| bundle.default_namespace()), step.uninstall)
    }

    async fn helm(&self, chart: &HelmChart) -> Result<HelmRelease> {
        // In files, unlike in one stream, `crds/` can be told from the templates for certain.
        let folder = self.shell.scratch()?;
        let mut helm = self.shell.tool(Tool::Helm).await?;
        helm.args(["template", "--include-crds", "--skip-tests", "--output-dir"])
            .arg(folder.path())
            .args(["--kube-version", self.shell.tools.kubernetes_version()]);
        helm.args(self.is_in_a_checkout.then_some("--dependency-update"));
        for crd in &self.crds {
            for version in step::served_versions(crd) {
                let kind = crd.text("/spec/names/kind");
                helm.arg(format!("--api-versions={version},{version}/{kind}"));
            }
        }
        super::helm::chart_arguments(&mut helm, chart);
        let mut release = HelmRelease { chart: chart.clone(), crds: Vec::new(), templates: None };
        match self.shell.render(&mut helm).await {
            Ok(_) => read_output(folder.path(), &mut release)?,
            Err(error) if self.may_need_cluster(chart, &error.to_string()) => {
                release.crds = self.crds_of(chart).await?;
            }
            Err(error) => return Err(blame(&format!("the chart {}", chart.chart), &error)),
        }
        Ok(release)
    }

    /// Whether a template that failed to execute might succeed with a cluster to look at.
    fn may_need_cluster(&self, chart: &HelmChart, failure: &str) -> bool {
        if failure.contains("chart requires kubeVersion") {
            return !self.shell.tools.knows_kubernetes_version();
        }
        if !failure.contains("execution error") && !failure.contains("executing \"") {
            return false;
        }
        let asks = |file: &PathBuf| {
            let text = crate::os::file::read_to_string(file).unwrap_or_default();
            let mut actions = text.split("{{").skip(1).flat_map(|a| a.split("}}").next());
            actions.any(|action| action.contains("lookup ") || (self.unseen_kinds && action.contains("APIVersions")))
        };
        match files_below(Path::new(&chart.chart)) {
            Ok(files) if !files.iter().any(|f| f.extension() == Some("tgz".as_ref())) => files.iter().any(asks),
            // What is packed or remote cannot be searched.
            _ => true,
        }
    }

    /// The chart's folder or archive. A remote one is pulled into `folder`.
    pub async fn fetch(&self, chart: &HelmChart, folder: &Path) -> Result<PathBuf> {
        if chart.repo.is_none() && Path::new(&chart.chart).is_absolute() {
            return Ok(PathBuf::from(&chart.chart));
        }
        let name = format!("the chart {}", chart.chart);
        let mut helm = self.shell.tool(Tool::Helm).await?;
        super::helm::source_arguments(helm.args(["pull", "--destination"]).arg(folder), chart);
        self.shell.render(&mut helm).await.map_err(|error| blame(&name, &error))?;
        let step = format!("cannot find {name} after pulling it");
        files_below(folder).context(&step)?.pop().context(&step)
    }

    async fn crds_of(&self, chart: &HelmChart) -> Result<Vec<Manifest>> {
        let (name, folder) = (format!("the chart {}", chart.chart), self.shell.scratch()?);
        // From 4.2.1 Helm reports a pull from a registry on standard output, where it would run into the CRDs.
        let source = self.fetch(chart, folder.path()).await?;
        let mut helm = self.shell.tool(Tool::Helm).await?;
        let output = self.shell.render(helm.args(["show", "crds"]).arg(source)).await;
        parse_rendered(&output.map_err(|error| blame(&name, &error))?, &name)
    }
}

fn read_output(folder: &Path, release: &mut HelmRelease) -> Result<()> {
    let step = "cannot read what Helm rendered";
    let mut templates = Vec::new();
    for file in files_below(folder).context(step)? {
        let source = file.strip_prefix(folder).context(step)?.to_string_lossy();
        let text = std::fs::read_to_string(&file).context(step)?;
        let mut objects = parse_rendered(&text, &format!("{source} (rendered)"))?;
        for manifest in &mut objects {
            manifest.origin = source.to_string();
        }
        // The path is CHART/(charts/CHART/)*FOLDER/...
        let mut folders = source.split('/').skip(1).step_by(2);
        match folders.find(|folder| *folder != "charts") {
            Some("crds") => release.crds.extend(objects),
            _ => templates.extend(objects),
        }
    }
    release.templates = Some(templates);
    Ok(())
}

fn files_below(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in folder.read_dir()? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            files.extend(files_below(&entry.path())?);
        } else {
            files.push(entry.path());
        }
    }
    files.sort();
    Ok(files)
}

/// A failure to render is the input's, unless the network or the machine caused it.
fn blame(what: &str, error: &Error) -> Error {
    let message = format!("cannot render {what}: {error}");
    let outside = ["dial tcp", "did not finish within", "cannot start", "no space left"];
    if outside.iter().any(|sign| message.contains(sign)) { Error::Environment(message) } else { Error::Input(message) }
}
