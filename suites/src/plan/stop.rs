//! Why a case does not run, or does not run to its end.

use orphanproof_harness::Error;
use orphanproof_harness::kube::api::ApiError;

/// Why a scenario ends before its last line. What was recorded is judged all the same.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Stop {
    /// The case cannot pass. The text gives the cause, and what to try.
    Doubt(String),
    /// The case was not run, for this reason. Another configuration or cluster could have run it.
    Skip(String),
    /// The scenario cannot apply to this sample or operator, so its profile is complete without it.
    Inapplicable(String),
    /// A cleanup has missed its deadline, and what it left is to stay for inspection.
    Overdue,
    /// The operator does nothing for the sample, which no other scenario will change.
    NoWork(String),
    /// The cluster or the harness broke.
    Broke(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Broke(error)
    }
}

impl From<ApiError> for Stop {
    fn from(error: ApiError) -> Self {
        match error.code {
            Some(_) => Self::Doubt(format!("the API server refused a request of the harness: {error}")),
            None => Self::Broke(error.into()),
        }
    }
}
