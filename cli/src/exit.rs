//! The exit statuses of the contract.

use std::process::ExitCode;
use std::sync::OnceLock;

use orphanproof_harness::Error;
use orphanproof_suites::outcome::Verdict;

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Success = 0,
    OperatorFailed = 1,
    BadInput = 2,
    /// The evidence is short, the environment broke, or orphanproof itself did.
    Inconclusive = 3,
}

impl From<Verdict> for Exit {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            // Only a shard can be skipped as a whole; merging judges what the shards cover.
            Verdict::Pass | Verdict::Waived | Verdict::Skipped => Self::Success,
            Verdict::Inconclusive => Self::Inconclusive,
            Verdict::Fail => Self::OperatorFailed,
        }
    }
}

impl From<&Error> for Exit {
    fn from(error: &Error) -> Self {
        match error {
            Error::Input(_) => Self::BadInput,
            Error::Environment(_) => Self::Inconclusive,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

static FIRST_PANIC: OnceLock<String> = OnceLock::new();

/// Notes panics on every thread, since the runtime swallows those of its tasks.
pub fn note_panics() {
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        FIRST_PANIC.get_or_init(|| format!("a bug in orphanproof: {panic}"));
        print(panic);
    }));
}

/// What the first panic said, if there was one.
pub fn first_panic() -> Option<String> {
    FIRST_PANIC.get().cloned()
}
