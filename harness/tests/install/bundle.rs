//! OLM bundles: what is known before a cluster starts, and what a real control plane holds after each step.

use orphanproof_harness::cluster::Provider::{Existing, Kind};
use orphanproof_harness::config::Config;
use orphanproof_harness::install::Direction::Upgrade;
use orphanproof_harness::install::{fingerprint, prepare};
use orphanproof_harness::kube::object::Object;
use rstest::rstest;
use serde_json::{Value, json};

use crate::bench::{Bench, kept};
use crate::project::{Project, config_map, crd, deployment, object, prepared, tools, with};

/// Writes a bundle with a conversion webhook into the folder `version`. `patch` is for its ClusterServiceVersion.
fn write_bundle(project: &Project, version: &str, patch: Value, manifests: &[Value]) {
    let csv = json!({"spec": {
        "installModes": [{"type": "AllNamespaces", "supported": true}],
        "customresourcedefinitions": {"owned": [{"name": "widgets.example.com"}]},
        "install": {"strategy": "deployment", "spec": {
            "clusterPermissions": [{"serviceAccountName": "manager", "rules": []}],
            "deployments": [{"name": "manager", "spec": with(deployment("manager")["spec"].take(), json!({"stray": 1}))}],
        }},
        "webhookdefinitions": [{
            "type": "ConversionWebhook", "deploymentName": "manager", "admissionReviewVersions": ["v1"],
            "conversionCRDs": ["widgets.example.com"],
        }],
    }});
    let csv = with(with(object("operators.coreos.com/v1alpha1", "ClusterServiceVersion", version), csv), patch);
    project.objects(&format!("{version}/manifests/all.yaml"), [&[csv, crd("Widget")], manifests].concat());
    let annotations = "annotations: {operators.operatorframework.io.bundle.package.v1: widgets}";
    project.write(&format!("{version}/metadata/annotations.yaml"), annotations);
}

fn two_releases(project: &Project, keys: &str) -> Config {
    let step = |version| format!("install: [{{bundle: {{path: {version}, {keys}}}}}]");
    project.config(&step("new"), &format!("previous: [{{{}}}]", step("old")))
}

#[tokio::test]
async fn a_previous_bundle_goes_where_the_current_one_does() {
    let project = Project::new();
    let suggesting = |name| json!({"metadata": {"annotations": {"operatorframework.io/suggested-namespace": name}}});
    write_bundle(&project, "old", suggesting("before"), &[]);
    write_bundle(&project, "new", suggesting("after"), &[]);
    for (keys, namespace) in [("", "after"), ("namespace: chosen", "chosen")] {
        let config = two_releases(&project, keys);
        let old = prepare(&config.previous[0], &config, &tools(), Kind).await.unwrap();
        old.check_namespaces().unwrap();
        assert_eq!(old.controllers[0].workload.to_string(), format!("Deployment {namespace}/manager"));
    }
}

#[tokio::test]
async fn the_fingerprint_follows_the_bundles_files_and_not_its_certificates() {
    let project = Project::new();
    let mut hashes = Vec::new();
    for value in ["a", "a", "b"] {
        write_bundle(&project, "new", json!({}), &[config_map("settings", value)]);
        let config = project.config("install: [{bundle: {path: new}}]", "");
        hashes.push(fingerprint(&config, &tools(), Kind).await.unwrap()["bundles"].clone());
    }
    assert!(hashes[0] == hashes[1] && hashes[1] != hashes[2], "{hashes:?}");
}

#[tokio::test]
async fn an_owner_must_be_where_the_operator_looks() {
    let project = Project::new();
    let own = json!({"installModes": [{"type": "OwnNamespace", "supported": true}], "webhookdefinitions": null});
    write_bundle(&project, "new", json!({"spec": own}), &[]);
    let config =
        |sample| project.load(&format!("operator: {{name: w, install: [bundle: {{path: new}}]}}\nsamples: [{sample}]"));
    let refusal = project.refusal(prepared(&config("{owner: widget.yaml}").unwrap(), Kind).await);
    assert!(refusal.starts_with("widget.yaml:2: ") && refusal.ends_with("`namespace: widgets`"), "{refusal}");
    prepared(&config("{owner: widget.yaml, namespace: widgets}").unwrap(), Kind).await.unwrap();
}

