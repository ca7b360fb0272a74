//! Chooses among the charts, kustomizations and manifests of a repository.

mod adapt;
mod chart;
mod crds;
mod kustomization;
mod plain;
mod render;

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use orphanproof_harness::kube::groups::is_built_in;
use orphanproof_harness::kube::object::{BUILT_IN_NAMESPACES, Object, defines};
use orphanproof_harness::{Error, Result};
use serde_json::Value;

use super::hints::Hints;
use super::installed::{OPERATOR_WORDS, workloads};
use super::note::Note;
use super::paths;
use super::permissions::grants;
use super::repository::Repository;
use crate::words;
pub use adapt::adapt;
pub use chart::Chart;
pub use render::Renderer;

/// Rendering takes about a second a candidate.
const MOST_RENDERED: usize = 16;
/// The most that [`Install::merit`] gives.
const FULL_MERIT: i32 = 100;
/// Words that name an install for one platform or purpose.
const VARIANTS: [&str; 9] =
    ["debug", "dev", "legacy", "local", "namespaced", "olm", "openshift", "releases", "scorecard"];

#[derive(Clone)]
pub enum Step {
    Manifests(Vec<PathBuf>),
    Kustomize(PathBuf),
    Helm(Chart),
}

#[derive(Clone)]
pub struct Install {
    /// Brings the CRDs that `step` leaves to the user.
    pub crds: Option<Step>,
    pub step: Step,
    /// Those of both steps, as far as they could be rendered.
    pub objects: Vec<Value>,
    /// Whether it has parts that must be downloaded, which `objects` lacks.
    pub is_partial: bool,
    /// Why it did not render.
    failure: Option<String>,
    pub notes: Vec<Note>,
}

impl Step {
    pub fn path(&self) -> &Path {
        match self {
            Self::Manifests(files) => files.first().map_or(Path::new(""), PathBuf::as_path),
            Self::Kustomize(dir) | Self::Helm(Chart { dir, .. }) => dir,
        }
    }

    /// What speaks for it before it is rendered.
    fn promise(&self) -> i32 {
        let form = match self {
            Self::Kustomize(dir) if dir.ends_with("config/default") => 8,
            Self::Helm(_) => 5,
            Self::Kustomize(_) => 2,
            Self::Manifests(_) => 0,
        };
        let path = self.path();
        form - 25 * i32::from(paths::is_auxiliary(path)) - 10 * i32::from(paths::has_word(path, &VARIANTS))
    }
}

impl Install {
    fn new(step: Step) -> Self {
        Self { crds: None, step, objects: Vec::new(), is_partial: false, failure: None, notes: Vec::new() }
    }

    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.crds.iter().chain([&self.step])
    }

    pub fn chart(&self) -> Option<&Chart> {
        if let Step::Helm(chart) = &self.step { Some(chart) } else { None }
    }

    pub fn definitions(&self) -> impl Iterator<Item = &Value> {
        self.objects.iter().filter(|object| object.is_crd())
    }

    pub fn definition_of(&self, object: &Value) -> Option<&Value> {
        self.definitions().find(|crd| defines(crd, object))
    }

    /// Whether the cluster will serve the kind of `object` in its version, as far as that is known.
    pub fn serves(&self, object: &Value) -> bool {
        let name = object.text("/apiVersion").rsplit('/').next();
        let is_its_version = |version: &Value| version["name"].as_str() == name && version["served"] == true;
        match self.definition_of(object) {
            Some(crd) => crd.items("/spec/versions").iter().any(is_its_version),
            None => is_built_in(object.group()) || self.is_partial,
        }
    }

    /// Why the objects of a file cannot be created. One such file would keep a whole trial from starting.
    pub fn refusal(&self, objects: &[Value]) -> Option<String> {
        let unserved = objects.iter().find(|object| !self.serves(object))?;
        Some(format!("the install has no kind {} in {}", unserved.kind(), unserved.text("/apiVersion")))
    }

    pub fn is_cluster_scoped(&self, object: &Value) -> bool {
        self.definition_of(object).is_some_and(|crd| crd["spec"]["scope"] == "Cluster")
    }

    /// Whether it has a workload, and a role for its own kinds.
    pub fn is_an_operator(&self) -> bool {
        !workloads(&self.objects).is_empty() && self.has_role_for_its_kinds()
    }

    fn has_role_for_its_kinds(&self) -> bool {
        let has_all =
            grants(&self.objects, "*") || self.objects.iter().any(|it| it["roleRef"]["name"] == "cluster-admin");
        self.definitions().any(|crd| has_all || grants(&self.objects, crd.text("/spec/group")))
    }

    pub fn provides_namespace(&self, name: &str) -> bool {
        BUILT_IN_NAMESPACES.contains(&name)
            || self.chart().is_some_and(|chart| chart.namespace == name)
            || self.objects.iter().any(|object| object.is("", "Namespace") && object.name() == name)
    }

    pub fn missing_namespaces(&self) -> Vec<&str> {
        let used = self.objects.iter().filter(|object| !object.is_crd()).filter_map(Object::namespace);
        words::distinct(used.filter(|name| !self.provides_namespace(name)))
    }

    /// How much it looks like a whole operator that installs as it is.
    fn merit(&self) -> i32 {
        let workloads = workloads(&self.objects);
        let has_crds = self.definitions().next().is_some();
        let signs = [
            (40, !workloads.is_empty()),
            (30, self.has_role_for_its_kinds()),
            (10, has_crds),
            (10, has_crds && self.crds.is_none()),
            (10, workloads.iter().any(|workload| paths::has_word(workload.0.name(), &OPERATOR_WORDS))),
            (-7, !self.missing_namespaces().is_empty()),
            (-12, self.is_partial),
        ];
        signs.iter().filter(|(_, holds)| *holds).map(|(points, _)| points).sum()
    }
}

