//! Runs a container in Linux namespaces, from its image or with an `entrypoint` that sees what its Pod would.
//!
//! bubblewrap makes the namespaces. One [`agent`] holds a Pod's network, and carries its connections to the simulated
//! node over a Unix socket. Each container [`join`]s that network, and has another agent that starts its program.

pub mod agent;
pub(crate) mod agent_files;
pub(crate) mod installation;
pub mod join;
pub(crate) mod link;
pub(crate) mod misses;
pub(crate) mod mounts;

use std::time::Duration;

use tokio::process::Command;

use self::mounts::Mounts;
use crate::os::process::{self, PrivateDir};
use crate::tools::{Tool, Tools};
use crate::{Context, Error, Result};

/// Every process of a PID namespace ends with it.
pub(crate) const NAMESPACE_FLAGS: [&str; 6] =
    ["--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--cap-drop", "ALL"];
/// The agent binds the ports of Services, and reads the packets. Neither right reaches the machine's network.
pub(crate) const OWN_NETWORK_FLAGS: [&str; 5] =
    ["--unshare-net", "--cap-add", "CAP_NET_BIND_SERVICE", "--cap-add", "CAP_NET_RAW"];

const CHECK_LIMIT: Duration = Duration::from_secs(60);
const REMEDY: &str = "On Ubuntu, allow them with `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`; elsewhere, \
     check that the sysctl user.max_user_namespaces is above 0. A Docker container needs \
     `--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined`. \
     Or use `--cluster kind`, or `run:` in place of `entrypoint:`, which lets the process change your files and use \
     your network.";

/// Makes the namespaces once, and fails with the remedy if this machine does not allow them.
pub async fn check(tools: &Tools) -> Result<()> {
    if !cfg!(target_os = "linux") {
        return Err(Error::Environment(
            "an image or an `entrypoint:` needs Linux; use `--cluster kind`, or `run:`".to_owned(),
        ));
    }
    let bubblewrap = tools.path(Tool::Bubblewrap).await?;
    let start = async |mounts: Mounts| {
        let mut command = Command::new(&bubblewrap);
        command.args(NAMESPACE_FLAGS).args(OWN_NETWORK_FLAGS).args(mounts.arguments()).args(["/bin/sh", "-c", ":"]);
        process::run(&mut command, CHECK_LIMIT).await.map(drop)
    };
    start(Mounts::new()).await.map_err(|cause| {
        Error::Environment(format!(
            "an image or an `entrypoint:` needs user namespaces, and they are blocked here: {cause}\n{REMEDY}"
        ))
    })?;
    let (folder, mut mounts) = (PrivateDir::new()?, Mounts::new());
    mounts.overlay(folder.path());
    start(mounts)
        .await
        .context("an image or an `entrypoint:` needs an overlay, and so Linux 5.11 and bubblewrap 0.11 or newer")
}
