//! The machinery of orphanproof: it starts clusters, installs operators and records what happens.
//!
//! Nothing here knows what is right or wrong. `orphanproof-suites` judges the journals.

pub mod cluster;
pub mod config;
pub mod controllers;
pub mod error;
pub mod fault;
pub mod git;
pub mod image;
pub mod install;
pub mod kube;
pub mod os;
pub mod progress;
pub mod record;
mod secrets;
pub mod stand_in;
pub mod suggest;
pub mod teardown;
pub mod tools;
pub mod yaml;

pub use error::{Context, Error, Result};
