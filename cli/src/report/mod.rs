//! From the outcomes of runs to one report. Nothing here touches a file or a clock.

mod baseline;
mod build;
pub mod causes;
mod conformance;
pub mod consistency;
pub mod diff;
pub mod footprint;
mod gate;
#[cfg(test)]
mod gate_tests;
mod hangs;
pub mod merge;
mod model;
mod previous;
#[cfg(test)]
mod previous_tests;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
pub mod v1;
#[cfg(test)]
mod v1_tests;
mod views;
pub mod waivers;

pub use build::Run;
pub use gate::Gate;
pub use model::*;
pub use views::{Named, worst};
