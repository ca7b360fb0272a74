//! What an image runs, by its Dockerfile.

use std::path::{Path, PathBuf};

use parse_dockerfile::{Command, Instruction};
use regex::Regex;

use crate::init::paths;
use crate::init::repository::Repository;

/// One stage of a Dockerfile, since each may be built as an image of its own.
#[derive(Default)]
pub struct Dockerfile {
    pub path: PathBuf,
    /// That of the whole file, since an earlier stage builds the program.
    text: String,
    entrypoint: Vec<String>,
    cmd: Vec<String>,
}

impl Dockerfile {
    /// The last stage comes first, as it is the one that is built by default.
    fn parse(path: &Path, text: &str) -> Vec<Self> {
        let mut stages: Vec<Self> = Vec::new();
        for instruction in parse_dockerfile::parse_iter(text).into_iter().flatten().map_while(Result::ok) {
            match (instruction, stages.first_mut()) {
                (Instruction::From(_), _) => {
                    stages.insert(0, Self { path: path.to_owned(), text: text.to_owned(), ..Self::default() })
                }
                (Instruction::Entrypoint(it), Some(stage)) => stage.entrypoint = words(&it.arguments),
                (Instruction::Cmd(it), Some(stage)) => stage.cmd = words(&it.arguments),
                _ => {}
            }
        }
        stages
    }

    pub fn program(&self) -> &str {
        self.entrypoint.first().or(self.cmd.first()).map_or("", paths::file_name)
    }

    /// Whether it names a folder such as `cmd/operator`. One such as `cmd` is named whatever it holds.
    pub fn mentions(&self, source: &Path) -> bool {
        paths::depth(source) > 1 && self.text.contains(&paths::shown(source))
    }

    /// The value of `go build -tags`, unless a variable holds it.
    pub fn go_tags(&self) -> Option<&str> {
        let flag = Regex::new(r#"\s-tags[= ]["']?([\w,.]+)["']?\s"#).ok()?;
        Some(flag.captures(&self.text)?.get(1)?.as_str())
    }

    /// What the image itself passes to its program. A container's `args` replace `CMD`.
    pub fn arguments(&self, with_cmd: bool) -> Vec<String> {
        let all = self.entrypoint.iter().chain(self.cmd.iter().filter(|_| with_cmd)).skip(1);
        let is_literal = !is_launcher(self.program()) && !all.clone().any(|word| word.contains('$'));
        all.filter(|_| is_literal).cloned().collect()
    }
}

fn words(command: &Command) -> Vec<String> {
    let all = match command {
        Command::Exec(words) => words.value.iter().map(|word| word.value.to_string()).collect(),
        Command::Shell(line) => shlex::split(&line.value.replace('\r', "").replace("\\\n", " ")).unwrap_or_default(),
        _ => Vec::new(),
    };
    all.into_iter().skip_while(|word| is_init(paths::file_name(word)) || word == "--").collect()
}

fn is_init(program: &str) -> bool {
    ["tini", "dumb-init", "catatonit", "exec"].contains(&program)
}

/// Whether the program only starts another.
pub fn is_launcher(program: &str) -> bool {
    is_init(program) || ["sh", "bash", "env"].contains(&program) || program.ends_with(".sh")
}

/// Those that run a program.
pub fn all(repository: &Repository) -> Vec<Dockerfile> {
    let is_dockerfile = |path: &Path| paths::has_word(paths::file_name(path), &["dockerfile", "containerfile"]);
    let files = repository.files.iter().filter(|path| is_dockerfile(path) && !paths::is_auxiliary(path));
    let parsed = files.flat_map(|path| Dockerfile::parse(path, &repository.text(path)));
    parsed.filter(|file| !file.program().is_empty()).collect()
}
