//! Lays a Pod's files over this machine's, as arguments of bubblewrap.
//!
//! A mount needs a place to go, and the machine's folders must get no new entry. So a folder that lacks such a place is
//! replaced by a tmpfs, in which each of its entries is mounted again.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

#[derive(Clone, PartialEq)]
enum Mount {
    /// What the machine has at this path.
    Machine {
        writable: bool,
    },
    /// A tmpfs, with the entries that the machine has at this path.
    Rebuilt {
        writable: bool,
    },
    /// A file or folder that belongs to the Pod.
    Pod(PathBuf),
    Empty,
    Proc,
    Dev,
}

/// A Pod's view of the file system. The machine's files are read-only, unless [`Mounts::keep`] says otherwise.
pub(crate) struct Mounts(BTreeMap<PathBuf, Mount>);

impl Mounts {
    pub fn new() -> Self {
        let root = [("/", Mount::Rebuilt { writable: false }), ("/proc", Mount::Proc), ("/dev", Mount::Dev)];
        Self(root.map(|(path, mount)| (path.into(), mount)).into())
    }

    /// Shows the Pod's file or folder `source` at `path`.
    pub fn add(&mut self, path: impl AsRef<Path>, source: impl Into<PathBuf>) {
        self.0.insert(resolved(path.as_ref()), Mount::Pod(source.into()));
    }

    /// Shows a folder of the machine as empty.
    pub fn hide(&mut self, path: &Path) {
        if path.is_dir() {
            self.0.insert(resolved(path), Mount::Empty);
        }
    }

    /// Shows a path of the machine although one of the Pod's folders lies over it, such as `/tmp`.
    pub fn keep(&mut self, path: &Path, writable: bool) {
        let Ok(real) = path.canonicalize() else { return };
        for path in [path, &real] {
            // All of the topmost folder, since a program needs the files beside it.
            if let Some((above, Mount::Pod(_))) = self.above(path)
                && let Some(top) = path.ancestors().find(|folder| folder.parent() == Some(above))
            {
                self.0.entry(top.to_owned()).or_insert(Mount::Machine { writable: false });
            }
        }
        if writable && real.parent().is_some() && !matches!(self.0.get(&real), Some(Mount::Pod(_))) {
            self.0.insert(real, Mount::Machine { writable });
        }
    }

    /// Lets the Pod create entries in a folder of the machine. They go with the Pod, and the others stay read-only.
    pub fn allow_new_entries(&mut self, folder: &Path) {
        if let Ok(real) = folder.canonicalize()
            && matches!(self.0.get(&real), None | Some(Mount::Machine { .. }))
        {
            self.0.insert(real, Mount::Rebuilt { writable: false });
        }
    }

    /// Like [`Mounts::keep`], for the one file that a path leads to.
    pub fn keep_file(&mut self, path: &Path) {
        self.0.extend(path.canonicalize().map(|real| (real, Mount::Machine { writable: false })));
    }

    /// The nearest mount above a path.
    fn above<'p>(&self, path: &'p Path) -> Option<(&'p Path, Mount)> {
        path.ancestors().skip(1).find_map(|folder| Some((folder, self.0.get(folder)?.clone())))
    }

    fn make_places(&mut self) {
        for (path, mount) in self.0.clone() {
            let is_folder =
                |path: &Path| path.symlink_metadata().ok().filter(|it| !it.is_symlink()).map(|it| it.is_dir());
            if let Mount::Pod(source) = mount
                && let Some((_, Mount::Machine { writable } | Mount::Rebuilt { writable })) = self.above(&path)
                && is_folder(&path) != Some(source.is_dir())
                && let Some(folder) = path.ancestors().skip(1).find(|folder| folder.is_dir())
            {
                self.0.insert(folder.to_owned(), Mount::Rebuilt { writable });
            }
        }
        for (folder, mount) in self.0.clone() {
            let Mount::Rebuilt { writable } = mount else { continue };
            for entry in folder.read_dir().into_iter().flatten().flatten() {
                self.0.entry(entry.path()).or_insert(Mount::Machine { writable });
            }
        }
    }

    /// A folder comes before what is in it.
    pub fn arguments(mut self) -> Vec<OsString> {
        self.make_places();
        let mut arguments = Vec::new();
        for (path, mount) in self.0 {
            let (flag, source) = match mount {
                Mount::Machine { .. } if let Ok(target) = path.read_link() => ("--symlink", Some(target)),
                // An entry may have gone since its folder was read.
                Mount::Machine { writable: true } => ("--bind-try", Some(path.clone())),
                Mount::Machine { writable: false } => ("--ro-bind-try", Some(path.clone())),
                Mount::Pod(source) => ("--bind", Some(source)),
                // bubblewrap begins with a tmpfs there.
                Mount::Rebuilt { .. } if path.parent().is_none() => continue,
                Mount::Rebuilt { .. } | Mount::Empty => ("--tmpfs", None),
                Mount::Proc => ("--proc", None),
                Mount::Dev => ("--dev", None),
            };
            arguments.extend([flag.into()].into_iter().chain(source.map(OsString::from)).chain([path.into()]));
        }
        arguments
    }
}

/// An absolute path with no link above its last part. `/var/run`, for one, leads to `/run`.
fn resolved(path: &Path) -> PathBuf {
    let path = Path::new("/").join(path);
    let real = |above: &Path| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?));
    let mut folders = path.ancestors().filter(|above| above.is_dir());
    folders.find_map(real).unwrap_or_else(|| path.clone()).components().collect()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// The arguments for what lies below `dir`, with `dir` left out of them.
    fn below(dir: &Path, mounts: Mounts) -> String {
        let all = mounts.arguments().join(" ".as_ref()).into_string().unwrap();
        let dir = dir.to_str().unwrap();
        let own: Vec<_> = all.split("--").filter(|mount| mount.contains(dir)).map(str::trim).collect();
        own.join(", ").replace(dir, "")
    }

    fn machine(folders: &[&str]) -> (tempfile::TempDir, PathBuf) {
        let dir = tempfile::tempdir().unwrap();
        folders.iter().for_each(|folder| fs::create_dir_all(dir.path().join(folder)).unwrap());
        let real = dir.path().canonicalize().unwrap();
        (dir, real)
    }

    #[test]
    fn a_folder_is_rebuilt_only_if_it_lacks_the_place() {
        let (_guard, dir) = machine(&["etc/ssl", "opt/there", "volume"]);
        std::os::unix::fs::symlink("etc", dir.join("link")).unwrap();
        let mut mounts = Mounts::new();
        mounts.add(dir.join("link/demo/config"), dir.join("volume"));
        mounts.add(dir.join("opt/there"), dir.join("volume"));
        let expected =
            "tmpfs /etc, bind /volume /etc/demo/config, ro-bind-try /etc/ssl /etc/ssl, bind /volume /opt/there";
        assert_eq!(below(&dir, mounts), expected);
    }

    #[test]
    fn a_project_below_a_volume_stays_in_sight() {
        let (_guard, dir) = machine(&["tmp/work/project", "tmp/other", "volume"]);
        let mut mounts = Mounts::new();
        mounts.add(dir.join("tmp"), dir.join("volume"));
        mounts.keep(&dir.join("tmp/work/project"), true);
        let expected =
            "bind /volume /tmp, ro-bind-try /tmp/work /tmp/work, bind-try /tmp/work/project /tmp/work/project";
        assert_eq!(below(&dir, mounts), expected);
    }
}
