//! The configuration loader and the installer, through their public interface.

mod bench;
mod bundle;
mod checks;
mod config;
mod fingerprint;
mod helm;
mod manifests;
mod manual;
mod plain;
mod prepare;
mod project;
mod stand_ins;
