//! What the user asked for, read and checked.

mod model;

pub use model::*;
