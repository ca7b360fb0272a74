//! The text of the configuration.

use std::path::PathBuf;

use super::controllers::{Controller, Controllers};
use super::install::{Install, Step};
use super::note::Note;
use super::paths;
use super::samples::{Sample, Samples};
use super::stubs::Stub;
use super::yaml::{Lines, list, scalar};
use crate::words;

/// How many other candidates of one sort are listed.
const MOST_OTHERS: usize = 8;

#[derive(Clone)]
pub struct Document {
    pub name: String,
    /// About the file as a whole.
    pub notes: Vec<Note>,
    pub install: Install,
    pub other_installs: Vec<Step>,
    pub controllers: Controllers,
    pub stubs: Vec<Stub>,
    pub samples: Samples,
}

impl Document {
    pub fn all_notes(&self) -> impl Iterator<Item = &Note> {
        let parts = [&self.notes, &self.install.notes, &self.controllers.notes, &self.samples.notes];
        parts.into_iter().chain(self.samples.chosen.iter().map(|sample| &sample.notes)).flatten()
    }

    pub fn text(&self) -> String {
        let mut out = Lines::default();
        out.comment(
            0,
            "How orphanproof installs this operator, and what it deletes. `orphanproof schema` lists every key.",
        );
        self.notes.iter().for_each(|note| out.comment(0, note));
        self.write_prerequisites(&mut out);
        self.write_stubs(&mut out);
        out.line(0, "operator:");
        out.line(2, format_args!("name: {}", scalar(&self.name)));
        self.write_install(&mut out);
        self.write_controllers(&mut out);
        self.write_samples(&mut out);
        out.comment(0, "What stays on purpose:");
        out.disabled(0, "retain:");
        out.disabled(0, "  - {kind: PersistentVolumeClaim, name: \"data-*\", reason: Data outlives its owner.}");
        out.0
    }

    fn write_prerequisites(&self, out: &mut Lines) {
        let of_samples = self.samples.chosen.iter().flat_map(|sample| &sample.namespaces).map(String::as_str);
        let namespaces = words::distinct(self.install.missing_namespaces().into_iter().chain(of_samples));
        if !namespaces.is_empty() {
            out.line(0, "prerequisites: # the install or a sample uses these, and nothing creates them");
            namespaces.iter().for_each(|name| out.line(2, format_args!("- namespace: {}", scalar(name))));
        }
    }

    fn write_stubs(&self, out: &mut Lines) {
        if !self.stubs.is_empty() {
            out.comment(0, Note::Guess("The install has no CRD for these kinds, so check their scopes.".to_owned()));
            out.line(0, "standIns:");
            out.line(2, "kinds:");
        }
        for Stub { api_version, kind, plural } in &self.stubs {
            // Nothing that the operator asks for tells the scope.
            let scope = if kind.starts_with("Cluster") { "Cluster" } else { "Namespaced" };
            let [api_version, kind, plural] = [api_version, kind, plural].map(|text| scalar(text));
            out.line(
                4,
                format_args!("- {{apiVersion: {api_version}, kind: {kind}, plural: {plural}, scope: {scope}}}"),
            );
        }
    }

    fn write_install(&self, out: &mut Lines) {
        self.install.notes.iter().for_each(|note| out.comment(2, note));
        out.line(2, "install:");
        self.install.steps().for_each(|own| out.line(4, step(own)));
        if !self.other_installs.is_empty() {
            out.comment(4, "Other candidates:");
            self.other_installs.iter().take(MOST_OTHERS).for_each(|other| out.disabled(4, step(other)));
        }
    }

    fn write_controllers(&self, out: &mut Lines) {
        let Controllers { all, images, other_programs, notes } = &self.controllers;
        if !images.is_empty() {
            out.comment(
                2,
                "With no `entrypoint`, or on kind or k3s, the image is pulled, unless you build it and list it here:",
            );
            out.disabled(2, format_args!("images: {}", list(images)));
        }
        notes.iter().for_each(|note| out.comment(2, note));
        if !all.is_empty() {
            out.line(2, "controllers:");
            all.iter().flat_map(controller).for_each(|line| out.line(4, line));
        }
        if !other_programs.is_empty() {
            out.comment(4, format_args!("Other programs: {}", words::some_of(other_programs, MOST_OTHERS)));
        }
    }

    fn write_samples(&self, out: &mut Lines) {
        let Samples { chosen, others, notes } = &self.samples;
        notes.iter().for_each(|note| out.comment(0, note));
        out.line(
            0,
            if chosen.is_empty() { "samples: []" } else { "samples: # each is created, and deleted in many ways" },
        );
        for own in chosen {
            own.notes.iter().for_each(|note| out.comment(2, note));
            sample(own).for_each(|line| out.line(2, line));
        }
        if !others.is_empty() {
            out.comment(2, "Other candidates:");
        }
        for other in others.iter().take(2 * MOST_OTHERS) {
            let objection = other.objection.as_ref().map(|cause| format!(" # {}", cause.replace('\n', " ")));
            let mut lines = sample(other);
            out.disabled(2, lines.next().unwrap_or_default() + &objection.unwrap_or_default());
            lines.for_each(|line| out.disabled(2, line));
        }
    }
}

fn files(all: &[PathBuf]) -> String {
    list(all.iter().map(|path| paths::shown(path)))
}

/// The lines of one item of a list.
fn item(fields: impl IntoIterator<Item = Option<String>>) -> impl Iterator<Item = String> {
    let fields = fields.into_iter().flatten().enumerate();
    fields.map(|(index, field)| format!("{} {field}", if index == 0 { '-' } else { ' ' }))
}

fn step(step: &Step) -> String {
    match step {
        Step::Manifests(all) => format!("- manifests: {}", files(all)),
        Step::Kustomize(dir) => format!("- kustomize: {}", scalar(&paths::shown(dir))),
        Step::Helm(chart) => {
            let set = words::all_of(chart.set.iter().map(|(key, value)| format!("{}: {value}", scalar(key))));
            let fields = [
                Some(format!("chart: {}", scalar(&paths::explicit(&chart.dir)))),
                Some(format!("release: {}", scalar(&chart.release))),
                Some(format!("namespace: {}", scalar(&chart.namespace))),
                (!chart.values.is_empty()).then(|| format!("values: {}", files(&chart.values))),
                (!set.is_empty()).then(|| format!("set: {{{set}}}")),
            ];
            format!("- helm: {{{}}}", words::all_of(fields.into_iter().flatten()))
        }
    }
}

fn controller(controller: &Controller) -> impl Iterator<Item = String> {
    let program = controller.program.as_ref();
    item([
        controller.workload.as_ref().map(|(key, name)| format!("{key}: {}", scalar(name))),
        controller.container.as_ref().map(|name| format!("container: {}", scalar(name))),
        program.and_then(|program| program.build.as_ref()).map(|build| format!("build: {}", list(build))),
        program.map(|program| format!("entrypoint: {} # stands in for the image's program", list(&program.entrypoint))),
    ])
}

fn sample(sample: &Sample) -> impl Iterator<Item = String> {
    let file = scalar(&paths::shown(&sample.file));
    let owner = match sample.is_alone {
        true => format!("owner: {file}"),
        false => format!("owner: {{file: {file}, kind: {}, name: {}}}", scalar(&sample.kind), scalar(&sample.name)),
    };
    let namespace = sample.namespace.as_ref().map(|namespace| format!("namespace: {}", scalar(namespace)));
    item([Some(owner), namespace, (!sample.needs.is_empty()).then(|| format!("needs: {}", files(&sample.needs)))])
}
