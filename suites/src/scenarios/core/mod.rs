//! The ways of deleting that every operator meets.

pub(super) mod controller_down;
pub(super) mod delete;
pub(super) mod foreground;
pub(super) mod siblings;
pub(super) mod slow_dependent;
