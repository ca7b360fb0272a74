//! From the text of `orphanproof.yaml` to a checked [`Config`].

use std::path::Path;
use std::time::Duration;

use ring::digest;
use serde_json::Value;

use super::source::Source;
use super::{Config, InstallStep, Manifest, Pattern, Release, Retain, Timeouts, Waiver, file};
use crate::git::Checkout;
use crate::kube::object::Object;
use crate::yaml::{self, Dialect, Node, Position, TextError};
use crate::{Error, Result};

const MAX_CONFIG_BYTES: usize = 1 << 20;
const MAX_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);

impl Config {
    /// Reads a configuration file and the manifests that it names.
    ///
    /// Every error is an [`Error::Input`] of the form `file:line:column: cause`.
    pub fn load(path: &Path) -> Result<Self> {
        Self::load_with_previous(path, None)
    }

    /// Like [`Config::load`]. A git revision takes the place of the file's `previous`.
    pub fn load_with_previous(path: &Path, revision: Option<&str>) -> Result<Self> {
        let text = yaml::read_text(path, MAX_CONFIG_BYTES)
            .map_err(|error| Error::Input(format!("cannot read {}: {error}", path.display())))?
            .map_err(|error| error.in_file(path.display()))?;
        Self::with_owners(&text, path, Vec::new(), revision)
    }

    /// Like [`Config::load`], as if the file at `path` held `text`.
    pub fn from_text(text: &str, path: &Path) -> Result<Self> {
        Self::with_owners(text, path, Vec::new(), None)
    }

    /// Like [`Config::from_text`], with a further sample for each of `owners`, which are in no file, and
    /// with a `revision` as in [`Config::load_with_previous`].
    pub fn with_owners(text: &str, path: &Path, owners: Vec<Manifest>, revision: Option<&str>) -> Result<Self> {
        let in_file = |error: TextError| error.in_file(path.display());
        let root = only_document(text).map_err(in_file)?;
        let read = || yaml::deserialize::<file::File>(text).map_err(in_file);
        let source = Source { file: path, checkout: None, falls_back: false };
        let mut config = source.config(read()?, &root, owners)?;
        let from_git = |checkout, item| source.revision(checkout, item, (read()?, &root), &config.operator);
        config.previous = match revision {
            Some(revision) => vec![from_git(Checkout::new(&config.dir, revision)?, (file::Release::default(), &root))?],
            None => {
                let items = read()?.previous.into_iter().enumerate();
                let release = |(index, item): (usize, file::Release)| {
                    let node = root.key("previous").item(index);
                    let Some(revision) = &item.git else { return source.previous(item, node, &config.operator) };
                    let checkout = Checkout::new(&config.dir, revision);
                    from_git(checkout.map_err(|cause| source.error(node.key("git"), cause))?, (item, node))
                };
                items.map(release).collect::<Result<_>>()?
            }
        };
        config.notes = config.previous.iter().flat_map(|release| left_out(release, &config)).collect();
        config.hash = hash(&root, &config);
        Ok(config)
    }
}

/// A note for each sample that a release from git is not tested with.
fn left_out(release: &Release, config: &Config) -> impl Iterator<Item = String> {
    let own = &release.samples;
    let lacking = config.samples.iter().filter(|sample| !own.is_empty() && own.iter().all(|it| it.name != sample.name));
    lacking.filter_map(|sample| {
        let revision = &release.checkout.as_ref()?.revision;
        Some(format!("{revision} does not have the sample `{}`, so no upgrade of it is tested.", sample.name))
    })
}

fn only_document(text: &str) -> Result<Node, TextError> {
    yaml::check_size(text.len(), MAX_CONFIG_BYTES)?;
    let mut root = None;
    yaml::each_document(text, Dialect::Config, |node| {
        let at = node.at;
        match root.replace(node) {
            Some(_) => Err(at.error("a second document begins here; a configuration has one")),
            None => Ok(()),
        }
    })?;
    let empty = "the configuration is empty; it needs `operator` and `samples`";
    let root = root.ok_or_else(|| Position::START.error(empty))?;
    if root.get("apiVersion").is_some() && root.get("operator").is_none() {
        let cause = "this is a Kubernetes manifest; a configuration has `operator` and `samples`";
        return Err(root.at.error(cause));
    }
    Ok(root)
}

