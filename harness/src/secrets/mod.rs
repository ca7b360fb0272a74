//! Keeps the values of Secrets, and other credentials, out of everything that is written down.
//!
//! [`pieces`] takes each value apart into what an operator may cut out of it. The [`Redactor`] looks for those pieces
//! in a text, and in whatever [`encodings`] can decode from that text. So no combination of a cut and an encoding has
//! to be foreseen.

mod encodings;
mod environment;
mod parts;
mod pieces;
mod redactor;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashSet};

use aho_corasick::AhoCorasick;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::{hmac, rand::SystemRandom};
use serde_json::{Value, json};

use crate::config::{Config, InstallStep};
use crate::kube::object::Object;
use crate::{Context, Result, yaml};
use pieces::{Pieces, Source};
pub(crate) use redactor::CUT_LINE;
pub use redactor::Redactor;

/// Shorter values are words like `true` and `5432`, which occur everywhere by chance.
pub(crate) const SHORTEST: usize = 6;
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Every secret seen in this run, and the key that their hashes are made with.
pub(crate) struct Secrets {
    key: hmac::Key,
    pieces: Pieces,
    /// The names and UIDs of the owners, which are no secret.
    owners: BTreeSet<String>,
    /// The namespaces that the harness has made for them.
    namespaces: BTreeSet<String>,
}

impl Secrets {
    /// Values of fewer than `shortest` bytes are not looked for.
    pub fn new(shortest: usize) -> Result<Self> {
        let key = hmac::Key::generate(hmac::HMAC_SHA256, &SystemRandom::new()).context("cannot make a random key")?;
        Ok(Self { key, pieces: Pieces::new(shortest), owners: BTreeSet::new(), namespaces: BTreeSet::new() })
    }

    pub fn add_owner(&mut self, name_or_uid: &str) {
        self.owners.insert(name_or_uid.to_owned());
    }

    pub fn add_namespace(&mut self, name: &str) {
        self.namespaces.insert(name.to_owned());
    }

    /// Remembers the values of `object`, if it is a Secret.
    pub fn learn(&mut self, object: &Value) {
        if !object.is("", "Secret") || object["type"] == "helm.sh/release.v1" {
            return;
        }
        for field in ["data", "stringData"] {
            for value in object[field].as_object().into_iter().flat_map(|map| map.values()) {
                // A user's file may hold a number here, or plain text under `data`, which the API server then quotes.
                let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                let decoded = (field == "data").then(|| STANDARD.decode(text.replace(['\r', '\n'], "")).ok()).flatten();
                if decoded.as_ref().is_some_and(|bytes| bytes.len() < self.pieces.shortest) {
                    continue;
                }
                self.pieces.add_secret(decoded.as_deref().unwrap_or(text.as_bytes()));
            }
        }
    }

    /// Like [`Secrets::learn`], for an object from the user's files, in which any kind may hold a password.
    pub fn learn_supplied(&mut self, object: &Value) {
        if object.is("", "Secret") {
            self.learn(object);
        } else if !object.is_crd() {
            self.pieces.add_document(object, Source::Manifest);
        }
    }

    /// Remembers the credentials among the user's variables, the Helm values, and the controllers' variables.
    pub fn learn_settings(&mut self, config: &Config) {
        for (name, value) in std::env::vars_os() {
            environment::learn(&mut self.pieces, &name.to_string_lossy(), &value.to_string_lossy());
        }
        let releases = || config.previous.iter().chain([&config.operator]);
        for step in releases().flat_map(|release| &release.install).chain(&config.prerequisites) {
            let InstallStep::Helm(chart) = step else { continue };
            // Helm reports a file that cannot be read.
            let files = chart.values.iter().filter_map(|file| yaml::read_values(file));
            for values in files.flatten().chain([json!(chart.set)]) {
                self.pieces.add_document(&values, Source::Settings);
            }
        }
        for controller in releases().flat_map(|release| &release.controllers) {
            self.pieces.add_document(&json!(controller.env), Source::Settings);
            self.pieces.add_document(&json!([controller.run, controller.entrypoint]), Source::Manifest);
        }
    }

    /// Replaces each value of a Secret with its keyed hash, so that a change still shows. The owners that it names
    /// follow the hash, so that an entry that is left for one of them shows too.
    pub fn hash(&self, object: &mut Value) {
        if !object.is("", "Secret") {
            return;
        }
        let hash = |value: &mut Value| {
            let text = value.as_str().unwrap_or_default();
            let (hash, owners) = (redactor::token(&self.key, text), self.owners_in(text));
            *value = if owners.is_empty() { hash } else { format!("{hash} ({})", owners.join(", ")) }.into();
        };
        for field in ["data", "stringData"] {
            let values = object.get_mut(field).and_then(Value::as_object_mut);
            values.into_iter().flat_map(|map| map.values_mut()).for_each(hash);
        }
        let annotations = object.pointer_mut("/metadata/annotations");
        annotations.and_then(|map| map.get_mut(LAST_APPLIED)).map(hash);
    }

    /// The owners that a Base64 value names, if it is a list or a document. Of a password, not even that is told.
    fn owners_in(&self, encoded: &str) -> Vec<&str> {
        let bytes = STANDARD.decode(encoded).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        if text.trim().contains(['\n', ' ', '"', ',']) { redactor::named_in(&text, &self.owners) } else { Vec::new() }
    }

    /// `public` holds the names in the cluster. A value that is part of one is no secret, and
    /// replacing it would cut the links between objects.
    pub fn redactor(&self, public: &str) -> Result<Redactor> {
        let step = "cannot index the values of Secrets";
        let all = AhoCorasick::new(self.pieces.iter().map(|(piece, _)| piece)).context(step)?;
        let named: HashSet<_> = all.find_overlapping_iter(public).map(|m| m.pattern().as_usize()).collect();
        let secret = self.pieces.iter().enumerate().filter(|(index, _)| !named.contains(index));
        let pieces = secret.map(|(_, piece)| piece).collect();
        Redactor::new(self.key.clone(), pieces, public, &self.owners | &self.namespaces).context(step)
    }
}
