//! Gets container images with no container engine, and keeps their files in the cache.

pub(crate) mod archive;
mod manifest;
pub(crate) mod mirror;
mod registry;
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

use self::archive::SavedImage;
pub use self::manifest::Defaults;
use self::mirror::Mirrors;
use self::store::Store;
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

impl Image {
    /// Fails if its programs are for another kind of machine. The files of such an image can still be read.
    pub fn check_platform(&self) -> Result<()> {
        let is_own = self.platform == manifest::own_platform();
        is_own.then_some(()).ok_or_else(|| manifest::wrong_platform(std::slice::from_ref(&self.platform)))
    }
}

type Pull = Shared<BoxFuture<'static, Result<Arc<Image>>>>;

/// The images of one run. Each name is looked up once, so all clusters get the same image, or the same failure.
#[derive(Clone)]
pub struct Images {
    cache: Option<PathBuf>,
    pub(crate) mirrors: Mirrors,
    progress: Progress,
    /// By full name.
    pulls: Arc<Mutex<BTreeMap<String, Pull>>>,
}

impl Images {
    pub(crate) fn new(cache: Option<PathBuf>, mirrors: Mirrors, progress: Progress) -> Self {
        Self { cache, mirrors, progress, pulls: Arc::default() }
    }

    /// Pulls an image, unless the cache has it. `name` is written as in a Pod, or with `oci://` before it.
    pub async fn pull(&self, name: &str) -> Result<Arc<Image>> {
        let (reference, mirrors) = (parse(name)?, self.mirrors.clone());
        self.once(name, move |store| registry::pull(reference, &mirrors, store)).await
    }

    /// Makes a saved image the one that [`Images::pull`] returns for `name`.
    pub(crate) async fn add(&self, name: &str, saved: SavedImage) -> Result<Arc<Image>> {
        self.once(name, move |store| saved.unpack(store)).await
    }

    async fn once(&self, name: &str, get: impl FnOnce(&Store) -> Result<Image> + Send + 'static) -> Result<Arc<Image>> {
        let cache = self.cache.as_ref().context("there is no home folder to keep images in: set ORPHANPROOF_CACHE")?;
        let store = Store { dir: cache.join("images"), title: name.to_owned(), progress: self.progress.clone() };
        let start = || {
            let step = format!("cannot get the image {name}");
            let (sender, receiver) = tokio::sync::oneshot::channel();
            // On a thread of its own, the pull outlasts the Pod that asked first, and Ctrl-C does not wait for it.
            std::thread::spawn(move || sender.send(get(&store)));
            let image = receiver.map(move |image| match image.context(&step)? {
                Ok(image) => Ok(Arc::new(image)),
                Err(Error::Input(cause)) => Err(Error::Input(format!("{step}: {cause}"))),
                Err(cause) => Err(cause).context(step),
            });
            image.boxed().shared()
        };
        let pull = self.pulls.lock().entry(parse(name)?.whole()).or_insert_with(start).clone();
        pull.await
    }
}

fn parse(name: &str) -> Result<Reference> {
    name.strip_prefix("oci://").unwrap_or(name).parse().map_err(|cause| {
        Error::Input(format!("{name:?} is not the name of an image ({cause}); write it as REGISTRY/REPOSITORY:TAG"))
    })
}
