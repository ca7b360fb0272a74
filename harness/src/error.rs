//! The two ways in which a run ends without a verdict on the operator.

use std::fmt::Display;

/// Why the harness could not go on.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The user's configuration, files or flags are wrong.
    #[error("{0}")]
    Input(String),
    /// The machine, the cluster or a tool failed.
    #[error("{0}")]
    Environment(String),
}

/// The result of a step of the harness.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Names the step that failed, and makes the failure an [`Error::Environment`].
pub trait Context<T> {
    /// `step` reads as a sentence before the cause: "cannot start etcd".
    fn context(self, step: impl Display) -> Result<T>;
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn context(self, step: impl Display) -> Result<T> {
        self.map_err(|cause| Error::Environment(format!("{step}: {cause}")))
    }
}

impl<T> Context<T> for Option<T> {
    fn context(self, step: impl Display) -> Result<T> {
        self.ok_or_else(|| Error::Environment(step.to_string()))
    }
}
