//! The clusters that a run can use, behind one interface.

pub(crate) mod crd_age;
mod engine;
mod existing;
mod k3s;
mod kind;
pub mod local;
mod node_control;

use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::BoxFuture;

pub use node_control::{ControllerProcess, Dial, Simulated, Simulation};

use crate::Result;
pub use crate::config::{ClusterOptions, Provider};
use crate::image::SavedImage;
use crate::progress::Progress;
use crate::tools::Tools;

/// What every provider gives its API server, so that one recorder reads them all.
pub const AUDIT_POLICY: &str = include_str!("audit-policy.yaml");

impl ClusterOptions {
    /// Refuses what can be refused without touching a cluster.
    pub fn check(&self) -> Result<()> {
        match self.provider {
            Provider::Existing => existing::choose(self).map(drop),
            _ => Ok(()),
        }
    }

    /// Checks that the container engine can run a kind or k3s cluster, and returns its version and address.
    pub fn check_engine(&self) -> BoxFuture<'_, Result<String>> {
        Box::pin(async move {
            let engine =
                if self.provider == Provider::K3s { k3s::connect().await? } else { engine::Engine::connect().await? };
            Ok(format!("{} at {}", engine.ask(&["version", "-f", "{{.Server.Version}}"]).await?, engine.endpoint))
        })
    }

    /// Checks that the kubelet of a kind or k3s cluster would take the engine's cgroups, and says which they are.
    pub fn check_cgroups<'a>(&'a self, tools: &'a Tools) -> BoxFuture<'a, Result<String>> {
        Box::pin(async move { engine::cgroups::check(&engine::Engine::connect().await?, self, tools).await })
    }

    /// Starts the cluster, or connects to it.
    // An `async fn` is compiled again in each crate that awaits it, and this one holds all four providers.
    pub fn start<'a>(&'a self, tools: &'a Tools, progress: &'a Progress) -> BoxFuture<'a, Result<Arc<dyn Cluster>>> {
        Box::pin(async move {
            crate::os::open_files::raise_limit();
            let cluster: Arc<dyn Cluster> = match self.provider {
                Provider::Local => Arc::new(local::start(tools, progress).await?),
                Provider::Kind => Arc::new(kind::start(self, tools, progress).await?),
                Provider::K3s => Arc::new(k3s::start(self, tools, progress).await?),
                Provider::Existing => Arc::new(existing::connect(self)?),
            };
            Ok(cluster)
        })
    }
}

/// A running cluster. Dropping it, or the death of the harness, removes what was started.
#[async_trait]
pub trait Cluster: Send + Sync {
    /// An administrator's kubeconfig with one context, in a private folder.
    fn kubeconfig(&self) -> &Path;

    /// The file that the API server appends its audit events to, under [`AUDIT_POLICY`].
    fn audit_log(&self) -> Option<&Path>;

    /// Whether nobody but this run uses the cluster.
    fn is_exclusive(&self) -> bool {
        true
    }

    /// An address of this machine, which the harness can bind and the API server can reach.
    fn harness_address(&self) -> Option<IpAddr>;

    /// Makes the garbage collector read discovery again, and returns whether it could.
    ///
    /// It may return before the collector works: the caller proves that.
    async fn wake_collector(&self) -> Result<bool>;

    /// Makes images of the container engine, and saved ones, available to Pods. Returns each one's digest.
    async fn load_images(&self, _images: &[String], _saved: &[SavedImage]) -> Result<Vec<(String, String)>> {
        Ok(Vec::new())
    }

    /// The simulated node, where there is no kubelet.
    fn node(&self) -> Option<&local::SimulatedNode> {
        None
    }

    /// Whether the API server refuses streaming lists only because its etcd is too old for them.
    fn lacks_streaming_lists(&self) -> bool {
        false
    }

    /// What has broken, if a part of the cluster is known to have died.
    fn breakdown(&self) -> Option<String> {
        None
    }

    /// Lets the cluster outlive the harness, and returns the command that removes it.
    ///
    /// `None` means that it cannot: it is up only for as long as this value lives.
    fn detach(&self) -> Option<String> {
        None
    }
}
