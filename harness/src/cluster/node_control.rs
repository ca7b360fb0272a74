//! What the simulated node is told to run, and what it says that it has pretended.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::Network;
use crate::kube::object::ObjectRef;

/// What a container of a workload runs: its own image, or a command that stands in for it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ControllerProcess {
    /// A Deployment or a StatefulSet.
    pub workload: ObjectRef,
    pub container: Option<String>,
    /// Empty for the image.
    pub command: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// The variables of the user's environment that it gets.
    pub pass_env: Vec<String>,
    pub dir: PathBuf,
    /// Set unless its command is a `run`.
    pub network: Option<Network>,
}

impl ControllerProcess {
    pub fn is_image(&self) -> bool {
        self.command.is_empty()
    }
}

/// What an `entrypoint` has tried to reach from its own network, in vain.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Dial {
    /// A Service whose Pods are simulated.
    Service(ObjectRef),
    /// A Pod's address, or one outside the cluster. The kernel does not tell which.
    Address,
    /// A name that is not of the cluster.
    Outside(String),
}

/// Something that a real cluster would have done, and this one only pretended to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Simulation {
    pub what: Simulated,
    pub object: ObjectRef,
}

/// The kinds of pretence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Simulated {
    /// A process stood in for the workload's image.
    ProcessForImage,
    /// The Pod was marked ready, and none of its containers ran.
    PodReady,
    /// The Pod was marked as succeeded, and none of its containers ran. The object is its Job.
    JobCompleted,
    /// The claim was bound to a volume that does not exist.
    ClaimBound,
    /// The Service was given a load balancer address that leads nowhere.
    LoadBalancer,
    /// A webhook of this configuration has no process behind it, so it is not called.
    WebhookBypassed,
    /// The harness stood in for cert-manager, or for whatever else issues this Secret's certificate.
    CertificateIssued,
    /// The Pod was deleted, and the `preStop` hook of one of its containers did not run.
    PreStopSkipped,
    /// A controller's Pod, or one of its containers, was shown as running while no process ran for it.
    ReplicaNotRun,
    /// The operator tried to run a command in the Pod, which has no container to run it in.
    ExecFailed,
    /// An init container of a controller's Pod did not run.
    InitContainerSkipped,
    /// The CRD is a stub from `standIns.kinds`, with no schema and no controller.
    StubCrd,
    /// The harness wrote to the object's status, as `standIns.updates` asks.
    StatusSet,
    /// The harness labelled the object, as `standIns.updates` asks.
    LabelsSet,
}
