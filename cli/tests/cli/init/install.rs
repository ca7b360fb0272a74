use serde_json::json;

use super::files::*;
use crate::Desk;

#[test]
fn prefers_the_chart_with_the_crds_and_the_operator() {
    let desk = Desk::new();
    desk.chart("charts/api", "api", &[role(), deployment("api", json!([{"name": "api", "image": "api"}]))]);
    desk.chart("charts/toys", "toys", &[crd("Kite"), role(), operator()]);
    let written = desk.init("");
    assert_eq!(
        written.at("/operator/install"),
        json!([{"helm": {"chart": "./charts/toys", "release": "toys", "namespace": "toys"}}])
    );
    written.remarks("- helm: {chart: ./charts/api");
}

#[test]
fn prefers_the_overlay_that_creates_its_namespace_unless_told_otherwise() {
    let desk = Desk::new();
    desk.objects("config/default/all.yaml", &[crd("Kite"), role(), operator()]);
    desk.write("config/default/kustomization.yaml", "resources: [all.yaml]");
    desk.objects("config/release/namespace.yaml", &[core("Namespace", "toys")]);
    desk.write("config/release/kustomization.yaml", "resources: [namespace.yaml, ../default]");
    desk.run("init --print").exits(0).says("\n    - kustomize: config/release\n");
    let written = desk.init("--kustomize config/default");
    assert_eq!(written.at("/operator/install"), json!([{"kustomize": "config/default"}]));
    assert_eq!(written.at("/prerequisites"), json!([{"namespace": "toys"}]));
}

#[test]
fn adds_the_crds_and_the_values_that_a_chart_leaves_to_the_user() {
    let desk = Desk::new();
    desk.chart("chart", "toys", &[role(), operator()]);
    desk.write("chart/templates/check.yaml", "# {{ required \"a registry\" .Values.registry }}");
    desk.write("chart/values/public.yaml", "registry: public");
    desk.write("mine.yaml", "registry: mine");
    desk.objects("extra/crds.yaml", &[crd("Kite")]);
    desk.run("init --print --helm chart --values mine.yaml").exits(0).says("values: [mine.yaml]");
    let written = desk.init("");
    assert_eq!(written.at("/operator/install/0"), json!({"manifests": ["extra/crds.yaml"]}));
    assert_eq!(written.at("/operator/install/1/helm/values"), json!(["chart/values/public.yaml"]));
    written.remarks("GUESS: The chart does not render with its defaults");
}

#[test]
fn reads_a_chart_whose_dependency_is_not_fetched() {
    let desk = Desk::new();
    desk.chart("chart", "toys", &[crd("Kite"), role(), operator()]);
    desk.write("chart/Chart.yaml", desk.read("chart/Chart.yaml") + "dependencies: [{name: cache, version: 1.0.0}]");
    desk.write("chart/templates/README.md", "No: manifest: at all");
    desk.write("chart/.helmignore", "README.md");
    let written = desk.init("");
    assert_eq!(written.at("/operator/controllers/0/deployment"), "toys/toy-operator");
    written.remarks("TODO: Run `helm dependency build ./chart`");
}

#[test]
fn reads_a_kustomization_without_its_remote_base() {
    let desk = Desk::new();
    desk.objects("config/base/crd.yaml", &[crd("Kite")]);
    desk.objects("config/base/operator.yaml", &[role(), operator()]);
    desk.write(
        "config/base/kustomization.yaml",
        "resources: [crd.yaml, operator.yaml, 'http://127.0.0.1:1/base.yaml']",
    );
    desk.write("config/default/kustomization.yaml", "namePrefix: my-\nresources: [../base]");
    let written = desk.init("");
    assert_eq!(written.at("/operator/controllers/0/deployment"), "toys/my-toy-operator");
    written.remarks("init did not read it: http://127.0.0.1:1/base.yaml");
}

#[test]
fn writes_an_install_that_does_not_render_and_says_why() {
    let desk = Desk::new();
    desk.chart("chart", "toys", &[]);
    desk.write("chart/templates/all.yaml", "{{ fail \"out of string\" }}");
    let written = desk.init("");
    assert_eq!(written.at("/operator/install/0/helm/chart"), "./chart");
    written.remarks("TODO: Mend the install");
    written.remarks("out of string");
}

