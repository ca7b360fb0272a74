//! What two plain lifecycles have shown of the operator's requests and objects.

use std::collections::BTreeSet;

use orphanproof_harness::fault::GroupResource;
use orphanproof_harness::kube::object::ObjectRef;

use super::{DerivedChange, NotRun, UsedName};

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
    pub is_read: bool,
    /// Whether a plain lifecycle may do without it.
    pub optional: bool,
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

/// Which faults the harness can inject on a cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Injection {
    /// The cluster has no route to this machine.
    NoRoute,
    /// A policy of the cluster forbids the webhook.
    Forbidden,
    /// It should have one, but the API server did not call the webhook in time.
    Unanswered,
    Writes,
    /// Writes alone, since the operator does not talk through the proxy that it was pointed at.
    ProxyUnused,
    /// The operator also talks through the proxy, so reads can be failed, replies lost and views stale.
    WritesAndReads,
}

impl Injection {
    /// Why no fault can be injected, if none can.
    pub fn obstacle(self) -> Option<NotRun> {
        match self {
            Self::NoRoute => Some(NotRun::inconclusive(
                "the API server cannot reach this machine, so no fault was injected; use the local cluster, \
                 or leave this scenario out",
            )),
            Self::Forbidden => Some(NotRun::inconclusive(
                "a policy of this cluster forbids the fault injector's webhook, so no fault was injected; \
                 use another cluster, or leave this scenario out",
            )),
            Self::Unanswered => Some(NotRun::inconclusive(
                "the API server did not call the fault injector in time, so no fault was injected; \
                 check that no firewall stands between the cluster and this machine, and run again with less load",
            )),
            Self::Writes | Self::ProxyUnused | Self::WritesAndReads => None,
        }
    }

    /// Why the operator cannot be given a stale view, if it cannot.
    pub fn obstacle_to_stale_views(self) -> Option<NotRun> {
        match self {
            Self::Writes => Some(NotRun::inconclusive(
                "on an existing cluster the operator does not talk through the proxy, so it got no stale view; \
                 use another cluster, or leave this scenario out",
            )),
            Self::ProxyUnused => Some(NotRun::inconclusive(
                "the operator did not talk through the proxy, so it got no stale view; a Pod must find the API server \
                 by KUBERNETES_SERVICE_HOST, and be allowed to reach this machine. Or use the local cluster",
            )),
            other => other.obstacle(),
        }
    }
}

/// What the resilience scenarios make their cases from.
#[derive(Clone)]
pub(crate) struct Trace {
    pub points: Vec<Point>,
    pub targets: Vec<Target>,
    pub names: Vec<UsedName>,
    pub changes: Vec<DerivedChange>,
    /// The changes that flip a switch, and so may turn a feature on or off.
    pub switches: Vec<DerivedChange>,
    /// Whether the operator reconciles one of the needs too.
    pub serves_a_need: bool,
    /// The kinds that the operator watches, if it talks through the proxy.
    pub watched: BTreeSet<GroupResource>,
    pub injection: Injection,
}

impl Trace {
    /// The points that are writes, or the reason for which none can be used.
    pub fn writes(&self) -> Result<impl Iterator<Item = &Point>, NotRun> {
        self.injection.obstacle().map_or(Ok(self.points.iter().filter(|point| !point.is_read)), Err)
    }
}
