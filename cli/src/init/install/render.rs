//! What a step would put in a cluster, learned without one.

use std::path::{Path, PathBuf};

use orphanproof_harness::cluster::{ClusterOptions, Provider};
use orphanproof_harness::config::{Config, HelmChart, InstallStep, read_manifests};
use orphanproof_harness::install::prepare;
use orphanproof_harness::kube::object::Object;
use orphanproof_harness::tools::{Tool, Tools};
use orphanproof_harness::{Context, Error, Result};
use serde_json::Value;

use super::{Step, candidates};
use crate::init::hints::Hints;
use crate::init::paths;
use crate::init::repository::Repository;
use crate::terminal::print;
use crate::terminal::progress::Display;
use crate::words;

pub struct Renderer {
    pub root: PathBuf,
    tools: Tools,
}

impl Renderer {
    /// Downloads Helm and kustomize if the repository needs them, since there is no network afterwards.
    pub async fn new(repository: &Repository, hints: &Hints) -> Result<Self> {
        let display = Display::new();
        let tools = Tools::new(&ClusterOptions::default(), display.progress())?;
        let needed = candidates(repository, hints)?.into_iter().filter_map(|step| match step {
            Step::Manifests(_) => None,
            Step::Kustomize(_) => Some(Tool::Kustomize),
            Step::Helm(_) => Some(Tool::Helm),
        });
        for tool in words::distinct(needed) {
            // Another candidate may do without it.
            if let Err(error) = tools.path(tool).await {
                print::warning(&error.to_string());
            }
        }
        Ok(Self { root: repository.root.clone(), tools })
    }

    /// The objects that `step` installs, less Helm's hooks.
    pub async fn objects(&self, step: &Step) -> Result<Vec<Value>> {
        // A command could install anything, so with one the step itself need hold no controller.
        // Preparing runs no command.
        let rest = InstallStep::Command { install: vec!["true".to_owned()], uninstall: None, dir: ".".into() };
        let mut config = Config::default();
        config.dir = self.root.clone();
        config.operator.install = vec![self.resolve(step)?, rest];
        let mut objects = prepare(&config.operator, &config, &self.tools, Provider::Kind).await?.objects;
        objects.retain(|it| it.is_crd() || it["metadata"]["annotations"]["helm.sh/hook"].is_null());
        Ok(objects)
    }

    fn resolve(&self, step: &Step) -> Result<InstallStep> {
        Ok(match step {
            Step::Manifests(files) => {
                let read = files.iter().map(|path| read_manifests(&self.root.join(path)));
                InstallStep::Manifests(read.collect::<Result<Vec<_>>>()?.concat())
            }
            Step::Kustomize(dir) => InstallStep::Kustomize(self.root.join(dir)),
            Step::Helm(own) => {
                let mut chart = HelmChart::default();
                chart.chart = self.root.join(&own.dir).display().to_string();
                chart.release = own.release.clone();
                chart.namespace = own.namespace.clone();
                chart.values = own.values.iter().map(|file| self.root.join(file)).collect();
                chart.set = own.set.iter().map(|(key, value)| (key.clone(), Value::from(*value))).collect();
                InstallStep::Helm(chart)
            }
        })
    }
}

/// A temporary folder for an edited copy of an install, since `init` changes nothing in the repository.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Result<Self> {
        tempfile::tempdir().map(Self).context("cannot make a temporary folder")
    }

    /// Where the copy of an absolute path is. Whole paths are mirrored, so that `../base` still leads to the base.
    pub fn place(&self, original: &Path) -> PathBuf {
        let normal = paths::normalize(original);
        self.0.path().join(normal.iter().filter(|part| *part != "/" && *part != "..").collect::<PathBuf>())
    }

    pub fn write(&self, original: &Path, content: impl AsRef<[u8]>) -> Result<()> {
        let copy = self.place(original);
        let written = std::fs::create_dir_all(paths::folder(&copy)).and_then(|()| std::fs::write(&copy, content));
        written.context("cannot write to a temporary folder")
    }

    /// Makes an error about the copy speak of the original.
    pub fn unmask(&self, error: Error) -> Error {
        Error::Input(error.to_string().replace(&self.0.path().display().to_string(), ""))
    }

    pub fn copy(&self, original: &Path) -> Result<()> {
        self.write(original, std::fs::read(original).context(format_args!("cannot read {}", original.display()))?)
    }
}
