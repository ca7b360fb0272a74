//! Gets container images with no container engine, and keeps their files in the cache.

pub(crate) mod archive;
mod engine;
mod manifest;
pub(crate) mod mirror;
pub(crate) mod registry;
pub(crate) mod rootfs;
mod store;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use oci_client::Reference;
use parking_lot::Mutex;
use serde_json::Value;
use tracing::subscriber::{NoSubscriber, with_default};

pub use self::archive::SavedImage;
pub use self::manifest::Defaults;
use self::mirror::Mirrors;
use self::store::Store;
use crate::kube::object::Object;
use crate::progress::Progress;
use crate::{Context, Error, Result};

/// An image whose layers are unpacked.
#[derive(Debug)]
pub struct Image {
    /// The folder of its files. Every run shares it, so nothing may write there.
    pub root: PathBuf,
    /// The digest that its registry gives for its name. An image from an archive has the digest of its configuration.
    pub digest: String,
    pub defaults: Defaults,
    platform: String,
}

type Pull = Shared<BoxFuture<'static, Result<Arc<Image>>>>;

/// Where the configuration says that an image is, in place of its registry.
#[derive(Clone)]
enum Local {
    Engine,
    Saved(SavedImage),
}

/// The images of one run. Each name is looked up once, so all clusters get the same image, or the same failure.
#[derive(Clone)]
pub struct Images {
    cache: Result<PathBuf>,
    pub(crate) mirrors: Mirrors,
    progress: Progress,
    /// By full name, as the next is.
    local: Arc<Mutex<BTreeMap<String, Local>>>,
    /// Each has the name under which it was first wanted.
    pulls: Arc<Mutex<BTreeMap<String, (String, Pull)>>>,
}

impl Images {
    pub(crate) fn new(cache: Result<PathBuf>, mirrors: Mirrors, progress: Progress) -> Self {
        Self { cache, mirrors, progress, local: Arc::default(), pulls: Arc::default() }
    }

    /// Says which images are the container engine's, and which are in files. None is unpacked until it is wanted.
    pub(crate) fn declare(&self, of_engine: &[String], saved: &[SavedImage]) -> Result<()> {
        // The engine takes names that no Pod can have, such as an image's ID.
        let of_engine = of_engine.iter().filter_map(|name| Some((parse(name).ok()?.whole(), Local::Engine)));
        self.local.lock().extend(of_engine);
        for (name, image) in saved.iter().flat_map(|image| image.names.iter().map(move |name| (name, image))) {
            self.local.lock().insert(parse(name)?.whole(), Local::Saved(image.clone()));
        }
        Ok(())
    }

    /// Pulls an image, unless the cache has it. `name` is written as in a Pod, or with `oci://` before it.
    pub async fn pull(&self, name: &str) -> Result<Arc<Image>> {
        let (reference, mirrors) = (parse(name)?, self.mirrors.clone());
        let store =
            Store { dir: self.cache.clone()?.join("images"), title: name.to_owned(), progress: self.progress.clone() };
        let (full_name, local) = (reference.whole(), self.local.lock().get(&reference.whole()).cloned());
        let get = move || {
            let image = match local {
                Some(Local::Engine) => engine::export(&store.title, &store),
                Some(Local::Saved(saved)) => saved.unpack(&store),
                // The client's own log would show its tokens.
                None => with_default(NoSubscriber::new(), || registry::pull(reference, &mirrors, &store)),
            };
            image.map(Arc::new).map_err(|cause| cannot_get(&store.title, cause))
        };
        let start = || {
            let (sender, receiver) = tokio::sync::oneshot::channel();
            // On a thread of its own, the pull outlasts the Pod that asked first, and Ctrl-C does not wait for it.
            std::thread::spawn(move || sender.send(get()));
            (name.to_owned(), receiver.map(|image| image.context("cannot get an image")?).boxed().shared())
        };
        let pull = self.pulls.lock().entry(full_name).or_insert_with(start).1.clone();
        pull.await
    }

    /// The image of a Pod's container, if this machine can run it.
    pub(crate) async fn of_container(&self, container: &Value) -> Result<Arc<Image>> {
        let name = container.text("/image");
        if container["imagePullPolicy"] == "Never" && !self.local.lock().contains_key(&parse(name)?.whole()) {
            let cause = "its `imagePullPolicy` is `Never`, so list it under `operator.images`";
            return Err(cannot_get(name, Error::Input(cause.to_owned())));
        }
        let image = self.pull(name).await?;
        match image.platform == manifest::own_platform() {
            true => Ok(image),
            false => Err(cannot_get(name, manifest::wrong_platform(std::slice::from_ref(&image.platform)))),
        }
    }

    /// The name and digest of each image that the run has had so far.
    pub fn digests(&self) -> Vec<(String, String)> {
        let digest = |(name, pull): &(String, Pull)| Some((name.clone(), pull.peek()?.as_ref().ok()?.digest.clone()));
        self.pulls.lock().values().filter_map(digest).collect()
    }
}

fn cannot_get(name: &str, cause: Error) -> Error {
    let message = format!("cannot get the image {name}: {cause}");
    if let Error::Input(_) = cause { Error::Input(message) } else { Error::Environment(message) }
}

fn parse(name: &str) -> Result<Reference> {
    name.strip_prefix("oci://").unwrap_or(name).parse().map_err(|cause| {
        Error::Input(format!("{name:?} is not the name of an image ({cause}); write it as REGISTRY/REPOSITORY:TAG"))
    })
}
