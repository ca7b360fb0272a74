//! Works out which program of a repository a container runs, and how to build it.

mod dockerfile;
mod go;
mod kopf;
mod rust;

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use orphanproof_harness::kube::object::Object;
use serde_json::Value;

use super::installed::OPERATOR_WORDS;
use super::paths;
use super::repository::Repository;
use dockerfile::Dockerfile;

/// Below this score, a program is taken for a tool that happens to be in the repository.
const LEAST_SCORE: i32 = 20;

#[derive(Clone)]
pub struct Program {
    pub build: Option<Vec<String>>,
    pub entrypoint: Vec<String>,
}

/// A program whose source is in the repository.
struct Candidate {
    /// Its folder or file.
    source: PathBuf,
    /// What its language calls the binary.
    name: String,
    /// Whether its own source starts a controller.
    starts_controller: bool,
    program: Program,
}

pub struct Match {
    pub program: Program,
    pub source: String,
    /// Whether the program has the name that the container runs, or the Dockerfile names its source.
    pub is_certain: bool,
    pub others: Vec<String>,
}

pub struct Programs {
    candidates: Vec<Candidate>,
    dockerfiles: Vec<Dockerfile>,
    install: PathBuf,
}

impl Programs {
    pub fn read(repository: &Repository, install: &Path) -> Self {
        let mut candidates = go::candidates(repository);
        candidates.extend(rust::candidates(repository));
        candidates.extend(kopf::candidate(repository));
        Self { candidates, dockerfiles: dockerfile::all(repository), install: install.to_owned() }
    }

    /// `container` is null if the install has none.
    pub fn for_container(&self, container: &Value) -> Option<Match> {
        let command = paths::file_name(container.text("/command/0"));
        // An entrypoint replaces only the first word, and what follows a shell is no argument of the program.
        if dockerfile::is_launcher(command) {
            return None;
        }
        let image = paths::file_name(container.text("/image")).split([':', '@']).next().unwrap_or_default();
        let dockerfile = self.dockerfile(command, &[image, container.text("/name")]);
        let binary = if command.is_empty() { dockerfile.map_or("", Dockerfile::program) } else { command };
        let mut ranked: Vec<_> =
            self.candidates.iter().map(|c| (self.score(c, binary, image, dockerfile), c)).collect();
        ranked.sort_by_key(|(score, _)| Reverse(*score));
        let (_, best) = ranked.first().filter(|(score, _)| *score >= LEAST_SCORE)?;

        let is_named = best.name == if binary.is_empty() { image } else { binary };
        let is_certain = is_named || dockerfile.is_some_and(|file| file.mentions(&best.source));
        // The only Dockerfile may be that of a debugger or a tool, whose arguments are not the operator's.
        let is_for_it = is_certain || binary == image || paths::has_word(binary, &OPERATOR_WORDS);
        let dockerfile = dockerfile.filter(|_| is_for_it && best.name != "kopf");
        let mut program = best.program.clone();
        if !command.is_empty() {
            program.entrypoint.truncate(1);
        } else if let Some(dockerfile) = dockerfile {
            program.entrypoint.extend(dockerfile.arguments(container.items("/args").is_empty()));
        }
        if let Some(build) = program.build.as_mut().filter(|build| build[0] == "go")
            && let Some(tags) = dockerfile.and_then(Dockerfile::go_tags)
        {
            // The package has to stay last.
            build.insert(build.len() - 1, format!("-tags={tags}"));
        }
        let others = ranked.iter().skip(1).filter(|(_, other)| !paths::is_auxiliary(&other.source));
        Some(Match {
            program,
            source: paths::explicit(&best.source),
            is_certain,
            others: others.map(|(_, other)| paths::explicit(&other.source)).collect(),
        })
    }

    /// The one that most likely makes the container's image.
    fn dockerfile(&self, command: &str, names: &[&str]) -> Option<&Dockerfile> {
        let fitting = self.dockerfiles.iter().filter(|file| command.is_empty() || file.program() == command);
        fitting.min_by_key(|file| {
            let dir = paths::folder(&file.path);
            (
                !names.contains(&file.program()),
                Reverse(paths::shared_depth(dir, &self.install)),
                paths::depth(dir) > 0 && !paths::has_word(&file.path, &OPERATOR_WORDS),
                paths::depth(dir),
                file.path.as_os_str().len(),
                !paths::has_word(file.program(), &OPERATOR_WORDS),
            )
        })
    }

    fn score(&self, candidate: &Candidate, binary: &str, image: &str, dockerfile: Option<&Dockerfile>) -> i32 {
        let Candidate { source, name, .. } = candidate;
        let signs = [
            (50, name == binary),
            (30, dockerfile.is_some_and(|file| file.mentions(source))),
            (30, candidate.starts_controller),
            (25, name == image),
            (20, paths::has_word(name, &OPERATOR_WORDS)),
            (10, paths::shared_depth(source, &self.install) > 0),
            (-60, paths::is_auxiliary(source)),
        ];
        signs.iter().filter(|(_, holds)| *holds).map(|(points, _)| points).sum()
    }
}

fn command<'a>(words: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    words.into_iter().map(str::to_owned).collect()
}
