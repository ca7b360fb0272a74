//! What the rest of the harness asks of the simulated node.

use std::collections::BTreeMap;
use std::path::PathBuf;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::config::Network;
use crate::kube::object::ObjectRef;

/// The process that stands in for a workload's image.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ControllerProcess {
    /// A Deployment or a StatefulSet.
    pub workload: ObjectRef,
    pub container: Option<String>,
    pub command: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// The variables of the user's environment that it gets.
    pub pass_env: Vec<String>,
    pub dir: PathBuf,
}

/// A process, and how it is kept apart from this machine.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Program {
    pub process: ControllerProcess,
    /// Set if its command is an `entrypoint`, and not a `run`.
    pub network: Option<Network>,
}

impl Program {
    pub fn new(process: ControllerProcess, network: Option<Network>) -> Self {
        Self { process, network }
    }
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
    /// The harness stood in for whatever issues this Secret's certificate.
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

/// Steers the simulated node.
#[async_trait]
pub trait NodeControl: Send + Sync {
    /// Sets the programs for Pods that appear from now on. Running Pods keep theirs.
    fn set_programs(&self, programs: Vec<Program>);

    /// Sends processes that start from now on to this URL in place of the API server.
    ///
    /// `ca_pem` is what they should trust there.
    fn set_api_server(&self, url: String, ca_pem: String);

    /// Whether every Pod of a workload runs its process, although these share this machine's ports. By default, only
    /// one does at a time.
    fn set_overlap(&self, _workload: &ObjectRef, _may_overlap: bool) {}

    /// Kills the workload's process with SIGKILL and waits for its end.
    ///
    /// It is not started again until the workload has a new Pod, and no restart is counted.
    async fn kill(&self, workload: &ObjectRef) -> Result<()>;

    /// The end of all that the workload's processes have printed, up to a few megabytes.
    fn log(&self, workload: &ObjectRef) -> String;

    /// Everything that was simulated so far, in order. Entries are only ever appended.
    fn simulations(&self) -> Vec<Simulation>;
}
