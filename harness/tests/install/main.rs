//! The configuration loader and the installer, through their public interface.

mod bench;
mod config;
mod helm;
mod manifests;
mod plain;
mod prepare;
mod project;
