//! The files that a command writes, and that later commands read.

pub mod folder;
pub mod stored;
