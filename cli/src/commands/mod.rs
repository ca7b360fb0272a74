//! One module for each command, and the few that need none.

mod cluster;
mod demo;
mod doctor;
mod explain;
mod init;
mod judge;
mod report;
mod run;

use std::fs::OpenOptions;
use std::io::Write;

use clap::CommandFactory;
use orphanproof_harness::cluster::Provider;
use orphanproof_harness::{Context, Error, Result, config};

use crate::args::{Cli, Cluster, Command, Detail, Schema};
use crate::exit::Exit;
use crate::inert;
use crate::output::folder::Folder;
use crate::render::{Format, github, terminal};
use crate::report::Report;
use crate::terminal::print;

pub async fn execute(command: Command) -> Result<Exit> {
    match command {
        Command::Run(args) => run::run(*args).await,
        Command::Validate(args) => run::validate(*args).await,
        Command::Demo(args) => demo::demo(&args).await,
        Command::Init(args) => init::init(&args).await,
        Command::Doctor { cluster, download } => doctor::doctor(&cluster, download).await,
        Command::Judge { dir, gate, detail } => judge::judge(&dir, &gate, detail),
        Command::Report(command) => report::execute(command),
        Command::Clean(cluster) => clean(cluster).await,
        Command::List => Ok(explain::list()),
        Command::Explain { rule } => explain::explain(&rule),
        Command::Schema { of } => schema(of),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "orphanproof", &mut script);
            print::document(script).map(|()| Exit::Success)
        }
        Command::ReferenceOperator { arguments } => {
            let ended = orphanproof_fixtures::run(&arguments).await;
            ended.map(|()| Exit::Success).context("reference operator")
        }
        Command::PodJoin { .. } => unreachable!("`main` runs it before there is a second thread"),
        Command::PodAgent => std::process::exit(orphanproof_harness::cluster::local::sandbox::agent::run().await?),
    }
}

async fn clean(mut cluster: Cluster) -> Result<Exit> {
    if *cluster.cluster.get_or_insert(Provider::Existing) != Provider::Existing {
        let cause = "`clean` is for --cluster existing; the other clusters go with their run";
        return Err(Error::Input(cause.to_owned()));
    }
    cluster.check()?;
    let restored = orphanproof_suites::clean(&cluster.options(None)).await?;
    if restored.is_empty() {
        print::out("nothing to restore");
    }
    restored.iter().for_each(|line| print::out(inert::lines(line)));
    Ok(Exit::Success)
}

fn schema(of: Schema) -> Result<Exit> {
    let schema = match of {
        Schema::Config => config::schema(),
        Schema::Report => schemars::schema_for!(Report).to_value(),
    };
    print::document(format!("{schema:#}\n")).map(|()| Exit::Success)
}

/// Writes the reports, then shows the result, even if they could not be written.
fn publish(report: &Report, folder: &Folder, detail: Detail) -> Exit {
    let written = folder.write_reports(report);
    print::out(terminal::render(report, detail.verbose));
    if std::env::var("GITHUB_ACTIONS").is_ok_and(|value| !matches!(&*value, "" | "false"))
        && let Err(error) = tell_github(report)
    {
        print::warning(&error.to_string());
    }
    match (written, Exit::from(report.verdict)) {
        (Ok(()), exit) => {
            let page = folder.path.join(Format::Html.file_name());
            print::out(inert::line(&format!("Report: {}", page.display())));
            exit
        }
        (Err(error), exit) => {
            print::error(&error.to_string());
            match exit {
                Exit::OperatorFailed => exit,
                _ => Exit::Inconclusive,
            }
        }
    }
}

fn tell_github(report: &Report) -> Result<()> {
    print::document(github::annotations(report))?;
    let Some(path) = std::env::var_os("GITHUB_STEP_SUMMARY") else {
        return Ok(());
    };
    let summary = Format::Markdown.render(report)?;
    let file = OpenOptions::new().create(true).append(true).open(path);
    file.and_then(|mut file| writeln!(file, "{summary}")).context("cannot write the job summary")
}
