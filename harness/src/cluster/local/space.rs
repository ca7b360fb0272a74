//! Says so when the temporary folder is full. etcd only prints a stack trace, and the API server drops audit events.

use std::io::{ErrorKind, Write};
use std::path::Path;

/// What Go's programs print for `ENOSPC` and `EDQUOT`.
const SIGNS: [&str; 2] = ["no space left on device", "disk quota exceeded"];

/// The complaint, if nothing more can be written in `dir`, or if a program that writes there says so in its `log`.
/// etcd reserves its space in large steps, so it may fail while small files still fit.
pub(super) fn lack(dir: &Path, log: &str) -> Option<String> {
    let probe = || tempfile::tempfile_in(dir)?.write_all(&[1; 8192]);
    let is_full = SIGNS.iter().any(|sign| log.contains(sign))
        || probe().is_err_and(|error| matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded));
    is_full.then(|| {
        format!(
            "the temporary folder {} has no space left. Each local cluster needs about 200 MB there; \
             free some space, or set TMPDIR to another folder",
            dir.parent().unwrap_or(dir).display()
        )
    })
}
