//! The command line as a user meets it. Nothing here starts a cluster.

#[path = "../desk/mod.rs"]
mod desk;
mod init;
mod previous;
mod released;
mod reports;
mod run;
mod shards;
mod usage;
mod validate;

use desk::*;
