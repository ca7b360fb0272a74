//! Takes the network away from this process and from all that it starts.
//!
//! Helm, kustomize and git fetch what a repository names, in more places than could be listed.

use orphanproof_harness::{Context, Result};

/// There is no way back, so whatever must be downloaded has to be there already.
pub fn leave_network() -> Result<()> {
    forbid_sockets().context("init reads a repository only with the network off, and cannot turn it off here")
}

/// Unlike a network namespace, a seccomp filter works in a container and under Ubuntu's AppArmor rules. It also
/// closes the Unix sockets of a resolver or an SSH connection, which would make a request on the caller's behalf.
#[cfg(target_os = "linux")]
fn forbid_sockets() -> Result<(), seccompiler::Error> {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

    let calls = [libc::SYS_socket, libc::SYS_io_uring_setup].map(|call| (call, Vec::new()));
    let refusal = SeccompAction::Errno(libc::ENETUNREACH.cast_unsigned());
    let filter = SeccompFilter::new(calls.into(), SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?;
    seccompiler::apply_filter_all_threads(&BpfProgram::try_from(filter)?)
}

/// On macOS a process gets a sandbox as it starts, so this one starts again in one.
#[cfg(not(target_os = "linux"))]
fn forbid_sockets() -> std::io::Result<()> {
    use std::os::unix::process::CommandExt;

    const IN_SANDBOX: &str = "ORPHANPROOF_INIT_IN_SANDBOX";
    if std::env::var_os(IN_SANDBOX).is_some() {
        return Ok(());
    }
    let mut again = std::process::Command::new("/usr/bin/sandbox-exec");
    again.args(["-p", "(version 1)(allow default)(deny network*)"]).arg(std::env::current_exe()?);
    Err(again.args(std::env::args_os().skip(1)).env(IN_SANDBOX, "1").exec())
}
