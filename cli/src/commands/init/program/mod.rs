//! Works out which program of a repository a container runs, and how to build it.

mod dockerfile;
mod go;
mod kopf;
mod recipes;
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
    /// The files that build it, each with the name that it gives the binary.
    builds: Vec<(PathBuf, String)>,
    /// Whether its own source starts a controller.
    starts_controller: bool,
    program: Program,
}

pub struct Match {
    pub program: Program,
    pub source: String,
    /// Whether a build file gives the program the name that the container runs.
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
        let binary = if command.is_empty() { dockerfile.map_or(image, Dockerfile::program) } else { command };
        let mut ranked: Vec<_> =
            self.candidates.iter().map(|c| (self.score(c, binary, image, dockerfile), c)).collect();
        ranked.sort_by_key(|(score, _)| Reverse(*score));
        let (_, best) = ranked.first().filter(|(score, _)| *score >= LEAST_SCORE)?;

        let is_certain = best.name == binary || best.builds.iter().any(|(_, output)| is_named(output, binary));
        // The only Dockerfile may be that of a debugger or a tool, whose arguments are not the operator's.
        let is_for_it = |_: &&Dockerfile| {
            best.name != "kopf" && (is_certain || binary == image || paths::has_word(binary, &OPERATOR_WORDS))
        };
        let mut program = best.program.clone();
        if !command.is_empty() {
            program.entrypoint.truncate(1);
        } else if let Some(dockerfile) = dockerfile.filter(is_for_it) {
            program.entrypoint.extend(dockerfile.arguments(container.items("/args").is_empty()));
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
        let Candidate { source, name, builds, .. } = candidate;
        let in_image = || builds.iter().filter(|(file, _)| dockerfile.is_some_and(|own| own.path == *file));
        let is_usual =
            paths::depth(source) == 0 || source == Path::new("cmd") || paths::has_word(name, &OPERATOR_WORDS);
        let signs = [
            (60, in_image().any(|(_, output)| is_named(output, binary))),
            (30, in_image().next().is_some()),
            (50, builds.iter().any(|(_, output)| is_named(output, binary))),
            (40, name == binary),
            (25, name == image),
            (20, candidate.starts_controller),
            (15, is_usual),
            (5, is_usual && self.candidates.iter().filter(|it| !paths::is_auxiliary(&it.source)).count() == 1),
            (10, paths::shared_depth(source, &self.install) > 0),
            (5, !builds.is_empty()),
            (-60, paths::is_auxiliary(source)),
        ];
        signs.iter().filter(|(_, holds)| *holds).map(|(points, _)| points).sum()
    }
}

/// Whether a build's output is `binary`, perhaps with a platform after it, as in `manager_${ARCH}`.
fn is_named(output: &str, binary: &str) -> bool {
    let is_platform = |rest: &str| ["$", "{", "linux", "amd64"].iter().any(|start| rest[1..].starts_with(start));
    let rest = output.strip_prefix(binary).filter(|_| !binary.is_empty());
    rest.is_some_and(|rest| rest.is_empty() || (rest.starts_with(['-', '_']) && is_platform(rest)))
}

fn command<'a>(words: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    words.into_iter().map(str::to_owned).collect()
}
