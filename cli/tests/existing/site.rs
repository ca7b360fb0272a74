//! A real control plane that the test owns, and that the program meets as an existing cluster.

use std::collections::BTreeSet;
use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use orphanproof_fixtures::Project;
use orphanproof_harness::cluster::{Cluster, ClusterOptions, ControllerProcess, Provider};
use orphanproof_harness::config::Config;
use orphanproof_harness::install::{Installer, prepare};
use orphanproof_harness::kube::api::Api;
use orphanproof_harness::kube::object::{Object, ObjectRef};
use orphanproof_harness::progress::Progress;
use orphanproof_harness::record::Recorder;
use orphanproof_harness::tools::Tools;
use serde_json::{Value, json};
use tokio::process::{Child, Command};

use crate::desk::{Desk, Ran};

pub const WIDGETS: &str = "example.com/v1";
const LISTED: [(&str, &str); 11] = [
    ("v1", "Namespace"),
    ("v1", "ConfigMap"),
    ("v1", "Secret"),
    ("v1", "ServiceAccount"),
    ("v1", "Service"),
    ("apps/v1", "Deployment"),
    ("rbac.authorization.k8s.io/v1", "ClusterRole"),
    ("rbac.authorization.k8s.io/v1", "ClusterRoleBinding"),
    ("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
    ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"),
    ("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration"),
];

pub struct Site {
    pub desk: Desk,
    pub api: Api,
    /// The flags that name the cluster, without `--disposable`.
    pub flags: String,
    cluster: Arc<dyn Cluster>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Install {
    ByTheRun,
    Beforehand,
}

pub fn controller() -> ObjectRef {
    ObjectRef::new("apps/v1", "Deployment", Some("widget-system"), "widget-controller")
}

impl Site {
    pub async fn new(project: Project, install: Install) -> Self {
        let (desk, options, progress) = (Desk::with(project), ClusterOptions::default(), Progress::default());
        let tools = Tools::new(&options, progress.clone()).unwrap();
        let config = Config::load(&desk.path("orphanproof.yaml")).unwrap();
        let prepared = prepare(&config.operator, &config, &tools, Provider::Local).await.unwrap();
        let cluster = options.start(&tools, &progress).await.unwrap();
        let processes = prepared.controllers.iter().filter_map(|controller| controller.process.clone());
        cluster
            .node()
            .unwrap()
            .set_programs(processes.map(|process| ControllerProcess { network: None, ..process }).collect());
        if install == Install::Beforehand {
            let mut installer = Installer::new(cluster.clone(), tools, &config, progress).await.unwrap();
            installer.install(&prepared).await.unwrap();
            let steps = "  install:\n    - manifests: deploy/\n";
            assert!(desk.read("orphanproof.yaml").contains(steps));
            desk.write("orphanproof.yaml", desk.read("orphanproof.yaml").replace(steps, ""));
        }
        cluster.wake_collector().await.unwrap();

        let kubeconfig = kube::config::Kubeconfig::read_from(cluster.kubeconfig()).unwrap();
        let flags = format!(
            "--cluster existing --kubeconfig {} --context {}",
            cluster.kubeconfig().display(),
            kubeconfig.contexts[0].name
        );
        let api = Api::connect(cluster.kubeconfig(), "somebody-else").await.unwrap();
        let site = Self { desk, api, flags, cluster };
        site.await_furniture().await;
        site
    }

    pub fn kubeconfig(&self) -> &std::path::Path {
        self.cluster.kubeconfig()
    }

    pub async fn recorder(&self) -> Recorder {
        Recorder::start(&*self.cluster).await.unwrap()
    }

    /// Waits for what Kubernetes puts in each namespace.
    pub async fn await_furniture(&self) {
        for namespace in self.api.list("v1", "Namespace", None).await.unwrap() {
            for (kind, name) in [("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt")] {
                let object = ObjectRef::new("v1", kind, Some(namespace.name()), name);
                eventually(async || self.api.get(&object).await.unwrap()).await;
            }
        }
    }

    /// Each object of the kinds that a run touches, with all that the harness may change in it.
    pub async fn listing(&self) -> BTreeSet<String> {
        let mut lines = BTreeSet::new();
        for (api_version, kind) in LISTED {
            for object in self.api.list(api_version, kind, None).await.unwrap() {
                let metadata = &object["metadata"];
                let state = json!([
                    [metadata["uid"], metadata["deletionTimestamp"], metadata["finalizers"]],
                    metadata["annotations"].to_string().contains("orphanproof"),
                    [object["spec"]["replicas"], object["webhooks"], object["subjects"]],
                ]);
                // Kubernetes' own controllers make their accounts when they first have work.
                if (kind, object.namespace()) != ("ServiceAccount", Some("kube-system")) {
                    lines.insert(format!("{} {state}", object.reference()));
                }
            }
        }
        lines
    }

    pub async fn assert_as_before(&self, before: &BTreeSet<String>) {
        let after = self.listing().await;
        let (lost, new) = (before - &after, &after - before);
        assert!(lost.is_empty() && new.is_empty(), "lost: {lost:#?}\nnew: {new:#?}");
    }

    pub fn start(&self, line: &str) -> Run<'_> {
        let mut command = Command::from(self.desk.command(&format!("{line} {}", self.flags)));
        command.stdout(File::create(self.desk.path("out.txt")).unwrap());
        command.stderr(File::create(self.desk.path("err.txt")).unwrap());
        Run { child: command.kill_on_drop(true).spawn().unwrap(), desk: &self.desk }
    }

    /// The Widgets of a cluster that may not know the kind yet.
    pub async fn widgets(&self) -> Vec<Value> {
        self.api.get_path(&format!("/apis/{WIDGETS}/widgets")).await.unwrap_or_default().items("/items").to_vec()
    }
}

pub struct Run<'a> {
    child: Child,
    desk: &'a Desk,
}

impl Run<'_> {
    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id().unwrap().cast_signed()), signal).unwrap();
    }

    /// Waits for something that must happen before the run ends.
    pub async fn until<T>(&mut self, look: impl AsyncFnMut() -> Option<T>) -> T {
        tokio::select! {
            found = eventually(look) => found,
            _ = self.child.wait() => panic!("ended early:\n{}\n{}", self.desk.read("out.txt"), self.desk.read("err.txt")),
        }
    }

    pub async fn ended(mut self) -> Ran {
        let code = self.child.wait().await.unwrap().code();
        Ran { code, out: self.desk.read("out.txt"), err: self.desk.read("err.txt") }
    }
}

pub async fn eventually<T>(mut look: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(300);
    loop {
        if let Some(found) = look().await {
            return found;
        }
        assert!(Instant::now() < deadline, "it never happened");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
