//! `init`: a first configuration, from what a repository holds.

pub mod installed;
mod process;
mod repository;

use std::io::Write;
use std::path::Path;

use orphanproof_harness::config::{Config, HelmChart, InstallStep, read_manifests};
use orphanproof_harness::object::Object;
use orphanproof_harness::{Context, Error, Result};
use serde_json::Value;

use crate::args::DEFAULT_CONFIG;
use crate::exit::Exit;
use crate::{inert, print, words};
use installed::Workload;
use process::Process;
use repository::{Repository, Sample, Step};

pub async fn init(dir: &Path, only_print: bool) -> Result<Exit> {
    let file = dir.join(DEFAULT_CONFIG);
    if !dir.is_dir() {
        return Err(Error::Input(format!("{} is not a folder", dir.display())));
    }
    if !only_print && file.symlink_metadata().is_ok() {
        return Err(Error::Input(format!(
            "{} exists, and init never overwrites; `init --print` shows what it would write",
            file.display()
        )));
    }
    let root = dir.canonicalize().context(format_args!("cannot read {}", dir.display()))?;
    let repository = Repository::read(&root);
    let (steps, objects) = find_install(&repository).await?;
    let samples = repository.samples(&objects);
    if samples.is_empty() {
        return Err(no_sample(&objects));
    }
    let workloads = installed::workloads(&objects);
    let is_manager =
        |w: &&Workload| ["manager", "operator", "controller"].iter().any(|word| w.object.name().contains(word));
    let controller = workloads.iter().find(is_manager).or(workloads.first());
    let process = process::guess(&repository, controller.map_or(&Value::Null, Workload::container));

    let text = format!(
        "# How orphanproof installs this operator, and what it deletes. \
         `orphanproof schema` lists every key.\n{}{}{}{}",
        operator(&repository, &steps),
        controllers(controller, process.as_ref()),
        sample_lines(&samples),
        settings(process.as_ref())
    );
    Config::from_text(&text, &file)?;
    if only_print {
        return print::document(text).map(|()| Exit::Success);
    }
    let created = std::fs::File::create_new(&file);
    created
        .and_then(|mut new| new.write_all(text.as_bytes()))
        .context(format_args!("cannot write {}", file.display()))?;

    let mut next = "orphanproof run".to_owned();
    if dir != Path::new(".") {
        next = format!("{next} {}", words::flag("-f", &file.display().to_string()));
    }
    let samples = words::count(samples.len(), "sample");
    print::out(inert::line(&format!("Wrote {}, with {samples}.", file.display())));
    if process.is_none() {
        print::out("To use the local cluster, add the `run:` command that starts the controller.");
        next += " --cluster kind";
    }
    print::out(inert::line(&format!("Next: {next}")));
    Ok(Exit::Success)
}

async fn find_install(repository: &Repository) -> Result<(Vec<Step>, Vec<Value>)> {
    let mut steps = repository.install();
    if steps.is_empty() {
        return Err(Error::Input(format!(
            "found no install in {}: no config/default, no Helm chart, \
             and no manifest with a CRD or a Deployment",
            repository.root.display()
        )));
    }
    let mut objects = Vec::new();
    for step in &steps {
        objects.extend(render(&repository.root, step).await?);
    }
    if let Some(crds) = repository.crds().filter(|_| !objects.iter().any(Object::is_crd)) {
        objects.extend(render(&repository.root, &crds).await?);
        steps.insert(0, crds);
    }
    Ok((steps, objects))
}

async fn render(root: &Path, step: &Step) -> Result<Vec<Value>> {
    let step = match step {
        Step::Manifests(paths) => {
            let read = paths.iter().map(|path| read_manifests(&root.join(path)));
            InstallStep::Manifests(read.collect::<Result<Vec<_>>>()?.concat())
        }
        Step::Kustomize(dir) => InstallStep::Kustomize(root.join(dir)),
        Step::Helm(dir) => InstallStep::Helm(chart(root, dir)),
    };
    installed::objects(step, root).await
}

fn chart(root: &Path, dir: &Path) -> HelmChart {
    let name = installed::chart_name(&root.join(dir)).unwrap_or_else(|| "operator".to_owned());
    let mut chart = HelmChart::default();
    chart.chart = root.join(dir).display().to_string();
    chart.release = name.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    chart.namespace = format!("{}-system", chart.release);
    chart
}