#[tokio::test]
async fn a_dependency_is_refused_unless_something_may_meet_it() {
    let project = Project::new();
    let required = json!([{"name": "issuers.a.io", "version": "v1", "kind": "Issuer"}]);
    write_bundle(&project, "new", json!({"spec": {"customresourcedefinitions": {"required": required}}}), &[]);
    let config = |rest| project.config("install: [{bundle: {path: new}}]", rest);
    assert!(project.refusal(prepared(&config(""), Kind).await).contains("depends on Issuer in a.io/v1"));
    prepared(&config(""), Existing).await.unwrap();
    prepared(&config("standIns: {kinds: [{apiVersion: a.io/v1, kind: Issuer}]}"), Kind).await.unwrap();
}

#[rstest]
#[case("path: absent", "absent does not exist")]
#[case("path: ., namespace: A", "`namespace` must be")]
#[case("path: ., uninstall: v2", "v0")]
fn a_mistake_in_the_step_has_its_line(#[case] keys: &str, #[case] cause: &str) {
    let project = Project::new();
    let text = format!("samples: [owner: widget.yaml]\noperator: {{name: w, install: [bundle: {{{keys}}}]}}");
    let refusal = project.refusal(project.load(&text));
    assert!(refusal.starts_with("orphanproof.yaml:2:") && refusal.contains(cause), "{refusal}");
}

#[rstest]
#[tokio::test(flavor = "multi_thread")]
#[ignore = "live run; ci/nightly runs it"]
async fn an_upgrade_and_an_uninstall_leave_what_olm_would(
    #[values("v0", "v1")] uninstall: &str,
    #[values(false, true)] is_shared: bool,
) {
    let project = Project::new();
    let role = |name| object("rbac.authorization.k8s.io/v1", "ClusterRole", name);
    write_bundle(&project, "old", json!({}), &[crd("Gadget"), config_map("old", "")]);
    write_bundle(&project, "new", json!({}), &[role("reader")]);
    let config = two_releases(&project, &format!("uninstall: {uninstall}"));
    let old = prepare(&config.previous[0], &config, &tools(), Kind).await.unwrap();
    let new = prepared(&config, Kind).await.unwrap();
    let bench = Bench::start().await;
    let bench = if is_shared { bench.shared() } else { bench };
    let mut installer = bench.installer(&config).await;
    let exists = async |object: &Value| !bench.is_deleted("widgets", object).await;
    let conversion = async || bench.live("", &crd("Widget")).await.text("/spec/conversion/strategy").to_owned();
    let (is_v0, manager) = (uninstall == "v0", deployment("manager"));

    installer.install(&old).await.unwrap();
    let first = bench.live("widgets", &manager).await;
    assert!(exists(&role("old-manager")).await && exists(&config_map("old", "")).await);
    assert_eq!(conversion().await, "Webhook");

    installer.switch(&new, Upgrade, true).await.unwrap();
    assert_eq!(bench.live("widgets", &manager).await.uid(), first.uid());
    assert!(exists(&role("new-manager")).await && !exists(&role("old-manager")).await);
    assert!(!exists(&config_map("old", "")).await);
    assert_eq!(exists(&crd("Gadget")).await, is_v0);

    installer.uninstall().await.unwrap();
    for removed in [manager, role("new-manager"), object("v1", "Secret", "manager-service-cert")] {
        assert!(!exists(&removed).await, "{removed}");
    }
    let namespace = object("v1", "Namespace", "widgets");
    let left = [role("reader"), crd("Gadget"), crd("Widget"), namespace.clone()];
    let left = if is_v0 { &left[..] } else { &left[3..] };
    assert_eq!(kept(&installer), Vec::from_iter(left.iter().map(|object| object.reference().to_string())));
    assert_eq!([exists(&crd("Widget")).await, exists(&role("reader")).await], [is_v0; 2]);
    assert!(exists(&namespace).await && (!is_v0 || conversion().await == "None"));

    installer.install(&new).await.unwrap();
    assert_eq!(conversion().await, "Webhook");
    installer.purge().await.unwrap();
    for object in left {
        assert!(!exists(object).await, "{object}");
    }
}
