//! Reads Kubernetes objects from files, as people write them and as kubectl exports them.

use std::path::Path;

use ring::digest;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::{Manifest, folder};
use crate::kube::object::Object;
use crate::suggest::nearest;
use crate::yaml::{self, Content, Dialect, Node, TextError};
use crate::{Error, Result};

/// Reads the objects of a file, or of the YAML and JSON files below a folder, in order of name.
pub fn read_manifests(path: &Path) -> Result<Vec<Manifest>> {
    if !path.is_dir() {
        return read_file(path);
    }
    let mut manifests = Vec::new();
    for file in folder::manifest_files(path)? {
        manifests.extend(read_file(&file)?);
    }
    Ok(manifests)
}

fn read_file(path: &Path) -> Result<Vec<Manifest>> {
    let name = path.display().to_string();
    yaml::read_text(path, yaml::MAX_BYTES)
        .map_err(|error| Error::Input(format!("{name}: cannot read the file: {error}")))?
        .and_then(|text| parse(&text, &name, Dialect::Manifest))
        .map_err(|error| error.in_file(&name))
}

/// Reads what Helm or kustomize printed. `name` stands for the file in messages.
pub(crate) fn parse_rendered(text: &str, name: &str) -> Result<Vec<Manifest>> {
    yaml::check_size(text.len(), yaml::MAX_BYTES)
        .and_then(|()| parse(text, name, Dialect::Generated))
        .map_err(|error| error.in_file(name))
}

fn parse(text: &str, file: &str, dialect: Dialect) -> Result<Vec<Manifest>, TextError> {
    let mut reader = Reader { file, dialect, manifests: Vec::new() };
    yaml::each_document(json_stream_as_list(text).as_deref().unwrap_or(text), dialect, |it| reader.add(&it, None))?;
    Ok(reader.manifests)
}

/// kubectl takes JSON objects one after another, with no `---` between them. In a list they keep their lines.
fn json_stream_as_list(text: &str) -> Option<String> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let (mut objects, mut start) = (Vec::new(), 0);
    while let Some(object) = stream.next() {
        object.ok()?;
        objects.push(&text[start..stream.byte_offset()]);
        start = stream.byte_offset();
    }
    (objects.len() > 1).then(|| format!("[{}]", objects.join(",")))
}

struct Reader<'a> {
    file: &'a str,
    dialect: Dialect,
    manifests: Vec<Manifest>,
}

impl Reader<'_> {
    /// `implied` is the `apiVersion` and `kind` that a typed list leaves out of its items.
    fn add(&mut self, node: &Node, implied: Option<(&str, &str)>) -> Result<(), TextError> {
        match &node.content {
            Content::List(items) => return items.iter().try_for_each(|n| self.add(n, implied)),
            Content::Map(entries) if entries.is_empty() => return Ok(()),
            Content::Map(_) => {}
            Content::Scalar(..) if node.is_null() => return Ok(()),
            Content::Scalar(..) => {
                let cause = format!("expected a Kubernetes object, found {}", node.sort());
                return Err(node.at.error(cause));
            }
        }
        let (api_version, kind) = match implied {
            Some(implied) if node.get("kind").is_none() => implied,
            _ => (text(node, "apiVersion")?, text(node, "kind")?),
        };
        for (key, word) in [("apiVersion", api_version), ("kind", kind)] {
            let allowed = |c: char| c.is_ascii_alphanumeric() || "-./".contains(c);
            if !word.chars().all(allowed) || word.ends_with(['.', '/']) {
                let cause = format!("`{key}` holds a character that cannot be part of it");
                return Err(node.key(key).at.error(cause));
            }
        }
        let has_items = node.entries().iter().any(|entry| *entry.key == *"items");
        if let Some(item_kind) = kind.strip_suffix("List")
            && (has_items || item_kind.is_empty())
        {
            let implied = Some((api_version, item_kind)).filter(|_| !item_kind.is_empty());
            return node.get("items").map_or(Ok(()), |n| self.add(n, implied));
        }
        if api_version.starts_with("kustomize.config.k8s.io/") {
            let cause = "this is a kustomization; install its folder with `kustomize:`";
            return Err(node.at.error(cause));
        }
        let metadata = field(node, "metadata")?;
        let name = self.name(metadata)?;
        if self.dialect == Dialect::Manifest {
            check_strings(metadata)?;
        }
        let mut object = node.to_value();
        object["apiVersion"] = api_version.into();
        object["kind"] = kind.into();
        object["metadata"]["name"] = name.into();
        strip_server_fields(&mut object);
        let origin = format!("{}:{}", self.file, node.at.line);
        self.manifests.push(Manifest { origin, object });
        Ok(())
    }

    /// An object with only `generateName` gets a name here, since scenarios must know it.
    fn name(&self, metadata: &Node) -> Result<String, TextError> {
        if metadata.get("name").is_some() || metadata.get("generateName").is_none() {
            return text(metadata, "name").map(str::to_owned);
        }
        let file = self.file.rsplit('/').next().unwrap_or_default();
        let place = format!("{file}:{}", self.manifests.len());
        let suffix = hex::encode(digest::digest(&digest::SHA256, place.as_bytes()));
        Ok(text(metadata, "generateName")?.to_owned() + &suffix[..5])
    }
}

