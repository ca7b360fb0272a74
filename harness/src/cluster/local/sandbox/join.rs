//! Puts a container into its Pod's network, which bubblewrap can make but not enter.

use std::convert::Infallible;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;

use crate::{Context, Result};

/// The argument on which the `orphanproof` program calls [`run`].
pub const SUBCOMMAND: &str = "pod-join";

/// Enters the network of the process `holder`, and becomes `command`. Linux allows that only while there is one thread.
pub fn run(holder: u32, command: &[OsString]) -> Result<Infallible> {
    // The first gives this process the right to the second.
    #[cfg(target_os = "linux")]
    for kind in ["user", "net"] {
        let step = "cannot join the Pod's network";
        let namespace = std::fs::File::open(format!("/proc/{holder}/ns/{kind}")).context(step)?;
        nix::sched::setns(namespace, nix::sched::CloneFlags::empty()).context(step)?;
    }
    // As under containerd, any user of the Pod may bind any port. The setting is this network's alone.
    if let Err(cause) = std::fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0") {
        eprintln!("[orphanproof] the ports below 1024 cannot be bound: {cause}");
    }
    let (program, arguments) = command.split_first().context("the command is empty")?;
    Err(std::process::Command::new(program).args(arguments).exec()).context("cannot start bubblewrap")
}
