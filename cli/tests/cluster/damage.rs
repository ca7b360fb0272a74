//! Whole runs on operators that delete too much, and on their careful twins.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;

use rstest::rstest;
use serde_json::json;

use crate::small::{causes, controller, project};

#[rstest]
#[case::the_newer_sibling("FixedName", "siblings/shop/newest-first", "collateral/deleted/configmap", "/shop-b2.")]
#[case::a_whole_kind("DeletesKind", "bystanders/shop/every-kind", "collateral/deleted/secret", "bystander-")]
#[case::a_name_from_a_cache(
    "Feature",
    "name-collision/shop/derived-flip-metrics",
    "collateral/unmade/secret",
    "shop-metrics"
)]
#[case::a_name_that_goes(
    "FeatureByWord",
    "name-collision/shop/derived-flip-dashboard",
    "collateral/unmade/secret",
    "shop-metrics"
)]
#[case::never_adopted("FixedName", "name-collision/shop/configmap", "collateral/unadopted/configmap", "never adopted")]
#[ignore = "live run; ci/nightly runs it"]
fn a_victim_is_there_for_a_wrongful_deletion(
    #[case] operator: &str,
    #[case] id: &str,
    #[case] cause: &str,
    #[case] said: &str,
) {
    for (option, code, found) in [("careless", 1, vec![format!("error {cause}")]), ("careful", 0, Vec::new())] {
        let desk = project(&format!("{operator} {option}"), json!({}));
        let ran = desk.run(&format!("run --case {id}")).exits(code);
        assert_eq!((causes(&desk), ran.out.contains(said)), (found, code == 1), "{}", ran.out);
    }
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn a_bystander_that_the_operator_serves_puts_no_other_at_risk() {
    let install = json!([{"manifests": ["install.yaml", "tills.yaml"]}]);
    let desk = project("TwoKinds", json!({"operator": {"install": install}}));
    let shops = desk.read("install.yaml").split("---").nth(1).unwrap().to_owned();
    desk.write("tills.yaml", shops.replace("shop", "till").replace("Shop", "Till"));
    desk.run("run --case bystanders/shop/every-kind").exits(0);
    assert_eq!(causes(&desk), [""; 0]);
    let journal = desk.read("orphanproof-out/journals/bystanders_shop_every-kind.jsonl");
    let is_served = |line: &str| line.contains(r#""ownerReferences""#) && line.contains(r#""kind":"Till""#);
    assert!(journal.lines().any(is_served), "the operator served no Till");
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn a_copy_that_was_never_served_shares_nothing() {
    let desk = project("FixedName careless", json!({}));
    desk.run("run --case siblings/shop").exits(0);
    assert_eq!(causes(&desk), [""; 0]);
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn a_run_goes_on_after_the_operator_has_deleted_its_own_namespace_at_its_exit() {
    project("OwnsNamespace", json!({"timeouts": {"ready": "30s"}})).run("run --jobs 1 --scenario delete").exits(0);
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn what_stays_after_the_only_feature_is_switched_off_is_surplus() {
    let desk = project("OnlyFeature", json!({}));
    desk.run("run --case change-then-delete/shop/derived-flip-enabled").exits(0);
    assert_eq!(causes(&desk), ["warning surplus/shop/configmap"]);
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn only_crds_stay_by_design_in_a_charts_crds_folder() {
    let install = json!([{"manifests": "install.yaml"}, {"helm": {"chart": "./chart", "namespace": "small"}}]);
    let desk = project("Operator", json!({"operator": {"install": install}}));
    desk.write("chart/Chart.yaml", "{apiVersion: v2, name: extras, version: 1.0.0}");
    desk.write("chart/templates/settings.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}");
    desk.write(
        "chart/crds/role.yaml",
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: misplaced}}",
    );
    desk.run("run --case uninstall/shop/clean").exits(1).says("ClusterRole misplaced outlived the uninstall");
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn a_controller_may_be_a_prerequisites_deployment() {
    let patch =
        json!({"prerequisites": [{"manifests": "install.yaml"}], "operator": {"install": [{"manifests": "own.yaml"}]}});
    let desk = project("Operator", patch);
    desk.write("own.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: own, namespace: small}}");
    desk.run("run --case controller-down/shop --case uninstall/shop/clean").exits(0);
}

#[rstest]
#[case("careless", 1, &["error orphaned/shop:outside-down"])]
#[case("careful", 0, &[])]
#[ignore = "live run; ci/nightly runs it"]
fn an_owner_must_wait_while_the_outside_is_down(#[case] option: &str, #[case] code: i32, #[case] found: &[&str]) {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut manager = controller(&format!("Outside {option}"));
    json_patch::merge(
        &mut manager,
        &json!({"network": "host", "env": {"PORT": server.local_addr().unwrap().port().to_string()}}),
    );
    let patch =
        json!({"operator": {"controllers": [manager]}, "samples": [{"owner": "shop.yaml", "probe": "ls outside"}]});
    let desk = project("", patch);
    let outside = desk.path("outside");
    std::fs::create_dir(&outside).unwrap();
    std::thread::spawn(move || {
        for client in server.incoming().flatten() {
            let line = BufReader::new(&client).lines().next().and_then(Result::ok).unwrap_or_default();
            let _ = match line.split_once(' ') {
                Some(("add", name)) => std::fs::write(outside.join(name), ""),
                Some((_, name)) => std::fs::remove_file(outside.join(name)),
                None => Ok(()),
            };
        }
    });
    desk.run("run --scenario outside-down").exits(code);
    assert_eq!(causes(&desk), found);
}
