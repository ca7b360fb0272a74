//! The folder in which runs keep programs and images. Each entry appears by one rename, so it is whole or absent.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;

use super::write::remove;
use crate::progress::Progress;
use crate::{Context, Result};

pub(crate) fn locate() -> Result<PathBuf> {
    let given = std::env::var_os("ORPHANPROOF_CACHE").filter(|dir| !dir.is_empty()).map(PathBuf::from);
    let usual = || Some(etcetera::choose_base_strategy().ok()?.cache_dir().join("orphanproof"));
    let dir = given.or_else(usual).context("there is no home folder to keep downloads in: set ORPHANPROOF_CACHE")?;
    std::path::absolute(&dir).context(cannot_write(&dir))
}

pub(crate) fn cannot_write(dir: &Path) -> String {
    format!("cannot write to the cache {} (ORPHANPROOF_CACHE moves it)", dir.display())
}

/// A file with no name, so that an interrupted download leaves nothing behind.
pub(crate) fn scratch_file(dir: &Path) -> Result<File> {
    tempfile::tempfile_in(dir).context(cannot_write(dir))
}

/// Makes the folder `entry`, unless it `is_whole` once no other run is at work on it. `fill` gets an empty folder.
pub(crate) fn fill_once(
    entry: &Path,
    title: &str,
    progress: &Progress,
    is_whole: impl Fn(&Path) -> bool,
    fill: impl FnOnce(&Path) -> Result<()>,
) -> Result<()> {
    let dir = entry.parent().unwrap_or(entry);
    let step = cannot_write(dir);
    let lock =
        fs::create_dir_all(dir).and_then(|()| File::create(entry.with_added_extension("lock"))).context(&step)?;
    if lock.try_lock().is_err() {
        progress.step(format!("waiting for another download of {title}"));
        lock.lock().context(&step)?;
    }
    if is_whole(entry) {
        return Ok(());
    }
    let partial = entry.with_added_extension("partial");
    remove(&partial).and_then(|()| fs::create_dir(&partial)).context(&step)?;
    fill(&partial).inspect_err(|_| _ = remove(&partial))?;
    remove(entry).and_then(|()| fs::rename(&partial, entry)).context(&step)
}