fn field<'a>(parent: &'a Node, key: &str) -> Result<&'a Node, TextError> {
    parent.get(key).ok_or_else(|| {
        let others = || (parent.entries().iter()).filter(|entry| *entry.key != *key);
        let keys = others().map(|entry| &*entry.key);
        let misspelt = nearest(key, keys.filter(|other| other.len() <= key.len() + 2));
        match others().find(|entry| Some(&*entry.key) == misspelt) {
            Some(entry) => {
                entry.at.error(format_args!("unknown key `{}`; did you mean `{key}`?", entry.key.escape_debug()))
            }
            None => parent.at.error(format_args!("the object has no `{key}`")),
        }
    })
}

fn text<'a>(parent: &'a Node, key: &str) -> Result<&'a str, TextError> {
    let node = field(parent, key)?;
    match node.as_str() {
        Some("") => Err(node.at.error(format_args!("`{key}` is empty"))),
        Some(text) => Ok(text),
        None => Err(not_text(node, key)),
    }
}

fn not_text(node: &Node, key: &str) -> TextError {
    node.at.error(format_args!("`{}` must be text, and reads as {}; put it in quotes", key.escape_debug(), node.sort()))
}

/// The server would refuse these too, but only once a cluster has started, and with no line.
fn check_strings(metadata: &Node) -> Result<(), TextError> {
    let maps = ["labels", "annotations"].map(|key| metadata.get(key));
    let own = metadata.entries().iter().filter(|e| *e.key == *"namespace");
    let mut entries = (maps.into_iter().flatten().flat_map(Node::entries)).chain(own);
    match entries.find(|entry| entry.value.as_str().is_none() && !entry.value.is_null()) {
        Some(entry) => Err(not_text(&entry.value, &entry.key)),
        None => Ok(()),
    }
}

fn strip_server_fields(object: &mut Value) {
    let exported = !object.uid().is_empty() || !object.resource_version().is_empty();
    remove(object, "", &["status"]);
    let filled =
        ["uid", "resourceVersion", "creationTimestamp", "generation", "generateName", "managedFields", "selfLink"];
    remove(object, "/metadata", &filled);
    let last_applied = "kubectl.kubernetes.io/last-applied-configuration";
    remove(object, "/metadata/annotations", &[last_applied]);
    if !exported {
        return;
    }
    // These tell of the object's life in another cluster. An owner that is not here would even
    // make the garbage collector take it.
    let history = ["finalizers", "ownerReferences", "deletionTimestamp", "deletionGracePeriodSeconds"];
    remove(object, "/metadata", &history);
    if object.is("", "Service") && object.text("/spec/clusterIP") != "None" {
        remove(object, "/spec", &["clusterIP", "clusterIPs"]);
    }
}

fn remove(object: &mut Value, pointer: &str, keys: &[&str]) {
    if let Some(Value::Object(map)) = object.pointer_mut(pointer) {
        map.retain(|key, _| !keys.contains(&key.as_str()));
    }
}
