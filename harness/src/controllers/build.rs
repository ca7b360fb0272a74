//! Gets the controllers' programs ready, before any cluster starts and any deadline runs.

use std::fs::File;
use std::io::Write;

use parking_lot::Mutex;
use tokio::process::Command;

use crate::cluster::local::sandbox;
use crate::config::{Config, Controller};
use crate::os::process::{Process, captured, last_lines, program_in};
use crate::progress::Progress;
use crate::secrets::{SHORTEST, Secrets};
use crate::tools::Tools;
use crate::{Context, Error, Result};

const CAPTURE: &str = "cannot capture the output of `build`";

/// What the `build` commands have printed so far. It outlasts a build that is interrupted.
pub struct BuildLog {
    file: File,
    secrets: Mutex<Secrets>,
}

impl BuildLog {
    pub fn new() -> Result<Self> {
        Ok(Self { file: tempfile::tempfile().context(CAPTURE)?, secrets: Mutex::new(Secrets::new(SHORTEST)?) })
    }

    /// The output, redacted. Only for when no build is running, since they share its position.
    pub fn text(&self) -> Result<String> {
        Ok(self.secrets.lock().redactor("")?.text(&captured(&self.file).context(CAPTURE)?))
    }
}

/// Checks that each `entrypoint` can be isolated, and runs each distinct `build`.
pub async fn prepare_programs(config: &Config, tools: &Tools, progress: &Progress, log: &BuildLog) -> Result<()> {
    let releases = [&config.operator].into_iter().chain(&config.previous);
    let controllers: Vec<_> =
        releases.flat_map(|release| release.controllers.iter().map(move |it| (it, release))).collect();
    if controllers.iter().any(|(controller, _)| controller.entrypoint.is_some()) {
        tools.own_program()?;
        sandbox::check(tools).await?;
    }
    log.secrets.lock().learn_settings(config);
    let mut built = Vec::new();
    for (Controller { build, origin, .. }, release) in controllers {
        let dir = config.dir_of(release);
        let Some(words) = build.as_ref().filter(|words| !built.contains(&(*words, dir))) else { continue };
        built.push((words, dir));
        let at = release.checkout.as_ref().map(|it| format!(" at {}", it.revision)).unwrap_or_default();
        let line = words.join(" ");
        progress.step(format!("building{at} with `{line}`"));
        writeln!(&log.file, "$ {line}").context(CAPTURE)?;
        let (program, arguments) = words.split_first().context("`build` is empty")?;
        let mut command = Command::new(program_in(dir, program));
        command.args(arguments).current_dir(dir);
        command.stdout(log.file.try_clone().context(CAPTURE)?).stderr(log.file.try_clone().context(CAPTURE)?);
        let mut process = Process::spawn(&mut command).map_err(|cause| Error::Input(format!("{origin}: {cause}")))?;
        if !process.wait().await?.success() {
            let end = last_lines(&log.text()?, 20);
            return Err(Error::Input(format!("{origin}: `build` failed{at}. The end of its output:\n{end}")));
        }
    }
    Ok(())
}
