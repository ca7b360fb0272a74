//! Talking to an API server: the client, discovery, and objects held as JSON.

pub mod api;
pub(crate) mod connection;
pub(crate) mod deletion;
pub mod groups;
pub(crate) mod inventory;
pub(crate) mod note;
pub mod object;
pub(crate) mod pki;
pub mod rbac;
pub(crate) mod version;
