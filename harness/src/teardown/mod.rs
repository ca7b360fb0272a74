//! Removes what a case or a run has left in a cluster.

pub mod clean;
pub mod force;
pub mod infrastructure;
pub mod revert;
pub mod webhooks;
