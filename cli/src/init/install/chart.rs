//! Finds the values and the namespace with which a Helm chart installs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use orphanproof_harness::Result;
use orphanproof_harness::kube::object::Object;
use serde_json::Value;

use super::render::Scratch;
use super::{Install, Renderer, Step};
use crate::init::installed::{chart_name, workloads};
use crate::init::note::Note;
use crate::init::paths;
use crate::init::repository::{Repository, read_yaml, walk};
use crate::words;

const MOST_VALUES_FILES: usize = 6;
/// Helm's limit of 53, less room for `-system`.
const LONGEST_RELEASE: usize = 46;

#[derive(Clone)]
pub struct Chart {
    pub dir: PathBuf,
    pub release: String,
    pub namespace: String,
    pub values: Vec<PathBuf>,
    pub set: BTreeMap<String, bool>,
}

impl Chart {
    pub fn new(root: &Path, dir: &Path, values: &[PathBuf]) -> Self {
        let name = chart_name(&root.join(dir)).unwrap_or_default();
        let name = Vec::from_iter(paths::words(&name).filter(|word| word.is_ascii())).join("-");
        let name = name[..name.len().min(LONGEST_RELEASE)].trim_end_matches('-');
        let release = if name.is_empty() { "operator" } else { name }.to_owned();
        let namespace = format!("{release}-system");
        Self { dir: dir.to_owned(), release, namespace, values: values.to_vec(), set: BTreeMap::new() }
    }

    pub fn with(&self, switch: &str, value: bool) -> Self {
        let mut chart = self.clone();
        chart.set.insert(switch.to_owned(), value);
        chart
    }

    /// The dotted paths of the values that are true or false, each with its default.
    pub fn switches(&self, root: &Path) -> Vec<(String, bool)> {
        fn collect(value: &Value, path: &str) -> Vec<(String, bool)> {
            let fields = value.as_object().into_iter().flatten();
            let plain = fields.filter(|(key, _)| key.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)));
            let each = plain.flat_map(|(key, field)| match field.as_bool() {
                Some(default) => vec![(format!("{path}{key}"), default)],
                None => collect(field, &format!("{path}{key}.")),
            });
            each.collect()
        }
        collect(&read_yaml(&root.join(&self.dir).join("values.yaml")), "")
    }

    /// Leaves out the dependencies that have not been fetched.
    pub async fn render(&self, renderer: &Renderer) -> Result<Vec<Value>> {
        let dir = renderer.root.join(&self.dir);
        let missing = missing_dependencies(&dir);
        if missing.is_empty() {
            return renderer.objects(&Step::Helm(self.clone())).await;
        }
        let scratch = Scratch::new()?;
        walk(&dir).iter().try_for_each(|file| scratch.copy(&dir.join(file)))?;
        let mut metadata = read_yaml(&dir.join("Chart.yaml"));
        if let Some(all) = metadata["dependencies"].as_array_mut() {
            all.retain(|dependency| !missing.iter().any(|name| dependency["name"] == *name));
        }
        scratch.write(&dir.join("Chart.yaml"), metadata.to_string())?;
        let copy = Step::Helm(Self { dir: scratch.place(&dir), ..self.clone() });
        renderer.objects(&copy).await.map_err(|error| scratch.unmask(error))
    }
}

/// The repository's charts, less those that are part of another.
pub fn folders(repository: &Repository) -> Vec<&Path> {
    let is_subchart = |dir: &Path| repository.charts.iter().any(|other| dir.starts_with(other.join("charts")));
    repository.charts.iter().map(PathBuf::as_path).filter(|dir| !is_subchart(dir)).collect()
}

pub fn is_for_crds(dir: &Path) -> bool {
    paths::has_word(paths::file_name(dir), &["crd", "crds"])
}

pub async fn examine(mut chart: Chart, install: &mut Install, renderer: &Renderer) -> Result<Vec<Value>> {
    let missing = missing_dependencies(&renderer.root.join(&chart.dir));
    if !missing.is_empty() {
        install.is_partial = true;
        install.notes.push(Note::Todo(format!(
            "Run `helm dependency build {}`. Helm refuses the chart until it has {}.",
            words::quoted(&paths::explicit(&chart.dir)),
            words::all_of(missing)
        )));
    }
    let mut objects = render_with_some_values(&mut chart, &mut install.notes, renderer).await?;
    if !objects.iter().any(Object::is_crd) {
        let switches = chart.switches(&renderer.root);
        for (switch, _) in switches.iter().filter(|(switch, is_on)| !is_on && switch.to_lowercase().contains("crd")) {
            let changed = chart.with(switch, true);
            if let Some(more) = changed.render(renderer).await.ok().filter(|all| all.iter().any(Object::is_crd)) {
                (chart, objects) = (changed, more);
                break;
            }
        }
    }
    if let Some(namespace) = expected_namespace(&chart, &objects) {
        chart.namespace = namespace;
        objects = chart.render(renderer).await?;
    }
    install.step = Step::Helm(chart);
    Ok(objects)
}

/// A chart that does not render with its defaults often ships the values that it requires in another file.
async fn render_with_some_values(chart: &mut Chart, notes: &mut Vec<Note>, renderer: &Renderer) -> Result<Vec<Value>> {
    let plain = chart.render(renderer).await;
    if plain.is_ok() || !chart.values.is_empty() {
        return plain;
    }
    let files = walk(&renderer.root.join(&chart.dir)).into_iter().filter(|file| {
        paths::has_extension(file, &["yaml", "yml"])
            && paths::has_word(file, &["values", "ci"])
            && !["values.yaml", "templates", "charts"].iter().any(|part| file.starts_with(part))
    });
    for file in files.take(MOST_VALUES_FILES) {
        let changed = Chart { values: vec![chart.dir.join(&file)], ..chart.clone() };
        if let Ok(objects) = changed.render(renderer).await {
            let guess = format!("The chart does not render with its defaults, and does with {}.", file.display());
            notes.push(Note::Guess(guess));
            *chart = changed;
            return Ok(objects);
        }
    }
    plain
}

/// A namespace that the chart writes to whatever the release's is, and does not create.
fn expected_namespace(chart: &Chart, objects: &[Value]) -> Option<String> {
    let of_workloads = workloads(objects).into_iter().map(|workload| workload.namespace());
    // Roles in Kubernetes' own namespaces say nothing of where the operator belongs.
    let of_others = objects.iter().filter_map(Object::namespace).filter(|n| *n != "default" && !n.starts_with("kube-"));
    let is_created = |name: &str| objects.iter().any(|object| object.is("", "Namespace") && object.name() == name);
    of_workloads.chain(of_others).find(|name| *name != chart.namespace && !is_created(name)).map(str::to_owned)
}

fn missing_dependencies(dir: &Path) -> Vec<String> {
    let present = dir.join("charts").read_dir().into_iter().flatten().flatten();
    let present: Vec<String> = present
        .map(|entry| chart_name(&entry.path()).unwrap_or_else(|| entry.file_name().display().to_string()))
        .collect();
    let is_present = |name: &str| {
        present.iter().any(|own| own == name || (own.ends_with(".tgz") && own.starts_with(&format!("{name}-"))))
    };
    let metadata = read_yaml(&dir.join("Chart.yaml"));
    let names = metadata.items("/dependencies").iter().map(|dependency| dependency.text("/name"));
    words::distinct(names.filter(|name| !is_present(name)).map(str::to_owned))
}
