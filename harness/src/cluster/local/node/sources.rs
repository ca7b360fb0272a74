//! Reads the ConfigMaps and Secrets that a Pod refers to, and notices when they change.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::mirror::{Key, Mirror, insist};
use super::pod::Pod;
use crate::kube::object::{Object, ObjectRef};
use crate::{Error, Result};

/// The keys and values of a ConfigMap or a Secret.
pub(super) type Data = BTreeMap<String, Vec<u8>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Source {
    ConfigMap,
    Secret,
}

impl Source {
    pub fn missing(self, name: &str) -> Error {
        Error::Environment(format!(
            "{self:?} {name:?} does not exist; if a user makes it, list it under `prerequisites`"
        ))
    }

    pub fn lacks(self, name: &str, key: &str) -> Error {
        Error::Environment(format!("{self:?} {name:?} has no key {key:?}"))
    }
}

/// Whether a reference may lead nowhere.
pub(super) fn is_optional(reference: &Value) -> bool {
    reference["optional"] == true
}

pub(super) struct Sources<'a> {
    pod: &'a Pod,
    /// What the mirror showed just before each read.
    versions: BTreeMap<(Source, Key), Option<String>>,
}

impl<'a> Sources<'a> {
    pub fn new(pod: &'a Pod) -> Self {
        Self { pod, versions: BTreeMap::new() }
    }

    /// Asks the server, since a mirror may not yet show what was made just before the Pod.
    pub async fn read(&mut self, source: Source, name: &str) -> Option<Data> {
        let key = (self.pod.first.namespace().unwrap_or_default().to_owned(), name.to_owned());
        let version = version_in(self.mirror(source), &key);
        self.versions.entry((source, key)).or_insert(version);
        let reference = ObjectRef { kind: format!("{source:?}"), name: name.to_owned(), ..self.pod.first.reference() };
        let object = insist(|| self.pod.node.api.get(&reference)).await?;
        let entries = |field: &str, encoded: bool| {
            let entries = object[field].as_object().into_iter().flatten();
            entries.map(move |(key, value)| {
                let text = value.text("");
                let decoded = encoded.then(|| BASE64_STANDARD.decode(text).unwrap_or_default());
                (key.clone(), decoded.unwrap_or_else(|| text.into()))
            })
        };
        Some(entries("data", source == Source::Secret).chain(entries("binaryData", true)).collect())
    }

    /// Like [`Sources::read`], but a missing object is an error unless `reference` is optional.
    pub async fn require(&mut self, source: Source, reference: &Value) -> Result<Data> {
        let name = reference.text("/name");
        let data = self.read(source, name).await;
        data.or_else(|| is_optional(reference).then(Data::new)).ok_or_else(|| source.missing(name))
    }

    pub fn forget(&mut self) {
        self.versions.clear();
    }

    /// Waits until something that was read has changed.
    pub async fn outdated(&self) {
        let change_in = |source: Source| {
            self.mirror(source).until(move |mirror| {
                let mut read = self.versions.iter().filter(|((kind, _), _)| *kind == source);
                read.any(|((_, key), seen)| version_in(mirror, key) != *seen).then_some(())
            })
        };
        tokio::select! {
            () = change_in(Source::ConfigMap) => {}
            () = change_in(Source::Secret) => {}
        }
    }

    fn mirror(&self, source: Source) -> &'a Mirror {
        let mirrors = &self.pod.node.mirrors;
        match source {
            Source::ConfigMap => &mirrors.config_maps,
            Source::Secret => &mirrors.secrets,
        }
    }
}

fn version_in(mirror: &Mirror, key: &Key) -> Option<String> {
    mirror.get(key).map(|object| object.resource_version().to_owned())
}
