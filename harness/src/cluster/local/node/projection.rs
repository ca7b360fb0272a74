//! Changes the files of a volume under a running process.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::os::write::{make_dir, replace};
use crate::{Context, Result};

/// Content and mode, by path.
pub(super) type Files = BTreeMap<PathBuf, (Vec<u8>, u32)>;

const DATA_LINK: &str = "..data";

/// Fills a volume as a kubelet does: each name is a link through `..data`, and one rename of that changes them all.
pub(super) fn project(dir: &Path, files: &Files) -> Result<()> {
    let version = jiff::Timestamp::now().strftime("..%Y_%m_%d_%H_%M_%S.%N").to_string();
    make_dir(&dir.join(&version))?;
    files.iter().try_for_each(|(path, (content, mode))| replace(&dir.join(&version).join(path), content, *mode))?;
    let switch = || -> io::Result<()> {
        let old = dir.join(DATA_LINK).read_link();
        symlink(&version, dir.join("..data_tmp"))?;
        fs::rename(dir.join("..data_tmp"), dir.join(DATA_LINK))?;
        // Backwards, so that whoever sees `tls.crt` finds its `tls.key`.
        for name in BTreeSet::from_iter(files.keys().filter_map(|path| path.iter().next())).into_iter().rev() {
            if dir.join(name).symlink_metadata().is_err() {
                symlink(Path::new(DATA_LINK).join(name), dir.join(name))?;
            }
        }
        let mut entries = dir.read_dir()?.flatten().map(|entry| entry.path());
        entries
            .try_for_each(|path| if path.is_symlink() && !path.exists() { fs::remove_file(path) } else { Ok(()) })?;
        old.map_or(Ok(()), |old| fs::remove_dir_all(dir.join(old)))
    };
    switch().context(format_args!("cannot write {}", dir.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_volume_changes_by_its_data_link() {
        let dir = tempfile::tempdir().unwrap();
        let write = |files: [(&str, &str); 2]| {
            project(dir.path(), &files.map(|(path, text)| (path.into(), (text.into(), 0o644))).into()).unwrap();
            dir.path().join(DATA_LINK).read_link().unwrap()
        };
        let first = write([("a", "1"), ("deep/b", "2")]);
        assert_eq!(fs::read_to_string(dir.path().join("deep/b")).unwrap(), "2");
        let second = write([("a", "3"), ("c", "4")]);
        assert_ne!(first, second);
        assert_eq!(dir.path().join("a").read_link().unwrap(), Path::new("..data/a"));
        assert_eq!(fs::read_to_string(dir.path().join("a")).unwrap(), "3");
        let names =
            BTreeSet::from_iter(dir.path().read_dir().unwrap().map(|it| PathBuf::from(it.unwrap().file_name())));
        assert_eq!(names, [second, DATA_LINK.into(), "a".into(), "c".into()].into());
    }
}
