use std::path::Path;

use rstest::rstest;
use serde_json::{Value, json};

use super::read::Files;
use super::{Bundle, RenderedBundle, check_dependencies, merged};
use crate::Result;
use crate::config::{Manifest, Scope, Uninstall};
use crate::install::step::Step;
use crate::install::stubs::stub_crd;
use crate::kube::object::Object;

const ANNOTATIONS: &str = "annotations:\n  operators.operatorframework.io.bundle.package.v1: widgets\n";

/// A bundle's folder. It has one CRD, and one Deployment that serves all namespaces.
struct Folder(tempfile::TempDir);

impl Folder {
    /// `patch` is merged into the ClusterServiceVersion.
    fn new(patch: Value) -> Self {
        let rules = |resource| json!([{"apiGroups": [""], "resources": [resource], "verbs": ["get"]}]);
        let csv = json!({
            "apiVersion": "operators.coreos.com/v1alpha1", "kind": "ClusterServiceVersion",
            "metadata": {"name": "widgets.v1", "annotations": {"support": "csv", "shared": "csv"}},
            "spec": {
                "installModes": [{"type": "AllNamespaces", "supported": true}],
                "customresourcedefinitions": {"owned": [{"name": "widgets.example.com"}]},
                "install": {"strategy": "deployment", "spec": {
                    "permissions": [{"serviceAccountName": "manager", "rules": rules("configmaps")}],
                    "clusterPermissions": [{"serviceAccountName": "manager", "rules": rules("nodes")}],
                    "deployments": [deployment("manager")],
                }},
            },
        });
        let folder = Self(tempfile::tempdir().unwrap()).with("metadata/annotations.yaml", ANNOTATIONS);
        folder.with("manifests/csv.yaml", merged(csv, patch)).with("manifests/crd.yaml", crd("example.com", "Widget"))
    }

    fn with(self, name: &str, content: impl ToString) -> Self {
        let path = self.0.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content.to_string()).unwrap();
        self
    }

    fn read(&self) -> Result<Bundle> {
        Bundle::read(&Files { root: self.0.path(), shown: "bundle", is_image: false })
    }

    fn render(&self) -> RenderedBundle {
        self.read().unwrap().render("system", Uninstall::V0).unwrap()
    }

    fn refusal(&self) -> String {
        self.read().and_then(|bundle| bundle.render("system", Uninstall::V0)).err().unwrap().to_string()
    }
}

fn crd(group: &str, kind: &str) -> Value {
    stub_crd(group, &["v1"], kind, &(kind.to_lowercase() + "s"), Scope::Namespaced)
}

fn deployment(name: &str) -> Value {
    json!({"name": name, "label": {"tier": "control"}, "spec": {
        "selector": {"matchLabels": {"app": name}},
        "template": {"metadata": {"annotations": {"shared": "pod"}}, "spec": {
            "containers": [{"name": "manager", "volumeMounts": [
                {"name": "cert", "mountPath": "/tmp/k8s-webhook-server/serving-certs"},
                {"name": "cache", "mountPath": "/cache"},
            ]}, {"name": "proxy"}],
            "volumes": [{"name": "cert"}, {"name": "cache"}],
        }},
    }})
}

fn manifest(kind: &str, name: &str) -> Value {
    let api_version = if kind.contains("Role") { "rbac.authorization.k8s.io/v1" } else { "v1" };
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": "elsewhere"}})
}

fn modes(names: &[&str]) -> Value {
    let modes = ["OwnNamespace", "SingleNamespace", "MultiNamespace", "AllNamespaces"];
    json!({"spec": {"installModes": modes.map(|mode| json!({"type": mode, "supported": names.contains(&mode)}))}})
}

fn webhook(sort: &str, patch: Value) -> Value {
    let definition = json!({
        "type": sort, "generateName": "check.example.com-", "deploymentName": "manager", "webhookPath": "/check",
        "admissionReviewVersions": ["v1"], "conversionCRDs": ["widgets.example.com"],
    });
    merged(definition, patch)
}

fn webhooks(definitions: &[Value]) -> Value {
    json!({"spec": {"webhookdefinitions": definitions}})
}

fn validating(patch: Value) -> Value {
    webhooks(&[webhook("ValidatingAdmissionWebhook", patch)])
}

fn find<'a>(bundle: &'a RenderedBundle, kind: &str) -> &'a Value {
    bundle.objects.iter().map(|manifest| &manifest.object).find(|object| object.kind() == kind).unwrap()
}

