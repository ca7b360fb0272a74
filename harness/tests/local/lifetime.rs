//! Nothing outlives the program that started the cluster.

use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use orphanproof_harness::cluster::Cluster;
use orphanproof_harness::os::process::run;
use rstest::rstest;
use tempfile::TempDir;
use tokio::process::Command;

use crate::support::*;

const REPORT: &str = "LIFETIME_TEST_REPORT";

#[rstest]
#[case::sigkill("case_1_sigkill")]
#[case::panic("case_2_panic")]
#[tokio::test]
#[ignore = "live run; ci/nightly runs it"]
async fn nothing_survives(#[case] case: &str) {
    if let Some(report) = std::env::var_os(REPORT) {
        return start_and_die(case, PathBuf::from(report)).await;
    }
    let (temp, report) = (TempDir::new().unwrap(), tempfile::NamedTempFile::new().unwrap());
    let words = this_test(&format!("lifetime::nothing_survives::{case}"));
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).env(REPORT, report.path()).env("RUST_BACKTRACE", "0").env("TMPDIR", temp.path());
    let death = run(&mut command, Duration::from_secs(600)).await.unwrap_err().to_string();
    assert!(death.contains("SIGKILL") || death.contains("on purpose"), "{death}");

    let report = std::fs::read_to_string(report.path()).unwrap();
    let (dir, pids) = report.split_once('\n').unwrap();
    assert!(Path::new(dir).starts_with(temp.path()));
    eventually("the folder's removal", async || (!Path::new(dir).exists()).then_some(())).await;
    for pid in pids.split(' ') {
        eventually(&format!("the end of {pid}"), async || (!is_alive(pid)).then_some(())).await;
    }
}

async fn start_and_die(case: &str, report: PathBuf) {
    let cluster = start(None).await;
    cluster.wake_collector().await.unwrap();
    let lab = Lab::on(&cluster, "doomed").await;
    let script = "trap '' TERM HUP; sleep 1000 & echo pids $$$$ $!; wait";
    let app = lab.run(plain_deployment(), shell(script)).await;
    let mut pids: Vec<_> = lab.line(&app, "pids ").await.split(' ').map(str::to_owned).collect();
    assert!(pids.iter().all(|pid| is_alive(pid)));
    if cfg!(target_os = "linux") {
        let children = children();
        // Three components and the process, each with a guard, and the folder's guard.
        assert_eq!(children.len(), 9);
        pids.extend(children);
    }
    let dir = cluster.kubeconfig().parent().unwrap().display();
    std::fs::write(report, format!("{dir}\n{}", pids.join(" "))).unwrap();
    if case.ends_with("sigkill") {
        kill(Pid::this(), Signal::SIGKILL).unwrap();
    }
    panic!("on purpose");
}

fn children() -> Vec<String> {
    let parent = format!("\nPPid:\t{}\n", std::process::id());
    let entries = std::fs::read_dir("/proc").unwrap().flatten();
    let ours =
        entries.filter(|entry| std::fs::read_to_string(entry.path().join("status")).is_ok_and(|s| s.contains(&parent)));
    ours.map(|entry| entry.file_name().display().to_string()).collect()
}
