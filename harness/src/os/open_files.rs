//! Keeps a run working on a machine that allows few open files.

use std::io;
use std::time::Duration;

/// Far more than a run needs, and few enough for a child that closes every possible descriptor.
const WANTED: u64 = 65_536;
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// Raises the soft limit, which macOS sets to 256. The recorder alone has a connection for each kind.
pub(crate) fn raise_limit() {
    if let Err(error) = rlimit::increase_nofile_limit(WANTED) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
}

/// The next connection of a listener.
///
/// `accept` fails while descriptors are short, or if the caller has hung up. The listener is still good then,
/// and a server that gave it up would be silently absent for the rest of the run.
pub(crate) async fn next_connection<T, F: Future<Output = io::Result<T>>>(accept: impl Fn() -> F) -> T {
    loop {
        match accept().await {
            Ok(connection) => return connection,
            Err(error) => tracing::warn!(%error, "cannot accept a connection"),
        }
        tokio::time::sleep(ACCEPT_PAUSE).await;
    }
}
