//! Takes an image from the user's container engine.

use std::time::Duration;

use tokio::process::Command;

use super::store::Store;
use super::{Image, archive};
use crate::os::process::{self, PrivateDir};
use crate::{Context, Error, Result};

const EXPORT_LIMIT: Duration = Duration::from_secs(20 * 60);

/// No registry is asked instead, since it may have a stranger's image under the name of one that the user builds.
pub(super) fn export(name: &str, store: &Store) -> Result<Image> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().context("cannot start")?;
    let docker = |arguments: &[&str]| {
        let ran = runtime.block_on(async { process::run(Command::new("docker").args(arguments), EXPORT_LIMIT).await });
        ran.map_err(|cause| {
            Error::Input(format!(
                "`images` names it, so it comes from the container engine; build it first, or leave it out to have it \
                 pulled: {cause}"
            ))
        })
    };
    if let Some(cached) = store.unpacked(docker(&["image", "inspect", "-f", "{{.Id}}", "--", name])?.trim()) {
        return Ok(cached);
    }
    let dir = PrivateDir::new()?;
    let file = dir.path().join("image.tar");
    docker(&["save", "-o", &file.to_string_lossy(), "--", name])?;
    archive::read(&file)?.first().context("the container engine exported no image")?.unpack(store)
}
