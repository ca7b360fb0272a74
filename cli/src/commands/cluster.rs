//! From the cluster flags to the harness's options.

use std::path::PathBuf;

use orphanproof_harness::cluster::{ClusterOptions, Provider};
use orphanproof_harness::{Error, Result};

use crate::args::Cluster;
use crate::words;

impl Cluster {
    pub fn provider(&self) -> Provider {
        self.cluster.unwrap_or(Provider::Local)
    }

    /// Refuses flags that the provider would ignore: the run would not be where the user thinks.
    pub fn check(&self) -> Result<()> {
        use Provider::{Existing, K3s, Kind, Local};
        let versions = &self.kubernetes_version;
        let flags: [(&str, bool, &[Provider]); 6] = [
            ("--kubernetes-version", !versions.is_empty(), &[Local, Kind, K3s]),
            ("--node-image", self.node_image.is_some(), &[Kind, K3s]),
            ("--kind-config", self.kind_config.is_some(), &[Kind]),
            ("--kubeconfig", self.kubeconfig.is_some(), &[Existing]),
            ("--context", self.context.is_some(), &[Existing]),
            ("--disposable", self.disposable, &[Existing]),
        ];
        for (flag, given, providers) in flags {
            if given && !providers.contains(&self.provider()) {
                let names: Vec<_> = providers.iter().map(|p| p.name()).collect();
                return Err(Error::Input(format!(
                    "{flag} is for --cluster {}, and the cluster is {}",
                    names.join(" or "),
                    self.provider().name()
                )));
            }
        }
        if self.node_image.is_some() && !versions.is_empty() {
            let cause = "--node-image decides the version, so leave out --kubernetes-version";
            return Err(Error::Input(cause.to_owned()));
        }
        let bare = versions.iter().map(|v| v.trim_start_matches('v'));
        if words::distinct(bare).len() < versions.len() {
            let cause = "--kubernetes-version names a version twice; for that, use --repeat";
            return Err(Error::Input(cause.to_owned()));
        }
        Ok(())
    }

    /// Each version that was asked for, or the default.
    pub fn versions(&self) -> Vec<Option<&str>> {
        match self.kubernetes_version.as_slice() {
            [] => vec![None],
            versions => versions.iter().map(|v| Some(v.as_str())).collect(),
        }
    }

    pub fn options(&self, version: Option<&str>) -> ClusterOptions {
        let mut options = ClusterOptions::default();
        options.provider = self.provider();
        options.kubernetes_version = version.map(str::to_owned);
        options.own_program = std::env::current_exe().ok();
        options.bin_dir = self.bin_dir.clone();
        options.node_image = self.node_image.clone();
        options.kind_config = self.kind_config.clone();
        options.kubeconfig = self.kubeconfig.clone();
        options.context = self.context.clone();
        options.disposable = self.disposable;
        options
    }

    /// The flags that give the same cluster again.
    pub fn flags(&self, version: Option<&str>) -> Vec<String> {
        let path = |path: &Option<PathBuf>| path.as_ref().map(|path| path.display().to_string());
        let provider = self.cluster.map(Provider::name);
        let values = [
            ("--cluster", provider.map(str::to_owned)),
            ("--kubernetes-version", version.map(str::to_owned)),
            ("--bin-dir", path(&self.bin_dir)),
            ("--node-image", self.node_image.clone()),
            ("--kind-config", path(&self.kind_config)),
            ("--kubeconfig", path(&self.kubeconfig)),
            ("--context", self.context.clone()),
        ];
        let given = values.into_iter().filter_map(|(flag, value)| Some(words::flag(flag, &value?)));
        given.chain(self.disposable.then(|| "--disposable".to_owned())).collect()
    }
}
