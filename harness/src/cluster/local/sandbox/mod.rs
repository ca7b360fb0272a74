//! Runs a controller's `entrypoint` in Linux namespaces, where it sees what its Pod would.
//!
//! bubblewrap makes the namespaces. Inside them an [`agent`] starts the program, and carries its connections to and
//! from the simulated node over two Unix sockets.

pub mod agent;
pub(crate) mod installation;
pub(crate) mod link;
pub(crate) mod misses;
pub(crate) mod mounts;

use std::time::Duration;

use tokio::process::Command;

use self::mounts::Mounts;
use crate::os::process::{self, PrivateDir};
use crate::tools::{Tool, Tools};
use crate::{Context, Error, Result};

/// Every process of a PID namespace ends with it, and a container may bind the ports below 1024. The agent reads
/// the packets of a network that is the container's own. Neither right reaches the machine's network.
pub(crate) const NAMESPACE_FLAGS: [&str; 10] = [
    "--unshare-user",
    "--unshare-pid",
    "--unshare-ipc",
    "--unshare-uts",
    "--cap-drop",
    "ALL",
    "--cap-add",
    "CAP_NET_BIND_SERVICE",
    "--cap-add",
    "CAP_NET_RAW",
];
pub(crate) const OWN_NETWORK_FLAG: &str = "--unshare-net";

const CHECK_LIMIT: Duration = Duration::from_secs(60);
const REMEDY: &str = "On Ubuntu, allow them with `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`; elsewhere, \
     check that the sysctl user.max_user_namespaces is above 0. A Docker container needs \
     `--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined`. \
     Or use `--cluster kind`, or `run:` in place of `entrypoint:`, which lets the process change your files and use \
     your network.";

/// Makes the namespaces once, and fails with the remedy if this machine does not allow them.
pub async fn check(tools: &Tools) -> Result<()> {
    if !cfg!(target_os = "linux") {
        return Err(Error::Environment("`entrypoint:` needs Linux; use `--cluster kind`, or `run:`".to_owned()));
    }
    let bubblewrap = tools.path(Tool::Bubblewrap).await?;
    let start = async |mounts: Mounts| {
        let mut command = Command::new(&bubblewrap);
        command.args(NAMESPACE_FLAGS).arg(OWN_NETWORK_FLAG).args(mounts.arguments()).args(["/bin/sh", "-c", ":"]);
        process::run(&mut command, CHECK_LIMIT).await.map(drop)
    };
    start(Mounts::new()).await.map_err(|cause| {
        Error::Environment(format!("`entrypoint:` needs user namespaces, and they are blocked here: {cause}\n{REMEDY}"))
    })?;
    let (folder, mut mounts) = (PrivateDir::new()?, Mounts::new());
    mounts.overlay(folder.path());
    start(mounts).await.context("`entrypoint:` needs an overlay, and so Linux 5.11 and bubblewrap 0.11 or newer")
}
