//! Which cluster a run is to use. Both the providers and the tools that they need depend on it.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

/// Where the cluster comes from. An existing one must be named on the command line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Provider {
    #[default]
    Local,
    Kind,
    K3s,
    #[serde(skip)]
    Existing,
}

impl Provider {
    /// The value of `--cluster`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Local => "local",
            Self::Kind => "kind",
            Self::K3s => "k3s",
            Self::Existing => "existing",
        }
    }
}

/// How to get the cluster.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ClusterOptions {
    pub provider: Provider,
    /// `1.34` or `1.34.3`; by default the newest that is pinned.
    pub kubernetes_version: Option<String>,
    /// A folder in which programs are looked for first.
    pub bin_dir: Option<PathBuf>,
    pub node_image: Option<String>,
    pub kind_config: Option<PathBuf>,
    /// The kubeconfig of an existing cluster; by default the user's.
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    /// The user's word that an existing cluster may be damaged.
    pub disposable: bool,
    /// The `orphanproof` program, which runs beside each `entrypoint`. By default, the one on `PATH`.
    pub own_program: Option<PathBuf>,
}
