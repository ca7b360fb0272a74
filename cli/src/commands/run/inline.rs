//! A configuration made from flags.

use std::path::Path;

use orphanproof_harness::cluster::Provider;
use orphanproof_harness::config::{Config, Manifest};
use orphanproof_harness::install::{Bundle, drop_refused_samples};
use orphanproof_harness::kube::object::Object;
use orphanproof_harness::tools::Tools;
use orphanproof_harness::{Error, Result};
use orphanproof_suites::Options;
use serde_json::{Value, json};

use crate::args::{Cluster, Inline};
use crate::init::installed;
use crate::terminal::print;
use crate::terminal::progress::Display;
use crate::words;

/// Stands where messages would name the file.
const ORIGIN: &str = "command line";

impl Inline {
    pub async fn config(&self, cluster: &Cluster, previous: Option<&str>) -> Result<Config> {
        if self.run.is_some() && cluster.provider() != Provider::Local {
            let cause = "--run is for --cluster local; elsewhere the controller's image runs";
            return Err(Error::Input(cause.to_owned()));
        }
        let mut controller = serde_json::Map::new();
        if let Some(name) = &self.deployment {
            controller.insert("deployment".to_owned(), name.as_str().into());
        }
        if let Some(command) = &self.run {
            controller.insert("run".to_owned(), split(command)?.into());
        }
        let manifests = self.manifests.iter().map(|path| json!({"manifests": path}));
        let kustomize = self.kustomize.iter().map(|dir| json!({"kustomize": dir}));
        let helm = self.helm.iter().map(|chart| json!({"helm": {"chart": chart}}));
        let bundled = self.bundle.iter().map(|path| json!({"bundle": {"path": path}}));
        let samples = self.sample.iter().map(|file| json!({"owner": file}));
        let config = json!({
            "operator": {
                "name": self.name(),
                "install": manifests.chain(kustomize).chain(helm).chain(bundled).collect::<Value>(),
                "images": self.image,
                "controllers": Vec::from_iter((!controller.is_empty()).then_some(controller)),
            },
            "samples": samples.collect::<Value>(),
        });
        match &self.bundle {
            Some(path) => self.with_bundle(config, path, cluster, previous).await,
            None => load(&config, Vec::new(), previous),
        }
    }

    /// Fills in what the bundle says of itself, and what its user would otherwise have to write in a file.
    async fn with_bundle(
        &self,
        mut written: Value,
        path: &str,
        cluster: &Cluster,
        previous: Option<&str>,
    ) -> Result<Config> {
        let display = Display::new();
        let tools = Tools::new(&cluster.options(cluster.versions()[0]), display.progress())?;
        let bundle = Bundle::open(path, &tools).await?;
        written["operator"]["name"] = bundle.package.as_str().into();
        written["operator"]["version"] = bundle.version().into();
        let stub = |(api_version, kind, scope)| json!({"apiVersion": api_version, "kind": kind, "scope": scope});
        written["standIns"]["kinds"] = bundle.foreign_kinds().into_iter().map(stub).collect();
        let (examples, notes) = if self.uses_examples() { bundle.examples()? } else { Default::default() };
        let mut config = load(&written, examples, previous)?;
        config.notes.extend(notes);
        if let Some(target) = bundle.target(&bundle.default_namespace())? {
            let of_previous = config.previous.iter_mut().flat_map(|release| &mut release.samples);
            let owners = config.samples.iter_mut().chain(of_previous).map(|sample| &mut sample.owner.object);
            for owner in owners.filter(|owner| self.uses_examples() || owner.namespace().is_none()) {
                owner["metadata"]["namespace"] = target.as_str().into();
            }
        }
        Ok(config)
    }

    /// Whether the samples are the bundle's `alm-examples`.
    pub fn uses_examples(&self) -> bool {
        self.bundle.is_some() && self.sample.is_empty()
    }

    /// The same on every machine, so that shards and baselines agree.
    fn name(&self) -> String {
        let chart = self.helm.as_deref().and_then(|dir| installed::chart_name(Path::new(dir)));
        chart.unwrap_or_else(|| "operator".to_owned())
    }

    /// The flags that give the same configuration again.
    pub fn flags(&self) -> Vec<String> {
        let flags: [(&str, &[String]); 8] = [
            ("--sample", &self.sample),
            ("--manifests", &self.manifests),
            ("--kustomize", self.kustomize.as_slice()),
            ("--helm", self.helm.as_slice()),
            ("--bundle", self.bundle.as_slice()),
            ("--image", &self.image),
            ("--run", self.run.as_slice()),
            ("--deployment", self.deployment.as_slice()),
        ];
        let each = |(flag, values): (&'static str, &[String])| {
            Vec::from_iter(values.iter().map(|value| words::flag(flag, value)))
        };
        flags.into_iter().flat_map(each).collect()
    }
}

/// Keeps the examples that an API server accepts, and tells of the others.
pub(super) async fn try_examples(config: &mut Config, options: &Options) -> Result<()> {
    let display = Display::new();
    let refused = drop_refused_samples(config, &options.cluster, &display.progress()).await?;
    drop(display);
    config.notes.extend(refused);
    config.notes.iter().for_each(|note| print::warning(note));
    Ok(())
}

fn load(written: &Value, owners: Vec<Manifest>, previous: Option<&str>) -> Result<Config> {
    Config::with_owners(&written.to_string(), Path::new(ORIGIN), owners, previous).map_err(without_position)
}

fn split(command: &str) -> Result<Vec<String>> {
    if Path::new(command).is_file() {
        return Ok(vec![command.to_owned()]);
    }
    let words = shlex::split(command).filter(|words| !words.is_empty());
    words.ok_or_else(|| Error::Input("--run is empty, or has an unclosed quote".to_owned()))
}

/// A line and column in text that the user never saw would only mislead.
fn without_position(error: Error) -> Error {
    let text = error.to_string();
    match text.strip_prefix(ORIGIN).and_then(|t| t.split_once(": ")) {
        Some((_, cause)) => Error::Input(format!("{ORIGIN}: {cause}")),
        None => error,
    }
}