fn no_sample(objects: &[Value]) -> Error {
    let crds = objects.iter().filter(|object| object.is_crd());
    let kinds: Vec<&str> = crds.map(|crd| crd.text("/spec/names/kind")).collect();
    Error::Input(match kinds.as_slice() {
        [] => "the install defines no custom kind, so init cannot tell what to delete; \
               name an owner with `orphanproof run --sample`"
            .to_owned(),
        kinds => format!(
            "found no sample: put one {} in a file of its own under samples/, and run init again",
            kinds.join(" or ")
        ),
    })
}

/// A YAML string, quoted unless it is sure to be read as itself.
fn scalar(text: &str) -> String {
    let plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./=".contains(c))
        && (text.starts_with(char::is_alphabetic) || text.starts_with("--") || text.starts_with("./"))
        && !["true", "false", "null"].contains(&&*text.to_lowercase());
    if plain { text.to_owned() } else { Value::from(text).to_string() }
}

fn paths(paths: &[impl AsRef<Path>]) -> String {
    let paths = paths.iter().map(|path| scalar(&path.as_ref().to_string_lossy()));
    format!("[{}]", words::all_of(paths))
}

fn operator(repository: &Repository, steps: &[Step]) -> String {
    let root = &repository.root;
    let of_chart = steps.iter().rev().find_map(|step| match step {
        Step::Helm(dir) => installed::chart_name(&root.join(dir)),
        _ => None,
    });
    let of_folder = root.file_name().map(|name| name.to_string_lossy().into_owned());
    let name = installed::top_level(&root.join("PROJECT"), "projectName").or(of_chart);
    let name = name.or(of_folder).unwrap_or_else(|| "operator".to_owned());
    let steps = steps.iter().map(|step| match step {
        Step::Manifests(files) => format!("    - manifests: {}\n", paths(files)),
        Step::Kustomize(dir) => format!("    - kustomize: {}\n", scalar(&dir.to_string_lossy())),
        Step::Helm(dir) => {
            let (chart, path) = (chart(root, dir), format!("./{}", dir.display()));
            let [path, release, namespace] = [&path, &chart.release, &chart.namespace].map(|t| scalar(t));
            format!("    - helm: {{chart: {path}, release: {release}, namespace: {namespace}}}\n")
        }
    });
    format!("operator:\n  name: {}\n  install:\n{}", scalar(&name), steps.collect::<String>())
}

fn controllers(workload: Option<&Workload>, process: Option<&Process>) -> String {
    let (mut text, mut lines) = (String::new(), Vec::new());
    if let Some(workload) = workload {
        let image = scalar(workload.container().text("/image"));
        text = format!("  # For kind and k3s, images that you built here:\n  # images: [{image}]\n");
        lines.push(format!("{}: {}", workload.key, scalar(&workload.name)));
    }
    match process {
        Some(process) => {
            lines.push("run: # on the local cluster, this process stands in for the image".to_owned());
            lines.extend(process.command.iter().map(|word| format!("  - {}", scalar(word))));
        }
        None if lines.is_empty() => return text,
        None => lines.push("# run: [./bin/manager] # the local cluster needs this".to_owned()),
    }
    format!("{text}  controllers:\n    - {}\n", lines.join("\n      "))
}

fn sample_lines(samples: &[Sample]) -> String {
    let lines = samples.iter().map(|sample| {
        let owner = format!("  - owner: {}\n", scalar(&sample.owner.to_string_lossy()));
        match sample.needs.as_slice() {
            [] => owner,
            needs => format!("{owner}    needs: {} # these must survive\n", paths(needs)),
        }
    });
    format!("samples: # each is created, and deleted in many ways\n{}", lines.collect::<String>())
}

fn settings(process: Option<&Process>) -> String {
    let timeouts = match process {
        Some(process) if process.compiles => "timeouts: {startup: 10m} # the first start compiles the controller\n",
        _ => "",
    };
    format!(
        "{timeouts}# What stays on purpose:\n# retain:\n\
         #   - {{kind: PersistentVolumeClaim, name: \"data-*\", reason: Data outlives its owner.}}\n"
    )
}
