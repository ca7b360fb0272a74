//! A cluster that somebody else started, and that others may be using.

use std::net::{IpAddr, ToSocketAddrs, UdpSocket};
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use kube::config::Kubeconfig;
use parking_lot::Mutex;

use super::{Cluster, ClusterOptions};
use crate::os::process::PrivateDir;
use crate::os::write::write_private;
use crate::{Context, Error, Result};

pub(super) struct ExistingCluster {
    kubeconfig: PathBuf,
    address: Option<IpAddr>,
    context: String,
    dir: Mutex<Option<PrivateDir>>,
}

/// The chosen context alone, once the user has said that the cluster may be damaged.
pub(super) fn choose(options: &ClusterOptions) -> Result<Kubeconfig> {
    let input = |message: String| Error::Input(message);
    let name = options
        .context
        .as_ref()
        .ok_or_else(|| input("--cluster existing needs --context: the current context is never assumed".into()))?;
    if !options.disposable {
        return Err(input(format!(
            "orphanproof stops controllers and deletes objects by force; pass --disposable if the cluster of {name:?} may be damaged"
        )));
    }
    // The parser's own message may quote the file, which holds credentials.
    let mut config = options.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from).map_err(
        |error| match error {
            kube::config::KubeconfigError::ReadConfig(cause, path) => {
                input(format!("cannot read the kubeconfig {}: {cause}", path.display()))
            }
            _ => input("the kubeconfig cannot be found or is not valid; try `kubectl config view`".into()),
        },
    )?;
    let known: Vec<_> = config.contexts.iter().map(|context| context.name.clone()).collect();
    config.contexts.retain(|context| context.name == *name);
    let context = config.contexts.first().and_then(|named| named.context.clone());
    let context = context
        .ok_or_else(|| input(format!("the kubeconfig has no context {name:?}; it has: {}", known.join(", "))))?;
    config.clusters.retain(|cluster| cluster.name == context.cluster);
    config.auth_infos.retain(|user| Some(&user.name) == context.user.as_ref());
    config.current_context = Some(name.clone());
    // Manifests with no namespace go to `default` on every cluster, whatever the context says.
    config.contexts.iter_mut().filter_map(|named| named.context.as_mut()).for_each(|context| context.namespace = None);
    Ok(config)
}

pub(super) fn connect(options: &ClusterOptions) -> Result<ExistingCluster> {
    let config = choose(options)?;
    let dir = PrivateDir::new()?;
    let kubeconfig = dir.path().join("kubeconfig");
    write_private(&kubeconfig, serde_json::to_vec(&config).context("cannot copy the kubeconfig")?)?;
    let server = config.clusters.first().and_then(|named| named.cluster.as_ref()?.server.as_deref());
    let (address, context) = (server.and_then(address_towards), options.context.clone().unwrap_or_default());
    Ok(ExistingCluster { kubeconfig, address, context, dir: Mutex::new(Some(dir)) })
}

/// The address from which this machine talks to a server. Connecting a UDP socket sends nothing.
fn address_towards(server: &str) -> Option<IpAddr> {
    let url: http::Uri = server.parse().ok()?;
    let remote =
        (url.host()?.trim_matches(['[', ']']), url.port_u16().unwrap_or(443)).to_socket_addrs().ok()?.next()?;
    let socket = UdpSocket::bind(if remote.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" }).ok()?;
    socket.connect(remote).ok()?;
    Some(socket.local_addr().ok()?.ip())
}

#[async_trait]
impl Cluster for ExistingCluster {
    fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    fn audit_log(&self) -> Option<&Path> {
        None
    }

    fn is_exclusive(&self) -> bool {
        false
    }

    fn harness_address(&self) -> Option<IpAddr> {
        self.address
    }

    async fn wake_collector(&self) -> Result<bool> {
        Ok(false)
    }

    /// What the run has put on the cluster stays, and so does the copy of the kubeconfig.
    fn detach(&self) -> Option<String> {
        let quoted = |word: &str| shlex::try_quote(word).ok().map(String::from);
        let (file, folder) = (quoted(self.kubeconfig.to_str()?)?, quoted(self.kubeconfig.parent()?.to_str()?)?);
        let context = quoted(&self.context)?;
        self.dir.lock().take().into_iter().for_each(PrivateDir::keep);
        Some(format!("orphanproof clean --kubeconfig={file} --context={context} && rm -r {folder}"))
    }
}
