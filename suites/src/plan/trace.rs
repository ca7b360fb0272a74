//! What two plain lifecycles have shown of the operator's requests and objects.

use std::collections::BTreeSet;

use orphanproof_harness::fault::GroupResource;
use orphanproof_harness::kube::object::ObjectRef;

use super::{DerivedChange, Stop, UsedName};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Creation,
    Cleanup,
}

/// A request of the operator at which a fault can be injected.
#[derive(Clone, Debug)]
pub(crate) struct Point {
    pub phase: Phase,
    /// What the request does: `delete-clusterrole`.
    pub name: String,
    /// The kinds whose objects are told apart by name.
    pub by_name: BTreeSet<String>,
    /// Set for a write.
    pub written: Option<Written>,
}

/// What a write does, and to what.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Written {
    pub resource: GroupResource,
    /// `create`, `add-finalizer`, `status` and the like.
    pub verb: String,
    pub is_owner: bool,
    pub has_owner_reference: bool,
}

impl Written {
    /// Whether it takes a finalizer off the owner.
    pub fn is_release(&self) -> bool {
        self.is_owner && self.verb == "remove-finalizer"
    }
}

impl Point {
    /// Whether a plain lifecycle may do without it, as it may without a read or a write of a status.
    pub fn is_optional(&self) -> bool {
        self.written.as_ref().is_none_or(|written| written.verb == "status")
    }

    /// The start of a case's variant name.
    pub fn id(&self) -> String {
        format!("{}-{}", if self.phase == Phase::Creation { "creation" } else { "cleanup" }, self.name)
    }
}

/// An object that a scenario can remove ahead of the operator.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Target {
    /// The same in every lifecycle.
    pub label: String,
    /// What it has in common with identical objects, such as replicas, or the copies in other namespaces.
    pub form: String,
    pub name: ObjectRef,
    pub uid: String,
    /// Whether it was there before the owner, and only has an entry for it.
    pub shared: bool,
    pub has_finalizer: bool,
}

/// What the resilience scenarios make their cases from.
#[derive(Clone, Default)]
pub(crate) struct Trace {
    pub points: Vec<Point>,
    pub targets: Vec<Target>,
    pub names: Vec<UsedName>,
    /// Those that are likeliest to remove an object come first.
    pub changes: Vec<DerivedChange>,
    /// Whether the operator reconciles one of the needs too.
    pub serves_a_need: bool,
    /// The kinds that the operator watches, if it talks through the proxy.
    pub watched: BTreeSet<GroupResource>,
    /// Why no fault can be injected.
    pub no_injector: Option<Stop>,
    /// Why no read can be failed, no reply lost and no view made stale.
    pub no_proxy: Option<Stop>,
}

impl Trace {
    /// The points that are writes, or the reason for which none can be used.
    pub fn writes(&self) -> Result<impl Iterator<Item = &Point>, Stop> {
        self.no_injector.clone().map_or(Ok(self.points.iter().filter(|point| point.written.is_some())), Err)
    }
}