#[test]
fn turns_off_an_init_container_whose_files_the_operator_reads() {
    let desk = Desk::new();
    let mounts = json!([{"name": "data", "mountPath": "/data"}]);
    let container = json!({"name": "manager", "image": "toys", "args": ["--from=/data/x"], "volumeMounts": mounts});
    let mut with = deployment("toy-operator", json!([container]));
    with["spec"]["template"]["spec"]["volumes"] = json!([{"name": "data", "emptyDir": {}}]);
    with["spec"]["template"]["spec"]["initContainers"] = json!([{"name": "fill", "volumeMounts": mounts}]);
    desk.chart("chart", "toys", &[crd("Kite"), role()]);
    desk.write("chart/values.yaml", "create: true\ndata: {enabled: true}");
    let choice = format!("{{{{ if .Values.data.enabled }}}}\n{with}\n{{{{ else }}}}\n{}\n{{{{ end }}}}", operator());
    desk.write("chart/templates/operator.yaml", format!("{{{{ if .Values.create }}}}\n{choice}\n{{{{ end }}}}"));
    desk.go_main("cmd/toys");
    let written = desk.init("");
    assert_eq!(written.at("/operator/install/0/helm/set"), json!({"data.enabled": false}));
    written.remarks("none runs before an `entrypoint`");
}

#[test]
fn follows_a_link_once() {
    let (desk, elsewhere) = (Desk::new(), Desk::with_install());
    std::os::unix::fs::symlink(elsewhere.path("deploy"), desk.path("deploy")).unwrap();
    std::os::unix::fs::symlink(desk.path(""), desk.path("itself")).unwrap();
    std::os::unix::fs::symlink("..", desk.path("above")).unwrap();
    assert_eq!(desk.init("").at("/operator/install"), json!([{"manifests": ["deploy"]}]));
}

#[test]
fn names_the_chart_that_does_not_render_if_only_that_of_the_crds_does() {
    let desk = Desk::new();
    desk.chart("charts/toys-crd", "toys-crd", &[crd("Kite")]);
    desk.chart("charts/toys", "toys", &[]);
    desk.write("charts/toys/templates/all.yaml", "{{ fail \"out of string\" }}");
    desk.run("init").exits(0).says("TODO: The chart charts/toys does not render").says("out of string");
}

#[test]
fn a_kind_of_another_project_in_the_install_gets_a_stub() {
    let desk = Desk::new();
    let other = |api_version, kind| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}});
    let others = [other("monitoring.coreos.com/v1", "ServiceMonitor"), other("cert-manager.io/v1", "Issuer")];
    desk.chart("chart", "toys", &[&[crd("Kite"), role(), operator()], &others[..]].concat());
    let stub = json!({"apiVersion": "monitoring.coreos.com/v1", "kind": "ServiceMonitor", "plural": "servicemonitors", "scope": "Namespaced"});
    assert_eq!(desk.init("").at("/standIns/kinds"), json!([stub]));
}

#[test]
fn a_chart_with_no_role_for_a_kind_of_its_own_is_a_guess() {
    let desk = Desk::new();
    desk.chart("chart", "web", &[deployment("web", json!([{"name": "web", "image": "web"}]))]);
    desk.init("").remarks("GUESS: This install has no role for a custom kind of its own");
}

#[test]
fn a_chart_that_binds_cluster_admin_has_a_role_for_its_kinds() {
    let desk = Desk::new();
    let binding = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": "toys"},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
    });
    desk.chart("chart", "toys", &[crd("Kite"), binding, operator()]);
    let ran = desk.run("init").exits(0);
    assert!(!ran.out.contains("has no role") && !desk.read("orphanproof.yaml").contains("has no role"), "{}", ran.out);
}

#[test]
fn lets_a_chart_watch_every_namespace() {
    let desk = Desk::new();
    desk.chart("chart", "toys", &[crd("Kite"), role(), operator()]);
    desk.write("chart/values.yaml", "watchAll: false");
    let binding = "apiVersion: rbac.authorization.k8s.io/v1\nkind: {{ if .Values.watchAll }}Cluster{{ end }}RoleBinding\n\
                   metadata: {name: toys}\nroleRef: {kind: ClusterRole, name: toys}";
    desk.write("chart/templates/binding.yaml", binding);
    assert_eq!(desk.init("").at("/operator/install/0/helm/set"), json!({"watchAll": true}));
}
