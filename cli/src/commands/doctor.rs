//! `doctor`: what this machine has, and what it lacks, for the chosen cluster.

use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::time::Duration;

use orphanproof_harness::cluster::Provider;
use orphanproof_harness::cluster::local::sandbox;
use orphanproof_harness::os::process::{self, PrivateDir};
use orphanproof_harness::progress::Progress;
use orphanproof_harness::tools::{Tool, Tools};
use orphanproof_harness::{Context, Error, Result};
use orphanproof_suites::outcome::Verdict;
use tokio::process::Command;

use crate::args::Cluster;
use crate::exit::Exit;
use crate::terminal::print;
use crate::terminal::text::{colour, table};
use crate::{inert, words};

const ANSWER_LIMIT: Duration = Duration::from_secs(60);
/// Only an `entrypoint` needs them, so a machine without them is not broken.
const NAMESPACES: &str = "user namespaces";

/// What was checked, and what was found.
type Check = (&'static str, Found);

enum Found {
    Working(String),
    Broken(Error),
    /// A program that a run can download or may not need, and what the user should know of that.
    Absent(String),
}

impl From<Result<String>> for Found {
    fn from(result: Result<String>) -> Self {
        result.map_or_else(Self::Broken, Self::Working)
    }
}

pub async fn doctor(cluster: &Cluster, download: bool) -> Result<Exit> {
    cluster.check()?;
    let scratch = PrivateDir::new().map(|_| std::env::temp_dir().display().to_string());
    let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("cannot listen on loopback");
    let mut checks: Vec<Check> =
        vec![("temporary folder", scratch.into()), ("loopback", port.map(|_| "ports can be bound".to_owned()).into())];
    let needed: &[Tool] = match cluster.provider() {
        Provider::Local => &[Tool::Etcd, Tool::ApiServer, Tool::ControllerManager],
        Provider::Kind => &[Tool::Kind],
        _ => &[],
    };
    for version in cluster.versions() {
        let tools = Tools::new(&cluster.options(version), Progress::default())?;
        for &tool in needed.iter().chain(&[Tool::Helm, Tool::Kustomize]) {
            checks.push((tool.program(), program(&tools, tool, needed.contains(&tool), download).await));
        }
    }
    match cluster.provider() {
        Provider::Local => checks.push((NAMESPACES, namespaces(cluster, download).await?)),
        Provider::Existing => checks.push(("kubeconfig", kubeconfig(cluster).into())),
        _ => {
            let engine = cluster.options(None).check_engine().await;
            let versions = if engine.is_ok() { cluster.versions() } else { Vec::new() };
            checks.push(("container engine", engine.into()));
            for options in versions.into_iter().map(|version| cluster.options(version)) {
                let tools = Tools::new(&options, Progress::default())?;
                checks.push(("cgroups", options.check_cgroups(&tools).await.into()));
            }
        }
    }

    let rows = checks.iter().map(|(what, found)| {
        let (look, word, detail) = match found {
            Found::Working(detail) => (Verdict::Pass, "ok", detail.clone()),
            Found::Broken(error) if *what == NAMESPACES => (Verdict::Inconclusive, "blocked", error.to_string()),
            Found::Broken(error) => (Verdict::Fail, "broken", error.to_string()),
            Found::Absent(advice) => (Verdict::Skipped, "absent", advice.clone()),
        };
        let word = colour(look).apply_to(word).to_string();
        vec![word, (*what).to_owned(), inert::line(&detail.trim().replace('\n', " "))]
    });
    print::out(table(&words::distinct(rows)).join("\n"));
    print::out(format!("Pinned Kubernetes versions: {}", words::all_of(Tools::pinned_versions())));
    if checks.iter().any(|(what, found)| *what != NAMESPACES && matches!(found, Found::Broken(_))) {
        return Ok(Exit::Inconclusive);
    }
    Ok(Exit::Success)
}

/// What to say of a program that is not on this machine. `remedy` is set if it cannot be downloaded.
fn absence(remedy: Option<String>, is_needed: bool) -> Found {
    match remedy {
        None => Found::Absent("downloaded when a run needs it".to_owned()),
        Some(remedy) if is_needed => Found::Broken(Error::Environment(format!("not found: {remedy}"))),
        Some(remedy) => Found::Absent(format!("if your configuration needs it, {remedy}")),
    }
}

async fn program(tools: &Tools, tool: Tool, is_needed: bool, download: bool) -> Found {
    let remedy = tools.how_to_install(tool);
    if tools.find(tool).is_none() && (remedy.is_some() || !download) {
        return absence(remedy, is_needed);
    }
    let path = match tools.path(tool).await {
        Ok(path) => path,
        Err(error) => return Found::Broken(error),
    };
    let ask: &[&str] = match tool {
        Tool::Helm => &["version", "--short"],
        Tool::Kustomize | Tool::Kind => &["version"],
        _ => &["--version"],
    };
    let version = first_line(&path, ask).await;
    version.map(|version| format!("{version} at {}", path.display())).into()
}

async fn namespaces(cluster: &Cluster, download: bool) -> Result<Found> {
    let tools = Tools::new(&cluster.options(None), Progress::default())?;
    let version = match program(&tools, Tool::Bubblewrap, false, download).await {
        Found::Working(version) => Ok(version),
        Found::Broken(error) => Err(error),
        absent @ Found::Absent(_) => return Ok(absent),
    };
    Ok(sandbox::check(&tools).await.and(version).into())
}

async fn first_line(program: &Path, arguments: &[&str]) -> Result<String> {
    let printed = process::run(Command::new(program).args(arguments), ANSWER_LIMIT).await?;
    Ok(printed.lines().next().unwrap_or_default().to_owned())
}

fn kubeconfig(cluster: &Cluster) -> Result<String> {
    let listed = std::env::var_os("KUBECONFIG").filter(|paths| !paths.is_empty());
    let listed = listed.and_then(|paths| std::env::split_paths(&paths).next());
    let usual = std::env::home_dir().map(|home| home.join(".kube/config"));
    let file = cluster.kubeconfig.clone().or(listed).or(usual);
    let file = file.context("there is none: pass --kubeconfig")?;
    orphanproof_harness::os::file::open(&file).context(format_args!("cannot read {}", file.display()))?;
    Ok(format!("{} can be read; the cluster was not contacted", file.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_with_no_download_comes_with_its_remedy_and_fails_only_if_the_cluster_needs_it() {
        let remedy = || Some("install it".to_owned());
        assert!(matches!(absence(remedy(), true), Found::Broken(error) if error.to_string().ends_with("install it")));
        assert!(matches!(absence(remedy(), false), Found::Absent(advice) if advice.ends_with("install it")));
        assert!(matches!(absence(None, true), Found::Absent(advice) if advice.starts_with("downloaded")));
    }
}
