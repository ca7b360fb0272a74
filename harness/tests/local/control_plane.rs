use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use assert_matches::assert_matches;
use orphanproof_harness::Error;
use orphanproof_harness::cluster::{Cluster, ClusterOptions, local};
use orphanproof_harness::kube::api::NODE_AGENT;
use orphanproof_harness::kube::object::Object;
use orphanproof_harness::progress::Progress;
use orphanproof_harness::tools::{Tool, Tools};
use rstest::rstest;
use serde_json::Value;
use tempfile::TempDir;

use crate::support::*;

#[rstest]
#[tokio::test]
#[ignore = "live run; ci/nightly runs it"]
async fn the_collector_works_once_woken(#[values("1.29", "1.34")] version: &str) {
    let cluster = start(Some(version)).await;
    let api = connect(&cluster).await;
    let served = api.get_path("/version").await.unwrap();
    assert!(served.text("/gitVersion").starts_with(&format!("v{version}.")));
    let dir = cluster.kubeconfig().parent().unwrap().to_owned();
    assert_eq!(dir.metadata().unwrap().permissions().mode() & 0o777, 0o700);

    // The pinned etcd cannot serve streaming lists: clients must be told so before the stream.
    let streaming = "/api/v1/namespaces?watch=true&sendInitialEvents=true&allowWatchBookmarks=true\
                     &resourceVersionMatch=NotOlderThan&timeoutSeconds=5";
    match api.request_text(http::Request::get(streaming), Vec::new()).await {
        Ok(events) => assert!(events.contains("initial-events-end"), "{events}"),
        Err(refusal) => assert_eq!(refusal.code, Some(422)),
    }

    assert_eq!(api.list("v1", "ServiceAccount", None).await.unwrap(), Vec::<Value>::new());
    assert!(cluster.wake_collector().await.unwrap());
    let lab = Lab::on(&cluster, "collected").await;
    let owner = lab.create(plain_deployment()).await;
    let pod = lab.pod_where(is_ready).await;
    assert!(cluster.wake_collector().await.unwrap());
    lab.delete(&owner).await;
    lab.until_gone(&pod).await;

    for agent in ["generic-garbage-collector", NODE_AGENT] {
        eventually(agent, async || {
            let log = std::fs::read_to_string(cluster.audit_log().unwrap()).unwrap();
            let mut events = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
            events.find(|event| event["verb"] == "delete" && event.text("/userAgent").contains(agent))
        })
        .await;
    }
    assert_eq!(cluster.breakdown(), None);
    drop(cluster);
    assert!(!dir.exists());
}

/// The programs, with `broken` replaced by one that refuses the flags that it will be given.
fn tools_with(broken: Tool, dir: &Path) -> Tools {
    symlink("/bin/ls", dir.join(broken.program())).unwrap();
    let mut options = ClusterOptions::default();
    options.bin_dir = Some(dir.to_owned());
    Tools::new(&options, Progress::default()).unwrap()
}

#[rstest]
#[tokio::test]
async fn an_early_death_is_an_error(#[values(Tool::Etcd, Tool::ApiServer)] broken: Tool) {
    let dir = TempDir::new().unwrap();
    let result = local::start(&tools_with(broken, dir.path()), &Progress::default()).await;
    assert_matches!(result.err(), Some(Error::Environment(message)) => {
        assert!(message.starts_with(&format!("{} has stopped", broken.program())), "{message}");
        assert!(message.contains("The end of its log:\n"), "{message}");
    });
}

#[tokio::test]
#[ignore = "live run; ci/nightly runs it"]
async fn a_later_death_is_a_breakdown() {
    let dir = TempDir::new().unwrap();
    let tools = tools_with(Tool::ControllerManager, dir.path());
    let cluster = local::start(&tools, &Progress::default()).await.unwrap();
    assert_eq!(cluster.breakdown(), None);
    cluster.wake_collector().await.unwrap();
    let breakdown = eventually("a breakdown", async || cluster.breakdown()).await;
    assert!(breakdown.starts_with("kube-controller-manager has stopped"), "{breakdown}");
    assert!(breakdown.contains("The end of its log:\n"), "{breakdown}");
}
