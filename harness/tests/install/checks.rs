//! What is refused, or warned of, before a cluster starts.

use orphanproof_harness::cluster::Provider::{self, Existing, K3s, Kind, Local};
use rstest::rstest;
use serde_json::{Value, json};

use crate::project::{Project, annotated, config_map, crd, deployment, object, prepared, with};

const CONTROLLER: &str = "controllers: [{deployment: default/manager, run: x}]";

fn inside(namespace: &str, object: Value) -> Value {
    with(object, json!({"metadata": {"namespace": namespace}}))
}

fn project() -> Project {
    let project = Project::new();
    project.objects("base.yaml", [crd("Widget"), deployment("manager")]);
    for namespace in ["ops", "kube-system", "local-path-storage"] {
        project.objects(&format!("{namespace}.yaml"), [inside(namespace, config_map("settings", ""))]);
    }
    project.objects("namespace.yaml", [object("v1", "Namespace", "ops")]);
    project.objects("role.yaml", [inside("ops", object("rbac.authorization.k8s.io/v1", "ClusterRole", "role"))]);
    project.chart("chart", [config_map("values", "")]);
    project.chart("hooked", [annotated(object("batch/v1", "Job", "setup"), "helm.sh/hook", "pre-install")]);
    project
}

#[rstest]
#[case(Local, "{manifests: ops.yaml}", "", true)]
#[case(Kind, "{manifests: ops.yaml}, {manifests: namespace.yaml}", "", true)]
#[case(Local, "{namespace: ops}", "{manifests: ops.yaml}", true)]
#[case(Local, "{manifests: ops.yaml}, {command: {install: make}}", "", true)]
#[case(Local, "{helm: {chart: ./hooked}}, {manifests: ops.yaml}", "", false)]
#[case(Local, "{manifests: ops.yaml}", "{namespace: ops}", false)]
#[case(Local, "{manifests: [ops.yaml, namespace.yaml]}", "", false)]
#[case(Local, "{helm: {chart: ./chart, namespace: ops}}, {manifests: ops.yaml}", "", false)]
#[case(Local, "{command: {install: make}}, {manifests: ops.yaml}", "", false)]
#[case(Local, "{manifests: ops.yaml}", "{command: {install: make}}", false)]
#[case(Local, "{manifests: role.yaml}", "", false)]
#[case(Kind, "{helm: {chart: ./hooked}}, {manifests: ops.yaml}", "", false)]
#[case(K3s, "{manifests: kube-system.yaml}", "", false)]
#[case(Kind, "{manifests: local-path-storage.yaml}", "", false)]
#[case(Existing, "{manifests: ops.yaml}", "", false)]
#[tokio::test]
async fn a_namespace_that_nothing_creates_in_time_is_found(
    #[case] provider: Provider,
    #[case] install: &str,
    #[case] prerequisites: &str,
    #[case] is_missing: bool,
) {
    let project = project();
    let operator = format!("install: [{{manifests: base.yaml}}, {install}], {CONTROLLER}");
    let config = project.config(&operator, &format!("prerequisites: [{prerequisites}]"));
    let checked = prepared(&config, provider).await.unwrap().check_namespaces();
    let expected = "ops.yaml:2: ConfigMap ops/settings needs the Namespace ops, and nothing creates that before it; \
                    add `- namespace: ops` at the top of `prerequisites`";
    assert_eq!(checked.is_err().then(|| project.refusal(checked)).as_deref(), is_missing.then_some(expected));
}

fn old_crd() -> Value {
    let spec = json!({"version": "v1", "versions": null});
    with(crd("Widget"), json!({"apiVersion": "apiextensions.k8s.io/v1beta1", "spec": spec}))
}

#[rstest]
#[case("{manifests: old.yaml}", "", "old.yaml:2")]
#[case("{helm: {chart: ./chart}}", "", "widgets/crds/old.yaml")]
#[case("{manifests: base.yaml}", "{manifests: old.yaml}", "old.yaml:2")]
#[tokio::test]
async fn a_v1beta1_crd_is_refused_in_its_own_file(#[case] install: &str, #[case] before: &str, #[case] file: &str) {
    let project = project();
    project.objects("old.yaml", [old_crd()]);
    project.objects("chart/crds/old.yaml", [old_crd()]);
    let config = project.config(&format!("install: [{install}], {CONTROLLER}"), &format!("prerequisites: [{before}]"));
    let refusal = project.refusal(prepared(&config, Local).await);
    let expected =
        format!("{file}: CustomResourceDefinition widgets.example.com is written in apiextensions.k8s.io/v1beta1");
    assert!(refusal.starts_with(&expected), "{refusal}");
}

#[tokio::test]
async fn a_v1beta1_crd_that_a_later_one_replaces_is_never_applied() {
    let project = project();
    project.objects("old.yaml", [old_crd()]);
    let config = project.config(&format!("install: [{{manifests: [old.yaml, base.yaml]}}], {CONTROLLER}"), "");
    assert_eq!(prepared(&config, Local).await.unwrap().controllers.len(), 1);
}

#[tokio::test]
async fn a_stub_for_a_kind_of_the_install_is_refused() {
    let project = project();
    let stub = "standIns: {kinds: [{apiVersion: example.com/v1, kind: Widget}]}";
    let config = project.config(&format!("install: [{{manifests: base.yaml}}], {CONTROLLER}"), stub);
    let refusal = project.refusal(prepared(&config, Local).await);
    assert!(refusal.starts_with("orphanproof.yaml:3: the install defines Widget itself, at base.yaml:2"), "{refusal}");
}

#[tokio::test]
async fn a_chart_sees_the_kinds_of_the_stubs() {
    let project = project();
    project.chart("chart", [config_map("seen", "{{ .Capabilities.APIVersions.Has `a.io/v1/Monitor` }}")]);
    let install = format!("install: [{{manifests: base.yaml}}, {{helm: {{chart: ./chart}}}}], {CONTROLLER}");
    let config = project.config(&install, "standIns: {kinds: [{apiVersion: a.io/v1, kind: Monitor}]}");
    assert_eq!(prepared(&config, Local).await.unwrap().objects.last().unwrap()["data"]["value"], "true");
}

#[rstest]
#[case("cluster-admin", "default", "ClusterRoleBinding all gives that role to its ServiceAccount")]
#[case("cluster-admin", "other", "")]
#[case("view", "default", "")]
#[tokio::test]
async fn a_binding_to_cluster_admin_is_warned_of(#[case] role: &str, #[case] account: &str, #[case] cause: &str) {
    let project = project();
    let subjects = json!([{"kind": "ServiceAccount", "namespace": "default", "name": account}]);
    let binding = object("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "all");
    project.objects("binding.yaml", [with(binding, json!({"roleRef": {"name": role}, "subjects": subjects}))]);
    let config = project.config("install: [{manifests: [base.yaml, binding.yaml]}]", "");
    let warnings = prepared(&config, Kind).await.unwrap().cluster_admin_warnings().concat();
    let start = "Deployment default/manager would run as cluster-admin, so its RBAC is not tested: ";
    assert_eq!(warnings.trim_start_matches(start), cause);
}
