//! The real Helm on a real control plane.

use orphanproof_harness::cluster::ClusterOptions;
use orphanproof_harness::cluster::Provider::{self, Existing, K3s, Kind, Local};
use orphanproof_harness::install::Direction::{Rollback, Upgrade};
use orphanproof_harness::install::prepare;
use orphanproof_harness::kube::object::Object;
use orphanproof_harness::progress::Progress;
use orphanproof_harness::tools::Tools;
use rstest::rstest;
use serde_json::{Value, json};

use crate::bench::{Bench, kept, printing};
use crate::project::{Project, annotated, config_map, crd, deployment, object, prepared, with};

const HOOK: &str = "helm.sh/hook";

fn job(name: &str, event: &str) -> Value {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "a", "image": "a"}]});
    let spec = json!({"spec": {"template": {"spec": pod}}});
    annotated(with(object("batch/v1", "Job", name), spec), HOOK, event)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live run; ci/nightly runs it"]
async fn a_chart_installs_upgrades_rolls_back_and_keeps_what_helm_keeps() {
    let project = Project::new();
    let setting = config_map("setting", "{{ .Values.value | default `unset` }}");
    let precious = annotated(config_map("precious", ""), "helm.sh/resource-policy", "keep");
    let rolled_back = annotated(config_map("rolled-back", ""), HOOK, "post-rollback");
    let jobs = [job("migrate", "pre-install"), job("sweep", "pre-delete")];
    let common = [deployment("manager"), setting.clone(), precious.clone(), rolled_back.clone()];
    for version in ["old", "new"] {
        project.chart(version, [&common[..], &jobs].concat());
        let widgets = annotated(crd("Widget"), "version", version);
        project.objects(&format!("{version}/crds/widget.yaml"), [widgets]);
    }
    project.objects("new/crds/gadget.yaml", [crd("Gadget")]);
    let release = |chart: &str, line| {
        let step = format!("{{helm: {{namespace: ns, chart: {chart}}}}}");
        let operator = format!("install: [{step}], controllers: [{{{}}}]", printing(line));
        project.config(&operator, "")
    };
    let config = release("old, set: {value: one}", "old-runs");
    let old = prepared(&config, Local).await.unwrap();
    let new = prepared(&release("new", "new-runs"), Local).await.unwrap();
    let bench = Bench::start().await;
    let mut installer = bench.installer(&config).await;
    let state = async || {
        let value = bench.live("ns", &setting).await["data"]["value"].take();
        let widgets = bench.live("", &crd("Widget")).await;
        json!([value, widgets["metadata"]["annotations"]["version"]])
    };

    let workload = installer.install(&old).await.unwrap().remove(0).workload;
    bench.await_log(&workload, "old-runs").await;
    assert_eq!(bench.live("ns", &jobs[0]).await["status"]["succeeded"], 1);

    let stop = json!({"spec": {"replicas": 0}});
    bench.api.merge(&workload, "/scale", &stop).await.unwrap();
    installer.switch(&new, Upgrade, false).await.unwrap();
    assert_eq!(state().await, json!(["unset", "old"]));
    assert!(!bench.is_deleted("", &crd("Gadget")).await);
    installer.switch(&new, Upgrade, true).await.unwrap();
    assert_eq!(state().await, json!(["unset", "new"]));
    installer.switch(&old, Rollback, true).await.unwrap();
    assert_eq!(state().await, json!(["one", "old"]));
    assert!(!bench.is_deleted("ns", &rolled_back).await);

    installer.uninstall().await.unwrap();
    assert!(bench.is_deleted("ns", &setting).await);
    let expected = [
        "ConfigMap ns/precious",
        "ConfigMap ns/rolled-back",
        "CustomResourceDefinition gadgets.example.com",
        "CustomResourceDefinition widgets.example.com",
        "Job ns/migrate",
        "Job ns/sweep",
        "Namespace ns",
    ];
    assert_eq!(kept(&installer), expected);
    for (object, _) in installer.kept_by_design() {
        assert!(bench.api.get(&object).await.unwrap().is_some(), "{object}");
    }
    installer.purge().await.unwrap();
    for (object, _) in installer.kept_by_design() {
        let live = bench.api.get(&object).await.unwrap();
        assert!(live.is_none_or(|live| live.is_terminating()), "{object}");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live run; ci/nightly runs it"]
async fn a_chart_that_reads_the_cluster_survives_a_failed_uninstall() {
    let project = Project::new();
    let broken = annotated(config_map("Bad Name", ""), HOOK, "pre-delete");
    let uid = "{{ (lookup `v1` `Namespace` `` `default`).metadata.uid }}";
    let looked_up = config_map("looked-up", uid);
    project.chart("chart", [deployment("manager"), looked_up.clone(), broken]);
    project.objects("chart/crds/widget.yaml", [crd("Widget")]);
    let config = project.config("install: [{helm: {chart: chart}}]", "");
    let release = prepared(&config, Existing).await.unwrap();
    let bench = Bench::start().await.shared();
    let mut installer = bench.installer(&config).await;

    let controllers = installer.install(&release).await.unwrap();
    assert_eq!(controllers[0].workload.name, "manager");
    let refusal = project.refusal(bench.installer(&config).await.install(&release).await);
    assert!(refusal.starts_with("the Helm release default/widgets is in"), "{refusal}");

    let failure = installer.uninstall().await.unwrap_err().to_string();
    assert!(failure.contains("Bad Name"), "{failure}");
    installer.install(&release).await.unwrap();
    assert!(!bench.is_deleted("default", &looked_up).await);

    installer.purge().await.unwrap();
    assert!(bench.is_deleted("default", &looked_up).await);
    assert!(bench.is_deleted("", &crd("Widget")).await);
    assert!(bench.api.list("v1", "Secret", None).await.unwrap().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live run; ci/nightly runs it"]
async fn objects_move_from_manifests_into_a_chart() {
    let project = Project::new();
    let widgets = |version| annotated(crd("Widget"), "version", version);
    project.objects(
        "plain.yaml",
        [deployment("manager"), config_map("old", ""), config_map("moved", "old"), widgets("old")],
    );
    // Both differ from what the installer has applied, which to Helm 4 is a conflict.
    project.chart("chart", [deployment("manager"), config_map("moved", "new")]);
    project.objects("chart/crds/widget.yaml", [widgets("new")]);
    let config = project.config("install: [{manifests: plain.yaml}]", "");
    let plain = prepared(&config, Existing).await.unwrap();
    let charted = project.config("install: [{helm: {chart: chart}}]", "");
    let charted = prepared(&charted, Existing).await.unwrap();
    let bench = Bench::start().await.shared();
    let mut installer = bench.installer(&config).await;

    installer.install(&plain).await.unwrap();
    let before = bench.live("default", &deployment("manager")).await;
    installer.switch(&charted, Upgrade, false).await.unwrap();
    assert_eq!(bench.live("default", &config_map("moved", "")).await["data"]["value"], "new");
    assert_eq!(bench.live("", &crd("Widget")).await["metadata"]["annotations"]["version"], "old");
    let after = bench.live("default", &deployment("manager")).await;
    assert_eq!(before.uid(), after.uid());
    assert!(bench.is_deleted("default", &config_map("old", "")).await);

    installer.switch(&plain, Rollback, true).await.unwrap();
    assert!(bench.api.list("v1", "Secret", None).await.unwrap().is_empty());
    assert!(!bench.is_deleted("default", &deployment("manager")).await);
}

#[rstest]
#[case(Kind, Some("1.35"), Ok(Some("v1.35.0")))]
#[case(K3s, Some("1.36.1"), Ok(Some("v1.36.1")))]
#[case(Local, Some("1.37.3"), Ok(Some("v1.37.3")))]
#[case(Kind, Some("1.33.7"), Err("requires kubeVersion"))]
#[case::only_the_cluster_can_tell(Existing, None, Ok(None))]
#[tokio::test]
async fn a_chart_is_rendered_for_the_clusters_version(
    #[case] provider: Provider,
    #[case] version: Option<&str>,
    #[case] expected: Result<Option<&str>, &str>,
) {
    let project = Project::new();
    project.chart("chart", [deployment("manager"), config_map("version", "{{ .Capabilities.KubeVersion.Version }}")]);
    project.write("chart/Chart.yaml", "{apiVersion: v2, name: widgets, version: 1.0.0, kubeVersion: '>=1.35.0-0'}");
    let controllers = if provider == Local { printing("") } else { "deployment: default/manager".to_owned() };
    let config =
        project.config(&format!("install: [{{helm: {{chart: chart}}}}], controllers: [{{{controllers}}}]"), "");
    let mut options = ClusterOptions::default();
    (options.provider, options.kubernetes_version) = (provider, version.map(str::to_owned));
    let prepared =
        prepare(&config.operator, &config, &Tools::new(&options, Progress::default()).unwrap(), provider).await;
    match expected {
        Ok(version) => {
            assert_eq!(prepared.unwrap().objects.iter().find_map(|it| it["data"]["value"].as_str()), version)
        }
        Err(cause) => assert!(project.refusal(prepared).contains(cause)),
    }
}