fn names(bundle: &RenderedBundle) -> Vec<String> {
    let mut names = Vec::from_iter(bundle.objects.iter().map(|manifest| manifest.object.reference().to_string()));
    names.sort();
    names
}

fn each<'a>(list: &'a Value, pointer: &str) -> Vec<&'a str> {
    list.items("").iter().map(|item| item.text(pointer)).collect()
}

#[test]
fn an_operator_of_all_namespaces_gets_its_permissions_everywhere() {
    let bundle = Folder::new(json!({})).render();
    let expected = [
        "ClusterRole widgets.v1-manager",
        "ClusterRoleBinding widgets.v1-manager",
        "CustomResourceDefinition widgets.example.com",
        "Deployment system/manager",
        "ServiceAccount system/manager",
    ];
    assert_eq!(names(&bundle), expected);
    assert_eq!(each(&find(&bundle, "ClusterRole")["rules"], "/resources/0"), ["configmaps", "namespaces", "nodes"]);
    let subjects = json!([{"kind": "ServiceAccount", "name": "manager", "namespace": "system"}]);
    assert_eq!(find(&bundle, "ClusterRoleBinding")["subjects"], subjects);

    let deployment = find(&bundle, "Deployment");
    let annotations =
        json!({"support": "csv", "shared": "pod", "olm.targetNamespaces": "", "olm.operatorNamespace": "system"});
    assert_eq!(deployment["spec"]["template"]["metadata"]["annotations"], annotations);
    assert_eq!(deployment["metadata"]["labels"], json!({"tier": "control"}));
    assert_eq!(each(&deployment["spec"]["template"]["spec"]["volumes"], "/name"), ["cert", "cache"]);
}

#[rstest]
#[case(&["OwnNamespace", "SingleNamespace"], &["system"])]
#[case(&["SingleNamespace"], &["system", "system-target"])]
#[case(&["MultiNamespace"], &["system", "system-target"])]
fn an_operator_of_one_namespace_gets_roles_and_webhooks_there(#[case] supported: &[&str], #[case] places: &[&str]) {
    let bundle = Folder::new(merged(modes(supported), validating(json!({})))).render();
    let target = *places.last().unwrap();
    assert_eq!(Vec::from_iter(bundle.namespaces()), places);
    let roles = bundle.objects.iter().filter(|manifest| manifest.object.kind() == "Role");
    assert_eq!(Vec::from_iter(roles.filter_map(|role| role.object.namespace())), places);
    assert_eq!(each(&find(&bundle, "Role")["rules"], "/resources/0"), ["configmaps"]);
    assert_eq!(each(&find(&bundle, "ClusterRole")["rules"], "/resources/0"), ["nodes"]);
    let pod = &find(&bundle, "Deployment")["spec"]["template"];
    assert_eq!(pod["metadata"]["annotations"]["olm.targetNamespaces"], target);
    let selector = &find(&bundle, "ValidatingWebhookConfiguration")["webhooks"][0]["namespaceSelector"];
    assert_eq!(selector["matchLabels"]["kubernetes.io/metadata.name"], target);
}

#[test]
fn the_default_account_is_bound_and_not_made() {
    let install = json!({"permissions": null, "clusterPermissions": [{"rules": []}]});
    let bundle = Folder::new(json!({"spec": {"install": {"spec": install}}})).render();
    assert_eq!(find(&bundle, "ClusterRoleBinding").text("/subjects/0/name"), "default");
    assert!(!names(&bundle).iter().any(|name| name.starts_with("ServiceAccount")));
}

