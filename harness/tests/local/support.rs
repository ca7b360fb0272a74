//! One cluster for the tests that can share it, and a namespace for each.

use std::collections::BTreeSet;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use orphanproof_harness::cluster::local::{self, LocalCluster};
use orphanproof_harness::cluster::{Cluster, ClusterOptions, ControllerProcess, Simulated};
use orphanproof_harness::kube::api::{Api, HARNESS_AGENT, Propagation};
use orphanproof_harness::kube::object::{Object, ObjectRef};
use orphanproof_harness::progress::Progress;
use orphanproof_harness::record::{Record, Recorder};
use orphanproof_harness::tools::Tools;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;

/// It is never dropped: its processes and folder go when this program ends.
static SHARED: LazyLock<LocalCluster> = LazyLock::new(|| {
    let start = || {
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let version = std::env::var("ORPHANPROOF_TEST_KUBERNETES").ok();
            let cluster = start(version.as_deref()).await;
            cluster.wake_collector().await.unwrap();
            cluster
        })
    };
    std::thread::spawn(start).join().unwrap()
});
static PROCESSES: Mutex<Vec<ControllerProcess>> = Mutex::new(Vec::new());

pub async fn start(version: Option<&str>) -> LocalCluster {
    let mut options = ClusterOptions::default();
    options.kubernetes_version = version.map(str::to_owned);
    let tools = Tools::new(&options, Progress::default()).unwrap();
    local::start(&tools, &Progress::default()).await.unwrap()
}

pub async fn connect(cluster: &LocalCluster) -> Api {
    Api::connect(cluster.kubeconfig(), HARNESS_AGENT).await.unwrap()
}

/// Polls until `look` finds something.
pub async fn eventually<T>(what: &str, mut look: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(180);
    loop {
        if let Some(found) = look().await {
            return found;
        }
        assert!(Instant::now() < deadline, "never seen: {what}");
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}

pub async fn gaps(recorder: &Recorder) -> BTreeSet<String> {
    recorder.sync_watches().await.unwrap();
    recorder.wait_for_audit().await.unwrap();
    let gap = |(_, record)| if let Record::Gap(cause) = record { Some(cause) } else { None };
    recorder.tape().await.unwrap().into_iter().filter_map(gap).collect()
}

/// The command that runs one test of this program again, as a child.
pub fn this_test(name: &str) -> Vec<String> {
    let program = std::env::current_exe().unwrap().display().to_string();
    [&program, "--exact", name, "--include-ignored", "--nocapture"].map(str::to_owned).into()
}

pub fn shell(script: &str) -> Vec<String> {
    ["/bin/sh", "-c", script].map(str::to_owned).into()
}

/// A Deployment `app`, with `pod` merged into its Pod's spec and `container` into its container.
pub fn deployment(pod: Value, container: Value) -> Value {
    let mut spec = json!({"containers": [{"name": "manager", "image": "none"}]});
    json_patch::merge(&mut spec["containers"][0], &container);
    json_patch::merge(&mut spec, &pod);
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "app"},
        "spec": {
            "selector": {"matchLabels": {"app": "app"}},
            "template": {"metadata": {"labels": {"app": "app"}}, "spec": spec},
        },
    })
}

pub fn plain_deployment() -> Value {
    deployment(json!({}), json!({}))
}

/// An object of the core group, with `rest` merged in.
pub fn core(kind: &str, name: &str, rest: Value) -> Value {
    let mut object = json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}});
    json_patch::merge(&mut object, &rest);
    object
}

/// A namespace of one test, and the working folder of its processes.
pub struct Lab<'a> {
    pub api: Api,
    pub node: &'a local::SimulatedNode,
    pub namespace: &'static str,
    pub dir: TempDir,
}

impl<'a> Lab<'a> {
    pub async fn new(namespace: &'static str) -> Self {
        Self::on(&SHARED, namespace).await
    }

    pub async fn on(cluster: &'a LocalCluster, namespace: &'static str) -> Self {
        let api = connect(cluster).await;
        api.create(&core("Namespace", namespace, json!({}))).await.unwrap();
        let lab = Self { api, node: cluster.node().unwrap(), namespace, dir: TempDir::new().unwrap() };
        lab.until(&lab.place(core("ServiceAccount", "default", json!({}))), |_| true).await;
        lab
    }

