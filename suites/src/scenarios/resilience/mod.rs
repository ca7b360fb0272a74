//! Deleting under faults, and in awkward orders.

pub(super) mod already_gone;
pub(super) mod api_errors;
pub(super) mod bystanders;
pub(super) mod change_then_delete;
pub(super) mod crash;
pub(super) mod delete_dependent;
pub(super) mod dependency_first;
pub(super) mod early_delete;
pub(super) mod foreign_finalizer;
mod inert;
mod missing;
pub(super) mod name_collision;
pub(super) mod namespace;
pub(super) mod orphan;
pub(super) mod outside_down;
pub(super) mod recreate;
pub(super) mod stale_cache;
