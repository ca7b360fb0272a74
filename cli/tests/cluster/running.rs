//! A run that a test disturbs while it goes on.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, ChildStderr, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use orphanproof_harness::cluster::ClusterOptions;
use orphanproof_harness::progress::Progress;
use orphanproof_harness::tools::{Tool, Tools};

use crate::{Desk, Ran};

pub struct Running<'d> {
    desk: &'d Desk,
    child: Child,
    progress: BufReader<ChildStderr>,
    said: String,
}

impl<'d> Running<'d> {
    pub fn start(desk: &'d Desk, line: &str) -> Self {
        fs::create_dir_all(desk.path("tmp")).unwrap();
        let mut command = desk.command(line);
        command.env("TMPDIR", desk.path("tmp")).stderr(Stdio::piped());
        let mut child = command.stdout(fs::File::create(desk.path("stdout")).unwrap()).spawn().unwrap();
        let progress = BufReader::new(child.stderr.take().unwrap());
        Self { desk, child, progress, said: String::new() }
    }

    /// Reads the progress up to a line with this text.
    pub fn reaches(&mut self, text: &str) {
        while !self.said.contains(text) {
            let ended = self.progress.read_line(&mut self.said).unwrap() == 0;
            assert!(!ended, "the run ended before {text:?}:\n{}\n{}", self.said, self.desk.read("stdout"));
        }
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id().cast_signed()), signal).unwrap();
    }

    /// A file in the cluster's private folder.
    pub fn private(&self, name: &str) -> PathBuf {
        let folders = fs::read_dir(self.desk.path("tmp")).unwrap();
        folders.map(|folder| folder.unwrap().path().join(name)).find(|path| path.exists()).unwrap()
    }

    /// Waits for the end, and checks that no process and no private folder is left.
    pub fn finish(mut self) -> Ran {
        self.progress.read_to_string(&mut self.said).unwrap();
        let code = self.child.wait().unwrap().code();
        let is_tidy = || fs::read_dir(self.desk.path("tmp")).unwrap().count() == 0 && !self.has_processes();
        eventually("the removal of every process and folder", is_tidy);
        Ran { code, out: self.desk.read("stdout"), err: std::mem::take(&mut self.said) }
    }

    /// Whatever a run starts works in the project's folder or in a private one below it.
    fn has_processes(&self) -> bool {
        let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
        let mut folders = processes.filter_map(|process| fs::read_link(process.path().join("cwd")).ok());
        folders.any(|folder| folder.starts_with(self.desk.0.path()))
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        // It has ended already, unless the test has failed.
        let _ = self.child.kill();
    }
}

pub fn eventually(what: &str, holds: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !holds() {
        assert!(Instant::now() < deadline, "{what} did not come");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub fn program(tool: Tool) -> PathBuf {
    let tools = Tools::new(&ClusterOptions::default(), Progress::default()).unwrap();
    tokio::runtime::Runtime::new().unwrap().block_on(tools.path(tool)).unwrap()
}

/// Puts into `bin` a script that starts the real program, which it knows as `$real`.
pub fn wrap(desk: &Desk, tool: Tool, script: &str) {
    let name = format!("bin/{}", tool.program());
    let real = shlex::try_quote(program(tool).to_str().unwrap()).unwrap().into_owned();
    desk.write(&name, format!("#!/bin/sh\nreal={real}\n[ \"$1\" = --version ] && exec \"$real\" \"$@\"\n{script}\n"));
    fs::set_permissions(desk.path(&name), fs::Permissions::from_mode(0o755)).unwrap();
}
