//! A configuration made from flags.

use std::path::Path;

use orphanproof_harness::cluster::Provider;
use orphanproof_harness::config::Config;
use orphanproof_harness::{Error, Result};
use serde_json::{Value, json};

use crate::args::{Cluster, Inline};
use crate::commands::init::installed;
use crate::words;

/// Stands where messages would name the file.
const ORIGIN: &str = "command line";

impl Inline {
    pub fn config(&self, cluster: &Cluster) -> Result<Config> {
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
        let samples = self.sample.iter().map(|file| json!({"owner": file}));
        let config = json!({
            "operator": {
                "name": self.name(),
                "install": manifests.chain(kustomize).chain(helm).collect::<Value>(),
                "images": self.image,
                "controllers": Vec::from_iter((!controller.is_empty()).then_some(controller)),
            },
            "samples": samples.collect::<Value>(),
        });
        Config::from_text(&config.to_string(), Path::new(ORIGIN)).map_err(without_position)
    }

    /// The same on every machine, so that shards and baselines agree.
    fn name(&self) -> String {
        let chart = self.helm.as_deref().and_then(|dir| installed::chart_name(Path::new(dir)));
        chart.unwrap_or_else(|| "operator".to_owned())
    }

    /// The flags that give the same configuration again.
    pub fn flags(&self) -> Vec<String> {
        let flags: [(&str, &[String]); 7] = [
            ("--sample", &self.sample),
            ("--manifests", &self.manifests),
            ("--kustomize", self.kustomize.as_slice()),
            ("--helm", self.helm.as_slice()),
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