impl Source<'_> {
    fn config(&self, written: file::File, root: &Node, owners: Vec<Manifest>) -> Result<Config> {
        let operator = self.operator(written.operator, root.key("operator"))?;
        if written.samples.is_empty() && owners.is_empty() {
            let cause = "`samples` is empty; add one, such as `- owner: samples/widget.yaml`";
            return Err(self.error(root.key("samples"), cause));
        }
        Ok(Config {
            dir: self.absolute(".", root)?,
            operator,
            cluster: written.cluster,
            prerequisites: self.steps(written.prerequisites, root, "prerequisites")?,
            stand_ins: self.stand_ins(written.stand_ins.unwrap_or_default(), root.key("standIns"))?,
            samples: self.samples(written.samples, owners, root)?,
            retain: self.each(written.retain, root, "retain", Self::retain)?,
            waiver_origins: (0..written.waivers.len()).map(|at| self.origin(root.key("waivers").item(at))).collect(),
            waivers: self.each(written.waivers, root, "waivers", Self::waiver)?,
            timeouts: self.timeouts(written.timeouts.unwrap_or_default(), root.key("timeouts"))?,
            lifecycle: written.lifecycle.unwrap_or_default(),
            resilience: written.resilience.unwrap_or_default(),
            ..Config::default()
        })
    }

    fn retain(&self, written: file::Retain, node: &Node) -> Result<Retain> {
        Ok(Retain {
            objects: Pattern { kind: self.kind(written.kind, node)?, name: written.name, namespace: written.namespace },
            entry: written.entry,
            may_go: written.may_go.unwrap_or_default(),
            reason: self.filled(written.reason, node, "reason")?,
        })
    }

    fn waiver(&self, written: file::Waiver, node: &Node) -> Result<Waiver> {
        let date = written.expires.parse::<jiff::civil::Date>();
        if !date.is_ok_and(|date| date.to_string() == written.expires) {
            let cause = "`expires` must be a real date written as YYYY-MM-DD, such as 2027-01-31";
            return Err(self.error(node.key("expires"), cause));
        }
        Ok(Waiver {
            scenario: written.scenario,
            rule: self.filled(written.rule, node, "rule")?,
            kind: written.kind.map(|kind| self.kind(kind, node)).transpose()?,
            name: written.name,
            reason: self.filled(written.reason, node, "reason")?,
            expires: written.expires,
        })
    }

    fn timeouts(&self, written: file::Timeouts, node: &Node) -> Result<Timeouts> {
        let read = |text: Option<String>, key: &str| {
            let Some(text) = text else { return Ok(None) };
            let wanted = match humantime::parse_duration(&text) {
                Ok(Duration::ZERO) if key != "lateWork" => "longer than zero",
                Ok(duration) if duration > MAX_TIMEOUT => "24h at most",
                Ok(duration) => return Ok(Some(duration)),
                Err(_) => "a duration with its unit, such as 500ms, 30s or 1m30s",
            };
            Err(self.error(node.key(key), format_args!("`{key}` must be {wanted}")))
        };
        let default = Timeouts::default();
        Ok(Timeouts {
            startup: read(written.startup, "startup")?.unwrap_or(default.startup),
            ready: read(written.ready, "ready")?.unwrap_or(default.ready),
            cleanup: read(written.cleanup, "cleanup")?.unwrap_or(default.cleanup),
            quiet: read(written.quiet, "quiet")?,
            late_work: read(written.late_work, "lateWork")?.unwrap_or(default.late_work),
        })
    }
}

/// Hashes meaning rather than bytes, so that line endings and comments make no difference.
fn hash(root: &Node, config: &Config) -> String {
    let releases = || std::iter::once(&config.operator).chain(&config.previous);
    let steps = releases().flat_map(|release| &release.install);
    let installed = steps.chain(&config.prerequisites).flat_map(|s| match s {
        InstallStep::Manifests(manifests) => manifests.as_slice(),
        _ => &[],
    });
    let samples = releases().flat_map(|release| &release.samples);
    let sampled = samples.chain(&config.samples).flat_map(|sample| {
        let others = sample.needs.iter().chain(&sample.instances);
        others.chain(&sample.sibling).chain([&sample.owner])
    });

    let mut hasher = digest::Context::new(&digest::SHA256);
    hasher.update(root.to_value().to_string().as_bytes());
    releases().flat_map(|release| &release.checkout).for_each(|it| hasher.update(it.commit.id.as_bytes()));
    finish_with(hasher, installed.chain(sampled))
}

/// Hashes objects, less the values of Secrets.
pub(crate) fn hash_manifests(manifests: &[Manifest]) -> String {
    finish_with(digest::Context::new(&digest::SHA256), manifests)
}

fn finish_with<'a>(mut hasher: digest::Context, manifests: impl IntoIterator<Item = &'a Manifest>) -> String {
    for Manifest { object, .. } in manifests {
        let text =
            if object.is("", "Secret") { without_values(object.clone()).to_string() } else { object.to_string() };
        hasher.update(text.as_bytes());
    }
    hex::encode(hasher.finish())
}

fn without_values(mut secret: Value) -> Value {
    for field in ["data", "stringData"] {
        match secret.get_mut(field) {
            Some(Value::Object(data)) => data.values_mut().for_each(|value| *value = Value::Null),
            Some(other) => *other = Value::Null,
            None => {}
        }
    }
    secret
}
