//! Tells whether two shards have tested the same install and the same programs.
//!
//! What a chart or a bundle renders may be random, and what a compiler writes depends on the machine and the folder. So
//! what they are made from is hashed.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use ignore::WalkBuilder;
use ignore::types::TypesBuilder;
use ring::digest;

use super::Bundle;
use super::prepare::Renderer;
use super::shell::Shell;
use crate::cluster::Provider;
use crate::config::{Config, HelmChart, InstallStep, Manifest, hash_manifests, read_manifests};
use crate::tools::Tools;
use crate::{Context, Result, yaml};

/// The types of file that programs are made from, as the `ignore` crate names them. Logs and reports are not among them.
const SOURCE_TYPES: [&str; 24] = [
    "c", "cmake", "cpp", "csharp", "csproj", "elixir", "go", "gradle", "groovy", "java", "jinja", "js", "kotlin",
    "lua", "make", "protobuf", "py", "ruby", "rust", "scala", "sh", "toml", "ts", "yaml",
];
const OTHER_SOURCES: &str = "{go.mod,go.sum,pom.xml,package.json,requirements*.txt,*.tmpl,*.tpl,*.gotmpl}";
/// A folder with one of these holds what a build, a package manager or a run has written.
const GENERATED_MARKS: [&str; 4] = ["CACHEDIR.TAG", "pyvenv.cfg", "orphanproof-runs.json", "run.json"];

/// A hash for each part of what is tested that [`Config::hash`] leaves out, by the name that messages give the part.
///
/// The controllers' `build` commands must have run.
pub async fn fingerprint(config: &Config, tools: &Tools, provider: Provider) -> Result<BTreeMap<String, String>> {
    let releases = || [&config.operator].into_iter().chain(&config.previous);
    let shell = Shell::new(tools.clone(), config, None)?;
    let renderer = Renderer::new(&shell, false);
    let (mut parts, mut commands) = (Parts::default(), Vec::new());
    for step in releases().flat_map(|release| &release.install).chain(&config.prerequisites) {
        match step {
            InstallStep::Manifests(_) => {}
            InstallStep::Kustomize(folder) => parts.add_objects("kustomizations", &renderer.kustomize(folder).await?),
            InstallStep::Helm(chart) => {
                let scratch = shell.scratch()?;
                let source = renderer.fetch(chart, scratch.path()).await?;
                parts.add_chart(chart, &source).context(format_args!("cannot read the chart {}", chart.chart))?;
            }
            InstallStep::Bundle(step) => {
                parts.add_objects("bundles", &Bundle::open(&step.path, tools).await?.all_manifests())
            }
            InstallStep::Command { install, .. } => commands.push((install, false)),
        }
    }
    // Otherwise the program is an image, whose digest a run records.
    for controller in releases().flat_map(|release| &release.controllers).filter(|_| provider == Provider::Local) {
        commands.extend(controller.command().map(|command| (command, controller.build.is_some())));
    }
    for (words, is_built) in &commands {
        parts.add_programs(&config.dir, words, *is_built).context("cannot read the operator's program")?;
    }
    if !commands.is_empty() {
        parts.add_sources(&config.dir).context("cannot read the operator's source files")?;
    }
    Ok(parts.0.into_iter().map(|(part, hash)| (part.to_owned(), hex::encode(hash.finish()))).collect())
}

