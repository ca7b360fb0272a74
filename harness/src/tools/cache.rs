//! The folders in which downloaded programs are kept.
//!
//! A package's folder appears by one rename, so it is either whole or absent.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use crate::progress::Progress;
use crate::{Context, Error, Result};

/// The place of one version of one package.
pub(super) struct Entry<'a> {
    pub cache: &'a Path,
    pub platform: &'a str,
    pub package: &'a str,
    pub version: &'a str,
}

impl Entry<'_> {
    pub fn folder(&self) -> PathBuf {
        self.cache.join(self.platform).join(format!("{}-{}", self.package, self.version))
    }

    fn cannot_write(&self) -> String {
        format!("cannot write to the cache {} (ORPHANPROOF_CACHE moves it)", self.cache.display())
    }

    /// A file with no name, so that an interrupted download leaves nothing behind.
    pub fn scratch_file(&self) -> Result<File> {
        tempfile::tempfile_in(self.cache).context(self.cannot_write())
    }

    /// Returns the folder that holds `programs`. Unless another run has made it, `fill` puts them into an empty one.
    pub fn install(
        &self,
        programs: &[&str],
        progress: &Progress,
        fill: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<PathBuf> {
        let (target, step) = (self.folder(), self.cannot_write());
        fs::create_dir_all(self.cache.join(self.platform)).context(&step)?;
        let _lock = self.lock(progress).context(&step)?;
        let missing_from = |dir: &Path| programs.iter().find(|name| !is_executable(&dir.join(name)));
        if missing_from(&target).is_none() {
            return Ok(target);
        }
        let staging = target.with_added_extension("partial");
        remove(&staging).and_then(|()| fs::create_dir(&staging)).context(&step)?;
        fill(&staging).inspect_err(|_| _ = remove(&staging))?;
        if let Some(name) = missing_from(&staging) {
            return Err(Error::Environment(format!("{} {} does not hold {name}", self.package, self.version)));
        }
        remove(&target).and_then(|()| fs::rename(&staging, &target)).context(&step)?;
        Ok(target)
    }

    fn lock(&self, progress: &Progress) -> io::Result<File> {
        let file = File::create(self.folder().with_added_extension("lock"))?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                progress.step(format!("waiting for another download of {}", self.package));
                file.lock()?;
            }
            Err(TryLockError::Error(cause)) => return Err(cause),
        }
        Ok(file)
    }
}

fn remove(dir: &Path) -> io::Result<()> {
    match fs::remove_dir_all(dir) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other,
    }
}

pub(super) fn is_executable(path: &Path) -> bool {
    which::which(path).is_ok()
}

pub(super) fn write_program(mut content: impl Read, target: &Path) -> io::Result<()> {
    let file = File::options().write(true).create_new(true).mode(0o755).open(target)?;
    let mut writer = io::BufWriter::with_capacity(1 << 20, file);
    io::copy(&mut content, &mut writer)?;
    writer.into_inner()?.sync_all()
}

/// Takes `programs` out of one folder of a tar archive.
pub(super) fn extract(tar: impl Read, folder: &str, programs: &[&str], into: &Path) -> io::Result<()> {
    let mut wanted = programs.to_vec();
    for entry in tar::Archive::new(tar).entries()? {
        let entry = entry?;
        let path = entry.path()?.into_owned();
        let position = wanted.iter().position(|name| path == Path::new(folder).join(name));
        let Some(position) = position.filter(|_| entry.header().entry_type().is_file()) else {
            continue;
        };
        write_program(entry, &into.join(wanted.swap_remove(position)))?;
        if wanted.is_empty() {
            break;
        }
    }
    Ok(())
}
