//! What an image runs, by its Dockerfile.

use std::path::{Path, PathBuf};

use super::recipes::logical_lines;
use crate::commands::init::paths;
use crate::commands::init::repository::Repository;

/// One stage of a Dockerfile, since each may be built as an image of its own.
pub struct Dockerfile {
    pub path: PathBuf,
    entrypoint: Vec<String>,
    cmd: Vec<String>,
}

impl Dockerfile {
    /// The last stage comes first, as it is the one that is built by default.
    fn parse(path: &Path, text: &str) -> Vec<Self> {
        let mut stages: Vec<Self> = Vec::new();
        for line in logical_lines(text) {
            let (instruction, rest) = line.trim().split_once(char::is_whitespace).unwrap_or_default();
            let words = || {
                let all: Vec<String> =
                    serde_json::from_str(rest).ok().or_else(|| shlex::split(rest)).unwrap_or_default();
                all.into_iter().skip_while(|word| is_init(paths::file_name(word)) || word == "--").collect()
            };
            match (instruction.to_uppercase().as_str(), stages.first_mut()) {
                ("FROM", _) => {
                    stages.insert(0, Self { path: path.to_owned(), entrypoint: Vec::new(), cmd: Vec::new() })
                }
                ("ENTRYPOINT", Some(stage)) => stage.entrypoint = words(),
                ("CMD", Some(stage)) => stage.cmd = words(),
                _ => {}
            }
        }
        stages
    }

    pub fn program(&self) -> &str {
        self.entrypoint.first().or(self.cmd.first()).map_or("", paths::file_name)
    }

    /// What the image itself passes to its program. A container's `args` replace `CMD`.
    pub fn arguments(&self, with_cmd: bool) -> Vec<String> {
        let all = self.entrypoint.iter().chain(self.cmd.iter().filter(|_| with_cmd)).skip(1);
        let is_literal = !is_launcher(self.program()) && !all.clone().any(|word| word.contains('$'));
        all.filter(|_| is_literal).cloned().collect()
    }
}

fn is_init(program: &str) -> bool {
    ["tini", "dumb-init", "catatonit", "exec"].contains(&program)
}

/// Whether the program only starts another.
pub fn is_launcher(program: &str) -> bool {
    is_init(program) || ["sh", "bash", "env"].contains(&program) || program.ends_with(".sh")
}

pub fn is_dockerfile(path: &Path) -> bool {
    paths::has_word(paths::file_name(path), &["dockerfile", "containerfile"])
}

/// Those that run a program.
pub fn all(repository: &Repository) -> Vec<Dockerfile> {
    let files = repository.files.iter().filter(|path| is_dockerfile(path) && !paths::is_auxiliary(path));
    let parsed = files.flat_map(|path| Dockerfile::parse(path, &repository.text(path)));
    parsed.filter(|file| !file.program().is_empty()).collect()
}