#[test]
fn webhooks_get_one_service_and_a_certificate_in_every_container() {
    let definitions = [
        webhook("ValidatingAdmissionWebhook", json!({"targetPort": 9443, "reinvocationPolicy": "Never"})),
        webhook("MutatingAdmissionWebhook", json!({"containerPort": 8443, "reinvocationPolicy": "Never"})),
    ];
    let own_service = manifest("Service", "manager-service");
    let bundle = Folder::new(webhooks(&definitions)).with("manifests/service.yaml", own_service).render();
    let ports =
        json!([{"name": "443", "port": 443, "targetPort": 9443}, {"name": "8443", "port": 8443, "targetPort": 8443}]);
    assert_eq!(find(&bundle, "Service")["spec"], json!({"selector": {"app": "manager"}, "ports": ports}));

    let [validating, mutating] = ["Validating", "Mutating"].map(|sort| format!("{sort}WebhookConfiguration"));
    let [validating, mutating] = [validating, mutating].map(|kind| &find(&bundle, &kind)["webhooks"][0]);
    let service = json!({"namespace": "system", "name": "manager-service", "port": 443, "path": "/check"});
    assert_eq!((&validating["clientConfig"]["service"], validating.text("/name")), (&service, "check.example.com"));
    assert_eq!([validating, mutating].map(|it| it.text("/reinvocationPolicy")), ["", "Never"]);
    assert!(validating["namespaceSelector"].is_null());

    let pod = &find(&bundle, "Deployment")["spec"]["template"]["spec"];
    assert_eq!(each(&pod["volumes"], "/name"), ["cache", "webhook-cert", "apiservice-cert"]);
    assert_eq!(pod.text("/volumes/1/secret/secretName"), find(&bundle, "Secret").name());
    assert_eq!(each(&pod["volumes"][2]["secret"]["items"], "/path"), ["apiserver.crt", "apiserver.key"]);
    assert_eq!(each(&pod["containers"][0]["volumeMounts"], "/name"), ["cache", "webhook-cert", "apiservice-cert"]);
    assert_eq!(each(&pod["containers"][1]["volumeMounts"], "/name"), ["webhook-cert", "apiservice-cert"]);
    assert!(find(&bundle, "CustomResourceDefinition")["spec"]["conversion"].is_null());
}

#[test]
fn a_conversion_webhook_replaces_that_of_the_crd_and_trusts_every_release() {
    let own = json!({"spec": {"conversion": {"webhook": {"clientConfig": {"url": "https://example.invalid"}}}}});
    let folder = Folder::new(webhooks(&[webhook("ConversionWebhook", json!({"generateName": null}))]))
        .with("manifests/crd.yaml", merged(crd("example.com", "Widget"), own));
    let [one, other] = [folder.render(), folder.render()];
    let crd = find(&one, "CustomResourceDefinition");
    let client = &crd["spec"]["conversion"]["webhook"]["clientConfig"];
    assert_eq!((client.text("/service/name"), client.text("/url")), ("manager-service", ""));
    assert_eq!(crd, find(&other, "CustomResourceDefinition"));
    assert_eq!(one.converted, [crd.reference()]);
    assert!(folder.read().unwrap().render("system", Uninstall::V1).unwrap().converted.is_empty());
}

#[test]
fn v0_keeps_what_the_cluster_service_version_does_not_own_and_v1_nothing() {
    let account = merged(manifest("ServiceAccount", "manager"), json!({"imagePullSecrets": [{"name": "pull"}]}));
    let others = [("ServiceAccount", "agent"), ("ClusterRole", "reader"), ("ConfigMap", "settings")];
    let all = Value::from_iter([account].into_iter().chain(others.map(|(kind, name)| manifest(kind, name))));
    let folder = Folder::new(json!({})).with("manifests/more", all);
    let bundle = folder.render();
    let mut kept = Vec::from_iter(bundle.kept.iter().map(ToString::to_string));
    kept.sort();
    let expected =
        ["ClusterRole reader", "CustomResourceDefinition widgets.example.com", "ServiceAccount system/agent"];
    assert_eq!(kept, expected);
    assert_eq!(find(&bundle, "ConfigMap").namespace(), Some("system"));
    assert_eq!(find(&bundle, "ServiceAccount").text("/imagePullSecrets/0/name"), "pull");
    assert!(folder.read().unwrap().render("system", Uninstall::V1).unwrap().kept.is_empty());
}

