//! Stub CRDs and stand-in updates, on a real control plane.

use std::sync::Arc;
use std::time::Duration;

use orphanproof_harness::config::Config;
use orphanproof_harness::kube::api::Api;
use orphanproof_harness::kube::object::{Object, RUN_LABEL};
use orphanproof_harness::record::{Op, Party, Record, Recorder};
use orphanproof_harness::stand_in::{Reach, Updater};
use serde_json::{Value, json};

use crate::bench::Bench;
use crate::project::{Project, config_map, crd, object, widget, with};

const GATEWAY_API: &str = "gateway.networking.k8s.io/v1";
const LIMIT: Duration = Duration::from_secs(120);

struct Lab {
    api: Api,
    recorder: Arc<Recorder>,
    updater: Updater,
}

impl Lab {
    async fn start(bench: &Bench, config: &Config) -> Self {
        let recorder = Arc::new(Recorder::start(&*bench.cluster).await.unwrap());
        recorder.turn().await.unwrap();
        let updates = config.stand_ins.updates.clone();
        let reach = (!bench.cluster.is_exclusive()).then(|| Reach::own_objects("ours", &[], &updates, &recorder));
        let updater = Updater::start(bench.api.clone(), recorder.clone(), updates, reach);
        Self { api: Api::connect(bench.cluster.kubeconfig(), "somebody").await.unwrap(), recorder, updater }
    }

    async fn create(&self, namespace: &str, object: Value) -> Value {
        self.api.create(&with(object, json!({"metadata": {"namespace": namespace}}))).await.unwrap()
    }

    async fn until(&self, object: &Value, holds: impl Fn(&Value) -> bool) -> Value {
        let now = || self.recorder.object(object.uid()).unwrap_or_default();
        assert!(self.recorder.until(LIMIT, || holds(&now())).await, "{:#}\n{:?}", now(), self.updater.refusals());
        now()
    }

