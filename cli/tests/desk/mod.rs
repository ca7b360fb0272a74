//! Runs the built program in a folder of its own.

#![allow(dead_code, reason = "each test program uses a part of it")]

mod git;
mod image;
mod stand_ins;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use orphanproof_fixtures::Project;
use tempfile::TempDir;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_orphanproof");

/// A folder to run commands in.
pub struct Desk(pub TempDir);

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Desk {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With the reference operator's configuration, install and samples.
    pub fn with_project() -> Self {
        Self::with(Project::default())
    }

    pub fn with(project: Project) -> Self {
        let desk = Self::new();
        let project = Project { command: vec![PROGRAM.into(), "reference-operator".into()], ..project };
        project.write(desk.0.path()).unwrap();
        desk
    }

    /// With the controllers under `entrypoint`, so that a run takes as many clusters as the machine can carry.
    pub fn isolated(project: Project) -> Self {
        let desk = Self::with(project);
        let config = desk.read("orphanproof.yaml");
        // The container's own arguments name the switches.
        let entrypoint = format!("entrypoint: {}", serde_json::json!([PROGRAM]));
        let isolate = |line: &str| match line.trim_start().starts_with("run: ") {
            true => format!("{}{entrypoint}\n", line.split("run: ").next().unwrap()),
            false => format!("{line}\n"),
        };
        desk.write("orphanproof.yaml", String::from_iter(config.lines().map(isolate)));
        desk
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: impl ToString) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text.to_string()).unwrap();
    }

    /// Puts `a named pipe`, `a socket` or `a device` in place of a file.
    pub fn put_special(&self, name: &str, kind: &str) {
        let path = self.path(name);
        self.write(name, "");
        fs::remove_file(&path).unwrap();
        match kind {
            "a named pipe" => assert!(Command::new("mkfifo").arg(path).status().unwrap().success()),
            "a socket" => drop(std::os::unix::net::UnixListener::bind(path).unwrap()),
            _ => std::os::unix::fs::symlink("/dev/zero", path).unwrap(),
        }
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> serde_json::Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(PROGRAM);
        command.args(shlex::split(line).unwrap());
        command.current_dir(self.0.path());
        for name in ["GITHUB_ACTIONS", "CLICOLOR_FORCE", "NO_COLOR"] {
            command.env_remove(name);
        }
        // No test may find the cluster of whoever runs it.
        command.env("KUBECONFIG", self.path("no-kubeconfig"));
        // Nor may it ask their container engine or a public registry for the image of a Job.
        command.env("DOCKER_HOST", format!("unix://{}", self.path("no-engine").display()));
        command.env("ORPHANPROOF_REGISTRY_MIRROR", "http://127.0.0.1:9");
        command.envs(self.path("cache").exists().then(|| ("ORPHANPROOF_CACHE", self.path("cache"))));
        command
    }

    pub fn run(&self, line: &str) -> Ran {
        Ran::of(&mut self.command(line))
    }
}

impl Drop for Desk {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.disable_cleanup(true);
            eprintln!("the evidence is kept in {}", self.0.path().display());
        }
    }
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        Self {
            code: output.status.code(),
            out: String::from_utf8(output.stdout).unwrap(),
            err: String::from_utf8(output.stderr).unwrap(),
        }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}\n{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let said = self.out.contains(text) || self.err.contains(text);
        assert!(said, "no {text:?} in:\n{}\n{}", self.out, self.err);
        self
    }
}

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}