    pub fn place(&self, mut object: Value) -> Value {
        object["metadata"]["namespace"] = self.namespace.into();
        object
    }

    pub async fn create(&self, object: Value) -> Value {
        self.api.create(&self.place(object)).await.unwrap()
    }

    pub async fn patch(&self, object: &Value, patch: Value) {
        self.api.merge(&object.reference(), "", &patch).await.unwrap();
    }

    pub async fn scale(&self, workload: &Value, replicas: u32) {
        self.patch(workload, json!({"spec": {"replicas": replicas}})).await;
    }

    pub async fn delete(&self, object: &Value) {
        assert!(self.api.delete(&object.reference(), Propagation::Background).await.unwrap());
    }

    pub fn set_command(&self, workload: &Value, command: Vec<String>) {
        self.set_commands(workload, [(None, command)]);
    }

    /// Gives a command to each of some containers.
    pub fn set_commands<const N: usize>(&self, workload: &Value, commands: [(Option<&str>, Vec<String>); N]) {
        let workload = self.place(workload.clone()).reference();
        let mut processes = PROCESSES.lock();
        processes.retain(|process| process.workload != workload);
        processes.extend(commands.map(|(container, command)| ControllerProcess {
            workload: workload.clone(),
            container: container.map(str::to_owned),
            command,
            env: [("CONFIGURED".to_owned(), "for $(HOSTNAME)".to_owned())].into(),
            pass_env: Vec::new(),
            dir: self.dir.path().to_owned(),
            network: None,
        }));
        self.node.set_programs(processes.clone());
    }

    /// Creates a workload that runs `command`.
    pub async fn run(&self, workload: Value, command: Vec<String>) -> Value {
        self.set_command(&workload, command);
        self.create(workload).await
    }

    pub async fn until(&self, object: &Value, test: impl Fn(&Value) -> bool) -> Value {
        let name = object.reference();
        let look = async || self.api.get(&name).await.unwrap().filter(&test);
        eventually(&name.to_string(), look).await
    }

    pub async fn until_gone(&self, object: &Value) {
        let name = object.reference();
        let is_gone = |found: Option<Value>| found.is_none_or(|found| found.uid() != object.uid());
        let look = async || is_gone(self.api.get(&name).await.unwrap()).then_some(());
        eventually(&format!("the end of {name}"), look).await;
    }

    pub async fn pods(&self) -> Vec<Value> {
        self.api.list("v1", "Pod", Some(self.namespace)).await.unwrap()
    }

    pub async fn pod_where(&self, test: impl Fn(&Value) -> bool) -> Value {
        eventually("such a Pod", async || self.pods().await.into_iter().find(&test)).await
    }

    /// Waits for `count` whole lines that begin with `prefix`, and returns the rest of each.
    pub async fn lines(&self, workload: &Value, prefix: &str, count: usize) -> Vec<String> {
        eventually(prefix, async || {
            let log = self.node.log(&workload.reference());
            let lines = log.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
            let found: Vec<_> = lines.filter_map(|line| Some(line.strip_prefix(prefix)?.to_owned())).collect();
            (found.len() >= count).then_some(found)
        })
        .await
    }

    pub async fn line(&self, workload: &Value, prefix: &str) -> String {
        self.lines(workload, prefix, 1).await.remove(0)
    }

    pub fn simulated(&self, what: Simulated) -> Vec<ObjectRef> {
        let simulations = self.node.simulations().into_iter().filter(|s| s.what == what);
        let is_ours = |o: &ObjectRef| o.namespace.as_ref().unwrap_or(&o.name) == self.namespace;
        simulations.map(|simulation| simulation.object).filter(is_ours).collect()
    }
}

pub fn is_ready(pod: &Value) -> bool {
    pod.condition("Ready").is_some_and(|ready| ready["status"] == "True")
}

pub fn main_status(pod: &Value) -> &Value {
    &pod["status"]["containerStatuses"][0]
}

/// A process that nobody has reaped yet has ended too.
pub fn is_alive(pid: &str) -> bool {
    let pid = nix::unistd::Pid::from_raw(pid.parse().unwrap());
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    !stat.contains(") Z ") && nix::sys::signal::kill(pid, None).is_ok()
}