    /// The updater notes a write only after the reply, which the watch may overtake.
    async fn told<T>(&self, count: usize, list: impl Fn(&Updater) -> Vec<T>) -> Vec<T> {
        let told = async {
            while list(&self.updater).len() < count {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        tokio::time::timeout(LIMIT, told).await.unwrap();
        list(&self.updater)
    }

    async fn simulated(&self, count: usize) -> Vec<String> {
        let simulations = self.told(count, Updater::simulations).await;
        simulations.iter().map(|it| format!("{:?} {}", it.what, it.object)).collect()
    }
}

fn labelled(object: Value, key: &str, value: &str) -> Value {
    with(object, json!({"metadata": {"labels": {key: value}}}))
}

fn has_role(object: &Value) -> bool {
    object["metadata"]["labels"]["role"] == "primary"
}

fn has_observed(generation: u64) -> impl Fn(&Value) -> bool {
    move |object| object.condition("Programmed").is_some_and(|it| it["observedGeneration"] == generation)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stub_is_served_and_its_objects_are_updated_by_the_harness() {
    let (project, bench) = (Project::new(), Bench::start().await);
    project.objects("real.yaml", [crd("Widget"), object(GATEWAY_API, "GatewayClass", "class")]);
    let config = project.config(
        "install: []",
        &format!(
            "prerequisites: [{{manifests: real.yaml}}]
standIns:
  kinds:
    - {{apiVersion: {GATEWAY_API}, kind: Gateway}}
    - {{apiVersion: {GATEWAY_API}beta1, kind: Gateway}}
    - {{apiVersion: {GATEWAY_API}, kind: GatewayClass, scope: Cluster}}
    - {{apiVersion: example.com/v1, kind: Widget}}
  updates:
    - {{kind: Gateway, name: 'edge*', labels: {{app: a}}, setLabels: {{role: primary}}}}
    - {{kind: Gateway, name: edge, status: {{conditions: [{{type: Programmed}}]}}}}
    - {{kind: Widget, status: {{conditions: [{{type: Programmed}}]}}}}"
        ),
    );
    let mut installer = bench.installer(&config).await;
    installer.install_prerequisites().await.unwrap();
    let stubs = Vec::from_iter(installer.stubs().iter().map(|crd| &crd.name));
    assert_eq!(stubs, ["gatewayclasses.gateway.networking.k8s.io", "gateways.gateway.networking.k8s.io"]);

    let lab = Lab::start(&bench, &config).await;
    lab.create("default", object(&format!("{GATEWAY_API}beta1"), "Gateway", "edge-of-another-app")).await;
    lab.create("default", labelled(object(GATEWAY_API, "Gateway", "inner"), "app", "a")).await;
    let edge = lab.create("default", labelled(object(GATEWAY_API, "Gateway", "edge"), "app", "a")).await;
    assert!(has_role(&lab.until(&edge, has_observed(1)).await));
    lab.api.merge(&edge.reference(), "", &json!({"spec": {"port": 80}})).await.unwrap();
    lab.until(&edge, has_observed(2)).await;
    // This kind has no status subresource, so the update itself raises the generation.
    let plain = lab.create("default", widget("plain")).await;
    assert_eq!(lab.until(&plain, has_observed(2)).await["metadata"]["generation"], 2);

    let expected =
        ["StatusSet Widget default/plain", "StatusSet Gateway default/edge", "LabelsSet Gateway default/edge"];
    assert_eq!(lab.simulated(3).await, expected);
    let tape = lab.recorder.tape().await.unwrap();
    let writers = tape.iter().filter_map(|(_, record)| match record {
        Record::Change(it) if it.op == Op::Modified && it.object.uid() == edge.uid() => Some(it.by.as_ref()?.party),
        _ => None,
    });
    assert_eq!(Vec::from_iter(writers)[..2], [Party::Harness; 2]);
    assert!(lab.updater.refusals().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live run; ci/nightly runs it"]
async fn an_update_that_is_refused_dropped_or_undone_is_told() {
    let (project, bench) = (Project::new(), Bench::start().await);
    let config = project.config(
        "install: []",
        "standIns:
  updates:
    - {kind: Service, name: refused, status: {loadBalancer: {ingress: [{ip: nowhere}]}}}
    - {kind: ConfigMap, name: dropped, status: {ready: true}}
    - {kind: ConfigMap, labels: {side: a}, setLabels: {side: b}}
    - {kind: ConfigMap, labels: {side: b}, setLabels: {side: a}}",
    );
    let lab = Lab::start(&bench, &config).await;
    let service = with(object("v1", "Service", "refused"), json!({"spec": {"ports": [{"port": 80}]}}));
    let objects = [service, config_map("dropped", ""), labelled(config_map("undone", ""), "side", "a")];
    let causes = [
        "orphanproof.yaml:5 failed on Service default/refused: the API server refused it: ",
        "orphanproof.yaml:6 failed on ConfigMap default/dropped: the API server did not keep status.ready",
        "failed on ConfigMap default/undone: something keeps undoing it",
    ];
    for (index, (object, cause)) in objects.into_iter().zip(causes).enumerate() {
        lab.create("default", object).await;
        let refusal = lab.told(index + 1, Updater::refusals).await.remove(index);
        assert!(refusal.message.contains(cause) && !refusal.is_temporary, "{refusal:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live run; ci/nightly runs it"]
async fn on_a_shared_cluster_only_the_runs_own_objects_are_updated() {
    let (project, bench) = (Project::new(), Bench::start().await.shared());
    let config = project.config("install: []", "standIns: {updates: [{kind: Secret, setLabels: {role: primary}}]}");
    let secret = |name: &str| with(object("v1", "Secret", name), json!({"metadata": {"namespace": "default"}}));
    let adopted = bench.api.create(&secret("adopted")).await.unwrap();
    let lab = Lab::start(&bench, &config).await;
    let ours = lab.create("default", labelled(config_map("ours", ""), RUN_LABEL, "ours")).await;
    let theirs = lab.create("default", labelled(config_map("theirs", ""), RUN_LABEL, "theirs")).await;
    let owned_by = |owners: &[&Value]| {
        let reference =
            |it: &&Value| json!({"apiVersion": "v1", "kind": "ConfigMap", "name": it.name(), "uid": it.uid()});
        json!({"metadata": {"ownerReferences": Vec::from_iter(owners.iter().map(reference))}})
    };
    lab.api.merge(&adopted.reference(), "", &owned_by(&[&ours])).await.unwrap();
    lab.create("default", secret("unrelated")).await;
    lab.create("default", with(secret("shared"), owned_by(&[&ours, &theirs]))).await;
    let owned = lab.create("default", with(secret("owned"), owned_by(&[&ours]))).await;
    lab.until(&owned, has_role).await;
    bench.api.create(&labelled(object("v1", "Namespace", "made"), RUN_LABEL, "ours")).await.unwrap();
    lab.until(&lab.create("made", secret("inside")).await, has_role).await;
    assert_eq!(lab.simulated(2).await, ["LabelsSet Secret default/owned", "LabelsSet Secret made/inside"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live run; ci/nightly runs it"]
async fn a_stub_never_replaces_a_real_crd() {
    let (project, bench) = (Project::new(), Bench::start().await);
    project.objects("real.yaml", [crd("Widget")]);
    let rest =
        "prerequisites: [{manifests: real.yaml}]\nstandIns: {kinds: [{apiVersion: example.com/v2, kind: Widget}]}";
    let mut installer = bench.installer(&project.config("install: []", rest)).await;
    let refusal = project.refusal(installer.install_prerequisites().await);
    assert!(
        refusal.starts_with("orphanproof.yaml:4: ") && refusal.ends_with("Widget in [example.com/v1]"),
        "{refusal}"
    );
    assert_eq!(bench.live("", &crd("Widget")).await.text("/spec/versions/0/name"), "v1");
}