#[rstest]
#[case(modes(&[]), "supports no install mode")]
#[case(json!({"spec": "none"}), "has no Deployment")]
#[case(json!({"spec": {"install": {"spec": {"deployments": [{"name": "a", "spec": 1}]}}}}), "a `spec` with containers")]
#[case(json!({"spec": {"install": {"spec": {"deployments": [deployment("a"), deployment("a")]}}}}), "two Deployments")]
#[case(json!({"spec": {"apiservicedefinitions": {"owned": [{"group": "a.io", "version": "v1"}]}}}), "APIService v1.a.io")]
#[case(json!({"spec": {"customresourcedefinitions": {"owned": [{"name": "as.a.io"}]}}}), "CRD as.a.io, which is not in")]
#[case(validating(json!({"deploymentName": "other"})), "names the Deployment `other`")]
#[case(validating(json!({"generateName": null})), "needs a `generateName`")]
#[case(webhooks(&vec![webhook("MutatingAdmissionWebhook", json!({})); 2]), "no other webhook of its type")]
#[case(validating(json!({"type": "Validating"})), "unknown `type` `Validating`")]
#[case(validating(json!({"rules": [{"apiGroups": ["*"]}]})), "which OLM forbids")]
#[case(validating(json!({"rules": [{"apiGroups": ["admissionregistration.k8s.io"], "resources": ["*"]}]})), "forbids")]
#[case(webhooks(&[webhook("ConversionWebhook", json!({"conversionCRDs": ["as.a.io"]}))]), "does not own")]
#[case(merged(modes(&["AllNamespaces", "OwnNamespace"]), validating(json!({"type": "ConversionWebhook"}))), "one install")]
fn a_cluster_service_version_that_cannot_be_installed_is_refused(#[case] patch: Value, #[case] cause: &str) {
    let refusal = Folder::new(patch).refusal();
    assert!(refusal.starts_with("bundle/manifests/csv.yaml:1: ") && refusal.contains(cause), "{refusal}");
}

#[rstest]
#[case("manifests/pod.yaml", manifest("Pod", "a"), "bundle/manifests/pod.yaml:1: OLM does not install a Pod")]
#[case("manifests/csv.yaml", "", "one ClusterServiceVersion, and manifests/ has 0")]
#[case("manifests/b.yaml", manifest("ClusterServiceVersion", "b"), "manifests/ has 2")]
#[case("manifests/more/a.yaml", "", "manifests/more is a folder")]
#[case("manifests/a.yaml", "a: [", "bundle/manifests/a.yaml:")]
#[case("metadata/dependencies.yaml", "a: [", "bundle/metadata/dependencies.yaml:")]
#[case("metadata/annotations.yaml", "annotations: {}", "has no `operators.operatorframework.io.bundle.package.v1`")]
#[case(
    "metadata/annotations.yaml",
    "annotations: {operators.operatorframework.io.bundle.mediatype.v1: helm}",
    "is helm"
)]
fn a_file_that_olm_would_refuse_is_named(#[case] name: &str, #[case] content: impl ToString, #[case] cause: &str) {
    let refusal = Folder::new(json!({})).with(name, content).refusal();
    assert!(refusal.contains(cause), "{refusal}");
}

#[test]
fn files_read_the_same_however_they_were_saved() {
    let document =
        |name| format!("apiVersion: v1\r\nkind: Secret\r\nkind: ConfigMap\r\nmetadata: {{name: {name}}}\r\n");
    let folder = Folder::new(json!({}))
        .with("metadata/annotations.yaml", format!("\u{feff}---\r\n{}", ANNOTATIONS.replace('\n', "\r\n")))
        .with("manifests/two.yml", format!("\u{feff}{}---\r\n{}", document("a"), document("b")))
        .with("manifests/.DS_Store", "\0\0\0");
    assert_eq!(folder.read().unwrap().package, "widgets");
    assert_eq!(names(&folder.render())[2..4], ["ConfigMap system/a", "ConfigMap system/b"]);
}

#[test]
fn a_link_in_an_image_stays_in_the_image() {
    let outside = Folder::new(json!({})).with("secret.yaml", manifest("Secret", "outside"));
    let (folder, target) = (Folder::new(json!({})), outside.0.path().join("secret.yaml"));
    std::os::unix::fs::symlink(&target, folder.0.path().join("manifests/link.yaml")).unwrap();
    assert_eq!(find(&folder.render(), "Secret").name(), "outside");
    let as_image = |root: &Path| Bundle::read(&Files { root, shown: "oci://a/b", is_image: true });
    let refusal = as_image(folder.0.path()).err().unwrap().to_string();
    assert!(refusal.starts_with("cannot read oci://a/b/manifests/link.yaml"), "{refusal}");
    let folder = folder.with(&target.to_string_lossy()[1..], manifest("Secret", "inside"));
    assert_eq!(as_image(folder.0.path()).unwrap().manifests[1].object.name(), "inside");
}

#[rstest]
#[case("widget-system", "widget-system")]
#[case("<choose one>", "widgets")]
fn the_default_namespace_is_the_suggested_one_or_the_package(#[case] suggested: &str, #[case] namespace: &str) {
    let patch = json!({"metadata": {"annotations": {"operatorframework.io/suggested-namespace": suggested}}});
    assert_eq!(Folder::new(patch).read().unwrap().default_namespace(), namespace);
}

