//! Ctrl-C and SIGTERM.

use orphanproof_harness::{Context, Result};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::exit::Exit;
use crate::terminal::print;

/// The first signal cancels the token, and the second ends the process.
///
/// Children do not outlive us however we end, so leaving at once loses only the report.
pub fn interruption() -> Result<CancellationToken> {
    let listen = |kind| signal(kind).context("cannot listen for signals");
    let mut interrupt = listen(SignalKind::interrupt())?;
    let mut terminate = listen(SignalKind::terminate())?;
    let token = CancellationToken::new();
    let cancel = token.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            if cancel.is_cancelled() {
                std::process::exit(Exit::Inconclusive as i32);
            }
            cancel.cancel();
            print::err("stopping; interrupt again to leave at once");
        }
    });
    Ok(token)
}
