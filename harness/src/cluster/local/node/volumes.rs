//! A container's volumes, as files below a folder that stands for its root.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use serde_json::Value;

use super::downward;
use super::environment::{Variables, expand};
use super::pod::Pod;
use super::sources::{Data, Source, Sources, is_optional};
use crate::cluster::local::files::{self, Files};
use crate::image::rootfs;
use crate::kube::object::Object;
use crate::{Context, Error, Result};

/// What the node itself puts into volumes.
pub(super) struct Credentials {
    pub token: String,
    pub api_ca_pem: String,
    /// `tls.crt`, `tls.key` and `ca.crt`.
    pub certificate: Data,
    /// Whether the API server calls the Pod, which explains a missing Secret: a Job or an injector would have made it.
    pub serves_webhook: bool,
}

#[derive(Default)]
pub(super) struct Mounted {
    /// The mounted Secret that most likely holds the webhooks' certificate.
    pub cert_dir: Option<PathBuf>,
    /// The Secrets whose certificate the node has issued.
    pub issued: Vec<String>,
}

pub(super) struct Volumes {
    root: PathBuf,
    /// By the place of each mount.
    written: BTreeMap<PathBuf, Files>,
}

impl Volumes {
    pub fn new(root: PathBuf) -> Self {
        Self { root, written: BTreeMap::new() }
    }

    /// Brings the files up to date. A volume of any other type than these is an empty folder.
    pub async fn write(
        &mut self,
        pod: &Value,
        container: &Value,
        variables: &Variables,
        credentials: &Credentials,
        sources: &mut Sources<'_>,
    ) -> Result<Mounted> {
        let mut reader = Reader { pod, container, credentials, sources, issued: Vec::new() };
        let mut wanted = BTreeMap::new();
        let mut cert_dirs = Vec::new();
        for mount in container.items("/volumeMounts") {
            let place = below(&self.root, mount.text("/mountPath"))?;
            let volume = volume_of(pod, mount.text("/name"));
            let content = reader.volume(volume, mount).await?;
            let part = below(Path::new(""), &part_of(mount, variables))?;
            if let Some((content, mode)) = content.get(&part) {
                files::replace(&place, content, *mode)?;
                continue;
            }
            files::make_dir(&place)?;
            // An operator that issues its own certificate ships the Secret empty.
            let awaits_certificate = content.is_empty() && volume.get("secret").is_some();
            if awaits_certificate || content.contains_key(&part.join("tls.key")) {
                let names = format!("{mount} {volume}");
                let likelihood = (names.contains("webhook"), !awaits_certificate);
                cert_dirs.push((likelihood, place.clone()));
            }
            if is_projected(volume) {
                let inner = |(path, file): (PathBuf, _)| Some((path.strip_prefix(&part).ok()?.to_owned(), file));
                wanted.insert(place, Files::from_iter(content.into_iter().filter_map(inner)));
            }
        }
        for (place, content) in wanted.iter().filter(|(place, content)| self.written.get(*place) != Some(content)) {
            files::project(place, content)?;
        }
        self.written = wanted;
        let cert_dir = cert_dirs.into_iter().rev().max_by_key(|(likelihood, _)| *likelihood);
        Ok(Mounted { cert_dir: cert_dir.map(|(_, dir)| dir), issued: reader.issued })
    }
}

pub(super) fn volume_of<'p>(pod: &'p Value, name: &str) -> &'p Value {
    pod.items("/spec/volumes").iter().find(|volume| volume["name"] == name).unwrap_or(&Value::Null)
}

/// The path in its volume that a mount shows.
pub(super) fn part_of(mount: &Value, variables: &Variables) -> String {
    mount.text("/subPath").to_owned() + &expand(mount.text("/subPathExpr"), variables)
}

/// Whether the node writes the volume's files, which a container can then only read.
pub(super) fn is_projected(volume: &Value) -> bool {
    ["configMap", "secret", "projected", "downwardAPI"].iter().any(|kind| volume.get(kind).is_some())
}

/// Where `path` lies in a volume that outlasts its container: an emptyDir is the Pod's, and a claim outlives that too.
pub(super) fn shared_folder(pod: &Pod, volume: &Value, path: &str) -> Result<Option<PathBuf>> {
    let namespace = pod.first.namespace().unwrap_or_default().to_owned();
    let name = match pod.node.mirrors.claims.get(&(namespace, volume.text("/persistentVolumeClaim/claimName").into())) {
        Some(claim) => claim.uid().to_owned(),
        None if volume["emptyDir"].is_object() => format!("{}-{}", pod.first.uid(), volume.text("/name")),
        None => return Ok(None),
    };
    // A container may have put a link there, which must not lead to this machine's files.
    let root = pod.node.dir.join("volumes").join(name);
    let path = rootfs::resolve(&root, &below(Path::new(""), path)?).context("cannot find a path in a volume")?;
    Ok(Some(root.join(path)))
}

