//! Lays a Pod's files over an image's or this machine's, as arguments of bubblewrap.
//!
//! A mount needs a place to go, and the machine's folders must get no new entry. So a folder that lacks such a place is
//! replaced by a tmpfs, in which each of its entries is mounted again.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::ops::Bound::{Excluded, Unbounded};
use std::path::{Path, PathBuf};

use crate::image::rootfs;

/// bubblewrap's own `--dev` puts a user other than root in a second user namespace, where port 443 cannot be bound.
const DEVICES: [&str; 5] = ["full", "null", "random", "urandom", "zero"];
const DESCRIPTORS: [(&str, &str); 4] = [
    ("fd", "/proc/self/fd"),
    ("stdin", "/proc/self/fd/0"),
    ("stdout", "/proc/self/fd/1"),
    ("stderr", "/proc/self/fd/2"),
];

#[derive(Clone, PartialEq)]
enum Mount {
    /// What the machine has at this path. A writable folder lies under an overlay, which takes the writes.
    Machine {
        writable: bool,
    },
    /// A tmpfs, with the entries that the machine has at this path.
    Rebuilt {
        writable: bool,
    },
    /// A file or folder that belongs to the Pod.
    Pod {
        source: PathBuf,
        writable: bool,
    },
    /// The folder of an image, under an overlay that takes the writes.
    Image(PathBuf),
    Empty,
    Proc,
    Device(PathBuf),
    Link(PathBuf),
}

/// A container's view of the file system. Only what it writes to a volume outlasts it.
pub(crate) struct Mounts(BTreeMap<PathBuf, Mount>);

impl Mounts {
    /// Over this machine's files.
    pub fn new() -> Self {
        Self::over(Mount::Rebuilt { writable: false })
    }

    /// Over the files of an image.
    pub fn of_image(root: &Path) -> Self {
        Self::over(Mount::Image(root.to_owned()))
    }

    pub fn empty() -> Self {
        Self::over(Mount::Empty)
    }

    fn over(root: Mount) -> Self {
        let mut mounts = Self([("/".into(), root)].into());
        let (proc, dev) = (mounts.place(Path::new("/proc")), mounts.place(Path::new("/dev")));
        let in_dev = ([("", Mount::Empty), ("shm", Mount::Empty)].into_iter())
            .chain(DEVICES.map(|name| (name, Mount::Device(Path::new("/dev").join(name)))))
            .chain(DESCRIPTORS.map(|(name, target)| (name, Mount::Link(target.into()))));
        mounts.0.extend(in_dev.map(|(name, mount)| (dev.join(name).components().collect(), mount)));
        mounts.0.insert(proc, Mount::Proc);
        mounts
    }

    /// Where a mount at `path` goes. bubblewrap would follow an image's absolute links on this machine.
    fn place(&self, path: &Path) -> PathBuf {
        match &self.0[Path::new("/")] {
            // Links that go in a circle lead nowhere, and bubblewrap says so.
            Mount::Image(root) => Path::new("/").join(rootfs::resolve(root, path).unwrap_or_else(|_| path.to_owned())),
            Mount::Rebuilt { .. } => resolved(path),
            _ => path.to_owned(),
        }
    }

    /// Shows the Pod's file or folder `source` at `path`.
    pub fn add(&mut self, path: impl AsRef<Path>, source: impl Into<PathBuf>) {
        self.0.insert(self.place(path.as_ref()), Mount::Pod { source: source.into(), writable: true });
    }

    pub fn add_read_only(&mut self, path: impl AsRef<Path>, source: impl Into<PathBuf>) {
        self.0.insert(self.place(path.as_ref()), Mount::Pod { source: source.into(), writable: false });
    }

    /// Puts an empty folder in place of one of the machine's.
    pub fn hide(&mut self, folder: &Path) {
        if let Some(real) = self.follow(folder).filter(|real| real.is_dir() && real.parent().is_some()) {
            self.0.insert(real, Mount::Empty);
        }
    }

