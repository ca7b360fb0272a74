//! Finds an operator's install and samples among the files of its repository.

use std::path::{Path, PathBuf};

use orphanproof_harness::config::read_manifests;
use orphanproof_harness::object::Object;
use serde_json::Value;

use crate::words;

const DEEPEST: usize = 6;
const NOT_SOURCES: [&str; 7] = ["bundle", "node_modules", "orphanproof-out", "target", "testdata", "vendor", "venv"];
const KUSTOMIZED: &str = "config/default";

/// Paths are relative to `root`, and in order of depth, then of name.
pub struct Repository {
    pub root: PathBuf,
    pub files: Vec<PathBuf>,
    charts: Vec<PathBuf>,
    manifests: Vec<ManifestFile>,
}

pub struct ManifestFile {
    pub path: PathBuf,
    objects: Vec<Value>,
}

/// A step of the install.
pub enum Step {
    Manifests(Vec<PathBuf>),
    Kustomize(PathBuf),
    Helm(PathBuf),
}

pub struct Sample<'a> {
    pub owner: &'a Path,
    pub needs: Vec<&'a Path>,
}

impl ManifestFile {
    fn has(&self, test: impl Fn(&Value) -> bool) -> bool {
        self.objects.iter().any(test)
    }

    fn is_example(&self) -> bool {
        below(&self.path, &["sample", "example"])
    }

    fn is_shipped(&self) -> bool {
        !self.is_example() && !below(&self.path, &["test", "e2e", "hack", "docs"])
    }
}

fn below(path: &Path, prefixes: &[&str]) -> bool {
    let mut folders = path.parent().into_iter().flatten();
    folders.any(|name| prefixes.iter().any(|p| name.to_string_lossy().starts_with(p)))
}

fn defines(crd: &Value, object: &Value) -> bool {
    crd.is_crd() && object.is(crd.text("/spec/group"), crd.text("/spec/names/kind"))
}

impl Repository {
    pub fn read(root: &Path) -> Self {
        let mut files = Vec::new();
        walk(root, Path::new(""), &mut files);
        files.sort_by_key(|path| (path.components().count(), path.clone()));
        let charts = files.iter().filter(|path| path.ends_with("Chart.yaml"));
        let charts: Vec<&Path> = charts.filter_map(|path| path.parent()).collect();
        let is_own = |chart: &&Path| {
            !charts.iter().any(|other| other != chart && chart.starts_with(other.join("charts")))
                && !below(&chart.join("Chart.yaml"), &["sample", "example", "test"])
        };
        let in_chart = |path: &Path| {
            let mut parts = charts.iter().flat_map(|c| ["templates", "crds"].map(|p| c.join(p)));
            parts.any(|part| path.starts_with(part))
        };
        // Most YAML in a repository is no manifest, so what cannot be read as one is passed over.
        let manifests = files.iter().filter_map(|path| {
            let is_yaml = path.extension().is_some_and(|e| e == "yaml" || e == "yml" || e == "json");
            let read = (is_yaml && !in_chart(path)).then(|| read_manifests(&root.join(path)))?;
            let objects: Vec<Value> = read.ok()?.into_iter().map(|m| m.object).collect();
            let path = path.clone();
            (!objects.is_empty()).then_some(ManifestFile { path, objects })
        });
        Self {
            root: root.to_owned(),
            manifests: manifests.collect(),
            charts: charts.iter().copied().filter(is_own).map(Path::to_owned).collect(),
            files,
        }
    }

    pub fn has(&self, path: &str) -> bool {
        self.root.join(path).is_file()
    }

    pub fn install(&self) -> Vec<Step> {
        if self.has(&format!("{KUSTOMIZED}/kustomization.yaml")) {
            return vec![Step::Kustomize(KUSTOMIZED.into())];
        }
        let only_crds = |chart: &&PathBuf| {
            let name = chart.file_name().unwrap_or_default().to_string_lossy();
            name.ends_with("crds") || name.ends_with("crd")
        };
        let (crds, others): (Vec<_>, Vec<_>) = self.charts.iter().partition(only_crds);
        if let Some(chart) = others.first() {
            let charts = crds.first().into_iter().chain([chart]);
            return charts.map(|&chart| Step::Helm(chart.clone())).collect();
        }
        self.plain(|_| true).into_iter().collect()
    }

