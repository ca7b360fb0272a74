//! The reference operator, installed from an OLM bundle.

use orphanproof_fixtures::{Project, Switch};
use orphanproof_harness::config::read_manifests;
use orphanproof_harness::kube::object::Object;
use rstest::rstest;
use serde_json::{Value, json};

use crate::{Desk, PROGRAM, edit, of_scenarios};

/// Repacks the manifests in `folder` as the bundle `FOLDER-bundle`, and moves the shared objects out.
fn repack(desk: &Desk, folder: &str, version: &str, examples: Value) {
    let objects = read_manifests(&desk.path(&format!("{folder}/3-controller.yaml"))).unwrap();
    let find = |kind| &objects.iter().find(|manifest| manifest.object.kind() == kind).unwrap().object;
    let csv = json!({
        "apiVersion": "operators.coreos.com/v1alpha1", "kind": "ClusterServiceVersion",
        "metadata": {"name": format!("widgets.v{version}"), "annotations": {
            "alm-examples": examples.to_string(), "operatorframework.io/suggested-namespace": "widget-system",
        }},
        "spec": {
            "version": version,
            "installModes": [{"type": "AllNamespaces", "supported": true}],
            "install": {"strategy": "deployment", "spec": {
                "clusterPermissions": [{"serviceAccountName": "widget-controller", "rules": find("ClusterRole")["rules"]}],
                "deployments": [{"name": "widget-controller", "spec": find("Deployment")["spec"]}],
            }},
        },
    });
    let write = |name: &str, text: String| desk.write(&format!("{folder}-bundle/{name}"), text);
    write("manifests/csv.yaml", csv.to_string());
    write("manifests/crds.yaml", desk.read(&format!("{folder}/1-crds.yaml")));
    write(
        "metadata/annotations.yaml",
        "annotations: {operators.operatorframework.io.bundle.package.v1: widgets}".into(),
    );
}

fn two_bundles(switches: &[Switch], uninstall: &str) -> Desk {
    let timeouts = Some("{cleanup: 4s}".into());
    let desk =
        Desk::with(Project { switches: switches.to_vec(), previous: vec![Vec::new()], timeouts, ..Project::default() });
    for (folder, version) in [("deploy", "1.0.0"), ("v0.1.0", "0.1.0")] {
        repack(&desk, folder, version, json!([]));
        let step = format!("bundle: {{path: {folder}-bundle, uninstall: {uninstall}}}");
        edit(&desk, "orphanproof.yaml", &format!("manifests: {folder}/"), &step);
    }
    desk.write("orphanproof.yaml", desk.read("orphanproof.yaml") + "prerequisites: [manifests: deploy/2-shared.yaml]");
    desk
}

#[rstest]
#[ignore = "live run; ci/nightly runs it"]
fn a_correct_operator_is_upgraded_and_uninstalled_as_either_olm_does(#[values("v0", "v1")] uninstall: &str) {
    let desk = two_bundles(&[], uninstall);
    desk.run("run --case upgrade/widget/0-1-0-live --case upgrade/widget/0-1-0-down --case uninstall/widget/clean")
        .exits(0);
    let report = desk.json("orphanproof-out/report.json");
    let cases = of_scenarios(&report, "cases");
    assert!(cases.len() >= 4 && cases.iter().all(|case| case["verdict"] == "pass"), "{cases:?}");
    let journal = cases.iter().find(|case| case["id"] == "uninstall/widget/clean").unwrap().text("/journal");
    let is_kept = |line: &str| line.contains("OLM v0 does not remove it") && line.contains("widgets.example.com");
    assert_eq!(desk.read(&format!("orphanproof-out/{journal}")).lines().any(is_kept), uninstall == "v0");
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn what_the_operator_of_a_bundle_leaves_at_an_uninstall_is_found() {
    let desk = two_bundles(&[Switch::LeavesStartupObject], "v0");
    desk.run("run --case uninstall/widget/clean").exits(1).says("orphaned").says("ClusterRole");
}

fn with_examples(names: &[&str]) -> Desk {
    let desk = Desk::with_project();
    let widget = read_manifests(&desk.path("samples/widget.yaml")).unwrap().remove(0).object;
    let example = |name: &&str| json!({"apiVersion": widget["apiVersion"], "kind": "Widget", "metadata": {"name": name}, "spec": {}});
    repack(&desk, "deploy", "1.0.0", names.iter().map(example).collect());
    desk
}

fn from_flags(command: &str) -> String {
    format!("{command} --manifests deploy/2-shared.yaml --bundle deploy-bundle --run '{PROGRAM} reference-operator'")
}

#[test]
fn the_samples_of_a_bundle_are_its_examples_unless_a_flag_names_others() {
    let desk = with_examples(&["one", "two"]);
    let summary = desk.run(&from_flags("validate")).exits(0).says("operator: widgets 1.0.0");
    summary.says("widget (Widget), widget-2 (Widget)").says("Deployment widget-system/widget-controller");
    desk.write("mine.yaml", desk.read("samples/widget.yaml"));
    desk.run(&from_flags("validate --sample mine.yaml")).exits(0).says("samples: mine (Widget)\n");
    desk.run("validate --bundle deploy --cluster kind").exits(2).says("deploy: this is no OLM bundle");
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn an_example_that_the_api_server_refuses_is_dropped_with_a_note() {
    let desk = with_examples(&["Not_A_Name", "one"]);
    desk.run(&from_flags("run --case controller-down/widget-2")).exits(0).says("Widget Not_A_Name was left out");
    let report = desk.json("orphanproof-out/report.json");
    assert!(report["runs"][0]["notes"].to_string().contains("Widget Not_A_Name was left out"));
    assert!(of_scenarios(&report, "cases").iter().all(|case| case.text("/id").contains("/widget-2")));

    with_examples(&["Not_A_Name"]).run(&from_flags("run")).exits(2).says("accepts none of the bundle's alm-examples");
}
