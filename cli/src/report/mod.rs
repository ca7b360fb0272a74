//! A report: its format, and the ways of reading it. Nothing here touches a file or a clock.

pub mod consistency;
pub mod footprint;
mod model;
pub mod v1;
mod views;

pub use model::*;
pub use views::{Named, conclusive, describe_waiver, worst};
