//! Pairs the install's workloads with the programs that can stand in for their images.

use orphanproof_harness::kube::object::Object;
use serde_json::Value;

use super::install::Install;
use super::installed::{Workload, workloads};
use super::note::Note;
use super::program::{Match, Program, Programs};
use super::repository::Repository;
use crate::words;

#[derive(Clone, Default)]
pub struct Controllers {
    /// The operator comes first.
    pub all: Vec<Controller>,
    pub images: Vec<String>,
    pub other_programs: Vec<String>,
    pub notes: Vec<Note>,
}

#[derive(Clone)]
pub struct Controller {
    /// The key, and `namespace/name`.
    pub workload: Option<(&'static str, String)>,
    pub container: Option<String>,
    pub program: Option<Program>,
}

impl Controllers {
    pub fn has_entrypoint(&self) -> bool {
        self.all.first().is_some_and(|controller| controller.program.is_some())
    }

    /// The same workloads, run from their images.
    pub fn without_programs(&self) -> Self {
        let all = self.all.iter().map(|controller| Controller { program: None, ..controller.clone() });
        let guess = "The repository's program did not start, so the image runs. That may be of another commit.";
        Self { all: all.collect(), notes: vec![Note::Guess(guess.to_owned())], ..self.clone() }
    }

    fn add(&mut self, workload: Option<Workload>, mut program: Option<Program>) {
        if let Some(program) = &mut program {
            let mut earlier = self.all.iter().filter_map(|controller| controller.program.as_ref());
            program.build.take_if(|build| earlier.any(|other| other.build.as_ref() == Some(build)));
        }
        let image = workload.map(|workload| workload.container().text("/image").to_owned());
        self.images = words::distinct(self.images.drain(..).chain(image));
        self.all.push(Controller {
            workload: workload.map(|workload| (workload.key(), workload.qualified_name())),
            container: workload.and_then(Workload::container_to_name).map(str::to_owned),
            program,
        });
    }
}

pub fn find(repository: &Repository, install: &Install) -> Controllers {
    let programs = Programs::read(repository, install.step.path());
    let workloads = workloads(&install.objects);
    let operator = workloads.first().copied();
    let container = operator.map_or(&Value::Null, Workload::container);
    let mut controllers = Controllers::default();
    let Some(Match { program, source, is_certain, others }) = programs.for_container(container) else {
        controllers.notes.push(without_program(operator.is_some()));
        operator.into_iter().for_each(|workload| controllers.add(Some(workload), None));
        return controllers;
    };
    if !is_certain {
        let guess = format!("Nothing ties a program to the image, and {source} looks most like it.");
        controllers.notes.push(Note::Guess(guess));
    }
    if operator.is_none() {
        let guess = "init saw no Deployment in the install. Without one the program runs as cluster-admin, \
                     and a permission that its cleanup lacks goes unnoticed.";
        controllers.notes.push(Note::Guess(guess.to_owned()));
    }
    controllers.other_programs = others;
    controllers.add(operator, Some(program));

    // Webhooks and certificate controllers often have workloads of their own.
    for &workload in workloads.iter().skip(1) {
        let own = workload.container();
        let is_same = own["image"] == container["image"] && own["command"][0] == container["command"][0];
        match programs.for_container(own).filter(|found| is_same || (found.is_certain && found.source != source)) {
            Some(found) => {
                controllers.other_programs.retain(|other| *other != found.source);
                controllers.add(Some(workload), Some(found.program));
            }
            None => controllers.notes.push(Note::Guess(format!(
                "init found no program for {}, so it does not run on the local cluster.",
                workload.qualified_name()
            ))),
        }
    }
    controllers
}

fn without_program(has_workload: bool) -> Note {
    if has_workload {
        let guess = "init found no Go, Rust or kopf program that can stand in for the image, so the image runs. To test \
                     this commit, build the image and list it under `images`, or give the controller an `entrypoint`.";
        return Note::Guess(guess.to_owned());
    }
    let todo = "init found neither a Deployment nor a program. Add the operator's workload to `install`, or add \
                `controllers: [{entrypoint: [./bin/manager]}]`.";
    Note::Todo(todo.to_owned())
}