#[derive(Default)]
struct Parts(BTreeMap<&'static str, digest::Context>);

impl Parts {
    fn add(&mut self, part: &'static str, content: &[u8]) {
        let hash = self.0.entry(part).or_insert_with(|| digest::Context::new(&digest::SHA256));
        hash.update(&content.len().to_le_bytes());
        hash.update(content);
    }

    fn add_objects(&mut self, part: &'static str, manifests: &[Manifest]) {
        self.add(part, hash_manifests(manifests).as_bytes());
    }

    /// A checkout on another machine may have other line endings.
    fn add_file(&mut self, part: &'static str, name: &Path, mut content: Vec<u8>) {
        content.retain(|byte| *byte != b'\r');
        self.add(part, name.as_os_str().as_encoded_bytes());
        self.add(part, &content);
    }

    fn add_chart(&mut self, chart: &HelmChart, source: &Path) -> io::Result<()> {
        for file in &chart.values {
            self.add("Helm values", serde_json::to_string(&yaml::read_values(file))?.as_bytes());
        }
        // Git usually ignores the dependencies under `charts/`, and Helm renders them.
        for file in files(WalkBuilder::new(source).standard_filters(false).hidden(true).follow_links(true)) {
            let name = if file == source { Path::new("chart.tgz") } else { file.strip_prefix(source).unwrap_or(&file) };
            self.add_chart_file(name, std::fs::read(&file)?)?;
        }
        Ok(())
    }

    /// An archive and `Chart.lock` both hold the time at which they were made.
    fn add_chart_file(&mut self, name: &Path, content: Vec<u8>) -> io::Result<()> {
        if name.extension().is_some_and(|extension| extension == "tgz") {
            for entry in tar::Archive::new(flate2::read::GzDecoder::new(&content[..])).entries()? {
                let (mut entry, mut content) = (entry?, Vec::new());
                entry.read_to_end(&mut content)?;
                self.add_chart_file(&entry.path()?, content)?;
            }
        } else if !name.ends_with("Chart.lock") {
            self.add_file("charts", name, content);
        }
        Ok(())
    }

    /// Adds the programs and scripts that a command names by path. A binary that `build` has just made is left to
    /// its sources, and an interpreter is the machine's.
    fn add_programs(&mut self, dir: &Path, words: &[String], is_built: bool) -> io::Result<()> {
        let on_path = Vec::from_iter(std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()));
        let types = source_types();
        for (index, file) in words.iter().map(|word| dir.join(word)).enumerate().filter(|(_, file)| file.is_file()) {
            let is_the_machines = file.ancestors().any(|above| above.join("pyvenv.cfg").exists())
                || (!file.starts_with(dir) && on_path.iter().any(|folder| file.parent() == Some(folder)));
            let mut content = Vec::new();
            File::open(&file)?.take(4).read_to_end(&mut content)?;
            let is_binary = [&b"\x7fELF"[..], b"\xcf\xfa\xed\xfe", b"PK\x03\x04"].contains(&&content[..]);
            let is_source = types.matched(&file, false).is_whitelist() && !is_yaml(&file);
            let is_program = index == 0 || is_binary || is_source || content.starts_with(b"#!");
            match is_binary {
                _ if !is_program || is_the_machines => {}
                true if is_built => {}
                true => self.add("programs", &std::fs::read(file)?),
                false => self.add_file("programs", Path::new(""), std::fs::read(file)?),
            }
        }
        Ok(())
    }

    /// Adds the source files of the repository that holds `dir`, or else of `dir`, less those that git ignores.
    fn add_sources(&mut self, dir: &Path) -> io::Result<()> {
        let dir = dir.canonicalize()?;
        let root = dir.ancestors().find(|above| above.join(".git").exists()).unwrap_or(&dir);
        let mut walk = WalkBuilder::new(root);
        // Only the repository's own rules are the same on every machine.
        walk.standard_filters(false).hidden(true).git_ignore(true).require_git(false).types(source_types());
        for file in files(&mut walk) {
            let content = std::fs::read(&file)?;
            let may_have_secrets = is_yaml(&file) && String::from_utf8_lossy(&content).contains("Secret");
            match may_have_secrets.then(|| read_manifests(&file)) {
                Some(Ok(manifests)) => self.add_objects("source files", &manifests),
                _ => self.add_file("source files", file.strip_prefix(root).unwrap_or(&file), content),
            }
        }
        Ok(())
    }
}

fn source_types() -> ignore::types::Types {
    let mut types = TypesBuilder::new();
    types.add_defaults().add("other", OTHER_SOURCES).expect("the name is valid");
    SOURCE_TYPES.into_iter().chain(["other"]).for_each(|name| _ = types.select(name));
    types.build().expect("the types are known")
}

fn is_yaml(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension == "yaml" || extension == "yml")
}

fn files(walk: &mut WalkBuilder) -> Vec<PathBuf> {
    walk.sort_by_file_name(Ord::cmp).filter_entry(|entry| {
        entry.file_name() != "node_modules" && !GENERATED_MARKS.iter().any(|mark| entry.path().join(mark).exists())
    });
    // A folder that this user cannot read is no part of what this user builds.
    walk.build().flatten().map(ignore::DirEntry::into_path).filter(|path| path.is_file()).collect()
}
