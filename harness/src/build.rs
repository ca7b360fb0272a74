//! Gets the controllers' programs ready, before any cluster starts and any deadline runs.

use std::io::{Read, Seek};

use tokio::process::Command;

use crate::config::{Config, Controller};
use crate::process::{Process, last_lines, program_in};
use crate::progress::Progress;
use crate::tools::Tools;
use crate::{Context, Error, Result, entrypoint};

/// Checks that each `entrypoint` can be isolated, and runs each distinct `build`, whose output is added to `log`.
pub async fn prepare_programs(config: &Config, tools: &Tools, progress: &Progress, log: &mut String) -> Result<()> {
    let releases = [&config.operator].into_iter().chain(&config.previous);
    let controllers: Vec<_> = releases.flat_map(|release| &release.controllers).collect();
    if controllers.iter().any(|controller| controller.entrypoint.is_some()) {
        tools.own_program()?;
        entrypoint::check(tools).await?;
    }
    let mut built = Vec::new();
    for Controller { build, origin, .. } in controllers {
        let Some(words) = build.as_ref().filter(|words| !built.contains(words)) else { continue };
        built.push(words);
        let line = words.join(" ");
        progress.step(format!("building with `{line}`"));
        let (succeeded, output) =
            run(config, words).await.map_err(|cause| Error::Input(format!("{origin}: {cause}")))?;
        log.push_str(&format!("$ {line}\n{output}"));
        if !succeeded {
            let end = last_lines(&output, 20);
            return Err(Error::Input(format!("{origin}: `build` failed. The end of its output:\n{end}")));
        }
    }
    Ok(())
}

/// Whether it succeeded, and all that it printed.
async fn run(config: &Config, words: &[String]) -> Result<(bool, String)> {
    let step = "cannot capture the output of `build`";
    let (program, arguments) = words.split_first().context("`build` is empty")?;
    let mut file = tempfile::tempfile().context(step)?;
    let mut command = Command::new(program_in(&config.dir, program));
    command.args(arguments).current_dir(&config.dir);
    command.stdout(file.try_clone().context(step)?).stderr(file.try_clone().context(step)?);
    let status = Process::spawn(&mut command)?.wait().await?;
    let mut output = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut output)).context(step)?;
    Ok((status.success(), String::from_utf8_lossy(&output).into_owned()))
}