    /// For a chart that leaves its CRDs to the user.
    pub fn crds(&self) -> Option<Step> {
        self.plain(|file| file.objects.iter().all(Object::is_crd))
    }

    /// The manifests in the top-level folders that hold a CRD or a workload.
    fn plain(&self, wanted: impl Fn(&ManifestFile) -> bool) -> Option<Step> {
        let top = |file: &ManifestFile| {
            let first = file.path.parent().and_then(|dir| dir.iter().next());
            first.map(PathBuf::from)
        };
        let all = || self.manifests.iter().flat_map(|file| &file.objects);
        let crds: Vec<&Value> = all().filter(|object| object.is_crd()).collect();
        let is_core = |object: &Value| object.is_crd() || object.is("apps", "Deployment");
        let shipped = self.manifests.iter().filter(|file| {
            let is_sample = !file.has(is_core) && file.has(|object| crds.iter().any(|crd| defines(crd, object)));
            file.is_shipped() && !is_sample && wanted(file)
        });
        let shipped: Vec<&ManifestFile> = shipped.collect();
        let homes = shipped.iter().filter(|file| file.has(is_core));
        let homes = words::distinct(homes.map(|file| top(file)));

        // A repository often ships the same objects twice, apart and in one file.
        let (mut seen, mut files) = (Vec::new(), Vec::new());
        for file in shipped.into_iter().filter(|file| homes.contains(&top(file))) {
            if !file.has(|object| seen.contains(&object.reference())) {
                seen.extend(file.objects.iter().map(Object::reference));
                files.push(file.path.clone());
            }
        }
        let is_whole = |dir: &PathBuf| {
            let is_data = |path: &&PathBuf| path.extension().is_some_and(|e| e != "md");
            let within = self.files.iter().filter(|path| path.starts_with(dir));
            within.filter(is_data).all(|path| files.contains(path))
        };
        let paths = files.iter().map(|file| {
            let mut parts = file.iter();
            let folder = parts.next().filter(|_| parts.next().is_some());
            folder.map(PathBuf::from).filter(is_whole).unwrap_or(file.clone())
        });
        (!files.is_empty()).then(|| Step::Manifests(words::distinct(paths)))
    }

    /// One for each kind that the install defines and the repository has an example of.
    pub fn samples(&self, installed: &[Value]) -> Vec<Sample<'_>> {
        let singles = self.manifests.iter().filter(|file| file.objects.len() == 1);
        let mut singles: Vec<&ManifestFile> = singles.collect();
        singles.sort_by_key(|file| (!below(&file.path, &["sample"]), !file.is_example()));
        let samples = installed.iter().filter_map(|crd| {
            let owner = singles.iter().find(|file| defines(crd, &file.objects[0]))?;
            let needs = self.manifests.iter().filter(|file| {
                let is_needed = |object: &Value| {
                    mentions(&owner.objects[0]["spec"], object.name())
                        && !installed.iter().any(|o| o.kind() == object.kind() && o.name() == object.name())
                };
                file.path != owner.path && file.path.parent() == owner.path.parent() && file.has(is_needed)
            });
            Some(Sample { owner: &owner.path, needs: needs.map(|file| file.path.as_path()).collect() })
        });
        samples.collect()
    }
}

fn mentions(value: &Value, name: &str) -> bool {
    match value {
        Value::String(text) => text == name,
        Value::Array(items) => items.iter().any(|item| mentions(item, name)),
        Value::Object(fields) => fields.values().any(|field| mentions(field, name)),
        _ => false,
    }
}

/// Follows no link, so it stays in the repository and ends.
fn walk(root: &Path, dir: &Path, files: &mut Vec<PathBuf>) {
    for entry in root.join(dir).read_dir().into_iter().flatten().flatten() {
        let (Ok(name), Ok(kind)) = (entry.file_name().into_string(), entry.file_type()) else {
            continue;
        };
        if name.starts_with('.') || NOT_SOURCES.contains(&&*name) {
            continue;
        }
        if kind.is_file() {
            files.push(dir.join(name));
        } else if kind.is_dir() && dir.components().count() < DEEPEST {
            walk(root, &dir.join(name), files);
        }
    }
}
