//! The `orphanproof` command. It makes no call to Kubernetes: all it shows comes from outcomes.

mod args;
mod catalog;
mod commands;
mod exit;
mod gate;
mod inert;
mod init;
mod output;
mod render;
mod report;
mod terminal;
mod words;

use std::process::ExitCode;

use clap::Parser;
use orphanproof_harness::{Context, Result};
use tracing_subscriber::EnvFilter;

use args::{Cli, Command};
use exit::Exit;
use terminal::print;

fn main() -> ExitCode {
    exit::note_panics();
    if std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty()) {
        console::set_colors_enabled(false);
        console::set_colors_enabled_stderr(false);
    }
    if let Ok(filter) = EnvFilter::try_from_env("ORPHANPROOF_LOG") {
        let logger = tracing_subscriber::fmt().with_env_filter(filter);
        logger.with_writer(std::io::stderr).init();
    }
    match std::panic::catch_unwind(|| execute(Cli::parse().command)) {
        Ok(Ok(exit)) => exit.into(),
        Ok(Err(error)) => {
            print::error(&error.to_string());
            Exit::from(&error).into()
        }
        Err(_) => {
            print::error("this is a bug in orphanproof, and says nothing about the operator");
            Exit::Inconclusive.into()
        }
    }
}

fn execute(command: Command) -> Result<Exit> {
    if let Command::PodJoin { holder, command } = &command {
        match orphanproof_harness::cluster::local::sandbox::join::run(*holder, command)? {}
    }
    let runtime = tokio::runtime::Runtime::new().context("cannot start the runtime")?;
    runtime.block_on(commands::execute(command))
}
