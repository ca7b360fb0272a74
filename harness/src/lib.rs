//! The machinery of orphanproof: it starts clusters, installs operators and records what happens.
//!
//! Nothing here knows what is right or wrong. `orphanproof-suites` judges the journals.

pub mod api;
pub mod cluster;
pub mod config;
pub mod error;
pub mod install;
pub mod object;
mod pki;
pub mod process;
pub mod progress;
mod suggest;
pub mod tools;
mod yaml;

pub use error::{Context, Error, Result};
