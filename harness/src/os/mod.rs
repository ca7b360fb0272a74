//! This machine's processes, files and limits.

pub(crate) mod cache;
pub mod file;
pub mod machine;
pub(crate) mod open_files;
pub mod process;
pub(crate) mod write;
