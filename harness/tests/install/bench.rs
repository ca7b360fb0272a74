//! A real control plane, and short verbs for looking at it.

use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use orphanproof_harness::Result;
use orphanproof_harness::cluster::{Cluster, local};
use orphanproof_harness::config::Config;
use orphanproof_harness::install::Installer;
use orphanproof_harness::kube::api::{Api, HARNESS_AGENT};
use orphanproof_harness::kube::object::{Object, ObjectRef};
use orphanproof_harness::progress::Progress;
use serde_json::Value;

use crate::project::tools;

pub struct Bench {
    pub cluster: Arc<dyn Cluster>,
    pub api: Api,
}

impl Bench {
    pub async fn start() -> Self {
        let cluster = local::start(&tools(), &Progress::default()).await.unwrap();
        Self { api: Api::connect(cluster.kubeconfig(), HARNESS_AGENT).await.unwrap(), cluster: Arc::new(cluster) }
    }

    /// The same cluster, presented as one that other people use.
    pub fn shared(self) -> Self {
        let cluster = Arc::new(Shared(self.cluster));
        Self { cluster, ..self }
    }

    pub async fn installer(&self, config: &Config) -> Installer {
        let installer = Installer::new(self.cluster.clone(), tools(), config, Progress::default());
        installer.await.unwrap()
    }

    /// The stored form of `object`, in `namespace` if its kind has one; null if it is absent.
    pub async fn live(&self, namespace: &str, object: &Value) -> Value {
        let reference = ObjectRef { namespace: Some(namespace.into()), ..object.reference() };
        self.api.get(&reference).await.unwrap().unwrap_or_default()
    }

    pub async fn is_deleted(&self, namespace: &str, object: &Value) -> bool {
        let live = self.live(namespace, object).await;
        live.is_null() || live.is_terminating()
    }

    pub async fn await_log(&self, workload: &ObjectRef, line: &str) {
        let node = self.cluster.node().unwrap();
        let printed = async {
            while !node.log(workload).contains(line) {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        let outcome = tokio::time::timeout(Duration::from_secs(120), printed).await;
        assert!(outcome.is_ok(), "no `{line}` in: {}", node.log(workload));
    }
}

/// A `run` that prints `line` and stays.
pub fn printing(line: &str) -> String {
    format!("run: [sh, -c, 'echo {line}; exec sleep 600']")
}

pub fn kept(installer: &Installer) -> Vec<String> {
    let kept = installer.kept_by_design().into_iter();
    let mut names: Vec<_> = kept.map(|(object, _)| object.to_string()).collect();
    names.sort();
    names
}

struct Shared(Arc<dyn Cluster>);

#[async_trait]
impl Cluster for Shared {
    fn kubeconfig(&self) -> &Path {
        self.0.kubeconfig()
    }
    fn audit_log(&self) -> Option<&Path> {
        None
    }
    fn is_exclusive(&self) -> bool {
        false
    }
    fn harness_address(&self) -> Option<IpAddr> {
        None
    }
    async fn wake_collector(&self) -> Result<bool> {
        Ok(false)
    }
}