/// The installs, with the best first. It stops once `wanted` of them are better than any other could be.
pub async fn rank(repository: &Repository, hints: &Hints, renderer: &Renderer, wanted: usize) -> Result<Vec<Install>> {
    let mut candidates = candidates(repository, hints)?;
    candidates.sort_by_key(|step| Reverse(step.promise()));
    let score = |install: &Install| install.step.promise() + install.merit();
    let mut ranked = Vec::new();
    for step in candidates.into_iter().take(MOST_RENDERED) {
        if ranked.iter().filter(|it| score(it) >= step.promise() + FULL_MERIT).count() >= wanted {
            break;
        }
        ranked.push(examine(step, repository, renderer).await);
    }
    ranked.sort_by_key(|install| Reverse(score(install)));
    if ranked.is_empty() {
        return Err(Error::Input(format!(
            "found no install in {}: no Helm chart, and no kustomization or manifest with a CRD or a Deployment; \
             name one with --helm or --kustomize",
            repository.root.display()
        )));
    }
    let failed = ranked.iter().skip(1).filter(|it| it.chart().is_some() && !paths::is_auxiliary(it.step.path()));
    let failed = failed.filter_map(|it| {
        let (chart, cause) = (paths::shown(it.step.path()), it.failure.as_ref()?);
        Some(format!("The chart {chart} does not render. If it is the operator's, name it and its values with --helm and --values: {cause}"))
    });
    let failed = Vec::from_iter(failed);
    for install in ranked.iter_mut().filter(|_| hints.helm.is_none() && hints.kustomize.is_none()) {
        let note = if install.is_an_operator() { Note::Guess } else { Note::Todo };
        install.notes.extend(failed.iter().cloned().map(note));
        let guess = if paths::is_auxiliary(install.step.path()) {
            "This install is from the examples or tests, because nothing outside them is a better one."
        } else if !install.has_role_for_its_kinds() && !workloads(&install.objects).is_empty() {
            "This install has no role for a custom kind of its own, so it may not be the operator's."
        } else {
            continue;
        };
        install.notes.push(Note::Guess(guess.to_owned()));
    }
    Ok(ranked)
}

/// What the user could install in place of `install`.
pub fn alternatives(repository: &Repository, hints: &Hints, install: &Install) -> Result<Vec<Step>> {
    let (mut others, own) = (candidates(repository, hints)?, install.step.path());
    others.sort_by_key(|step| Reverse(step.promise()));
    others.retain(|other| {
        let is_part = matches!(other, Step::Kustomize(dir) if kustomization::includes(&repository.root, own, dir));
        other.path() != own && !is_part && !paths::is_auxiliary(other.path()) && !chart::is_for_crds(other.path())
    });
    Ok(others)
}

fn candidates(repository: &Repository, hints: &Hints) -> Result<Vec<Step>> {
    if let Some(dir) = &hints.kustomize {
        return Ok(vec![Step::Kustomize(dir.clone())]);
    }
    let dirs = hints.helm.as_deref().map_or_else(|| chart::folders(repository), |dir| vec![dir]);
    let charts = dirs.into_iter().map(|dir| Step::Helm(Chart::new(&repository.root, dir, &hints.values)));
    let mut all: Vec<Step> = charts.collect();
    if hints.helm.is_none() && hints.values.is_empty() {
        all.extend(kustomization::folders(repository).into_iter().map(Step::Kustomize));
        all.extend(plain::file_sets(repository).into_iter().map(Step::Manifests));
        if all.is_empty() {
            all.extend(crds::files(repository, &[]).map(Step::Manifests));
        }
    } else if all.is_empty() {
        return Err(Error::Input("--values is for a Helm chart, and init found none; name one with --helm".to_owned()));
    }
    Ok(all)
}

async fn examine(step: Step, repository: &Repository, renderer: &Renderer) -> Install {
    let mut install = Install::new(step.clone());
    let rendered = match step {
        Step::Helm(chart) => chart::examine(chart, &mut install, renderer).await,
        Step::Kustomize(dir) => kustomization::examine(&dir, &mut install, renderer).await,
        Step::Manifests(_) => renderer.objects(&step).await,
    };
    match rendered {
        Ok(objects) => install.objects = objects,
        Err(error) => {
            let cause = error.to_string().replace(&format!("{}/", repository.root.display()), "");
            let todo = match cause.to_lowercase().contains("network is unreachable") {
                true => "Fill in what the install holds. It downloads a part of itself, and init has no network",
                false => "Mend the install, or name another with a flag of init",
            };
            install.notes.push(Note::Todo(format!("{todo}: {cause}")));
            install.failure = cause.rsplit("Error: ").next().map(str::to_owned);
        }
    }
    if install.definitions().next().is_none() {
        crds::add(&mut install, repository, renderer).await;
    }
    install
}
