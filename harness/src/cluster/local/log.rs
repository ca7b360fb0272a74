//! Children whose output is kept in memory, up to a limit.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::process::Command;
use tokio::sync::oneshot;

use crate::os::process::Process;
use crate::secrets::CUT_LINE;
use crate::{Context, Result};

const LIMIT: usize = 4 << 20;
/// Only a daemon that has left its process group holds the pipe open for this long.
const DRAIN_LIMIT: Duration = Duration::from_secs(2);

/// The end of what some processes have printed. Clones share it.
#[derive(Clone, Default)]
pub(super) struct Log(Arc<Mutex<VecDeque<u8>>>);

impl Log {
    /// Adds a line of the harness's own.
    pub fn note(&self, text: &str) {
        let mid_line = self.0.lock().back().is_some_and(|last| *last != b'\n');
        let start = if mid_line { "\n" } else { "" };
        self.append(format!("{start}[orphanproof] {text}\n").as_bytes());
    }

    pub fn text(&self) -> String {
        let mut tail = self.0.lock();
        let bytes = tail.make_contiguous();
        let cut_line = bytes.split_inclusive(|byte| *byte == b'\n').next().filter(|_| bytes.len() == LIMIT);
        // A line that has lost its start is dropped, unless it is most of the log.
        match cut_line.map_or(0, <[u8]>::len) {
            length if length > LIMIT / 2 => format!("{CUT_LINE}{}", String::from_utf8_lossy(bytes)),
            length => String::from_utf8_lossy(&bytes[length..]).into_owned(),
        }
    }

    fn append(&self, bytes: &[u8]) {
        let mut tail = self.0.lock();
        tail.extend(bytes);
        let excess = tail.len().saturating_sub(LIMIT);
        tail.drain(..excess);
    }
}

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.append(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A process whose two output streams go to a [`Log`].
pub(super) struct Logged {
    pub process: Process,
    drained: oneshot::Receiver<()>,
}

impl Logged {
    pub fn spawn(mut command: Command, log: &Log) -> Result<Self> {
        let step = "cannot capture a process's output";
        let (mut reader, writer) = io::pipe().context(step)?;
        command.stdout(writer.try_clone().context(step)?).stderr(writer);
        let process = Process::spawn(&mut command)?;
        let (done, drained) = oneshot::channel();
        let mut log = log.clone();
        // On a thread, so that a busy runtime never blocks the child, nor a flood the runtime.
        let drain = move || {
            let _ = io::copy(&mut reader, &mut log);
            let _ = done.send(());
        };
        std::thread::Builder::new().spawn(drain).context(step)?;
        Ok(Self { process, drained })
    }

    /// Whether the log has all that the process and its children printed.
    pub fn is_drained(&mut self) -> bool {
        self.drained.try_recv() != Err(oneshot::error::TryRecvError::Empty)
    }

    /// Kills the process and its children, and waits until they have closed their output.
    pub async fn kill(mut self) {
        let drained = self.is_drained();
        self.process.kill().await;
        if !drained {
            let _ = tokio::time::timeout(DRAIN_LIMIT, self.drained).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_flood_leaves_its_last_whole_lines() {
        let log = Log::default();
        let mut command = Command::new("/bin/sh");
        command.args(["-c", "yes flooding | head -n 1000000; printf 'last \\377' >&2"]);
        let mut child = Logged::spawn(command, &log).unwrap();
        child.process.wait().await.unwrap();
        (&mut child.drained).await.unwrap();
        log.note("it ended");
        let text = log.text();
        assert!((LIMIT - 20..LIMIT + 20).contains(&text.len()));
        assert!(text.starts_with("flooding\n"));
        assert!(text.ends_with("flooding\nlast \u{fffd}\n[orphanproof] it ended\n"));
    }

    #[test]
    fn a_flood_with_no_line_break_leaves_its_end() {
        let log = Log::default();
        log.append("flooding ".repeat(1_000_000).as_bytes());
        log.append(b"last");
        assert!(log.text().starts_with(CUT_LINE) && log.text().ends_with("flooding last"));
        log.note("it ended");
        assert_eq!(log.text().len(), CUT_LINE.len() + LIMIT);
        assert!(log.text().ends_with("flooding last\n[orphanproof] it ended\n"));
    }
}
