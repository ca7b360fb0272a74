//! Writing files that a running process may be reading.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::{Context, Result};

/// Puts a file in place by one rename, and makes the folders above it.
pub(super) fn replace(path: &Path, content: &[u8], mode: u32) -> Result<()> {
    let write = || -> io::Result<()> {
        let dir = path.parent().unwrap_or(path);
        fs::create_dir_all(dir)?;
        let mut file = tempfile::NamedTempFile::new_in(dir)?;
        file.write_all(content)?;
        file.as_file().set_permissions(Permissions::from_mode(mode))?;
        Ok(file.into_temp_path().persist(path)?)
    };
    write().context(format_args!("cannot write {}", path.display()))
}

pub(super) fn make_dir(path: &Path) -> Result<()> {
    fs::create_dir_all(path).context(format_args!("cannot make the folder {}", path.display()))
}
