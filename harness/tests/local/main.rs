//! The local cluster, on the real control plane.

mod aggregated;
mod api;
mod control_plane;
mod infrastructure;
mod lifetime;
mod not_run;
mod processes;
mod proxy;
mod recorder;
mod simulation;
mod support;
mod volumes;
mod webhooks;
