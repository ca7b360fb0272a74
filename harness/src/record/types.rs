//! What the recorder writes down. These types are part of the journal's stored format.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// One write to one object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub op: Op,
    /// As it was after the write, with Secret values hashed.
    pub object: Arc<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<Actor>,
}

/// What a [`Change`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Op {
    Added,
    Modified,
    Deleted,
}

/// Who made a request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Actor {
    pub party: Party,
    /// The caller's user name or, with [`Evidence::ManagedFields`], its field manager.
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub impersonated: Option<String>,
    pub evidence: Evidence,
}

/// The side that an [`Actor`] is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Party {
    Operator,
    /// A scenario.
    Harness,
    Installer,
    /// Kubernetes' garbage collector.
    Collector,
    /// Any other part of Kubernetes, the simulated node included.
    Kubernetes,
    /// A field manager that was already at work before any owner existed.
    Background,
    Other,
}

/// How an [`Actor`] was found, strongest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Evidence {
    /// The audit log names the object that the request produced.
    Audit,
    /// The audit log has a request of that verb, namespace and name at that time. Secrets have no more, nor has
    /// a write whose client hung up before the reply.
    AuditTiming,
    ManagedFields,
}

/// A request of the operator that was refused, or that read or reached for a Pod.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub verb: String,
    /// The plural name, with `/subresource` if there was one.
    pub resource: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Empty if the resource is not served.
    pub kind: String,
    #[serde(rename = "apiVersion")]
    pub api_version: String,
    pub code: u16,
    pub message: String,
}

/// One thing that the recorder saw.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Record {
    /// An object as it was when recording began. Only those that later records touch appear.
    Existing(Arc<Value>),
    Change(Change),
    Request(Request),
    /// The recorder missed something, for this reason.
    Gap(String),
}