    /// Shows a path of the machine, read-only, although it lies in a hidden folder or under a volume.
    pub fn keep(&mut self, path: &Path) {
        if let Some(real) = self.follow(path) {
            self.show(real);
        }
    }

    /// Like [`Mounts::keep`], and the container may change a folder for as long as it lives.
    pub fn overlay(&mut self, path: &Path) {
        let Some(real) = self.follow(path) else { return };
        match self.0.get(&real) {
            None | Some(Mount::Machine { .. }) => drop(self.0.insert(real, Mount::Machine { writable: true })),
            // The project is the home itself.
            Some(Mount::Empty) => self.show_entries(&real, true, |name| !name.starts_with('.')),
            Some(_) => {}
        }
    }

    /// Shows each link on the way to `path`, and returns where they lead.
    fn follow(&mut self, path: &Path) -> Option<PathBuf> {
        let is_own = |path: &Path| path.starts_with("/proc") || path.starts_with("/dev");
        // This also fails on a circle of links.
        let real = path.canonicalize().ok().filter(|real| !is_own(path) && !is_own(real))?;
        for (link, target) in path.ancestors().filter_map(|link| Some((link, link.read_link().ok()?))) {
            let folder = link.parent()?.canonicalize().ok()?;
            self.show(folder.join(link.file_name()?));
            self.follow(&folder.join(target));
        }
        Some(real)
    }

    fn show(&mut self, path: PathBuf) {
        let has_it = |above: &Path, volume: &Path| path.strip_prefix(above).is_ok_and(|it| volume.join(it).is_file());
        // A volume's own file wins, such as the token of its ServiceAccount where this machine is a Pod too.
        if !matches!(self.above(&path), Some((above, Mount::Pod { source: volume, .. })) if has_it(above, &volume)) {
            self.0.entry(path).or_insert(Mount::Machine { writable: false });
        }
    }

    fn show_entries(&mut self, folder: &Path, writable: bool, is_shown: impl Fn(&str) -> bool) {
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            if is_shown(&entry.file_name().to_string_lossy())
                && let Mount::Machine { writable: own } =
                    self.0.entry(entry.path()).or_insert(Mount::Machine { writable })
            {
                *own |= writable;
            }
        }
    }

    /// The nearest mount above a path.
    fn above<'p>(&self, path: &'p Path) -> Option<(&'p Path, Mount)> {
        path.ancestors().skip(1).find_map(|folder| Some((folder, self.0.get(folder)?.clone())))
    }

    fn make_places(&mut self) {
        for (path, mount) in self.0.clone() {
            let is_folder =
                |path: &Path| path.symlink_metadata().ok().filter(|it| !it.is_symlink()).map(|it| it.is_dir());
            if let Mount::Pod { source, .. } = mount
                && let Some((_, Mount::Machine { writable } | Mount::Rebuilt { writable })) = self.above(&path)
                && is_folder(&path) != Some(source.is_dir())
                && let Some(folder) = path.ancestors().skip(1).find(|folder| folder.is_dir())
            {
                self.0.insert(folder.to_owned(), Mount::Rebuilt { writable });
            }
        }
        // With no root, Linux refuses an overlay on a folder that has a mount of the machine below it.
        let mount_points = mount_points();
        let mut next = self.0.keys().next().cloned();
        while let Some(folder) = next {
            let holds_mount = || mount_points.iter().any(|point| *point != folder && point.starts_with(&folder));
            if self.0[&folder] == (Mount::Machine { writable: true }) && holds_mount() {
                self.0.insert(folder.clone(), Mount::Rebuilt { writable: true });
            }
            if let Mount::Rebuilt { writable } = self.0[&folder] {
                // In a container, `/` is the home of a user that has no other.
                self.show_entries(&folder, writable, |name| folder.parent().is_some() || !name.starts_with('.'));
            }
            next = self.0.range((Excluded(folder), Unbounded)).next().map(|(path, _)| path.clone());
        }
    }

    /// A folder comes before what is in it.
    pub fn arguments(mut self) -> Vec<OsString> {
        self.make_places();
        let mut arguments = Vec::new();
        for (path, mount) in &self.0 {
            let is_in_sight = matches!(self.above(path), Some((_, Mount::Machine { .. })));
            let (flag, source) = match mount {
                Mount::Machine { writable: false } if is_in_sight => continue,
                Mount::Machine { .. } if let Ok(target) = path.read_link() => ("--symlink", Some(target)),
                Mount::Machine { writable: true } if path.read_dir().is_ok() => {
                    arguments.extend(["--overlay-src".into(), path.into()]);
                    ("--tmp-overlay", None)
                }
                // An entry may have gone since its folder was read.
                Mount::Machine { .. } => ("--ro-bind-try", Some(path.clone())),
                Mount::Pod { source, .. } => ("--bind", Some(source.clone())),
                Mount::Image(root) => {
                    arguments.extend(["--overlay-src".into(), root.into()]);
                    ("--tmp-overlay", None)
                }
                // bubblewrap begins with a tmpfs there.
                Mount::Rebuilt { .. } | Mount::Empty if path.parent().is_none() => continue,
                Mount::Rebuilt { .. } | Mount::Empty => ("--tmpfs", None),
                Mount::Proc => ("--proc", None),
                Mount::Device(source) => ("--dev-bind-try", Some(source.clone())),
                Mount::Link(target) => ("--symlink", Some(target.clone())),
            };
            arguments.extend([flag.into()].into_iter().chain(source.map(OsString::from)).chain([path.into()]));
        }
        // Last, since bubblewrap makes the places of further mounts inside them.
        let read_only = self.0.iter().filter(|(_, mount)| matches!(mount, Mount::Pod { writable: false, .. }));
        arguments.extend(read_only.flat_map(|(path, _)| ["--remount-ro".into(), path.into()]));
        arguments
    }
}

