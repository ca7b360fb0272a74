//! `doctor`: what this machine has, and what it lacks, for the chosen cluster.

use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::time::Duration;

use orphanproof_harness::process::{self, PrivateDir};
use orphanproof_harness::progress::Progress;
use orphanproof_harness::tools::{Tool, Tools};
use orphanproof_harness::{Context, Result, entrypoint};
use orphanproof_suites::outcome::Verdict;
use tokio::process::Command;

use crate::args::{Cluster, Provider};
use crate::exit::Exit;
use crate::render::terminal::{colour, table};
use crate::{inert, print, words};

const ANSWER_LIMIT: Duration = Duration::from_secs(60);
/// Only an `entrypoint` needs them, so a machine without them is not broken.
const NAMESPACES: &str = "user namespaces";

/// What was checked, and what was found. `None` is a program that is yet to be downloaded.
type Check = (&'static str, Option<Result<String>>);

pub async fn doctor(cluster: &Cluster, download: bool) -> Result<Exit> {
    cluster.check()?;
    let scratch = PrivateDir::new().map(|_| std::env::temp_dir().display().to_string());
    let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("cannot listen on loopback");
    let mut checks: Vec<Check> =
        vec![("temporary folder", Some(scratch)), ("loopback", Some(port.map(|_| "ports can be bound".to_owned())))];
    let needed: &[Tool] = match cluster.provider() {
        Provider::Local => &[Tool::Etcd, Tool::ApiServer, Tool::ControllerManager],
        Provider::Kind => &[Tool::Kind],
        Provider::K3s | Provider::Existing => &[],
    };
    for version in cluster.versions() {
        let pinned = version.filter(|_| cluster.provider() == Provider::Local);
        let tools = Tools::new(&cluster.options(pinned), Progress::default())?;
        for &tool in needed.iter().chain(&[Tool::Helm, Tool::Kustomize]) {
            checks.push((tool.program(), program(&tools, tool, download).await));
        }
    }
    match cluster.provider() {
        Provider::Local => checks.push((NAMESPACES, namespaces(cluster, download).await)),
        Provider::Kind | Provider::K3s => checks.push(("container engine", Some(engine().await))),
        Provider::Existing => checks.push(("kubeconfig", Some(kubeconfig(cluster)))),
    }

    let rows = checks.iter().map(|(what, found)| {
        let (look, word, detail) = match found {
            Some(Ok(detail)) => (Verdict::Pass, "ok", detail.clone()),
            Some(Err(error)) if *what == NAMESPACES => (Verdict::Inconclusive, "blocked", error.to_string()),
            Some(Err(error)) => (Verdict::Fail, "broken", error.to_string()),
            None => (Verdict::Skipped, "absent", "downloaded when a run needs it".to_owned()),
        };
        let word = colour(look).apply_to(word).to_string();
        vec![word, (*what).to_owned(), inert::line(&detail.trim().replace('\n', " "))]
    });
    print::out(table(&words::distinct(rows)).join("\n"));
    print::out(format!("Pinned Kubernetes versions: {}", words::all_of(Tools::pinned_versions())));
    if checks.iter().any(|(what, found)| *what != NAMESPACES && matches!(found, Some(Err(_)))) {
        return Ok(Exit::Inconclusive);
    }
    Ok(Exit::Success)
}

async fn program(tools: &Tools, tool: Tool, download: bool) -> Option<Result<String>> {
    let found = if download { tools.path(tool).await } else { Ok(tools.find(tool)?) };
    let path = match found {
        Ok(path) => path,
        Err(error) => return Some(Err(error)),
    };
    let ask: &[&str] = match tool {
        Tool::Helm => &["version", "--short"],
        Tool::Kustomize | Tool::Kind => &["version"],
        _ => &["--version"],
    };
    let version = first_line(&path, ask).await;
    Some(version.map(|version| format!("{version} at {}", path.display())))
}

async fn namespaces(cluster: &Cluster, download: bool) -> Option<Result<String>> {
    let tools = Tools::new(&cluster.options(None), Progress::default()).ok()?;
    let version = program(&tools, Tool::Bubblewrap, download).await?;
    Some(entrypoint::check(&tools).await.and(version))
}

async fn first_line(program: &Path, arguments: &[&str]) -> Result<String> {
    let printed = process::run(Command::new(program).args(arguments), ANSWER_LIMIT).await?;
    Ok(printed.lines().next().unwrap_or_default().to_owned())
}

async fn engine() -> Result<String> {
    let ask = ["version", "--format", "Docker {{.Server.Version}}"];
    first_line(Path::new("docker"), &ask).await
}

fn kubeconfig(cluster: &Cluster) -> Result<String> {
    let listed = std::env::var_os("KUBECONFIG").filter(|paths| !paths.is_empty());
    let listed = listed.and_then(|paths| std::env::split_paths(&paths).next());
    let usual = std::env::home_dir().map(|home| home.join(".kube/config"));
    let file = cluster.kubeconfig.clone().or(listed).or(usual);
    let file = file.context("there is none: pass --kubeconfig")?;
    orphanproof_harness::file::open(&file).context(format_args!("cannot read {}", file.display()))?;
    Ok(format!("{} can be read; the cluster was not contacted", file.display()))
}
