//! Chooses among the charts, kustomizations and manifests of a repository.

mod adapt;
mod chart;
mod crds;
mod kustomization;
mod plain;
mod render;

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use orphanproof_harness::kube::object::{BUILT_IN_NAMESPACES, Object};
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

pub struct Install {
    /// Brings the CRDs that `step` leaves to the user.
    pub crds: Option<Step>,
    pub step: Step,
    /// Those of both steps, as far as they could be rendered.
    pub objects: Vec<Value>,
    /// Whether it has parts that must be downloaded, which `objects` lacks.
    pub is_partial: bool,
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
        Self { crds: None, step, objects: Vec::new(), is_partial: false, notes: Vec::new() }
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
            (30, self.definitions().any(|crd| grants(&self.objects, crd.text("/spec/group")))),
            (10, has_crds),
            (10, has_crds && self.crds.is_none()),
            (10, workloads.iter().any(|workload| paths::has_word(workload.0.name(), &OPERATOR_WORDS))),
            (-7, !self.missing_namespaces().is_empty()),
            (-12, self.is_partial),
        ];
        signs.iter().filter(|(_, holds)| *holds).map(|(points, _)| points).sum()
    }
}

/// The best install, and the other candidates.
pub async fn choose(repository: &Repository, hints: &Hints, renderer: &Renderer) -> Result<(Install, Vec<Step>)> {
    let mut candidates = candidates(repository, hints)?;
    candidates.sort_by_key(|step| Reverse(step.promise()));
    let mut best: Option<(i32, usize, Install)> = None;
    for (index, step) in candidates.iter().enumerate().take(MOST_RENDERED) {
        if best.as_ref().is_some_and(|(score, ..)| *score >= step.promise() + FULL_MERIT) {
            break;
        }
        let install = examine(step.clone(), repository, renderer).await;
        let score = step.promise() + install.merit();
        if best.as_ref().is_none_or(|(best, ..)| score > *best) {
            best = Some((score, index, install));
        }
    }
    let (_, index, mut install) = best.ok_or_else(|| {
        Error::Input(format!(
            "found no install in {}: no Helm chart, and no kustomization or manifest with a CRD or a Deployment; \
             name one with --helm or --kustomize",
            repository.root.display()
        ))
    })?;
    if paths::is_auxiliary(install.step.path()) && hints.helm.is_none() && hints.kustomize.is_none() {
        let guess = "This install is from the examples or tests, because nothing outside them is a better one.";
        install.notes.push(Note::Guess(guess.to_owned()));
    }
    candidates.remove(index);
    candidates.retain(|other| {
let is_part = matches!(other, Step::Kustomize(dir) if kustomization::includes(&repository.root, install.step.path(), dir));
!is_part && !paths::is_auxiliary(other.path()) && !chart::is_for_crds(other.path())
});
    Ok((install, candidates))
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
        }
    }
    if install.definitions().next().is_none() {
        crds::add(&mut install, repository, renderer).await;
    }
    install
}