fn mount_points() -> Vec<PathBuf> {
    let table = std::fs::read_to_string("/proc/self/mounts").unwrap_or_default();
    table.lines().filter_map(|line| Some(line.split(' ').nth(1)?.replace("\\040", " ").into())).collect()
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
    fn a_hidden_folder_shows_only_what_is_kept_and_the_links_to_it() {
        let (_guard, dir) = machine(&["home/.docker", "home/env/lib", "home/src/other", "home/src/project/bin"]);
        std::os::unix::fs::symlink("env", dir.join("home/link")).unwrap();
        let mut mounts = Mounts::new();
        mounts.hide(&dir.join("home"));
        for path in ["home", "home/link", "home/env/lib", "home/src/project/bin"] {
            mounts.keep(&dir.join(path));
        }
        mounts.overlay(&dir.join("home/src/project"));
        let expected = "tmpfs /home, ro-bind-try /home/env /home/env, symlink env /home/link, \
                        overlay-src /home/src/project, tmp-overlay /home/src/project";
        assert_eq!(below(&dir, mounts), expected);
    }

    #[test]
    fn a_mount_follows_the_links_of_an_image_inside_it() {
        let (_guard, dir) = machine(&["image/var", "volume"]);
        std::os::unix::fs::symlink("/srv/run", dir.join("image/var/run")).unwrap();
        let mut mounts = Mounts::of_image(&dir.join("image"));
        mounts.add("/var/run/secrets", dir.join("volume"));
        assert_eq!(below(&dir, mounts), "overlay-src /image, bind /volume /srv/run/secrets");
    }

    #[test]
    fn a_project_that_is_the_home_lacks_its_hidden_entries() {
        let (_guard, dir) = machine(&["home/.docker", "home/bin"]);
        let mut mounts = Mounts::new();
        mounts.hide(&dir.join("home"));
        mounts.overlay(&dir.join("home"));
        assert_eq!(below(&dir, mounts), "tmpfs /home, overlay-src /home/bin, tmp-overlay /home/bin");
    }
}
