//! The machinery of orphanproof: it starts clusters, installs operators and records what happens.
//!
//! Nothing here knows what is right or wrong. `orphanproof-suites` judges the journals.

pub mod api;
pub mod build;
pub mod clean;
pub mod cluster;
mod cluster_options;
pub mod collector;
pub mod config;
mod connection;
pub mod controllers;
mod crd_age;
mod deletion;
pub mod entrypoint;
pub mod error;
pub mod fault;
pub mod file;
pub mod force;
pub mod infrastructure;
pub mod install;
pub mod machine;
mod node_images;
pub mod object;
mod open_files;
mod pki;
pub mod process;
pub mod progress;
pub mod record;
mod secrets;
pub mod stand_in;
mod suggest;
pub mod tools;
mod version;
pub mod yaml;

pub use error::{Context, Error, Result};
