//! The local cluster, on the real control plane.

mod control_plane;
mod lifetime;
mod processes;
mod proxy;
mod recorder;
mod simulation;
mod support;
mod volumes;
mod webhooks;
