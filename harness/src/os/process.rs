//! Child processes that cannot outlive the harness.
//!
//! A destructor does not run on SIGKILL, and a parent-death signal does not reach grandchildren.
//! So cleanup is left to a shell that waits on a pipe, which the kernel closes however we end.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::process::{Child, Command};

use crate::{Context, Error, Result};

/// A shell script that runs when this value is dropped or the harness dies.
#[derive(Debug)]
pub struct CleanupGuard(std::process::Child);

impl CleanupGuard {
    /// `script` gets `arguments` as `$1`, `$2` and so on, so they are never parsed as shell.
    pub fn new(script: &'static str, arguments: &[&OsStr]) -> Result<Self> {
        std::process::Command::new("/bin/sh")
            .arg("-c")
            .arg(format!("trap '' HUP INT TERM; read -r _ && exit; {script}"))
            .arg("orphanproof-cleanup")
            .args(arguments)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .map(Self)
            .context("cannot start /bin/sh")
    }

    /// Ends the shell without running the script.
    pub fn revoke(mut self) {
        if let Some(stdin) = &mut self.0.stdin {
            // A shell that is already gone has nothing left to revoke.
            let _ = stdin.write_all(b"\n");
        }
    }
}

impl Drop for CleanupGuard {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        let _ = self.0.wait();
    }
}

/// A child in a process group of its own. Dropping it kills the whole group.
#[derive(Debug)]
pub struct Process {
    // Leads the group, and is reaped last, so the group's id cannot be reused while we hold it.
    guard: CleanupGuard,
    child: Child,
}

impl Process {
    /// Starts `command` with no standard input.
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let guard = CleanupGuard::new("kill -s KILL 0", &[])?;
        let program = command.as_std().get_program().display().to_string();
        let child = command
            .process_group(guard.0.id().cast_signed())
            .stdin(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .context(format_args!("cannot start {program}"))?;
        Ok(Self { guard, child })
    }

    /// Waits until the child exits.
    pub async fn wait(&mut self) -> Result<ExitStatus> {
        self.child.wait().await.context("cannot wait for a child")
    }

    /// The exit status, if the child has exited.
    pub fn exited(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    /// Sends SIGKILL to the group, and waits for the child.
    pub async fn kill(mut self) {
        self.signal(Signal::SIGKILL);
        let _ = self.child.wait().await;
    }

    /// Sends SIGTERM to the group, for a caller that decides itself how long to wait.
    pub(crate) fn terminate(&self) {
        self.signal(Signal::SIGTERM);
    }

    fn signal(&self, signal: Signal) {
        // The only failure is that the group is already gone.
        let _ = killpg(Pid::from_raw(self.guard.0.id().cast_signed()), signal);
    }
}

/// Runs `command` to its end and returns its standard output.
///
/// A failure carries the end of what the command printed.
pub async fn run(command: &mut Command, limit: Duration) -> Result<String> {
    let program = command.as_std().get_program().display().to_string();
    let step = "cannot capture a command's output";
    // Output goes to files, because a pipe stays open for as long as any grandchild holds it.
    let (stdout, stderr) = (tempfile::tempfile().context(step)?, tempfile::tempfile().context(step)?);
    command.stdout(stdout.try_clone().context(step)?).stderr(stderr.try_clone().context(step)?);
    let mut process = Process::spawn(command)?;
    let status = tokio::time::timeout(limit, process.wait()).await.ok();
    let status = status.context(format_args!("{program} did not finish within {limit:?}"))??;
    let (stdout, stderr) = (captured(&stdout).context(step)?, captured(&stderr).context(step)?);
    if status.success() {
        return Ok(stdout);
    }
    let said = if stderr.trim().is_empty() { &stdout } else { &stderr };
    Err(Error::Environment(format!("{program} failed ({status}):\n{}", last_lines(said, 20))))
}

/// All that commands have printed to `file`. None may still be running, since they share its position.
pub(crate) fn captured(mut file: &File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// A program as a command that starts in `dir` names it. A bare name is left for `PATH`.
pub(crate) fn program_in(dir: &std::path::Path, program: &str) -> std::path::PathBuf {
    if program.contains('/') { dir.join(program).components().collect() } else { program.into() }
}

/// The last `count` lines of `text`.
pub fn last_lines(text: &str, count: usize) -> String {
    let mut lines: Vec<_> = text.trim_end().lines().rev().take(count).collect();
    lines.reverse();
    lines.join("\n")
}

/// A folder that only the user can read, removed when this is dropped or the harness dies.
#[derive(Debug)]
pub struct PrivateDir {
    path: std::path::PathBuf,
    removal: CleanupGuard,
}

impl PrivateDir {
    /// Makes the folder under the system's temporary folder.
    pub fn new() -> Result<Self> {
        use std::os::unix::fs::PermissionsExt;
        let path = tempfile::Builder::new()
            .prefix("orphanproof-")
            .permissions(std::fs::Permissions::from_mode(0o700))
            .tempdir()
            .context("cannot make a temporary folder")?
            .keep();
        // After a SIGKILL, children may still be writing here for a moment. Go makes its module cache read-only.
        let script = r#"rm -rf -- "$1" || { sleep 1; chmod -R u+w -- "$1"; rm -rf -- "$1"; }"#;
        let removal = CleanupGuard::new(script, &[path.as_os_str()])?;
        Ok(Self { path, removal })
    }

    pub fn path(&self) -> &std::path::Path {
        &self.path
    }

    /// Leaves the folder in place for good.
    pub fn keep(self) {
        self.removal.revoke();
    }
}
