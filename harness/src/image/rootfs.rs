//! The files of an image in a folder of this machine, whose links must never lead out of that folder.

use std::collections::HashSet;
use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use tar::EntryType;

use crate::os::write::{is_folder, remove};

/// As in Linux.
const MOST_LINKS: usize = 40;
const WHITEOUT: &str = ".wh.";
/// Hides all that earlier layers put in its folder.
const OPAQUE_WHITEOUT: &str = ".wh..wh..opq";

/// Where `path` leads for a process whose root is `root`. The result is relative, has no link, and need not exist.
pub(crate) fn resolve(root: &Path, path: &Path) -> io::Result<PathBuf> {
    let (mut reached, mut rest) = (PathBuf::new(), path.to_owned());
    let mut links = 0;
    loop {
        let mut parts = rest.components();
        let Some(part) = parts.next() else { return Ok(reached) };
        let mut after = parts.as_path().to_owned();
        match part {
            Component::Normal(name) => match root.join(&reached).join(name).read_link() {
                Ok(_) if links == MOST_LINKS => {
                    return Err(io::Error::other(format!("the links at {} go in a circle", path.display())));
                }
                Ok(target) => (after, links) = (target.join(after), links + 1),
                Err(_) => reached.push(name),
            },
            Component::ParentDir => drop(reached.pop()),
            Component::RootDir => reached.clear(),
            Component::CurDir | Component::Prefix(_) => {}
        }
        rest = after;
    }
}

/// The place of an entry of a layer, which may itself be a link. `None` for the root.
fn place(root: &Path, path: &Path) -> io::Result<Option<PathBuf>> {
    if path.components().any(|part| part == Component::ParentDir) {
        return Err(io::Error::other(format!("the path {path:?} has `..`, which could lead out of the image")));
    }
    let Some((folder, name)) = path.parent().zip(path.file_name()) else { return Ok(None) };
    Ok(Some(root.join(resolve(root, folder)?).join(name)))
}

/// Unpacks a tar archive over the files in `root`. Everything belongs to the user, and no program keeps a setuid bit.
pub(super) fn apply_layer(tar: impl Read, root: &Path) -> io::Result<()> {
    // A whiteout hides only what earlier layers have made.
    let mut own = HashSet::new();
    for entry in tar::Archive::new(tar).entries()? {
        let mut entry = entry?;
        let Some(target) = place(root, &entry.path()?)? else { continue };
        let (folder, name) =
            (target.parent().unwrap_or(root), target.file_name().unwrap_or_default().to_string_lossy());
        fs::create_dir_all(folder)?;
        own.extend(folder.ancestors().map(Path::to_owned));
        if let Some(hidden) = name.strip_prefix(WHITEOUT) {
            match hidden {
                "" | "." | ".." => return Err(io::Error::other(format!("the whiteout {name:?} names no file"))),
                _ if name == OPAQUE_WHITEOUT => remove_earlier(folder, &own)?,
                _ => remove_earlier(&folder.join(hidden), &own)?,
            }
            continue;
        }
        let (kind, mode) = (entry.header().entry_type(), entry.header().mode().unwrap_or_default() & 0o777);
        if !(kind.is_dir() && is_folder(&target)) {
            remove(&target)?;
        }
        match kind {
            EntryType::Link => {
                let original = place(root, &entry.link_name()?.unwrap_or_default())?;
                fs::hard_link(original.ok_or(ErrorKind::InvalidData)?, &target)?;
            }
            EntryType::Symlink => drop(entry.unpack(&target)?),
            EntryType::Directory | EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                entry.unpack(&target)?;
                // Later layers must be able to write there, and the user to remove the cache.
                let least = if is_folder(&target) { 0o700 } else { 0o600 };
                fs::set_permissions(&target, Permissions::from_mode(mode | least))?;
            }
            // Only root can make a device, and a container gets its own.
            _ => continue,
        }
        own.insert(target);
    }
    Ok(())
}

fn remove_earlier(path: &Path, own: &HashSet<PathBuf>) -> io::Result<()> {
    match own.contains(path) {
        false => remove(path),
        true if is_folder(path) => path.read_dir()?.try_for_each(|entry| remove_earlier(&entry?.path(), own)),
        true => Ok(()),
    }
}