/// `path`, taken as relative to `root`, which it must not leave.
pub(super) fn below(root: &Path, path: &str) -> Result<PathBuf> {
    Path::new(path).components().try_fold(root.to_owned(), |place, part| match part {
        Component::Normal(name) => Ok(place.join(name)),
        Component::RootDir | Component::CurDir => Ok(place),
        Component::ParentDir | Component::Prefix(_) => {
            Err(Error::Input(format!("the volume path {path:?} has `..`, which could lead out of the Pod's folder")))
        }
    })
}

struct Reader<'a, 'b> {
    pod: &'a Value,
    container: &'a Value,
    credentials: &'a Credentials,
    sources: &'a mut Sources<'b>,
    issued: Vec<String>,
}

impl Reader<'_, '_> {
    async fn volume(&mut self, volume: &Value, mount: &Value) -> Result<Files> {
        let projections = match volume.get("projected") {
            Some(projected) => projected.items("/sources"),
            None => std::slice::from_ref(volume),
        };
        let mut types = volume.as_object().into_iter().flatten();
        let default_mode = types.find_map(|(_, spec)| spec["defaultMode"].as_u64());
        let mut files = Files::new();
        for projection in projections {
            for (path, content, mode) in self.projection(projection, mount).await? {
                // The files belong to the user, not to a container's group.
                let mode = (mode.or(default_mode).unwrap_or(0o644) & 0o777) as u32 | 0o400;
                files.insert(below(Path::new(""), &path)?, (content, mode));
            }
        }
        Ok(files)
    }

    async fn projection(&mut self, projection: &Value, mount: &Value) -> Result<Vec<Entry>> {
        if let Some(spec) = projection.get("configMap") {
            let name = spec.text("/name");
            // It may not be published yet, and it must fit the server that the process is sent to.
            let data = if name == "kube-root-ca.crt" {
                Data::from([("ca.crt".to_owned(), self.credentials.api_ca_pem.clone().into())])
            } else {
                self.sources.require(Source::ConfigMap, spec).await?
            };
            select(data, spec, |key| Source::ConfigMap.lacks(name, key))
        } else if let Some(spec) = projection.get("secret") {
            self.secret(spec, mount).await
        } else if let Some(spec) = projection.get("serviceAccountToken") {
            Ok(vec![entry(spec, self.credentials.token.clone().into())])
        } else {
            let value = |item| downward::value(self.pod, self.container, item);
            let items = projection.items("/downwardAPI/items").iter();
            items.map(|item| Ok(entry(item, value(item)?.into()))).collect()
        }
    }

    async fn secret(&mut self, spec: &Value, mount: &Value) -> Result<Vec<Entry>> {
        let name = spec["secretName"].as_str().unwrap_or(spec.text("/name"));
        if let Some(data) = self.sources.read(Source::Secret, name).await {
            self.issued
                .extend((data.get("ca.crt") == self.credentials.certificate.get("ca.crt")).then(|| name.to_owned()));
            return select(data, spec, |key| Source::Secret.lacks(name, key));
        }
        // An operator may take any file in the place of another Secret for credentials.
        let speaks_of_one = |text: &str| ["cert", "tls", "webhook"].iter().any(|word| text.contains(word));
        let is_for_a_webhook = match is_optional(spec) {
            // The Pod does not wait for it, and the webhook may not be registered yet.
            true => speaks_of_one(name),
            false => self.credentials.serves_webhook && speaks_of_one(&format!("{spec} {mount}")),
        };
        if !is_for_a_webhook {
            return if is_optional(spec) { Ok(Vec::new()) } else { Err(Source::Secret.missing(name)) };
        }
        let mut data = self.credentials.certificate.clone();
        // Some issuers name the keys otherwise, and the volume renames them.
        for item in spec.items("/items") {
            if let Some(content) = self.credentials.certificate.get(item.text("/path")) {
                data.insert(item.text("/key").to_owned(), content.clone());
            }
        }
        let entries = select(data, spec, |_| Source::Secret.missing(name))?;
        if !entries.is_empty() {
            self.issued.push(name.to_owned());
        }
        Ok(entries)
    }
}

/// Path, content and mode.
type Entry = (String, Vec<u8>, Option<u64>);

fn entry(item: &Value, content: Vec<u8>) -> Entry {
    (item.text("/path").to_owned(), content, item["mode"].as_u64())
}

/// The keys that `spec` lists, or all of them.
fn select(data: Data, spec: &Value, lacks: impl Fn(&str) -> Error) -> Result<Vec<Entry>> {
    let items = spec.items("/items");
    if items.is_empty() {
        return Ok(data.into_iter().map(|(key, content)| (key, content, None)).collect());
    }
    let pick = |item: &Value| match data.get(item.text("/key")) {
        Some(content) => Some(Ok(entry(item, content.clone()))),
        None if is_optional(spec) => None,
        None => Some(Err(lacks(item.text("/key")))),
    };
    items.iter().filter_map(pick).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[rstest::rstest]
    #[case("/etc/config/", Some("/root/etc/config"))]
    #[case("./a..b//c", Some("/root/a..b/c"))]
    #[case("/../outside", None)]
    #[case("a/../../outside", None)]
    fn paths_stay_below_the_root(#[case] path: &str, #[case] expected: Option<&str>) {
        assert_eq!(below(Path::new("/root"), path).ok(), expected.map(PathBuf::from));
    }
}
