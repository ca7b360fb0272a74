//! The files of a repository, and the Kubernetes objects in them.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use ignore::{DirEntry, WalkBuilder};
use orphanproof_harness::config::read_manifests;
use orphanproof_harness::kube::object::Object;
use orphanproof_harness::yaml::parse_embedded;
use serde_json::Value;

use super::paths;

const DEEPEST: usize = 8;
const LARGEST_FILE: u64 = 32 << 20;
const NOT_SOURCES: [&str; 6] = ["bundle", "node_modules", "orphanproof-out", "target", "vendor", "venv"];

/// Paths are relative to `root`, and in order of depth, then of name.
pub struct Repository {
    pub root: PathBuf,
    pub files: Vec<PathBuf>,
    /// The folders that hold a `Chart.yaml`.
    pub charts: Vec<PathBuf>,
    /// Leaves out the templates of charts.
    pub manifests: Vec<ManifestFile>,
}

/// A file that is parsed only on demand, since a repository may hold a hundred megabytes of old releases.
pub struct ManifestFile {
    pub path: PathBuf,
    /// The kind of each object.
    pub kinds: Vec<String>,
    absolute: PathBuf,
    objects: OnceCell<Vec<Value>>,
}

impl ManifestFile {
    fn scan(root: &Path, path: &Path) -> Option<Self> {
        let absolute = root.join(path);
        let text = read_text(&absolute);
        if !text.contains("apiVersion") || !text.contains("metadata") {
            return None;
        }
        let kinds = text.lines().filter_map(|line| line.strip_prefix("kind:")?.split_whitespace().next());
        let kinds = kinds.map(|kind| kind.trim_matches(['"', '\'']).to_owned()).collect();
        let mut file = Self { path: path.to_owned(), kinds, absolute, objects: OnceCell::new() };
        // JSON, flow style and lists do not show their kinds at the start of a line.
        if file.kinds.is_empty() || file.kinds.iter().any(|kind| kind.ends_with("List")) {
            file.kinds = file.objects().iter().map(|object| object.kind().to_owned()).collect();
        }
        (!file.kinds.is_empty()).then_some(file)
    }

    /// None if the file is a template, a patch or otherwise no manifest.
    pub fn objects(&self) -> &[Value] {
        let read = || read_manifests(&self.absolute).into_iter().flatten().map(|manifest| manifest.object).collect();
        self.objects.get_or_init(read)
    }

    pub fn has(&self, kind: &str) -> bool {
        self.kinds.iter().any(|own| own == kind)
    }

    pub fn has_crd(&self) -> bool {
        self.has("CustomResourceDefinition")
    }

    pub fn has_workload(&self) -> bool {
        self.has("Deployment") || self.has("StatefulSet")
    }

    pub fn folder(&self) -> &Path {
        paths::folder(&self.path)
    }
}

impl Repository {
    /// The `samples` and the files beside them are read wherever they are, since those may be their needs.
    pub fn read(root: &Path, samples: &[PathBuf]) -> Self {
        let files = walk(root);
        let charts = files.iter().filter(|path| path.ends_with("Chart.yaml"));
        let charts: Vec<PathBuf> = charts.map(|path| paths::folder(path).to_owned()).collect();
        let templates: Vec<PathBuf> = charts.iter().map(|chart| chart.join("templates")).collect();
        let own = files.iter().filter(|path| paths::is_data(path) && !templates.iter().any(|t| path.starts_with(t)));
        let beside = samples.iter().flat_map(|sample| {
            let dir = paths::folder(sample);
            names_in(&root.join(dir)).into_iter().map(|name| dir.join(name)).filter(|path| paths::is_data(path))
        });
        let mut seen = BTreeSet::new();
        let all = own.chain(samples).cloned().chain(beside).filter(|path| seen.insert(path.clone()));
        let manifests = all.filter_map(|path| ManifestFile::scan(root, &path)).collect();
        Self { root: root.to_owned(), files, charts, manifests }
    }

    pub fn text(&self, path: &Path) -> String {
        read_text(&self.root.join(path))
    }

    pub fn manifest(&self, path: &Path) -> Option<&ManifestFile> {
        self.manifests.iter().find(|file| file.path == path)
    }
}

/// Empty if the file cannot be read, or is a pipe or a device, which might never end.
pub fn read_text(path: &Path) -> String {
    let is_readable = path.metadata().is_ok_and(|file| file.is_file() && file.len() <= LARGEST_FILE);
    is_readable.then(|| std::fs::read_to_string(path).ok()).flatten().unwrap_or_default()
}

/// Null if the file is not one YAML map or list.
pub fn read_yaml(path: &Path) -> Value {
    parse_embedded(&read_text(path)).unwrap_or_default()
}

/// The files below `root`, relative to it.
///
/// A link to a folder is followed if it leads out of `root`, but not above it, and was not reached through a link.
pub fn walk(root: &Path) -> Vec<PathBuf> {
    let real_root = root.canonicalize().unwrap_or_default();
    let is_wanted = move |entry: &DirEntry| {
        let real = |path: &Path| path.canonicalize().unwrap_or_default();
        let (path, name) = (entry.path(), paths::file_name(entry.path()));
        let leads_out = || {
            let target = real(path);
            !target.starts_with(&real_root)
                && !real_root.starts_with(target)
                && real(paths::folder(path)).starts_with(&real_root)
        };
        is_shown(name)
            && (!path.is_dir() || (!NOT_SOURCES.contains(&name) && (!entry.path_is_symlink() || leads_out())))
    };
    // Git's rules do not apply, since generated CRDs and a chart's dependencies are often ignored.
    let mut walk = WalkBuilder::new(root);
    walk.standard_filters(false).follow_links(true).max_depth(Some(DEEPEST + 1)).filter_entry(is_wanted);
    let files = walk.build().flatten().filter(|entry| entry.path().is_file());
    let mut files = Vec::from_iter(files.filter_map(|entry| Some(entry.path().strip_prefix(root).ok()?.to_owned())));
    files.sort_by_cached_key(|path| (paths::depth(path), path.clone()));
    files
}

fn is_shown(name: &str) -> bool {
    name.starts_with(|first| first != '.') || name == ".helmignore"
}

fn names_in(dir: &Path) -> BTreeSet<String> {
    let names = dir.read_dir().into_iter().flatten().flatten().filter_map(|entry| entry.file_name().into_string().ok());
    names.filter(|name| is_shown(name)).collect()
}
