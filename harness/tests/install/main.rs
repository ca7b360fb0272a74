//! The configuration loader and the installer, through their public interface.

mod config;
mod manifests;
mod prepare;
mod project;
