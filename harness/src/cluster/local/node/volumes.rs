//! A container's volumes, as files below a folder that stands for its root.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::path::{Component, Path, PathBuf};

use serde_json::Value;

use super::environment::{Variables, expand};
use super::pod::Pod;
use super::projection::{Files, project};
use super::sources::{Data, Source, Sources, is_optional};
use super::{downward, webhooks};
use crate::cluster::Simulated;
use crate::cluster::local::sandbox::mounts::Mounts;
use crate::image::rootfs;
use crate::kube::object::{Object, ObjectRef};
use crate::os::write::{make_dir, replace};
use crate::{Context, Error, Result};

/// What the node itself puts into volumes.
pub(super) struct Credentials {
    pub token: String,
    pub api_ca_pem: String,
    /// `tls.crt`, `tls.key` and `ca.crt`.
    pub certificate: Data,
}

pub(super) struct Volumes<'a> {
    pub pod: &'a Pod,
    pub container: &'a Value,
    pub root: PathBuf,
    pub credentials: Credentials,
    /// The container's, which a `subPathExpr` may use.
    pub variables: Variables,
    pub sources: Sources<'a>,
    /// By the place of each mount.
    pub written: BTreeMap<PathBuf, Files>,
}

impl Volumes<'_> {
    /// Brings the files up to date. Returns the mounted Secret that most likely holds the webhooks' certificate.
    pub async fn write(&mut self) -> Result<Option<PathBuf>> {
        let (mut wanted, mut cert_dirs) = (BTreeMap::new(), Vec::new());
        for mount in self.container.items("/volumeMounts") {
            let place = below(&self.root, mount.text("/mountPath"))?;
            let volume = volume_of(&self.pod.first, mount.text("/name"));
            let content = self.content(volume, mount).await?;
            let part = below(Path::new(""), &self.part_of(mount))?;
            if let Some((content, mode)) = content.get(&part) {
                replace(&place, content, *mode)?;
                continue;
            }
            make_dir(&place)?;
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
        // Last, so that no link of a volume takes the place of a mount inside it.
        for (place, content) in wanted.iter().filter(|(place, content)| self.written.get(*place) != Some(content)) {
            project(place, content)?;
        }
        self.written = wanted;
        Ok(cert_dirs.into_iter().rev().max_by_key(|(likelihood, _)| *likelihood).map(|(_, dir)| dir))
    }

    /// Some operators write their certificate to a Secret, and wait for it to show in the volume.
    pub async fn keep_fresh(&mut self) -> Infallible {
        loop {
            self.sources.outdated().await;
            self.sources.forget();
            // As under a kubelet, the files stay as they are while a source is missing.
            if let Err(error) = self.write().await {
                tracing::debug!(%error, "the volumes were not refreshed");
            }
        }
    }

    /// Shows the volumes at their real paths, to a container that has its own namespaces.
    pub fn mount(&self, mounts: &mut Mounts) -> Result<()> {
        for mount in self.container.items("/volumeMounts") {
            let (path, volume) = (mount.text("/mountPath"), volume_of(&self.pod.first, mount.text("/name")));
            match shared_folder(self.pod, volume, &self.part_of(mount))? {
                // A `subPath` may name a file that an init container has written.
                Some(shared) if shared.is_file() => mounts.add(path, shared),
                Some(shared) => make_dir(&shared).map(|()| mounts.add(path, shared))?,
                None if is_projected(volume) => mounts.add_read_only(path, below(&self.root, path)?),
                None => mounts.add(path, below(&self.root, path)?),
            }
        }
        Ok(())
    }

    /// The path in its volume that a mount shows.
    fn part_of(&self, mount: &Value) -> String {
        mount.text("/subPath").to_owned() + &expand(mount.text("/subPathExpr"), &self.variables)
    }

    /// The files of a volume. One that is not projected starts empty.
    async fn content(&mut self, volume: &Value, mount: &Value) -> Result<Files> {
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
            let value = |item| downward::value(&self.pod.latest(), self.container, item);
            let items = projection.items("/downwardAPI/items").iter();
            items.map(|item| Ok(entry(item, value(item)?.into()))).collect()
        }
    }

    async fn secret(&mut self, spec: &Value, mount: &Value) -> Result<Vec<Entry>> {
        let name = spec["secretName"].as_str().unwrap_or(spec.text("/name"));
        if let Some(data) = self.sources.read(Source::Secret, name).await {
            if data.get("ca.crt") == self.credentials.certificate.get("ca.crt") {
                self.vouch_for(name).await;
            }
            return select(data, spec, |key| Source::Secret.lacks(name, key));
        }
        // An operator may take any file in the place of another Secret for credentials.
        let speaks_of_one = |text: &str| ["cert", "tls", "webhook"].iter().any(|word| text.contains(word));
        let is_for_a_webhook = match is_optional(spec) {
            // The Pod does not wait for it, and the webhook may not be registered yet.
            true => speaks_of_one(name),
            // If the API server calls the Pod, a Job or an injector would have made it.
            false => {
                webhooks::is_called(&self.pod.node, &self.pod.latest()) && speaks_of_one(&format!("{spec} {mount}"))
            }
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
            self.vouch_for(name).await;
        }
        Ok(entries)
    }

    /// The node has issued the certificate in this Secret, so it also does what a CA injector would.
    async fn vouch_for(&self, secret: &str) {
        let Pod { node, first, .. } = self.pod;
        node.record(Simulated::CertificateIssued, ObjectRef::new("v1", "Secret", first.namespace(), secret));
        webhooks::trust(node, &self.pod.latest()).await;
    }
}

pub(super) fn volume_of<'p>(pod: &'p Value, name: &str) -> &'p Value {
    pod.items("/spec/volumes").iter().find(|volume| volume["name"] == name).unwrap_or(&Value::Null)
}

/// Whether the node writes the volume's files, which a container can then only read.
fn is_projected(volume: &Value) -> bool {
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
fn below(root: &Path, path: &str) -> Result<PathBuf> {
    Path::new(path).components().try_fold(root.to_owned(), |place, part| match part {
        Component::Normal(name) => Ok(place.join(name)),
        Component::RootDir | Component::CurDir => Ok(place),
        Component::ParentDir | Component::Prefix(_) => {
            Err(Error::Input(format!("the volume path {path:?} has `..`, which could lead out of the Pod's folder")))
        }
    })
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