fn step_of(object: Value) -> Step {
    Step::Objects(vec![Manifest { origin: String::new(), object }])
}

#[rstest]
#[case(Folder::new(json!({"spec": {"customresourcedefinitions": {"required": [
    {"name": "issuers.a.io", "version": "v1", "kind": "Issuer"},
]}}})))]
#[case(Folder::new(json!({"spec": {"apiservicedefinitions": {"required": [
    {"group": "a.io", "version": "v1", "kind": "Issuer"},
]}}})))]
#[case(Folder::new(json!({})).with(
    "metadata/dependencies.yaml",
    "dependencies: [{type: olm.gvk, value: {group: a.io, version: v1, kind: Issuer}}]",
))]
#[case(Folder::new(json!({})).with(
    "metadata/properties.yaml",
    "properties: [{type: olm.gvk.required, value: {group: a.io, version: v1, kind: Issuer}}]",
))]
fn a_required_kind_must_come_before_the_bundle(#[case] folder: Folder) {
    let bundle = Step::Bundle(Box::new(folder.render()));
    let [right, wrong] = ["Issuer", "Order"].map(|kind| step_of(crd("a.io", kind)));
    for steps in [&[&bundle][..], &[&wrong, &bundle], &[&bundle, &right]] {
        let refusal = check_dependencies(steps, &[]).unwrap_err().to_string();
        assert!(refusal.contains("depends on Issuer in a.io/v1"), "{refusal}");
    }
    check_dependencies(&[&right, &bundle], &[]).unwrap();
    check_dependencies(&[&bundle], right.applied()).unwrap();
    check_dependencies(&[&Step::Command { install: Vec::new(), uninstall: None, dir: ".".into() }, &bundle], &[])
        .unwrap();
}

#[test]
fn a_required_package_needs_an_earlier_step_and_another_property_needs_nothing() {
    let with_property = |property: Value| {
        let patch = json!({"metadata": {"annotations": {"olm.properties": json!([property]).to_string()}}});
        Step::Bundle(Box::new(Folder::new(patch).render()))
    };
    let bundle = with_property(json!({"type": "olm.package.required", "value": {"packageName": "vault"}}));
    let refusal = check_dependencies(&[&step_of(manifest("Namespace", "a")), &bundle], &[]).unwrap_err().to_string();
    assert!(refusal.contains("depends on the package vault"), "{refusal}");
    check_dependencies(&[&step_of(crd("a.io", "Vault")), &bundle], &[]).unwrap();
    check_dependencies(&[&with_property(json!({"type": "olm.package", "value": {}}))], &[]).unwrap();
}

#[test]
fn only_the_kinds_of_other_projects_need_a_stub() {
    let monitor = |name| merged(manifest("ServiceMonitor", name), json!({"apiVersion": "monitoring.coreos.com/v1"}));
    let all = json!([monitor("a"), manifest("Service", "a"), monitor("b")]);
    let bundle = Folder::new(json!({})).with("manifests/more.json", all).read().unwrap();
    assert_eq!(bundle.foreign_kinds(), [("monitoring.coreos.com/v1", "ServiceMonitor", Scope::Namespaced)]);
}

fn examples(text: impl ToString) -> Result<(Vec<Manifest>, Vec<String>)> {
    Folder::new(json!({"metadata": {"annotations": {"alm-examples": text.to_string()}}})).read()?.examples()
}

#[test]
fn the_examples_are_those_of_the_bundles_own_kinds() {
    let widget = |version: &str, namespace: &str| {
        let metadata = json!({"name": "one", "namespace": namespace});
        json!({"apiVersion": format!("example.com/{version}"), "kind": "Widget", "metadata": metadata})
    };
    let all = json!([widget("v1", "shop"), widget("v1", "<yours>"), widget("v2", ""), manifest("Secret", "login")]);
    let (kept, notes) = examples(format!("{all:#}")).unwrap();
    assert_eq!(Vec::from_iter(kept.iter().map(|example| example.object.namespace())), [Some("shop"), None]);
    assert!(notes.len() == 2 && notes[0].contains("Widget one") && notes[1].contains("Secret"), "{notes:?}");
}

#[rstest]
fn with_no_usable_example_the_user_is_sent_to_the_flag(#[values("", "[]", "[{", "[1]")] text: &str) {
    let refusal = examples(text).unwrap_err().to_string();
    assert!(refusal.contains("(alm-examples)") && refusal.contains("--sample"), "{refusal}");
}
