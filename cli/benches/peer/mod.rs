//! Runs the tests in `benches/chainsaw` with the `chainsaw` on PATH, on a new local cluster.

use std::process::{Command, Stdio};
use std::time::Instant;

use orphanproof_harness::cluster::ClusterOptions;
use orphanproof_harness::config::Config;
use orphanproof_harness::install::{Installer, prepare};
use orphanproof_harness::progress::Progress;
use orphanproof_harness::tools::{Tool, Tools};

use crate::desk::{Desk, in_repository};

pub struct Tested {
    pub seconds: f64,
    pub passed: bool,
    pub output: String,
}

pub fn is_installed() -> bool {
    Command::new("chainsaw").arg("version").stdout(Stdio::null()).status().is_ok_and(|status| status.success())
}

/// The cluster and the install are the harness's own, so only the tests differ.
pub async fn test(desk: &Desk, flags: &str) -> Tested {
    let (options, progress) = (ClusterOptions::default(), Progress::default());
    let tools = Tools::new(&options, progress.clone()).unwrap();
    let kubectl = tools.path(Tool::Kubectl).await.unwrap();
    let path = std::env::var_os("PATH").unwrap_or_default();
    let path = std::env::join_paths([kubectl.parent().unwrap().into()].into_iter().chain(std::env::split_paths(&path)));

    let began = Instant::now();
    let config = Config::load(&desk.path("orphanproof.yaml")).unwrap();
    let release = prepare(&config.operator, &config, &tools, options.provider).await.unwrap();
    let cluster = options.start(&tools, &progress).await.unwrap();
    let mut installer = Installer::new(cluster.clone(), tools, &config, progress).await.unwrap();
    installer.install(&release).await.unwrap();
    cluster.wake_collector().await.unwrap();
    let mut chainsaw = tokio::process::Command::new("chainsaw");
    chainsaw.args(["test", "--no-color"]).args(flags.split_whitespace());
    chainsaw.current_dir(in_repository("cli/benches/chainsaw"));
    chainsaw.env("KUBECONFIG", cluster.kubeconfig()).env("PATH", path.unwrap()).env("HOME", desk.path("home"));
    let ran = chainsaw.output().await.unwrap();
    drop((installer, cluster));
    let output = String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()).into_owned();
    assert!(output.contains("Tests Summary"), "{output}");
    Tested { seconds: began.elapsed().as_secs_f64(), passed: ran.status.success(), output }
}
