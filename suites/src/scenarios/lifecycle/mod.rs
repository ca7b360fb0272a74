//! Deleting across versions, and removing the operator itself.

pub(super) mod downgrade;
mod health;
pub(super) mod restore;
pub(super) mod rollout;
pub(super) mod uninstall;
pub(super) mod upgrade;
