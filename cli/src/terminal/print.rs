//! Printing that survives a closed pipe, so that `| head` costs no report and no exit status.

use std::io::{ErrorKind, Write};

use console::style;
use orphanproof_harness::{Context, Result};

use crate::inert;

/// Prints lines for a person on standard output.
pub fn out(text: impl AsRef<str>) {
    let _ = writeln!(std::io::stdout(), "{}", inert::for_ci_log(text.as_ref()));
}

/// Prints lines for a person on standard error.
pub fn err(text: impl AsRef<str>) {
    let _ = writeln!(std::io::stderr(), "{}", inert::for_ci_log(text.as_ref()));
}

/// Prints a document for a program, byte for byte. A full disk is an error here.
pub fn document(text: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = std::io::stdout();
    match stdout.write_all(text.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

pub fn error(text: &str) {
    let label = style("error:").for_stderr().red().bold();
    err(format!("{label} {}", inert::lines(text)));
}

pub fn warning(text: &str) {
    let label = style("warning:").for_stderr().yellow().bold();
    err(format!("{label} {}", inert::lines(text)));
}
