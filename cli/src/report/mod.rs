//! From the outcomes of runs to one report. Nothing here touches a file or a clock.

mod build;
mod conformance;
pub mod diff;
pub mod footprint;
pub mod gate;
pub mod merge;
mod model;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
mod views;

pub use build::Run;
pub use model::*;
pub use views::{Distinct, Named, worst};
